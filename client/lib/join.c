/* Joining, splitting and repeating. */
#include "client/lib/gather.h"
#include "client/lib/measure.h"
#include "client/lib/number.h"
#include "client/lib/view.h"

#include <inttypes.h>

/* Joins the arrays along `axis`, each flattened for GPUC_NONE or else given that axis. */
static gpuc_node concat_reshaped(gpuc_graph *g, const gpuc_node *arrays, size_t count,
                                 int64_t axis) {
    AUTO(free) gpuc_node *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return graph_fail(g, "concat", FAIL_NO_MEMORY());
    for (size_t i = 0; i < count; i++)
        parts[i] = axis == GPUC_NONE ? gpuc_ravel(g, arrays[i])
                                     : gpuc_expand_dims(g, arrays[i], GPUC_AXES(axis));
    return graph_add_concat(g, parts, count, axis == GPUC_NONE ? 0 : axis);
}

gpuc_node gpuc_concat(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis) {
    TRY_BUILD(g, "concat", check_list(arrays, count));
    return axis == GPUC_NONE ? concat_reshaped(g, arrays, count, axis)
                             : graph_add_concat(g, arrays, count, axis);
}

static gpuc_status check_stackable(const gpuc_graph *g, const gpuc_node *arrays, size_t count,
                                   int64_t axis) {
    if (axis == GPUC_NONE)
        return FAIL(GPUC_INVALID, "the new axis must be named");
    for (size_t i = 0; i < count; i++) {
        const gpuc_type *type;
        TRY(graph_peek(g, arrays[i], &type));
        const gpuc_shape *first = &g->nodes[arrays[0].id].type->shape;
        if (!shape_equal(&type->shape, first))
            return FAIL(GPUC_INVALID, "array %zu has shape %s, but array 0 has shape %s", i,
                        shape_text(&type->shape).text, shape_text(first).text);
    }
    return GPUC_OK;
}

gpuc_node gpuc_stack(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis) {
    TRY_BUILD(g, "stack", check_list(arrays, count));
    TRY_BUILD(g, "stack", check_stackable(g, arrays, count, axis));
    return concat_reshaped(g, arrays, count, axis);
}

static gpuc_status check_unstack(const gpuc_graph *g, gpuc_node x, int64_t axis, size_t count,
                                 int *resolved) {
    const gpuc_type *type;
    TRY(graph_type(g, x, &type));
    TRY(shape_axis(&type->shape, axis, resolved));
    if ((size_t)type->shape.dims[*resolved] != count)
        return FAIL(GPUC_INVALID, "axis %d of shape %s does not have %zu parts", *resolved,
                    shape_text(&type->shape).text, count);
    return GPUC_OK;
}

void gpuc_unstack(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_node *parts, size_t count) {
    if (!graph_require(g, "unstack", check_list(parts, count)))
        return;
    int along = 0;
    graph_require(g, "unstack", check_unstack(g, x, axis, count, &along));
    for (int64_t i = 0; i < (int64_t)count; i++)
        parts[i] =
            gpuc_squeeze(g, slice_axis(g, x, along, (struct range){i, i + 1, 1}), GPUC_AXES(along));
}

/* ---- Repeating ---- */

/* A broadcast between two reshapes. What is repeated is each element of the axis, or all of it. */
static gpuc_node repeat_evenly(gpuc_graph *g, const char *function, gpuc_node x, int axis,
                               int64_t times, bool each) {
    const gpuc_type *type;
    TRY_BUILD(g, function, graph_peek(g, x, &type));
    if (times < 0)
        return graph_fail(g, function,
                          FAIL(GPUC_INVALID, "cannot repeat %" PRId64 " times", times));
    if (times == 1)
        return x;
    gpuc_shape now = type->shape, shape = outline_of(g, x);
    now.dims[axis] = length_product(g, now.dims[axis], times);
    TRY_BUILD(g, function, shape_check(&now));
    int64_t outer = length_span(g, &shape, 0, axis + each);
    int64_t inner = length_span(g, &shape, axis + each, shape.rank - axis - each);
    shape.dims[axis] = length_product(g, shape.dims[axis], times);
    x = gpuc_reshape(g, x, GPUC_SHAPE(outer, 1, inner));
    return gpuc_reshape(g, gpuc_broadcast_to(g, x, GPUC_SHAPE(outer, times, inner)), shape);
}

/* Runs the job that adds up the counts. `ends` is their running sum. */
static gpuc_status sum_counts(gpuc_graph *g, gpuc_node counts, int64_t length, gpuc_node *ends,
                              int64_t *total) {
    const gpuc_type *type;
    TRY(graph_peek(g, counts, &type));
    if (!is_integer(type->dtype))
        return FAIL(GPUC_BAD_TYPE, "counts are integers, not %s", dtypes[type->dtype].name);
    counts = gpuc_full(g, GPUC_SHAPE(length), counts, GPUC_INT64);
    *ends = gpuc_cumulative_sum(g, counts, 0, false);
    /* A sum that overflows is negative when it first does so. */
    gpuc_node is_bad = gpuc_less(g, gpuc_minimum(g, counts, *ends), gpuc_int(g, 0));
    gpuc_node sum = gpuc_where(g, gpuc_any(g, is_bad, GPUC_ALL_AXES, false), gpuc_int(g, -1),
                               gpuc_sum(g, counts, GPUC_ALL_AXES, false));
    TRY(measure(g, sum, total, ends, 1));
    if (*total < 0)
        return FAIL(GPUC_INVALID, "a count is negative, or their sum overflows");
    return GPUC_OK;
}

gpuc_node gpuc_repeat(gpuc_graph *g, gpuc_node x, gpuc_node counts, int64_t axis) {
    const gpuc_type *type;
    int along;
    x = flattened_if_asked(g, x, &axis);
    TRY_BUILD(g, "repeat", graph_peek(g, x, &type));
    TRY_BUILD(g, "repeat", shape_axis(&type->shape, axis, &along));
    TRY_BUILD(g, "repeat", graph_check(g, counts));
    const struct node *number = &g->nodes[counts.id];
    if (is_number(number) && number->type->dtype == GPUC_INT64)
        return repeat_evenly(g, "repeat", x, along, number->value.integers[0], true);

    gpuc_node ends;
    int64_t total;
    int64_t length = length_pinned(g, outline_of(g, x).dims[along]);
    TRY_BUILD(g, "repeat", sum_counts(g, counts, length, &ends, &total));
    /* The source of a position is the number of runs that have ended by then. */
    gpuc_node ended = gpuc_add_along_axis(g, gpuc_zeros(g, GPUC_SHAPE(total), GPUC_INT64), ends,
                                          gpuc_int(g, 1), 0, GPUC_OR_DROP);
    return gpuc_take(g, x, gpuc_cumulative_sum(g, ended, 0, false), along, GPUC_OR_FAIL);
}

gpuc_node gpuc_tile(gpuc_graph *g, gpuc_node x, gpuc_shape repetitions) {
    const gpuc_type *type;
    TRY_BUILD(g, "tile", graph_peek(g, x, &type));
    TRY_BUILD(g, "tile", check_rank(repetitions.rank));
    gpuc_shape ones = shape_along((int)max64(repetitions.rank - type->shape.rank, 0), 0, 1);
    gpuc_shape shape = outline_of(g, x);
    TRY_BUILD(g, "tile", shape_splice(g, &shape, 0, 0, &ones, &shape));
    x = reshaped(g, x, &shape);
    for (int i = repetitions.rank; i-- > 0;)
        x = repeat_evenly(g, "tile", x, shape.rank - repetitions.rank + i, repetitions.dims[i],
                          false);
    return x;
}
