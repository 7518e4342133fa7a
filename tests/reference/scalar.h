/* What each elementwise op gives for one element, and how far off a device may be. */
#pragma once

#include "proto/ops.h"
#include "tests/reference/number.h"

struct element {
    number value;
    real tolerance;     /* absolute, for each part; 0 if exact, INFINITY if any value will do */
    bool unsigned_zero; /* a zero may have either sign */
};

/* `a` and `b` are values of `dtype`. Fails the test if the op has no reference for the type. */
struct element scalar_apply(enum op op, gpuc_dtype dtype, number a, number b);
/* For philox_low and philox_high. */
uint64_t scalar_philox(enum op op, uint64_t counter_low, uint64_t counter_high, uint64_t key);
