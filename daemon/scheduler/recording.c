#include "daemon/scheduler/recording.h"

/* Enough for every size of batch on every stream of the default pool, twice. */
#define MOST_RECORDINGS 512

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

struct recording *recording_find(struct table *recordings, const struct recording_key *key) {
    struct recording *found =
        TABLE_OWNER(table_find(recordings, key, sizeof *key), struct recording);
    if (found) {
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
