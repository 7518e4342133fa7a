/* A parsed program is code for a stack machine. So syntax is checked before a daemon is sought or
 * a file is read, and running it needs no recursion however long it is. */
#pragma once

#include "client/gpuctl/operators.h"
#include "client/gpuctl/source.h"

enum opcode {
    /* Each of these pops `count` operands and pushes one value. */
    DO_CONSTANT,
    DO_LOAD,
    DO_OPERATOR,
    DO_TUPLE,
    DO_LIST,
    DO_SLICE,
    DO_SUBSCRIPT,
    DO_ATTRIBUTE,
    DO_CALL,
    DO_METHOD, /* the first operand is the array before the dot */
    DO_UPDATE, /* `name += value` and its like, which gives what to store under the name */

    DO_KEYWORD, /* names the top value, for the call that will pop it */
    DO_UNPACK,  /* unless `count` is 0, replaces a tuple with its items, the first on top */
    DO_STORE,
    DO_STORE_ITEM,  /* pops a value, an array and a subscript */
    DO_UPDATE_ITEM, /* pops the result of a subscript, and a value */
    DO_DISCARD,
};

struct instruction {
    enum opcode opcode;
    const char *at; /* in the source, for the caret */
    size_t count;
    union {
        const struct value *constant;
        const struct operation *operation;
        const char *name;
    };
};

struct program {
    struct source source;
    struct instruction *code; /* leaves one value on the stack */
    size_t length;
    const char *result_at; /* the start of the last expression */
};

outcome program_parse(struct source source, struct program *program);

/* Adds the program's operations to the graph, and gives the value of its last expression. */
outcome program_evaluate(const struct program *program, const struct workspace *space,
                         const struct named_value *arguments, size_t count, struct value *result);
