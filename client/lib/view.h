/* What other builders use of the views. Shapes to build with may be outlines; see lengths.h. */
#pragma once

#include "client/lib/lengths.h"

/* Bit n stands for axis n. */
typedef unsigned axis_set;

static inline bool axis_is_in(axis_set set, int axis) {
    return set >> axis & 1;
}

/* For a builder that has no one node to return: a failure becomes the graph's error. */
static inline bool graph_require(gpuc_graph *g, const char *function, gpuc_status status) {
    if (status != GPUC_OK)
        graph_fail(g, function, status);
    return status == GPUC_OK;
}

/* For a list that the caller gave, which may be NULL only if it is empty. */
MUST_CHECK static inline gpuc_status check_list(const void *items, size_t count) {
    return items || count == 0 ? GPUC_OK : FAIL(GPUC_INVALID, "a list of %zu is NULL", count);
}

MUST_CHECK gpuc_status check_rank(int64_t rank);
/* That there are at least two axes. */
MUST_CHECK gpuc_status check_matrices(const gpuc_shape *shape);
/* That the `count` of some `things` is the number of axes. */
MUST_CHECK gpuc_status check_one_each(const char *things, int64_t count, int axes);

/* Spells out GPUC_ALL_AXES and the axes that count from the end. They may repeat. */
MUST_CHECK gpuc_status axes_list(const gpuc_shape *shape, gpuc_axes *axes);
/* Fails for an axis that is out of range or repeated. */
MUST_CHECK gpuc_status axes_resolve(const gpuc_shape *shape, const gpuc_axes *axes, axis_set *set);

/* Gives the result of reducing `axes` of `shape` those axes back, with length 1. */
gpuc_node restore_axes(gpuc_graph *g, gpuc_node reduced, const gpuc_shape *shape, axis_set axes);

/* gpuc_reshape, but `x` itself if it has that shape. */
gpuc_node reshaped(gpuc_graph *g, gpuc_node x, const gpuc_shape *shape);

/* `shape` with the `count` axes from `first` replaced by those of `middle`. */
MUST_CHECK gpuc_status shape_splice(const gpuc_graph *g, const gpuc_shape *shape, int first,
                                    int count, const gpuc_shape *middle, gpuc_shape *spliced);
/* A vector that lies along one of `rank` axes. */
gpuc_shape shape_along(int rank, int axis, int64_t length);

/* The attributes of a slice for one axis. */
struct range {
    int64_t start, stop, step;
};

#define WHOLE_AXIS ((struct range){GPUC_NONE, GPUC_NONE, GPUC_NONE})

gpuc_node add_slice(gpuc_graph *g, gpuc_node x, const struct range *ranges, int rank);
gpuc_node slice_axis(gpuc_graph *g, gpuc_node x, int axis, struct range range);
