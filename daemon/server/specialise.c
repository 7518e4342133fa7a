#include "daemon/server/specialise.h"

#include <inttypes.h>

static gpuc_status fill_node(Gpuc__Node *node, size_t position, const gpuc_type *types) {
    for (size_t i = 0; i < node->n_lengths; i++) {
        const Gpuc__Length *length = node->lengths[i];
        if (length->attribute >= node->n_attributes || length->node >= position ||
            length->axis >= (uint32_t)types[length->node].shape.rank)
            return FAIL(GPUC_INVALID, "a length is not an axis of an earlier node");
        node->attributes[length->attribute] = types[length->node].shape.dims[length->axis];
    }
    node->n_lengths = 0;
    return GPUC_OK;
}

static gpuc_status infer(const Gpuc__Node *node, size_t position, struct arena *arena,
                         gpuc_type *types) {
    const gpuc_type **operands = ARENA_NEW(arena, const gpuc_type *, node->n_operands);
    if (!operands)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < node->n_operands; i++) {
        if (node->operands[i] >= position)
            return FAIL(GPUC_INVALID, "operand %" PRIu32 " is not an earlier node",
                        node->operands[i]);
        operands[i] = &types[node->operands[i]];
    }
    struct op_use use = {node->op,         node->dtype,      operands,
                         node->n_operands, node->attributes, node->n_attributes};
    struct op_outcome outcome;
    TRY(op_infer(&use, &outcome));
    types[position] = outcome.type;
    return GPUC_OK;
}

static gpuc_status fill_graph(Gpuc__Graph *graph, const struct rows *rows, size_t count,
                              struct arena *arena) {
    gpuc_type *types = ARENA_NEW(arena, gpuc_type, graph->n_nodes);
    if (!types)
        return FAIL_NO_MEMORY();
    for (size_t position = 0, inputs = 0, filled = 0; position < graph->n_nodes; position++) {
        Gpuc__Node *node = graph->nodes[position];
        if (node->op == OP_input && filled < count && rows[filled].argument == inputs++ &&
            node->n_attributes > 0)
            node->attributes[0] = rows[filled++].count;
        gpuc_status status = fill_node(node, position, types);
        if (status == GPUC_OK)
            status = infer(node, position, arena, types);
        if (status != GPUC_OK)
            return FAIL_WITHIN(status, "node %zu (%s)", position,
                               node->op < OP_LIMIT && ops[node->op].name ? ops[node->op].name
                                                                         : "?");
    }
    return GPUC_OK;
}

/* The nodes that were there only for their lengths would count as work when the job is placed. */
static gpuc_status drop_unused(Gpuc__Graph *graph, struct arena *arena) {
    bool *is_used = ARENA_NEW(arena, bool, graph->n_nodes);
    uint32_t *moved_to = ARENA_NEW(arena, uint32_t, graph->n_nodes);
    if (!is_used || !moved_to)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < graph->n_outputs; i++) {
        if (graph->outputs[i] >= graph->n_nodes)
            return FAIL(GPUC_INVALID, "output %zu is a node that does not exist", i);
        is_used[graph->outputs[i]] = true;
    }
    for (size_t position = graph->n_nodes; position-- > 0;) {
        const Gpuc__Node *node = graph->nodes[position];
        is_used[position] |= node->op == OP_input || node->op == OP_scalar;
        for (size_t i = 0; is_used[position] && i < node->n_operands; i++)
            is_used[node->operands[i]] = true;
    }

    uint32_t kept = 0;
    for (size_t position = 0; position < graph->n_nodes; position++) {
        Gpuc__Node *node = graph->nodes[position];
        if (!is_used[position])
            continue;
        for (size_t i = 0; i < node->n_operands; i++)
            node->operands[i] = moved_to[node->operands[i]];
        moved_to[position] = kept;
        graph->nodes[kept++] = node;
    }
    graph->n_nodes = kept;
    for (size_t i = 0; i < graph->n_outputs; i++)
        graph->outputs[i] = moved_to[graph->outputs[i]];
    return GPUC_OK;
}

gpuc_status specialise(ProtobufCBinaryData recipe, const struct rows *rows, size_t count,
                       struct graph **out) {
    __attribute__((cleanup(arena_done))) struct arena arena = {0};
    void *message;
    TRY(wire_unpack(&gpuc__graph__descriptor, recipe.data, recipe.len, &arena, &message));
    arena.limit = 0;
    Gpuc__Graph *graph = message;
    TRY(wire_check_graph(graph));
    TRY(fill_graph(graph, rows, count, &arena));
    TRY(drop_unused(graph, &arena));
    uint8_t *bytes = arena_alloc(&arena, gpuc__graph__get_packed_size(graph), 1);
    if (!bytes)
        return FAIL_NO_MEMORY();
    return graph_new(bytes, gpuc__graph__pack(graph, bytes), out);
}
