/* How a client passes to a forked child. proto/wire.h has the protocol.
 *
 * The parent has the daemon keep its handles as they are, without waiting for an answer. In the
 * child the client is dormant: it has no session until a call needs one, and that session starts
 * with the same handles under the same numbers. So the objects that hold them never notice. */
#pragma once

#include "base/error.h"
#include "client/lib/gpuc.h"
#include "proto/wire.h"

#include <pthread.h>

/* The right to inherit. The daemon honours it while any process has the pipe open. */
struct bequest {
    uint8_t parent[WIRE_KEY_SIZE];
    uint64_t number; /* 0 if there is none */
    int pipe;
    ino_t inode; /* the pipe's: a child may close all its descriptors, and then open others */
};

/* Zero is that of a client that has not been forked. The client's mutex guards it. */
struct lineage {
    uint64_t forks;
    struct bequest bequest; /* in the parent, only during the fork */
    int failure;            /* the errno of why the latest fork has none, or 0 */

    /* While the client is dormant. */
    uint64_t *disclaimed; /* handles that have been freed */
    size_t disclaimed_count, disclaimed_room;
    bool is_waking;
    pthread_t waker;
};

/* Has every fork see to the client, until it is withdrawn. Returns false if out of memory. Call
 * both without any client's mutex. */
bool fork_enrol(gpuc_client *client);
void fork_withdraw(gpuc_client *client);

/* Opens the session of a client that is dormant, and fails if the session is over. Call with the
 * client's mutex held, which is released meanwhile. */
MUST_CHECK gpuc_status fork_wake(gpuc_client *client);

/* Has a handle freed when the client wakes, so that a child that only cleans up never connects. */
void lineage_disclaim(struct lineage *lineage, uint64_t handle);
void lineage_done(struct lineage *lineage);
