/* Matrix products. Every test starts with NaNs in the memory that results will get. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define MATRIX(...) whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(__VA_ARGS__))

START_TEST(product_of_this_type) {
    poison_memory();
    array a = noise(_i, GPUC_SHAPE(40, 72)), b = noise(_i, GPUC_SHAPE(72, 48));
    array odd = whole_numbers(_i, GPUC_SHAPE(2, 35, 41));
    EXPECT(matmul(a, b), matmul(odd, transpose(odd)));
}

START_TEST(small_and_skinny_products) {
    poison_memory();
    EXPECT(matmul(MATRIX(1, 1), MATRIX(1, 1)), matmul(MATRIX(2, 3), MATRIX(3, 4)),
           matmul(MATRIX(67, 1), MATRIX(1, 45)), matmul(MATRIX(3, 5001), MATRIX(5001, 2)));
}

START_TEST(vectors_lose_their_axis) {
    poison_memory();
    array v = MATRIX(130);
    EXPECT(matmul(v, v), matmul(MATRIX(70, 130), v), matmul(v, MATRIX(130, 70)),
           matmul(MATRIX(3, 7, 130), v), matmul(v, MATRIX(3, 130, 7)));
}

START_TEST(batches_broadcast) {
    poison_memory();
    EXPECT(matmul(MATRIX(3, 33, 40), MATRIX(3, 40, 35)), matmul(MATRIX(3, 33, 40), MATRIX(40, 35)),
           matmul(MATRIX(33, 40), MATRIX(3, 40, 35)),
           matmul(MATRIX(2, 1, 33, 40), MATRIX(1, 3, 40, 35)));
}

START_TEST(operands_are_views) {
    poison_memory();
    array x = MATRIX(41, 41), y = MATRIX(41, 41), broad = MATRIX(45, 90);
    array inner = slice(slice(broad, 0, (struct range){3, -1, 1}), 1, (struct range){5, 46, 1});
    array strided = slice(slice(broad, 0, (struct range){0, 41, 1}), 1, (struct range){1, 83, 2});
    array heads = permute(MATRIX(41, 3, 41), GPUC_AXES(1, 0, 2));
    EXPECT(matmul(transpose(x), y), matmul(x, transpose(y)), matmul(transpose(x), transpose(y)),
           matmul(inner, transpose(inner)), matmul(strided, y), matmul(flip(x, 0), flip(y, 1)),
           matmul(broadcast(MATRIX(41), x->shape), y), matmul(heads, transpose(heads)),
           matmul(flip(heads, 0), y));
}

START_TEST(products_among_other_work) {
    poison_memory();
    array x = whole_numbers(GPUC_INT8, GPUC_SHAPE(37, 64));
    array hidden = apply(OP_relu, apply(OP_add, matmul(x, MATRIX(64, 40)), MATRIX(40)), NULL);
    array scores = matmul(hidden, MATRIX(40, 33));
    EXPECT(statistic(SOFTMAX, scores, GPUC_AXES(-1)), transpose(scores));
}

START_TEST(empty_operands) {
    poison_memory();
    EXPECT(matmul(MATRIX(3, 2, 0), MATRIX(3, 0, 3)), matmul(MATRIX(0), MATRIX(0)),
           matmul(MATRIX(0, 4), MATRIX(4, 3)), matmul(MATRIX(0, 2, 4), MATRIX(4, 3)),
           matmul(MATRIX(40, 0), MATRIX(0, 40)));
}

START_TEST(halves_accumulate_in_float32) {
    const gpuc_dtype halves[] = {GPUC_FLOAT16, GPUC_BFLOAT16};
    gpuc_node ones = filled(g, halves[_i], GPUC_SHAPE(32, 4096), 1);
    gpuc_node product = gpuc_matmul(g, ones, gpuc_matrix_transpose(g, ones));
    EXPECT_VALUES(gpuc_min(g, product, GPUC_ALL_AXES, false), halves[_i], 4096);
}

void matmul_tests(TCase *tests) {
    tcase_add_loop_test(tests, product_of_this_type, 0, GPUC_DTYPE_COUNT);
    tcase_add_test(tests, small_and_skinny_products);
    tcase_add_test(tests, vectors_lose_their_axis);
    tcase_add_test(tests, batches_broadcast);
    tcase_add_test(tests, operands_are_views);
    tcase_add_test(tests, products_among_other_work);
    tcase_add_test(tests, empty_operands);
    tcase_add_loop_test(tests, halves_accumulate_in_float32, 0, is_wrapped() ? 0 : 2);
}
