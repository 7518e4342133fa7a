#include "client/gpuctl/members.h"

#include "client/gpuctl/calls.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/spelling.h"
#include "client/gpuctl/storage.h"

#include <inttypes.h>
#include <string.h>

enum attribute {
    SHAPE,
    SIZE,
    NDIM,
    DTYPE,
    CONTIGUOUS,
    TRANSPOSE,
    MATRIX_TRANSPOSE,
    REAL,
    IMAG,
    ATTRIBUTES
};

static const char *const attribute_names[ATTRIBUTES] = {
    [SHAPE] = "shape", [SIZE] = "size",   [NDIM] = "ndim",
    [DTYPE] = "dtype", [TRANSPOSE] = "T", [MATRIX_TRANSPOSE] = "mT",
    [REAL] = "real",   [IMAG] = "imag",   [CONTIGUOUS] = "contiguous",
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

static outcome field_get(const struct value *tuple, const char *name, struct value *result) {
    const char *known = "";
    for (size_t i = 0; i < tuple->count; i++) {
        *result = tuple->items[i];
        if (strcmp(tuple->fields[i], name) == 0)
            return DONE;
        known = format_text("%s%s%s", known, i ? ", " : "", tuple->fields[i]);
    }
    return FAIL(MISUSED, "unknown attribute '%s'; this tuple has %s", name, known);
}

outcome attribute_get(const struct workspace *space, const struct value *object, const char *name,
                      struct value *result) {
    if (object->kind == VALUE_TUPLE && object->fields)
        return field_get(object, name, result);
    gpuc_graph *graph = space->graph;
    enum attribute attribute;
    struct value array;
    gpuc_type type;
    TRY(attribute_find(name, &attribute));
    TRY(value_to_array(space, object, &array));
    gpuc_node x = array.node;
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
        *result = DTYPE_VALUE(type.dtype);
        return DONE;
    case CONTIGUOUS:
        *result = BOOL_VALUE(gpuc_is_contiguous(graph, array.base, x));
        return DONE;
    case TRANSPOSE:
        return array_derive(space, &array, gpuc_permute_dims(graph, x, GPUC_ALL_AXES), GPUC_VIEW,
                            result);
    case MATRIX_TRANSPOSE:
        return array_derive(space, &array, gpuc_matrix_transpose(graph, x), GPUC_VIEW, result);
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

static outcome convert_subscript(const struct workspace *space, const struct value *value,
                                 gpuc_subscript *out) {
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
    case VALUE_BOOL:
    case VALUE_ARRAY:
    case VALUE_LIST:
    case VALUE_SEQUENCE:
    case VALUE_TUPLE:
        out->kind = GPUC_ARRAY;
        return value_to_indices(space, value, &out->array);
    default:
        return FAIL(MISUSED, "an index is an integer, a slice, an array, None or '...', not %s",
                    value_description(value));
    }
}

static int64_t tuple_bound(int64_t bound, int64_t length, int64_t if_omitted) {
    if (bound == GPUC_NONE)
        return if_omitted;
    return min64(max64(bound < 0 ? bound + length : bound, 0), length);
}

static outcome subscript_tuple(const struct workspace *space, const struct value *tuple,
                               const struct value *subscript, struct value *result) {
    int64_t length = (int64_t)tuple->count;
    gpuc_subscript item;
    TRY(convert_subscript(space, subscript, &item));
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
    *result =
        (struct value){tuple->kind, .items = tuple->items + start, .count = max64(stop - start, 0)};
    return DONE;
}

/* NumPy copies what arrays select, and a single element unless it is asked for with an ellipsis. */
static gpuc_aliasing subscript_aliasing(const gpuc_subscript *items, size_t count, int rank) {
    size_t integers = 0;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind == GPUC_ARRAY)
            return GPUC_COPIED_VIEW;
        integers += items[i].kind == GPUC_AT;
    }
    return integers == count && count == (size_t)rank ? GPUC_COPIED_VIEW : GPUC_VIEW;
}

outcome subscript_get(const struct workspace *space, const struct value *object,
                      const struct value *subscript, struct value *result) {
    if (object->kind == VALUE_TUPLE || object->kind == VALUE_SEQUENCE)
        return subscript_tuple(space, object, subscript, result);
    struct value tuple = value_as_tuple(subscript), array;
    gpuc_subscript *items = allocate(tuple.count, sizeof *items);
    for (size_t i = 0; i < tuple.count; i++)
        TRY(convert_subscript(space, &tuple.items[i], &items[i]));
    gpuc_type type;
    TRY(value_to_array(space, object, &array));
    TRY(library(gpuc_node_type(space->graph, array.node, &type)));
    return array_derive(space, &array, gpuc_index(space->graph, array.node, items, tuple.count),
                        subscript_aliasing(items, tuple.count, type.shape.rank), result);
}

/* What `array` is after `array[mask] = value`, if `where` can say so without a job to count the
 * mask: when one value goes under a mask of every element. Else an invalid node. */
static gpuc_node masked(gpuc_graph *graph, gpuc_node array, gpuc_node mask, gpuc_node value) {
    gpuc_type type, mask_type, value_type;
    if (gpuc_node_type(graph, array, &type) != GPUC_OK ||
        gpuc_node_type(graph, mask, &mask_type) != GPUC_OK ||
        gpuc_node_type(graph, value, &value_type) != GPUC_OK || mask_type.dtype != GPUC_BOOL ||
        !same_shape(&mask_type.shape, &type.shape) || value_type.shape.rank > 0)
        return GPUC_OMITTED;
    return gpuc_where(graph, mask, gpuc_full_like(graph, array, value), array);
}

outcome subscript_set(const struct workspace *space, const struct value *object,
                      const struct value *subscript, const struct value *value) {
    gpuc_node values, array, mask;
    TRY(check_assignable(object));
    TRY(value_to_node(space, value, &values));
    if (subscript->kind == VALUE_ARRAY && object->kind == VALUE_ARRAY &&
        object->node.id == object->base.id) {
        TRY(value_to_node(space, object, &array));
        TRY(value_to_node(space, subscript, &mask));
        gpuc_node whole = masked(space->graph, array, mask, values);
        if (whole.id)
            return array_assign(space, object, whole);
    }
    struct value view;
    TRY(subscript_get(space, object, subscript, &view));
    return array_assign(space, &view, values);
}
