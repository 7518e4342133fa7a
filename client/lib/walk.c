#include "client/lib/walk.h"

#include "client/lib/lengths.h"

static void append(gpuc_graph *g, struct walk *walk, uint32_t id) {
    struct node *node = &g->nodes[id];
    if (walk->last)
        g->nodes[walk->last].link = id;
    else
        walk->first = id;
    walk->last = id;
    node->link = 0;
    node->position = (uint32_t)walk->nodes++;
    walk->operands += node_arity(node);
    walk->inputs += node->op == OP_input;
    walk->scalars += node->op == OP_scalar;
}

/* Marks a node as reached from `consumer`. Returns its id, or 0 if this walk has been there. */
static uint32_t reach(gpuc_graph *g, uint32_t id, uint32_t consumer) {
    id = stand_in_for(g, id);
    struct node *node = &g->nodes[id];
    if (node->walk == g->walks)
        return 0;
    node->walk = g->walks;
    node->link = consumer;
    node->position = 0;
    return id;
}

/* Returns the first operand that this walk had not reached, or 0. */
static uint32_t reach_operand(gpuc_graph *g, const struct walk *walk, uint32_t id) {
    struct node *node = &g->nodes[id];
    uint32_t arity = node_arity(node);
    for (; node->position < arity; node->position++) {
        uint32_t operand = reach(g, node_operand(node, node->position), id);
        if (operand)
            return operand;
    }
    for (uint32_t i = 0; walk->follows_names && node->has_placeholders && i < node->attribute_count;
         i++) {
        int64_t length = node_outline(node, i);
        uint32_t measured = is_placeholder(length) ? reach(g, placeholder_node(length), id) : 0;
        if (measured)
            return measured;
    }
    return 0;
}

/* Depth first. The stack runs through the nodes, so a chain of any length needs no memory. */
static void append_with_operands(gpuc_graph *g, struct walk *walk, uint32_t root) {
    for (uint32_t id = reach(g, root, 0), next; id; id = next) {
        next = walk_stops_at(walk, &g->nodes[id]) ? 0 : reach_operand(g, walk, id);
        if (!next) {
            next = g->nodes[id].link;
            append(g, walk, id);
        }
    }
}

void walk_graph(gpuc_graph *g, const gpuc_output *outputs, size_t count, struct walk *walk) {
    g->walks++;
    for (size_t i = 0; i < count; i++)
        append_with_operands(g, walk, outputs[i].node.id);
}
