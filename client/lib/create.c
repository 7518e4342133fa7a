/* Arrays that are computed from their positions, and so cost no memory until they are stored. */
#include "client/lib/number.h"
#include "client/lib/view.h"

#include <math.h>

/* As in NumPy, a complex array loses its imaginary part, but a complex number is a mistake. */
static gpuc_status check_fill(const struct node *value, gpuc_dtype dtype) {
    if (value->weak && dtypes[value->type->dtype].kind == KIND_COMPLEX &&
        dtypes[dtype].kind != KIND_COMPLEX && dtype != GPUC_BOOL)
        return FAIL(GPUC_BAD_TYPE, "a complex number does not fit in %s", dtypes[dtype].name);
    return number_check_fit(value, dtype);
}

gpuc_node gpuc_full(gpuc_graph *g, gpuc_shape shape, gpuc_node value, gpuc_dtype dtype) {
    size_t bytes;
    TRY_BUILD(g, "full", graph_check(g, value));
    TRY_BUILD(g, "full", gpuc_type_bytes(&(gpuc_type){dtype, shape_now(g, &shape)}, &bytes));
    TRY_BUILD(g, "full", check_fill(&g->nodes[value.id], dtype));
    return gpuc_broadcast_to(g, gpuc_astype(g, value, dtype), shape);
}

gpuc_node gpuc_full_like(gpuc_graph *g, gpuc_node x, gpuc_node value) {
    const gpuc_type *type;
    TRY_BUILD(g, "full_like", graph_peek(g, x, &type));
    return gpuc_full(g, outline_of(g, x), value, type->dtype);
}

gpuc_node gpuc_zeros(gpuc_graph *g, gpuc_shape shape, gpuc_dtype dtype) {
    return gpuc_full(g, shape, gpuc_int(g, 0), dtype);
}

gpuc_node gpuc_ones(gpuc_graph *g, gpuc_shape shape, gpuc_dtype dtype) {
    return gpuc_full(g, shape, gpuc_int(g, 1), dtype);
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

/* Which diagonal each element of a matrix is on. */
static gpuc_node diagonals(gpuc_graph *g, int64_t rows, int64_t columns) {
    gpuc_node row = gpuc_expand_dims(g, gpuc_iota(g, rows), GPUC_AXES(1));
    return gpuc_subtract(g, gpuc_iota(g, columns), row);
}

gpuc_node gpuc_eye(gpuc_graph *g, int64_t rows, int64_t columns, int64_t diagonal,
                   gpuc_dtype dtype) {
    TRY_BUILD(g, "eye", shape_check(&GPUC_SHAPE(rows, columns)));
    gpuc_node is_one = gpuc_equal(g, diagonals(g, rows, columns), gpuc_int(g, diagonal));
    return gpuc_astype(g, is_one, dtype);
}

static gpuc_node triangle(gpuc_graph *g, gpuc_node x, int64_t diagonal, bool is_lower) {
    const char *name = is_lower ? "tril" : "triu";
    const gpuc_type *type;
    TRY_BUILD(g, name, graph_peek(g, x, &type));
    TRY_BUILD(g, name, check_matrices(&type->shape));
    gpuc_shape outline = outline_of(g, x);
    const int64_t *matrix = &outline.dims[outline.rank - 2];
    gpuc_node is_kept = (is_lower ? gpuc_less_equal : gpuc_greater_equal)(
        g, diagonals(g, matrix[0], matrix[1]), gpuc_int(g, diagonal));
    return gpuc_where(g, is_kept, x, gpuc_bool(g, false)); /* which promotes no type */
}

gpuc_node gpuc_tril(gpuc_graph *g, gpuc_node x, int64_t diagonal) {
    return triangle(g, x, diagonal, true);
}

gpuc_node gpuc_triu(gpuc_graph *g, gpuc_node x, int64_t diagonal) {
    return triangle(g, x, diagonal, false);
}

void gpuc_meshgrid(gpuc_graph *g, const gpuc_node *vectors, size_t count, bool cartesian,
                   gpuc_node *grids) {
    if (!graph_require(g, "meshgrid", check_list(grids, count)))
        return;
    bool fits = graph_require(g, "meshgrid", check_list(vectors, count)) &&
                graph_require(g, "meshgrid", check_rank((int64_t)count));
    for (size_t i = 0; i < count; i++) {
        int axis = cartesian && count > 1 && i < 2 ? !i : (int)i;
        grids[i] = fits ? gpuc_reshape(g, vectors[i], shape_along((int)count, axis, -1)) : NO_NODE;
    }
    gpuc_broadcast_arrays(g, grids, count);
}
