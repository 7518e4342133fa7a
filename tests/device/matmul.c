/* Matrix products. Every test starts with NaNs in the memory that results will get. Sums of over
 * 128 terms are too long for a band, and so go to a library. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define MATRIX(...) whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(__VA_ARGS__))

START_TEST(product_of_this_type) {
    poison_memory();
    array a = noise(_i, GPUC_SHAPE(40, 136)), b = noise(_i, GPUC_SHAPE(136, 48));
    array odd = whole_numbers(_i, GPUC_SHAPE(2, 35, 131));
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
    int64_t k = _i ? 130 : 20;
    EXPECT(matmul(MATRIX(3, 13, k), MATRIX(3, k, 35)), matmul(MATRIX(3, 13, k), MATRIX(k, 35)),
           matmul(MATRIX(13, k), MATRIX(3, k, 35)),
           matmul(MATRIX(2, 1, 13, k), MATRIX(1, 3, k, 35)));
}

START_TEST(operands_are_views) {
    poison_memory();
    int64_t side = _i ? 131 : 31;
    array x = MATRIX(side, side), y = MATRIX(side, side), broad = MATRIX(side + 4, 2 * side + 8);
    array inner = slice(slice(broad, 0, RANGE(3, -1, 1)), 1, RANGE(5, side + 5, 1));
    array strided = slice(slice(broad, 0, RANGE(0, side, 1)), 1, RANGE(1, 2 * side + 1, 2));
    array heads = permute(MATRIX(41, 3, side), GPUC_AXES(1, 0, 2));
    EXPECT(matmul(transpose(x), y), matmul(x, transpose(y)), matmul(transpose(x), transpose(y)),
           matmul(inner, transpose(inner)), matmul(strided, y), matmul(flip(x, 0), flip(y, 1)),
           matmul(broadcast(MATRIX(side), x->shape), y), matmul(heads, transpose(heads)),
           matmul(flip(heads, 0), y));
}

START_TEST(products_among_other_work) {
    poison_memory();
    array x = whole_numbers(GPUC_INT8, GPUC_SHAPE(37, 130));
    array hidden = apply(OP_relu, apply(OP_add, matmul(x, MATRIX(130, 40)), MATRIX(40)), NULL);
    array scores = matmul(hidden, MATRIX(40, 33));
    EXPECT(statistic(SOFTMAX, scores, GPUC_AXES(-1)), transpose(scores));
}

static const gpuc_dtype floats[] = {GPUC_FLOAT32, GPUC_FLOAT16, GPUC_FLOAT64, GPUC_BFLOAT16};

/* Memory runs across the results, and then along the sums. */
START_TEST(a_vector_times_an_aligned_matrix) {
    poison_memory();
    array x = noise(floats[_i], GPUC_SHAPE(136));
    EXPECT(matmul(x, noise(floats[_i], GPUC_SHAPE(136, 76))),
           matmul(noise(floats[_i], GPUC_SHAPE(77, 136)), x));
}

START_TEST(a_few_vectors_times_a_matrix_of_odd_sizes) {
    poison_memory();
    array x = noise(floats[_i], GPUC_SHAPE(3, 131)), w = noise(floats[_i], GPUC_SHAPE(131, 67));
    EXPECT(matmul(x, w), matmul(noise(floats[_i], GPUC_SHAPE(2, 35, 131)), transpose(x)));
}

START_TEST(vectors_times_views_of_a_matrix) {
    poison_memory();
    array x = whole_numbers(floats[_i], GPUC_SHAPE(2, 256));
    array w = whole_numbers(floats[_i], GPUC_SHAPE(130, 136));
    array first = slice(x, 1, RANGE(0, 128, 1)), odd = slice(x, 1, RANGE(1, 256, 2));
    EXPECT(matmul(first, transpose(slice(w, 1, RANGE(8, 136, 1)))),
           matmul(odd, flip(slice(w, 0, RANGE(2, 130, 1)), 0)),
           matmul(first, transpose(slice(w, 1, RANGE(3, 131, 1)))));
}

/* The matrix is large enough for jobs to share, and so for the widest tiling. */
START_TEST(a_layer_with_bias_and_activation) {
    poison_memory();
    gpuc_dtype dtype = floats[_i];
    array w = whole_numbers(dtype, GPUC_SHAPE(24, 5500)),
          bias = whole_numbers(dtype, GPUC_SHAPE(5500));
    array sum = apply(OP_add, matmul(whole_numbers(dtype, GPUC_SHAPE(4, 24)), w), bias);
    EXPECT(cast(apply(OP_relu, sum, NULL), GPUC_FLOAT32));
}

/* A group has room for up to 32 vectors, so the last shift of each is partly empty. */
START_TEST(many_vectors_are_taken_in_shifts) {
    poison_memory();
    gpuc_dtype dtype = floats[_i];
    int64_t count = dtype_is_half(dtype) ? 53 : 13;
    array x = whole_numbers(dtype, GPUC_SHAPE(count, 136)),
          w = whole_numbers(dtype, GPUC_SHAPE(76, 136));
    array y = apply(OP_add, matmul(x, transpose(w)), whole_numbers(dtype, GPUC_SHAPE(76)));
    EXPECT(y, matmul(noise(dtype, GPUC_SHAPE(67, 131)), noise(dtype, GPUC_SHAPE(131, count))));
}

START_TEST(skinny_products_among_other_work) {
    poison_memory();
    array x = MATRIX(2, 96), w = MATRIX(96, 96);
    array y = matmul(x, w), z = matmul(x, transpose(w)), t = matmul(flip(x, 0), w);
    array peak = reduce(OP_max, MATRIX(2, 96), GPUC_AXES(1), true);
    EXPECT(apply(OP_add, apply(OP_subtract, y, peak), z), flip(t, 1),
           CONCAT(1, matmul(MATRIX(2, 96), w), x), pick(matmul(MATRIX(2, 96), w), 0, 0));
}

/* Equal terms round the same way each time, so their errors add up. */
START_TEST(long_sums_of_a_skinny_product_stay_accurate) {
    array tenth = constant(floats[_i], 0.1), one = constant(floats[_i], 1);
    array w = in_memory(broadcast(tenth, GPUC_SHAPE(9, 4090)));
    EXPECT(matmul(w, broadcast(one, GPUC_SHAPE(4090))));
}

/* Threads that step past the end of a line must not multiply its neighbour's terms by 0. */
START_TEST(an_infinity_stays_in_its_own_result) {
    enum { LINES = 120, LENGTH = 72 };
    number *values = TEST_NEW(number, (int64_t)LINES * LENGTH);
    for (int i = 0; i < LINES * LENGTH; i++)
        values[i] = i / LENGTH % 7 == 3 ? INFINITY : 1;
    array x = input(floats[_i], GPUC_SHAPE(LENGTH), values);
    EXPECT(matmul(input(floats[_i], GPUC_SHAPE(LINES, LENGTH), values), x));
}

/* Long enough for a CPU with a few cores to cut it into blocks, along both sides. All terms but
 * the first are 1, so the result is known without the work. */
START_TEST(a_long_product_is_right_in_every_block) {
    enum { SIDE = 1300, LENGTH = 4096 };
    poison_memory();
    gpuc_node numbers = gpuc_astype(g, gpuc_iota(g, SIDE), GPUC_FLOAT32);
    gpuc_node column = gpuc_reshape(g, numbers, GPUC_SHAPE(SIDE, 1));
    gpuc_node is_first = gpuc_equal(g, gpuc_iota(g, LENGTH), gpuc_int(g, 0));
    gpuc_node a = gpuc_where(g, is_first, column, gpuc_float(g, 1));
    gpuc_node expected = gpuc_add(g, gpuc_multiply(g, column, numbers), gpuc_float(g, LENGTH - 1));
    gpuc_node right = gpuc_equal(g, gpuc_matmul(g, a, gpuc_matrix_transpose(g, a)), expected);
    EXPECT_VALUES(total(g, right), GPUC_INT64, SIDE * SIDE);
}

/* Large enough for a call for each sequence, or for each head if they are fewer. Sums of small
 * whole numbers are exact in any order. */
START_TEST(heads_of_attention_are_read_in_place) {
    bool is_large = on_cuda();
    int64_t length = is_large ? 1536 : 640, sequences = _i ? 4 : 2, heads = 3, width = 256;
    poison_memory();
    gpuc_node numbers = gpuc_iota(g, sequences * length * heads * width);
    numbers = gpuc_remainder(g, gpuc_multiply(g, numbers, numbers), gpuc_int(g, 101));
    gpuc_node x = stored(gpuc_reshape(g, gpuc_astype(g, numbers, GPUC_FLOAT32),
                                      GPUC_SHAPE(sequences, length, heads, width)));
    gpuc_node queries = gpuc_permute_dims(g, x, GPUC_AXES(0, 2, 1, 3));
    gpuc_node keys = gpuc_permute_dims(g, x, GPUC_AXES(0, 2, 3, 1));
    gpuc_node wrong = gpuc_not_equal(g, gpuc_matmul(g, queries, keys),
                                     gpuc_matmul(g, stored(queries), stored(keys)));
    EXPECT_VALUES(total(g, wrong), GPUC_INT64, 0);
}

static gpuc_node biased_and_rectified(gpuc_node product, gpuc_node bias, int steps) {
    gpuc_node sum = steps & 1 ? gpuc_add(g, product, bias) : product;
    return steps & 2 ? gpuc_relu(g, sum) : sum;
}

/* Every second row of the product, and every second bias, is made of special values. In the others,
 * it shows if the product is not rounded before the bias is added. */
START_TEST(work_after_a_product_has_the_same_bits_in_one_job_or_two) {
    enum { SIDE = 136 };
    array special = special_values(floats[_i]), usual = noise(floats[_i], GPUC_SHAPE(SIDE, SIDE));
    number *left = TEST_NEW(number, usual->size), *right = TEST_NEW(number, usual->size);
    for (int64_t i = 0; i < usual->size; i++) {
        number odd = special->at[random_below(special->size)].value;
        left[i] = i / SIDE % 2 ? usual->at[i].value : i % SIDE ? -0.0 : odd;
        right[i] = i < SIDE && i % 2 ? odd : usual->at[i].value;
    }
    gpuc_node product = gpuc_matmul(g, input(floats[_i], usual->shape, left)->node,
                                    input(floats[_i], usual->shape, right)->node);
    gpuc_node bias = input(floats[_i], GPUC_SHAPE(SIDE), right)->node, apart = stored(product);
    for (int steps = is_thorough() ? 1 : 3; steps <= 3; steps++) {
        AUTO(gpuc_buffer_free)
        gpuc_buffer *one = read_node(g, biased_and_rectified(product, bias, steps));
        AUTO(gpuc_buffer_free)
        gpuc_buffer *two = read_node(g, biased_and_rectified(apart, bias, steps));
        expect_same_bits(one, two);
    }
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
    int types = is_thorough() ? COUNT_OF(floats) : 2;
    tcase_add_loop_test(tests, product_of_this_type, 0, GPUC_DTYPE_COUNT);
    tcase_add_test(tests, small_and_skinny_products);
    tcase_add_test(tests, vectors_lose_their_axis);
    tcase_add_loop_test(tests, batches_broadcast, 0, 2);
    tcase_add_loop_test(tests, operands_are_views, 0, 2);
    tcase_add_test(tests, products_among_other_work);
    tcase_add_loop_test(tests, a_vector_times_an_aligned_matrix, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, a_few_vectors_times_a_matrix_of_odd_sizes, 0, types);
    tcase_add_loop_test(tests, vectors_times_views_of_a_matrix, 0, types);
    tcase_add_loop_test(tests, a_layer_with_bias_and_activation, 0, types);
    tcase_add_loop_test(tests, many_vectors_are_taken_in_shifts, 0, types);
    tcase_add_test(tests, skinny_products_among_other_work);
    tcase_add_loop_test(tests, long_sums_of_a_skinny_product_stay_accurate, 0, types);
    tcase_add_loop_test(tests, an_infinity_stays_in_its_own_result, 0, types);
    tcase_add_loop_test(tests, a_long_product_is_right_in_every_block, 0, !is_wrapped());
    tcase_add_loop_test(tests, heads_of_attention_are_read_in_place, 0, is_wrapped() ? 0 : 2);
    tcase_add_loop_test(tests, work_after_a_product_has_the_same_bits_in_one_job_or_two, 0, types);
    tcase_add_test(tests, empty_operands);
    tcase_add_loop_test(tests, halves_accumulate_in_float32, 0, is_wrapped() ? 0 : 2);
}
