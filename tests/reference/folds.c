/* Operations that work along axes: reductions, scans, sorts, matrix products and statistics. */
#include "tests/reference/array.h"
#include "tests/reference/total.h"

#define STATISTIC_ULPS 32

/* An array's elements, in groups that differ only in their coordinates on some axes. */
struct lanes {
    int64_t count, length;
    gpuc_shape kept, dropped; /* the array's shape with those axes of length 1, and without them */
    int64_t *positions;       /* [count][length] */
    number *values;           /* [count][length] */
};

static bool has_axis(gpuc_axes axes, int axis, int rank) {
    for (int i = 0; i < axes.count; i++)
        if (axes.axes[i] == axis || axes.axes[i] == axis - rank)
            return true;
    return axes.count < 0;
}

static struct lanes lanes_of(array x, gpuc_axes axes, gpuc_dtype dtype) {
    REQUIRE(is_exact(x), "the reference needs exact operands");
    struct lanes lanes = {.kept = x->shape};
    gpuc_shape along = x->shape;
    for (int axis = 0; axis < along.rank; axis++) {
        if (has_axis(axes, axis, along.rank)) {
            lanes.kept.dims[axis] = 1;
        } else {
            lanes.dropped.dims[lanes.dropped.rank++] = along.dims[axis];
            along.dims[axis] = 1;
        }
    }
    lanes.count = shape_size(&lanes.kept);
    lanes.length = shape_size(&along);
    lanes.positions = TEST_NEW(int64_t, x->size);
    lanes.values = TEST_NEW(number, x->size);
    for (int64_t i = 0; i < x->size; i++) {
        int64_t at[GPUC_MAX_RANK];
        coordinates_of(&x->shape, i, at);
        int64_t slot = position_of(&lanes.kept, at) * lanes.length + position_of(&along, at);
        lanes.positions[slot] = i;
        lanes.values[slot] = number_convert(x->at[i].value, x->dtype, dtype);
    }
    return lanes;
}

static struct element total_of(enum op op, gpuc_dtype dtype, const number *terms, int64_t count) {
    struct total total = total_of_nothing(op, dtype);
    for (int64_t i = 0; i < count; i++)
        total_include(&total, terms[i]);
    return total_element(&total);
}

/* The position of the first NaN or, without one, of the first value that is furthest that way. */
static int64_t extreme(const number *values, int64_t count, int way) {
    int64_t best = 0;
    for (int64_t i = 1; i < count && !is_nan(values[best]); i++)
        if (is_nan(values[i]) || way * creall(values[i]) > way * creall(values[best]))
            best = i;
    return best;
}

static struct element fold(enum op op, gpuc_dtype dtype, const number *values, int64_t count) {
    int way = op == OP_max || op == OP_argmax ? 1 : -1;
    switch (op) {
    case OP_sum:
        return total_of(OP_add, dtype, values, count);
    case OP_prod:
        return total_of(OP_multiply, dtype, values, count);
    case OP_all:
        return total_of(OP_logical_and, dtype, values, count);
    case OP_any:
        return total_of(OP_logical_or, dtype, values, count);
    case OP_max:
    case OP_min:
        return (struct element){values[extreme(values, count, way)], .unsigned_zero = true};
    default:
        REQUIRE(op == OP_argmax || op == OP_argmin, "%s has no reference", ops[op].name);
        return (struct element){.value = extreme(values, count, way)};
    }
}

static gpuc_node (*const reductions[OP_LIMIT])(gpuc_graph *, gpuc_node, gpuc_axes, bool) = {
#define GPUC_REDUCTION(number, name, ...) [number] = gpuc_##name,
#include "proto/gpuc_ops.def"
};

array reduce(enum op op, array x, gpuc_axes axes, bool keepdims) {
    gpuc_dtype dtype;
    REQUIRE(op_operand_dtype(op, x->dtype, &dtype) == GPUC_OK, "%s", error_message());
    struct lanes lanes = lanes_of(x, axes, dtype);
    struct array *y = array_new(list_label(ops[op].name, axes.axes, axes.count),
                                reductions[op](g, x->node, axes, keepdims),
                                op_result_dtype(op, dtype), keepdims ? lanes.kept : lanes.dropped);
    y->operands[0] = x;
    for (int64_t i = 0; i < lanes.count; i++)
        y->at[i] = fold(op, dtype, lanes.values + i * lanes.length, lanes.length);
    return y;
}

array scan(enum op op, array x, int axis) {
    gpuc_dtype dtype;
    REQUIRE(op_operand_dtype(OP_sum, x->dtype, &dtype) == GPUC_OK, "%s", error_message());
    struct lanes lanes = lanes_of(x, GPUC_AXES(axis), dtype);
    gpuc_node node =
        (op == OP_add ? gpuc_cumulative_sum : gpuc_cumulative_prod)(g, x->node, axis, false);
    struct array *y =
        array_new(label_of("cumulative %s %d", ops[op].name, axis), node, dtype, x->shape);
    y->operands[0] = x;
    for (int64_t first = 0; first < y->size; first += lanes.length) {
        struct total total = total_of_nothing(op, dtype);
        for (int64_t slot = first; slot < first + lanes.length; slot++) {
            total_include(&total, lanes.values[slot]);
            y->at[lanes.positions[slot]] = total_element(&total);
        }
    }
    return y;
}

struct ranked {
    number value;
    int64_t place; /* in its lane */
    int way;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    int order = real_order(creall(a->value), creall(b->value));
    if (order == 0)
        order = real_order(cimagl(a->value), cimagl(b->value));
    return order ? a->way * order : real_order(a->place, b->place);
}

array in_order(array x, int axis, bool descending, bool as_positions) {
    struct lanes lanes = lanes_of(x, GPUC_AXES(axis), x->dtype);
    struct array *y = array_new(
        label_of("%s %d%s", as_positions ? "argsort" : "sort", axis, descending ? " down" : ""),
        (as_positions ? gpuc_argsort : gpuc_sort)(g, x->node, axis, descending),
        as_positions ? GPUC_INT64 : x->dtype, x->shape);
    y->operands[0] = x;
    struct ranked *lane = TEST_NEW(struct ranked, lanes.length);
    for (int64_t first = 0; first < y->size; first += lanes.length) {
        const int64_t *positions = lanes.positions + first;
        for (int64_t i = 0; i < lanes.length; i++)
            lane[i] = (struct ranked){lanes.values[first + i], i, descending ? -1 : 1};
        qsort(lane, (size_t)lanes.length, sizeof *lane, compare_ranked);
        for (int64_t i = 0; i < lanes.length; i++)
            y->at[positions[i]] = as_positions ? (struct element){.value = lane[i].place}
                                               : x->at[positions[lane[i].place]];
    }
    return y;
}

/* A copy of `x`, converted, and with an axis of length 1 put in at `axis`. */
static struct array factor_of(array x, gpuc_dtype dtype, int axis) {
    REQUIRE(is_exact(x), "the reference needs exact operands");
    struct array factor = *x;
    factor.at = TEST_NEW(struct element, x->size);
    for (int64_t i = 0; i < x->size; i++)
        factor.at[i].value = number_convert(x->at[i].value, x->dtype, dtype);
    factor.shape.rank++;
    for (int i = 0; i < factor.shape.rank; i++)
        factor.shape.dims[i] = i == axis ? 1 : x->shape.dims[i - (i > axis)];
    return factor;
}

/* As the sum over k of a[..., m, k, 1] * b[..., 1, k, n]. */
array matmul(array a, array b) {
    gpuc_dtype dtype = dtype_promote(a->dtype, b->dtype);
    bool has_m = a->shape.rank > 1, has_n = b->shape.rank > 1;
    struct array left = factor_of(a, dtype, a->shape.rank);
    struct array right = factor_of(b, dtype, has_n ? b->shape.rank - 2 : 1);
    gpuc_shape all;
    REQUIRE(shape_broadcast(&left.shape, &right.shape, &all) == GPUC_OK, "%s", error_message());
    int64_t k = all.dims[all.rank - 2], n = all.dims[all.rank - 1];

    gpuc_shape shape = all;
    shape.rank -= 2 + (!has_m && has_n);
    if (has_n)
        shape.dims[shape.rank++] = n;
    struct array *y = array_new("matmul", gpuc_matmul(g, a->node, b->node), dtype, shape);
    y->operands[0] = a;
    y->operands[1] = b;
    number *terms = TEST_NEW(number, k);
    for (int64_t i = 0; i < y->size; i++) {
        for (int64_t j = 0; j < k; j++) {
            int64_t position = (i / n * k + j) * n + i % n;
            number p = broadcast_element(&left, &all, position).value;
            number q = broadcast_element(&right, &all, position).value;
            terms[j] = is_inexact(dtype) ? p * q : scalar_apply(OP_multiply, dtype, p, q).value;
        }
        y->at[i] = total_of(OP_add, dtype, terms, k);
    }
    return y;
}

static gpuc_node statistic_node(enum statistic which, gpuc_node x, gpuc_axes axes) {
    switch (which) {
    case MEAN:
        return gpuc_mean(g, x, axes, true);
    case VAR:
        return gpuc_var(g, x, axes, 1, true);
    case STD:
        return gpuc_std(g, x, axes, 1, true);
    case LOGSUMEXP:
        return gpuc_logsumexp(g, x, axes, true);
    case SOFTMAX:
        return gpuc_softmax(g, x, axes);
    default:
        return gpuc_log_softmax(g, x, axes);
    }
}

struct summary {
    real mean, mean_magnitude, variance, largest, log_sum; /* the last is of exp(x - largest) */
};

static struct summary summarise(const number *values, int64_t count) {
    struct summary summary = {.largest = creall(values[extreme(values, count, 1)])};
    real exponentials = 0;
    for (int64_t i = 0; i < count; i++) {
        summary.mean += creall(values[i]) / count;
        summary.mean_magnitude += cabsl(values[i]) / count;
        exponentials += expl(creall(values[i]) - summary.largest);
    }
    for (int64_t i = 0; i < count; i++)
        summary.variance += powl(creall(values[i]) - summary.mean, 2) / (count - 1);
    summary.log_sum = logl(exponentials);
    return summary;
}

static struct element statistic_of(enum statistic which, gpuc_dtype dtype, struct summary lane,
                                   real x) {
    real log_share = x - lane.largest - lane.log_sum, log_total = lane.largest + lane.log_sum;
    const struct {
        real value, scale;
    } results[] = {
        [MEAN] = {lane.mean, lane.mean_magnitude},
        [VAR] = {lane.variance, lane.variance},
        [STD] = {sqrtl(lane.variance), sqrtl(lane.variance)},
        [LOGSUMEXP] = {log_total, 1 + fabsl(lane.largest) + lane.log_sum},
        [SOFTMAX] = {expl(log_share), isinf(x) ? 0 : expl(log_share) * (1 + lane.largest - x)},
        [LOG_SOFTMAX] = {log_share, 1 - log_share},
    };
    return estimate(dtype, results[which].value, STATISTIC_ULPS, results[which].scale);
}

array statistic(enum statistic which, array x, gpuc_axes axes) {
    static const char *const names[] = {"mean",      "var",     "std",
                                        "logsumexp", "softmax", "log_softmax"};
    struct lanes lanes = lanes_of(x, axes, x->dtype);
    bool each_element = which == SOFTMAX || which == LOG_SOFTMAX;
    struct array *y = array_new(list_label(names[which], axes.axes, axes.count),
                                statistic_node(which, x->node, axes), x->dtype,
                                each_element ? x->shape : lanes.kept);
    y->operands[0] = x;
    for (int64_t i = 0; i < lanes.count; i++) {
        int64_t first = i * lanes.length;
        struct summary lane = summarise(lanes.values + first, lanes.length);
        for (int64_t slot = first; slot < first + (each_element ? lanes.length : 1); slot++)
            y->at[each_element ? lanes.positions[slot] : i] =
                statistic_of(which, x->dtype, lane, creall(lanes.values[slot]));
    }
    return y;
}
