/* The bytes that one user has of some memory. For the engine thread only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct quota {
    uid_t user;
    size_t limit, used; /* `used` is the greater when a limit has been lowered */
};

static inline bool quota_has_room(const struct quota *quota, size_t bytes) {
    return quota->used <= quota->limit && bytes <= quota->limit - quota->used;
}

/* How many bytes must be given back before it has room for these. */
static inline size_t quota_shortfall(const struct quota *quota, size_t bytes) {
    size_t total;
    if (__builtin_add_overflow(quota->used, bytes, &total))
        return SIZE_MAX;
    return total > quota->limit ? total - quota->limit : 0;
}

/* Fails with GPUC_OVER_LIMIT, naming the limit by its key. */
#define FAIL_OVER_QUOTA(quota, bytes, key)                                                         \
    FAIL(GPUC_OVER_LIMIT,                                                                          \
         "over the limit " key ": %zu bytes wanted, and user %u holds %zu of %zu",                 \
         (size_t)(bytes), (quota)->user, (quota)->used, (quota)->limit)
