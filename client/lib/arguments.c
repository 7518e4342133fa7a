/* How an adapter reads the arguments of its call. */
#include "client/lib/call.h"
#include "client/lib/number.h"

#include <stdio.h>
#include <string.h>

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
    return plain(call->g, arg_value(call, position));
}

static void wrong_kind(const struct call *call, int position, const gpuc_value *value,
                       const char *expected) {
    static const char *const kinds[] = {
        [GPUC_VALUE_NONE] = "None",
        [GPUC_VALUE_BOOL] = "a bool",
        [GPUC_VALUE_INT] = "an int",
        [GPUC_VALUE_FLOAT] = "a float",
        [GPUC_VALUE_DTYPE] = "a dtype",
        [GPUC_VALUE_NODE] = "an array",
        [GPUC_VALUE_TUPLE] = "a tuple",
        [GPUC_VALUE_TEXT] = "a string",
        [GPUC_VALUE_GENERATOR] = "a generator",
    };
    const struct parameter *parameter = &call->parameters[position];
    call_fail(call, GPUC_BAD_TYPE, "argument '%.*s' must be %s, not %s", parameter->length,
              parameter->name, expected,
              (unsigned)value->kind < COUNT_OF(kinds) ? kinds[value->kind] : "of an unknown kind");
}

const gpuc_value *arg_value(const struct call *call, int position) {
    return call->parameters[position].value;
}

gpuc_value arg_items(const struct call *call, int position) {
    const gpuc_value *value = arg_value(call, position);
    return value->kind == GPUC_VALUE_TUPLE ? *value
                                           : (gpuc_value){GPUC_VALUE_TUPLE, .tuple = {value, 1}};
}

bool arg_is_none(const struct call *call, int position) {
    return arg_value(call, position)->kind == GPUC_VALUE_NONE;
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

int64_t arg_axis(const struct call *call, int position) {
    return arg_is_none(call, position) ? GPUC_NONE : arg_int(call, position);
}

int arg_choice(const struct call *call, int position, const char *const *choices) {
    const gpuc_value *value = arg_value(call, position);
    if (value->kind != GPUC_VALUE_TEXT || !value->text) {
        wrong_kind(call, position, value, "a string");
        return 0;
    }
    char listed[ERROR_MESSAGE_SIZE / 4] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], value->text) == 0)
            return i;
        size_t used = strlen(listed);
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(listed + used, sizeof listed - used, "%s'%s'", i ? separator : "", choices[i]);
    }
    const struct parameter *parameter = &call->parameters[position];
    call_fail(call, GPUC_INVALID, "argument '%.*s' must be %s, not '%s'", parameter->length,
              parameter->name, listed, value->text);
    return 0;
}

struct gpuc_generator *arg_generator(const struct call *call, int position) {
    const gpuc_value *value = arg_value(call, position);
    if (value->kind == GPUC_VALUE_GENERATOR)
        return value->generator;
    wrong_kind(call, position, value, "a generator");
    return NULL;
}

gpuc_node item_node(const struct call *call, int position, const gpuc_value *value) {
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

gpuc_node arg_node(const struct call *call, int position) {
    return item_node(call, position, arg_value(call, position));
}

gpuc_node arg_optional_node(const struct call *call, int position) {
    return arg_is_none(call, position) ? NO_NODE : arg_node(call, position);
}

struct nodes arg_nodes(const struct call *call, int position) {
    const gpuc_value *value = arg_value(call, position);
    bool is_tuple = value->kind == GPUC_VALUE_TUPLE;
    gpuc_node whole = is_tuple ? NO_NODE : arg_node(call, position);
    gpuc_shape shape =
        is_tuple ? GPUC_SHAPE((int64_t)value->tuple.count) : pinned_shape_of(call->g, whole);
    if (shape.rank == 0) {
        wrong_kind(call, position, value, "a sequence of arrays");
        return (struct nodes){0};
    }
    struct nodes nodes = call_new_nodes(call, (size_t)shape.dims[0]);
    for (size_t i = 0; i < nodes.count; i++) {
        gpuc_subscript row = {.kind = GPUC_AT, .start = (int64_t)i};
        nodes.items[i] = is_tuple ? item_node(call, position, &value->tuple.items[i])
                                  : gpuc_index(call->g, whole, &row, 1);
    }
    return nodes;
}

gpuc_dtype item_dtype(const struct call *call, int position, const gpuc_value *value) {
    if (value->kind == GPUC_VALUE_DTYPE && gpuc_dtype_name(value->dtype))
        return value->dtype;
    if (value->kind != GPUC_VALUE_TEXT || !value->text) {
        wrong_kind(call, position, value, "a dtype");
        return GPUC_BOOL;
    }
    for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
        if (strcmp(value->text, dtypes[dtype].name) == 0)
            return dtype;
    call_fail(call, GPUC_BAD_TYPE, "got the unknown dtype '%s'", value->text);
    return GPUC_BOOL;
}

gpuc_dtype arg_dtype(const struct call *call, int position, gpuc_dtype if_none) {
    return arg_is_none(call, position) ? if_none
                                       : item_dtype(call, position, arg_value(call, position));
}

gpuc_node as_asked(const struct call *call, gpuc_node x, int dtype_position) {
    return gpuc_astype(call->g, x, arg_dtype(call, dtype_position, type_of(call->g, x).dtype));
}

/* Reads an int or a tuple of them, and returns how many. */
static int read_ints(const struct call *call, int position, const gpuc_value *value,
                     int64_t ints[GPUC_MAX_RANK]) {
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
        axes.count = read_ints(call, position, arg_value(call, position), axes.axes);
    return axes;
}

gpuc_shape item_shape(const struct call *call, int position, const gpuc_value *value) {
    gpuc_shape shape = {0};
    shape.rank = read_ints(call, position, value, shape.dims);
    return shape;
}

gpuc_shape arg_shape(const struct call *call, int position) {
    return item_shape(call, position, arg_value(call, position));
}
