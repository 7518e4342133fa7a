/* Results whose bits must not depend on how or when they were computed. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/jobs.h"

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

enum { INPUTS = 264, OUTPUTS = 504, CROWD = 53 };

/* One layer whose matrix is large enough for a batch to share. */
static gpuc_node layer(gpuc_node x, gpuc_dtype dtype, bool transposed,
                       gpuc_node (*step)(gpuc_node)) {
    gpuc_shape shape = transposed ? GPUC_SHAPE(OUTPUTS, INPUTS) : GPUC_SHAPE(INPUTS, OUTPUTS);
    random_seed(1);
    gpuc_node w = stored(noise(dtype, shape)->node),
              bias = stored(noise(dtype, GPUC_SHAPE(OUTPUTS))->node);
    gpuc_node product = step(gpuc_matmul(g, x, transposed ? gpuc_matrix_transpose(g, w) : w));
    return gpuc_multiply(g, step(gpuc_add(g, product, bias)), bias);
}

START_TEST(a_product_has_the_same_bits_with_what_follows_fused) {
    gpuc_dtype dtype = _i ? GPUC_FLOAT16 : GPUC_FLOAT32;
    gpuc_node x = noise(dtype, GPUC_SHAPE(INPUTS))->node;
    AUTO(gpuc_buffer_free) gpuc_buffer *together = read_node(g, layer(x, dtype, _i, fused));
    AUTO(gpuc_buffer_free) gpuc_buffer *apart = read_node(g, layer(x, dtype, _i, stored));
    expect_same_bits(together, apart);
}

/* A job of `program` for each row of `inputs`, and what each gave alone. */
static struct {
    gpuc_program *program;
    float inputs[CROWD][INPUTS];
    gpuc_future *alone[CROWD];
} crowd;

static void expect_same_outputs(gpuc_future *a, gpuc_future *b) {
    for (size_t output = 0; output < 2; output++) {
        AUTO(gpuc_buffer_free) gpuc_buffer *first = NULL;
        AUTO(gpuc_buffer_free) gpuc_buffer *second = NULL;
        ASSERT_OK(gpuc_future_buffer(a, output, &first));
        ASSERT_OK(gpuc_future_buffer(b, output, &second));
        expect_same_bits(first, second);
    }
}

/* The jobs all become ready when the blocker ends. */
static bool run_crowd(gpuc_future *blocker) {
    int64_t batches = device_counter(client, pinned.device, "batches");
    gpuc_future *futures[CROWD];
    for (int i = 0; i < CROWD; i++)
        ASSERT_OK(gpuc_run(crowd.program, &(gpuc_input){.data = crowd.inputs[i]}, 1,
                           PINNED(AFTER(blocker)), &futures[i]));
    bool waited = still_blocks(blocker);
    for (int i = 0; i < CROWD; i++) {
        expect_same_outputs(crowd.alone[i], futures[i]);
        gpuc_future_free(futures[i]);
    }
    if (waited && !on_host())
        ck_assert_int_gt(device_counter(client, pinned.device, "batches"), batches);
    return waited;
}

/* Some of the others are all NaN. */
START_TEST(a_job_has_the_same_bits_in_a_batch) {
    gpuc_dtype dtype = _i ? GPUC_FLOAT16 : GPUC_FLOAT32;
    gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(INPUTS));
    gpuc_node y = layer(gpuc_astype(g, x, dtype), dtype, _i, fused);
    gpuc_output outputs[] = {{y, GPUC_READ}, {gpuc_top_k(g, y, 5, 0, true).indices, GPUC_READ}};
    ASSERT_OK(gpuc_graph_set_policy(g, &pinned));
    ASSERT_OK(gpuc_prepare(g, &x, 1, outputs, COUNT_OF(outputs), &crowd.program));
    for (int i = 0; i < CROWD; i++) {
        for (int k = 0; k < INPUTS; k++)
            crowd.inputs[i][k] = i % 7 == 2 ? NAN : (float)random_below(1 << 24) / (1 << 23) - 1;
        ASSERT_OK(gpuc_run(crowd.program, &(gpuc_input){.data = crowd.inputs[i]}, 1, NULL,
                           &crowd.alone[i]));
        ASSERT_OK(gpuc_wait(crowd.alone[i]));
    }
    attempt_while_blocked(&pinned, run_crowd);
    for (int i = 0; i < CROWD; i++)
        gpuc_future_free(crowd.alone[i]);
    gpuc_program_free(crowd.program);
}

void determinism_tests(TCase *tests) {
    tcase_add_loop_test(tests, fused_equals_unfused, 0, is_thorough() ? 5 : 2);
    tcase_add_loop_test(tests, the_same_job_gives_the_same_bits, 0, is_wrapped() ? 2 : 3);
    tcase_add_loop_test(tests, a_product_has_the_same_bits_with_what_follows_fused, 0,
                        is_wrapped() ? 1 : 2);
    tcase_add_loop_test(tests, a_job_has_the_same_bits_in_a_batch, 0, is_wrapped() ? 0 : 2);
}
