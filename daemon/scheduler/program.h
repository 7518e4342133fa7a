/* A graph that clients have defined. Equal graphs are one program, whoever sent them. */
#pragma once

#include "daemon/compiler/graph.h"
#include "daemon/engine/cache.h"
#include "daemon/engine/workers.h"

struct program {
    struct cached cached;
    struct graph *graph; /* once it is ready */

    struct task task;
    struct arena message; /* holds `bytes` until they are checked */
    ProtobufCBinaryData bytes;
};

void program_cache_init(struct cache *programs, size_t capacity);

/* A reference to the program for a serialised Graph, which is checked on a worker if it is new. In
 * that case it takes over `message`, the arena that holds the bytes. */
MUST_CHECK gpuc_status program_get(struct cache *programs, struct workers *workers,
                                   const struct digest *digest, ProtobufCBinaryData bytes,
                                   struct arena *message, struct program **program);

/* Ends the making of a program. It fails after all if its payer has no room for the graph. */
void program_settle(struct program *program, gpuc_status status);
/* A reference to a program that has failed with `status` and this thread's message. */
MUST_CHECK gpuc_status program_new_failure(struct cache *programs, gpuc_status status,
                                           struct program **program);
/* Fails unless a user's `program_memory` has room, once remembered jobs have let go of theirs. */
MUST_CHECK gpuc_status program_check_room(const struct quota *quota, size_t bytes);
