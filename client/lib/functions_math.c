/* The rows of arithmetic, statistics, sorting and random numbers, and their adapters. */
#include "client/lib/call.h"
#include "client/lib/elementwise.h"
#include "client/lib/number.h"
#include "client/lib/reduce.h"

#include <inttypes.h>
#include <string.h>

/* ---- Elementwise ---- */

static gpuc_node call_elementwise(const struct call *c) {
    gpuc_node operands[OP_MAX_ARITY] = {0};
    for (int i = 0; i < c->count; i++)
        operands[i] = arg_node(c, i);
    return elementwise(c->g, c->function->op, operands);
}

ADAPTER(call_astype, gpuc_astype(g, arg_node(c, 0), arg_dtype(c, 1, GPUC_FLOAT64)))
ADAPTER(call_clip, gpuc_clip(g, arg_node(c, 0), arg_optional_node(c, 1), arg_optional_node(c, 2)))
ADAPTER(call_log_base, gpuc_log_base(g, arg_node(c, 0), arg_node(c, 1)))

/* ---- Over axes ---- */

static gpuc_node call_reduction(const struct call *c) {
    gpuc_axes axes = arg_axes(c, 1);
    return reduce(c->g, c->function->op, arg_node(c, 0), &axes, arg_bool(c, 2));
}

static gpuc_node call_total(const struct call *c) {
    gpuc_node x = arg_node(c, 0);
    gpuc_axes axes = arg_axes(c, 1);
    bool keepdims = arg_bool(c, 3);
    if (arg_is_none(c, 2))
        return reduce(c->g, c->function->op, x, &axes, keepdims);
    gpuc_dtype dtype = arg_dtype(c, 2, GPUC_FLOAT64);
    return c->function->op == OP_sum ? gpuc_sum_as(c->g, x, axes, dtype, keepdims)
                                     : gpuc_prod_as(c->g, x, axes, dtype, keepdims);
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
ADAPTER(call_count_nonzero, gpuc_count_nonzero(g, arg_node(c, 0), arg_axes(c, 1), arg_bool(c, 2)))
ADAPTER(call_layer_norm, gpuc_layer_norm(g, arg_node(c, 0), arg_optional_node(c, 1),
                                         arg_optional_node(c, 2), arg_axes(c, 3), arg_float(c, 4)))

/* ---- Along an axis ---- */

typedef gpuc_node cumulative_builder(gpuc_graph *g, gpuc_node x, int64_t axis,
                                     bool include_initial);
typedef gpuc_node cumulative_as_builder(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_dtype dtype,
                                        bool include_initial);

/* Without an axis, runs over all the elements. */
static gpuc_node running(const struct call *c, bool include_initial, cumulative_builder *build,
                         cumulative_as_builder *build_as) {
    gpuc_node x = arg_node(c, 0);
    if (arg_is_none(c, 1) || type_of(c->g, x).shape.rank == 0)
        x = gpuc_ravel(c->g, x);
    int64_t axis = arg_is_none(c, 1) ? 0 : arg_int(c, 1);
    if (arg_is_none(c, 2))
        return build(c->g, x, axis, include_initial);
    return build_as(c->g, x, axis, arg_dtype(c, 2, GPUC_FLOAT64), include_initial);
}

/* The standard allows that only for a vector. */
static gpuc_node running_strictly(const struct call *c, cumulative_builder *build,
                                  cumulative_as_builder *build_as) {
    gpuc_shape shape = type_of(c->g, arg_node(c, 0)).shape;
    if (arg_is_none(c, 1) && shape.rank > 1)
        return call_fail(c, GPUC_INVALID, "needs an axis for shape %s", shape_text(&shape).text);
    return running(c, arg_bool(c, 3), build, build_as);
}

static gpuc_node call_cumulative_sum(const struct call *c) {
    return running_strictly(c, gpuc_cumulative_sum, gpuc_cumulative_sum_as);
}

static gpuc_node call_cumulative_prod(const struct call *c) {
    return running_strictly(c, gpuc_cumulative_prod, gpuc_cumulative_prod_as);
}

static gpuc_node call_cumsum(const struct call *c) {
    return running(c, false, gpuc_cumulative_sum, gpuc_cumulative_sum_as);
}

static gpuc_node call_cumprod(const struct call *c) {
    return running(c, false, gpuc_cumulative_prod, gpuc_cumulative_prod_as);
}

ADAPTER(call_diff, gpuc_diff(g, arg_node(c, 0), arg_int(c, 2), arg_int(c, 1),
                             arg_optional_node(c, 3), arg_optional_node(c, 4)))

/* ---- Products ---- */

ADAPTER(call_matmul, gpuc_matmul(g, arg_node(c, 0), arg_node(c, 1)))
ADAPTER(call_vecdot, gpuc_vecdot(g, arg_node(c, 0), arg_node(c, 1), arg_int(c, 2)))

static gpuc_axes item_axes(const struct call *c, int position, const gpuc_value *item) {
    gpuc_shape ints = item_shape(c, position, item);
    gpuc_axes axes = {.count = ints.rank};
    memcpy(axes.axes, ints.dims, sizeof axes.axes);
    return axes;
}

/* `axes` is a pair of lists, or a count of the last axes of one array and the first of the other.
 */
static gpuc_node call_tensordot(const struct call *c) {
    gpuc_axes of_a = {0}, of_b = {0};
    const gpuc_value *axes = arg_value(c, 2);
    if (axes->kind == GPUC_VALUE_TUPLE) {
        if (axes->tuple.count != 2)
            return call_fail(c, GPUC_INVALID, "takes an int or a pair for 'axes'");
        of_a = item_axes(c, 2, &axes->tuple.items[0]);
        of_b = item_axes(c, 2, &axes->tuple.items[1]);
    } else {
        int64_t count = arg_int(c, 2);
        if (count < 0 || count > GPUC_MAX_RANK)
            return call_fail(c, GPUC_INVALID, "cannot sum over %" PRId64 " axes", count);
        for (int i = 0; i < count; i++) {
            of_a.axes[of_a.count++] = i - count;
            of_b.axes[of_b.count++] = i;
        }
    }
    return gpuc_tensordot(c->g, arg_node(c, 0), arg_node(c, 1), of_a, of_b);
}

/* ---- Order ---- */

typedef gpuc_node sort_builder(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending);

/* Every sort is stable, so that argument changes nothing. */
static gpuc_node sorting(const struct call *c, sort_builder *build) {
    gpuc_node x = arg_node(c, 0);
    if (arg_is_none(c, 1))
        return build(c->g, gpuc_ravel(c->g, x), 0, arg_bool(c, 2));
    return build(c->g, x, arg_int(c, 1), arg_bool(c, 2));
}

static gpuc_node call_sort(const struct call *c) {
    return sorting(c, gpuc_sort);
}

static gpuc_node call_argsort(const struct call *c) {
    return sorting(c, gpuc_argsort);
}

#define RESULTS(c, ...)                                                                            \
    call_nodes(c, (gpuc_node[]){__VA_ARGS__}, COUNT_OF(((gpuc_node[]){__VA_ARGS__})))

static gpuc_value call_top_k(const struct call *c) {
    gpuc_top top = gpuc_top_k(c->g, arg_node(c, 0), arg_int(c, 1), arg_int(c, 2), arg_bool(c, 3));
    return RESULTS(c, top.values, top.indices);
}

static gpuc_node call_searchsorted(const struct call *c) {
    static const char *const sides[] = {[GPUC_LEFT] = "left", [GPUC_RIGHT] = "right", NULL};
    return gpuc_searchsorted(c->g, arg_node(c, 0), arg_node(c, 1), arg_choice(c, 2, sides),
                             arg_optional_node(c, 3));
}

static gpuc_node call_isin(const struct call *c) {
    gpuc_node found = gpuc_isin(c->g, arg_node(c, 0), arg_node(c, 1));
    return arg_bool(c, 2) ? gpuc_logical_not(c->g, found) : found;
}

/* ---- Sizes that depend on the data ---- */

ADAPTER(call_flatnonzero, gpuc_flatnonzero(g, arg_node(c, 0)))
ADAPTER(call_unique_values, gpuc_unique_counts(g, arg_node(c, 0)).values)
ADAPTER(call_bincount, gpuc_bincount(g, arg_node(c, 0), arg_optional_node(c, 1), arg_int(c, 2)))

static gpuc_value call_nonzero(const struct call *c) {
    gpuc_node indices[GPUC_MAX_RANK];
    return call_nodes(c, indices, (size_t)gpuc_nonzero(c->g, arg_node(c, 0), indices));
}

static gpuc_value call_unique_all(const struct call *c) {
    gpuc_unique unique = gpuc_unique_all(c->g, arg_node(c, 0));
    return RESULTS(c, unique.values, unique.indices, unique.inverse_indices, unique.counts);
}

static gpuc_value call_unique_counts(const struct call *c) {
    gpuc_unique unique = gpuc_unique_counts(c->g, arg_node(c, 0));
    return RESULTS(c, unique.values, unique.counts);
}

static gpuc_value call_unique_inverse(const struct call *c) {
    gpuc_unique unique = gpuc_unique_all(c->g, arg_node(c, 0));
    return RESULTS(c, unique.values, unique.inverse_indices);
}

/* ---- Random numbers ---- */

static gpuc_generator *generator_of(const struct call *c) {
    return arg_generator(c, c->count - 1);
}

static gpuc_shape size_of(const struct call *c, int position) {
    return arg_is_none(c, position) ? GPUC_NO_AXES : arg_shape(c, position);
}

/* For a distribution whose arguments are its two parameters, then a size, which defaults to theirs.
 */
static gpuc_shape size_for(const struct call *c, gpuc_node first, gpuc_node second) {
    return arg_is_none(c, 2) ? type_of(c->g, gpuc_equal(c->g, first, second)).shape
                             : arg_shape(c, 2);
}

ADAPTER(call_random, gpuc_random(g, generator_of(c), size_of(c, 0), arg_dtype(c, 1, GPUC_FLOAT64)))
ADAPTER(call_standard_normal,
        gpuc_random_normal(g, generator_of(c), size_of(c, 0), arg_dtype(c, 1, GPUC_FLOAT64)))
ADAPTER(call_categorical,
        gpuc_random_categorical(g, generator_of(c), arg_node(c, 0), arg_int(c, 1)))

static gpuc_node call_uniform(const struct call *c) {
    gpuc_node low = arg_node(c, 0), high = arg_node(c, 1);
    return gpuc_random_uniform(c->g, generator_of(c), low, high, size_for(c, low, high),
                               arg_dtype(c, 3, GPUC_FLOAT64));
}

static gpuc_node call_normal(const struct call *c) {
    gpuc_graph *g = c->g;
    gpuc_node mean = arg_node(c, 0), deviation = arg_node(c, 1);
    if (graph_is_sound(g) && is_number(&g->nodes[deviation.id]) &&
        number_real_part(&g->nodes[deviation.id]) < 0)
        return call_fail(c, GPUC_INVALID, "takes a 'scale' that is not negative");
    gpuc_shape shape = size_for(c, mean, deviation);
    gpuc_dtype dtype = arg_dtype(c, 3, GPUC_FLOAT64);
    gpuc_node standard = gpuc_random_normal(g, generator_of(c), shape, working_dtype(dtype));
    return gpuc_full(g, shape, gpuc_add(g, gpuc_multiply(g, standard, deviation), mean), dtype);
}

static gpuc_node call_integers(const struct call *c) {
    bool has_low = !arg_is_none(c, 1); /* a lone bound is the upper one */
    gpuc_node low = has_low ? arg_node(c, 0) : gpuc_int(c->g, 0), high = arg_node(c, has_low);
    return gpuc_random_integers(c->g, generator_of(c), low, high, arg_bool(c, 4),
                                size_for(c, low, high), arg_dtype(c, 3, GPUC_INT64));
}

static gpuc_node call_permutation(const struct call *c) {
    gpuc_node x = arg_node(c, 0);
    gpuc_shape outline = outline_of(c->g, x), shape = shape_now(c->g, &outline);
    if (shape.rank == 0)
        return gpuc_random_permutation(c->g, generator_of(c), arg_int(c, 0));
    int axis;
    TRY_BUILD(c->g, "permutation", shape_axis(&shape, arg_int(c, 1), &axis));
    gpuc_node order = gpuc_random_permutation(c->g, generator_of(c), outline.dims[axis]);
    return gpuc_take(c->g, x, order, axis, GPUC_OR_FAIL);
}

/* ---- The table ---- */

#define OP_ROW(name, signature, adapter, code, summary)                                            \
    {.listed = {name, signature, summary, GPUC_NEW_ARRAY}, .build = (adapter), .op = (code)},

#define OPERANDS_1 "a"
#define OPERANDS_2 "a, b"
#define OPERANDS_3 "a, b, c"
#define OVER_AXES "x, axis=None, keepdims=False"
#define MOMENT "x, axis=None, correction=0, keepdims=False, ddof=None"
#define RUNNING "x, axis=None, dtype=None, include_initial=False"
#define SORTING "x, axis=-1, descending=False, stable=True"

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

    ROW(astype,   "x, dtype",              call_astype,   "The elements converted to another type.")
    ROW(clip,     "x, min=None, max=None", call_clip,     "x limited to a range.")
    ROW(log_base, "x, base",               call_log_base, "The logarithm to any base.")

    ROW(matmul,    "a, b",          call_matmul,    "The matrix product, a @ b.")
    ROW(tensordot, "a, b, axes=2",  call_tensordot, "The sum of products over pairs of axes.")
    ROW(vecdot,    "a, b, axis=-1", call_vecdot,    "The sum of conj(a) * b along an axis.")

    ROW(count_nonzero, OVER_AXES,    call_count_nonzero, "How many elements are nonzero.")
    ROW(mean,          OVER_AXES,    call_mean,          "The arithmetic mean.")
    ROW(var,           MOMENT,       call_var,           "The variance, dividing by the count less the correction.")
    ROW(std,           MOMENT,       call_std,           "The square root of the variance.")
    ROW(softmax,       "x, axis=-1", call_softmax,       "exp(x) / sum(exp(x)) without overflow.")
    ROW(log_softmax,   "x, axis=-1", call_log_softmax,   "x - logsumexp(x)")
    ROW(logsumexp,     OVER_AXES,    call_logsumexp,     "log(sum(exp(x))) without overflow.")

    ROW(layer_norm, "x, weight=None, bias=None, axis=-1, eps=1e-5", call_layer_norm, "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias")
    ROW(diff,       "x, n=1, axis=-1, prepend=None, append=None",   call_diff,       "The differences of neighbours, taken n times.")

    ROW(cumulative_sum,  RUNNING, call_cumulative_sum,  "The running sum along an axis.")
    ROW(cumulative_prod, RUNNING, call_cumulative_prod, "The running product along an axis.")

    ROW(cumsum,  "x, axis=None, dtype=None", call_cumsum,  "NumPy's cumulative_sum, which flattens x if there is no axis.")
    ROW(cumprod, "x, axis=None, dtype=None", call_cumprod, "NumPy's cumulative_prod, which flattens x if there is no axis.")

    ROW(sort,         SORTING,                          call_sort,         "The elements in order, stably, with NaN as the largest.")
    ROW(argsort,      SORTING,                          call_argsort,      "The positions that sort an axis.")
    ROW(top_k,        "x, k, axis=-1, largest=True",    call_top_k,        "(values, indices) of the k best; ties go to the lower index.")
    ROW(searchsorted, "a, v, side='left', sorter=None", call_searchsorted, "Where each of v belongs in the ascending vector a.")
    ROW(isin,         "a, b, invert=False",             call_isin,         "Whether each element of a equals one of b.")

    ROW(nonzero,        "x",                            call_nonzero,        "The positions of the nonzero elements: a vector for each axis.")
    ROW(flatnonzero,    "x",                            call_flatnonzero,    "The row-major positions of the nonzero elements.")
    ROW(unique_values,  "x",                            call_unique_values,  "The distinct values, ascending; every NaN is distinct.")
    ROW(unique_counts,  "x",                            call_unique_counts,  "(values, counts) of the distinct values.")
    ROW(unique_inverse, "x",                            call_unique_inverse, "(values, inverse_indices), such that values[inverse_indices] is x.")
    ROW(unique_all,     "x",                            call_unique_all,     "(values, indices, inverse_indices, counts) of the distinct values.")
    ROW(bincount,       "x, weights=None, minlength=0", call_bincount,       "How often each of 0, 1, 2, ... occurs, or the sum of its weights.")

    ROW(random,          "size=None, dtype=None, generator",                                 call_random,          "Uniform floats from 0 up to but not including 1.")
    ROW(uniform,         "low=0.0, high=1.0, size=None, dtype=None, generator",              call_uniform,         "Uniform floats from low up to but not including high.")
    ROW(integers,        "low, high=None, size=None, dtype=None, endpoint=False, generator", call_integers,        "Uniform integers from low, or 0, up to high.")
    ROW(standard_normal, "size=None, dtype=None, generator",                                 call_standard_normal, "Normal samples of mean 0 and variance 1.")
    ROW(normal,          "loc=0.0, scale=1.0, size=None, dtype=None, generator",             call_normal,          "loc + scale * standard_normal(size)")
    ROW(categorical,     "logits, axis=-1, generator",                                       call_categorical,     "Positions along an axis, with the probabilities softmax(logits).")
    ROW(permutation,     "x, axis=0, generator",                                             call_permutation,     "x, or arange(x) for an int, in a random order.")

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
