/* What bools and integers have in common. Part of their templates. */

#include "scalar/ordered.h"

BINARY(maximum) { return a > b ? a : b; }
BINARY(minimum) { return a < b ? a : b; }
BINARY(bitwise_and) { return (T)(a & b); }
BINARY(bitwise_or) { return (T)(a | b); }
BINARY(bitwise_xor) { return (T)(a ^ b); }
PREDICATE(isnan) { return (void)a, 0; }
PREDICATE(isinf) { return (void)a, 0; }
PREDICATE(isfinite) { return (void)a, 1; }
UNARY(floor) { return a; }
UNARY(ceil) { return a; }
UNARY(trunc) { return a; }
