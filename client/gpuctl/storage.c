#include "client/gpuctl/storage.h"

#include "client/gpuctl/element.h"
#include "client/gpuctl/memory.h"

#include <string.h>

static struct storage *storage_new(gpuc_node contents) {
    struct storage *storage = allocate(1, sizeof *storage);
    *storage = (struct storage){.contents = contents};
    return storage;
}

static struct value whole_of(struct storage *storage) {
    return (struct value){VALUE_ARRAY, .storage = storage, .node = storage->contents,
                          .base = storage->contents};
}

struct value array_value(gpuc_node node) {
    return whole_of(storage_new(node));
}

struct value value_kept(struct value value) {
    if (value.kind == VALUE_LIST && !value.storage)
        value.storage = storage_new(GPUC_OMITTED);
    return value.is_copy ? array_value(value.node) : value;
}

struct value value_now(struct value value) {
    bool is_array = value.kind == VALUE_LIST && value.storage && value.storage->is_written;
    return is_array ? whole_of(value.storage) : value;
}

/* The same view of what its storage holds now. */
static struct value refreshed(gpuc_graph *graph, struct value array) {
    gpuc_node contents = array.storage->contents;
    if (array.base.id != contents.id)
        array.node = gpuc_rebase(graph, array.base, array.node, contents);
    array.base = contents;
    return array;
}

outcome value_to_array(const struct workspace *space, const struct value *value,
                       struct value *array) {
    if (value->kind == VALUE_ARRAY) {
        *array = value->is_copy ? *value : refreshed(space->graph, *value);
        return library(gpuc_graph_status(space->graph));
    }
    struct storage *storage = value->storage ? value->storage : storage_new(GPUC_OMITTED);
    if (!storage->contents.id)
        TRY(literal_to_node(space, value, &storage->contents));
    *array = whole_of(storage);
    return DONE;
}

outcome value_to_node(const struct workspace *space, const struct value *value, gpuc_node *node) {
    struct value array;
    TRY(value_to_array(space, value, &array));
    *node = array.node;
    return DONE;
}

outcome array_derive(const struct workspace *space, const struct value *array, gpuc_node node,
                     gpuc_aliasing aliasing, struct value *result) {
    if (aliasing == GPUC_NEW_ARRAY || !gpuc_is_view(space->graph, array->node, node))
        return value_from_node(space, node, result);
    *result = *array;
    result->node = node;
    result->is_copy |= aliasing == GPUC_COPIED_VIEW;
    return DONE;
}

outcome check_assignable(const struct value *target) {
    if (target->kind != VALUE_ARRAY && target->kind != VALUE_LIST)
        return FAIL(MISUSED, "only an array's elements can be assigned to, not those of %s",
                    value_description(target));
    return DONE;
}

outcome array_assign(const struct workspace *space, const struct value *target, gpuc_node values) {
    struct value view;
    TRY(value_to_array(space, target, &view));
    view = refreshed(space->graph, view);
    *view.storage = (struct storage){gpuc_assign(space->graph, view.base, view.node, values), true};
    return library(gpuc_graph_status(space->graph));
}

/* NumPy's rule for a result in place: the same shape, and a kind that is no higher. */
static bool holds(const gpuc_type *target, const gpuc_type *result) {
    static const char rising_kinds[] = "buifc";
    return same_shape(&target->shape, &result->shape) &&
           strchr(rising_kinds, dtype_kind(result->dtype)) <=
               strchr(rising_kinds, dtype_kind(target->dtype));
}

outcome array_update(const struct workspace *space, const struct operation *operation,
                     const struct value operands[2], struct value *renamed) {
    struct value target = operands[0], result;
    TRY(operator_apply(space, operation, operands, &result));
    if (renamed)
        *renamed = result;
    if (renamed && !target.storage)
        return DONE;

    gpuc_type type, result_type;
    TRY(check_assignable(&target));
    TRY(value_to_array(space, &operands[0], &target));
    TRY(library(gpuc_node_type(space->graph, target.node, &type)));
    TRY(library(gpuc_node_type(space->graph, result.node, &result_type)));
    /* An array of no axes stands for NumPy's scalars, which never change. */
    bool is_whole = target.node.id == target.base.id;
    if (renamed && is_whole && (type.shape.rank == 0 || !holds(&type, &result_type)))
        return DONE;
    if (!holds(&type, &result_type))
        return FAIL(
            FAILED, "'%s=' gives %s of shape %s, which a view of %s of shape %s cannot hold",
            operation->symbol, gpuc_dtype_name(result_type.dtype), shape_text(&result_type.shape),
            gpuc_dtype_name(type.dtype), shape_text(&type.shape));
    if (renamed)
        *renamed = target;
    return array_assign(space, &target, result.node);
}
