#include "tests/unit/graphs.h"

#define MAX_NODES 20000

const struct target hopper = {DIALECT_CUDA,
                              .units = 132,
                              .max_group_size = 512,
                              .max_cluster = 8,
                              .groups_start_in_order = true,
                              .has_private_memory = true,
                              .has_float64 = true,
                              .matmul_dtypes = 1U << GPUC_FLOAT32 | 1U << GPUC_BFLOAT16};

const struct target host_cores = {DIALECT_NONE, .units = 8, .max_group_size = 1,
                                  .has_float64 = true, .matmul_dtypes = 1U << GPUC_FLOAT32};

static struct entry {
    struct node node;
    Gpuc__Node message;
    gpuc_type type;
} entries[MAX_NODES];
static Gpuc__Node *messages[MAX_NODES];
static uint32_t node_count;

const gpuc_type *type_of(uint32_t node) {
    return &entries[node].type;
}

bool try_node(struct node node) {
    size_t arity = node.op == OP_concat ? 2 : (size_t)ops[node.op].arity;
    const gpuc_type *types[OP_MAX_ARITY];
    for (size_t i = 0; i < arity; i++)
        types[i] = type_of(node.operands[i]);
    struct op_use use = {node.op, node.dtype,           types,
                         arity,   node.attributes.dims, (size_t)node.attributes.rank};
    struct op_outcome outcome;
    if (op_infer(&use, &outcome) != GPUC_OK)
        return false;

    ck_assert_uint_lt(node_count, MAX_NODES);
    struct entry *entry = &entries[node_count];
    *entry = (struct entry){node, GPUC__NODE__INIT, outcome.type};
    Gpuc__Node *message = messages[node_count++] = &entry->message;
    message->op = node.op;
    message->dtype = node.dtype;
    message->n_operands = arity;
    message->operands = entry->node.operands;
    message->n_attributes = use.attribute_count;
    message->attributes = entry->node.attributes.dims;
    return true;
}

uint32_t add_node(struct node node) {
    ck_assert_msg(try_node(node), "%s: %s", ops[node.op].name, error_message());
    return node_count - 1;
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

struct graph *finish_graph(uint32_t *outputs, size_t count) {
    Gpuc__Graph wire = GPUC__GRAPH__INIT;
    wire.n_nodes = node_count;
    wire.nodes = messages;
    wire.n_outputs = count;
    wire.outputs = outputs;
    AUTO(free) uint8_t *bytes = malloc(gpuc__graph__get_packed_size(&wire));
    struct graph *graph;
    ASSERT_OK(graph_new(bytes, gpuc__graph__pack(&wire, bytes), &graph));
    node_count = 0;
    return graph;
}

struct graph *finish_last(void) {
    return finish_graph(&(uint32_t){node_count - 1}, 1);
}

struct plan *plan_last(const struct target *target) {
    AUTO(graph_free) struct graph *graph = finish_last();
    struct plan *plan;
    ASSERT_OK(plan_new(graph, target, &plan));
    return plan;
}
