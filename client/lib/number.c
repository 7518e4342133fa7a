#include "client/lib/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data goes on the wire as it is");

gpuc_node gpuc_bool(gpuc_graph *g, bool value) {
    return graph_add_scalar(g, GPUC_BOOL, (union scalar){.integers = {value}}, true);
}

gpuc_node gpuc_int(gpuc_graph *g, int64_t value) {
    return graph_add_scalar(g, GPUC_INT64, (union scalar){.integers = {value}}, true);
}

gpuc_node gpuc_float(gpuc_graph *g, double value) {
    return graph_add_scalar(g, GPUC_FLOAT64, (union scalar){.float64 = {value}}, true);
}

gpuc_node gpuc_complex(gpuc_graph *g, double real, double imag) {
    return graph_add_scalar(g, GPUC_COMPLEX128, (union scalar){.float64 = {real, imag}}, true);
}

/* Python's bool, int, float and complex, in rising order. */
static enum dtype_kind python_kind(gpuc_dtype dtype) {
    return is_integer(dtype) ? KIND_SIGNED : dtypes[dtype].kind;
}

gpuc_dtype number_promote(gpuc_dtype array, gpuc_dtype weak) {
    if (python_kind(weak) <= python_kind(array))
        return array;
    if (dtypes[array].kind == KIND_FLOAT)
        return dtype_promote(array, GPUC_COMPLEX64);
    return weak;
}

long double number_real_part(const struct node *number) {
    if (dtypes[number->type->dtype].kind < KIND_FLOAT)
        return (long double)number->value.integers[0];
    return number->value.float64[0];
}

bool number_equals(const struct node *node, int value) {
    return is_number(node) && node->type->dtype != GPUC_COMPLEX128 &&
           number_real_part(node) == value;
}

bool integer_fits(int64_t value, gpuc_dtype dtype) {
    if (value < 0 && dtypes[dtype].kind != KIND_SIGNED)
        return false;
    return dtypes[dtype].digits >= 63 || (value < 0 ? ~value : value) >> dtypes[dtype].digits == 0;
}

bool number_fits(const struct node *node, gpuc_dtype dtype) {
    return !is_number(node) || node->type->dtype != GPUC_INT64 || !is_integer(dtype) ||
           integer_fits(node->value.integers[0], dtype);
}

gpuc_status number_check_fit(const struct node *node, gpuc_dtype dtype) {
    if (!number_fits(node, dtype))
        return FAIL(GPUC_INVALID, "the integer %" PRId64 " does not fit in %s",
                    node->value.integers[0], dtypes[dtype].name);
    return GPUC_OK;
}

/* Truncates, and sets the last bit if anything was lost. Rounding this to a narrower float gives
 * the same as rounding `exact` to it, which rounding twice to nearest does not. */
static float round_to_odd(long double exact) {
    float nearest = (float)exact;
    if (nearest == exact || isnan(nearest))
        return nearest;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits = (bits - (fabsl(nearest) > fabsl(exact))) | 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

union scalar number_convert(const struct node *number, gpuc_dtype dtype) {
    long double real = number_real_part(number);
    double imag = number->type->dtype == GPUC_COMPLEX128 ? number->value.float64[1] : 0;
    union scalar converted = {0};
    if (dtype == GPUC_BOOL) {
        converted.integers[0] = real != 0 || imag != 0;
    } else if (is_integer(dtype)) {
        memcpy(&converted, &number->value, dtypes[dtype].size);
    } else if (dtype_is_half(dtype)) {
        converted.float32[0] = round_to_odd(real);
    } else if (dtypes[dtype].part == GPUC_FLOAT32) {
        converted.float32[0] = (float)real;
        converted.float32[1] = (float)imag;
    } else {
        converted.float64[0] = (double)real;
        converted.float64[1] = imag;
    }
    return converted;
}

gpuc_node gpuc_astype(gpuc_graph *g, gpuc_node x, gpuc_dtype dtype) {
    TRY_BUILD(g, "astype", graph_check(g, x));
    const struct node *node = &g->nodes[x.id];
    gpuc_dtype from = node->type->dtype;
    if (from == dtype && !node->weak)
        return x;
    if (is_number(node) && gpuc_dtype_name(dtype) &&
        (dtype == GPUC_BOOL || python_kind(from) <= python_kind(dtype))) {
        if (!dtype_is_half(dtype))
            return graph_add_scalar(g, dtype, number_convert(node, dtype), false);
        x = graph_add_scalar(g, GPUC_FLOAT32, number_convert(node, dtype), false);
    }
    return graph_add(g, &(struct node_spec){.op = OP_astype, .operands = {x}, .dtype = dtype});
}
