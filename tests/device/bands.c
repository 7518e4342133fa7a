/* Small matrix products, with the work on their rows that one kernel does around them. */
#include "tests/reference/array.h"
#include "tests/suites.h"

#define WHOLE(...) whole_numbers(dtype, GPUC_SHAPE(__VA_ARGS__))

static const gpuc_dtype floats[] = {GPUC_FLOAT16, GPUC_FLOAT32, GPUC_BFLOAT16};

/* They share a kernel or two, since a length is not part of its text. */
START_TEST(every_length_around_a_block) {
    const int64_t sizes[][3] = {{2, 128, 64}, {15, 64, 128}, {16, 32, 32}, {17, 33, 31},
                                {33, 31, 33}, {3, 97, 63},   {70, 2, 30},  {70, 30, 2}};
    poison_memory();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t m = sizes[i][0], n = sizes[i][1], k = sizes[i][2];
        EXPECT(
            matmul(noise(floats[_i], GPUC_SHAPE(2, m, k)), noise(floats[_i], GPUC_SHAPE(2, k, n))));
    }
}

/* Like softmax, it needs two reductions in turn, but every step is exact. */
static array weigh(array scores) {
    array lag = apply(OP_subtract, reduce(OP_max, scores, GPUC_AXES(-1), true), scores);
    array is_near = apply(OP_less, lag, constant(scores->dtype, 40));
    array count = reduce(OP_sum, is_near, GPUC_AXES(-1), true);
    return cast(where(is_near, count, constant(GPUC_INT8, -1)), scores->dtype);
}

static array heads_of(array x) {
    return permute(x, GPUC_AXES(0, 2, 1, 3));
}

/* The keys fit in a thread's registers, and then do not. */
START_TEST(attention_over_the_heads_of_two_sequences) {
    gpuc_dtype dtype = floats[_i / 2];
    int64_t keys = _i % 2 ? 45 : 23;
    poison_memory();
    array scores =
        matmul(heads_of(WHOLE(2, 13, 3, 20)), transpose(heads_of(WHOLE(2, keys, 3, 20))));
    array weights = weigh(apply(OP_add, scores, WHOLE(2, 1, 1, keys)));
    EXPECT(heads_of(matmul(weights, heads_of(WHOLE(2, keys, 3, 17)))));
}

START_TEST(the_two_products_have_different_types) {
    gpuc_dtype dtype = GPUC_BFLOAT16;
    poison_memory();
    array scores = cast(matmul(WHOLE(19, 40), WHOLE(40, 37)), GPUC_FLOAT32);
    EXPECT(matmul(scores, whole_numbers(GPUC_FLOAT32, GPUC_SHAPE(37, 35))));
}

START_TEST(work_follows_a_product_in_any_order) {
    gpuc_dtype dtype = GPUC_FLOAT32;
    array a = WHOLE(3, 14, 20), products[5];
    poison_memory();
    for (size_t i = 0; i < COUNT_OF(products); i++)
        products[i] = matmul(a, WHOLE(3, 20, 18));
    EXPECT(apply(OP_add, permute(products[0], GPUC_AXES(2, 0, 1)), WHOLE(3, 14)),
           reduce(OP_argmax, permute(products[1], GPUC_AXES(1, 0, 2)), GPUC_AXES(2), false),
           reduce(OP_sum, products[2], GPUC_AXES(1), false), flip(products[3], 1),
           apply(OP_add, reshape(products[4], GPUC_SHAPE(42, 2, 9)), WHOLE(9)));
}

/* The second product wants the rows in another order, and then in matrices of another height. */
START_TEST(products_whose_rows_differ_stay_apart) {
    gpuc_dtype dtype = GPUC_FLOAT32;
    poison_memory();
    array a = WHOLE(2, 2, 14, 20), b = WHOLE(20, 18);
    EXPECT(matmul(permute(matmul(a, b), GPUC_AXES(1, 0, 2, 3)), WHOLE(2, 18, 21)),
           matmul(reshape(matmul(a, flip(b, 0)), GPUC_SHAPE(2, 28, 18)), WHOLE(2, 18, 21)));
}

/* Blocks are padded with zeros, which an infinity would turn into NaN. */
START_TEST(an_infinity_meets_no_padding) {
    enum { M = 15, K = 19, N = 21 };
    number *left = TEST_NEW(number, (int64_t)M * K), *right = TEST_NEW(number, (int64_t)K * N);
    for (int i = 0; i < M * K; i++)
        left[i] = i % 40 == 7 ? INFINITY : 1;
    for (int i = 0; i < K * N; i++)
        right[i] = 1;
    array b = input(GPUC_FLOAT32, GPUC_SHAPE(K, N), right);
    EXPECT(matmul(matmul(input(GPUC_FLOAT32, GPUC_SHAPE(M, K), left), b), transpose(b)));
}

START_TEST(a_product_has_the_same_bits_first_or_last) {
    gpuc_node a = noise(GPUC_FLOAT32, GPUC_SHAPE(20, 70))->node;
    gpuc_node b = noise(GPUC_FLOAT32, GPUC_SHAPE(70, 40))->node;
    gpuc_node c = noise(GPUC_FLOAT32, GPUC_SHAPE(40, 9))->node;
    AUTO(gpuc_buffer_free)
    gpuc_buffer *together = read_node(g, gpuc_matmul(g, gpuc_matmul(g, a, b), c));
    AUTO(gpuc_buffer_free)
    gpuc_buffer *apart = read_node(g, gpuc_matmul(g, stored(gpuc_matmul(g, a, b)), c));
    expect_same_bits(together, apart);
}

void bands_tests(TCase *tests) {
    int types = is_thorough() ? COUNT_OF(floats) : 1;
    tcase_add_loop_test(tests, every_length_around_a_block, 0, types);
    tcase_add_loop_test(tests, attention_over_the_heads_of_two_sequences, 0, 2 * types);
    tcase_add_test(tests, the_two_products_have_different_types);
    tcase_add_test(tests, work_follows_a_product_in_any_order);
    tcase_add_test(tests, products_whose_rows_differ_stay_apart);
    tcase_add_test(tests, an_infinity_meets_no_padding);
    tcase_add_test(tests, a_product_has_the_same_bits_first_or_last);
}
