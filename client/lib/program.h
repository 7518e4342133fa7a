/* The graphs that a session has defined, so that running one again sends only its arguments. */
#pragma once

#include "base/table.h"
#include "client/lib/gpuc.h"
#include "proto/wire.h"

#include <sys/queue.h>

struct program_cache {
    struct table by_graph;
    TAILQ_HEAD(, program) by_use; /* least recently used first */
    size_t bytes;                 /* of all the graphs */
    bool is_stale;                /* the daemon is short of memory, so all go before the next Run */
};

void program_cache_init(struct program_cache *cache);
void program_cache_done(struct program_cache *cache);

/* Frees them all if they are stale. Call with the client's mutex held. */
void program_cache_review(gpuc_client *client);

/* The handle of a serialised Graph, which is defined if it is new. Call with the client's mutex
 * held; the handle is good until that is released. */
MUST_CHECK gpuc_status program_handle(gpuc_client *client, const uint8_t *graph, size_t size,
                                      uint64_t *handle);
/* A handle outside the cache, for handle_free. Call with the client's mutex held. */
MUST_CHECK gpuc_status program_define(gpuc_client *client, ProtobufCBinaryData graph,
                                      Gpuc__NamedInput **names, size_t name_count,
                                      uint64_t *handle);
