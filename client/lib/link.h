/* This process's end of a session's rings: see proto/ring.h. The client's mutex guards every call
 * but link_look, which one thread may run while others use the link. */
#pragma once

#include "proto/ring.h"
#include "proto/wire.h"

/* Zero is a link that has no rings yet. */
struct link {
    struct rings *rings;
    struct ring_end requests, replies;
    uint32_t sent, received; /* messages by ZeroMQ */
};

void link_open(struct link *link, struct rings *rings);

/* Returns whether the ring took the request. If so, sets `must_ring` when the daemon is asleep. */
bool link_send(struct link *link, const Gpuc__Request *request, bool *must_ring);
/* Unpacks into an empty arena. `reply` is NULL if there is none. */
MUST_CHECK gpuc_status link_receive(struct link *link, struct arena *arena, Gpuc__Reply **reply);
/* Whether the daemon has sent something by ZeroMQ that has not been received. */
bool link_expects_socket(const struct link *link);

/* Watches for a moment for a change from what `seen`, a copy of the link, knew. Returns whether a
 * reply has come or is on its way. */
bool link_look(const struct link *seen);
