/* Inputs: random ones, which are the same on every run, and special values. */
#include "tests/reference/array.h"

#include <xxhash.h>

static uint64_t seed_in_use, draws;

void random_seed(uint64_t seed) {
    seed_in_use = seed;
    draws = 0;
}

static uint64_t random_bits(void) {
    draws++;
    return XXH64(&draws, sizeof draws, seed_in_use);
}

int64_t random_below(int64_t limit) {
    return (int64_t)(random_bits() % (uint64_t)limit);
}

static real whole_number(gpuc_dtype dtype) {
    return dtype == GPUC_BOOL ? random_below(2) : random_below(9) - (lowest(dtype) < 0 ? 4 : 0);
}

static real noisy_number(gpuc_dtype dtype) {
    if (is_inexact(dtype))
        return ldexpl(random_bits(), -61) - 4;
    return dtype == GPUC_BOOL ? random_below(2) : wrap(dtype, random_bits());
}

static array drawn(gpuc_dtype dtype, gpuc_shape shape, real (*draw)(gpuc_dtype)) {
    int64_t size = shape_size(&shape);
    AUTO(free) number *values = calloc((size_t)size + 1, sizeof *values);
    REQUIRE(values, "out of memory");
    for (int64_t i = 0; i < size; i++) {
        real re = draw(dtype);
        values[i] = number_of(re, is_complex(dtype) ? draw(dtype) : 0);
    }
    return input(dtype, shape, values);
}

array whole_numbers(gpuc_dtype dtype, gpuc_shape shape) {
    return drawn(dtype, shape, whole_number);
}

array noise(gpuc_dtype dtype, gpuc_shape shape) {
    return drawn(dtype, shape, noisy_number);
}

static array special_integers(gpuc_dtype dtype) {
    real bits = 8 * (real)dtypes[dtype].size, top = highest(dtype), bottom = lowest(dtype);
    /* The last two lie just above a tie of bfloat16 and of float32, and show a double rounding. */
    return VECTOR(dtype, 0, 1, -1, 2, -2, 3, -7, 10, bits - 1, bits, bits + 1, 100, top, top - 1,
                  bottom, bottom + 1, 0x1.010001p30L, 0x1.000001000000001p60L);
}

static array special_reals(gpuc_dtype dtype) {
    real tiny = ulp(dtype, 0), epsilon = ulp(dtype, 1), top = highest(dtype);
    return VECTOR(dtype, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 3, -3, 0.1, 1e-4, -1e-9,
                  1 + epsilon, 1 - epsilon / 2, 0.5 - epsilon / 4, 1 / epsilon + 1, M_PI, -9, 20,
                  89, -100, 300, -720, 60000, 3e9, -1e19, 1 + 0x1p-11L + 0x1p-40L,
                  1 + 0x1p-8L + 0x1p-40L, tiny, -tiny, tiny / epsilon, top, -top, INFINITY,
                  -INFINITY, NAN);
}

static array special_complex(gpuc_dtype dtype) {
    const real parts[] = {0.0, -0.0, 1, -1, 0.5, -2.5, 1e-6, 30, 1e20, INFINITY, -INFINITY, NAN};
    enum { PARTS = COUNT_OF(parts) };
    number values[PARTS * PARTS];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = number_of(parts[i / PARTS], parts[i % PARTS]);
    return input(dtype, GPUC_SHAPE(COUNT_OF(values)), values);
}

array special_values(gpuc_dtype dtype) {
    if (is_complex(dtype))
        return special_complex(dtype);
    return is_inexact(dtype) ? special_reals(dtype) : special_integers(dtype);
}

array random_indices(gpuc_dtype dtype, gpuc_shape shape, int64_t length, int64_t margin) {
    real low = fmaxl(-length - margin, lowest(dtype));
    real high = fminl(length + margin - 1, highest(dtype));
    int64_t size = shape_size(&shape);
    number *values = TEST_NEW(number, size);
    for (int64_t i = 0; i < size; i++)
        values[i] = low + random_below((int64_t)(high - low) + 1);
    return input(dtype, shape, values);
}

const gpuc_dtype telling_types[GPUC_DTYPE_COUNT] = {
    GPUC_FLOAT16, GPUC_INT8,  GPUC_COMPLEX128, GPUC_BOOL,     GPUC_UINT64,
    GPUC_FLOAT32, GPUC_UINT8, GPUC_INT16,      GPUC_UINT16,   GPUC_INT32,
    GPUC_UINT32,  GPUC_INT64, GPUC_FLOAT64,    GPUC_BFLOAT16, GPUC_COMPLEX64,
};

int telling_type_count(void) {
    return is_thorough() ? GPUC_DTYPE_COUNT : 4;
}
