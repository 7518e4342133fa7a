/* .safetensors files, which hold any number of named tensors. */
#pragma once

#include "client/gpuctl/format.h"
#include "client/gpuctl/safetensors_header.h"

/* Reads the data of a file whose header has just been read: every tensor, in the header's order,
 * or `only` that one. Call named_arrays_done on `arrays` even after a failure. */
outcome safetensors_read_data(FILE *file, const struct safetensors_header *header,
                              const struct stored_tensor *only, gpuc_client *client,
                              struct named_arrays *arrays);
/* The tensor of that name, as an argument. With a NULL name, the file must have only one. */
outcome safetensors_read_tensor(FILE *file, const char *name, const struct workspace *space,
                                struct value *value);

/* The names must differ. Errors in writing stay in the stream. */
outcome safetensors_write(FILE *file, const struct named_arrays *arrays);
