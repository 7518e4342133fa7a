/* Views, by coordinates rather than by the strides that the daemon uses. */
#include "tests/reference/array.h"

static struct array *view_new(const char *label, gpuc_node node, array x, gpuc_shape shape) {
    struct array *y = array_new(label, node, x->dtype, shape);
    y->operands[0] = x;
    return y;
}

array reshape(array x, gpuc_shape shape) {
    struct array *y = view_new("reshape", gpuc_reshape(g, x->node, shape), x, shape);
    y->at = x->at;
    return y;
}

array broadcast(array x, gpuc_shape shape) {
    struct array *y = view_new("broadcast_to", gpuc_broadcast_to(g, x->node, shape), x, shape);
    for (int64_t i = 0; i < y->size; i++)
        y->at[i] = broadcast_element(x, &shape, i);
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
        y->at[i] = x->at[position_of(&x->shape, from)];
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

/* The elements of `x` at `count` chosen positions of one axis, in row-major order. */
static void take(struct array *y, array x, int axis, const int64_t *chosen, int64_t count) {
    gpuc_shape shape = x->shape;
    shape.dims[axis] = count;
    for (int64_t i = 0; i < y->size; i++) {
        int64_t coordinates[GPUC_MAX_RANK];
        coordinates_of(&shape, i, coordinates);
        coordinates[axis] = chosen[coordinates[axis]];
        y->at[i] = x->at[position_of(&x->shape, coordinates)];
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
    take(y, x, axis, chosen, shape.dims[axis]);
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
    take(y, x, axis, (int64_t[]){from_start(position, x->shape.dims[axis])}, 1);
    return y;
}
