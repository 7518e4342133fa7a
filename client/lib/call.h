/* Calling by name: call.c binds the arguments, and the adapter of a row in functions_*.c reads them
 * and calls a builder. */
#pragma once

#include "client/lib/lengths.h"

#define MOST_PARAMETERS 8
#define MOST_TABLE_ROWS 256

struct call;

struct function {
    /* The signature is also what is bound to: names split by ", ", each with an optional default
     * of None, True, False, (), an int, a float or a 'word'. A first parameter "*name" takes all
     * the positional arguments as a tuple. */
    gpuc_function listed;
    gpuc_node (*build)(const struct call *call);
    gpuc_value (*build_value)(const struct call *call); /* instead, unless it gives one array */
    enum op op; /* for an adapter that serves several rows */
};

/* A row whose adapter returns a gpuc_node or a gpuc_value. */
#define ROW(name, signature, adapter, summary)                                                     \
    ALIASING_ROW(name, signature, adapter, summary, GPUC_NEW_ARRAY)
#define ALIASING_ROW(name, signature, adapter, summary, aliasing)                                  \
    {.listed = {#name, signature, summary, aliasing},                                              \
     .build = IF_RETURNS(gpuc_node, adapter),                                                      \
     .build_value = IF_RETURNS(gpuc_value, adapter)},
#define IF_RETURNS(type, adapter)                                                                  \
    _Generic(&(adapter), __typeof__(type)(*)(const struct call *) : (adapter), default : NULL)

/* Defines an adapter that is one expression of `g` and the call `c`. */
#define ADAPTER(name, expression)                                                                  \
    static gpuc_node name(const struct call *c) {                                                  \
        gpuc_graph *g = c->g;                                                                      \
        return (expression);                                                                       \
    }

struct function_table {
    const struct function *rows;
    size_t count;
};

#define FUNCTION_TABLE(name, rows)                                                                 \
    _Static_assert(COUNT_OF(rows) <= MOST_TABLE_ROWS, "the index has room for the table");         \
    const struct function_table name = {rows, COUNT_OF(rows)}

extern const struct function_table array_functions, math_functions;

/* NULL if there is none. */
const struct function *function_find(const char *name);

/* A call whose every parameter has a value. */
struct call {
    gpuc_graph *g;
    const struct function *function;
    int count;
    struct parameter {
        const char *name; /* within the signature, so followed by its default if it has one */
        int length;       /* of the name */
        bool is_variadic;
        const gpuc_value *value;
        gpuc_value own_value; /* the default, or the tuple of a variadic parameter */
        char default_text[16];
    } parameters[MOST_PARAMETERS];
};

/* Nodes in the graph's arena. */
struct nodes {
    gpuc_node *items;
    size_t count;
};

/* ---- Arguments ---- */

/* The argument at a position of the signature. One of the wrong kind fails the graph and gives a
 * harmless value, so that these nest inside builders as builders do. */
const gpuc_value *arg_value(const struct call *call, int position);
bool arg_is_none(const struct call *call, int position);
bool arg_is_float(const struct call *call, int position);
bool arg_bool(const struct call *call, int position);
int64_t arg_int(const struct call *call, int position);
int64_t arg_axis(const struct call *call, int position); /* None is GPUC_NONE */
double arg_float(const struct call *call, int position);
/* Which of `choices`, which end with NULL, a string is. */
int arg_choice(const struct call *call, int position, const char *const *choices);
struct gpuc_generator *arg_generator(const struct call *call, int position); /* NULL if wrong */
gpuc_node arg_node(const struct call *call, int position);
gpuc_node arg_optional_node(const struct call *call, int position); /* None is NO_NODE */
/* A tuple of arrays, or the rows of one array. */
struct nodes arg_nodes(const struct call *call, int position);
gpuc_dtype arg_dtype(const struct call *call, int position, gpuc_dtype if_none);
gpuc_axes arg_axes(const struct call *call, int position); /* None is all of them */
gpuc_shape arg_shape(const struct call *call, int position);

/* A tuple as it is, and any other argument as a tuple of one. The item_ functions read its items.
 */
gpuc_value arg_items(const struct call *call, int position);
gpuc_node item_node(const struct call *call, int position, const gpuc_value *value);
gpuc_dtype item_dtype(const struct call *call, int position, const gpuc_value *value);
gpuc_shape item_shape(const struct call *call, int position, const gpuc_value *value);

/* `x` in the dtype of that argument, or in its own for None. */
gpuc_node as_asked(const struct call *call, gpuc_node x, int dtype_position);

/* Anything will do once the graph has failed. The shape is an outline. */
static inline gpuc_type type_of(const gpuc_graph *g, gpuc_node x) {
    gpuc_type type = {0};
    gpuc_node_outline(g, x, &type);
    return type;
}

/* The same with plain lengths, which it pins. */
static inline gpuc_shape pinned_shape_of(const gpuc_graph *g, gpuc_node x) {
    gpuc_type type = {0};
    gpuc_node_type(g, x, &type);
    return type.shape;
}

/* ---- Results. Without memory, these fail the graph and give no items. ---- */

#define NODE_VALUE(x) ((gpuc_value){GPUC_VALUE_NODE, .node = (x)})

/* Makes a tuple in the graph's arena, and returns its items to fill. */
gpuc_value *call_tuple(const struct call *call, size_t count, gpuc_value *tuple);
struct nodes call_new_nodes(const struct call *call, size_t count);
/* A tuple of copies of `nodes`. */
gpuc_value call_nodes(const struct call *call, const gpuc_node *nodes, size_t count);

/* Fails the graph with "function() <message>". Returns NO_NODE. */
gpuc_node call_fail(const struct call *call, gpuc_status status, const char *format, ...)
    PRINTF_LIKE(3);
