#include "daemon/engine/cache.h"

#include <sodium.h>

struct digest digest_of(const void *bytes, size_t size, const struct digest *key) {
    struct digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, bytes, size, key ? key->bytes : NULL,
                       key ? sizeof key->bytes : 0);
    return digest;
}

void cache_init(struct cache *cache, size_t capacity, void (*destroy)(struct cached *item)) {
    *cache = (struct cache){.capacity = capacity, .destroy = destroy};
    TAILQ_INIT(&cache->unused);
}

static void destroy(struct cached *item) {
    promise_done(&item->ready);
    item->cache->destroy(item);
}

static void evict_excess(struct cache *cache) {
    while (cache->unused_weight > cache->capacity) {
        struct cached *oldest = TAILQ_FIRST(&cache->unused);
        cached_ref(oldest);
        table_remove(&cache->entries, &oldest->entry);
        destroy(oldest);
    }
}

void cache_close(struct cache *cache) {
    cache->capacity = 0;
    evict_excess(cache);
}

gpuc_status cache_get(struct cache *cache, const struct digest *digest, size_t size, void **out,
                      bool *is_new) {
    struct cached *item =
        TABLE_OWNER(table_find(&cache->entries, digest, sizeof *digest), struct cached);
    *is_new = !item;
    if (item) {
        cache->hits++;
        cached_ref(item);
        *out = item;
        return GPUC_OK;
    }

    AUTO(free) struct cached *fresh = calloc(1, size);
    if (!fresh)
        return FAIL_NO_MEMORY();
    /* One reference is the caller's; the other keeps it until it is settled. */
    *fresh = (struct cached){.digest = *digest, .weight = 1, .references = 2, .cache = cache};
    promise_init(&fresh->ready);
    TRY(table_add(&cache->entries, &fresh->entry, &fresh->digest, sizeof fresh->digest));
    cache->misses++;
    *out = TAKE(fresh);
    return GPUC_OK;
}

void cached_settle(struct cached *item, gpuc_status status) {
    promise_settle(&item->ready, status);
    if (status != GPUC_OK)
        table_remove(&item->cache->entries, &item->entry);
    cached_unref(item);
}

void cached_ref(struct cached *item) {
    if (item->references++ == 0) {
        TAILQ_REMOVE(&item->cache->unused, item, link);
        item->cache->unused_weight -= item->weight;
    }
}

void cached_unref(struct cached *item) {
    if (!item || --item->references > 0)
        return;
    if (item->ready.status != GPUC_OK) {
        destroy(item);
        return;
    }
    TAILQ_INSERT_TAIL(&item->cache->unused, item, link);
    item->cache->unused_weight += item->weight;
    evict_excess(item->cache);
}
