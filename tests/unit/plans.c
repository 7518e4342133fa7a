/* What the compiler plans for a large GPU. */
#include "daemon/compiler/ir.h"
#include "tests/unit/graphs.h"

#include <string.h>

START_TEST(each_layer_is_one_kernel_that_jobs_share_if_it_is_large) {
    uint32_t x = add_layer(MATRIX(GPUC_FLOAT32, 1, 256), GPUC_FLOAT32, 256, 1024);
    add_layer(x, GPUC_FLOAT32, 1024, 16);
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    ck_assert_int_eq(plan->step_count, 2);
    ck_assert_int_gt(plan->steps[0].kernel.jobs_per_group, 1);
    ck_assert_int_eq(plan->steps[1].kernel.jobs_per_group, 1);
    for (int i = 0; i < plan->buffer_count; i++)
        ck_assert_int_eq(plan->buffers[i].is_common, i == 1);
}

START_TEST(the_text_of_a_layer_does_not_depend_on_its_exact_size) {
    add_layer(MATRIX(GPUC_FLOAT32, 3, 1000), GPUC_FLOAT32, 1000, 1000);
    AUTO(plan_free) struct plan *first = plan_last(&hopper);
    add_layer(MATRIX(GPUC_FLOAT32, 4, 900), GPUC_FLOAT32, 900, 1200);
    AUTO(plan_free) struct plan *second = plan_last(&hopper);
    ck_assert_str_eq(first->steps[0].kernel.source, second->steps[0].kernel.source);
}

START_TEST(the_top_of_a_long_row_needs_no_copy_of_it) {
    add_top(MATRIX(GPUC_FLOAT16, 1, 1 << 20), 1, 10);
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    ck_assert_int_eq(plan->step_count, 3);
    ck_assert_uint_lt(plan->scratch_bytes, 32 * KIB);
}

START_TEST(the_pieces_of_a_long_product_cover_its_result) {
    static const struct {
        int64_t dtype, batch, m, n, k, pieces;
    } cases[] = {
        {GPUC_BFLOAT16, 1, 8192, 8192, 8192, 1}, {GPUC_BFLOAT16, 1, 16384, 16384, 16384, 7},
        {GPUC_FLOAT32, 1, 8191, 8193, 8192, 16}, {GPUC_FLOAT32, 99, 1024, 1024, 1024, 3},
        {GPUC_FLOAT32, 1, 512, 512, 1 << 24, 1}, {GPUC_FLOAT32, 1, 1 << 17, 1 << 17, 1 << 17, 174},
    };
    int64_t batch = cases[_i].batch, m = cases[_i].m, n = cases[_i].n, k = cases[_i].k;
    uint32_t a = ADD(OP_input, .attributes = {3, {batch, m, k}}, .dtype = cases[_i].dtype);
    ADD(OP_matmul, {a, ADD(OP_input, .attributes = {3, {batch, k, n}}, .dtype = cases[_i].dtype)});
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    ck_assert_int_eq(plan->step_count, cases[_i].pieces);

    int64_t results = 0;
    for (int s = 0; s < plan->step_count; s++) {
        const struct matmul *piece = &plan->steps[s].matmul;
        int64_t t = piece->c.offset / (m * n), i = piece->c.offset / n % m, j = piece->c.offset % n;
        ck_assert(t + piece->batch <= batch && i + piece->m <= m && j + piece->n <= n);
        ck_assert_int_eq(piece->a.offset, (t * m + i) * k);
        ck_assert_int_eq(piece->b.offset, t * k * n + j);
        ck_assert_int_eq(piece->k, k);
        results += piece->batch * piece->m * piece->n;
    }
    ck_assert_int_eq(results, batch * m * n);
}

START_TEST(a_group_takes_a_bounded_part_of_a_long_sum) {
    ADD(OP_sum, {MATRIX(GPUC_FLOAT32, 1 << 16, 1 << 16)}, {2, {0, 1}});
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    ck_assert_int_le(plan->steps[0].kernel.span, 1 << 17);
    ck_assert_uint_le(plan->scratch_bytes, MIB);
}

START_TEST(so_does_a_task_of_the_host) {
    uint32_t one = ADD(OP_scalar, .dtype = GPUC_FLOAT32);
    ADD(OP_sum, {ADD(OP_broadcast_to, {one}, {1, {(int64_t)1 << 44}})}, {1, {0}});
    AUTO(plan_free) struct plan *plan = plan_last(&host_cores);
    ck_assert_int_le(plan->steps[0].kernel.span, 1 << 25);
}

START_TEST(stored_values_lie_in_a_private_result_until_it_is_written) {
    enum { SIDE = 4096, BYTES = sizeof(float) * SIDE * SIDE };
    struct target target = hopper;
    target.has_private_memory = _i;
    uint32_t x = MATRIX(GPUC_FLOAT32, SIDE, SIDE);
    for (int i = 0; i < 5; i++)
        x = ADD(OP_cumulative_sum, {x}, {1, {1}});
    AUTO(plan_free) struct plan *plan = plan_last(&target);
    ck_assert_int_eq(plan->step_count, 5);
    ck_assert_uint_eq(plan->scratch_bytes, (size_t)BYTES * (_i ? 1 : 2));
}

/* These views do not fold into each other, but each folds into a view of one element. */
START_TEST(a_view_looks_through_only_a_few_others) {
    enum { CHAIN = 100 };
    struct arena arena = {0};
    struct ir ir = {.arena = &arena};
    struct value *x = ir_iota(&ir, (int64_t)101 * 103);
    for (int i = 0; i < CHAIN; i++)
        x = ir_view(&ir, x, &(struct layout){{2, {103, 101}}, {1, 103}, 0});
    ck_assert_int_eq(x->id, CHAIN);
    ck_assert_int_gt(ir_view(&ir, x, &(struct layout){.offset = 5})->is.operands[0]->id, CHAIN / 2);
    ir_done(&ir);
    arena_done(&arena);
}

START_TEST(a_small_graph_cannot_have_a_huge_plan) {
    uint32_t x = MATRIX(GPUC_FLOAT32, 1 << 17, 1 << 17);
    for (int i = 0; i < 10000; i++)
        x = ADD(OP_matmul, {x, x});
    AUTO(graph_free) struct graph *graph = finish_graph(&x, 1);
    struct plan *plan;
    ck_assert_int_eq(plan_new(graph, &hopper, &plan), GPUC_OUT_OF_MEMORY);
    ck_assert_ptr_nonnull(strstr(error_message(), "split the graph"));
}

/* So that a device without them leaves the job to the host. */
START_TEST(a_graph_that_lists_true_elements_needs_atomics) {
    uint32_t mask = ADD(OP_input, .attributes = {1, {100}}, .dtype = GPUC_BOOL);
    ADD(OP_flatnonzero, {mask}, {1, {7}});
    AUTO(graph_free) struct graph *graph = finish_last();
    ck_assert(graph->uses_atomics);
}

TCase *plan_tests(void) {
    TCase *tests = tcase_create("plans");
    tcase_add_test(tests, each_layer_is_one_kernel_that_jobs_share_if_it_is_large);
    tcase_add_test(tests, the_text_of_a_layer_does_not_depend_on_its_exact_size);
    tcase_add_test(tests, the_top_of_a_long_row_needs_no_copy_of_it);
    tcase_add_loop_test(tests, the_pieces_of_a_long_product_cover_its_result, 0, 6);
    tcase_add_test(tests, a_group_takes_a_bounded_part_of_a_long_sum);
    tcase_add_test(tests, so_does_a_task_of_the_host);
    tcase_add_loop_test(tests, stored_values_lie_in_a_private_result_until_it_is_written, 0, 2);
    tcase_add_test(tests, a_view_looks_through_only_a_few_others);
    tcase_add_test(tests, a_small_graph_cannot_have_a_huge_plan);
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_graph_that_lists_true_elements_needs_atomics);
    return tests;
}
