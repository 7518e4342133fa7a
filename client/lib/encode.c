#include "client/lib/encode.h"

#include "client/lib/walk.h"

/* The message borrows the node's attributes, and `operands`, which it fills. */
static void describe(const gpuc_graph *g, const struct node *node, uint32_t *operands,
                     Gpuc__Node *message) {
    *message = (Gpuc__Node)GPUC__NODE__INIT;
    message->op = node->op;
    message->operands = operands;
    message->n_operands = node_arity(node);
    for (uint32_t i = 0; i < message->n_operands; i++)
        operands[i] = g->nodes[stand_in_for(g, node_operand(node, i))].position;
    if (node->op == OP_input || node->op == OP_scalar || node->op == OP_astype)
        message->dtype = node->type->dtype;
    if (node->op == OP_input) {
        message->attributes = (int64_t *)node->type->shape.dims;
        message->n_attributes = (size_t)node->type->shape.rank;
    } else if (node->attribute_count > 0) {
        message->attributes = (int64_t *)node->attributes;
        message->n_attributes = node->attribute_count;
    }
}

static gpuc_status serialise(const gpuc_graph *g, const struct walk *walk,
                             const gpuc_output *outputs, size_t count, struct arena *arena,
                             ProtobufCBinaryData *bytes) {
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    Gpuc__Node *wire = ARENA_NEW(arena, Gpuc__Node, walk->nodes);
    uint32_t *operands = ARENA_NEW(arena, uint32_t, walk->operands);
    graph.nodes = ARENA_NEW(arena, Gpuc__Node *, walk->nodes);
    graph.outputs = ARENA_NEW(arena, uint32_t, count);
    if (!wire || !operands || !graph.nodes || !graph.outputs)
        return FAIL_NO_MEMORY();
    for (uint32_t id = walk->first; id; id = g->nodes[id].link, wire++) {
        describe(g, &g->nodes[id], operands, wire);
        operands += wire->n_operands;
        graph.nodes[graph.n_nodes++] = wire;
    }
    for (size_t i = 0; i < count; i++)
        graph.outputs[graph.n_outputs++] = g->nodes[stand_in_for(g, outputs[i].node.id)].position;

    bytes->data = arena_alloc(arena, gpuc__graph__get_packed_size(&graph), 1);
    if (!bytes->data)
        return FAIL_NO_MEMORY();
    bytes->len = gpuc__graph__pack(&graph, bytes->data);
    return GPUC_OK;
}

/* Replaces the position of each input and scalar with its slot. */
static gpuc_status gather_values(gpuc_graph *g, const struct walk *walk, struct arena *arena,
                                 struct encoded_graph *encoded) {
    encoded->scalars = ARENA_NEW(arena, union scalar, walk->scalars);
    encoded->arguments = ARENA_NEW(arena, struct argument, walk->inputs);
    if (!encoded->scalars || !encoded->arguments)
        return FAIL_NO_MEMORY();
    for (uint32_t id = walk->first; id; id = g->nodes[id].link) {
        struct node *node = &g->nodes[id];
        encoded->parameter_count += node->parameter;
        if (node->op == OP_scalar) {
            node->position = (uint32_t)encoded->scalar_count++;
            encoded->scalars[node->position] = node->value;
        } else if (node->op == OP_input) {
            node->position = (uint32_t)encoded->argument_count++;
            gpuc_input input = {.tensor = node->source->of.tensor,
                                .buffer = node->source->of.buffer};
            encoded->arguments[node->position] = (struct argument){input, node->type};
        }
    }
    return GPUC_OK;
}

static gpuc_status gather_results(const gpuc_graph *g, const gpuc_output *outputs, size_t count,
                                  struct arena *arena, struct encoded_graph *encoded) {
    encoded->results = ARENA_NEW(arena, struct result, count);
    if (!encoded->results)
        return FAIL_NO_MEMORY();
    encoded->result_count = count;
    for (size_t i = 0; i < count; i++) {
        unsigned flags = outputs[i].flags;
        encoded->results[i] = (struct result){
            .type = *g->nodes[outputs[i].node.id].type,
            .read = flags & (GPUC_READ | GPUC_PEEK),
            .keep = flags & (GPUC_KEEP | GPUC_REUSE),
            .sharing = flags & GPUC_PEEK ? GPUC__SHARING__SHARE : GPUC__SHARING__COPY,
        };
    }
    return GPUC_OK;
}

gpuc_status graph_check_outputs(const gpuc_graph *g, const gpuc_output *outputs, size_t count) {
    const unsigned known = GPUC_READ | GPUC_KEEP | GPUC_PEEK | GPUC_REUSE;
    TRY(gpuc_graph_status(g));
    if (count == 0 || !outputs)
        return FAIL(GPUC_INVALID, "a job needs at least one output");
    if (count > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "a job has at most %d outputs, not %zu", WIRE_MAX_NODES,
                    count);
    for (size_t i = 0; i < count; i++) {
        if (outputs[i].flags == 0 || outputs[i].flags & ~known)
            return FAIL(GPUC_INVALID,
                        "the flags of an output are one or more of GPUC_READ, "
                        "GPUC_KEEP, GPUC_PEEK and GPUC_REUSE, not %u",
                        outputs[i].flags);
        TRY(graph_check(g, outputs[i].node));
    }
    return GPUC_OK;
}

gpuc_status graph_encode(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         struct arena *arena, struct encoded_graph *encoded) {
    struct walk walk = {0};
    walk_graph(g, outputs, count, &walk);
    if (walk.nodes > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "a job has at most %d nodes, not %zu", WIRE_MAX_NODES,
                    walk.nodes);
    *encoded = (struct encoded_graph){0};
    TRY(serialise(g, &walk, outputs, count, arena, &encoded->graph));
    TRY(gather_values(g, &walk, arena, encoded));
    return gather_results(g, outputs, count, arena, encoded);
}

bool graph_slot(const gpuc_graph *g, gpuc_node x, size_t *slot) {
    *slot = g->nodes[x.id].position;
    return g->nodes[x.id].walk == g->walks;
}
