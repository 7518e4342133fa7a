/* One of the sessions that a client has in turn. One that is over stays for as long as a result may
 * lie in its shared memory. Call with the client's mutex held. */
#pragma once

#include "base/arena.h"
#include "client/lib/segment.h"

/* What a daemon said of its devices. It is constant, and lasts as long as the client. */
struct roster {
    gpuc_device *devices;
    size_t count;
    const char *unusable;
    struct arena arena; /* holds all of it */
    struct roster *older;
};

struct session {
    uint64_t number;      /* how many the client had lost before it */
    struct error failure; /* once set, the answer to every request that has no other */
    const struct roster *roster;
    struct table segments;
    size_t readers; /* the requests that were sent in it and, until it is replaced, the client */
    size_t buffers; /* that were leased in it */
    LIST_ENTRY(session) link;
};

LIST_HEAD(sessions, session);

/* With one reader. NULL if out of memory. */
struct session *session_new(struct sessions *list);
/* Each may free the session. */
void session_drop_reader(struct session *session);
void session_drop_buffer(struct session *session, const struct segment *mapping);

static inline bool session_is_alive(const struct session *session) {
    return session->failure.status == GPUC_OK;
}

void rosters_free(struct roster *newest);
