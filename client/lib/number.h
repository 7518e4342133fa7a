/* Numbers, which have a kind but take their type from the arrays they meet, as in NumPy 2.
 *
 * A number is a weak scalar node of the widest type of its kind. Each op that uses one gets a new
 * scalar node of the type that it computes in, so a float32 job needs no float64 on the device. */
#pragma once

#include "client/lib/graph.h"

static inline bool is_integer(gpuc_dtype dtype) {
    return dtypes[dtype].kind == KIND_SIGNED || dtypes[dtype].kind == KIND_UNSIGNED;
}

/* Weak nodes include those computed from numbers, whose values are not known here. */
static inline bool is_number(const struct node *node) {
    return node->weak && node->op == OP_scalar;
}

/* A long double holds every int64 and double, so that a conversion rounds only once. */
long double number_real_part(const struct node *number);
/* For an integer type or bool. */
bool integer_fits(int64_t value, gpuc_dtype dtype);
/* Whether the node is the int or float `value`. */
bool number_equals(const struct node *node, int value);
/* False only for an int that is out of the range of an integer type. */
bool number_fits(const struct node *node, gpuc_dtype dtype);
MUST_CHECK gpuc_status number_check_fit(const struct node *node, gpuc_dtype dtype);

/* The type in which an array meets a weak node. */
gpuc_dtype number_promote(gpuc_dtype array, gpuc_dtype weak);
/* To bool or to a kind no lower than the number's. A half type gives a float32, still to round. */
union scalar number_convert(const struct node *number, gpuc_dtype dtype);
