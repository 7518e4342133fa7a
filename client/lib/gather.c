/* Reading and writing at computed positions. A gather's source must be stored, so indexing several
 * axes is one gather at a flat position, not one for each axis. */
#include "client/lib/gather.h"

#include "client/lib/number.h"
#include "client/lib/view.h"

gpuc_status indices_check(const gpuc_graph *g, gpuc_node indices, const gpuc_type **type) {
    TRY(graph_peek(g, indices, type));
    if (!is_integer((*type)->dtype))
        return FAIL(GPUC_BAD_TYPE, "indices are integers, not %s", dtypes[(*type)->dtype].name);
    return GPUC_OK;
}

gpuc_node from_the_end(gpuc_graph *g, gpuc_node indices, int64_t length) {
    const gpuc_type *type;
    TRY_BUILD(g, "index", indices_check(g, indices, &type));
    if (dtypes[type->dtype].kind == KIND_UNSIGNED)
        return indices;
    gpuc_node index = gpuc_astype(g, indices, GPUC_INT64);
    return gpuc_where(g, gpuc_less(g, index, gpuc_int(g, 0)),
                      gpuc_add(g, index, gpuc_length(g, length)), index);
}

gpuc_node position_term(gpuc_graph *g, gpuc_node indices, int64_t length, int64_t stride,
                        int64_t outside) {
    gpuc_node index = from_the_end(g, indices, length);
    gpuc_node is_inside = gpuc_less(g, gpuc_astype(g, index, GPUC_UINT64), gpuc_length(g, length));
    gpuc_node term = gpuc_multiply(g, gpuc_astype(g, index, GPUC_INT64), gpuc_length(g, stride));
    return gpuc_where(g, is_inside, term, gpuc_length(g, outside));
}

gpuc_node whole_axis_term(gpuc_graph *g, int64_t length, int64_t stride) {
    return gpuc_multiply(g, gpuc_iota(g, length), gpuc_length(g, stride));
}

gpuc_node values_to_fit(gpuc_graph *g, gpuc_node values, const gpuc_type *places) {
    const gpuc_type *type;
    TRY_BUILD(g, "assign", graph_peek(g, values, &type));
    gpuc_axes extra = {0};
    for (; extra.count < type->shape.rank - places->shape.rank; extra.count++)
        extra.axes[extra.count] = extra.count;
    if (extra.count > 0 && length_span(g, &type->shape, 0, extra.count) == 1)
        values = gpuc_squeeze(g, values, extra);
    return gpuc_full(g, places->shape, values, places->dtype);
}

/* ---- Along an axis: the wire's own ops ---- */

gpuc_node flattened_if_asked(gpuc_graph *g, gpuc_node x, int64_t *axis) {
    if (*axis != GPUC_NONE)
        return x;
    *axis = 0;
    return gpuc_ravel(g, x);
}

gpuc_node gpuc_take_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, int64_t axis,
                               gpuc_bounds bounds) {
    const gpuc_type *type;
    TRY_BUILD(g, "take", graph_peek(g, x, &type));
    struct node_spec spec = {.op = OP_take_along_axis, .attributes = &axis, .attribute_count = 1};
    spec.operands[0] = flattened_if_asked(g, x, &axis);
    spec.operands[1] = indices;
    if (bounds.mode == GPUC_BOUNDS_FILL) {
        spec.op = OP_take_or_fill;
        spec.operands[2] = values_to_fit(g, bounds.fill, &(gpuc_type){.dtype = type->dtype});
    } else if (bounds.mode != GPUC_BOUNDS_FAIL) {
        return graph_fail(g, "take", FAIL(GPUC_INVALID, "a gather's mode is fail or fill"));
    }
    return graph_add(g, &spec);
}

static gpuc_node scatter_along_axis(gpuc_graph *g, enum op op, gpuc_node x, gpuc_node indices,
                                    gpuc_node values, int64_t axis, gpuc_bounds bounds) {
    const gpuc_type *type;
    TRY_BUILD(g, ops[op].name, graph_peek(g, x, &type));
    TRY_BUILD(g, ops[op].name, graph_check(g, values));
    TRY_BUILD(g, ops[op].name, number_check_fit(&g->nodes[values.id], type->dtype));
    if (bounds.mode != GPUC_BOUNDS_FAIL && bounds.mode != GPUC_BOUNDS_DROP)
        return graph_fail(g, ops[op].name, FAIL(GPUC_INVALID, "a scatter's mode is fail or drop"));
    gpuc_shape outline = outline_of(g, x);
    x = flattened_if_asked(g, x, &axis);
    int64_t attributes[] = {axis, bounds.mode == GPUC_BOUNDS_DROP};
    struct node_spec spec = {.op = op,
                             .operands = {x, indices, gpuc_astype(g, values, type->dtype)},
                             .attributes = attributes,
                             .attribute_count = COUNT_OF(attributes)};
    return reshaped(g, graph_add(g, &spec), &outline);
}

gpuc_node gpuc_put_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                              int64_t axis, gpuc_bounds bounds) {
    return scatter_along_axis(g, OP_put_along_axis, x, indices, values, axis, bounds);
}

gpuc_node gpuc_add_along_axis(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                              int64_t axis, gpuc_bounds bounds) {
    return scatter_along_axis(g, OP_add_along_axis, x, indices, values, axis, bounds);
}

/* ---- Positions of any shape ---- */

/* How such positions become a vector along one axis, which broadcasts over the others. */
struct span {
    int axis;
    gpuc_shape array;     /* with the span as one axis */
    gpuc_shape positions; /* of that rank */
    gpuc_shape flat;      /* what they select, in that rank */
    gpuc_type selected;   /* and as the caller sees it */
};

static gpuc_status span_plan(gpuc_graph *g, gpuc_node x, int first, int count, gpuc_node positions,
                             struct span *span) {
    const gpuc_type *type, *listed;
    TRY(graph_peek(g, x, &type));
    TRY(indices_check(g, positions, &listed));
    gpuc_shape shape = outline_of(g, x), list = outline_of(g, positions);
    gpuc_shape joined = {1, {length_span(g, &shape, first, count)}};
    *span = (struct span){.axis = first, .selected.dtype = type->dtype};
    TRY(shape_splice(g, &shape, first, count, &list, &span->selected.shape));
    TRY(shape_splice(g, &shape, first, count, &joined, &span->array));
    span->flat = span->array;
    span->flat.dims[first] = length_of_all(g, &list);
    span->positions = shape_along(span->flat.rank, first, span->flat.dims[first]);
    return GPUC_OK;
}

gpuc_node gather_span(gpuc_graph *g, gpuc_node x, int first, int count, gpuc_node positions,
                      gpuc_bounds bounds) {
    struct span span;
    TRY_BUILD(g, "take", span_plan(g, x, first, count, positions, &span));
    x = reshaped(g, x, &span.array);
    x = gpuc_take_along_axis(g, x, reshaped(g, positions, &span.positions), first, bounds);
    return reshaped(g, x, &span.selected.shape);
}

/* The span of one axis or, for GPUC_NONE, of all. */
static gpuc_status span_of_axis(const gpuc_graph *g, gpuc_node x, int64_t axis, int *first,
                                int *count) {
    const gpuc_type *type;
    TRY(graph_peek(g, x, &type));
    *first = 0;
    *count = axis == GPUC_NONE ? type->shape.rank : 1;
    return axis == GPUC_NONE ? GPUC_OK : shape_axis(&type->shape, axis, first);
}

gpuc_node gpuc_take(gpuc_graph *g, gpuc_node x, gpuc_node indices, int64_t axis,
                    gpuc_bounds bounds) {
    int first, count;
    TRY_BUILD(g, "take", span_of_axis(g, x, axis, &first, &count));
    return gather_span(g, x, first, count, indices, bounds);
}

static gpuc_node scatter(gpuc_graph *g, enum op op, gpuc_node x, gpuc_node indices,
                         gpuc_node values, int64_t axis, gpuc_bounds bounds) {
    const char *name = op == OP_put_along_axis ? "put" : "scatter_add";
    int first, count;
    struct span span;
    TRY_BUILD(g, name, span_of_axis(g, x, axis, &first, &count));
    TRY_BUILD(g, name, span_plan(g, x, first, count, indices, &span));
    gpuc_shape outline = outline_of(g, x);
    values = reshaped(g, values_to_fit(g, values, &span.selected), &span.flat);
    indices = reshaped(g, indices, &span.positions);
    x = scatter_along_axis(g, op, reshaped(g, x, &span.array), indices, values, first, bounds);
    return reshaped(g, x, &outline);
}

gpuc_node gpuc_put(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values, int64_t axis,
                   gpuc_bounds bounds) {
    return scatter(g, OP_put_along_axis, x, indices, values, axis, bounds);
}

gpuc_node gpuc_scatter_add(gpuc_graph *g, gpuc_node x, gpuc_node indices, gpuc_node values,
                           int64_t axis, gpuc_bounds bounds) {
    return scatter(g, OP_add_along_axis, x, indices, values, axis, bounds);
}

/* ---- A list for each axis ---- */

/* Finds the first and the last axis that have a list; `last` stays below `first` if none has. */
static gpuc_status listed_axes(const gpuc_graph *g, const gpuc_shape *shape, const gpuc_node *lists,
                               size_t count, int *first, int *last) {
    TRY(check_list(lists, count));
    if (count > (size_t)shape->rank)
        return FAIL(GPUC_BAD_INDEX, "%zu index lists are too many for shape %s", count,
                    shape_text(shape).text);
    *first = shape->rank;
    *last = -1;
    for (int axis = 0; axis < (int)count; axis++) {
        const gpuc_type *type;
        if (!lists[axis].id)
            continue;
        TRY(indices_check(g, lists[axis], &type));
        if (type->shape.rank != 1)
            return FAIL(GPUC_INVALID, "the indices for axis %d have shape %s, not one axis", axis,
                        shape_text(&type->shape).text);
        *first = (int)min64(*first, axis);
        *last = axis;
    }
    return GPUC_OK;
}

gpuc_node gpuc_take_axes(gpuc_graph *g, gpuc_node x, const gpuc_node *lists, size_t count,
                         gpuc_bounds bounds) {
    const gpuc_type *type;
    int first, last;
    TRY_BUILD(g, "take_axes", graph_peek(g, x, &type));
    TRY_BUILD(g, "take_axes", listed_axes(g, &type->shape, lists, count, &first, &last));
    if (last <= first)
        return last < first ? x : gather_span(g, x, first, 1, lists[first], bounds);

    gpuc_shape shape = outline_of(g, x);
    int64_t outside = length_span(g, &shape, first, last - first + 1);
    int rank = last - first + 1;
    gpuc_node positions = NO_NODE;
    for (int axis = first; axis <= last; axis++) {
        int64_t length = shape.dims[axis], stride = length_span(g, &shape, axis + 1, last - axis);
        gpuc_node term = lists[axis].id ? position_term(g, lists[axis], length, stride, outside)
                                        : whole_axis_term(g, length, stride);
        term = gpuc_reshape(g, term, shape_along(rank, axis - first, -1));
        positions = axis == first ? term : gpuc_add(g, positions, term);
    }
    return gather_span(g, x, first, rank, positions, bounds);
}
