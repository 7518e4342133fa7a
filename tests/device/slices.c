/* Long work, which runs a slice at a time. */
#include "tests/suites.h"
#include "tests/support/jobs.h"
#include "tests/support/processes.h"

static int64_t slices_run(void) {
    return device_counter(client, pinned.device, "slices");
}

static gpuc_future *start_endless(const gpuc_policy *policy) {
    int64_t slices = slices_run();
    gpuc_future *future = submit_under(policy, hours_of_work(), GPUC_READ);
    ASSERT_EVENTUALLY(slices_run() > slices + 2);
    return future;
}

START_TEST(a_running_job_is_cancelled) {
    AUTO_FUTURE future = start_endless(&pinned);
    gpuc_cancel(future);
    ASSERT_FAILS(gpuc_wait(future), GPUC_CANCELLED, "cancelled");
    ck_assert(read_number(g, triangle(g, 100)) == 4950);
}

START_TEST(a_running_job_times_out) {
    gpuc_future *warm = start_endless(&pinned);
    gpuc_cancel(warm);
    gpuc_wait(warm);
    gpuc_future_free(warm);
    int64_t started = jobs_started();
    AUTO_FUTURE future = submit_under(PINNED(.timeout_ns = SECOND / 2), hours_of_work(), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(future), GPUC_TIMED_OUT, "timeout of 0.5 s");
    ck_assert_int_eq(jobs_started(), started + 1);
}

static void leave_work_running(void) {
    start_endless(&pinned);
}

START_TEST(the_work_of_a_client_that_has_gone_stops) {
    use_own_daemon("");
    ck_assert_int_eq(wait_for_exit(fork_client(leave_work_running)), 0);
    assert_all_released();
}

START_TEST(others_run_between_the_slices) {
    use_own_daemon("[devices]\nstreams = 1\n");
    AUTO_FUTURE hog = start_endless(&pinned);
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    ck_assert(read_number(graph, triangle(graph, 100)) == 4950);
    AUTO_FUTURE urgent =
        submit_under(PINNED(.priority = GPUC_PRIORITY_HIGH), triangle(g, 100), GPUC_READ);
    ck_assert(future_number(urgent) == 4950);
    ck_assert(!gpuc_ready(hog));
}

START_TEST(a_job_is_stopped_without_waiting_for_its_like) {
    gpuc_future *warm = start_endless(&pinned);
    AUTO_FUTURE patient = submit_under(PINNED(AFTER(warm)), hours_of_work(), GPUC_READ);
    AUTO_FUTURE hasty = submit_under(PINNED(AFTER(warm)), hours_of_work(), GPUC_READ);
    int64_t started = jobs_started();
    gpuc_cancel(warm);
    gpuc_future_free(warm);
    ASSERT_EVENTUALLY(jobs_started() > started);
    gpuc_cancel(hasty);
    ASSERT_FAILS(gpuc_wait(hasty), GPUC_CANCELLED, "cancelled");
    gpuc_cancel(patient);
    ASSERT_FAILS(gpuc_wait(patient), GPUC_CANCELLED, "cancelled");
}

START_TEST(a_job_that_can_never_fit_does_not_wait_for_memory) {
    use_own_daemon("[memory]\ndevice_limit = 256M\n");
    AUTO_FUTURE hog = start_endless(&pinned);
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    AUTO_FUTURE huge = submit(graph, gpuc_iota(graph, 33 * MIB), GPUC_KEEP);
    ASSERT_FAILS(gpuc_wait(huge), GPUC_OUT_OF_MEMORY, pinned.device);
}

/* It goes on when a tensor is freed, fails when the long job has ended, or is cancelled. */
START_TEST(a_job_that_waits_for_memory_beside_long_work_holds_nobody_up) {
    use_own_daemon("[memory]\ndevice_limit = 256M\n");
    AUTO_FUTURE hog = start_endless(&pinned);
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    gpuc_node over_half = gpuc_iota(graph, 17 * MIB);
    AUTO(gpuc_tensor_free) gpuc_tensor *held = keep_node(graph, over_half);
    AUTO_FUTURE waiting = submit(graph, over_half, GPUC_KEEP);
    for (int i = 0; i < 3; i++)
        ck_assert(read_number(graph, triangle(graph, 100)) == 4950);
    ck_assert(!gpuc_ready(waiting));

    const gpuc_status outcomes[] = {GPUC_OK, GPUC_OUT_OF_MEMORY, GPUC_CANCELLED};
    if (outcomes[_i] == GPUC_OK)
        gpuc_tensor_free(TAKE(held));
    else
        gpuc_cancel(outcomes[_i] == GPUC_CANCELLED ? waiting : hog);
    ck_assert_int_eq(gpuc_wait(waiting), outcomes[_i]);
}

/* Every pair of a ramp, whose sum shows a part that was skipped or run twice. */
START_TEST(a_kernel_in_slices_gives_the_whole_result) {
    int64_t slices = 1;
    for (int64_t length = 1 << 13; slices < 3; length = length * 2 + 1) {
        gpuc_node ramp = gpuc_iota(g, length);
        gpuc_node pairs = gpuc_add(g, gpuc_expand_dims(g, ramp, GPUC_AXES(1)), ramp);
        gpuc_node rows = gpuc_sum(g, gpuc_abs(g, pairs), GPUC_AXES(1), false);
        int64_t before = slices_run();
        AUTO(gpuc_buffer_free) gpuc_buffer *result = read_node(g, rows);
        slices = slices_run() - before;
        const int64_t *sums = gpuc_buffer_data(result);
        for (int64_t i = 0; i < length; i++)
            if (sums[i] != i * length + triangle_value(length))
                ck_abort_msg("row %ld of %ld is %ld", i, length, sums[i]);
    }
}

START_TEST(large_copies_in_pieces_arrive_whole) {
    stay_local();
    const int64_t length = 60 * MIB + 3;
    use_own_daemon("");
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    AUTO(gpuc_buffer_free) gpuc_buffer *input = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_INT64, GPUC_SHAPE(length), &input));
    int64_t *values = gpuc_buffer_data(input);
    for (int64_t i = 0; i < length; i++)
        values[i] = i;
    for (int round = 0; round < 2; round++) {
        read_number(graph, triangle(graph, 10)); /* a device that is shared has shorter slices */
        AUTO(gpuc_buffer_free) gpuc_buffer *back = read_node(g, gpuc_from_buffer(g, input));
        ck_assert(memcmp(gpuc_buffer_data(back), values, gpuc_buffer_bytes(input)) == 0);
        if (round > 0)
            ck_assert_int_gt(slices_run(), jobs_started());
    }
}

void slices_tests(TCase *tests) {
    if (is_wrapped())
        return;
    tcase_add_test(tests, a_running_job_is_cancelled);
    tcase_add_test(tests, a_running_job_times_out);
    tcase_add_test(tests, the_work_of_a_client_that_has_gone_stops);
    tcase_add_test(tests, others_run_between_the_slices);
    tcase_add_test(tests, a_job_is_stopped_without_waiting_for_its_like);
    tcase_add_test(tests, a_job_that_can_never_fit_does_not_wait_for_memory);
    tcase_add_loop_test(tests, a_job_that_waits_for_memory_beside_long_work_holds_nobody_up, 0, 3);
    tcase_add_test(tests, a_kernel_in_slices_gives_the_whole_result);
    tcase_add_test(tests, large_copies_in_pieces_arrive_whole);
}
