/* A sum or product that grows a term at a time, and how far off a device may be. */
#pragma once

#include "tests/reference/scalar.h"

/* Whatever the length, a sum is off by at most this many ulps of the sum of its terms' magnitudes,
 * in the accumulator's type. */
#define SUM_ULPS 8

struct total {
    enum op op; /* add, multiply, logical_and or logical_or */
    gpuc_dtype dtype;
    number value;
    real magnitude; /* the sum of the terms' */
    int64_t count;
    bool has_fractions;
};

struct total total_of_nothing(enum op op, gpuc_dtype dtype);
void total_include(struct total *total, number term);
struct element total_element(const struct total *total);

/* `exact` rounded to the type. It was computed with an error of `ulps` at magnitude `scale`. */
struct element estimate(gpuc_dtype dtype, number exact, real ulps, real scale);
