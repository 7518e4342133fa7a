/* An intrusive hash table with byte-string keys: uthash, behind functions. */
#pragma once

#include "base/error.h"

#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#include <uthash.h>

struct table_entry {
    UT_hash_handle hh;
};

/* Zero is an empty table, and an empty table holds no memory. */
struct table {
    struct table_entry *first; /* the oldest entry */
};

/* The table borrows `key`, which usually lies in the same object as `entry`. */
MUST_CHECK gpuc_status table_add(struct table *table, struct table_entry *entry, const void *key,
                                 size_t key_size);
void table_remove(struct table *table, struct table_entry *entry);
struct table_entry *table_find(const struct table *table, const void *key, size_t key_size);
/* Forgets every entry. */
void table_clear(struct table *table);
size_t table_count(const struct table *table);

/* Entries in the order they were added. */
static inline struct table_entry *table_next(const struct table_entry *entry) {
    return entry->hh.next;
}

/* The object whose member `entry` this is, or NULL for NULL. */
#define TABLE_OWNER(pointer, type)                                                                 \
    ({                                                                                             \
        struct table_entry *entry_ = (pointer);                                                    \
        entry_ ? CONTAINER_OF(entry_, type, entry) : NULL;                                         \
    })
