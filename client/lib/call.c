#include "client/lib/call.h"

#include "client/lib/view.h"
#include "proto/wire.h"

#include <locale.h>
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

gpuc_value *call_tuple(const struct call *call, size_t count, gpuc_value *tuple) {
    gpuc_value *items = ARENA_NEW(&call->g->arena, gpuc_value, count + 1);
    if (!items)
        graph_fail(call->g, NULL, FAIL_NO_MEMORY());
    *tuple = (gpuc_value){GPUC_VALUE_TUPLE, .tuple = {items, items ? count : 0}};
    return items;
}

struct nodes call_new_nodes(const struct call *call, size_t count) {
    if (count > WIRE_MAX_NODES) {
        call_fail(call, GPUC_OVER_LIMIT, "handles at most %d arrays", WIRE_MAX_NODES);
        return (struct nodes){0};
    }
    gpuc_node *items = ARENA_NEW(&call->g->arena, gpuc_node, count + 1);
    if (!items)
        graph_fail(call->g, NULL, FAIL_NO_MEMORY());
    return (struct nodes){items, items ? count : 0};
}

gpuc_value call_nodes(const struct call *call, const gpuc_node *nodes, size_t count) {
    gpuc_value tuple, *items = call_tuple(call, count, &tuple);
    for (size_t i = 0; i < tuple.tuple.count; i++)
        items[i] = NODE_VALUE(nodes[i]);
    return tuple;
}

/* ---- Binding ---- */

static void read_signature(struct call *call) {
    for (const char *text = call->function->listed.signature; *text;) {
        struct parameter *parameter = &call->parameters[call->count++];
        parameter->is_variadic = *text == '*';
        parameter->name = text += parameter->is_variadic;
        parameter->value = NULL;
        while (*text && *text != '=' && *text != ',')
            text++;
        parameter->length = (int)(text - parameter->name);
        while (*text && *text++ != ' ')
            continue;
    }
}

/* A default's decimal point is '.', whatever the caller's locale says. */
static gpuc_value parse_number(const char *text) {
    char *end;
    int64_t integer = strtoll(text, &end, 10);
    if (*end == ',' || *end == '\0')
        return (gpuc_value){GPUC_VALUE_INT, .integer = integer};
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL); /* a constant, so it cannot fail */
    gpuc_value real = {GPUC_VALUE_FLOAT, .real = strtod_l(text, NULL, c_locale)};
    freelocale(c_locale);
    return real;
}

static gpuc_value parse_default(struct parameter *parameter) {
    const char *text = &parameter->name[parameter->length + 1];
    switch (*text) {
    case 'N':
        return (gpuc_value){.kind = GPUC_VALUE_NONE};
    case 'T':
    case 'F':
        return (gpuc_value){GPUC_VALUE_BOOL, .boolean = *text == 'T'};
    case '(':
        return (gpuc_value){.kind = GPUC_VALUE_TUPLE};
    case '\'':
        snprintf(parameter->default_text, sizeof parameter->default_text, "%.*s",
                 (int)strcspn(text + 1, "'"), text + 1);
        return (gpuc_value){GPUC_VALUE_TEXT, .text = parameter->default_text};
    default:
        return parse_number(text);
    }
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
    parameter->own_value = parse_default(parameter);
    parameter->value = &parameter->own_value;
    return GPUC_OK;
}

static gpuc_status bind_positional(struct call *call, const gpuc_argument *arguments,
                                   size_t count) {
    struct parameter *first = call->parameters;
    if (call->count > 0 && first->is_variadic) {
        gpuc_value *items = call_tuple(call, count, &first->own_value);
        for (size_t i = 0; items && i < count; i++)
            items[i] = arguments[i].value;
        first->value = &first->own_value;
        return gpuc_graph_status(call->g);
    }
    if (count > (size_t)call->count)
        return FAIL(GPUC_INVALID, "takes at most %d positional argument%s but %zu were given",
                    call->count, call->count == 1 ? "" : "s", count);
    for (size_t i = 0; i < count; i++)
        call->parameters[i].value = &arguments[i].value;
    return GPUC_OK;
}

static gpuc_status bind(struct call *call, const gpuc_argument *arguments, size_t count) {
    TRY(check_list(arguments, count));
    size_t positional = 0;
    while (positional < count && !arguments[positional].keyword)
        positional++;
    TRY(bind_positional(call, arguments, positional));
    for (size_t i = positional; i < count; i++)
        TRY(bind_keyword(call, &arguments[i]));
    for (int i = 0; i < call->count; i++)
        if (!call->parameters[i].value)
            TRY(bind_default(&call->parameters[i]));
    return GPUC_OK;
}

static gpuc_value bind_and_build(struct call *call, const gpuc_argument *arguments, size_t count) {
    read_signature(call);
    gpuc_status status = bind(call, arguments, count);
    if (status != GPUC_OK)
        return NODE_VALUE(call_fail(call, status, "%s", error_message()));
    const struct function *function = call->function;
    return function->build ? NODE_VALUE(function->build(call)) : function->build_value(call);
}

gpuc_value gpuc_call_value(gpuc_graph *g, const char *name, const gpuc_argument *arguments,
                           size_t count) {
    struct call call; /* not zeroed, since most of its parameters are never used */
    call.g = g;
    call.count = 0;
    call.function = name ? function_find(name) : NULL;
    if (!call.function)
        graph_fail(g, NULL, FAIL(GPUC_INVALID, "unknown function '%s'", name ? name : ""));
    if (gpuc_graph_status(g) != GPUC_OK || !call.function)
        return NODE_VALUE(NO_NODE);
    gpuc_value result = bind_and_build(&call, arguments, count);
    return graph_is_sound(g) ? result : NODE_VALUE(NO_NODE);
}

gpuc_node gpuc_call(gpuc_graph *g, const char *name, const gpuc_argument *arguments, size_t count) {
    gpuc_value result = gpuc_call_value(g, name, arguments, count);
    if (result.kind != GPUC_VALUE_NODE)
        return graph_fail(
            g, NULL,
            FAIL(GPUC_BAD_TYPE, "%s() does not give one array; use gpuc_call_value", name));
    return result.node;
}
