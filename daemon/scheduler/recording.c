#include "daemon/scheduler/executable.h"

/* Enough for every size of batch on every stream of the default pool, twice. */
#define MOST_RECORDINGS 512
#define MOST_BYTES (64 * MIB)
/* A guess, since drivers do not tell. */
#define BYTES_PER_LAUNCH (4 * KIB)

static void forget(struct table *recordings, struct recording *recording) {
    table_remove(recordings, &recording->entry);
    free(recording);
}

/* Whether there is room, after forgetting a batch that came only once if need be. */
static bool make_room(struct table *recordings) {
    struct table_entry *entry = recordings->first;
    for (; entry && table_count(recordings) == MOST_RECORDINGS; entry = table_next(entry)) {
        struct recording *recording = CONTAINER_OF(entry, struct recording, entry);
        if (recording->state == RECORDING_SEEN) {
            forget(recordings, recording);
            return true;
        }
    }
    return table_count(recordings) < MOST_RECORDINGS;
}

/* A recording counts as part of its plan, in the cache and for the plan's payer. */
static bool book_memory(struct table *recordings, struct recording *recording) {
    struct executable *executable = CONTAINER_OF(recordings, struct executable, recordings);
    struct cached *cached = &executable->cached;
    size_t launches = plan_express_launches(executable->plan, (int)recording->key.jobs);
    size_t bytes = launches * BYTES_PER_LAUNCH, total = bytes;
    for (struct table_entry *entry = recordings->first; entry; entry = table_next(entry))
        total += CONTAINER_OF(entry, struct recording, entry)->bytes;
    if (total > MOST_BYTES || (cached->payer && !quota_has_room(cached->payer, bytes)))
        return false;
    recording->bytes = bytes;
    cached_resize(cached, cached->bytes + bytes);
    return true;
}

struct recording *recording_find(struct table *recordings, const struct recording_key *key) {
    struct recording *found =
        TABLE_OWNER(table_find(recordings, key, sizeof *key), struct recording);
    if (found) {
        if (found->state == RECORDING_SEEN && !book_memory(recordings, found))
            return NULL;
        found->state = found->state == RECORDING_SEEN ? RECORDING_WANTED : RECORDING_TRIED;
        return found;
    }
    struct recording *seen = make_room(recordings) ? malloc(sizeof *seen) : NULL;
    if (!seen)
        return NULL;
    *seen = (struct recording){.key = *key};
    if (table_add(recordings, &seen->entry, &seen->key, sizeof seen->key) != GPUC_OK)
        free(seen);
    return NULL;
}

void recordings_done(struct table *recordings, struct device *device) {
    for (struct recording *first; (first = TABLE_OWNER(recordings->first, struct recording));) {
        if (first->routine)
            device->ops->unload(device, first->routine);
        forget(recordings, first);
    }
}
