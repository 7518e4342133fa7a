/* Every elementwise row of the op table, for every type that it is defined for. */
#include "tests/reference/array.h"
#include "tests/suites.h"

/* Makes two vectors that pair the type's special values with each other, and then with noise. */
static void operands(gpuc_dtype dtype, array pair[2]) {
    enum { STRIDE = 7 }; /* prime to each count of special values, so every pair comes up */
    array special = special_values(dtype);
    int64_t partners = is_wrapped() ? 1 : is_complex(dtype) ? 12 : special->size;
    int64_t paired = special->size * partners, size = paired + (is_wrapped() ? 9 : 500);
    for (int side = 0; side < 2; side++) {
        array filler = noise(dtype, GPUC_SHAPE(size));
        number *values = TEST_NEW(number, size);
        for (int64_t i = 0; i < size; i++) {
            int64_t shift = i / special->size * STRIDE * side;
            values[i] =
                (i < paired ? special->at[(i + shift) % special->size] : filler->at[i]).value;
        }
        pair[side] = input(dtype, GPUC_SHAPE(size), values);
    }
}

/* Whether the op takes the type as it is. The suite of types covers the conversions. */
static bool takes(enum op op, gpuc_dtype dtype) {
    gpuc_dtype converted;
    return ops[op].name && ops[op].kind == OP_ELEMENTWISE &&
           op_operand_dtype(op, dtype, &converted) == GPUC_OK && converted == dtype;
}

static array applied(enum op op, array a, array b) {
    if (op == OP_where)
        return where(a, b, a);
    if (op == OP_philox_low || op == OP_philox_high)
        return philox(op, a, b, flip(b, 0));
    return apply(op, a, ops[op].arity > 1 ? b : NULL);
}

START_TEST(every_op_agrees_with_the_reference) {
    array pair[2], results[OP_LIMIT];
    operands(_i, pair);
    int count = 0;
    for (enum op op = 0; op < OP_LIMIT; op++)
        if (takes(op, _i) && op != OP_order_key)
            results[count++] = applied(op, pair[0], pair[1]);
    expect_packed(results, count);
}

START_TEST(keys_order_as_their_values_do) {
    array pair[2];
    operands(_i, pair);
    AUTO(gpuc_buffer_free) gpuc_buffer *left = read_node(g, gpuc_order_key(g, pair[0]->node));
    AUTO(gpuc_buffer_free) gpuc_buffer *right = read_node(g, gpuc_order_key(g, pair[1]->node));
    ck_assert_int_eq(gpuc_buffer_type(left)->dtype, GPUC_UINT64);
    const uint64_t *a = gpuc_buffer_data(left), *b = gpuc_buffer_data(right);
    for (int64_t i = 0; i < pair[0]->size; i++) {
        real x = creall(pair[0]->at[i].value), y = creall(pair[1]->at[i].value);
        REQUIRE(real_order(a[i], b[i]) == real_order(x, y), "the keys of %Lg and %Lg", x, y);
        REQUIRE(dtypes[_i].size == 8 || a[i] <= UINT32_MAX, "the key of %Lg is wide", x);
    }
}

/* Lengths around the sizes of vectors, groups and blocks. */
START_TEST(every_element_is_written_at_any_length) {
    const int64_t lengths[] = {1, 2, 3, 31, 255, 256, 257, 1024, 4099, 70001};
    poison_memory();
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        gpuc_shape shape = GPUC_SHAPE(lengths[i]);
        array scaled = apply(OP_multiply, constant(GPUC_FLOAT32, 2.5), noise(GPUC_FLOAT32, shape));
        EXPECT(apply(OP_add, scaled, noise(GPUC_FLOAT32, shape)));
    }
}

START_TEST(operands_broadcast) {
    const gpuc_shape shapes[][2] = {
        {{2, {5, 8}}, {1, {8}}},
        {{2, {5, 1}}, {2, {1, 7}}},
        {{3, {3, 1, 5}}, {3, {3, 4, 1}}},
        {{0}, {2, {2, 3}}},
        {{0}, {0}},
        {{2, {0, 3}}, {1, {3}}},
        {{2, {4, 1}}, {2, {1, 0}}},
        {{16, {2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1}},
         {15, {2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2}}},
    };
    array results[COUNT_OF(shapes)];
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        results[i] =
            apply(OP_subtract, noise(GPUC_INT16, shapes[i][0]), noise(GPUC_INT16, shapes[i][1]));
    expect_all(results, COUNT_OF(results));
}

START_TEST(clip_keeps_nan) {
    gpuc_node x = VECTOR(GPUC_FLOAT32, -INFINITY, -3, 0.5, 7, NAN)->node;
    EXPECT_VALUES(gpuc_clip(g, x, gpuc_int(g, -1), gpuc_int(g, 2)), GPUC_FLOAT32, -1, -1, 0.5, 2,
                  NAN);
}

void elementwise_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_op_agrees_with_the_reference, 0, GPUC_DTYPE_COUNT);
    tcase_add_loop_test(tests, keys_order_as_their_values_do, 0, GPUC_COMPLEX64);
    tcase_add_test(tests, every_element_is_written_at_any_length);
    tcase_add_test(tests, operands_broadcast);
    tcase_add_test(tests, clip_keeps_nan);
}
