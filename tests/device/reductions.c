/* Reductions, and the statistics that are built from them. */
#include "tests/reference/array.h"
#include "tests/suites.h"

/* Each shape takes another schedule or size class. Axis 1 is reduced. */
static const gpuc_shape layouts[] = {
    {2, {1, 1}},     {2, {301, 3}},    {2, {9, 37}},     {2, {3, 1024}},   {2, {2, 4099}},
    {2, {1, 70001}}, {3, {1, 3, 301}}, {3, {1, 37, 64}}, {3, {3, 129, 5}}, {3, {1, 9001, 3}},
};

/* Whole numbers with many ties, among which some lanes have zeros, infinities, NaNs and limits. */
static array awkward(gpuc_dtype dtype, gpuc_shape shape, enum op op) {
    array plain = whole_numbers(dtype, shape);
    number *values = TEST_NEW(number, plain->size);
    bool selects = op != OP_sum && op != OP_prod;
    const real rare[] = {0, highest(dtype), lowest(dtype), INFINITY, -INFINITY, NAN};
    int64_t kinds = is_inexact(dtype) ? COUNT_OF(rare) : 3, length = shape.dims[1];
    for (int64_t i = 0; i < plain->size; i++) {
        values[i] = plain->at[i].value;
        if (op == OP_prod || op == OP_all) /* so that neither is settled at once */
            values[i] = random_below(length) < 3 ? values[i] : lowest(dtype) < 0 && i % 3 ? -1 : 1;
        else if (op == OP_any)
            values[i] = random_below(length) < 1 ? values[i] : 0;
        if ((selects || !is_inexact(dtype)) && random_below(length) == 0)
            values[i] = rare[random_below(kinds)];
    }
    return input(dtype, shape, values);
}

static void check_every_reduction(gpuc_dtype dtype, gpuc_shape shape) {
    array results[OP_LIMIT];
    int count = 0;
    for (enum op op = 0; op < OP_LIMIT; op++)
        if (ops[op].kind == OP_REDUCTION && accepts(op, dtype))
            results[count++] = reduce(op, awkward(dtype, shape, op), GPUC_AXES(1), false);
    expect_packed(results, count);
}

START_TEST(every_reduction_of_this_type) {
    check_every_reduction(_i, GPUC_SHAPE(40, 67));
    if (is_thorough())
        check_every_reduction(_i, GPUC_SHAPE(1, 2500, 5));
}

START_TEST(every_reduction_in_this_layout) {
    check_every_reduction(GPUC_FLOAT32, layouts[_i]);
}

START_TEST(any_set_of_axes) {
    array x = noise(GPUC_INT32, GPUC_SHAPE(3, 4, 5, 6)), results[16];
    for (unsigned set = 0; set < COUNT_OF(results); set++) {
        gpuc_axes axes = {0};
        for (int axis = 4; axis-- > 0;)
            if (set >> axis & 1)
                axes.axes[axes.count++] = axis % 2 ? axis - 4 : axis;
        results[set] = reduce(OP_sum, x, axes, set % 3 == 0);
    }
    expect_all(results, COUNT_OF(results));
}

START_TEST(whole_arrays) {
    gpuc_shape shape = GPUC_SHAPE(is_wrapped() ? 41 : 401, 1003);
    array x = noise(GPUC_FLOAT32, shape), ties = transpose(whole_numbers(GPUC_INT8, shape));
    EXPECT(reduce(OP_sum, x, GPUC_ALL_AXES, false), reduce(OP_argmin, x, GPUC_ALL_AXES, false),
           reduce(OP_argmax, ties, GPUC_ALL_AXES, true));
}

/* The host cuts such a row into blocks that overlap. Each row has two extremes, near an edge. */
START_TEST(the_first_extreme_of_a_long_row) {
    enum { LENGTH = 8209, ROWS = 6 };
    static const int64_t places[ROWS][2] = {{0, 512},   {512, 513},   {513, 514},
                                            {514, 600}, {1026, 8208}, {8208, 8208}};
    gpuc_shape shape = GPUC_SHAPE(ROWS, LENGTH);
    int64_t size = shape_size(&shape);
    number *highs = TEST_NEW(number, size), *lows = TEST_NEW(number, size);
    for (int64_t i = 0; i < size; i++) {
        const int64_t *place = places[i / LENGTH];
        bool is_extreme = i % LENGTH == place[0] || i % LENGTH == place[1];
        highs[i] = is_extreme;
        lows[i] = !is_extreme;
    }
    EXPECT(reduce(OP_argmax, input(GPUC_FLOAT16, shape, highs), GPUC_AXES(1), false),
           reduce(OP_argmin, input(GPUC_BOOL, shape, lows), GPUC_AXES(1), false),
           reduce(OP_argmin, input(GPUC_INT64, shape, lows), GPUC_AXES(1), false));
}

/* These are the longest rows whose positions share a word with the value, and one more. The extreme
 * comes last, and wins by as little as it can. */
START_TEST(a_narrow_extreme_beside_its_position) {
    static const struct {
        gpuc_dtype dtype;
        int64_t length;
        real step;
    } rows[] = {{GPUC_FLOAT16, 1 << 13, 0x1p-10},
                {GPUC_BFLOAT16, 1 << 16, 0x1p-7},
                {GPUC_INT16, 1 << 16, 1}};
    int64_t length = rows[_i / 2].length + _i % 2;
    number *values = TEST_NEW(number, 2 * length);
    for (int64_t i = 0; i < 2 * length; i++)
        values[i] = (i < length ? 1 : -1) * (1 + (i % length == length - 1) * rows[_i / 2].step);
    array x = input(rows[_i / 2].dtype, GPUC_SHAPE(2, length), values);
    EXPECT(reduce(OP_argmax, flip(x, 0), GPUC_AXES(1), false),
           reduce(OP_argmin, flip(x, 0), GPUC_AXES(1), false));
}

START_TEST(sums_carry_infinities_and_nan) {
    array x =
        reshape(VECTOR(GPUC_FLOAT32, 1, INFINITY, 2, INFINITY, 1, -INFINITY, NAN, 1, 2, 1, 2, 3),
                GPUC_SHAPE(4, 3));
    number *values = TEST_NEW(number, 20000);
    values[77] = -INFINITY;
    EXPECT(reduce(OP_sum, x, GPUC_AXES(1), false),
           reduce(OP_sum, input(GPUC_FLOAT32, GPUC_SHAPE(20000), values), GPUC_ALL_AXES, false));
}

START_TEST(empty_and_zero_dimensional) {
    poison_memory();
    array empty = noise(GPUC_FLOAT32, GPUC_SHAPE(3, 0)), one = noise(GPUC_FLOAT32, GPUC_NO_AXES);
    EXPECT(reduce(OP_sum, empty, GPUC_AXES(1), false), reduce(OP_prod, empty, GPUC_AXES(1), true),
           reduce(OP_all, empty, GPUC_ALL_AXES, false), reduce(OP_any, empty, GPUC_AXES(1), false),
           reduce(OP_max, empty, GPUC_AXES(0), false), reduce(OP_sum, one, GPUC_ALL_AXES, false),
           reduce(OP_argmax, one, GPUC_ALL_AXES, false));
    EXPECT_VALUES(gpuc_mean(g, empty->node, GPUC_AXES(1), false), GPUC_FLOAT32, NAN, NAN, NAN);
}

START_TEST(reductions_feed_reductions) {
    array x = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(33, 33));
    array in_rows = apply(OP_subtract, x, reduce(OP_max, x, GPUC_AXES(1), true));
    array in_both = apply(OP_multiply, in_rows, reduce(OP_sum, in_rows, GPUC_AXES(0), true));
    EXPECT(in_both,
           reduce(OP_min, reduce(OP_sum, in_both, GPUC_AXES(1), false), GPUC_AXES(0), false),
           apply(OP_add, x, reduce(OP_sum, x, GPUC_ALL_AXES, false)));
}

START_TEST(every_statistic) {
    const gpuc_dtype floats[] = {GPUC_FLOAT32, GPUC_FLOAT16, GPUC_BFLOAT16, GPUC_FLOAT64};
    array x = noise(floats[_i], GPUC_SHAPE(9, 300));
    array of_lanes[] = {statistic(MEAN, x, GPUC_AXES(-1)), statistic(VAR, x, GPUC_AXES(-1)),
                        statistic(STD, x, GPUC_AXES(-1)), statistic(LOGSUMEXP, x, GPUC_AXES(-1))};
    array results[STATISTIC_COUNT] = {statistic(SOFTMAX, x, GPUC_AXES(-1)),
                                      statistic(LOG_SOFTMAX, x, GPUC_AXES(-1))};
    for (size_t i = 0; i < COUNT_OF(of_lanes); i++)
        results[2 + i] = broadcast(of_lanes[i], x->shape);
    expect_packed(results, STATISTIC_COUNT);
}

START_TEST(softmax_in_this_layout) {
    array x = noise(GPUC_FLOAT32, layouts[_i]);
    EXPECT(statistic(SOFTMAX, x, GPUC_AXES(1)));
}

START_TEST(statistics_survive_large_values) {
    array far =
        apply(OP_add, noise(GPUC_FLOAT32, GPUC_SHAPE(4, 300)), constant(GPUC_FLOAT32, 1000));
    array masked = VECTOR(GPUC_FLOAT32, -INFINITY, 1, 2, -INFINITY);
    EXPECT(statistic(VAR, far, GPUC_AXES(1)), statistic(SOFTMAX, far, GPUC_AXES(1)),
           statistic(LOGSUMEXP, far, GPUC_AXES(1)), statistic(SOFTMAX, masked, GPUC_ALL_AXES));
    gpuc_node edges =
        reshape(VECTOR(GPUC_FLOAT32, -INFINITY, -INFINITY, INFINITY, 1), GPUC_SHAPE(2, 2))->node;
    EXPECT_VALUES(gpuc_logsumexp(g, edges, GPUC_AXES(1), false), GPUC_FLOAT32, -INFINITY, INFINITY);
}

START_TEST(statistics_of_integers_and_complex_numbers) {
    gpuc_node bytes = VECTOR(GPUC_UINT8, 255, 255, 254, 254)->node;
    gpuc_node points = VECTOR(GPUC_COMPLEX64, number_of(3, 4), number_of(-3, -4))->node;
    EXPECT_VALUES(gpuc_mean(g, bytes, GPUC_ALL_AXES, false), GPUC_FLOAT64, 254.5);
    EXPECT_VALUES(gpuc_var(g, bytes, GPUC_ALL_AXES, 0, false), GPUC_FLOAT64, 0.25);
    EXPECT_VALUES(gpuc_std(g, points, GPUC_ALL_AXES, 0, false), GPUC_FLOAT32, 5);
}

void reductions_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_reduction_of_this_type, 0, GPUC_DTYPE_COUNT);
    tcase_add_loop_test(tests, every_reduction_in_this_layout, 0, COUNT_OF(layouts));
    tcase_add_test(tests, any_set_of_axes);
    tcase_add_test(tests, whole_arrays);
    tcase_add_test(tests, the_first_extreme_of_a_long_row);
    tcase_add_loop_test(tests, a_narrow_extreme_beside_its_position, 0,
                        on_host() || on_cuda() || is_thorough() ? 6 : 1);
    tcase_add_test(tests, sums_carry_infinities_and_nan);
    tcase_add_test(tests, empty_and_zero_dimensional);
    tcase_add_test(tests, reductions_feed_reductions);
    tcase_add_loop_test(tests, every_statistic, 0, 4);
    tcase_add_loop_test(tests, softmax_in_this_layout, 0, COUNT_OF(layouts));
    tcase_add_test(tests, statistics_survive_large_values);
    tcase_add_test(tests, statistics_of_integers_and_complex_numbers);
}
