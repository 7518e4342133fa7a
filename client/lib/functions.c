/* The functions that gpuctl and the language bindings offer. To add one, add a row to the table at
 * the end, and an adapter from its arguments to a builder if none fits. */
#include "client/lib/call.h"
#include "client/lib/elementwise.h"
#include "client/lib/reduce.h"

#include <pthread.h>
#include <string.h>

/* Defines an adapter that is one expression of `g` and the call `c`. */
#define ADAPTER(name, expression)                                                                  \
    static gpuc_node name(const struct call *c) {                                                  \
        gpuc_graph *g = c->g;                                                                      \
        return (expression);                                                                       \
    }

/* Anything will do once the graph has failed. */
static gpuc_type type_of(const gpuc_graph *g, gpuc_node x) {
    gpuc_type type = {0};
    gpuc_node_type(g, x, &type);
    return type;
}

static gpuc_node as_asked(const struct call *c, gpuc_node x, int dtype_position) {
    return gpuc_astype(c->g, x, arg_dtype(c, dtype_position, type_of(c->g, x).dtype));
}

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

static gpuc_node call_asarray(const struct call *c) {
    return as_asked(c, arg_node(c, 0), 1);
}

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

/* ---- Views ---- */

ADAPTER(call_reshape, gpuc_reshape(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_ravel, gpuc_reshape(g, arg_node(c, 0), GPUC_SHAPE(-1)))
ADAPTER(call_broadcast_to, gpuc_broadcast_to(g, arg_node(c, 0), arg_shape(c, 1)))
ADAPTER(call_permute_dims, gpuc_permute_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_swapaxes, gpuc_swapaxes(g, arg_node(c, 0), arg_int(c, 1), arg_int(c, 2)))
ADAPTER(call_matrix_transpose, gpuc_matrix_transpose(g, arg_node(c, 0)))
ADAPTER(call_flip, gpuc_flip(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_expand_dims, gpuc_expand_dims(g, arg_node(c, 0), arg_axes(c, 1)))
ADAPTER(call_squeeze, gpuc_squeeze(g, arg_node(c, 0), arg_axes(c, 1)))

/* ---- Creation: the dtype is the last parameter of these ---- */

static gpuc_node filled(const struct call *c, gpuc_node value) {
    gpuc_dtype dtype = arg_dtype(c, c->count - 1, type_of(c->g, value).dtype);
    return gpuc_full(c->g, arg_shape(c, 0), value, dtype);
}

static gpuc_node filled_like(const struct call *c, gpuc_node value) {
    gpuc_type like = type_of(c->g, arg_node(c, 0));
    return gpuc_full(c->g, like.shape, value, arg_dtype(c, c->count - 1, like.dtype));
}

ADAPTER(call_zeros, filled(c, gpuc_float(g, 0)))
ADAPTER(call_ones, filled(c, gpuc_float(g, 1)))
ADAPTER(call_zeros_like, filled_like(c, gpuc_int(g, 0)))
ADAPTER(call_ones_like, filled_like(c, gpuc_int(g, 1)))
ADAPTER(call_eye, gpuc_eye(g, arg_int(c, 0), arg_int(c, arg_is_none(c, 1) ? 0 : 1), arg_int(c, 2),
                           arg_dtype(c, 3, GPUC_FLOAT64)))

static gpuc_node call_full(const struct call *c) {
    return filled(c, arg_node(c, 1));
}

static gpuc_node call_full_like(const struct call *c) {
    return filled_like(c, arg_node(c, 1));
}

static gpuc_node call_arange(const struct call *c) {
    int stop = arg_is_none(c, 1) ? 0 : 1; /* a lone argument is the stop */
    gpuc_node range;
    if (arg_is_float(c, 0) || arg_is_float(c, 1) || arg_is_float(c, 2))
        range = gpuc_arange_float(c->g, stop ? arg_float(c, 0) : 0, arg_float(c, stop),
                                  arg_float(c, 2));
    else
        range = gpuc_arange(c->g, stop ? arg_int(c, 0) : 0, arg_int(c, stop), arg_int(c, 2));
    return as_asked(c, range, 3);
}

static gpuc_node call_linspace(const struct call *c) {
    gpuc_node points =
        gpuc_linspace(c->g, arg_float(c, 0), arg_float(c, 1), arg_int(c, 2), arg_bool(c, 3));
    return as_asked(c, points, 4);
}

/* ---- The table ---- */

#define ROW(name, signature, adapter, summary) {{#name, signature, summary}, adapter, 0},
#define OP_ROW(name, signature, adapter, op, summary) {{name, signature, summary}, adapter, op},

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

    ROW(asarray,          "x, dtype=None",         call_asarray,          "x as an array.")
    ROW(astype,           "x, dtype",              call_astype,           "The elements converted to another type.")
    ROW(clip,             "x, min=None, max=None", call_clip,             "x limited to a range.")

    ROW(matmul,           "a, b",                  call_matmul,           "The matrix product, a @ b.")
    ROW(mean,             OVER_AXES,               call_mean,             "The arithmetic mean.")
    ROW(var,              MOMENT,                  call_var,              "The variance, dividing by the count less the correction.")
    ROW(std,              MOMENT,                  call_std,              "The square root of the variance.")
    ROW(softmax,          "x, axis=-1",            call_softmax,          "exp(x) / sum(exp(x)) without overflow.")
    ROW(log_softmax,      "x, axis=-1",            call_log_softmax,      "x - logsumexp(x)")
    ROW(logsumexp,        OVER_AXES,               call_logsumexp,        "log(sum(exp(x))) without overflow.")

    ROW(reshape,          "x, shape",              call_reshape,          "The same elements in another shape; one length may be -1.")
    ROW(ravel,            "x",                     call_ravel,            "The elements along one axis.")
    ROW(flatten,          "x",                     call_ravel,            "The same as ravel.")
    ROW(broadcast_to,     "x, shape",              call_broadcast_to,     "The elements repeated to fill a shape.")
    ROW(permute_dims,     "x, axes",               call_permute_dims,     "The axes in another order.")
    ROW(transpose,        "x, axes=None",          call_permute_dims,     "The axes in another order, by default reversed.")
    ROW(swapaxes,         "x, axis1, axis2",       call_swapaxes,         "Two axes exchanged.")
    ROW(matrix_transpose, "x",                     call_matrix_transpose, "The last two axes exchanged.")
    ROW(flip,             "x, axis=None",          call_flip,             "The elements in reverse order.")
    ROW(expand_dims,      "x, axis=0",             call_expand_dims,      "x with new axes of length 1.")
    ROW(squeeze,          "x, axis=None",          call_squeeze,          "x without axes of length 1.")

    ROW(zeros,      "shape, dtype=None",                              call_zeros,      "An array of zeros, by default float64.")
    ROW(ones,       "shape, dtype=None",                              call_ones,       "An array of ones, by default float64.")
    ROW(full,       "shape, fill_value, dtype=None",                  call_full,       "An array of one value.")
    ROW(zeros_like, "x, dtype=None",                                  call_zeros_like, "Zeros with the shape and type of x.")
    ROW(ones_like,  "x, dtype=None",                                  call_ones_like,  "Ones with the shape and type of x.")
    ROW(full_like,  "x, fill_value, dtype=None",                      call_full_like,  "One value with the shape and type of x.")
    ROW(arange,     "start, stop=None, step=1, dtype=None",           call_arange,     "From start, or 0, up to but not including stop.")
    ROW(linspace,   "start, stop, num=50, endpoint=True, dtype=None", call_linspace,   "Evenly spaced points from start to stop.")
    ROW(eye,        "n_rows, n_cols=None, k=0, dtype=None",           call_eye,        "Ones on diagonal k, and zeros elsewhere.")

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

static const struct function *by_name[COUNT_OF(functions)];
static pthread_once_t by_name_once = PTHREAD_ONCE_INIT;

static int compare_name_to_row(const void *name, const void *row) {
    return strcmp(name, (*(const struct function *const *)row)->listed.name);
}

static int compare_rows(const void *a, const void *b) {
    return compare_name_to_row((*(const struct function *const *)a)->listed.name, b);
}

static void sort_by_name(void) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        by_name[i] = &functions[i];
    qsort(by_name, COUNT_OF(by_name), sizeof *by_name, compare_rows);
}

const struct function *function_find(const char *name) {
    pthread_once(&by_name_once, sort_by_name);
    const struct function **row =
        bsearch(name, by_name, COUNT_OF(by_name), sizeof *by_name, compare_name_to_row);
    return row ? *row : NULL;
}

const gpuc_function *gpuc_function_at(size_t position) {
    pthread_once(&by_name_once, sort_by_name);
    return position < COUNT_OF(by_name) ? &by_name[position]->listed : NULL;
}
