#include "client/gpuctl/calls.h"

#include "client/gpuctl/element.h"
#include "client/gpuctl/lexer.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/spelling.h"

#include <string.h>

const gpuc_function *function_find(const char *name) {
    const gpuc_function *function;
    for (size_t i = 0; (function = gpuc_function_at(i)); i++)
        if (strcmp(function->name, name) == 0)
            break;
    return function;
}

static outcome unknown_function(const char *name) {
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; gpuc_function_at(i); i++)
        spelling_consider(&spelling, gpuc_function_at(i)->name);
    return FAIL(MISUSED, "unknown function '%s'%s", name,
                spelling_advice(&spelling, "; 'gpuctl functions' lists them"));
}

/* The signature from its parameter at `position` on; empty past the last. */
static const char *parameter_at(const gpuc_function *function, size_t position) {
    const char *parameter = function->signature;
    for (; position > 0; position--) {
        parameter += strcspn(parameter, ",");
        parameter += strspn(parameter, ", ");
    }
    return parameter;
}

/* Whether a list given for the parameter is a sequence of integers rather than an array. */
static bool takes_integers(const char *parameter) {
    static const char *const names[] = {"shape", "axis", "axes"};
    size_t length = name_length(parameter);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(parameter, names[i], length) == 0)
            return true;
    return false;
}

static outcome convert_item(const struct workspace *space, const struct value *value,
                            gpuc_value *out) {
    if (value->kind == VALUE_NONE) {
        *out = (gpuc_value){.kind = GPUC_VALUE_NONE};
    } else if (value->kind == VALUE_BOOL) {
        *out = (gpuc_value){.kind = GPUC_VALUE_BOOL, .boolean = value->integer};
    } else if (value->kind == VALUE_INT && fits_int64(value->integer)) {
        *out = (gpuc_value){.kind = GPUC_VALUE_INT, .integer = (int64_t)value->integer};
    } else if (value->kind == VALUE_FLOAT) {
        *out = (gpuc_value){.kind = GPUC_VALUE_FLOAT, .real = value->real};
    } else if (value->kind == VALUE_DTYPE) {
        *out = (gpuc_value){.kind = GPUC_VALUE_DTYPE, .dtype = value->dtype};
    } else {
        *out = (gpuc_value){.kind = GPUC_VALUE_NODE};
        return value_to_node(space, value, &out->node);
    }
    return DONE;
}

static outcome convert_argument(const struct workspace *space, const struct value *value,
                                const char *parameter, gpuc_value *out) {
    if (value->kind != VALUE_TUPLE && !(value->kind == VALUE_LIST && takes_integers(parameter)))
        return convert_item(space, value, out);
    gpuc_value *items = allocate(value->count, sizeof *items);
    for (size_t i = 0; i < value->count; i++)
        TRY(convert_item(space, &value->items[i], &items[i]));
    *out = (gpuc_value){.kind = GPUC_VALUE_TUPLE, .tuple = {items, value->count}};
    return DONE;
}

static outcome call_library(const struct workspace *space, const gpuc_function *function,
                            const struct named_value *arguments, size_t count,
                            struct value *result) {
    gpuc_argument *converted = allocate(count, sizeof *converted);
    for (size_t i = 0; i < count; i++) {
        const char *keyword = converted[i].keyword = arguments[i].name;
        TRY(convert_argument(space, &arguments[i].value,
                             keyword ? keyword : parameter_at(function, i), &converted[i].value));
    }
    return value_from_node(space, gpuc_call(space->graph, function->name, converted, count),
                           result);
}

/* As in x.reshape(2, 3), where the integers can only be meant for the last parameter. */
static bool spreads_integers(const gpuc_function *function, const struct named_value *arguments,
                             size_t count) {
    const char *parameter = parameter_at(function, 1);
    return count > 2 && !arguments[count - 1].name && takes_integers(parameter) &&
           !strchr(parameter, ',');
}

static outcome call_dtype(const struct workspace *space, gpuc_dtype dtype,
                          const struct named_value *arguments, size_t count, struct value *result) {
    if (count != 1 || arguments[0].name)
        return FAIL(MISUSED, "%s takes one positional argument", gpuc_dtype_name(dtype));
    gpuc_node node;
    TRY(value_to_node(space, &arguments[0].value, &node));
    return value_from_node(space, gpuc_astype(space->graph, node, dtype), result);
}

outcome call_function(const struct workspace *space, const char *name, bool is_method,
                      const struct named_value *arguments, size_t count, struct value *result) {
    const gpuc_function *function = function_find(name);
    gpuc_dtype dtype;
    if (!function && !is_method && dtype_find(name, &dtype))
        return call_dtype(space, dtype, arguments, count, result);
    if (!function)
        return unknown_function(name);
    if (!is_method || !spreads_integers(function, arguments, count))
        return call_library(space, function, arguments, count, result);
    struct value integers = TUPLE_VALUE(values_of(arguments + 1, count - 1), count - 1);
    struct named_value packed[] = {arguments[0], {.value = integers}};
    return call_library(space, function, packed, COUNT_OF(packed), result);
}
