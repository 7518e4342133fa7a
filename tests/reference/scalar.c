#include "tests/reference/scalar.h"

#include "tests/support/assert.h"

/* Complex results are judged against their magnitude, not part by part. */
#define COMPLEX_ULPS 8

static real sigmoid(real a) {
    return 1 / (1 + expl(-a));
}

static real gelu(real a) {
    return a * erfcl(-a / sqrtl(2)) / 2;
}

static real logaddexp(real a, real b) {
    if (a == b)
        return a + logl(2);
    return isunordered(a, b) ? NAN : fmaxl(a, b) + log1pl(expl(-fabsl(a - b)));
}

static real floored_remainder(real a, real b) {
    real rest = fmodl(a, b);
    if (rest == 0)
        return copysignl(0, b);
    return (rest < 0) != (b < 0) ? (double)rest + (double)b : rest;
}

/* The floor of the exact quotient, as in NumPy: 1 // 0.1 is 9. */
static real floored_quotient(real a, real b) {
    real rest = fmodl(a, b);
    if (isnan(rest))
        return a / b;
    return copysignl(roundl((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0)), a / b);
}

static real scaled(real a, real b) {
    const real beyond_every_double = 5000;
    return isnan(b) ? b : ldexpl(a, (int)copysignl(fminl(fabsl(b), beyond_every_double), b));
}

static number complex_expm1(number a) {
    return cabsl(a) < 1 ? 2 * cexpl(a / 2) * csinhl(a / 2) : cexpl(a) - 1;
}

static number complex_log1p(number a) {
    long double complex sum = a;
    __real__ sum += 1; /* For `1 + a`, clang would add 0 to an imaginary part of -0. */
    return cabsl(a) < 0.5 ? 2 * catanhl(a / (2 + a)) : clogl(sum);
}

static number complex_log2(number a) {
    return clogl(a) / logl(2);
}

/* The bounds are those that OpenCL sets for its library, which CUDA's and glibc's also meet. */
static const struct function {
    int ulps;
    real (*unary)(real);
    number (*of_complex)(number);
    real (*binary)(real, real);
} functions[OP_LIMIT] = {
    [OP_floor_divide] = {2, .binary = floored_quotient},
    [OP_remainder] = {0, .binary = floored_remainder},
    [OP_fmod] = {0, .binary = fmodl},
    [OP_pow] = {16, .binary = powl},
    [OP_hypot] = {4, .binary = hypotl},
    [OP_copysign] = {0, .binary = copysignl},
    [OP_ldexp] = {0, .binary = scaled},
    [OP_logaddexp] = {6, .binary = logaddexp},
    [OP_atan2] = {6, .binary = atan2l},
    [OP_abs] = {0, fabsl},
    [OP_logb] = {0, logbl},
    [OP_floor] = {0, floorl},
    [OP_ceil] = {0, ceill},
    [OP_trunc] = {0, truncl},
    [OP_round] = {0, rintl},
    [OP_round_away] = {0, roundl},
    [OP_sqrt] = {0, .of_complex = csqrtl},
    [OP_exp] = {3, expl, cexpl},
    [OP_expm1] = {3, expm1l, complex_expm1},
    [OP_log] = {3, logl, clogl},
    [OP_log1p] = {2, log1pl, complex_log1p},
    [OP_log2] = {3, log2l, complex_log2},
    [OP_log10] = {3, log10l, clog10l},
    [OP_sin] = {4, sinl, csinl},
    [OP_cos] = {4, cosl, ccosl},
    [OP_tan] = {5, tanl, ctanl},
    [OP_asin] = {4, asinl, casinl},
    [OP_acos] = {4, acosl, cacosl},
    [OP_atan] = {5, atanl, catanl},
    [OP_sinh] = {4, sinhl, csinhl},
    [OP_cosh] = {4, coshl, ccoshl},
    [OP_tanh] = {5, tanhl, ctanhl},
    [OP_asinh] = {4, asinhl, casinhl},
    [OP_acosh] = {4, acoshl, cacoshl},
    [OP_atanh] = {5, atanhl, catanhl},
    [OP_erf] = {16, erfl},
    [OP_sigmoid] = {6, sigmoid},
    [OP_gelu] = {20, gelu},
    [OP_angle] = {.ulps = 6},
};

static _Noreturn void no_reference(enum op op, gpuc_dtype dtype) {
    REQUIRE(false, "%s has no reference for %s", ops[op].name, dtypes[dtype].name);
    abort();
}

/* The ops that mean the same for every kind of number, and need no rounding. */
static number of_any(enum op op, gpuc_dtype dtype, number a, number b) {
    real x = creall(a), y = creall(b);
    switch (op) {
    case OP_positive:
        return a;
    case OP_real:
        return x;
    case OP_imag:
        return cimagl(a);
    case OP_conj:
        return conjl(a);
    case OP_maximum:
        return isnan(x) || x > y ? x : y;
    case OP_minimum:
        return isnan(x) || x < y ? x : y;
    case OP_relu:
        return x < 0 ? 0 : x;
    case OP_sign:
        return a == 0 ? 0 : is_complex(dtype) || isnan(x) ? a / cabsl(a) : copysignl(1, x);
    case OP_equal:
        return a == b;
    case OP_not_equal:
    case OP_logical_xor:
        return a != b;
    case OP_less:
        return x < y;
    case OP_less_equal:
        return x <= y;
    case OP_greater:
        return x > y;
    case OP_greater_equal:
        return x >= y;
    case OP_isnan:
        return is_nan(a);
    case OP_isinf:
        return isinf(x) || isinf(cimagl(a));
    case OP_isfinite:
        return is_finite(a);
    case OP_logical_and:
        return a != 0 && b != 0;
    case OP_logical_or:
        return a != 0 || b != 0;
    case OP_logical_not:
        return a == 0;
    case OP_angle:
        return cargl(a);
    default:
        no_reference(op, dtype);
    }
}

/* Modulo 2^64. */
static wide product(wide a, wide b) {
    uint64_t low_bits = (uint64_t)a * (uint64_t)b;
    return low_bits;
}

static wide power(wide a, wide b) {
    return b <= 0 ? 1 : product(power(product(a, a), b / 2), b % 2 ? a : 1);
}

static wide of_integers(enum op op, gpuc_dtype dtype, wide a, wide b) {
    bool shifts = b >= 0 && b < 8 * (wide)dtypes[dtype].size;
    wide modulo = b ? (a % b + b) % b : 0;
    switch (op) {
    case OP_add:
        return a + b;
    case OP_subtract:
        return a - b;
    case OP_multiply:
        return product(a, b);
    case OP_square:
        return product(a, a);
    case OP_floor_divide:
        return b ? (a - modulo) / b : 0;
    case OP_remainder:
        return modulo;
    case OP_fmod:
        return b ? a % b : 0;
    case OP_pow:
        return power(a, b);
    case OP_negative:
        return -a;
    case OP_abs:
        return a < 0 ? -a : a;
    case OP_floor:
    case OP_ceil:
    case OP_trunc:
    case OP_round:
    case OP_round_away:
        return a;
    case OP_bitwise_and:
        return a & b;
    case OP_bitwise_or:
        return a | b;
    case OP_bitwise_xor:
        return a ^ b;
    case OP_bitwise_invert:
        return dtype == GPUC_BOOL ? !a : ~a;
    case OP_bitwise_left_shift:
        return shifts ? product(a, (wide)1 << b) : 0;
    case OP_bitwise_right_shift:
        return shifts ? a >> b : -(a < 0);
    default:
        return (wide)creall(of_any(op, dtype, (real)a, (real)b));
    }
}

static real next_after(gpuc_dtype dtype, real a, real b) {
    if (isunordered(a, b) || a == b)
        return isnan(a) ? a : b;
    if (isinf(a))
        return copysignl(highest(dtype), a);
    real next = a + copysignl(ulp(dtype, nextafterl(a, b)), b - a);
    return next == 0 ? copysignl(0, a) : next;
}

/* Arithmetic is done in double: rounding that again to a narrower type changes nothing, but
 * rounding a long double result to double sometimes does. */
static number of_reals(enum op op, gpuc_dtype dtype, double a, double b) {
    if (functions[op].unary)
        return functions[op].unary(a);
    if (functions[op].binary)
        return functions[op].binary(a, b);
    switch (op) {
    case OP_add:
        return a + b;
    case OP_subtract:
        return a - b;
    case OP_multiply:
        return a * b;
    case OP_divide:
        return a / b;
    case OP_negative:
        return -a;
    case OP_square:
        return a * a;
    case OP_reciprocal:
        return 1 / a;
    case OP_sqrt:
        return sqrt(a);
    case OP_nextafter:
        return next_after(dtype, a, b);
    case OP_signbit:
        return signbit(a) != 0;
    case OP_make_complex:
        return number_of(a, b);
    default:
        return of_any(op, dtype, a, b);
    }
}

static number of_complex(enum op op, gpuc_dtype dtype, number a, number b) {
    if (functions[op].of_complex)
        return functions[op].of_complex(a);
    switch (op) {
    case OP_add:
        return (double complex)a + (double complex)b;
    case OP_subtract:
        return (double complex)a - (double complex)b;
    case OP_multiply:
        return a * b;
    case OP_divide:
        return a / b;
    case OP_pow:
        return b == 0 ? 1 : cpowl(a, b);
    case OP_negative:
        return -a;
    case OP_square:
        return a * a;
    case OP_reciprocal:
        return 1 / a;
    case OP_abs:
        return cabsl(a);
    case OP_round:
        return number_of(rintl(creall(a)), rintl(cimagl(a)));
    default:
        return of_any(op, dtype, a, b);
    }
}

static bool is_complex_arithmetic(enum op op, gpuc_dtype dtype) {
    return is_complex(dtype) && (op == OP_multiply || op == OP_divide || op == OP_pow ||
                                 op == OP_square || op == OP_reciprocal || op == OP_sign);
}

/* Where the Array API standard leaves the result to the implementation. */
static bool is_unspecified(enum op op, gpuc_dtype dtype, number a, number b, number rounded) {
    if (is_complex_arithmetic(op, dtype))
        return !is_finite(a) || !is_finite(b) || !is_finite(rounded) || (op == OP_pow && a == 0);
    if (op == OP_floor_divide)
        return isinf(creall(a)) || isinf(creall(b));
    return op == OP_pow && !is_inexact(dtype) && creall(b) < 0;
}

/* The magnitude in whose ulps the error is counted: more than the result's where the usual formula
 * magnifies the rounding of an intermediate value. */
static real error_scale(enum op op, gpuc_dtype dtype, number a, number b, real magnitude) {
    if (op == OP_logaddexp)
        return fmaxl(magnitude, fabsl(fmaxl(creall(a), creall(b))));
    if (op == OP_gelu && creall(a) < -1)
        return magnitude * creall(a * a);
    if (op == OP_pow && is_complex(dtype))
        return magnitude * (1 + cabsl(b * clogl(a)));
    return magnitude;
}

static real tolerance(enum op op, gpuc_dtype dtype, number a, number b, number result) {
    int ulps = functions[op].ulps;
    if (is_complex(dtype) &&
        (functions[op].of_complex || is_complex_arithmetic(op, dtype) || op == OP_abs))
        ulps = (int)max64(ulps, COMPLEX_ULPS);
    if (dtype_is_half(dtype))
        ulps = ulps > 0; /* computed in float32, and rounded */
    real magnitude = fmaxl(isfinite(creall(result)) ? fabsl(creall(result)) : 0,
                           isfinite(cimagl(result)) ? fabsl(cimagl(result)) : 0);
    bool whole_quotient = op == OP_floor_divide && ulp(dtype, magnitude) < 0.25;
    if (!ulps || whole_quotient || (!is_complex(dtype) && !is_finite(result)))
        return 0;
    return ulps * ulp(dtype, error_scale(op, dtype, a, b, magnitude));
}

struct element scalar_apply(enum op op, gpuc_dtype dtype, number a, number b) {
    gpuc_dtype result_dtype = op_result_dtype(op, dtype);
    struct element result = {
        .unsigned_zero = op == OP_maximum || op == OP_minimum || op == OP_relu || op == OP_sign,
    };
    if (is_inexact(dtype)) {
        number exact = is_complex(dtype) ? of_complex(op, dtype, a, b)
                                         : of_reals(op, dtype, (double)a, (double)b);
        result.value = number_convert(exact, dtype, result_dtype);
        result.tolerance = tolerance(op, dtype, a, b, result.value);
    } else {
        result.value = wrap(result_dtype, of_integers(op, dtype, (wide)creall(a), (wide)creall(b)));
    }
    if (is_unspecified(op, dtype, a, b, result.value))
        result.tolerance = INFINITY;
    return result;
}

uint64_t scalar_philox(enum op op, uint64_t counter_low, uint64_t counter_high, uint64_t key) {
    static const uint64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
    static const uint32_t key_steps[] = {0x9E3779B9, 0xBB67AE85};
    /* Each round makes a pair of words from one word of that pair and one of the other. */
    uint64_t pairs[] = {counter_low, counter_high};
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t before[] = {pairs[0], pairs[1]};
        for (int i = 0; i < 2; i++) {
            uint32_t round_key = (uint32_t)(key >> 32 * i) + round * key_steps[i];
            uint64_t mixed = multipliers[1 - i] * (uint32_t)before[1 - i];
            pairs[i] = mixed << 32 | ((mixed ^ before[i]) >> 32 ^ round_key);
        }
    }
    return pairs[op == OP_philox_high];
}
