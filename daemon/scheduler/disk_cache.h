/* Compiled kernels on disk, one to a file, shared safely by threads and by daemons. It is only a
 * cache: whatever goes wrong with it, the kernel is compiled again. */
#pragma once

#include "daemon/device/device.h"
#include "daemon/device/driver_cache.h"
#include "daemon/engine/cache.h"

#include <limits.h>
#include <stdatomic.h>

struct disk_cache {
    char folder[PATH_MAX - 128];
    struct driver_cache drivers;
    int64_t limit;                 /* bytes */
    atomic_int_least64_t headroom; /* bytes to write before the folder's size is looked at again */
};

void disk_cache_init(struct disk_cache *cache, const char *cache_dir, int64_t limit);
/* For when the devices are closed. Holds the drivers' own files to the limit too. */
void disk_cache_done(struct disk_cache *cache);
/* False if the file is missing or damaged. */
bool disk_cache_read(const struct disk_cache *cache, const struct digest *key,
                     struct binary *binary);
void disk_cache_write(struct disk_cache *cache, const struct digest *key,
                      const struct binary *binary);
