/* A client's graph, checked. Immutable, so any thread may plan from it. */
#pragma once

#include "proto/ops.h"
#include "proto/wire.h"

struct graph {
    struct arena arena;
    const Gpuc__Graph *wire;
    gpuc_type *types;            /* of each node */
    const gpuc_type ***operands; /* for each node, the types of its operands */
    uint32_t *inputs;            /* the positions of the input nodes */
    size_t input_count, scalar_count;
    int64_t work; /* roughly, in element operations */
    bool uses_float64, uses_atomics;
};

MUST_CHECK gpuc_status graph_new(const void *bytes, size_t size, struct graph **graph);
void graph_free(struct graph *graph);
DEFINE_AUTO(struct graph *, graph_free)

/* graph_new in steps, for a caller that completes each node before it is checked. */
MUST_CHECK gpuc_status graph_unpack(const void *bytes, size_t size, struct graph **graph);
MUST_CHECK gpuc_status graph_check_node(struct graph *graph, size_t position);
/* Adds the node's number and op to a failure. */
gpuc_status graph_blame(const struct graph *graph, size_t position, gpuc_status status);

/* Applies a node's rule, given the types of the nodes before it. */
gpuc_status graph_infer(const struct graph *graph, size_t position, struct op_outcome *outcome);

static inline const gpuc_type *graph_input_type(const struct graph *graph, size_t input) {
    return &graph->types[graph->inputs[input]];
}

static inline const gpuc_type *graph_output_type(const struct graph *graph, size_t output) {
    return &graph->types[graph->wire->outputs[output]];
}
