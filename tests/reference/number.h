/* One element of any type, held in a type that is wide enough for all of them. */
#pragma once

#include "proto/dtype.h"

#include <complex.h>
#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

typedef long double real;
typedef long double complex number;
typedef __int128 wide;

static inline number number_of(real re, real im) {
    number x = re;
    __imag__ x = im;
    return x;
}

static inline bool is_finite(number x) {
    return isfinite(creall(x)) && isfinite(cimagl(x));
}

static inline bool is_nan(number x) {
    return isnan(creall(x)) || isnan(cimagl(x));
}

/* -1, 0 or 1, as sorts have it: the zeros are equal, and NaN is largest. */
static inline int real_order(real a, real b) {
    return isunordered(a, b) ? (isnan(a) != 0) - (isnan(b) != 0) : (a > b) - (a < b);
}

static inline bool is_inexact(gpuc_dtype dtype) {
    return dtypes[dtype].kind >= KIND_FLOAT;
}

static inline bool is_complex(gpuc_dtype dtype) {
    return dtypes[dtype].kind == KIND_COMPLEX;
}

number number_load(gpuc_dtype dtype, const void *elements, int64_t position);
/* `x` must be a value of the type. */
void number_store(gpuc_dtype dtype, void *elements, int64_t position, number x);
/* As gpuc_astype does it, with one rounding. */
number number_convert(number x, gpuc_dtype from, gpuc_dtype to);

/* The low bits of `x`, as a value of an integer type. */
real wrap(gpuc_dtype dtype, wide x);
/* The greatest and the least finite value. */
real highest(gpuc_dtype dtype);
real lowest(gpuc_dtype dtype);
/* The distance from a value of this magnitude to the next larger one of a floating type. */
real ulp(gpuc_dtype dtype, real magnitude);
