/* Random graphs of sizes that no test could run, planned for each kind of target and audited. The
 * loop's index, which Check prints with a failure, is the seed. */
#include "tests/unit/audit.h"
#include "tests/unit/random_graph.h"

#define GRAPHS_PER_SEED 100

static const struct target opencl_gpu = {DIALECT_OPENCL, .units = 40, .max_group_size = 256,
                                         .matmul_dtypes = 1U << GPUC_FLOAT32};

static int64_t below(int64_t limit) {
    return lrand48() % limit;
}

static struct graph *random_graph(void) {
    random_graph_begin(below, GRAPH_HUGE);
    for (int64_t steps = CHOICE_OF(below, 2, 6, 12, 40, 250); steps > 0; steps--)
        random_graph_grow();
    return random_graph_finish();
}

START_TEST(plans_stay_in_their_buffers) {
    const struct target *targets[] = {&host_cores, &hopper, &opencl_gpu};
    size_t planned = 0;
    srand48(_i);
    for (int i = 0; i < GRAPHS_PER_SEED; i++) {
        AUTO(graph_free) struct graph *graph = random_graph();
        for (size_t t = 0; t < COUNT_OF(targets); t++) {
            AUTO(plan_free) struct plan *plan = NULL;
            gpuc_status status = plan_new(graph, targets[t], &plan);
            if (status == GPUC_OUT_OF_MEMORY || status == GPUC_OVER_LIMIT)
                continue;
            ASSERT_OK(status);
            audit_plan(plan, targets[t]);
            planned++;
        }
    }
    ck_assert_uint_gt(planned, COUNT_OF(targets) * GRAPHS_PER_SEED / 2);
}

static void audit_last(void) {
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    audit_plan(plan, &hopper);
}

static uint32_t transposed_matrix(gpuc_dtype dtype, int64_t length) {
    return ADD(OP_permute_dims, {MATRIX(dtype, 65536, length)}, {2, {1, 0}});
}

/* A narrow result asks for many lanes, each of which stages wide operands. */
START_TEST(tiles_fit_local_memory) {
    for (int64_t length = 5; length < 2000; length *= 3) {
        ADD(OP_equal, {transposed_matrix(_i, length), transposed_matrix(_i, length)});
        audit_last();
    }
}

START_TEST(flipped_rows_may_be_shorter_than_a_vector) {
    for (int64_t length = 2; length <= 16; length++) {
        uint32_t x = ADD(OP_slice, {MATRIX(_i, 65536, 16)},
                         {6, {GPUC_NONE, GPUC_NONE, 1, length - 1, GPUC_NONE, -1}});
        ADD(OP_any, {x}, {1, {0}});
        audit_last();
    }
}

TCase *random_plan_tests(void) {
    const char *graphs = getenv("GPUC_TEST_PLANS");
    TCase *tests = tcase_create("random_plans");
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, plans_stay_in_their_buffers, 0,
                        (int)ceil_div(graphs ? strtol(graphs, NULL, 10) : 2000, GRAPHS_PER_SEED));
    tcase_add_loop_test(tests, tiles_fit_local_memory, 0, GPUC_DTYPE_COUNT);
    tcase_add_loop_test(tests, flipped_rows_may_be_shorter_than_a_vector, 0, GPUC_DTYPE_COUNT);
    return tests;
}
