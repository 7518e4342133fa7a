#include "daemon/compiler/graph.h"

#include <inttypes.h>

/* A library does about this many multiply-adds in the time of one elementwise operation. */
#define PRODUCTS_PER_OPERATION 16
#define OPERATIONS_PER_SORTED 32

gpuc_status graph_infer(const struct graph *graph, size_t position, struct op_outcome *outcome) {
    const Gpuc__Node *node = graph->wire->nodes[position];
    struct op_use use = {
        .op = node->op,
        .dtype = node->dtype,
        .operands = graph->operands[position],
        .operand_count = node->n_operands,
        .attributes = node->attributes,
        .attribute_count = node->n_attributes,
    };
    return op_infer(&use, outcome);
}

static gpuc_status check_operands(struct graph *graph, size_t position,
                                  struct op_outcome *outcome) {
    const Gpuc__Node *node = graph->wire->nodes[position];
    graph->operands[position] = ARENA_NEW(&graph->arena, const gpuc_type *, node->n_operands);
    if (!graph->operands[position])
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < node->n_operands; i++) {
        if (node->operands[i] >= position)
            return FAIL(GPUC_INVALID, "operand %" PRIu32 " is not an earlier node",
                        node->operands[i]);
        graph->operands[position][i] = &graph->types[node->operands[i]];
    }
    return graph_infer(graph, position, outcome);
}

static int64_t work_of(enum op op, const struct op_outcome *outcome) {
    int64_t size = shape_size(&outcome->type.shape);
    if (op == OP_flatnonzero)
        return size + outcome->reduced;
    if (op == OP_matmul)
        return size + size * outcome->reduced / PRODUCTS_PER_OPERATION;
    if (ops[op].kind == OP_REDUCTION)
        return size * max64(outcome->reduced, 1);
    if (op == OP_argsort || op == OP_sort)
        return size * OPERATIONS_PER_SORTED;
    bool is_free = ops[op].arity == 0 && op != OP_concat;
    is_free |= outcome->layout.shape.rank > 0;
    return is_free ? 0 : size + (outcome->positions.rank ? shape_size(&outcome->positions) : 0);
}

static void add_work(struct graph *graph, int64_t work) {
    graph->work = min64(graph->work + work, SHAPE_MAX_ELEMENTS);
}

gpuc_status graph_blame(const struct graph *graph, size_t position, gpuc_status status) {
    uint32_t op = graph->wire->nodes[position]->op;
    if (status == GPUC_OK)
        return GPUC_OK;
    if (op < OP_LIMIT && ops[op].name)
        return FAIL_WITHIN(status, "node %zu (%s)", position, ops[op].name);
    return FAIL_WITHIN(status, "node %zu", position);
}

gpuc_status graph_check_node(struct graph *graph, size_t position) {
    uint32_t op = graph->wire->nodes[position]->op;
    struct op_outcome outcome;
    TRY(graph_blame(graph, position, check_operands(graph, position, &outcome)));
    graph->types[position] = outcome.type;
    if (op == OP_input)
        graph->inputs[graph->input_count++] = (uint32_t)position;
    graph->scalar_count += op == OP_scalar;
    graph->uses_float64 |= dtypes[outcome.type.dtype].part == GPUC_FLOAT64 ||
                           dtypes[outcome.operand_dtype].part == GPUC_FLOAT64;
    graph->uses_atomics |=
        op == OP_put_along_axis || op == OP_add_along_axis || op == OP_flatnonzero;
    add_work(graph, work_of(op, &outcome));
    return GPUC_OK;
}

static gpuc_status check_output(struct graph *graph, size_t output) {
    uint32_t position = graph->wire->outputs[output];
    if (position >= graph->wire->n_nodes)
        return FAIL(GPUC_INVALID, "output %zu is node %" PRIu32 ", which does not exist", output,
                    position);
    if (graph->wire->nodes[position]->op != OP_input)
        add_work(graph, shape_size(&graph->types[position].shape));
    return GPUC_OK;
}

gpuc_status graph_unpack(const void *bytes, size_t size, struct graph **out) {
    AUTO(graph_free) struct graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return FAIL_NO_MEMORY();
    void *wire;
    TRY(wire_unpack(&gpuc__graph__descriptor, bytes, size, &graph->arena, &wire));
    graph->wire = wire;
    TRY(wire_check_graph(graph->wire));

    size_t count = graph->wire->n_nodes;
    graph->arena.limit = 0;
    graph->types = ARENA_NEW(&graph->arena, gpuc_type, count);
    graph->inputs = ARENA_NEW(&graph->arena, uint32_t, count);
    graph->operands = ARENA_NEW(&graph->arena, const gpuc_type **, count);
    if (!graph->types || !graph->operands || !graph->inputs)
        return FAIL_NO_MEMORY();
    *out = TAKE(graph);
    return GPUC_OK;
}

gpuc_status graph_new(const void *bytes, size_t size, struct graph **out) {
    AUTO(graph_free) struct graph *graph = NULL;
    TRY(graph_unpack(bytes, size, &graph));
    for (size_t position = 0; position < graph->wire->n_nodes; position++)
        TRY(graph_check_node(graph, position));
    for (size_t output = 0; output < graph->wire->n_outputs; output++)
        TRY(check_output(graph, output));
    *out = TAKE(graph);
    return GPUC_OK;
}

void graph_free(struct graph *graph) {
    if (graph)
        arena_done(&graph->arena);
    free(graph);
}
