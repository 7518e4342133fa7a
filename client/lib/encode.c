#include "client/lib/encode.h"

/* Nodes in an order where each follows its operands, chained through their `link`. */
struct order {
    uint32_t first, last; /* ids */
    size_t nodes, operands, inputs, scalars;
};

static void append(gpuc_graph *g, struct order *order, uint32_t id) {
    struct node *node = &g->nodes[id];
    if (order->last)
        g->nodes[order->last].link = id;
    else
        order->first = id;
    order->last = id;
    node->link = 0;
    node->position = (uint32_t)order->nodes++;
    order->operands += node_arity(node);
    order->inputs += node->op == OP_input;
    order->scalars += node->op == OP_scalar;
}

/* Marks a node as reached from `consumer`, unless this walk has been there. */
static bool reach(gpuc_graph *g, uint32_t id, uint32_t consumer) {
    struct node *node = &g->nodes[id];
    if (node->walk == g->walks)
        return false;
    node->walk = g->walks;
    node->link = consumer;
    node->position = 0;
    return true;
}

/* Returns the first operand that this walk had not reached, or 0. */
static uint32_t reach_operand(gpuc_graph *g, uint32_t id) {
    for (struct node *node = &g->nodes[id]; node->position < node_arity(node); node->position++)
        if (reach(g, node_operand(node, node->position), id))
            return node_operand(node, node->position);
    return 0;
}

/* Depth first. The stack runs through the nodes, so a chain of any length needs no memory. */
static void append_with_operands(gpuc_graph *g, struct order *order, uint32_t root) {
    for (uint32_t id = reach(g, root, 0) ? root : 0, next; id; id = next) {
        next = reach_operand(g, id);
        if (!next) {
            next = g->nodes[id].link;
            append(g, order, id);
        }
    }
}

/* The message borrows the node's attributes, and `operands`, which it fills. */
static void describe(const gpuc_graph *g, const struct node *node, uint32_t *operands,
                     Gpuc__Node *message) {
    *message = (Gpuc__Node)GPUC__NODE__INIT;
    message->op = node->op;
    message->operands = operands;
    message->n_operands = node_arity(node);
    for (uint32_t i = 0; i < message->n_operands; i++)
        operands[i] = g->nodes[node_operand(node, i)].position;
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

static gpuc_status serialise(const gpuc_graph *g, const struct order *order,
                             const gpuc_output *outputs, size_t count, struct arena *arena,
                             ProtobufCBinaryData *bytes) {
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    Gpuc__Node *wire = ARENA_NEW(arena, Gpuc__Node, order->nodes);
    uint32_t *operands = ARENA_NEW(arena, uint32_t, order->operands);
    graph.nodes = ARENA_NEW(arena, Gpuc__Node *, order->nodes);
    graph.outputs = ARENA_NEW(arena, uint32_t, count);
    if (!wire || !operands || !graph.nodes || !graph.outputs)
        return FAIL_NO_MEMORY();
    for (uint32_t id = order->first; id; id = g->nodes[id].link, wire++) {
        describe(g, &g->nodes[id], operands, wire);
        operands += wire->n_operands;
        graph.nodes[graph.n_nodes++] = wire;
    }
    for (size_t i = 0; i < count; i++)
        graph.outputs[graph.n_outputs++] = g->nodes[outputs[i].node.id].position;

    bytes->data = arena_alloc(arena, gpuc__graph__get_packed_size(&graph), 1);
    if (!bytes->data)
        return FAIL_NO_MEMORY();
    bytes->len = gpuc__graph__pack(&graph, bytes->data);
    return GPUC_OK;
}

static gpuc_status gather_values(const gpuc_graph *g, const struct order *order,
                                 struct arena *arena, struct encoded_graph *encoded) {
    union scalar *scalars = ARENA_NEW(arena, union scalar, order->scalars);
    const struct source **sources = ARENA_NEW(arena, const struct source *, order->inputs);
    if (!scalars || !sources)
        return FAIL_NO_MEMORY();
    encoded->scalars = (ProtobufCBinaryData){order->scalars * sizeof *scalars, (uint8_t *)scalars};
    encoded->sources = sources;
    encoded->source_count = order->inputs;
    for (uint32_t id = order->first; id; id = g->nodes[id].link) {
        const struct node *node = &g->nodes[id];
        if (node->op == OP_scalar)
            *scalars++ = node->value;
        else if (node->op == OP_input)
            *sources++ = node->source;
    }
    return GPUC_OK;
}

gpuc_status graph_encode(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         struct arena *arena, struct encoded_graph *encoded) {
    struct order order = {0};
    g->walks++;
    for (size_t i = 0; i < count; i++)
        append_with_operands(g, &order, outputs[i].node.id);
    if (order.nodes > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "a job has at most %d nodes, not %zu", WIRE_MAX_NODES,
                    order.nodes);
    TRY(serialise(g, &order, outputs, count, arena, &encoded->graph));
    return gather_values(g, &order, arena, encoded);
}
