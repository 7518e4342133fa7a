/* The rows of arithmetic, statistics, sorting and random numbers, and their adapters. */
#include "client/lib/call.h"
#include "client/lib/elementwise.h"
#include "client/lib/reduce.h"

/* ---- Elementwise ---- */

static gpuc_node call_elementwise(const struct call *c) {
    gpuc_node operands[OP_MAX_ARITY] = {0};
    for (int i = 0; i < c->count; i++)
        operands[i] = arg_node(c, i);
    return elementwise(c->g, c->function->op, operands);
}

static gpuc_node call_clip(const struct call *c) {
    gpuc_node x = arg_node(c, 0);
    if (!arg_is_none(c, 1))
        x = gpuc_maximum(c->g, x, arg_node(c, 1));
    return arg_is_none(c, 2) ? x : gpuc_minimum(c->g, x, arg_node(c, 2));
}

ADAPTER(call_astype, gpuc_astype(g, arg_node(c, 0), arg_dtype(c, 1, GPUC_FLOAT64)))

/* ---- Over axes ---- */

static gpuc_node call_reduction(const struct call *c) {
    gpuc_axes axes = arg_axes(c, 1);
    return reduce(c->g, c->function->op, arg_node(c, 0), &axes, arg_bool(c, 2));
}

/* The dtype applies to the elements, and again to the total, for which integers were widened. */
static gpuc_node call_total(const struct call *c) {
    gpuc_node x = as_asked(c, arg_node(c, 0), 2);
    gpuc_axes axes = arg_axes(c, 1);
    return as_asked(c, reduce(c->g, c->function->op, x, &axes, arg_bool(c, 3)), 2);
}

/* NumPy's name for the correction is ddof. */
static double correction(const struct call *c) {
    if (arg_is_none(c, 4))
        return arg_float(c, 2);
    if (arg_float(c, 2) != 0)
        call_fail(c, GPUC_INVALID, "takes 'correction' or 'ddof', not both");
    return arg_float(c, 4);
}

ADAPTER(call_mean, gpuc_mean(g, arg_node(c, 0), arg_axes(c, 1), arg_bool(c, 2)))
ADAPTER(call_var, gpuc_var(g, arg_node(c, 0), arg_axes(c, 1), correction(c), arg_bool(c, 3)))
ADAPTER(call_std, gpuc_std(g, arg_node(c, 0), arg_axes(c, 1), correction(c), arg_bool(c, 3)))
ADAPTER(call_softmax, gpuc_softmax(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_log_softmax, gpuc_log_softmax(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_logsumexp, gpuc_logsumexp(g, arg_node(c, 0), arg_axes(c, 1), arg_bool(c, 2)))
ADAPTER(call_matmul, gpuc_matmul(g, arg_node(c, 0), arg_node(c, 1)))

/* ---- The table ---- */

#define OP_ROW(name, signature, adapter, code, summary)                                            \
    {.listed = {name, signature, summary, GPUC_NEW_ARRAY}, .build = (adapter), .op = (code)},

#define OPERANDS_1 "a"
#define OPERANDS_2 "a, b"
#define OPERANDS_3 "a, b, c"
#define OVER_AXES "x, axis=None, keepdims=False"
#define MOMENT "x, axis=None, correction=0, keepdims=False, ddof=None"

/* A reduction's signature and adapter, by the `result` of its row in the op table. */
#define REDUCTION_SAME OVER_AXES, call_reduction
#define REDUCTION_INDEX OVER_AXES, call_reduction
#define REDUCTION_TOTAL "x, axis=None, dtype=None, keepdims=False", call_total
#define EXPANDED_OP_ROW(...) OP_ROW(__VA_ARGS__)

#define NUMPY_NAME(name, arity, op)                                                                \
    OP_ROW(#name, OPERANDS_##arity, call_elementwise, OP_##op, "NumPy's name for " #op ".")

/* clang-format off */
static const struct function functions[] = {
#define GPUC_ELEMENTWISE(number, name, arity, types, result, summary)                              \
    OP_ROW(#name, OPERANDS_##arity, call_elementwise, number, summary)
#define GPUC_REDUCTION(number, name, types, result, summary)                                       \
    EXPANDED_OP_ROW(#name, REDUCTION_##result, number, summary)
#include "proto/gpuc_ops.def"

    ROW(astype,           "x, dtype",              call_astype,           "The elements converted to another type.")
    ROW(clip,             "x, min=None, max=None", call_clip,             "x limited to a range.")

    ROW(matmul,           "a, b",                  call_matmul,           "The matrix product, a @ b.")
    ROW(mean,             OVER_AXES,               call_mean,             "The arithmetic mean.")
    ROW(var,              MOMENT,                  call_var,              "The variance, dividing by the count less the correction.")
    ROW(std,              MOMENT,                  call_std,              "The square root of the variance.")
    ROW(softmax,          "x, axis=-1",            call_softmax,          "exp(x) / sum(exp(x)) without overflow.")
    ROW(log_softmax,      "x, axis=-1",            call_log_softmax,      "x - logsumexp(x)")
    ROW(logsumexp,        OVER_AXES,               call_logsumexp,        "log(sum(exp(x))) without overflow.")

    NUMPY_NAME(absolute,    1, abs)
    NUMPY_NAME(arccos,      1, acos)
    NUMPY_NAME(arccosh,     1, acosh)
    NUMPY_NAME(arcsin,      1, asin)
    NUMPY_NAME(arcsinh,     1, asinh)
    NUMPY_NAME(arctan,      1, atan)
    NUMPY_NAME(arctan2,     2, atan2)
    NUMPY_NAME(arctanh,     1, atanh)
    NUMPY_NAME(conjugate,   1, conj)
    NUMPY_NAME(invert,      1, bitwise_invert)
    NUMPY_NAME(left_shift,  2, bitwise_left_shift)
    NUMPY_NAME(mod,         2, remainder)
    NUMPY_NAME(power,       2, pow)
    NUMPY_NAME(right_shift, 2, bitwise_right_shift)
    NUMPY_NAME(true_divide, 2, divide)
};
/* clang-format on */

FUNCTION_TABLE(math_functions, functions);
