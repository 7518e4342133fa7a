/* Shared things that take time to make, found by a hash of what they are made from. An entry stays
 * while it is in use, and afterwards until newer ones push it out. For the engine thread only. */
#pragma once

#include "base/table.h"
#include "daemon/engine/promise.h"
#include "daemon/engine/quota.h"

/* Strong, since a collision would run one client's code for another. */
struct digest {
    uint8_t bytes[32];
};

/* Any thread may call this one. `key` may be NULL, or chain an earlier digest in. */
struct digest digest_of(const void *bytes, size_t size, const struct digest *key);

/* The first member of each cached object. */
struct cached {
    struct promise ready;
    struct digest digest;
    size_t bytes;        /* that it keeps in memory */
    struct quota *payer; /* that they count towards while it is in use, or NULL */
    int references;
    struct cache *cache;
    struct table_entry entry;
    TAILQ_ENTRY(cached) link;
};

struct cache {
    struct table entries;
    TAILQ_HEAD(, cached) unused; /* the oldest first */
    size_t unused_count, unused_bytes;
    size_t most_count, most_bytes; /* of those */
    void (*destroy)(struct cached *item);
    uint64_t hits, misses;
};

/* It has no bound in bytes until the caller sets one. */
void cache_init(struct cache *cache, size_t most_count, void (*destroy)(struct cached *item));
/* Destroys the unused entries, and from now on each that becomes unused. */
void cache_close(struct cache *cache);

/* Borrows the entry for `digest`, or gives NULL. */
struct cached *cache_find(const struct cache *cache, const struct digest *digest);
/* A reference to the entry for `digest`. If there was none, it is a new zeroed object of `size`
 * bytes, `*is_new` is set, and the caller must see that cached_settle is called. */
MUST_CHECK gpuc_status cache_get(struct cache *cache, const struct digest *digest, size_t size,
                                 void **item, bool *is_new);
/* A failure is not remembered: the next cache_get starts again. */
void cached_settle(struct cached *item, gpuc_status status);
void cached_ref(struct cached *item);
void cached_unref(struct cached *item);

/* These two are for an entry that is in use. */
void cached_resize(struct cached *item, size_t bytes);
/* Makes the quota its payer, unless it has one, whether or not there is room. */
void cached_charge(struct cached *item, struct quota *quota);
