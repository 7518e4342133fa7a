#include "client/gpuctl/calls.h"

#include "client/gpuctl/builtins.h"
#include "client/gpuctl/element.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/spelling.h"
#include "client/gpuctl/storage.h"

#include <string.h>

const gpuc_function *function_at(size_t position) {
    size_t builtins = 0;
    while (builtin_at(builtins))
        builtins++;
    return position < builtins ? &builtin_at(position)->listed
                               : gpuc_function_at(position - builtins);
}

const gpuc_function *function_find(const char *name) {
    const gpuc_function *function;
    for (size_t i = 0; (function = function_at(i)); i++)
        if (strcmp(function->name, name) == 0)
            break;
    return function;
}

static outcome unknown_function(const char *name) {
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; function_at(i); i++)
        spelling_consider(&spelling, function_at(i)->name);
    return FAIL(MISUSED, "unknown function '%s'%s", name,
                spelling_advice(&spelling, "; 'gpuctl functions' lists them"));
}

/* The signature from its parameter at `position` on; empty past the last. */
static const char *parameter_at(const gpuc_function *function, size_t position) {
    const char *parameter = function->signature;
    for (; position > 0 && *parameter != '*'; position--) {
        parameter += strcspn(parameter, ",");
        parameter += strspn(parameter, ", ");
    }
    return parameter;
}

static bool is_named(const char *parameter, const char *const *names) {
    size_t length = strcspn(parameter, "=,");
    for (; *names; names++)
        if (strlen(*names) == length && strncmp(parameter, *names, length) == 0)
            return true;
    return false;
}

/* Whether a list given for the parameter is integers, or tuples of them, rather than an array. */
static bool takes_integers(const char *parameter) {
    static const char *const names[] = {
        "shape",  "*shapes",     "window_shape", "size",      "sizes",       "axis",  "axes",
        "source", "destination", "position",     "pad_width", "repetitions", "shift", NULL};
    return is_named(parameter, names);
}

/* Whether it is several arrays, or dtypes. */
static bool takes_arrays(const char *parameter) {
    static const char *const names[] = {"arrays", "lists", "starts", "kind", NULL};
    return is_named(parameter, names);
}

/* Whether it is an array of integers, or several. */
static bool takes_indices(const char *parameter) {
    static const char *const names[] = {"indices", "lists", "repeats", "sorter", NULL};
    return is_named(parameter, names);
}

static outcome convert_item(const struct workspace *space, const struct value *value,
                            const char *parameter, gpuc_value *out) {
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
    } else if (value->kind == VALUE_TEXT) {
        *out = (gpuc_value){.kind = GPUC_VALUE_TEXT, .text = value->text};
    } else {
        *out = (gpuc_value){.kind = GPUC_VALUE_NODE};
        return (takes_indices(parameter) ? value_to_indices : value_to_node)(space, value,
                                                                             &out->node);
    }
    return DONE;
}

/* The outer `levels` of lists and tuples stay tuples, and any within them are arrays. */
static outcome convert_nested(const struct workspace *space, const struct value *value,
                              const char *parameter, int levels, gpuc_value *out) {
    if (levels == 0 || !value_has_items(value))
        return convert_item(space, value, parameter, out);
    gpuc_value *items = allocate(value->count, sizeof *items);
    for (size_t i = 0; i < value->count; i++)
        TRY(convert_nested(space, &value->items[i], parameter, levels - 1, &items[i]));
    *out = (gpuc_value){.kind = GPUC_VALUE_TUPLE, .tuple = {items, value->count}};
    return DONE;
}

static outcome convert_argument(const struct workspace *space, const struct value *value,
                                const char *parameter, gpuc_value *out) {
    int levels = takes_integers(parameter) ? 2 : takes_arrays(parameter);
    return convert_nested(space, value, parameter, levels, out);
}

/* `source` is the array that a view function was given. */
static outcome convert_result(const struct workspace *space, const gpuc_value *value,
                              const struct value *source, gpuc_aliasing aliasing,
                              struct value *result) {
    switch (value->kind) {
    case GPUC_VALUE_NODE:
        return array_derive(space, source, value->node, aliasing, result);
    case GPUC_VALUE_BOOL:
        *result = BOOL_VALUE(value->boolean);
        return DONE;
    case GPUC_VALUE_INT:
        *result = INT_VALUE(value->integer);
        return DONE;
    case GPUC_VALUE_DTYPE:
        *result = DTYPE_VALUE(value->dtype);
        return DONE;
    case GPUC_VALUE_TUPLE: {
        struct value *items = allocate(value->tuple.count, sizeof *items);
        for (size_t i = 0; i < value->tuple.count; i++)
            TRY(convert_result(space, &value->tuple.items[i], source, aliasing, &items[i]));
        *result = TUPLE_VALUE(items, value->tuple.count);
        return DONE;
    }
    default:
        return FAIL(FAILED, "the function gives a value that programs cannot hold");
    }
}

static bool is_random(const gpuc_function *function) {
    const char *last = strrchr(function->signature, ' ');
    return strcmp(last ? last + 1 : function->signature, "generator") == 0;
}

static const char *parameter_of(const gpuc_function *function, const struct named_value *arguments,
                                size_t position) {
    return arguments[position].name ? arguments[position].name : parameter_at(function, position);
}

/* Whether it is promoted to one type with the function's other such parameters. */
static bool is_promoted(const gpuc_function *function, const char *parameter) {
    static const char *const names[] = {"a", "b", "c", "x", "v", "min", "max", "base", NULL};
    bool is_condition = strcmp(function->name, "where") == 0 && *parameter == 'a';
    return is_named(parameter, names) && !is_condition;
}

static outcome meet_others(const struct workspace *space, const gpuc_function *function,
                           const struct named_value *arguments, size_t count, struct value *value) {
    for (size_t i = 0; i < count; i++)
        if (is_promoted(function, parameter_of(function, arguments, i)))
            TRY(value_meet(space, value, &arguments[i].value));
    return DONE;
}

static outcome call_library(const struct workspace *space, const gpuc_function *function,
                            const struct named_value *arguments, size_t count,
                            struct value *result) {
    gpuc_argument *converted = allocate(count + 1, sizeof *converted);
    struct value source = {0};
    for (size_t i = 0; i < count; i++) {
        const char *parameter = parameter_of(function, arguments, i);
        struct value value = arguments[i].value;
        converted[i].keyword = arguments[i].name;
        if (is_promoted(function, parameter))
            TRY(meet_others(space, function, arguments, count, &value));
        if (function->aliasing != GPUC_NEW_ARRAY &&
            is_named(parameter, (const char *[]){"x", NULL})) {
            TRY(value_to_array(space, &value, &source));
            value = source;
        }
        TRY(convert_argument(space, &value, parameter, &converted[i].value));
    }
    if (is_random(function))
        converted[count++] =
            (gpuc_argument){"generator", {GPUC_VALUE_GENERATOR, .generator = space->generator}};
    gpuc_value value = gpuc_call_value(space->graph, function->name, converted, count);
    TRY(convert_result(space, &value, &source, function->aliasing, result));
    if (result->kind == VALUE_TUPLE)
        result->fields = result_fields(function->name);
    return DONE;
}

/* The library's arrays never change, so only here does it matter whether one is a copy. */
static outcome call_with_copy(const struct workspace *space, const gpuc_function *function,
                              const struct named_value *arguments, size_t count,
                              struct value *result) {
    struct named_value *others = allocate(count, sizeof *others);
    size_t other_count = 0;
    struct value copy = {.kind = VALUE_NONE};
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].name && strcmp(arguments[i].name, "copy") == 0)
            copy = arguments[i].value;
        else
            others[other_count++] = arguments[i];
    }
    gpuc_function chosen = *function;
    if (copy.kind == VALUE_BOOL)
        chosen.aliasing = copy.integer ? GPUC_NEW_ARRAY : GPUC_VIEW;
    else if (copy.kind != VALUE_NONE)
        return FAIL(MISUSED, "'copy' is True, False or None, not %s", value_description(&copy));
    return call_library(space, &chosen, others, other_count, result);
}

/* As in x.reshape(2, 3), where the integers can only be meant for the last parameter. */
static bool spreads_integers(const gpuc_function *function, const struct named_value *arguments,
                             size_t count) {
    const char *parameter = parameter_at(function, 1);
    return count > 2 && !arguments[count - 1].name && takes_integers(parameter) &&
           !strchr(parameter, ',');
}

static outcome check_one_argument(const char *name, const struct named_value *arguments,
                                  size_t count) {
    if (count != 1 || arguments[0].name)
        return FAIL(MISUSED, "%s takes one positional argument", name);
    return DONE;
}

static outcome call_dtype(const struct workspace *space, gpuc_dtype dtype,
                          const struct named_value *arguments, size_t count, struct value *result) {
    TRY(check_one_argument(gpuc_dtype_name(dtype), arguments, count));
    gpuc_node node;
    TRY(value_to_node(space, &arguments[0].value, &node));
    return value_from_node(space, gpuc_astype(space->graph, node, dtype), result);
}

static outcome call_builtin(const struct workspace *space, const struct builtin *builtin,
                            const struct named_value *arguments, size_t count,
                            struct value *result) {
    TRY(check_one_argument(builtin->listed.name, arguments, count));
    return builtin->call(space, &arguments[0].value, result);
}

outcome call_function(const struct workspace *space, const char *name, bool is_method,
                      const struct named_value *arguments, size_t count, struct value *result) {
    const gpuc_function *function = function_find(name);
    gpuc_dtype dtype;
    if (!function && !is_method && dtype_find(name, &dtype))
        return call_dtype(space, dtype, arguments, count, result);
    if (!function)
        return unknown_function(name);
    for (size_t i = 0; builtin_at(i); i++)
        if (function == &builtin_at(i)->listed)
            return call_builtin(space, builtin_at(i), arguments, count, result);
    if (is_method && spreads_integers(function, arguments, count)) {
        struct value integers = TUPLE_VALUE(values_of(arguments + 1, count - 1), count - 1);
        struct named_value packed[] = {arguments[0], {.value = integers}};
        return call_library(space, function, packed, COUNT_OF(packed), result);
    }
    if (is_named(name, (const char *[]){"array", "asarray", "astype", "reshape", NULL}))
        return call_with_copy(space, function, arguments, count, result);
    return call_library(space, function, arguments, count, result);
}
