/* The template for b8. */

#include "scalar/exact.h"

BINARY(logical_and) { return a & b; }
BINARY(logical_or) { return a | b; }
BINARY(logical_xor) { return a ^ b; }
UNARY(logical_not) { return !a; }
BINARY(add) { return a | b; }
BINARY(multiply) { return a & b; }
UNARY(bitwise_invert) { return !a; }
UNARY(abs) { return a; }
/* A selection applies it to a client's own bytes. */
INLINE u64 FN(order_key)(T a) { return a != 0; }

#undef T
