/* The views that have a stride for each axis, made of the wire's six. */
#include "client/lib/view.h"

#include <inttypes.h>
#include <string.h>

gpuc_status check_rank(int64_t rank) {
    if (rank < 0 || rank > GPUC_MAX_RANK)
        return FAIL(GPUC_INVALID, "an array has 0 to %d axes, not %" PRId64, GPUC_MAX_RANK, rank);
    return GPUC_OK;
}

gpuc_status check_one_each(const char *things, int64_t count, int axes) {
    if (count != axes)
        return FAIL(GPUC_INVALID, "needs as many %s as axes, which is %d, not %" PRId64, things,
                    axes, count);
    return GPUC_OK;
}

gpuc_status axes_resolve(const gpuc_shape *shape, const gpuc_axes *axes, axis_set *set) {
    if (axes->count == GPUC_ALL_AXES.count) {
        *set = (1U << shape->rank) - 1;
        return GPUC_OK;
    }
    TRY(check_rank(axes->count));
    *set = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        TRY(shape_axis(shape, axes->axes[i], &axis));
        if (axis_is_in(*set, axis))
            return FAIL(GPUC_INVALID, "axis %d is named twice", axis);
        *set |= 1U << axis;
    }
    return GPUC_OK;
}

gpuc_status axes_list(const gpuc_shape *shape, gpuc_axes *axes) {
    bool is_all = axes->count == GPUC_ALL_AXES.count;
    if (is_all)
        axes->count = shape->rank;
    TRY(check_rank(axes->count));
    for (int i = 0; i < axes->count; i++) {
        int axis = i;
        if (!is_all)
            TRY(shape_axis(shape, axes->axes[i], &axis));
        axes->axes[i] = axis;
    }
    return GPUC_OK;
}

gpuc_status shape_splice(const gpuc_graph *g, const gpuc_shape *shape, int first, int count,
                         const gpuc_shape *middle, gpuc_shape *spliced) {
    gpuc_shape result = {.rank = first};
    TRY(check_rank(shape->rank - count + middle->rank));
    memcpy(result.dims, shape->dims, (size_t)first * sizeof *result.dims);
    for (int axis = 0; axis < middle->rank; axis++)
        result.dims[result.rank++] = middle->dims[axis];
    for (int axis = first + count; axis < shape->rank; axis++)
        result.dims[result.rank++] = shape->dims[axis];
    *spliced = result;
    result = shape_now(g, &result);
    return shape_check(&result);
}

gpuc_shape shape_along(int rank, int axis, int64_t length) {
    gpuc_shape shape = {.rank = rank};
    for (int other = 0; other < rank; other++)
        shape.dims[other] = other == axis ? length : 1;
    return shape;
}

static gpuc_node add_view(gpuc_graph *g, enum op op, gpuc_node x, const int64_t *attributes,
                          size_t count) {
    struct node_spec spec = {
        .op = op, .operands = {x}, .attributes = attributes, .attribute_count = count};
    return graph_add(g, &spec);
}

static gpuc_node add_view_per_axis(gpuc_graph *g, enum op op, gpuc_node x, const int64_t *values,
                                   int rank) {
    TRY_BUILD(g, ops[op].name, check_rank(rank));
    return add_view(g, op, x, values, (size_t)rank);
}

gpuc_node add_slice(gpuc_graph *g, gpuc_node x, const struct range *ranges, int rank) {
    int64_t attributes[3 * GPUC_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < rank; axis++) {
        attributes[count++] = ranges[axis].start;
        attributes[count++] = ranges[axis].stop;
        attributes[count++] = ranges[axis].step;
    }
    return add_view(g, OP_slice, x, attributes, count);
}

gpuc_node slice_axis(gpuc_graph *g, gpuc_node x, int axis, struct range range) {
    const gpuc_type *type;
    TRY_BUILD(g, "slice", graph_peek(g, x, &type));
    struct range ranges[GPUC_MAX_RANK];
    for (int other = 0; other < type->shape.rank; other++)
        ranges[other] = other == axis ? range : WHOLE_AXIS;
    return add_slice(g, x, ranges, type->shape.rank);
}

/* ---- Shapes ---- */

gpuc_node gpuc_reshape(gpuc_graph *g, gpuc_node x, gpuc_shape shape) {
    return add_view_per_axis(g, OP_reshape, x, shape.dims, shape.rank);
}

gpuc_node reshaped(gpuc_graph *g, gpuc_node x, const gpuc_shape *shape) {
    TRY_BUILD(g, "reshape", graph_check(g, x));
    gpuc_shape outline = outline_of(g, x);
    return shape_equal(&outline, shape) ? x : gpuc_reshape(g, x, *shape);
}

gpuc_node gpuc_ravel(gpuc_graph *g, gpuc_node x) {
    return gpuc_reshape(g, x, GPUC_SHAPE(-1));
}

gpuc_node gpuc_broadcast_to(gpuc_graph *g, gpuc_node x, gpuc_shape shape) {
    return add_view_per_axis(g, OP_broadcast_to, x, shape.dims, shape.rank);
}

/* If any length can change, the shape is that of a node which combines the arrays. */
static gpuc_status common_shape(gpuc_graph *g, const gpuc_node *arrays, size_t count,
                                gpuc_shape *shape) {
    bool varies = false;
    for (size_t i = 0; i < count; i++) {
        const gpuc_type *type;
        TRY(graph_peek(g, arrays[i], &type));
        TRY(shape_broadcast(shape, &type->shape, shape));
        varies |= g->nodes[arrays[i].id].varying != 0;
    }
    if (varies) {
        gpuc_node combined = arrays[0];
        for (size_t i = 1; i < count; i++)
            combined = gpuc_equal(g, combined, arrays[i]);
        *shape = outline_of(g, combined);
    }
    return GPUC_OK;
}

void gpuc_broadcast_arrays(gpuc_graph *g, gpuc_node *arrays, size_t count) {
    if (!graph_require(g, "broadcast_arrays", check_list(arrays, count)))
        return;
    gpuc_shape shape = {0};
    graph_require(g, "broadcast_arrays", common_shape(g, arrays, count, &shape));
    for (size_t i = 0; i < count; i++)
        arrays[i] = gpuc_broadcast_to(g, arrays[i], shape);
}

gpuc_node restore_axes(gpuc_graph *g, gpuc_node reduced, const gpuc_shape *shape, axis_set axes) {
    gpuc_shape restored = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axis_is_in(axes, axis))
            restored.dims[axis] = 1;
    return gpuc_reshape(g, reduced, restored);
}

/* The axes are positions in the result, so its rank is needed before its lengths. */
static gpuc_status expand_shape(const gpuc_shape *from, const gpuc_axes *axes, gpuc_shape *to) {
    if (axes->count < 0)
        return FAIL(GPUC_INVALID, "the new axes must be named");
    TRY(check_rank((int64_t)from->rank + axes->count));
    to->rank = from->rank + axes->count;
    for (int i = 0; i < axes->count; i++)
        if (axes->axes[i] < -to->rank || axes->axes[i] >= to->rank)
            return FAIL(GPUC_BAD_INDEX, "axis %" PRId64 " is out of range for a result of rank %d",
                        axes->axes[i], to->rank);
    axis_set added;
    TRY(axes_resolve(to, axes, &added));
    for (int axis = 0, old = 0; axis < to->rank; axis++)
        to->dims[axis] = axis_is_in(added, axis) ? 1 : from->dims[old++];
    return GPUC_OK;
}

gpuc_node gpuc_expand_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    gpuc_shape outline = outline_of(g, x), shape = {0};
    TRY_BUILD(g, "expand_dims", graph_check(g, x));
    TRY_BUILD(g, "expand_dims", expand_shape(&outline, &axes, &shape));
    return gpuc_reshape(g, x, shape);
}

static gpuc_status squeeze_shape(const gpuc_shape *from, const gpuc_shape *outline,
                                 const gpuc_axes *axes, gpuc_shape *to) {
    axis_set named;
    TRY(axes_resolve(from, axes, &named));
    for (int axis = 0; axis < from->rank; axis++) {
        if (axis_is_in(named, axis) && from->dims[axis] == 1)
            continue;
        if (axis_is_in(named, axis) && axes->count >= 0)
            return FAIL(GPUC_INVALID, "axis %d of shape %s does not have length 1", axis,
                        shape_text(from).text);
        to->dims[to->rank++] = outline->dims[axis];
    }
    return GPUC_OK;
}

gpuc_node gpuc_squeeze(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    const gpuc_type *type;
    gpuc_shape outline = outline_of(g, x), shape = {0};
    /* Unless the axes are named, the lengths decide the rank. */
    TRY_BUILD(g, "squeeze", axes.count < 0 ? graph_type(g, x, &type) : graph_peek(g, x, &type));
    TRY_BUILD(g, "squeeze", squeeze_shape(&type->shape, &outline, &axes, &shape));
    return gpuc_reshape(g, x, shape);
}

/* ---- The order of axes ---- */

gpuc_node gpuc_permute_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    const gpuc_type *type;
    TRY_BUILD(g, "permute_dims", graph_peek(g, x, &type));
    if (axes.count == GPUC_ALL_AXES.count) {
        axes.count = type->shape.rank;
        for (int axis = 0; axis < axes.count; axis++)
            axes.axes[axis] = axes.count - 1 - axis;
    }
    return add_view_per_axis(g, OP_permute_dims, x, axes.axes, axes.count);
}

gpuc_node gpuc_swapaxes(gpuc_graph *g, gpuc_node x, int64_t first, int64_t second) {
    const gpuc_type *type;
    int a, b;
    TRY_BUILD(g, "swapaxes", graph_peek(g, x, &type));
    TRY_BUILD(g, "swapaxes", shape_axis(&type->shape, first, &a));
    TRY_BUILD(g, "swapaxes", shape_axis(&type->shape, second, &b));
    gpuc_axes order = {.count = type->shape.rank};
    for (int axis = 0; axis < order.count; axis++)
        order.axes[axis] = axis == a ? b : axis == b ? a : axis;
    return gpuc_permute_dims(g, x, order);
}

static gpuc_status moved_order(const gpuc_shape *shape, const gpuc_axes *source,
                               const gpuc_axes *destination, gpuc_axes *order) {
    if (source->count < 0 || source->count != destination->count)
        return FAIL(GPUC_INVALID, "each axis to move needs a source and a destination");
    axis_set moved, taken;
    TRY(axes_resolve(shape, source, &moved));
    TRY(axes_resolve(shape, destination, &taken));
    order->count = shape->rank;
    for (int i = 0; i < source->count; i++)
        order->axes[(destination->axes[i] + shape->rank) % shape->rank] = source->axes[i];
    for (int axis = 0, old = 0; axis < shape->rank; axis++) {
        while (axis_is_in(moved, old))
            old++;
        if (!axis_is_in(taken, axis))
            order->axes[axis] = old++;
    }
    return GPUC_OK;
}

gpuc_node gpuc_moveaxis(gpuc_graph *g, gpuc_node x, gpuc_axes source, gpuc_axes destination) {
    const gpuc_type *type;
    gpuc_axes order = {0};
    TRY_BUILD(g, "moveaxis", graph_peek(g, x, &type));
    TRY_BUILD(g, "moveaxis", moved_order(&type->shape, &source, &destination, &order));
    return gpuc_permute_dims(g, x, order);
}

gpuc_status check_matrices(const gpuc_shape *shape) {
    if (shape->rank < 2)
        return FAIL(GPUC_INVALID, "shape %s has fewer than two axes", shape_text(shape).text);
    return GPUC_OK;
}

gpuc_node gpuc_matrix_transpose(gpuc_graph *g, gpuc_node x) {
    const gpuc_type *type;
    TRY_BUILD(g, "matrix_transpose", graph_peek(g, x, &type));
    TRY_BUILD(g, "matrix_transpose", check_matrices(&type->shape));
    return gpuc_swapaxes(g, x, -2, -1);
}

/* ---- Parts ---- */

gpuc_node gpuc_flip(gpuc_graph *g, gpuc_node x, gpuc_axes axes) {
    const gpuc_type *type;
    axis_set flipped;
    TRY_BUILD(g, "flip", graph_peek(g, x, &type));
    TRY_BUILD(g, "flip", axes_resolve(&type->shape, &axes, &flipped));
    struct range ranges[GPUC_MAX_RANK];
    for (int axis = 0; axis < type->shape.rank; axis++)
        ranges[axis] = (struct range){GPUC_NONE, GPUC_NONE, axis_is_in(flipped, axis) ? -1 : 1};
    return add_slice(g, x, ranges, type->shape.rank);
}

gpuc_node gpuc_diagonal(gpuc_graph *g, gpuc_node x, int64_t offset, int64_t first, int64_t second) {
    const gpuc_type *type;
    gpuc_axes axes = GPUC_AXES(first, second), order = {0};
    TRY_BUILD(g, "diagonal", graph_peek(g, x, &type));
    TRY_BUILD(g, "diagonal", check_matrices(&type->shape));
    TRY_BUILD(g, "diagonal", moved_order(&type->shape, &axes, &GPUC_AXES(-2, -1), &order));
    struct range rest = {llabs(max64(offset, -INT64_MAX)), GPUC_NONE, 1};
    x = slice_axis(g, gpuc_permute_dims(g, x, order), order.count - 1 - (offset < 0), rest);
    return add_view(g, OP_diagonal, x, NULL, 0);
}

gpuc_node gpuc_sliding_window_view(gpuc_graph *g, gpuc_node x, gpuc_shape window, gpuc_axes axes) {
    const gpuc_type *type;
    TRY_BUILD(g, "sliding_window_view", graph_peek(g, x, &type));
    TRY_BUILD(g, "sliding_window_view", axes_list(&type->shape, &axes));
    TRY_BUILD(g, "sliding_window_view", check_one_each("lengths", window.rank, axes.count));
    for (int i = 0; i < axes.count; i++)
        x = add_view(g, OP_sliding_window, x, (int64_t[]){axes.axes[i], window.dims[i]}, 2);
    return x;
}
