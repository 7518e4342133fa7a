/* Cumulative sums and products. */
#include "tests/reference/array.h"
#include "tests/reference/total.h"
#include "tests/suites.h"

#define SUMS(x, axis) scan(OP_add, x, axis)
#define PRODUCTS(x, axis) scan(OP_multiply, x, axis)

/* Factors whose products neither vanish nor overflow, however they are grouped. */
static array factors(gpuc_dtype dtype, gpuc_shape shape) {
    int64_t size = shape_size(&shape);
    number *values = TEST_NEW(number, size);
    for (int64_t i = 0; i < size; i++) {
        if (dtype == GPUC_BOOL)
            values[i] = random_below(50) > 0;
        else if (!is_inexact(dtype))
            values[i] = 2 * random_below(50) - 49;
        else if (is_complex(dtype))
            values[i] = cexpl(I * (real)random_below(1000));
        else
            values[i] = (random_below(2) ? 1 : -1) * expl((real)(random_below(201) - 100) / 5000);
    }
    return input(dtype, shape, values);
}

START_TEST(scans_of_this_type) {
    gpuc_dtype dtype = telling_types[_i];
    poison_memory();
    EXPECT(SUMS(noise(dtype, GPUC_SHAPE(3, 700)), 1),
           SUMS(whole_numbers(dtype, GPUC_SHAPE(3, 700)), 1),
           PRODUCTS(factors(dtype, GPUC_SHAPE(3, 700)), 1));
}

START_TEST(along_every_axis) {
    const gpuc_shape shapes[] = {GPUC_SHAPE(5, 33, 7), GPUC_SHAPE(2, 1030, 3),
                                 GPUC_SHAPE(300, 1, 257), GPUC_SHAPE(9001, 2, 2)};
    array terms = whole_numbers(GPUC_FLOAT32, shapes[_i]), odd = factors(GPUC_INT64, shapes[_i]);
    for (int axis = 0; axis < 3; axis++) {
        EXPECT(SUMS(terms, axis));
        if (is_thorough())
            EXPECT(PRODUCTS(odd, axis - 3));
    }
}

START_TEST(lengths_around_powers_of_two) {
    int last = is_wrapped() ? 12 : 17;
    for (int power = 1; power <= last; power += is_thorough() ? 1 : 5) {
        for (int64_t length = (1 << power) - 1; length <= (1 << power) + 1; length++) {
            new_graph();
            EXPECT(SUMS(noise(GPUC_INT64, GPUC_SHAPE(length)), 0));
            if (is_thorough())
                EXPECT(PRODUCTS(factors(GPUC_INT64, GPUC_SHAPE(length, 2)), 0));
        }
    }
}

/* Nothing before a NaN or an infinity is touched by it, and nothing after it recovers. */
START_TEST(special_values_reach_only_later_elements) {
    enum { LENGTH = 2500 };
    const gpuc_dtype types[] = {GPUC_FLOAT32, GPUC_FLOAT16, GPUC_BFLOAT16, GPUC_FLOAT64};
    const real tiny = ulp(types[_i], 0);
    /* The usual element of a row, and two that stand out. */
    const real rows[][3] = {
        {1, INFINITY, -INFINITY}, {1, -INFINITY, 2},    {1, NAN, 1},
        {-1, 0, INFINITY},        {-1, INFINITY, -0.0}, {0, tiny, 3 * tiny},
    };
    number *values = TEST_NEW(number, COUNT_OF(rows) * LENGTH);
    for (size_t i = 0; i < COUNT_OF(rows) * LENGTH; i++)
        values[i] = rows[i / LENGTH][i % LENGTH == 255 ? 1 : i % LENGTH == 2049 ? 2 : 0];
    array x = input(types[_i], GPUC_SHAPE(COUNT_OF(rows), LENGTH), values);
    EXPECT(SUMS(x, 1), PRODUCTS(x, 1));
}

START_TEST(halves_accumulate_in_float32) {
    const gpuc_dtype halves[] = {GPUC_FLOAT16, GPUC_BFLOAT16};
    EXPECT(SUMS(broadcast(constant(halves[_i], 1), GPUC_SHAPE(5000)), 0));
}

START_TEST(among_views_and_other_work) {
    array x = whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(37, 41));
    array sums = SUMS(apply(OP_square, flip(transpose(x), 1), NULL), 1);
    EXPECT(apply(OP_subtract, transpose(sums), x), reduce(OP_max, SUMS(sums, 0), GPUC_AXES(1), 0));
}

START_TEST(empty_and_single_elements) {
    array empty = noise(GPUC_FLOAT32, GPUC_SHAPE(3, 0)), one = noise(GPUC_INT8, GPUC_SHAPE(1, 4));
    EXPECT(SUMS(empty, 0), SUMS(empty, 1), PRODUCTS(empty, 1), SUMS(one, 0));
    EXPECT_VALUES(gpuc_cumulative_prod(g, empty->node, 1, true), GPUC_FLOAT32, 1, 1, 1);
    gpuc_cumulative_sum(g, constant(GPUC_FLOAT32, 1)->node, 1, false);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_BAD_INDEX, "cumulative_sum", "axis");
}

START_TEST(the_initial_value_comes_first) {
    gpuc_node x = reshape(VECTOR(GPUC_INT8, 100, 100, -2, 3), GPUC_SHAPE(2, 2))->node;
    EXPECT_VALUES(gpuc_cumulative_sum(g, x, 1, true), GPUC_INT64, 0, 100, 200, 0, -2, 1);
    EXPECT_VALUES(gpuc_cumulative_prod(g, x, 0, true), GPUC_INT64, 1, 1, 100, 100, -200, 300);
}

/* Too long for the reference to hold. The terms are all positive and mostly the same, so that
 * rounding errors add up. */
START_TEST(long_float32_sums_are_accurate_and_repeatable) {
    const gpuc_shape shapes[] = {GPUC_SHAPE((1 << 24) + 1, 1), GPUC_SHAPE((1 << 25) - 1, 1),
                                 GPUC_SHAPE(1 << 22, 1), GPUC_SHAPE(10000000, 3)};
    int64_t size = shape_size(&shapes[_i]), columns = shapes[_i].dims[1];
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_FLOAT32, shapes[_i], &buffer));
    float *terms = gpuc_buffer_data(buffer);
    for (int64_t i = 0; i < size; i++)
        terms[i] = i % 1001 ? 0.1F : 7.3F;
    gpuc_node sums = gpuc_cumulative_sum(g, gpuc_from_buffer(g, buffer), 0, false);

    AUTO(gpuc_buffer_free) gpuc_buffer *result = read_node(g, sums);
    const float *actual = gpuc_buffer_data(result);
    for (int64_t column = 0; column < columns; column++) {
        double exact = 0;
        for (int64_t i = column; i < size; i += columns) {
            exact += terms[i];
            REQUIRE(fabs(actual[i] - exact) <= SUM_ULPS * FLT_EPSILON * exact,
                    "element %lld is %.9g, not %.9g", (long long)i, actual[i], exact);
        }
    }
    expect_repeatable(sums, 1);
}

void scans_tests(TCase *tests) {
    tcase_add_loop_test(tests, scans_of_this_type, 0, telling_type_count());
    tcase_add_loop_test(tests, along_every_axis, 0, is_thorough() && !is_wrapped() ? 4 : 2);
    tcase_add_test(tests, lengths_around_powers_of_two);
    tcase_add_loop_test(tests, special_values_reach_only_later_elements, 0, is_thorough() ? 4 : 1);
    tcase_add_loop_test(tests, halves_accumulate_in_float32, 0, is_thorough() ? 2 : 1);
    tcase_add_test(tests, among_views_and_other_work);
    tcase_add_test(tests, empty_and_single_elements);
    tcase_add_test(tests, the_initial_value_comes_first);
    tcase_add_loop_test(tests, long_float32_sums_are_accurate_and_repeatable, 0,
                        is_wrapped()    ? 0
                        : is_thorough() ? 4
                                        : 1);
}
