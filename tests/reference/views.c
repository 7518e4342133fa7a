/* Views, by coordinates rather than by the strides that the daemon uses. */
#include "tests/reference/array.h"

struct array *view_new(const char *label, gpuc_node node, array x, gpuc_shape shape) {
    struct array *y = array_new(label, node, x->dtype, shape);
    y->operands[0] = x;
    y->sources = TEST_NEW(int64_t, y->size);
    return y;
}

void view_show(struct array *view, int64_t position, const int64_t *coordinates) {
    array x = view->operands[0];
    view->sources[position] = position_of(&x->shape, coordinates);
    view->at[position] = x->at[view->sources[position]];
}

void view_fill(struct array *view, int64_t position, array fill) {
    view->sources[position] = NOWHERE;
    view->at[position] =
        converted(broadcast_element(fill, &view->shape, position), fill->dtype, view->dtype);
}

array reshape(array x, gpuc_shape shape) {
    struct array *y = view_new("reshape", gpuc_reshape(g, x->node, shape), x, shape);
    y->at = x->at;
    for (int64_t i = 0; i < y->size; i++)
        y->sources[i] = i;
    return y;
}

array broadcast(array x, gpuc_shape shape) {
    struct array *y = view_new("broadcast_to", gpuc_broadcast_to(g, x->node, shape), x, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK] = {0};
        coordinates_of(&shape, i, coordinates);
        view_show(y, i, coordinates + shape.rank - x->shape.rank);
    }
    return y;
}

array permute(array x, gpuc_axes order) {
    gpuc_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = x->shape.dims[order.axes[axis]];
    struct array *y = view_new(list_label("permute_dims", order.axes, order.count),
                               gpuc_permute_dims(g, x->node, order), x, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t to[GPUC_MAX_RANK], from[GPUC_MAX_RANK];
        coordinates_of(&shape, i, to);
        for (int axis = 0; axis < shape.rank; axis++)
            from[order.axes[axis]] = to[axis];
        view_show(y, i, from);
    }
    return y;
}

array transpose(array x) {
    int rank = x->shape.rank;
    gpuc_axes order = {.count = rank};
    for (int axis = 0; axis < rank; axis++)
        order.axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return permute(x, order);
}

/* Has a view show `count` chosen positions of one axis, in row-major order. */
static void show_chosen(struct array *y, int axis, const int64_t *chosen, int64_t count) {
    gpuc_shape shape = y->operands[0]->shape;
    shape.dims[axis] = count;
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK];
        coordinates_of(&shape, i, coordinates);
        coordinates[axis] = chosen[coordinates[axis]];
        view_show(y, i, coordinates);
    }
}

static gpuc_node subscript(array x, int axis, gpuc_subscript item) {
    gpuc_subscript *items = TEST_NEW(gpuc_subscript, axis + 1);
    for (int i = 0; i < axis; i++)
        items[i] =
            (gpuc_subscript){GPUC_RANGE, .start = GPUC_NONE, .stop = GPUC_NONE, .step = GPUC_NONE};
    items[axis] = item;
    return gpuc_index(g, x->node, items, (size_t)axis + 1);
}

static int64_t from_start(int64_t position, int64_t length) {
    return position < 0 ? position + length : position;
}

/* Walks the axis in the range's direction, and returns how many positions the range takes. */
static int64_t range_positions(struct range range, int64_t length, int64_t *chosen) {
    int64_t step = range.step == GPUC_NONE ? 1 : range.step, way = step > 0 ? 1 : -1;
    int64_t count = 0, passed = 0;
    for (int64_t i = step > 0 ? 0 : length - 1; i >= 0 && i < length; i += way) {
        bool started = range.start == GPUC_NONE || way * (i - from_start(range.start, length)) >= 0;
        bool stopped = range.stop != GPUC_NONE && way * (i - from_start(range.stop, length)) >= 0;
        if (started && !stopped && passed++ % step == 0)
            chosen[count++] = i;
    }
    return count;
}

static array sliced(gpuc_node node, array x, int axis, struct range range) {
    gpuc_shape shape = x->shape;
    int64_t *chosen = TEST_NEW(int64_t, shape.dims[axis]);
    shape.dims[axis] = range_positions(range, shape.dims[axis], chosen);
    int64_t stated[] = {axis, range.start, range.stop, range.step};
    struct array *y = view_new(list_label("slice", stated, COUNT_OF(stated)), node, x, shape);
    show_chosen(y, axis, chosen, shape.dims[axis]);
    return y;
}

array slice(array x, int axis, struct range range) {
    gpuc_subscript item = {GPUC_RANGE, .start = range.start, .stop = range.stop,
                           .step = range.step};
    return sliced(subscript(x, axis, item), x, axis, range);
}

array flip(array x, int axis) {
    return sliced(gpuc_flip(g, x->node, GPUC_AXES(axis)), x, axis,
                  (struct range){GPUC_NONE, GPUC_NONE, -1});
}

array pick(array x, int axis, int64_t position) {
    gpuc_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++)
        if (i != axis)
            shape.dims[shape.rank++] = x->shape.dims[i];
    gpuc_node node = subscript(x, axis, (gpuc_subscript){GPUC_AT, .start = position});
    struct array *y = view_new(list_label("pick", (int64_t[]){axis, position}, 2), node, x, shape);
    show_chosen(y, axis, (int64_t[]){from_start(position, x->shape.dims[axis])}, 1);
    return y;
}

array diagonal(array x, int64_t offset) {
    int last = x->shape.rank - 1;
    int64_t row = max64(-offset, 0), column = max64(offset, 0);
    gpuc_shape shape = x->shape;
    shape.rank--;
    shape.dims[last - 1] = max64(min64(shape.dims[last - 1] - row, shape.dims[last] - column), 0);
    struct array *y = view_new(list_label("diagonal", &offset, 1),
                               gpuc_diagonal(g, x->node, offset, -2, -1), x, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK] = {0};
        coordinates_of(&shape, i, coordinates);
        coordinates[last] = coordinates[last - 1] + column;
        coordinates[last - 1] += row;
        view_show(y, i, coordinates);
    }
    return y;
}

array windows(array x, int axis, int64_t length) {
    gpuc_shape shape = x->shape;
    shape.dims[axis] -= length - 1;
    shape.dims[shape.rank++] = length;
    gpuc_node node = gpuc_sliding_window_view(g, x->node, GPUC_SHAPE(length), GPUC_AXES(axis));
    struct array *y = view_new(label_of("windows on axis %d", axis), node, x, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK] = {0};
        coordinates_of(&shape, i, coordinates);
        coordinates[axis] += coordinates[shape.rank - 1];
        view_show(y, i, coordinates);
    }
    return y;
}

array slice_at(array x, int axis, array start, int64_t count) {
    gpuc_node starts[GPUC_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++)
        starts[i] = i == axis ? start->node : gpuc_int(g, 0);
    gpuc_shape sizes = x->shape;
    sizes.dims[axis] = count;
    real length = x->shape.dims[axis], stated = creall(start->at->value);
    int64_t first = (int64_t)fmaxl(fminl(stated < 0 ? stated + length : stated, length - count), 0);
    return sliced(gpuc_dynamic_slice(g, x->node, starts, sizes), x, axis,
                  RANGE(first, first + count, 1));
}

/* Steps a position beyond an end of the axis back until it lies within. */
static int64_t position_within(int64_t position, int64_t length, unsigned mode) {
    while (position < 0 || position >= length) {
        int64_t end = position < 0 ? 0 : length - 1;
        if (mode == GPUC_PAD_CONSTANT)
            return NOWHERE;
        if (mode == GPUC_PAD_EDGE || length == 1)
            return end;
        position = mode == GPUC_PAD_REFLECT ? 2 * end - position
                                            : position + (position < 0 ? length : -length);
    }
    return position;
}

array pad(array x, gpuc_padding padding, array value) {
    padding.value = value->node;
    gpuc_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += padding.before[axis] + padding.after[axis];
    struct array *y = view_new(
        list_label(label_of("pad in mode %u, before", padding.mode), padding.before, shape.rank),
        gpuc_pad(g, x->node, &padding), x, shape);
    for (int64_t i = 0; i < y->size; i++) {
        int64_t at[GPUC_MAX_RANK];
        coordinates_of(&shape, i, at);
        bool found = true;
        for (int axis = 0; axis < shape.rank; axis++) {
            at[axis] =
                position_within(at[axis] - padding.before[axis], x->shape.dims[axis], padding.mode);
            found &= at[axis] != NOWHERE;
        }
        if (found)
            view_show(y, i, at);
        else
            view_fill(y, i, value);
    }
    return y;
}
