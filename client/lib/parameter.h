/* Nodes whose values are given at each run of a prepared program.
 *
 * To the builders a number parameter is a weak input, which they cast like any number whose value
 * they do not know. Preparing replaces each such cast with a scalar that is converted on this side,
 * so that a float32 program needs no float64 on the device. */
#pragma once

#include "client/lib/graph.h"

static inline bool is_parameter(const struct node *node) {
    return node->parameter && node->op == OP_input;
}

static inline bool is_number_parameter(const struct node *node) {
    return is_parameter(node) && node->weak;
}

/* Gives each number parameter, and each cast of one, a stand-in that is one of the graph's
 * variables. */
MUST_CHECK gpuc_status parameters_make_scalars(gpuc_graph *g);

/* The value of such a variable for `dtype`, given the number as a `from`. */
MUST_CHECK gpuc_status parameter_convert(const gpuc_type *from, const void *number,
                                         gpuc_dtype dtype, union scalar *value);
