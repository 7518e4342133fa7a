/* Results whose bits must not depend on how or when they were computed. */
#include "tests/reference/array.h"
#include "tests/suites.h"

static gpuc_node fused(gpuc_node x) {
    return x;
}

/* A compiler would contract the products and sums here, or keep more digits between them. */
static gpuc_node formula(gpuc_node a, gpuc_node b, gpuc_node (*step)(gpuc_node)) {
    gpuc_node sum = step(gpuc_add(g, step(gpuc_multiply(g, a, b)), a));
    gpuc_node bent = step(gpuc_tanh(g, step(gpuc_divide(g, sum, b))));
    return step(gpuc_add(g, step(gpuc_multiply(g, bent, sum)), b));
}

START_TEST(fused_equals_unfused) {
    const gpuc_dtype types[] = {GPUC_FLOAT16, GPUC_FLOAT32, GPUC_BFLOAT16, GPUC_FLOAT64,
                                GPUC_COMPLEX64};
    gpuc_node a = noise(types[_i], GPUC_SHAPE(2000))->node;
    gpuc_node b = noise(types[_i], GPUC_SHAPE(2000))->node;
    AUTO(gpuc_buffer_free) gpuc_buffer *together = read_node(g, formula(a, b, fused));
    AUTO(gpuc_buffer_free) gpuc_buffer *apart = read_node(g, formula(a, b, stored));
    expect_same_bits(together, apart);
}

START_TEST(the_same_job_gives_the_same_bits) {
    gpuc_node x = stored(noise(GPUC_FLOAT32, GPUC_SHAPE(is_wrapped() ? 40 : 300, 1003))->node);
    gpuc_node jobs[] = {total(g, x), gpuc_sum(g, x, GPUC_AXES(0), false),
                        gpuc_matmul(g, x, gpuc_matrix_transpose(g, x))};
    expect_repeatable(jobs[_i], 8);
}

void determinism_tests(TCase *tests) {
    tcase_add_loop_test(tests, fused_equals_unfused, 0, is_thorough() ? 5 : 2);
    tcase_add_loop_test(tests, the_same_job_gives_the_same_bits, 0, is_wrapped() ? 2 : 3);
}
