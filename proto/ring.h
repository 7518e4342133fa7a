/* A session's shared memory for requests, replies and small values. It saves the 50 us that a round
 * trip through ZeroMQ takes; everything that goes through it could go that way too.
 *
 * Each side may scribble over all of it, so a reader keeps its own position, and copies a record
 * out before it looks at it. A writer that finds no room uses ZeroMQ.
 *
 * Order. A request says how many ZeroMQ messages the client sent before it, Hello included, and
 * takes effect between that one and the next. Replies have no order.
 *
 * Sleep. A reader that stops looking sets `wants_bell`. The writer then clears it, and sends one
 * byte on the side socket.
 */
#pragma once

#include "proto/wire.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#define RING_BYTES (32 * KIB)
#define RING_MAX_RECORD (8 * KIB)
#define RING_PLACES_BYTES (444 * KIB)
#define RING_PLACE_ALIGNMENT 256
/* A processor fetches its cache lines in pairs. */
#define RING_APART alignas(128)

/* Not a bool, which must not hold whatever the other side has written. */
typedef _Atomic uint8_t ring_flag;

/* Positions count bytes from the start, modulo 2^32. */
struct ring {
    RING_APART _Atomic uint32_t written;
    _Atomic uint32_t sent_by_socket; /* for replies: all that the session has had that way */
    _Atomic int32_t processor;       /* for requests: the one on which the last was written */
    RING_APART _Atomic uint32_t read;
    RING_APART ring_flag wants_bell;
    RING_APART uint8_t bytes[RING_BYTES];
};

struct rings {
    struct ring requests, replies;
    RING_APART ring_flag is_crowded; /* more clients are busy than there are processors */
    ring_flag needs_cores; /* its jobs run on the processors, so its client should not spin */
    _Atomic uint64_t names_epoch; /* never 0; it changes before a Publish is answered */
    /* The client's to lay out: see Place in gpuc.proto. */
    alignas(RING_PLACE_ALIGNMENT) uint8_t places[RING_PLACES_BYTES];
};

/* What differs from one run of a program to the next is kept out of the message, so that the daemon
 * knows by its bytes a Run that it has checked before. */
struct ring_request {
    uint64_t id;
    uint32_t sent_before;
    uint32_t scalar_bytes;
    uint8_t bytes[]; /* a Request without its id or its Run's scalars, and then those */
};

/* A Done whose values are all empty; or, with an id of 0, the start of a record whose other bytes
 * are a Reply. */
struct ring_reply {
    uint64_t id;
    uint32_t device, stream;
    uint64_t sequence, queued_ns, ran_ns;
};

/* Whether every value of the Run's Done will be empty. */
bool ring_reply_is_enough(const Gpuc__Run *run);
Gpuc__Done ring_reply_expand(const struct ring_reply *brief);

union ring_record {
    struct ring_request request;
    struct ring_reply reply;
    uint8_t bytes[RING_MAX_RECORD];
};

/* One side's own view of a ring. */
struct ring_end {
    struct ring *ring;
    uint32_t position;
    uint32_t known_read; /* a writer looks at the reader's position only when it seems full */
};

/* Returns whether there was room. */
bool ring_write(struct ring_end *end, const void *record, size_t size);

static inline bool ring_has_record(const struct ring_end *end) {
    return atomic_load_explicit(&end->ring->written, memory_order_acquire) != end->position;
}

static inline void ring_prefetch(const struct ring_end *end) {
    __builtin_prefetch(&end->ring->bytes[end->position % RING_BYTES]);
    __builtin_prefetch(&end->ring->bytes[(end->position + 64) % RING_BYTES]);
}

/* Copies the next record, of which there must be one. Fails unless it has `least` bytes or more. */
MUST_CHECK gpuc_status ring_peek(const struct ring_end *end, size_t least,
                                 union ring_record *record, size_t *size);
void ring_skip(struct ring_end *end, size_t size);

/* For a reader about to sleep. Returns false if there is a record after all. */
bool ring_ask_for_bell(struct ring_end *end);
/* For a writer, after its writes and a sequentially consistent fence: whether it must ring. */
static inline bool ring_is_bell_due(struct ring_end *end) {
    return atomic_load_explicit(&end->ring->wants_bell, memory_order_relaxed) &&
           atomic_exchange(&end->ring->wants_bell, false);
}
