/* Views, by coordinates rather than by the strides that the daemon uses. */
#include "tests/reference/array.h"

static struct array *view_new(const char *label, gpuc_node node, array x, gpuc_shape shape) {
    struct array *y = array_new(label, node, x->dtype, shape);
    y->operands[0] = x;
    y->sources = TEST_NEW(int64_t, y->size);
    return y;
}

/* Has a view show, at `position`, its operand's element at these coordinates. */
static void show(struct array *view, int64_t position, const int64_t *coordinates) {
    array x = view->operands[0];
    view->sources[position] = position_of(&x->shape, coordinates);
    view->at[position] = x->at[view->sources[position]];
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
        show(y, i, coordinates + shape.rank - x->shape.rank);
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
        show(y, i, from);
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
        show(y, i, coordinates);
    }
}

static gpuc_node subscript(array x, int axis, gpuc_subscript item) {
    gpuc_subscript items[GPUC_MAX_RANK];
    for (int i = 0; i < axis; i++)
        items[i] = (gpuc_subscript){GPUC_RANGE, GPUC_NONE, GPUC_NONE, GPUC_NONE};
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
    gpuc_subscript item = {GPUC_RANGE, range.start, range.stop, range.step};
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
