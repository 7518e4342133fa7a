/* Inputs that other array libraries have got wrong, with the right results written out. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define FLOATS(...) (VECTOR(GPUC_FLOAT32, __VA_ARGS__)->node)
#define INTS(...) (VECTOR(GPUC_INT32, __VA_ARGS__)->node)

/* In memory, so that the job that reads them cannot fold them away. */
static gpuc_node copies(gpuc_dtype dtype, gpuc_shape shape, double value) {
    return stored(filled(g, dtype, shape, value));
}

START_TEST(over_four_billion_elements_in_little_memory) {
    gpuc_node column = copies(GPUC_FLOAT32, GPUC_SHAPE(1, 65537, 1), 1);
    gpuc_node row = copies(GPUC_FLOAT32, GPUC_SHAPE(1, 1, 65537), 1);
    gpuc_node count = total(g, gpuc_equal(g, column, row));
    AUTO(json_decref) json_t *plan = explain(count);
    ck_assert_int_lt(report_number(plan, "scratch_bytes"), 16 * MIB);
    EXPECT_VALUES(count, GPUC_INT64, 4295098369);
}

START_TEST(positions_beyond_32_bits) {
    gpuc_node far = gpuc_reshape(g, gpuc_iota(g, (int64_t)3 << 32), GPUC_SHAPE(3, -1));
    gpuc_subscript last[] = {{.kind = GPUC_ELLIPSIS}, {GPUC_AT, .start = -1}};
    EXPECT_VALUES(gpuc_index(g, far, last, 2), GPUC_INT64, 0xffffffff, 0x1ffffffff, 0x2ffffffff);
}

START_TEST(long_float32_sums) {
    gpuc_node ones = copies(GPUC_FLOAT32, GPUC_SHAPE(20000000, 2), 1);
    EXPECT_VALUES(gpuc_mean(g, ones, GPUC_AXES(0), false), GPUC_FLOAT32, 1, 1);
    /* Rounding errors that all go the same way. */
    real sum = read_number(g, total(g, copies(GPUC_FLOAT32, GPUC_SHAPE(20000000), 0.1)));
    real ulps = fabsl(sum - 20000000 * (real)0.1F) / ulp(GPUC_FLOAT32, sum);
    REQUIRE(ulps <= 16, "the sum is %.9Lg, off by %.0Lf ulps", sum, ulps);
}

START_TEST(narrow_accumulators) {
    gpuc_node small = copies(GPUC_FLOAT16, GPUC_SHAPE(1 << 20), 1e-5);
    EXPECT_VALUES(gpuc_mean(g, small, GPUC_ALL_AXES, false), GPUC_FLOAT16,
                  number_convert(1e-5, GPUC_FLOAT64, GPUC_FLOAT16));
    EXPECT_VALUES(total(g, copies(GPUC_FLOAT16, GPUC_SHAPE(3000), 1)), GPUC_FLOAT16, 3000);
}

START_TEST(narrow_intermediates) {
    gpuc_node x = VECTOR(GPUC_FLOAT16, 300)->node, y = gpuc_multiply(g, x, x);
    EXPECT_VALUES(gpuc_divide(g, y, x), GPUC_FLOAT16, INFINITY);
    EXPECT_VALUES(gpuc_isinf(g, y), GPUC_BOOL, true);
}

START_TEST(reduction_identities) {
    for (int length = 1; length <= 2; length++) {
        gpuc_node low = copies(GPUC_FLOAT32, GPUC_SHAPE(length), -INFINITY);
        gpuc_node high = copies(GPUC_FLOAT32, GPUC_SHAPE(length), INFINITY);
        EXPECT_VALUES(gpuc_max(g, low, GPUC_ALL_AXES, false), GPUC_FLOAT32, -INFINITY);
        EXPECT_VALUES(gpuc_argmax(g, low, GPUC_ALL_AXES, false), GPUC_INT64, 0);
        EXPECT_VALUES(gpuc_min(g, high, GPUC_ALL_AXES, false), GPUC_FLOAT32, INFINITY);
        EXPECT_VALUES(gpuc_argmin(g, high, GPUC_ALL_AXES, false), GPUC_INT64, 0);
    }
    gpuc_max(g, gpuc_iota(g, 0), GPUC_ALL_AXES, false);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_INVALID, "max", "empty");
}

START_TEST(nan_in_reductions) {
    EXPECT_VALUES(gpuc_max(g, FLOATS(1, NAN), GPUC_ALL_AXES, false), GPUC_FLOAT32, NAN);
    EXPECT_VALUES(gpuc_max(g, FLOATS(NAN, 1), GPUC_ALL_AXES, false), GPUC_FLOAT32, NAN);
    EXPECT_VALUES(gpuc_argmax(g, FLOATS(NAN, 4.5), GPUC_ALL_AXES, false), GPUC_INT64, 0);
}

START_TEST(nan_and_zeros_in_sorts) {
    EXPECT_VALUES(gpuc_sort(g, FLOATS(-NAN, NAN, -INFINITY, INFINITY, -1, 1), 0, false),
                  GPUC_FLOAT32, -INFINITY, -1, 1, INFINITY, NAN, NAN);
    EXPECT_VALUES(gpuc_argsort(g, FLOATS(0.0, -0.0), 0, false), GPUC_INT64, 0, 1);
}

START_TEST(integer_division) {
    EXPECT_VALUES(gpuc_floor_divide(g, INTS(0, 1, -1), gpuc_int(g, 0)), GPUC_INT32, 0, 0, 0);
    EXPECT_VALUES(gpuc_remainder(g, INTS(5), gpuc_int(g, 0)), GPUC_INT32, 0);
    EXPECT_VALUES(gpuc_floor_divide(g, INTS(INT32_MIN), gpuc_int(g, -1)), GPUC_INT32, INT32_MIN);
    EXPECT_VALUES(gpuc_floor_divide(g, INTS(0, 1, 2, 3), gpuc_int(g, -2)), GPUC_INT32, 0, -1, -1,
                  -2);
}

START_TEST(integers_do_not_pass_through_floats) {
    EXPECT_VALUES(gpuc_pow(g, VECTOR(GPUC_INT64, 123456789)->node, gpuc_int(g, 2)), GPUC_INT64,
                  15241578750190521);
}

START_TEST(division_is_not_approximate) {
    gpuc_node quotient = gpuc_divide(g, FLOATS(148, 1073, 2112), FLOATS(37, 37, 33));
    EXPECT_VALUES(gpuc_trunc(g, quotient), GPUC_FLOAT32, 4, 29, 64);
}

START_TEST(no_rewrite_changes_a_value) {
    gpuc_node x = FLOATS(NAN, INFINITY, 1), zero = gpuc_int(g, 0);
    EXPECT_VALUES(gpuc_multiply(g, x, zero), GPUC_FLOAT32, NAN, NAN, 0);
    EXPECT_VALUES(gpuc_subtract(g, x, x), GPUC_FLOAT32, NAN, NAN, 0);
    EXPECT_VALUES(gpuc_divide(g, FLOATS(1), zero), GPUC_FLOAT32, INFINITY);
    EXPECT_VALUES(gpuc_add(g, FLOATS(-0.0), zero), GPUC_FLOAT32, 0.0);
}

START_TEST(scalar_forms) {
    EXPECT_VALUES(gpuc_logical_or(g, INTS(0, 1), gpuc_int(g, 1)), GPUC_BOOL, true, true);
    EXPECT_VALUES(gpuc_logical_xor(g, INTS(0, 1), gpuc_int(g, 1)), GPUC_BOOL, true, false);
}

START_TEST(ranges_and_steps) {
    EXPECT_VALUES(slice(iota(5), 0, (struct range){0, 5, 2})->node, GPUC_INT64, 0, 2, 4);
    EXPECT_VALUES(gpuc_linspace(g, 0, 5, 10, false), GPUC_FLOAT64, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5,
                  4, 4.5);
}

START_TEST(negative_strides) {
    array x = reshape(VECTOR(GPUC_INT32, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), GPUC_SHAPE(3, 4));
    EXPECT_VALUES(pick(transpose(flip(x, 1)), 0, 0)->node, GPUC_INT32, 3, 7, 11);
}

/* The last handle is gone when the job runs, so the daemon is free to reuse the buffer. */
START_TEST(a_result_that_overlaps_its_operand) {
    gpuc_tensor *tensor = keep_node(g, gpuc_reshape(g, gpuc_iota(g, 10000), GPUC_SHAPE(100, 100)));
    gpuc_node x = gpuc_from_tensor(g, tensor);
    gpuc_node updated = gpuc_assign(g, x, x, gpuc_add(g, x, gpuc_matrix_transpose(g, x)));
    AUTO(gpuc_future_free) gpuc_future *future = submit(g, updated, GPUC_KEEP);
    gpuc_tensor_free(tensor);
    new_graph();
    AUTO(gpuc_tensor_free) gpuc_tensor *sum = future_tensor(future);
    EXPECT_VALUES(total(g, gpuc_from_tensor(g, sum)), GPUC_INT64, 99990000);
}

void pitfalls_tests(TCase *tests) {
    if (!is_wrapped()) {
        tcase_add_test(tests, over_four_billion_elements_in_little_memory);
        tcase_add_test(tests, long_float32_sums);
        tcase_add_test(tests, narrow_accumulators);
    }
    tcase_add_test(tests, positions_beyond_32_bits);
    tcase_add_test(tests, narrow_intermediates);
    tcase_add_test(tests, reduction_identities);
    tcase_add_test(tests, nan_in_reductions);
    tcase_add_test(tests, nan_and_zeros_in_sorts);
    tcase_add_test(tests, integer_division);
    tcase_add_test(tests, integers_do_not_pass_through_floats);
    tcase_add_test(tests, division_is_not_approximate);
    tcase_add_test(tests, no_rewrite_changes_a_value);
    tcase_add_test(tests, scalar_forms);
    tcase_add_test(tests, ranges_and_steps);
    tcase_add_test(tests, negative_strides);
    tcase_add_test(tests, a_result_that_overlaps_its_operand);
}
