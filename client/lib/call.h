/* Calling by name: call.c binds the arguments, and a row of functions.c builds the node. */
#pragma once

#include "client/lib/graph.h"

#define MOST_PARAMETERS 8

struct call;

struct function {
    /* The signature is also what is bound to: names split by ", ", each with an optional default
     * of None, True, False or an int. */
    gpuc_function listed;
    gpuc_node (*build)(const struct call *call);
    enum op op; /* for a `build` that serves several rows */
};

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
        const gpuc_value *value;
        gpuc_value default_value;
    } parameters[MOST_PARAMETERS];
};

/* The argument at a position of the signature. One of the wrong kind fails the graph and gives a
 * harmless value, so that these nest inside builders as builders do. */
bool arg_is_none(const struct call *call, int position);
bool arg_is_float(const struct call *call, int position);
bool arg_bool(const struct call *call, int position);
int64_t arg_int(const struct call *call, int position);
double arg_float(const struct call *call, int position);
gpuc_node arg_node(const struct call *call, int position);
gpuc_dtype arg_dtype(const struct call *call, int position, gpuc_dtype if_none);
gpuc_axes arg_axes(const struct call *call, int position); /* None is all of them */
gpuc_shape arg_shape(const struct call *call, int position);

/* Fails the graph with "function() <message>". Returns NO_NODE. */
gpuc_node call_fail(const struct call *call, gpuc_status status, const char *format, ...)
    PRINTF_LIKE(3);
