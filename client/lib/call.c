#include "client/lib/call.h"

#include "client/lib/number.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

gpuc_node call_fail(const struct call *call, gpuc_status status, const char *format, ...) {
    char reason[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return graph_fail(call->g, NULL, FAIL(status, "%s() %s", call->function->listed.name, reason));
}

/* ---- Binding ---- */

static void read_signature(struct call *call) {
    for (const char *text = call->function->listed.signature; *text;) {
        struct parameter *parameter = &call->parameters[call->count++];
        *parameter = (struct parameter){.name = text};
        while (*text && *text != '=' && *text != ',')
            text++;
        parameter->length = (int)(text - parameter->name);
        while (*text && *text++ != ' ')
            continue;
    }
}

static gpuc_value parse_default(const char *text) {
    if (*text == 'N')
        return (gpuc_value){.kind = GPUC_VALUE_NONE};
    if (*text == 'T' || *text == 'F')
        return (gpuc_value){.kind = GPUC_VALUE_BOOL, .boolean = *text == 'T'};
    return (gpuc_value){.kind = GPUC_VALUE_INT, .integer = strtoll(text, NULL, 10)};
}

static struct parameter *parameter_named(struct call *call, const char *keyword) {
    for (struct parameter *p = call->parameters; p < call->parameters + call->count; p++)
        if (strncmp(p->name, keyword, (size_t)p->length) == 0 && keyword[p->length] == '\0')
            return p;
    return NULL;
}

static gpuc_status bind_keyword(struct call *call, const gpuc_argument *argument) {
    if (!argument->keyword)
        return FAIL(GPUC_INVALID, "got a positional argument after a keyword argument");
    struct parameter *parameter = parameter_named(call, argument->keyword);
    if (!parameter)
        return FAIL(GPUC_INVALID, "got an unexpected keyword argument '%s'", argument->keyword);
    if (parameter->value)
        return FAIL(GPUC_INVALID, "got multiple values for argument '%s'", argument->keyword);
    parameter->value = &argument->value;
    return GPUC_OK;
}

static gpuc_status bind_default(struct parameter *parameter) {
    if (parameter->name[parameter->length] != '=')
        return FAIL(GPUC_INVALID, "is missing the required argument '%.*s'", parameter->length,
                    parameter->name);
    parameter->default_value = parse_default(&parameter->name[parameter->length + 1]);
    parameter->value = &parameter->default_value;
    return GPUC_OK;
}

static gpuc_status bind(struct call *call, const gpuc_argument *arguments, size_t count) {
    size_t positional = 0;
    while (positional < count && !arguments[positional].keyword)
        positional++;
    if (positional > (size_t)call->count)
        return FAIL(GPUC_INVALID, "takes at most %d positional argument%s but %zu were given",
                    call->count, call->count == 1 ? "" : "s", positional);
    for (size_t i = 0; i < positional; i++)
        call->parameters[i].value = &arguments[i].value;
    for (size_t i = positional; i < count; i++)
        TRY(bind_keyword(call, &arguments[i]));
    for (int i = 0; i < call->count; i++)
        if (!call->parameters[i].value)
            TRY(bind_default(&call->parameters[i]));
    return GPUC_OK;
}

gpuc_node gpuc_call(gpuc_graph *g, const char *name, const gpuc_argument *arguments, size_t count) {
    TRY_BUILD(g, NULL, gpuc_graph_status(g));
    struct call call; /* not zeroed, since most of its parameters are never used */
    call.g = g;
    call.count = 0;
    call.function = name ? function_find(name) : NULL;
    if (!call.function)
        return graph_fail(g, NULL, FAIL(GPUC_INVALID, "unknown function '%s'", name ? name : ""));
    read_signature(&call);
    gpuc_status status = bind(&call, arguments, count);
    if (status != GPUC_OK)
        return call_fail(&call, status, "%s", error_message());
    gpuc_node result = call.function->build(&call);
    return graph_is_sound(g) ? result : NO_NODE;
}

/* ---- Arguments ---- */

/* A node that is a real number counts as that number. */
static gpuc_value plain(const gpuc_graph *g, const gpuc_value *value) {
    if (value->kind != GPUC_VALUE_NODE || graph_check(g, value->node) != GPUC_OK)
        return *value;
    const struct node *node = &g->nodes[value->node.id];
    if (is_number(node) && node->type->dtype == GPUC_INT64)
        return (gpuc_value){.kind = GPUC_VALUE_INT, .integer = node->value.integers[0]};
    if (is_number(node) && node->type->dtype == GPUC_FLOAT64)
        return (gpuc_value){.kind = GPUC_VALUE_FLOAT, .real = node->value.float64[0]};
    return *value;
}

static gpuc_value plain_argument(const struct call *call, int position) {
    return plain(call->g, call->parameters[position].value);
}

static void wrong_kind(const struct call *call, int position, const gpuc_value *value,
                       const char *expected) {
    static const char *const kinds[] = {
        [GPUC_VALUE_NONE] = "None",     [GPUC_VALUE_BOOL] = "a bool",
        [GPUC_VALUE_INT] = "an int",    [GPUC_VALUE_FLOAT] = "a float",
        [GPUC_VALUE_DTYPE] = "a dtype", [GPUC_VALUE_NODE] = "an array",
        [GPUC_VALUE_TUPLE] = "a tuple",
    };
    const struct parameter *parameter = &call->parameters[position];
    call_fail(call, GPUC_BAD_TYPE, "argument '%.*s' must be %s, not %s", parameter->length,
              parameter->name, expected,
              (unsigned)value->kind < COUNT_OF(kinds) ? kinds[value->kind] : "of an unknown kind");
}

bool arg_is_none(const struct call *call, int position) {
    return call->parameters[position].value->kind == GPUC_VALUE_NONE;
}

bool arg_is_float(const struct call *call, int position) {
    return plain_argument(call, position).kind == GPUC_VALUE_FLOAT;
}

bool arg_bool(const struct call *call, int position) {
    gpuc_value value = plain_argument(call, position);
    if (value.kind == GPUC_VALUE_BOOL)
        return value.boolean;
    if (value.kind == GPUC_VALUE_INT)
        return value.integer != 0;
    wrong_kind(call, position, &value, "a bool");
    return false;
}

int64_t arg_int(const struct call *call, int position) {
    gpuc_value value = plain_argument(call, position);
    if (value.kind == GPUC_VALUE_INT)
        return value.integer;
    wrong_kind(call, position, &value, "an int");
    return 0;
}

double arg_float(const struct call *call, int position) {
    gpuc_value value = plain_argument(call, position);
    if (value.kind == GPUC_VALUE_FLOAT)
        return value.real;
    if (value.kind == GPUC_VALUE_INT)
        return (double)value.integer;
    wrong_kind(call, position, &value, "a number");
    return 0;
}

gpuc_node arg_node(const struct call *call, int position) {
    const gpuc_value *value = call->parameters[position].value;
    switch (value->kind) {
    case GPUC_VALUE_NODE:
        TRY_BUILD(call->g, call->function->listed.name, graph_check(call->g, value->node));
        return value->node;
    case GPUC_VALUE_BOOL:
        return gpuc_bool(call->g, value->boolean);
    case GPUC_VALUE_INT:
        return gpuc_int(call->g, value->integer);
    case GPUC_VALUE_FLOAT:
        return gpuc_float(call->g, value->real);
    default:
        wrong_kind(call, position, value, "an array or a number");
        return NO_NODE;
    }
}

gpuc_dtype arg_dtype(const struct call *call, int position, gpuc_dtype if_none) {
    const gpuc_value *value = call->parameters[position].value;
    if (value->kind == GPUC_VALUE_DTYPE)
        return value->dtype;
    if (value->kind != GPUC_VALUE_NONE)
        wrong_kind(call, position, value, "a dtype");
    return if_none;
}

/* Reads an int or a tuple of them, and returns how many. */
static int arg_ints(const struct call *call, int position, int64_t ints[GPUC_MAX_RANK]) {
    const gpuc_value *value = call->parameters[position].value;
    bool is_tuple = value->kind == GPUC_VALUE_TUPLE;
    const gpuc_value *items = is_tuple ? value->tuple.items : value;
    size_t count = is_tuple ? value->tuple.count : 1;
    if (count > GPUC_MAX_RANK) {
        call_fail(call, GPUC_INVALID, "got %zu axes, but an array has at most %d", count,
                  GPUC_MAX_RANK);
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        gpuc_value item = plain(call->g, &items[i]);
        if (item.kind != GPUC_VALUE_INT) {
            wrong_kind(call, position, &item, "an int or a tuple of ints");
            return 0;
        }
        ints[i] = item.integer;
    }
    return (int)count;
}

gpuc_axes arg_axes(const struct call *call, int position) {
    gpuc_axes axes = GPUC_ALL_AXES;
    if (!arg_is_none(call, position))
        axes.count = arg_ints(call, position, axes.axes);
    return axes;
}

gpuc_shape arg_shape(const struct call *call, int position) {
    gpuc_shape shape = {0};
    shape.rank = arg_ints(call, position, shape.dims);
    return shape;
}
