/* Fairness between sessions, placement, and what happens when either side goes away. */
#include "tests/server/backlog.h"

#include <signal.h>

#define BACKLOG 20

/* Queues a backlog from each session in turn behind a job of this size, and records the order in
 * which they ran. Returns false if that job ended before the backlogs were complete. */
static bool run_backlogs(gpuc_client *sessions[2], int64_t work, uint64_t order[2][BACKLOG]) {
    int64_t started = device_counter(client, "host", "jobs");
    AUTO(gpuc_future_free) gpuc_future *blocker = submit(g, slow_number(g, work), GPUC_READ);
    ASSERT_EVENTUALLY(device_counter(client, "host", "jobs") > started);
    gpuc_future *futures[2][BACKLOG];
    for (int s = 0; s < 2; s++) {
        AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(sessions[s]);
        for (int i = 0; i < BACKLOG; i++)
            futures[s][i] = submit(graph, triangle(graph, 100), GPUC_READ);
        counter(sessions[s], "pid"); /* answered after the jobs have arrived */
    }
    bool blocked = counter(client, "jobs.pending") == 2 * BACKLOG + 1;
    for (int s = 0; s < 2; s++) {
        for (int i = 0; i < BACKLOG; i++) {
            order[s][i] = future_info(futures[s][i]).sequence;
            gpuc_future_free(futures[s][i]);
        }
    }
    ASSERT_OK(gpuc_wait(blocker));
    return blocked;
}

START_TEST(sessions_alternate) {
    use_own_daemon("streams = 1\nslices = 0\n");
    gpuc_client *sessions[] = {daemon_connect(&own_daemon), daemon_connect(&own_daemon)};
    ck_assert(read_number(g, triangle(g, 100)) == 4950); /* so that no job waits for its plan */
    uint64_t order[2][BACKLOG];
    for (int64_t work = 1 << 20; !run_backlogs(sessions, work, order);)
        work *= 4;
    for (int s = 0; s < 2; s++) {
        for (int i = 1; i < BACKLOG; i++) {
            ck_assert_uint_gt(order[s][i], order[s][i - 1]);
            ck_assert_uint_gt(order[s][i], order[!s][i - 1]);
        }
        gpuc_client_free(sessions[s]);
    }
}

static void assert_placed(gpuc_node x, const char *device, const char *reason) {
    pinned.device = NULL;
    AUTO(json_decref) json_t *plan = explain(x);
    pinned.device = "host";
    ck_assert_str_eq(report_text(plan, "device"), device);
    ck_assert_str_eq(report_text(plan, "placement"), reason);
}

START_TEST(the_daemon_places_jobs_that_name_no_device) {
    assert_placed(triangle(g, 10), "host", "size");
    assert_placed(total(g, stored(gpuc_iota(g, 1 << 20))), "host", "residence");
}

START_TEST(an_unknown_device_is_an_error) {
    gpuc_buffer *result;
    ASSERT_FAILS(gpuc_read(g, triangle(g, 10), &(gpuc_policy){.device = "tpu:7"}, &result),
                 GPUC_INVALID, "tpu:7");
    setenv("GPUC_DEVICE", "tpu:8", true);
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&shared_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    ASSERT_FAILS(gpuc_read(graph, triangle(graph, 10), NULL, &result), GPUC_INVALID, "tpu:8");
    ck_assert(read_number(graph, triangle(graph, 10)) == 45);
    unsetenv("GPUC_DEVICE");
}

/* The ways in which a client can leave. Each runs in a process of its own, and frees nothing. */

static void hold_things(void) {
    keep_node(g, gpuc_iota(g, 100000));
    read_node(g, gpuc_iota(g, 100000));
}

static void get_killed(void) {
    hold_things();
    raise(SIGKILL);
}

static void get_killed_with_jobs_waiting(void) {
    hold_things();
    gpuc_node pending =
        gpuc_from_tensor(g, future_tensor(submit(g, slow_number(g, 1 << 22), GPUC_KEEP)));
    for (int i = 0; i < 10; i++)
        submit(g, gpuc_add(g, pending, gpuc_iota(g, 100000)), GPUC_READ | GPUC_KEEP);
    counter(client, "pid");
    raise(SIGKILL);
}

START_TEST(everything_is_released_when_a_client_goes) {
    void (*const endings[])(void) = {hold_things, get_killed, get_killed_with_jobs_waiting};
    use_own_daemon("");
    ck_assert_int_eq(wait_for_exit(fork_client(endings[_i])), _i ? 128 + SIGKILL : 0);
    ck_assert_int_gt(device_counter(client, "host", "memory.peak"), 0);
    assert_all_released();
}

#define FLOOD 1000

static void get_killed_flooding_reads(void) {
    gpuc_node large = gpuc_iota(g, MIB);
    read_node(g, large); /* so that no job waits for its plan */
    for (int i = 0; i < FLOOD; i++)
        submit(g, large, GPUC_READ);
    counter(client, "pid");
    raise(SIGKILL);
}

/* Each of its reads would need a new segment, and making them all would take seconds. */
START_TEST(no_segments_are_made_for_a_client_that_has_gone) {
    use_own_daemon("");
    ck_assert_int_eq(wait_for_exit(fork_client(get_killed_flooding_reads)), 128 + SIGKILL);
    int64_t made_in_its_life = counter(client, "segments.created");
    assert_all_released();
    ck_assert_int_le(counter(client, "segments.created"), made_in_its_life + 4);
    ck_assert_int_lt(made_in_its_life, FLOOD / 4);
    ck_assert_int_eq(counter(client, "segments.bytes"), 0);
}

START_TEST(a_session_lasts_as_long_as_any_of_its_objects) {
    use_own_daemon("");
    gpuc_client *other = daemon_connect(&own_daemon);
    gpuc_graph *graph = gpuc_graph_new(other);
    gpuc_client_free(other);
    gpuc_tensor *tensor = keep_node(graph, gpuc_iota(graph, 100000));
    gpuc_graph_free(graph);
    gpuc_buffer *buffer;
    ASSERT_OK(gpuc_download(tensor, &buffer));
    gpuc_tensor_free(tensor);
    ck_assert_int_eq(((int64_t *)gpuc_buffer_data(buffer))[99999], 99999);
    gpuc_buffer_free(buffer);
    assert_all_released();
}

START_TEST(shared_memory_is_limited) {
    stay_local();
    use_own_daemon("[memory]\nshared_limit = 8M\n");
    gpuc_buffer *buffer;
    ASSERT_FAILS(gpuc_buffer_new(client, GPUC_UINT8, GPUC_SHAPE(9 * MIB), &buffer), GPUC_OVER_LIMIT,
                 "shared");
    ASSERT_FAILS(gpuc_read(g, gpuc_iota(g, 2 * MIB), &pinned, &buffer), GPUC_OVER_LIMIT, "shared");
    for (int64_t mebibytes = 1; mebibytes < 8; mebibytes++)
        gpuc_buffer_free(read_node(g, gpuc_iota(g, mebibytes * (int64_t)MIB / 8)));
}

START_TEST(the_daemon_stops_cleanly_with_work_queued) {
    use_own_daemon("streams = 1\n");
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = keep_node(g, gpuc_iota(g, 100000));
    gpuc_future *futures[50];
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        futures[i] = submit(g, slow_number(g, 1 << 20), GPUC_READ | GPUC_KEEP);
    counter(client, "pid");
    ck_assert(daemon_stop(&own_daemon));
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        gpuc_status status = gpuc_wait(futures[i]);
        ck_assert(status == GPUC_OK || status == GPUC_UNAVAILABLE || status == GPUC_CANCELLED);
        gpuc_future_free(futures[i]);
    }
}

void sessions_tests(TCase *tests) {
    backlog_tests(tests);
    tcase_add_test(tests, sessions_alternate);
    tcase_add_test(tests, the_daemon_places_jobs_that_name_no_device);
    tcase_add_test(tests, an_unknown_device_is_an_error);
    tcase_add_loop_test(tests, everything_is_released_when_a_client_goes, 0, 3);
    tcase_add_test(tests, no_segments_are_made_for_a_client_that_has_gone);
    tcase_add_test(tests, a_session_lasts_as_long_as_any_of_its_objects);
    tcase_add_test(tests, shared_memory_is_limited);
    tcase_add_test(tests, the_daemon_stops_cleanly_with_work_queued);
}
