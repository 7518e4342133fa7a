#include "client/lib/session.h"

struct session *session_new(struct sessions *list) {
    struct session *session = calloc(1, sizeof *session);
    if (session) {
        session->readers = 1;
        LIST_INSERT_HEAD(list, session, link);
    }
    return session;
}

static void unmap_if_unused(struct session *session, const struct segment *segment) {
    if (session->readers == 0 && LIST_EMPTY(&segment->buffers))
        segments_retire(&session->segments, segment->id);
}

static void free_if_unused(struct session *session) {
    if (session->readers > 0 || session->buffers > 0)
        return;
    LIST_REMOVE(session, link);
    free(session);
}

void session_drop_reader(struct session *session) {
    if (--session->readers > 0)
        return;
    for (struct table_entry *entry = session->segments.first, *next; entry; entry = next) {
        next = table_next(entry);
        unmap_if_unused(session, CONTAINER_OF(entry, struct segment, entry));
    }
    free_if_unused(session);
}

void session_drop_buffer(struct session *session, const struct segment *mapping) {
    if (mapping)
        unmap_if_unused(session, mapping);
    session->buffers--;
    free_if_unused(session);
}

void rosters_free(struct roster *newest) {
    while (newest) {
        struct arena arena = newest->arena;
        newest = newest->older;
        arena_done(&arena);
    }
}
