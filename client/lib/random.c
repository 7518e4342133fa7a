/* Distributions, as elementwise functions of Philox. docs/random.md gives the formulas, which users
 * rely on: a change here changes what a seed gives. */
#include "client/lib/client.h"
#include "client/lib/elementwise.h"
#include "client/lib/generator.h"
#include "client/lib/lengths.h"
#include "client/lib/number.h"

#include <math.h>

/* 128 random bits for each element of an array, as two uint64. A half that is unused is not run. */
struct bits {
    gpuc_node low, high;
};

/* Takes the generator's next draw, so a builder calls it once its arguments have passed. */
static gpuc_status draw(gpuc_graph *g, gpuc_generator *generator, const gpuc_shape *shape,
                        struct bits *bits) {
    TRY(gpuc_graph_status(g));
    REQUIRE(generator);
    gpuc_shape now = shape_now(g, shape);
    TRY(shape_check(&now));
    gpuc_node positions = gpuc_reshape(g, gpuc_iota(g, length_of_all(g, shape)), *shape);
    gpuc_node element = gpuc_astype(g, positions, GPUC_UINT64);
    gpuc_node key = gpuc_astype(g, gpuc_int(g, (int64_t)generator->seed), GPUC_UINT64);
    gpuc_node number = graph_add_counter(g, generator->draws);
    bits->low = gpuc_philox_low(g, element, number, key);
    bits->high = gpuc_philox_high(g, element, number, key);
    return GPUC_OK;
}

static gpuc_status expect_kind(gpuc_dtype dtype, enum dtype_kind least, enum dtype_kind most) {
    if (!gpuc_dtype_name(dtype))
        return FAIL(GPUC_BAD_TYPE, "unknown element type %d", dtype);
    if (dtypes[dtype].kind < least || dtypes[dtype].kind > most)
        return FAIL(GPUC_BAD_TYPE, "not defined for %s", dtypes[dtype].name);
    return GPUC_OK;
}

static gpuc_status check_bound(gpuc_graph *g, gpuc_node bound, enum dtype_kind most,
                               const gpuc_shape *shape) {
    const gpuc_type *type;
    TRY(graph_peek(g, bound, &type));
    if (dtypes[type->dtype].kind > most)
        return FAIL(GPUC_BAD_TYPE, "a bound cannot be %s", dtypes[type->dtype].name);
    gpuc_broadcast_to(g, bound, *shape); /* for its check alone */
    return gpuc_graph_status(g);
}

/* A bound's value, or NaN, which no comparison objects to, if only the device will know it. */
static long double known_value(const gpuc_graph *g, gpuc_node bound) {
    const struct node *node = &g->nodes[bound.id];
    return is_number(node) ? number_real_part(node) : NAN;
}

static gpuc_node shifted_down(gpuc_graph *g, gpuc_node word, int places) {
    return gpuc_bitwise_right_shift(g, word, gpuc_int(g, places));
}

static gpuc_node scaled(gpuc_graph *g, gpuc_node x, double factor) {
    return gpuc_multiply(g, x, gpuc_float(g, factor));
}

/* ---- Uniform floats ---- */

/* In [0, 1), from as many bits as the type holds: nothing is rounded, and so nothing up to 1. */
static gpuc_node fraction(gpuc_graph *g, gpuc_node word, gpuc_dtype dtype) {
    int digits = dtypes[dtype].digits;
    gpuc_node whole = gpuc_astype(g, shifted_down(g, word, 64 - digits), working_dtype(dtype));
    return gpuc_astype(g, scaled(g, whole, ldexp(1, -digits)), dtype);
}

gpuc_node gpuc_random(gpuc_graph *g, gpuc_generator *generator, gpuc_shape shape,
                      gpuc_dtype dtype) {
    struct bits bits;
    TRY_BUILD(g, "random", expect_kind(dtype, KIND_FLOAT, KIND_FLOAT));
    TRY_BUILD(g, "random", draw(g, generator, &shape, &bits));
    return fraction(g, bits.low, dtype);
}

static bool is_known_not_finite(const gpuc_graph *g, gpuc_node bound) {
    return is_number(&g->nodes[bound.id]) && !isfinite(known_value(g, bound));
}

static gpuc_status check_uniform(gpuc_graph *g, gpuc_node low, gpuc_node high,
                                 const gpuc_shape *shape, gpuc_dtype dtype) {
    TRY(expect_kind(dtype, KIND_FLOAT, KIND_FLOAT));
    TRY(check_bound(g, low, KIND_FLOAT, shape));
    TRY(check_bound(g, high, KIND_FLOAT, shape));
    long double from = known_value(g, low), to = known_value(g, high);
    if (is_known_not_finite(g, low) || is_known_not_finite(g, high) || from > to)
        return FAIL(GPUC_INVALID, "the range from %Lg to %Lg is backwards, infinite or NaN", from,
                    to);
    return GPUC_OK;
}

gpuc_node gpuc_random_uniform(gpuc_graph *g, gpuc_generator *generator, gpuc_node low,
                              gpuc_node high, gpuc_shape shape, gpuc_dtype dtype) {
    struct bits bits;
    TRY_BUILD(g, "uniform", check_uniform(g, low, high, &shape, dtype));
    TRY_BUILD(g, "uniform", draw(g, generator, &shape, &bits));
    low = gpuc_astype(g, low, dtype);
    high = gpuc_astype(g, high, dtype);

    /* A weighted mean, because high - low may overflow. */
    gpuc_node weight = fraction(g, bits.low, working_dtype(dtype));
    gpuc_node of_low = gpuc_multiply(g, low, gpuc_subtract(g, gpuc_int(g, 1), weight));
    gpuc_node point = gpuc_add(g, of_low, gpuc_multiply(g, high, weight));
    gpuc_node x = gpuc_astype(g, point, dtype);
    /* Rounding to nearest would give `low` half its share, which shows with so few values. */
    if (dtype_is_half(dtype))
        x = gpuc_where(g, gpuc_greater(g, x, point), gpuc_nextafter(g, x, low), x);
    return gpuc_maximum(g, gpuc_minimum(g, x, gpuc_nextafter(g, high, low)), low);
}

/* ---- Integers ---- */

static gpuc_node low_half(gpuc_graph *g, gpuc_node word) {
    return gpuc_bitwise_and(g, word, gpuc_int(g, UINT32_MAX));
}

static gpuc_node plus_product(gpuc_graph *g, gpuc_node sum, gpuc_node a, gpuc_node b) {
    return gpuc_add(g, sum, gpuc_multiply(g, a, b));
}

/* The high word of a 128-bit product, by long multiplication in halves. */
static gpuc_node multiply_high(gpuc_graph *g, gpuc_node a, gpuc_node b) {
    gpuc_node a0 = low_half(g, a), a1 = shifted_down(g, a, 32);
    gpuc_node b0 = low_half(g, b), b1 = shifted_down(g, b, 32);
    gpuc_node first = plus_product(g, shifted_down(g, gpuc_multiply(g, a0, b0), 32), a1, b0);
    gpuc_node second = plus_product(g, low_half(g, first), a0, b1);
    gpuc_node carried = gpuc_add(g, shifted_down(g, first, 32), shifted_down(g, second, 32));
    return plus_product(g, carried, a1, b1);
}

/* floor(count * bits / 2^128), where a count of 0 stands for 2^64. A kernel cannot draw again until
 * it succeeds, but with 128 bits each value's probability is right to one part in 2^64. */
static gpuc_node below(gpuc_graph *g, const struct bits *bits, gpuc_node count) {
    gpuc_node from_low = multiply_high(g, bits->low, count);
    gpuc_node carry = gpuc_less(g, plus_product(g, from_low, bits->high, count), from_low);
    gpuc_node offset = gpuc_add(g, multiply_high(g, bits->high, count), carry);
    return gpuc_where(g, count, offset, bits->high);
}

static gpuc_status check_integers(gpuc_graph *g, gpuc_node low, gpuc_node high, bool endpoint,
                                  const gpuc_shape *shape, gpuc_dtype dtype) {
    TRY(expect_kind(dtype, KIND_BOOL, KIND_SIGNED));
    TRY(check_bound(g, low, KIND_SIGNED, shape));
    TRY(check_bound(g, high, KIND_SIGNED, shape));
    const long double ends[] = {known_value(g, low), known_value(g, high) - !endpoint};
    if (ends[0] > ends[1] || ends[1] < INT64_MIN)
        return FAIL(GPUC_INVALID, "the range is empty");
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (!isnan(ends[i]) && !integer_fits((int64_t)ends[i], dtype))
            return FAIL(GPUC_INVALID, "the range includes %.0Lf, which does not fit in %s", ends[i],
                        dtypes[dtype].name);
    return GPUC_OK;
}

/* A number is given its own type first: a program refuses a negative parameter for a uint64. */
static gpuc_node as_word(gpuc_graph *g, gpuc_node bound) {
    return gpuc_astype(g, gpuc_astype(g, bound, common_dtype(g, &bound, 1)), GPUC_UINT64);
}

/* In uint64, whose wrapping arithmetic serves for every integer type. */
gpuc_node gpuc_random_integers(gpuc_graph *g, gpuc_generator *generator, gpuc_node low,
                               gpuc_node high, bool endpoint, gpuc_shape shape, gpuc_dtype dtype) {
    struct bits bits;
    TRY_BUILD(g, "integers", check_integers(g, low, high, endpoint, &shape, dtype));
    TRY_BUILD(g, "integers", draw(g, generator, &shape, &bits));
    gpuc_node first = as_word(g, low);
    gpuc_node distance = gpuc_subtract(g, as_word(g, high), first);
    gpuc_node count = gpuc_add(g, distance, gpuc_int(g, endpoint));
    count = gpuc_where(g, gpuc_less(g, low, high), count, gpuc_int(g, 1));
    return gpuc_astype(g, gpuc_add(g, first, below(g, &bits, count)), dtype);
}

/* ---- Through logarithms ---- */

/* In (0, 1]. All 64 bits count near 0, where the logarithm makes the tail of a distribution. */
static gpuc_node positive_fraction(gpuc_graph *g, gpuc_node word, gpuc_dtype dtype) {
    return scaled(g, gpuc_add(g, gpuc_astype(g, word, dtype), gpuc_float(g, 0.5)), 0x1p-64);
}

/* The transform of Box and Muller. */
gpuc_node gpuc_random_normal(gpuc_graph *g, gpuc_generator *generator, gpuc_shape shape,
                             gpuc_dtype dtype) {
    struct bits bits;
    TRY_BUILD(g, "normal", expect_kind(dtype, KIND_FLOAT, KIND_COMPLEX));
    TRY_BUILD(g, "normal", draw(g, generator, &shape, &bits));
    bool is_complex = dtypes[dtype].kind == KIND_COMPLEX;
    gpuc_dtype working = working_dtype(dtypes[dtype].part);
    gpuc_node logarithm = gpuc_log(g, positive_fraction(g, bits.low, working));
    gpuc_node radius = gpuc_sqrt(g, scaled(g, logarithm, is_complex ? -1 : -2));
    gpuc_node angle = scaled(g, fraction(g, bits.high, working), 2 * M_PI);
    gpuc_node x = gpuc_multiply(g, radius, gpuc_cos(g, angle));
    if (is_complex)
        return gpuc_make_complex(g, x, gpuc_multiply(g, radius, gpuc_sin(g, angle)));
    return gpuc_astype(g, x, dtype);
}

/* Gumbel noise, always finite, so that a logit of -inf never ties with another. */
static gpuc_node gumbel(gpuc_graph *g, gpuc_node word, gpuc_dtype dtype) {
    gpuc_node below_one = gpuc_float(g, 1 - ldexp(1, -dtypes[dtype].digits));
    gpuc_node chance = gpuc_minimum(g, positive_fraction(g, word, dtype), below_one);
    gpuc_node exponential = gpuc_negative(g, gpuc_log1p(g, gpuc_negative(g, chance)));
    return gpuc_negative(g, gpuc_log(g, exponential));
}

static gpuc_status check_logits(const gpuc_type *type, int64_t axis) {
    int along;
    TRY(expect_kind(type->dtype, KIND_BOOL, KIND_FLOAT));
    TRY(shape_axis(&type->shape, axis, &along));
    if (type->shape.dims[along] == 0)
        return FAIL(GPUC_INVALID, "axis %d of shape %s has no categories", along,
                    shape_text(&type->shape).text);
    return GPUC_OK;
}

/* The largest logit after adding Gumbel noise. They are shifted first, or large ones would absorb
 * it. */
gpuc_node gpuc_random_categorical(gpuc_graph *g, gpuc_generator *generator, gpuc_node logits,
                                  int64_t axis) {
    const gpuc_type *type;
    struct bits bits;
    TRY_BUILD(g, "categorical", graph_peek(g, logits, &type));
    TRY_BUILD(g, "categorical", check_logits(type, axis));
    gpuc_shape outline = outline_of(g, logits);
    TRY_BUILD(g, "categorical", draw(g, generator, &outline, &bits));
    gpuc_dtype working = working_dtype(inexact_dtype(type->dtype));
    logits = gpuc_astype(g, logits, working);
    gpuc_node shifted = gpuc_subtract(g, logits, gpuc_max(g, logits, GPUC_AXES(axis), true));
    return gpuc_argmax(g, gpuc_add(g, shifted, gumbel(g, bits.low, working)), GPUC_AXES(axis),
                       false);
}

/* ---- Orders ---- */

gpuc_node gpuc_random_permutation(gpuc_graph *g, gpuc_generator *generator, int64_t length) {
    struct bits bits;
    TRY_BUILD(g, "permutation", draw(g, generator, &GPUC_SHAPE(length), &bits));
    return gpuc_argsort(g, bits.low, 0, false);
}
