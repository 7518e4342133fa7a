#include "base/table.h"

gpuc_status table_add(struct table *table, struct table_entry *entry, const void *key,
                      size_t key_size) {
    HASH_ADD_KEYPTR(hh, table->first, key, key_size, entry);
    return entry->hh.tbl ? GPUC_OK : FAIL_NO_MEMORY();
}

void table_remove(struct table *table, struct table_entry *entry) {
    HASH_DELETE(hh, table->first, entry);
}

struct table_entry *table_find(const struct table *table, const void *key, size_t key_size) {
    struct table_entry *found = NULL;
    HASH_FIND(hh, table->first, key, key_size, found);
    return found;
}

size_t table_count(const struct table *table) {
    return HASH_COUNT(table->first);
}

void table_clear(struct table *table) {
    HASH_CLEAR(hh, table->first);
}
