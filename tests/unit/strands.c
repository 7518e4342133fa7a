/* Which steps may overlap. The audit checks that those which conflict do not. */
#include "tests/unit/audit.h"
#include "tests/unit/graphs.h"

#define MOST_BRANCHES 16

static uint32_t add_layers(int count, int64_t side) {
    uint32_t x = MATRIX(GPUC_FLOAT32, side, side);
    for (int i = 0; i < count; i++)
        x = add_layer(x, GPUC_FLOAT32, side, side);
    return x;
}

static struct plan *plan_branches(const struct target *target, size_t branches, int layers,
                                  int64_t side) {
    uint32_t outputs[MOST_BRANCHES];
    for (size_t i = 0; i < branches; i++)
        outputs[i] = add_layers(layers, side);
    AUTO(graph_free) struct graph *graph = finish_graph(outputs, branches);
    struct plan *plan;
    ASSERT_OK(plan_new(graph, target, &plan));
    audit_plan(plan, target);
    return plan;
}

static int longest_chain(const struct plan *plan) {
    AUTO(free) int *before = calloc((size_t)plan->step_count + 1, sizeof *before);
    for (int s = 0; s <= plan->step_count; s++)
        for (int i = 0; i < plan->awaited[s].count; i++)
            before[s] = (int)max64(before[s], before[plan->awaited[s].positions[i]] + 1);
    return before[plan->step_count];
}

START_TEST(small_branches_share_the_strands_evenly) {
    AUTO(plan_free) struct plan *plan = plan_branches(&hopper, MOST_BRANCHES, 3, 64);
    ck_assert_ptr_nonnull(plan->awaited);
    ck_assert_int_eq(plan->awaited[plan->step_count].count, MOST_STRANDS);
    ck_assert_int_eq(longest_chain(plan), plan->step_count / MOST_STRANDS);
}

START_TEST(strands_reuse_their_scratch) {
    AUTO(plan_free) struct plan *one = plan_branches(&hopper, 1, 20, 64);
    AUTO(plan_free) struct plan *many = plan_branches(&hopper, MOST_BRANCHES, 20, 64);
    ck_assert_ptr_nonnull(many->awaited);
    ck_assert_uint_le(many->scratch_bytes, MOST_BRANCHES * one->scratch_bytes);
}

START_TEST(steps_stay_in_order_where_nothing_would_be_gained) {
    static const struct {
        const struct target *target;
        size_t branches;
        int layers;
        int64_t side;
    } cases[] = {
        {&hopper, 1, 50, 64},    /* a chain */
        {&hopper, 2, 1, 32},     /* too little to save */
        {&hopper, 8, 3, 2048},   /* each step fills the device */
        {&host_cores, 8, 3, 64}, /* nothing is recorded */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(plan_free)
        struct plan *plan =
            plan_branches(cases[i].target, cases[i].branches, cases[i].layers, cases[i].side);
        ck_assert_ptr_null(plan->awaited);
        for (int s = 0; s < plan->step_count; s++)
            ck_assert_int_eq(plan->steps[s].strand, 0);
    }
}

TCase *strand_tests(void) {
    TCase *tests = tcase_create("strands");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, small_branches_share_the_strands_evenly);
    tcase_add_test(tests, strands_reuse_their_scratch);
    tcase_add_test(tests, steps_stay_in_order_where_nothing_would_be_gained);
    return tests;
}
