#include "client/lib/along.h"

gpuc_node slice_along(gpuc_graph *g, gpuc_node x, int axis, int64_t start, int64_t stop) {
    return slice_axis(g, x, axis, (struct range){start, stop, 1});
}

gpuc_status expect_vector(const gpuc_shape *shape) {
    if (shape->rank != 1)
        return FAIL(GPUC_INVALID, "takes a vector, not shape %s", shape_text(shape).text);
    return GPUC_OK;
}

gpuc_status expect_one_for_each(const gpuc_graph *g, gpuc_node x, const char *role,
                                const gpuc_shape *shape) {
    const gpuc_type *type;
    TRY(graph_peek(g, x, &type));
    if (!shape_equal(&type->shape, shape))
        return FAIL(GPUC_INVALID, "%s must have shape %s, not %s", role, shape_text(shape).text,
                    shape_text(&type->shape).text);
    return GPUC_OK;
}
