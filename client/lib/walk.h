/* Finds the nodes that some outputs depend on, with no memory beyond the nodes themselves. */
#pragma once

#include "client/lib/graph.h"

/* Nodes in an order where each follows its operands, chained through their `link` and numbered by
 * their `position`. Good until the graph's next walk. */
struct walk {
    /* With this, a node of any group but `within` is listed without its operands. */
    bool stops_at_groups;
    const struct group *within;
    bool follows_names; /* a node also needs those whose lengths its placeholders are */

    uint32_t first, last; /* ids */
    size_t nodes, operands, inputs, scalars;
};

/* The id that a job uses where the graph says `id`. */
static inline uint32_t stand_in_for(const gpuc_graph *g, uint32_t id) {
    while (g->nodes[id].stand_in)
        id = g->nodes[id].stand_in;
    return id;
}

static inline bool walk_stops_at(const struct walk *walk, const struct node *node) {
    return walk->stops_at_groups && node->group && node->group != walk->within;
}

void walk_graph(gpuc_graph *g, const gpuc_output *outputs, size_t count, struct walk *walk);
