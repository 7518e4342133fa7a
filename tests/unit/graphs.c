#include "tests/unit/graphs.h"

#include <string.h>

#define MAX_NODES 64

const struct target hopper = {DIALECT_CUDA, .units = 132, .max_group_size = 512,
                              .has_float64 = true,
                              .matmul_dtypes = 1U << GPUC_FLOAT32 | 1U << GPUC_BFLOAT16};

static Gpuc__Node nodes[MAX_NODES], *pointers[MAX_NODES];
static uint32_t operands[MAX_NODES][OP_MAX_ARITY];
static int64_t attributes[MAX_NODES][GPUC_MAX_RANK];
static uint32_t node_count;

uint32_t add_node(struct node node) {
    Gpuc__Node *message = pointers[node_count] = &nodes[node_count];
    gpuc__node__init(message);
    message->op = node.op;
    message->dtype = node.dtype;
    message->n_operands = (size_t)ops[node.op].arity;
    message->operands = memcpy(operands[node_count], node.operands, sizeof node.operands);
    message->n_attributes = (size_t)node.attributes.rank;
    message->attributes =
        memcpy(attributes[node_count], node.attributes.dims, sizeof node.attributes.dims);
    return node_count++;
}

uint32_t add_top(uint32_t matrix, int64_t rows, int64_t count) {
    uint32_t order = ADD(OP_argsort, {matrix}, {2, {1, true}});
    return ADD(OP_slice, {order}, {6, {0, rows, 1, 0, count, 1}});
}

uint32_t add_layer(uint32_t x, gpuc_dtype dtype, int64_t inputs, int64_t outputs) {
    uint32_t w = MATRIX(dtype, inputs, outputs);
    uint32_t bias = ADD(OP_input, .attributes = {1, {outputs}}, .dtype = dtype);
    return ADD(OP_relu, {ADD(OP_add, {ADD(OP_matmul, {x, w}), bias})});
}

struct plan *plan_last(const struct target *target) {
    Gpuc__Graph wire = GPUC__GRAPH__INIT;
    wire.n_nodes = node_count;
    wire.nodes = pointers;
    wire.n_outputs = 1;
    wire.outputs = &(uint32_t){node_count - 1};
    uint8_t bytes[4 * KIB];
    struct graph *graph;
    struct plan *plan;
    ASSERT_OK(graph_new(bytes, gpuc__graph__pack(&wire, bytes), &graph));
    ASSERT_OK(plan_new(graph, target, &plan));
    graph_free(graph);
    node_count = 0;
    return plan;
}
