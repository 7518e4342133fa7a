/* Arrays in files, described as by `Stored` in arrays.py. */
#pragma once

#include "bench/driver.h"

outcome stored_type(json_t *stored, gpuc_type *type);
outcome stored_read_into(json_t *stored, void *data, size_t bytes);
outcome stored_read(gpuc_client *client, json_t *stored, gpuc_buffer **buffer);

/* Writes the file, and describes it under `key` in `reply`. */
outcome stored_write(const gpuc_type *type, const void *data, const char *path, json_t *reply,
                     const char *key);
