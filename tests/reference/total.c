#include "tests/reference/total.h"

static gpuc_dtype accumulator(gpuc_dtype dtype) {
    return dtype_is_half(dtype) ? GPUC_FLOAT32 : dtype;
}

struct element estimate(gpuc_dtype dtype, number exact, real ulps, real scale) {
    struct element result = {number_convert(exact, dtype, dtype), .unsigned_zero = true};
    if (ulps > 0 && is_finite(exact))
        result.tolerance = ulps * ulp(accumulator(dtype), scale) + ulp(dtype, cabsl(exact));
    return result;
}

struct total total_of_nothing(enum op op, gpuc_dtype dtype) {
    return (struct total){op, dtype, .value = op == OP_multiply || op == OP_logical_and};
}

void total_include(struct total *total, number term) {
    total->count++;
    if (!is_inexact(total->dtype)) {
        total->value = scalar_apply(total->op, total->dtype, total->value, term).value;
    } else if (total->op == OP_multiply) {
        total->value =
            is_complex(total->dtype) ? total->value * term : creall(total->value) * creall(term);
    } else {
        total->value += term;
        total->magnitude += fabsl(creall(term)) + fabsl(cimagl(term));
        total->has_fractions |= term != number_of(rintl(creall(term)), rintl(cimagl(term)));
    }
}

struct element total_element(const struct total *total) {
    gpuc_dtype dtype = total->dtype;
    if (!is_inexact(dtype))
        return (struct element){.value = total->value};
    if (total->op == OP_multiply)
        return estimate(dtype, total->value, 2 * (real)total->count, cabsl(total->value));
    bool exact_in_any_order =
        !total->has_fractions && ulp(accumulator(dtype), total->magnitude) <= 1;
    return estimate(dtype, total->value, exact_in_any_order ? 0 : SUM_ULPS, total->magnitude);
}
