/* What the functions that work along one axis share. */
#pragma once

#include "client/lib/view.h"

/* x[start:stop] on an axis that has been resolved. */
gpuc_node slice_along(gpuc_graph *g, gpuc_node x, int axis, int64_t start, int64_t stop);

static inline gpuc_node take_along(gpuc_graph *g, gpuc_node x, gpuc_node positions, int64_t axis) {
    return gpuc_take_along_axis(g, x, positions, axis, GPUC_OR_FAIL);
}

MUST_CHECK gpuc_status expect_vector(const gpuc_shape *shape);
/* Fails unless `x`, which the message calls `role`, has exactly this shape. */
MUST_CHECK gpuc_status expect_one_for_each(const gpuc_graph *g, gpuc_node x, const char *role,
                                           const gpuc_shape *shape);
