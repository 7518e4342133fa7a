#include "proto/shape.h"

#include "proto/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct shape_text shape_text(const gpuc_shape *shape) {
    struct shape_text result = {"["};
    char *end = result.text + 1;
    for (int axis = 0; axis < shape->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? "," : "", shape->dims[axis]);
    *end = ']';
    return result;
}

gpuc_status shape_check(const gpuc_shape *shape) {
    if (shape->rank < 0 || shape->rank > GPUC_MAX_RANK)
        return FAIL(GPUC_INVALID, "an array has 0 to %d axes, not %d", GPUC_MAX_RANK, shape->rank);
    /* Empty axes are skipped so that no partial product, such as a stride, can overflow. */
    int64_t size = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            return FAIL(GPUC_INVALID, "shape %s has a negative length", shape_text(shape).text);
        if (__builtin_mul_overflow(size, max64(shape->dims[axis], 1), &size) ||
            size > SHAPE_MAX_ELEMENTS)
            return FAIL(GPUC_INVALID, "the size of shape %s overflows the limit of 2^56 elements",
                        shape_text(shape).text);
    }
    return GPUC_OK;
}

int64_t shape_size(const gpuc_shape *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        size *= shape->dims[axis];
    return size;
}

bool shape_equal(const gpuc_shape *a, const gpuc_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

gpuc_status shape_broadcast(const gpuc_shape *a, const gpuc_shape *b, gpuc_shape *both) {
    const gpuc_shape *shorter = a->rank < b->rank ? a : b;
    gpuc_shape result = shorter == a ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *length = &result.dims[result.rank - shorter->rank + axis];
        if (*length == 1)
            *length = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *length)
            return FAIL(GPUC_INVALID, "shapes %s and %s do not broadcast", shape_text(a).text,
                        shape_text(b).text);
    }
    TRY(shape_check(&result));
    *both = result;
    return GPUC_OK;
}

gpuc_status shape_axis(const gpuc_shape *shape, int64_t axis, int *resolved) {
    if (axis < -shape->rank || axis >= shape->rank)
        return FAIL(GPUC_BAD_INDEX, "axis %" PRId64 " is out of range for shape %s", axis,
                    shape_text(shape).text);
    *resolved = (int)(axis < 0 ? axis + shape->rank : axis);
    return GPUC_OK;
}

size_t type_bytes(const gpuc_type *type) {
    return (size_t)shape_size(&type->shape) * dtypes[type->dtype].size;
}

struct layout layout_contiguous(const gpuc_shape *shape) {
    struct layout layout = {.shape = *shape};
    int64_t stride = 1;
    for (int axis = shape->rank; axis-- > 0; stride *= shape->dims[axis])
        layout.strides[axis] = stride;
    return layout;
}

struct layout layout_broadcast(const gpuc_shape *from, const gpuc_shape *to) {
    struct layout source = layout_contiguous(from), layout = {.shape = *to};
    for (int axis = 0; axis < from->rank; axis++)
        if (from->dims[axis] != 1)
            layout.strides[to->rank - from->rank + axis] = source.strides[axis];
    return layout;
}
