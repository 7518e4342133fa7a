/* Python's operators: how they parse, which function each calls on arrays, and what each does
 * with plain numbers, which never reach the daemon so that they can be axes, shapes and indices. */
#pragma once

#include "client/gpuctl/value.h"

/* From the loosest. */
enum precedence {
    PRECEDENCE_COMPARISON,
    PRECEDENCE_OR,
    PRECEDENCE_XOR,
    PRECEDENCE_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_UNARY,
    PRECEDENCE_POWER,
};

struct operation {
    const char *symbol;
    const char *function;
    enum precedence precedence;
};

/* NULL if the first `length` characters of `symbol` are no such operator. */
const struct operation *operator_find(const char *symbol, size_t length, int arity);

static inline int operator_arity(const struct operation *operation) {
    return operation->precedence == PRECEDENCE_UNARY ? 1 : 2;
}

outcome operator_apply(const struct workspace *space, const struct operation *operation,
                       const struct value *operands, struct value *result);
