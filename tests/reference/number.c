#include "tests/reference/number.h"

#include <string.h>

#define HALF_SIGN 0x8000

static int bits_of(gpuc_dtype dtype) {
    return 8 * (int)dtypes[dtypes[dtype].part].size;
}

/* Of a floating type: the exponent of its largest values, which is also its bias. */
static int max_exponent(gpuc_dtype dtype) {
    return (1 << (bits_of(dtype) - dtypes[dtype].digits - 1)) - 1;
}

real highest(gpuc_dtype dtype) {
    real all_ones = UINT64_MAX >> (64 - dtypes[dtype].digits);
    return is_inexact(dtype) ? ldexpl(all_ones, max_exponent(dtype) + 1 - dtypes[dtype].digits)
                             : all_ones;
}

real lowest(gpuc_dtype dtype) {
    if (is_inexact(dtype))
        return -highest(dtype);
    return dtypes[dtype].kind == KIND_SIGNED ? -highest(dtype) - 1 : 0;
}

real ulp(gpuc_dtype dtype, real magnitude) {
    real exponent = fmaxl(logbl(magnitude), 1 - max_exponent(dtype));
    return isinf(exponent) ? INFINITY : ldexpl(1, (int)exponent + 1 - dtypes[dtype].digits);
}

real wrap(gpuc_dtype dtype, wide x) {
    if (dtype == GPUC_BOOL)
        return x != 0;
    wide modulus = (wide)1 << bits_of(dtype);
    real low = (real)(x & (modulus - 1));
    return low > highest(dtype) ? low - (real)modulus : low;
}

static real round_to(gpuc_dtype dtype, real x) {
    if (!dtype_is_half(dtype))
        return dtypes[dtype].part == GPUC_FLOAT32 ? (float)x : (double)x;
    if (!isfinite(x) || x == 0)
        return x;
    real rounded = rintl(x / ulp(dtype, x)) * ulp(dtype, x);
    return fabsl(rounded) > highest(dtype) ? copysignl(INFINITY, x) : rounded;
}

number number_convert(number x, gpuc_dtype from, gpuc_dtype to) {
    real re = creall(x);
    if (to == GPUC_BOOL)
        return x != 0;
    if (is_inexact(to))
        return number_of(round_to(to, re), is_complex(to) ? round_to(to, cimagl(x)) : 0);
    if (is_inexact(from))
        re = isnan(re) ? 0 : fminl(fmaxl(re, lowest(to)), highest(to));
    return wrap(to, (wide)re);
}

static real half_decode(gpuc_dtype dtype, unsigned bits) {
    int one = 1 << (dtypes[dtype].digits - 1), bias = max_exponent(dtype);
    int exponent = (int)(bits & ~HALF_SIGN) / one, fraction = (int)bits % one;
    real magnitude = exponent == 0          ? fraction * ulp(dtype, 0)
                     : exponent <= 2 * bias ? ldexpl(1 + (real)fraction / one, exponent - bias)
                     : fraction             ? NAN
                                            : INFINITY;
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

/* Magnitudes rise with their bits, and NaNs come last, so the bits can be found by bisection. */
static uint16_t half_encode(gpuc_dtype dtype, real x) {
    unsigned bits = 0;
    for (unsigned bit = HALF_SIGN / 2; bit; bit /= 2)
        if (isnan(x) || half_decode(dtype, bits | bit) <= fabsl(x))
            bits |= bit;
    return (uint16_t)(signbit(x) ? bits | HALF_SIGN : bits);
}

/* Elements are little-endian, as on the wire. */
union element_bytes {
    uint64_t bits;
    float f32;
    double f64;
};

static real real_load(gpuc_dtype dtype, const char *elements, int64_t position) {
    union element_bytes bytes = {0};
    memcpy(&bytes, elements + position * dtypes[dtype].size, dtypes[dtype].size);
    if (dtype_is_half(dtype))
        return half_decode(dtype, (unsigned)bytes.bits);
    if (is_inexact(dtype))
        return dtype == GPUC_FLOAT32 ? bytes.f32 : bytes.f64;
    return dtype == GPUC_BOOL ? bytes.bits : wrap(dtype, bytes.bits); /* a bool of 2 must show */
}

static void real_store(gpuc_dtype dtype, char *elements, int64_t position, real x) {
    union element_bytes bytes;
    if (dtype == GPUC_FLOAT32)
        bytes.f32 = (float)x;
    else if (dtype == GPUC_FLOAT64)
        bytes.f64 = (double)x;
    else
        bytes.bits = dtype_is_half(dtype) ? half_encode(dtype, x) : (uint64_t)(wide)x;
    memcpy(elements + position * dtypes[dtype].size, &bytes, dtypes[dtype].size);
}

number number_load(gpuc_dtype dtype, const void *elements, int64_t position) {
    if (!is_complex(dtype))
        return real_load(dtype, elements, position);
    return number_of(real_load(dtypes[dtype].part, elements, 2 * position),
                     real_load(dtypes[dtype].part, elements, 2 * position + 1));
}

void number_store(gpuc_dtype dtype, void *elements, int64_t position, number x) {
    if (is_complex(dtype)) {
        real_store(dtypes[dtype].part, elements, 2 * position, creall(x));
        real_store(dtypes[dtype].part, elements, 2 * position + 1, cimagl(x));
    } else {
        real_store(dtype, elements, position, creall(x));
    }
}
