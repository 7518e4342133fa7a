/* Vectorised loops for the ops that reductions combine with. The order in which they combine
 * elements depends on the sizes alone. */
#pragma once

#include "proto/ops.h"

/* clang-format off */
#define COMBINERS(X)                                                                               \
    TYPES_ALL(X, add) TYPES_ALL(X, multiply) TYPES_ORDERED(X, maximum) TYPES_ORDERED(X, minimum)
/* clang-format on */

struct fold {
    /* results[i] = op(a[i], b[i]), where `results` may be `a`. */
    void (*pairs)(void *results, const void *a, const void *b, int64_t count);
    /* One result for each of `count` consecutive runs of `length` elements. */
    void (*runs)(void *results, const void *elements, int64_t count, int64_t length);
};

/* NULL if no reduction combines with that op. */
const struct fold *fold_for_op(enum op op, gpuc_dtype dtype);

/* The sums of `runs` over the products of `a` and `b`, to the bit, without storing the products. */
typedef void dot_loop(void *results, const void *a, const void *b, int64_t count, int64_t length);

/* NULL for a type that has none. */
dot_loop *fold_for_dots(gpuc_dtype dtype);
