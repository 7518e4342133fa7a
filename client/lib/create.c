/* Arrays that are computed from their positions, and so cost no memory until they are stored. */
#include "client/lib/number.h"

#include <math.h>

gpuc_node gpuc_full(gpuc_graph *g, gpuc_shape shape, gpuc_node value, gpuc_dtype dtype) {
    size_t bytes;
    TRY_BUILD(g, "full", graph_check(g, value));
    TRY_BUILD(g, "full", gpuc_type_bytes(&(gpuc_type){dtype, shape}, &bytes));
    TRY_BUILD(g, "full", number_check_fit(&g->nodes[value.id], dtype));
    return gpuc_broadcast_to(g, gpuc_astype(g, value, dtype), shape);
}

gpuc_node gpuc_iota(gpuc_graph *g, int64_t length) {
    return graph_add(
        g, &(struct node_spec){.op = OP_iota, .attributes = &length, .attribute_count = 1});
}

static gpuc_node progression(gpuc_graph *g, gpuc_node start, gpuc_node step, gpuc_node positions) {
    return gpuc_add(g, gpuc_multiply(g, positions, step), start);
}

/* `steps` is the distance from start to stop in steps, rounded up. */
static gpuc_status range_length(long double steps, int64_t *length) {
    if (!(steps <= SHAPE_MAX_ELEMENTS))
        return FAIL(GPUC_INVALID, "the range is too long, or has no length");
    *length = steps > 0 ? (int64_t)steps : 0;
    return GPUC_OK;
}

static gpuc_status integer_range_length(int64_t start, int64_t stop, int64_t step,
                                        int64_t *length) {
    if (step == 0)
        return FAIL(GPUC_INVALID, "the step is zero");
    __int128 distance = (__int128)stop - start;
    __int128 steps = (distance + step - (step > 0 ? 1 : -1)) / step;
    return range_length((long double)steps, length);
}

static gpuc_status float_range_length(double start, double stop, double step, int64_t *length) {
    if (step == 0)
        return FAIL(GPUC_INVALID, "the step is zero");
    return range_length(ceil((stop - start) / step), length);
}

gpuc_node gpuc_arange(gpuc_graph *g, int64_t start, int64_t stop, int64_t step) {
    int64_t length;
    TRY_BUILD(g, "arange", integer_range_length(start, stop, step, &length));
    return progression(g, gpuc_int(g, start), gpuc_int(g, step), gpuc_iota(g, length));
}

gpuc_node gpuc_arange_float(gpuc_graph *g, double start, double stop, double step) {
    int64_t length;
    TRY_BUILD(g, "arange", float_range_length(start, stop, step, &length));
    return progression(g, gpuc_float(g, start), gpuc_float(g, step), gpuc_iota(g, length));
}

gpuc_node gpuc_linspace(gpuc_graph *g, double start, double stop, int64_t count, bool endpoint) {
    TRY_BUILD(g, "linspace", shape_check(&GPUC_SHAPE(count)));
    int64_t steps = max64(count - endpoint, 1);
    gpuc_node positions = gpuc_iota(g, count);
    gpuc_node step = gpuc_float(g, (stop - start) / (double)steps);
    gpuc_node points = progression(g, gpuc_float(g, start), step, positions);
    if (!endpoint)
        return points;
    /* The steps may not add up to exactly `stop`. */
    gpuc_node is_end = gpuc_equal(g, positions, gpuc_int(g, steps));
    return gpuc_where(g, is_end, gpuc_float(g, stop), points);
}

gpuc_node gpuc_eye(gpuc_graph *g, int64_t rows, int64_t columns, int64_t diagonal,
                   gpuc_dtype dtype) {
    TRY_BUILD(g, "eye", shape_check(&GPUC_SHAPE(rows, columns)));
    gpuc_node row = gpuc_expand_dims(g, gpuc_iota(g, rows), GPUC_AXES(1));
    gpuc_node offset = gpuc_subtract(g, gpuc_iota(g, columns), row);
    return gpuc_astype(g, gpuc_equal(g, offset, gpuc_int(g, diagonal)), dtype);
}
