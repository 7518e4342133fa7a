/* What other builders use of gathers and scatters. */
#pragma once

#include "client/lib/graph.h"

MUST_CHECK gpuc_status indices_check(const gpuc_graph *g, gpuc_node indices,
                                     const gpuc_type **type);

/* `indices` with `length` added to the negative ones. */
gpuc_node from_the_end(gpuc_graph *g, gpuc_node indices, int64_t length);

/* Indices times `stride`, as int64, or `outside` for each that is out of range of `length`. When
 * `outside` is an array's size, a sum of these over its axes is a flat position that is in range
 * only if every index is. Unsigned indices cost least, since none counts from the end. */
gpuc_node position_term(gpuc_graph *g, gpuc_node indices, int64_t length, int64_t stride,
                        int64_t outside);

/* The term of an axis that keeps all its indices. */
gpuc_node whole_axis_term(gpuc_graph *g, int64_t length, int64_t stride);

/* Sees the `count` axes from `first` as one, and replaces them with the axes of `positions`. */
gpuc_node gather_span(gpuc_graph *g, gpuc_node x, int first, int count, gpuc_node positions,
                      gpuc_bounds bounds);

/* `values` in the type and shape of the places that they go to. As in NumPy, they may have extra
 * leading axes of length 1. */
gpuc_node values_to_fit(gpuc_graph *g, gpuc_node values, const gpuc_type *places);

/* `x`, or if `axis` is GPUC_NONE, its elements as a vector and 0 in `axis`. */
gpuc_node flattened_if_asked(gpuc_graph *g, gpuc_node x, int64_t *axis);
