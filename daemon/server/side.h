/* The side socket, which does what ZeroMQ cannot: see proto/wire.h. */
#pragma once

#include "daemon/memory/segment.h"
#include "daemon/server/transport.h"

struct server;

/* One connection. */
struct side {
    struct watch watch;
    struct server *server;
    struct session *session; /* NULL until the client has sent its key */
    STAILQ_HEAD(, parcel) unsent;
    LIST_ENTRY(side) link;
    struct task bell;
    bool is_ringing, must_ring_again, is_freed; /* a worker is using the descriptor */
};

/* Whether it took a waiting connection. Without the memory for one, that stays in the backlog. */
bool side_accept(struct server *server, int listener);
/* Takes over the descriptor, even on failure. */
MUST_CHECK gpuc_status side_pass(struct side *side, struct wire_segment label, int fd);
/* Passes the segment's descriptor to the client, unless that has been done. */
MUST_CHECK gpuc_status side_pass_segment(struct side *side, struct segment *segment);
/* Wakes the client. That takes several microseconds, which a busy engine leaves to a worker. */
void side_ring_bell(struct side *side, bool is_busy);
/* Reads what has come without waiting to be told of it. Never closes the session. */
void side_catch_up(struct side *side);
void side_free(struct side *side);
