/* The views that move each axis by some amount: pad, roll and dynamic_slice. Each is a list of
 * indices for every axis that moves. The amounts are scalars, so a new one compiles nothing. */
#include "client/lib/gather.h"
#include "client/lib/view.h"

#include <inttypes.h>

/* -shift, 1 - shift, ... */
static gpuc_node shifted_indices(gpuc_graph *g, int64_t length, int64_t shift) {
    return gpuc_subtract(g, gpuc_iota(g, length), gpuc_int(g, shift));
}

/* So that a negative index is out of range, not counted from the end. */
static gpuc_node as_unsigned(gpuc_graph *g, gpuc_node indices) {
    return gpuc_astype(g, indices, GPUC_UINT64);
}

static gpuc_node length_less(gpuc_graph *g, int64_t length, int64_t amount) {
    return is_placeholder(length) ? gpuc_subtract(g, gpuc_length(g, length), gpuc_int(g, amount))
                                  : gpuc_int(g, length - amount);
}

/* ---- Padding ---- */

/* Where only this much is added, no index needs a division to bring it into range. That is never
 * sure of a placeholder, which is negative. */
static bool is_narrow(const gpuc_padding *padding, int axis, int64_t width) {
    return padding->before[axis] <= width && padding->after[axis] <= width;
}

static gpuc_node reflection_period(gpuc_graph *g, int64_t length, gpuc_node last) {
    return is_placeholder(length) ? gpuc_maximum(g, gpuc_add(g, last, last), gpuc_int(g, 1))
                                  : gpuc_int(g, max64(2 * (length - 1), 1));
}

static gpuc_node padded_indices(gpuc_graph *g, const gpuc_padding *padding, int axis,
                                int64_t length) {
    int64_t before = padding->before[axis];
    gpuc_node index =
        shifted_indices(g, length_sum(g, length, before + padding->after[axis]), before);
    gpuc_node last = length_less(g, length, 1), period = gpuc_length(g, length);
    switch (padding->mode) {
    case GPUC_PAD_CONSTANT:
        break;
    case GPUC_PAD_EDGE:
        index = gpuc_minimum(g, gpuc_maximum(g, index, gpuc_int(g, 0)), last);
        break;
    case GPUC_PAD_REFLECT:
        if (!is_narrow(padding, axis, length - 1))
            index = gpuc_remainder(g, index, reflection_period(g, length, last));
        index = gpuc_subtract(g, last, gpuc_abs(g, gpuc_subtract(g, last, gpuc_abs(g, index))));
        break;
    case GPUC_PAD_WRAP:
        if (is_narrow(padding, axis, length)) /* and the negative ones count from the end */
            return gpuc_where(g, gpuc_greater(g, index, last), gpuc_subtract(g, index, period),
                              index);
        index = gpuc_remainder(g, index, period);
        break;
    }
    return as_unsigned(g, index);
}

static gpuc_status check_padding(const gpuc_shape *shape, const gpuc_padding *padding) {
    if (!padding || (unsigned)padding->mode > GPUC_PAD_WRAP)
        return FAIL(GPUC_INVALID, "the padding is NULL, or has no known mode");
    gpuc_shape padded = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t before = padding->before[axis], after = padding->after[axis];
        if (min64(before, after) < 0 || max64(before, after) > SHAPE_MAX_ELEMENTS)
            return FAIL(GPUC_INVALID, "axis %d cannot be padded by %" PRId64 " and %" PRId64, axis,
                        before, after);
        if (shape->dims[axis] == 0 && before + after > 0 && padding->mode != GPUC_PAD_CONSTANT)
            return FAIL(GPUC_INVALID, "axis %d is empty, so only a constant can pad it", axis);
        padded.dims[axis] += before + after;
    }
    return shape_check(&padded);
}

/* Tells gpuc_assign that the gather between `x` and `padded`, unlike an index list, is not meant to
 * have an element written twice. */
static gpuc_node mark_repeating(gpuc_graph *g, gpuc_node x, gpuc_node padded) {
    for (uint32_t id = padded.id; id > x.id; id = g->nodes[id].operands[0])
        g->nodes[id].repeats = g->nodes[id].op == OP_take_along_axis;
    return padded;
}

gpuc_node gpuc_pad(gpuc_graph *g, gpuc_node x, const gpuc_padding *padding) {
    const gpuc_type *type;
    TRY_BUILD(g, "pad", graph_peek(g, x, &type));
    TRY_BUILD(g, "pad", check_padding(&type->shape, padding));
    gpuc_node lists[GPUC_MAX_RANK] = {0};
    size_t rank = (size_t)type->shape.rank;
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (!is_narrow(padding, axis, 0))
            lists[axis] = padded_indices(g, padding, axis, outline_of(g, x).dims[axis]);
    if (padding->mode != GPUC_PAD_CONSTANT)
        return mark_repeating(g, x, gpuc_take_axes(g, x, lists, rank, GPUC_OR_FAIL));
    gpuc_node value = padding->value.id ? padding->value : gpuc_int(g, 0);
    return gpuc_take_axes(g, x, lists, rank, GPUC_OR_FILL(value));
}

/* ---- Rolling ---- */

/* For a length that only the daemon knows. `indices` are those of earlier shifts, if any. */
static gpuc_node rolled_indices(gpuc_graph *g, gpuc_node indices, int64_t length, int64_t shift) {
    gpuc_node period = gpuc_length(g, length);
    indices = indices.id ? gpuc_remainder(g, indices, period) : gpuc_iota(g, length);
    return gpuc_subtract(g, indices, gpuc_remainder(g, gpuc_int(g, shift), period));
}

gpuc_node gpuc_roll(gpuc_graph *g, gpuc_node x, gpuc_shape shifts, gpuc_axes axes) {
    const gpuc_type *type;
    TRY_BUILD(g, "roll", graph_peek(g, x, &type));
    const gpuc_shape *shape = &type->shape;
    if (axes.count == GPUC_ALL_AXES.count)
        return gpuc_reshape(g, gpuc_roll(g, gpuc_ravel(g, x), shifts, GPUC_AXES(0)),
                            outline_of(g, x));
    TRY_BUILD(g, "roll", axes_list(shape, &axes));
    if (shifts.rank != 1)
        TRY_BUILD(g, "roll", check_one_each("shifts", shifts.rank, axes.count));

    /* A shift below the length leaves the first indices negative, which counts from the end. */
    gpuc_node lists[GPUC_MAX_RANK] = {0};
    int64_t totals[GPUC_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.axes[i], length = outline_of(g, x).dims[axis];
        int64_t shift = shifts.dims[shifts.rank == 1 ? 0 : i], period = max64(length, 1);
        if (is_placeholder(length)) {
            lists[axis] = rolled_indices(g, lists[axis], length, shift);
        } else {
            totals[axis] = (totals[axis] + shift % period + period) % period;
            lists[axis] = shifted_indices(g, length, totals[axis]);
        }
    }
    return gpuc_take_axes(g, x, lists, (size_t)shape->rank, GPUC_OR_FAIL);
}

/* ---- A slice that starts at a run-time value ---- */

static gpuc_status check_block(const gpuc_graph *g, const gpuc_shape *shape,
                               const gpuc_node *starts, const gpuc_shape *sizes) {
    TRY(check_list(starts, (size_t)shape->rank));
    TRY(shape_check(sizes));
    TRY(check_one_each("sizes", sizes->rank, shape->rank));
    for (int axis = 0; axis < shape->rank; axis++) {
        const gpuc_type *start;
        TRY(indices_check(g, starts[axis], &start));
        if (start->shape.rank > 0)
            return FAIL(GPUC_INVALID, "the start on axis %d has shape %s, not one integer", axis,
                        shape_text(&start->shape).text);
        if (sizes->dims[axis] > shape->dims[axis])
            return FAIL(GPUC_INVALID, "a block of shape %s does not fit in shape %s",
                        shape_text(sizes).text, shape_text(shape).text);
    }
    return GPUC_OK;
}

static gpuc_node block_indices(gpuc_graph *g, gpuc_node start, int64_t length, int64_t size) {
    start = as_unsigned(g, gpuc_maximum(g, from_the_end(g, start, length), gpuc_int(g, 0)));
    start = gpuc_minimum(g, start, length_less(g, length, size));
    return gpuc_add(g, start, as_unsigned(g, gpuc_iota(g, size)));
}

gpuc_node gpuc_dynamic_slice(gpuc_graph *g, gpuc_node x, const gpuc_node *starts,
                             gpuc_shape sizes) {
    const gpuc_type *type;
    TRY_BUILD(g, "dynamic_slice", graph_peek(g, x, &type));
    TRY_BUILD(g, "dynamic_slice", check_block(g, &type->shape, starts, &sizes));
    gpuc_node lists[GPUC_MAX_RANK] = {0};
    gpuc_shape outline = outline_of(g, x);
    for (int axis = 0; axis < sizes.rank; axis++)
        if (sizes.dims[axis] != outline.dims[axis])
            lists[axis] = block_indices(g, starts[axis], outline.dims[axis], sizes.dims[axis]);
    return gpuc_take_axes(g, x, lists, (size_t)sizes.rank, GPUC_OR_FAIL);
}
