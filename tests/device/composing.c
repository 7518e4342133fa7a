/* Jobs that share nodes, follow one another, or share a stream or a pool. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/jobs.h"

static gpuc_node once(gpuc_node x) {
    ASSERT_OK(gpuc_once(g, &x, 1));
    return x;
}

static gpuc_node plus(gpuc_node x, int64_t value) {
    return gpuc_add(g, x, gpuc_int(g, value));
}

/* ---- Shared nodes ---- */

START_TEST(a_node_shared_between_streams_runs_once) {
    AUTO(gpuc_stream_free) gpuc_stream *one = new_stream();
    AUTO(gpuc_stream_free) gpuc_stream *other = new_stream();
    int64_t started = jobs_started();
    gpuc_node shared = once(triangle(g, 100));
    AUTO(json_decref) UNUSED json_t *plan = explain(plus(shared, 1));
    ck_assert_int_eq(jobs_started(), started);

    AUTO_FUTURE first = submit_under(PINNED(.stream = one), plus(shared, 1), GPUC_READ);
    AUTO_FUTURE second = submit_under(PINNED(.stream = other), plus(shared, 2), GPUC_READ);
    ck_assert(future_number(first) == 4951 && future_number(second) == 4952);
    ck_assert_int_eq(jobs_started(), started + 3);
}

START_TEST(every_user_of_a_shared_node_gets_its_error) {
    AUTO(gpuc_stream_free) gpuc_stream *one = new_stream();
    AUTO(gpuc_stream_free) gpuc_stream *other = new_stream();
    gpuc_node user = gpuc_negative(g, once(failing_node()));
    AUTO_FUTURE first = submit_under(PINNED(.stream = one), total(g, user), GPUC_READ);
    AUTO_FUTURE second = submit_under(PINNED(.stream = other), total(g, user), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(first), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
    ASSERT_FAILS(gpuc_wait(second), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
    AUTO_FUTURE late = submit(g, total(g, user), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(late), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
}

START_TEST(a_shared_node_outlives_the_failure_of_its_first_user) {
    gpuc_node shared = once(triangle(g, 100));
    AUTO_FUTURE first = submit(g, gpuc_add(g, shared, failing_node()), GPUC_KEEP);
    ASSERT_FAILS(gpuc_wait(first), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
    ck_assert(read_number(g, shared) == 4950);
}

START_TEST(outputs_are_taken_separately_from_one_run) {
    gpuc_node x = gpuc_iota(g, 100);
    gpuc_node both[] = {total(g, x), gpuc_max(g, x, GPUC_ALL_AXES, false)};
    ASSERT_OK(gpuc_once(g, both, 2));
    int64_t started = jobs_started();
    ck_assert(read_number(g, plus(both[1], 1)) == 100);
    ck_assert_int_eq(jobs_started(), started + 2);
    ck_assert(read_number(g, plus(both[0], 1)) == 4951);
    ck_assert_int_eq(jobs_started(), started + 3);
}

START_TEST(groups_that_need_each_other_still_run) {
    gpuc_node a = triangle(g, 100), b = plus(a, 1), c = plus(b, 1), d = plus(c, 1);
    ASSERT_OK(gpuc_once(g, (gpuc_node[]){a, c}, 2));
    ASSERT_OK(gpuc_once(g, (gpuc_node[]){b, d}, 2));
    gpuc_node nodes[] = {a, b, c, d};
    for (int i = 0; i < 4; i++)
        ck_assert(read_number(g, nodes[(_i + i) % 4]) == 4950 + (_i + i) % 4);
}

START_TEST(shared_nodes_form_long_chains) {
    int64_t links = is_wrapped() ? 20 : 3000;
    gpuc_node x = stored(triangle(g, 100));
    for (int64_t i = 0; i < links; i++)
        x = once(plus(x, 1));
    int64_t started = jobs_started();
    ck_assert(read_number(g, plus(x, 1)) == 4951 + links);
    ck_assert_int_eq(jobs_started(), started + links + 1);
}

/* The second job finds the buffer changed only if it computes the node again. */
START_TEST(only_a_reused_output_stands_in_for_its_node) {
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_INT64, GPUC_NO_AXES, &buffer));
    int64_t *value = gpuc_buffer_data(buffer);
    gpuc_node x = plus(gpuc_from_buffer(g, buffer), 1), user = plus(x, 1);
    *value = 10;
    gpuc_future_free(submit(g, x, _i ? GPUC_REUSE : GPUC_KEEP));
    *value = 20;
    ck_assert(read_number(g, user) == (_i ? 12 : 22));
}

/* ---- Order ---- */

static bool run_after(gpuc_future *blocker) {
    AUTO_FUTURE later = submit_under(PINNED(AFTER(blocker)), triangle(g, 100), GPUC_READ);
    ck_assert(future_number(later) == 4950);
    ck_assert(gpuc_ready(blocker));
    return true;
}

START_TEST(a_job_runs_after_another_with_no_data_between_them) {
    ck_assert(read_number(g, triangle(g, 100)) == 4950); /* so that it has no plan to wait for */
    attempt_while_blocked(&pinned, run_after);
}

START_TEST(a_job_runs_after_one_that_failed_or_is_over) {
    AUTO_FUTURE failed = submit(g, failing_node(), GPUC_KEEP);
    for (int i = 0; i < 2; i++) {
        AUTO_FUTURE later = submit_under(PINNED(AFTER(failed)), triangle(g, 100), GPUC_READ);
        ck_assert(future_number(later) == 4950);
        ASSERT_FAILS(gpuc_wait(failed), GPUC_OUT_OF_MEMORY, FAILING_TEXT);
    }
}

START_TEST(a_stream_runs_its_jobs_in_order) {
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    gpuc_future *futures[8];
    for (int i = 0; i < (int)COUNT_OF(futures); i++) {
        gpuc_node x = i % 2 ? triangle(g, 100) : slow_number(g, is_wrapped() ? 100 : 1 << 18);
        gpuc_priority priority = i % 2 ? GPUC_PRIORITY_HIGH : GPUC_PRIORITY_LOW;
        futures[i] = submit_under(PINNED(.stream = stream, .priority = priority), x, GPUC_READ);
    }
    ASSERT_OK(gpuc_stream_wait(stream));
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        ck_assert(gpuc_ready(futures[i]));
    for (size_t i = 1; i < COUNT_OF(futures); i++) {
        gpuc_job_info before = future_info(futures[i - 1]), info = future_info(futures[i]);
        ck_assert_str_eq(info.device, pinned.device);
        ck_assert_int_eq(info.stream, before.stream);
        ck_assert_uint_gt(info.sequence, before.sequence);
        ck_assert_uint_gt(info.ran_ns, 0);
    }
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        gpuc_future_free(futures[i]);
}

START_TEST(a_job_waits_for_inputs_from_several_streams) {
    gpuc_node sum = gpuc_int(g, 0);
    for (int64_t i = 1; i <= 3; i++) {
        AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
        AUTO_FUTURE part = submit_under(PINNED(.stream = stream), triangle(g, 1000 * i), GPUC_KEEP);
        sum = gpuc_add(g, sum, pending_node(part));
    }
    EXPECT_VALUES(sum, GPUC_INT64,
                  triangle_value(1000) + triangle_value(2000) + triangle_value(3000));
}

/* ---- Pools ---- */

START_TEST(a_pool_caps_what_its_jobs_keep) {
    AUTO(gpuc_pool_free) gpuc_pool *pool = NULL;
    ASSERT_OK(gpuc_pool_new(client, 3 * MIB, &pool));
    gpuc_node two_mib = gpuc_iota(g, MIB / 4);
    gpuc_tensor *first, *second;
    ASSERT_OK(gpuc_eval(g, two_mib, PINNED(.pool = pool), &first));
    ASSERT_FAILS(gpuc_eval(g, two_mib, PINNED(.pool = pool), &second), GPUC_OUT_OF_MEMORY, "pool");
    gpuc_tensor_free(keep_node(g, two_mib));
    gpuc_tensor_free(first);
    ASSERT_OK(gpuc_eval(g, two_mib, PINNED(.pool = pool), &second));
    gpuc_tensor_free(second);
}

START_TEST(jobs_take_turns_in_a_pool) {
    gpuc_pool *pool;
    ASSERT_OK(gpuc_pool_new(client, 3 * MIB, &pool));
    gpuc_future *futures[4];
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        futures[i] = submit_under(PINNED(.pool = pool), gpuc_iota(g, MIB / 4), GPUC_READ);
    gpuc_pool_free(pool);
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        ASSERT_OK(gpuc_wait(futures[i]));
        gpuc_future_free(futures[i]);
    }
}

void composing_tests(TCase *tests) {
    tcase_add_test(tests, a_node_shared_between_streams_runs_once);
    tcase_add_test(tests, every_user_of_a_shared_node_gets_its_error);
    tcase_add_test(tests, a_shared_node_outlives_the_failure_of_its_first_user);
    tcase_add_test(tests, outputs_are_taken_separately_from_one_run);
    tcase_add_loop_test(tests, groups_that_need_each_other_still_run, 0, 4);
    tcase_add_test(tests, shared_nodes_form_long_chains);
    tcase_add_loop_test(tests, only_a_reused_output_stands_in_for_its_node, 0, 2);
    tcase_add_test(tests, a_job_runs_after_another_with_no_data_between_them);
    tcase_add_test(tests, a_job_runs_after_one_that_failed_or_is_over);
    tcase_add_test(tests, a_stream_runs_its_jobs_in_order);
    tcase_add_test(tests, a_job_waits_for_inputs_from_several_streams);
    if (!is_wrapped()) {
        tcase_add_test(tests, a_pool_caps_what_its_jobs_keep);
        tcase_add_test(tests, jobs_take_turns_in_a_pool);
    }
}
