#include "daemon/engine/cache.h"

#include <sodium.h>

struct digest digest_of(const void *bytes, size_t size, const struct digest *key) {
    struct digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, bytes, size, key ? key->bytes : NULL,
                       key ? sizeof key->bytes : 0);
    return digest;
}

void cache_init(struct cache *cache, size_t most_count, void (*destroy)(struct cached *item)) {
    *cache = (struct cache){.most_count = most_count, .most_bytes = SIZE_MAX, .destroy = destroy};
    TAILQ_INIT(&cache->unused);
}

static void destroy(struct cached *item) {
    promise_done(&item->ready);
    item->cache->destroy(item);
}

static void evict_excess(struct cache *cache) {
    while (cache->unused_count > cache->most_count || cache->unused_bytes > cache->most_bytes) {
        struct cached *oldest = TAILQ_FIRST(&cache->unused);
        cached_ref(oldest);
        table_remove(&cache->entries, &oldest->entry);
        destroy(oldest);
    }
}

void cache_close(struct cache *cache) {
    cache->most_count = 0;
    evict_excess(cache);
}

struct cached *cache_find(const struct cache *cache, const struct digest *digest) {
    return TABLE_OWNER(table_find(&cache->entries, digest, sizeof *digest), struct cached);
}

gpuc_status cache_get(struct cache *cache, const struct digest *digest, size_t size, void **out,
                      bool *is_new) {
    struct cached *item = cache_find(cache, digest);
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
    *fresh = (struct cached){.digest = *digest, .bytes = size, .references = 2, .cache = cache};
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
        item->cache->unused_count--;
        item->cache->unused_bytes -= item->bytes;
    }
}

void cached_unref(struct cached *item) {
    if (!item || --item->references > 0)
        return;
    if (item->payer)
        TAKE(item->payer)->used -= item->bytes;
    /* One that is too large would first push out all the others. */
    bool is_too_large = item->ready.status == GPUC_OK && item->bytes > item->cache->most_bytes;
    if (is_too_large)
        table_remove(&item->cache->entries, &item->entry);
    if (is_too_large || item->ready.status != GPUC_OK) {
        destroy(item);
        return;
    }
    TAILQ_INSERT_TAIL(&item->cache->unused, item, link);
    item->cache->unused_count++;
    item->cache->unused_bytes += item->bytes;
    evict_excess(item->cache);
}

void cached_resize(struct cached *item, size_t bytes) {
    if (item->payer)
        item->payer->used += bytes - item->bytes;
    item->bytes = bytes;
}

void cached_charge(struct cached *item, struct quota *quota) {
    if (item->payer)
        return;
    item->payer = quota;
    quota->used += item->bytes;
}
