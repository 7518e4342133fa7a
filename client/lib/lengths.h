/* Lengths that follow the number of rows of published names, as a prepared program's do.
 *
 * A node knows which of its axes vary. A builder that reads its shape with graph_type pins it, and
 * the program then refuses any other number of rows: so no builder can be wrong by omission. One
 * that can follow reads outline_of instead, in which each varying length is a placeholder that
 * names a node and an axis. It passes those on as attributes, and the daemon fills them in.
 *
 * Every function here takes and gives plain lengths too, and then builds nothing. */
#pragma once

#include "client/lib/graph.h"

/* Placeholders are far below any length, and above GPUC_NONE since no node has the id 0. */
static inline int64_t placeholder_for(uint32_t id, int axis) {
    return INT64_MIN + (int64_t)id * GPUC_MAX_RANK + axis;
}

static inline bool is_placeholder(int64_t length) {
    return length >= placeholder_for(1, 0) && length <= placeholder_for(UINT32_MAX, 0);
}

static inline uint32_t placeholder_node(int64_t placeholder) {
    return (uint32_t)((placeholder - INT64_MIN) / GPUC_MAX_RANK);
}

static inline int placeholder_axis(int64_t placeholder) {
    return (int)((placeholder - INT64_MIN) % GPUC_MAX_RANK);
}

/* Whether the op's attributes are lengths, and so may be placeholders. */
static inline bool op_takes_lengths(enum op op) {
    return op == OP_reshape || op == OP_broadcast_to || op == OP_iota;
}

/* Attribute i as it was given. */
static inline int64_t node_outline(const struct node *node, uint32_t i) {
    return node->attributes[node->has_placeholders * node->attribute_count + i];
}

/* The shape, with placeholders. It has no axes if the graph has failed, or `x` is not in it. */
gpuc_shape outline_of(const gpuc_graph *g, gpuc_node x);

/* The value for the rows that the graph saw: for checks and messages, never to build on. */
int64_t length_now(const gpuc_graph *g, int64_t length);
gpuc_shape shape_now(const gpuc_graph *g, const gpuc_shape *outline);
/* Likewise, but it pins the length, so it may be built on. */
int64_t length_pinned(const gpuc_graph *g, int64_t length);
/* For a builder with a case for empty arrays. It pins a length that is 0; the other case must fail,
 * or be right, should the length come to be 0. */
bool length_is_zero(const gpuc_graph *g, int64_t length);

/* Arithmetic, by nodes that exist only for their shapes. No plain operand may be negative. */
int64_t length_sum(gpuc_graph *g, int64_t a, int64_t b);
int64_t length_product(gpuc_graph *g, int64_t a, int64_t b);
/* The product of the `count` lengths from axis `first`, and of all. */
int64_t length_span(gpuc_graph *g, const gpuc_shape *outline, int first, int count);
int64_t length_of_all(gpuc_graph *g, const gpuc_shape *outline);

/* `x`, through a view that fails the program if the axis comes to have another length. */
gpuc_node with_length(gpuc_graph *g, gpuc_node x, int axis, int64_t length);

/* Sets what a new node inherits from its operands and placeholders. */
void lengths_inherit(const gpuc_graph *g, struct node *node, const struct op_outcome *outcome);
/* Pins the names from which any pinned length comes. */
void lengths_pin_names(gpuc_graph *g);
