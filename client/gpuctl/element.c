#include "client/gpuctl/element.h"

#include "client/gpuctl/memory.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* The limits of a real floating type, as in float.h. */
static const struct float_format {
    int mantissa_bits, min_exponent;
    int safe_digits; /* a decimal this long survives a trip through a normal number */
} float_formats[GPUC_DTYPE_COUNT] = {
    [GPUC_FLOAT16] = {11, -13, 3},
    [GPUC_BFLOAT16] = {8, FLT_MIN_EXP, 2},
    [GPUC_FLOAT32] = {FLT_MANT_DIG, FLT_MIN_EXP, FLT_DIG},
    [GPUC_FLOAT64] = {DBL_MANT_DIG, DBL_MIN_EXP, DBL_DIG},
};

bool dtype_find(const char *name, gpuc_dtype *dtype) {
    static const char *const python_names[GPUC_DTYPE_COUNT] = {
        [GPUC_INT64] = "int", [GPUC_FLOAT64] = "float", [GPUC_COMPLEX128] = "complex"};
    for (*dtype = 0; *dtype < GPUC_DTYPE_COUNT; ++*dtype)
        if (strcmp(name, gpuc_dtype_name(*dtype)) == 0 ||
            (python_names[*dtype] && strcmp(name, python_names[*dtype]) == 0))
            return true;
    return false;
}

char dtype_kind(gpuc_dtype dtype) {
    if (dtype == GPUC_BFLOAT16)
        return 'f';
    return gpuc_dtype_name(dtype)[0];
}

static double float16_value(uint16_t bits) {
    int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    double magnitude;
    if (exponent == 0x1f)
        magnitude = fraction ? NAN : INFINITY;
    else
        magnitude = exponent ? ldexp(0x400 | fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

static float bfloat16_value(uint16_t bits) {
    union {
        uint32_t bits;
        float value;
    } wide = {(uint32_t)bits << 16};
    return wide.value;
}

double element_real(gpuc_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case GPUC_FLOAT16:
        return float16_value(((const uint16_t *)data)[index]);
    case GPUC_BFLOAT16:
        return bfloat16_value(((const uint16_t *)data)[index]);
    case GPUC_FLOAT32:
        return ((const float *)data)[index];
    default:
        return ((const double *)data)[index];
    }
}

static uint64_t element_bits(size_t size, const void *data, int64_t index) {
    switch (size) {
    case 1:
        return ((const uint8_t *)data)[index];
    case 2:
        return ((const uint16_t *)data)[index];
    case 4:
        return ((const uint32_t *)data)[index];
    default:
        return ((const uint64_t *)data)[index];
    }
}

/* The value of `dtype` that is nearest to a decimal. */
static double read_back(const char *decimal, gpuc_dtype dtype) {
    if (dtype == GPUC_FLOAT32)
        return strtof(decimal, NULL);
    double value = strtod(decimal, NULL);
    if (dtype == GPUC_FLOAT64)
        return value;
    const struct float_format *format = &float_formats[dtype];
    int exponent;
    frexp(value, &exponent);
    int last_place = (int)max64(exponent, format->min_exponent) - format->mantissa_bits;
    return ldexp(rint(ldexp(value, -last_place)), last_place);
}

/* The shortest "d.ddde+dd" that reads back as `magnitude`, perhaps padded with zeros. */
static void shortest_decimal(double magnitude, gpuc_dtype dtype, char *decimal, size_t size) {
    const struct float_format *format = &float_formats[dtype];
    int exponent;
    bool is_power_of_two = frexp(magnitude, &exponent) == 0.5;
    for (int digits = exponent < format->min_exponent ? 1 : format->safe_digits;; digits++) {
        snprintf(decimal, size, "%#.*e", digits - 1, magnitude);
        if (read_back(decimal, dtype) == magnitude)
            return;
        /* The gap above a power of two is twice the gap below, so the decimal above may read
         * back although the nearer one below does not. */
        if (is_power_of_two) {
            fesetround(FE_UPWARD);
            snprintf(decimal, size, "%#.*e", digits - 1, magnitude);
            fesetround(FE_TONEAREST);
            if (read_back(decimal, dtype) == magnitude)
                return;
        }
    }
}

/* Writes a finite magnitude and returns the end of the text. */
static char *put_magnitude(char *out, double magnitude, gpuc_dtype dtype) {
    char decimal[32];
    shortest_decimal(magnitude, dtype, decimal, sizeof decimal);
    const char *suffix = strchr(decimal, 'e');
    long exponent = strtol(suffix + 1, NULL, 10);
    decimal[1] = decimal[0]; /* over the point, which joins the digits */
    const char *digits = decimal + 1;
    long count = suffix - digits;
    while (count > 1 && digits[count - 1] == '0')
        count--;

    bool is_scientific = exponent < -4 || exponent >= 16;
    long units = is_scientific ? 0 : exponent; /* the position of the digit before the point */
    long end = is_scientific ? count : max64(count, units + 2);
    for (long i = min64(units, 0); i < end; i++) {
        if (i == units + 1)
            *out++ = '.';
        *out++ = (char)(i >= 0 && i < count ? digits[i] : '0');
    }
    return stpcpy(out, is_scientific ? suffix : "");
}

static char *put_real(char *out, double value, gpuc_dtype dtype, const char *plus,
                      const struct notation *notation) {
    out = stpcpy(out, signbit(value) && !isnan(value) ? "-" : plus);
    if (isfinite(value))
        return put_magnitude(out, fabs(value), dtype);
    return stpcpy(out, isnan(value) ? notation->nan : notation->infinity);
}

struct element_text element_text(gpuc_dtype dtype, const void *data, int64_t index,
                                 const struct notation *notation) {
    struct element_text out = {.is_json = true};
    size_t size = gpuc_dtype_size(dtype);
    switch (dtype_kind(dtype)) {
    case 'b':
        stpcpy(out.text, notation->truth[element_bits(size, data, index) != 0]);
        break;
    case 'u':
        snprintf(out.text, sizeof out.text, "%" PRIu64, element_bits(size, data, index));
        break;
    case 'i': {
        size_t unused_bits = 64 - 8 * size;
        int64_t value = (int64_t)(element_bits(size, data, index) << unused_bits) >> unused_bits;
        snprintf(out.text, sizeof out.text, "%" PRId64, value);
        break;
    }
    case 'f': {
        double value = element_real(dtype, data, index);
        put_real(out.text, value, dtype, "", notation);
        out.is_json = isfinite(value);
        break;
    }
    default: {
        gpuc_dtype part = dtype == GPUC_COMPLEX64 ? GPUC_FLOAT32 : GPUC_FLOAT64;
        char *end = put_real(out.text, element_real(part, data, 2 * index), part, "", notation);
        stpcpy(put_real(end, element_real(part, data, 2 * index + 1), part, "+", notation), "j");
        out.is_json = false;
    }
    }
    return out;
}

const char *shape_text(const gpuc_shape *shape) {
    const char *lengths = "";
    for (int axis = 0; axis < shape->rank; axis++)
        lengths = format_text("%s%s%" PRId64, lengths, axis ? ", " : "", shape->dims[axis]);
    return format_text("(%s%s)", lengths, shape->rank == 1 ? "," : "");
}
