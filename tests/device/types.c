/* Casts, and the values of operations that mix types. The builder suite has the type rules. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define ROW_LENGTH 200

/* The type's special values, then noise. */
static array sample_row(gpuc_dtype dtype) {
    array special = special_values(dtype), filler = noise(dtype, GPUC_SHAPE(ROW_LENGTH));
    number values[ROW_LENGTH];
    for (int64_t i = 0; i < ROW_LENGTH; i++)
        values[i] = (i < special->size ? special : filler)->at[i].value;
    return input(dtype, GPUC_SHAPE(1, ROW_LENGTH), values);
}

START_TEST(every_type_converts_to_this_one) {
    array row = reshape(iota(GPUC_DTYPE_COUNT), GPUC_SHAPE(GPUC_DTYPE_COUNT, 1));
    array rows = constant(_i, 0);
    for (gpuc_dtype from = 0; from < GPUC_DTYPE_COUNT; from++)
        rows = where(apply(OP_equal, row, constant(GPUC_INT64, from)), cast(sample_row(from), _i),
                     rows);
    EXPECT(rows);
}

START_TEST(operands_are_promoted_before_the_op) {
    const struct {
        enum op op;
        gpuc_dtype a, b;
    } uses[] = {
        {OP_add, GPUC_INT8, GPUC_UINT8},         {OP_add, GPUC_BOOL, GPUC_INT16},
        {OP_subtract, GPUC_UINT64, GPUC_INT64},  {OP_less, GPUC_UINT32, GPUC_INT32},
        {OP_multiply, GPUC_INT32, GPUC_FLOAT32}, {OP_multiply, GPUC_FLOAT16, GPUC_BFLOAT16},
        {OP_add, GPUC_UINT8, GPUC_FLOAT16},      {OP_add, GPUC_FLOAT64, GPUC_COMPLEX64},
        {OP_divide, GPUC_UINT8, GPUC_INT32},     {OP_logical_and, GPUC_FLOAT32, GPUC_COMPLEX64},
        {OP_hypot, GPUC_INT8, GPUC_INT8},        {OP_make_complex, GPUC_FLOAT16, GPUC_BFLOAT16},
    };
    array results[COUNT_OF(uses)];
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        results[i] = apply(uses[i].op, sample_row(uses[i].a), flip(sample_row(uses[i].b), 1));
    expect_packed(results, COUNT_OF(results));
}

START_TEST(numbers_are_rounded_to_the_type_they_meet) {
    gpuc_node bytes = VECTOR(GPUC_UINT8, 0, 51, 255)->node, ones = VECTOR(GPUC_FLOAT16, 1)->node;
    EXPECT_VALUES(gpuc_add(g, bytes, gpuc_int(g, 2)), GPUC_UINT8, 2, 53, 1);
    EXPECT_VALUES(gpuc_divide(g, bytes, gpuc_int(g, 255)), GPUC_FLOAT64, 0, 0.2, 1);
    EXPECT_VALUES(gpuc_multiply(g, ones, gpuc_float(g, 0.1)), GPUC_FLOAT16, 0x1.998p-4);
    EXPECT_VALUES(gpuc_equal(g, VECTOR(GPUC_FLOAT32, 0.1)->node, gpuc_float(g, 0.1)), GPUC_BOOL, 1);
    EXPECT_VALUES(gpuc_add(g, VECTOR(GPUC_FLOAT32, 1)->node, gpuc_complex(g, 2, 3)), GPUC_COMPLEX64,
                  number_of(3, 3));
    EXPECT_VALUES(gpuc_add(g, gpuc_int(g, INT64_MAX - 1), gpuc_bool(g, true)), GPUC_INT64,
                  INT64_MAX);
}

START_TEST(any_nonzero_byte_is_true) {
    const uint8_t bytes[16] = {2, 0, 255, 1, 4, 128};
    gpuc_node x = gpuc_array(g, GPUC_BOOL, GPUC_SHAPE(16), bytes);
    gpuc_node picked = gpuc_take(g, x, VECTOR(GPUC_INT64, 0, 1, 2, 5)->node, 0, GPUC_OR_FAIL);
    EXPECT_VALUES(total(g, x), GPUC_INT64, 5);
    EXPECT_VALUES(total(g, gpuc_logical_and(g, x, gpuc_bool(g, true))), GPUC_INT64, 5);
    EXPECT_VALUES(gpuc_astype(g, picked, GPUC_INT8), GPUC_INT8, 1, 0, 1, 1);
    EXPECT_VALUES(gpuc_argmax(g, x, GPUC_ALL_AXES, false), GPUC_INT64, 0);
    EXPECT_VALUES(gpuc_top_k(g, x, 2, 0, true).indices, GPUC_INT64, 0, 2);
    EXPECT_VALUES(total(g, gpuc_sort(g, x, 0, false)), GPUC_INT64, 5);
    EXPECT_VALUES(gpuc_unique_counts(g, x).counts, GPUC_INT64, 11, 5);

    AUTO(json_decref) json_t *plan = explain(x);
    ck_assert_uint_eq(json_array_size(report_at(plan, "steps")), 0);
}

void types_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_type_converts_to_this_one, 0, GPUC_DTYPE_COUNT);
    tcase_add_test(tests, operands_are_promoted_before_the_op);
    tcase_add_test(tests, numbers_are_rounded_to_the_type_they_meet);
    tcase_add_test(tests, any_nonzero_byte_is_true);
}
