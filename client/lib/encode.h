/* Turns the part of a graph that some outputs depend on into what the wire carries. */
#pragma once

#include "client/lib/graph.h"
#include "proto/wire.h"

struct encoded_graph {
    ProtobufCBinaryData graph;     /* a serialised Graph */
    ProtobufCBinaryData scalars;   /* as in Run */
    const struct source **sources; /* one for each input node, in order */
    size_t source_count;
};

/* Takes time in proportion to that part. Its bytes depend on its structure alone: not on the order
 * in which it was recorded, what else was, or any value. The outputs must have been checked. */
MUST_CHECK gpuc_status graph_encode(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                                    struct arena *arena, struct encoded_graph *encoded);
