/* The fragments of the README, and of the pages on one topic each. */
#include "tests/docs/fragments/fragments.h"

#include <math.h>
#include <sys/wait.h>

START_TEST(the_readme) {
    AUTO_BUFFER result = NULL;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow" /* It makes a `g` of its own. */
#include "README/from-c.inc"
#pragma GCC diagnostic pop
    ck_assert_float_eq_tol(floats_in(result)[2], tanhf(1.25f), 1e-6f);
    gpuc_graph_free(g);
}

START_TEST(published_names) {
    AUTO_TENSOR vectors = keep_node(g, filled(g, GPUC_FLOAT32, GPUC_SHAPE(20, 384), 1));
    AUTO_TENSOR more = keep_node(g, filled(g, GPUC_FLOAT32, GPUC_SHAPE(1, 384), 2));
    AUTO_PROGRAM search = NULL;
#include "names/published-names.inc"
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_run(search, &(gpuc_input){.data = (float[384]){1}}, 1, NULL, &future));
    ck_assert(future_number(future) == 20);
}

START_TEST(when_the_rows_change) {
    publish_copies("rows", 1, 3, TRANSIENT);
    gpuc_node x = gpuc_from_name(g, "rows");
    gpuc_type type;
#include "names/when-the-rows-change.inc"
    AUTO_PROGRAM program = prepare_one(total(g, share), GPUC_READ);
    publish_copies("rows", 1, 8, TRANSIENT);
    ck_assert(run_number(program) == triangle_value(8) / 8.0L);
}

START_TEST(forking) {
    float values[16][256] = {{3, 4}};
    gpuc_input input = {.data = (float[256]){1, 10}};
    pid_t parent = getpid();
    uid_t worker = geteuid();
    AUTO_TENSOR weights = NULL;
    AUTO_PROGRAM program = NULL;
    gpuc_future *future = NULL;
#include "processes/fork.inc"
    if (getpid() != parent)
        _exit(future_number(future) == 43 ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = -1;
    ck_assert_int_gt(wait(&status), 0);
    ck_assert_int_eq(status, 0);
}

static int ends[2];

static void hand_over(void) {
    int channel = ends[1];
    gpuc_tensor *result = keep_node(g, FLOATS(1, 2, 3));
#include "processes/tokens.inc"
}

START_TEST(tokens) {
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(wait_for_exit(fork_client(hand_over)), 0);
    int channel = ends[0];
    AUTO_TENSOR tensor = NULL;
#include "processes/tokens-2.inc"
    EXPECT_VALUES(gpuc_from_tensor(g, tensor), GPUC_FLOAT32, 1, 2, 3);
}

static int draw(void) {
    gpuc_node logits = FLOATS(-INFINITY, 0, -INFINITY);
#include "random/random-numbers.inc"
    EXPECT_VALUES(token, GPUC_INT64, 1);
    long double variance = read_number(g, total(g, gpuc_square(g, jitter))) / (64 * 64);
    ck_assert_ldouble_eq_tol(variance, 1, 0.1);
    return 0;
}

START_TEST(random_numbers) {
    ck_assert_int_eq(draw(), 0);
}

START_TEST(writing_through_a_view) {
    gpuc_node x = gpuc_reshape(g, FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9), GPUC_SHAPE(3, 3));
#include "views/writing-through-a-view.inc"
    EXPECT_VALUES(written, GPUC_FLOAT32, 0, 2, 3, 4, 5, 6, 7, 8, 0);
    EXPECT_VALUES(grid, GPUC_FLOAT32, 0, 3, 7, 0);
}

START_TEST(the_reference) {
#include "testing/the-reference.inc"
}

void topic_tests(TCase *tests) {
    tcase_add_test(tests, the_readme);
    tcase_add_test(tests, published_names);
    tcase_add_test(tests, when_the_rows_change);
    tcase_add_test(tests, forking);
    tcase_add_test(tests, tokens);
    tcase_add_test(tests, random_numbers);
    tcase_add_test(tests, writing_through_a_view);
    tcase_add_test(tests, the_reference);
}
