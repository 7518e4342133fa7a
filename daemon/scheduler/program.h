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

/* A program or plan weighs one in its cache, and one more for each of this many bytes. */
#define BYTES_PER_WEIGHT (128 * KIB)
