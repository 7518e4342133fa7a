#include "daemon/compiler/specialise.h"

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

static gpuc_status fill_graph(struct graph *graph, const struct rows *rows, size_t count) {
    for (size_t position = 0, filled = 0; position < graph->wire->n_nodes; position++) {
        Gpuc__Node *node = graph->wire->nodes[position];
        if (node->op == OP_input && filled < count && rows[filled].argument == graph->input_count &&
            node->n_attributes > 0)
            node->attributes[0] = rows[filled++].count;
        TRY(graph_blame(graph, position, fill_node(node, position, graph->types)));
        TRY(graph_check_node(graph, position));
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
    AUTO(graph_free) struct graph *draft = NULL;
    TRY(graph_unpack(recipe.data, recipe.len, &draft));
    TRY(fill_graph(draft, rows, count));
    Gpuc__Graph *graph = (Gpuc__Graph *)draft->wire; /* which nobody else has seen */
    TRY(drop_unused(graph, &draft->arena));
    uint8_t *bytes = arena_alloc(&draft->arena, gpuc__graph__get_packed_size(graph), 1);
    if (!bytes)
        return FAIL_NO_MEMORY();
    return graph_new(bytes, gpuc__graph__pack(graph, bytes), out);
}
