#include "client/gpuctl/members.h"

#include "client/gpuctl/calls.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/spelling.h"

#include <inttypes.h>
#include <string.h>

enum attribute { SHAPE, SIZE, NDIM, DTYPE, TRANSPOSE, MATRIX_TRANSPOSE, REAL, IMAG, ATTRIBUTES };

static const char *const attribute_names[ATTRIBUTES] = {
    [SHAPE] = "shape", [SIZE] = "size",           [NDIM] = "ndim", [DTYPE] = "dtype",
    [TRANSPOSE] = "T", [MATRIX_TRANSPOSE] = "mT", [REAL] = "real", [IMAG] = "imag",
};

static outcome attribute_find(const char *name, enum attribute *attribute) {
    for (*attribute = 0; *attribute < ATTRIBUTES; ++*attribute)
        if (strcmp(attribute_names[*attribute], name) == 0)
            return DONE;
    if (function_find(name))
        return FAIL(MISUSED, "'%s' is a method; write .%s()", name, name);
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < ATTRIBUTES; i++)
        spelling_consider(&spelling, attribute_names[i]);
    return FAIL(MISUSED, "unknown attribute '%s'%s", name, spelling_advice(&spelling, ""));
}

static struct value shape_tuple(const gpuc_shape *shape) {
    struct value *lengths = allocate(shape->rank, sizeof *lengths);
    for (int axis = 0; axis < shape->rank; axis++)
        lengths[axis] = INT_VALUE(shape->dims[axis]);
    return TUPLE_VALUE(lengths, shape->rank);
}

outcome attribute_get(const struct workspace *space, const struct value *object, const char *name,
                      struct value *result) {
    gpuc_graph *graph = space->graph;
    enum attribute attribute;
    gpuc_node x;
    gpuc_type type;
    TRY(attribute_find(name, &attribute));
    TRY(value_to_node(space, object, &x));
    TRY(library(gpuc_node_type(graph, x, &type)));
    switch (attribute) {
    case SHAPE:
        *result = shape_tuple(&type.shape);
        return DONE;
    case SIZE:
        *result = INT_VALUE(gpuc_shape_size(&type.shape));
        return DONE;
    case NDIM:
        *result = INT_VALUE(type.shape.rank);
        return DONE;
    case DTYPE:
        *result = (struct value){VALUE_DTYPE, .dtype = type.dtype};
        return DONE;
    case TRANSPOSE:
        return value_from_node(space, gpuc_permute_dims(graph, x, GPUC_ALL_AXES), result);
    case MATRIX_TRANSPOSE:
        return value_from_node(space, gpuc_matrix_transpose(graph, x), result);
    case REAL:
        return value_from_node(space, gpuc_real(graph, x), result);
    default:
        return value_from_node(space, gpuc_imag(graph, x), result);
    }
}

/* No axis is long enough for the clamping to change which elements are meant. */
static int64_t clamped(wide_int index) {
    return index > INT64_MAX ? INT64_MAX : index < -INT64_MAX ? -INT64_MAX : (int64_t)index;
}

static outcome convert_bound(const struct value *bound, int64_t *out) {
    if (bound->kind != VALUE_INT && bound->kind != VALUE_NONE)
        return FAIL(MISUSED, "a slice takes integers or None, not %s", value_description(bound));
    *out = bound->kind == VALUE_NONE ? GPUC_NONE : clamped(bound->integer);
    return DONE;
}

static outcome convert_subscript(const struct value *value, gpuc_subscript *out) {
    switch (value->kind) {
    case VALUE_INT:
        *out = (gpuc_subscript){.kind = GPUC_AT, .start = clamped(value->integer)};
        return DONE;
    case VALUE_NONE:
        *out = (gpuc_subscript){.kind = GPUC_NEW_AXIS};
        return DONE;
    case VALUE_ELLIPSIS:
        *out = (gpuc_subscript){.kind = GPUC_ELLIPSIS};
        return DONE;
    case VALUE_SLICE:
        out->kind = GPUC_RANGE;
        TRY(convert_bound(&value->items[0], &out->start));
        TRY(convert_bound(&value->items[1], &out->stop));
        return convert_bound(&value->items[2], &out->step);
    default:
        return FAIL(MISUSED, "an index is an integer, a slice, None or '...', not %s",
                    value_description(value));
    }
}

static int64_t tuple_bound(int64_t bound, int64_t length, int64_t if_omitted) {
    if (bound == GPUC_NONE)
        return if_omitted;
    return min64(max64(bound < 0 ? bound + length : bound, 0), length);
}

static outcome subscript_tuple(const struct value *tuple, const struct value *subscript,
                               struct value *result) {
    int64_t length = (int64_t)tuple->count;
    gpuc_subscript item;
    TRY(convert_subscript(subscript, &item));
    if (item.kind == GPUC_AT) {
        if (item.start < -length || item.start >= length)
            return FAIL(FAILED, "index %" PRId64 " is out of range for a tuple of %" PRId64,
                        item.start, length);
        *result = tuple->items[item.start < 0 ? item.start + length : item.start];
        return DONE;
    }
    if (item.kind != GPUC_RANGE || (item.step != GPUC_NONE && item.step != 1))
        return FAIL(MISUSED, "the index of a tuple is an integer, or a slice without a step");
    int64_t start = tuple_bound(item.start, length, 0);
    int64_t stop = tuple_bound(item.stop, length, length);
    *result = TUPLE_VALUE(tuple->items + start, max64(stop - start, 0));
    return DONE;
}

outcome subscript_get(const struct workspace *space, const struct value *object,
                      const struct value *subscript, struct value *result) {
    if (object->kind == VALUE_TUPLE)
        return subscript_tuple(object, subscript, result);
    struct value tuple = value_as_tuple(subscript);
    gpuc_subscript *items = allocate(tuple.count, sizeof *items);
    for (size_t i = 0; i < tuple.count; i++)
        TRY(convert_subscript(&tuple.items[i], &items[i]));
    gpuc_node x;
    TRY(value_to_node(space, object, &x));
    return value_from_node(space, gpuc_index(space->graph, x, items, tuple.count), result);
}
