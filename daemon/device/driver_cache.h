/* The folder in which PoCL keeps its files. PoCL never removes them, and crashes if one is damaged,
 * or goes while its kernel is loaded. So the last daemon to use the folder trims it and records a
 * checksum, and the next empties it unless that still holds. */
#pragma once

#include <limits.h>
#include <stdint.h>

#define DRIVER_CACHE_FOLDER "pocl" /* within the daemon's cache folder */

struct driver_cache {
    char folder[PATH_MAX - 128], seal[PATH_MAX - 128];
    int parent; /* on which every daemon that uses it has a shared lock */
};

/* Before any device is opened, and after all have been closed. */
void driver_cache_open(struct driver_cache *cache, const char *cache_dir);
void driver_cache_close(struct driver_cache *cache, int64_t most_bytes);
