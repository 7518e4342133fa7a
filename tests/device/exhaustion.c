/* Running out of shared memory, of descriptors, and of room for graphs and plans. */
#include "tests/suites.h"
#include "tests/support/processes.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#define DESCRIPTORS 256
#define LENGTH ((int64_t)(MIB / sizeof(int64_t)))

/* ---- Shared memory ---- */

START_TEST(uploads_wait_for_shared_memory) {
    enum { JOBS = 12 };
    stay_local();
    use_own_daemon(_i ? "[users]\nshared_memory = 6M\n" : "[memory]\nshared_limit = 6M\n");
    int64_t *ones = TEST_NEW(int64_t, 8 * LENGTH);
    for (int i = 0; i < LENGTH; i++)
        ones[i] = 1;
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(LENGTH));
    AUTO_PROGRAM sum = prepare(total(g, x), &x, 1);

    /* Nothing after it starts until its time is up, so the arguments pile up. */
    AUTO_FUTURE blocker =
        submit_under(PINNED(.timeout_ns = 300 * MILLISECOND), hours_of_work(), GPUC_KEEP);
    gpuc_future *futures[JOBS];
    for (int i = 0; i < JOBS; i++)
        ASSERT_OK(gpuc_run(sum, INPUTS({.data = ones}), PINNED(AFTER(blocker)), &futures[i]));
    for (int i = 0; i < JOBS; i++) {
        ck_assert(future_number(futures[i]) == LENGTH);
        gpuc_future_free(futures[i]);
    }

    AUTO_TENSOR tensor = NULL;
    ASSERT_FAILS(gpuc_upload(client, GPUC_INT64, GPUC_SHAPE(8 * LENGTH), ones, &pinned, &tensor),
                 GPUC_OVER_LIMIT, "shared");
    ASSERT_OK(gpuc_upload(client, GPUC_INT64, GPUC_SHAPE(4 * LENGTH), ones, &pinned, &tensor));
    ck_assert(tensor_total(tensor) == LENGTH);
}

/* ---- Descriptors ---- */

static void use_daemon_with_few_descriptors(void) {
    stay_local();
    use_own_daemon("");
    struct rlimit few = {DESCRIPTORS, DESCRIPTORS};
    ck_assert_int_eq(prlimit(own_daemon.pid, RLIMIT_NOFILE, &few, NULL), 0);
}

/* It needs a new segment, whatever the session has. */
static void assert_large_job_works(int64_t length) {
    AUTO_BUFFER result = read_node(g, gpuc_iota(g, length));
    ck_assert_int_eq(buffer_total(result), triangle_value(length));
}

START_TEST(sessions_leave_descriptors_for_jobs) {
    use_daemon_with_few_descriptors();
    gpuc_client *crowd[DESCRIPTORS];
    int count = 0;
    gpuc_status status;
    while ((status = gpuc_connect(own_daemon.endpoint, &crowd[count])) == GPUC_OK)
        ck_assert_int_lt(++count, DESCRIPTORS);
    ASSERT_FAILS(status, GPUC_OVER_LIMIT, "descriptors", "256");
    ck_assert_int_ge(count, DESCRIPTORS / 16);

    assert_large_job_works(LARGE);
    publish_copies("w", 2, LARGE, NULL);
    while (count > 0)
        gpuc_client_free(crowd[--count]);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    reconnect();
    ck_assert_int_eq(sum_of("w"), 2L * LARGE);
}

START_TEST(more_connections_than_descriptors_do_no_harm) {
    use_daemon_with_few_descriptors();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, daemon_path(&own_daemon, "gpuc").text, sizeof address.sun_path);
    int sockets[DESCRIPTORS + 64];
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        sockets[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        ck_assert_int_eq(connect(sockets[i], (struct sockaddr *)&address, sizeof address), 0);
    }
    for (int64_t length = LARGE; length < 20L * LARGE; length *= 3)
        assert_large_job_works(length);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        close(sockets[i]);
    gpuc_client *newcomer;
    ASSERT_EVENTUALLY(gpuc_connect(own_daemon.endpoint, &newcomer) == GPUC_OK);
    gpuc_client_free(newcomer);
}

START_TEST(more_large_values_than_descriptors_all_work) {
    enum { VALUES = DESCRIPTORS + 64 };
    use_daemon_with_few_descriptors();
    AUTO_FUTURE blocker =
        submit_under(PINNED(.timeout_ns = 300 * MILLISECOND), hours_of_work(), GPUC_KEEP);
    gpuc_future *futures[VALUES];
    gpuc_node x = gpuc_iota(g, LARGE);
    for (int i = 0; i < VALUES; i++)
        futures[i] = submit_under(PINNED(AFTER(blocker)), x, _i ? GPUC_KEEP : GPUC_READ);
    for (int i = 0; i < VALUES; i++)
        ASSERT_OK(gpuc_wait(futures[i]));
    for (int i = 0; i < VALUES; i++) {
        AUTO_TENSOR tensor = _i ? future_tensor(futures[i]) : NULL;
        AUTO_BUFFER result = NULL;
        ASSERT_OK(_i ? gpuc_download(tensor, &result) : gpuc_future_buffer(futures[i], 0, &result));
        ck_assert_int_eq(buffer_total(result), triangle_value(LARGE));
        gpuc_future_free(futures[i]);
    }
}

START_TEST(a_client_without_descriptors_gets_an_error) {
    stay_local();
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    gpuc_status status = GPUC_UNAVAILABLE;
    for (rlim_t limit = 0; status != GPUC_OK; limit++) {
        ck_assert_uint_lt(limit, usual.rlim_cur);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max});
        AUTO(gpuc_client_free) gpuc_client *own = NULL;
        AUTO_BUFFER buffer = NULL;
        status = gpuc_connect(shared_daemon.endpoint, &own)
                     ?: gpuc_buffer_new(own, GPUC_INT64, GPUC_SHAPE(LARGE), &buffer);
        setrlimit(RLIMIT_NOFILE, &usual);
        REQUIRE(status == GPUC_OK || strstr(gpuc_error(), "Too many open files") ||
                    strstr(gpuc_error(), "descriptors"),
                "%s", gpuc_error());
    }
}

/* ---- Graphs and plans ---- */

/* Its graph takes some hundreds of KiB in the daemon, and its plan next to nothing. */
static gpuc_node wordy_sum(gpuc_node x, int64_t variant) {
    for (int64_t i = 0; i < 1000 + variant; i++)
        x = gpuc_flip(g, x, GPUC_ALL_AXES);
    return total(g, x);
}

START_TEST(a_users_programs_are_limited) {
    use_own_daemon("[users]\nprogram_memory = 4M\n");
    publish_copies("w", 1, 10, TRANSIENT);
    gpuc_program *programs[256];
    int count = 0;
    gpuc_status status = GPUC_OK;
    for (; status == GPUC_OK; count++) {
        ck_assert_int_lt(count, COUNT_OF(programs));
        new_graph();
        gpuc_node x = _i ? gpuc_from_name(g, "w") : gpuc_iota(g, 10);
        programs[count] = prepare_one(wordy_sum(x, count), GPUC_READ);
        status = run_status(programs[count]);
    }
    ASSERT_FAILS(status, GPUC_OVER_LIMIT, "program_memory");
    ck_assert_int_gt(count, 3);

    for (int i = 0; i < count - 1; i++)
        gpuc_program_free(programs[i]);
    ck_assert(run_number(programs[count - 1]) == (_i ? 10 : 45));
    gpuc_program_free(programs[count - 1]);
}

START_TEST(a_program_of_names_says_why_it_was_refused) {
    use_own_daemon("[users]\nprogram_memory = 256K\n");
    publish_copies("w", 1, 10, TRANSIENT);
    AUTO_PROGRAM program = prepare_one(wordy_sum(gpuc_from_name(g, "w"), 50000), GPUC_READ);
    ASSERT_FAILS(run_status(program), GPUC_OVER_LIMIT, "program_memory");
}

/* The library keeps the graphs that it has sent, which must not stay in their own way. */
START_TEST(a_worker_can_send_new_graphs_for_ever) {
    use_own_daemon("[users]\nprogram_memory = 4M\n");
    for (int variant = 0; variant < 48; variant++) {
        new_graph();
        ck_assert(read_number(g, wordy_sum(gpuc_iota(g, 10), variant)) == 45);
    }
}

START_TEST(a_job_that_was_refused_can_be_sent_again) {
    use_own_daemon("[users]\nprogram_memory = 4M\n");
    for (int variant = 0; variant < 3; variant++)
        ck_assert(read_number(g, wordy_sum(gpuc_iota(g, 10), variant)) == 45);
    gpuc_node large = wordy_sum(gpuc_iota(g, 10), 6000);
    AUTO_FUTURE refused = submit(g, large, GPUC_READ);
    ASSERT_FAILS(gpuc_wait(refused), GPUC_OVER_LIMIT, "program_memory");
    ck_assert(read_number(g, large) == 45);
}

START_TEST(one_users_programs_do_not_count_for_another) {
    stay_local();
    use_own_daemon("[user 0]\nprogram_memory = 64K\n");
    AUTO_FUTURE refused = submit(g, wordy_sum(gpuc_iota(g, 10), 0), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(refused), GPUC_OVER_LIMIT, "program_memory");
    admit_strangers();
    ck_assert_int_eq(seteuid(STRANGER), 0);
    reconnect();
    ck_assert_int_eq(seteuid(0), 0);
    ck_assert(read_number(g, wordy_sum(gpuc_iota(g, 10), 0)) == 45);
}

void exhaustion_tests(TCase *tests) {
    if (is_wrapped())
        return; /* They start daemons that the wrapper would not see. */
    tcase_add_loop_test(tests, uploads_wait_for_shared_memory, 0, 2);
    tcase_add_test(tests, sessions_leave_descriptors_for_jobs);
    tcase_add_loop_test(tests, more_large_values_than_descriptors_all_work, 0, 2);
    if (!on_host())
        return; /* The rest do not depend on the device. */
    tcase_add_test(tests, more_connections_than_descriptors_do_no_harm);
    tcase_add_test(tests, a_client_without_descriptors_gets_an_error);
    tcase_add_loop_test(tests, a_users_programs_are_limited, 0, 2);
    tcase_add_test(tests, a_program_of_names_says_why_it_was_refused);
    tcase_add_test(tests, a_worker_can_send_new_graphs_for_ever);
    tcase_add_test(tests, a_job_that_was_refused_can_be_sent_again);
    if (geteuid() == 0)
        tcase_add_test(tests, one_users_programs_do_not_count_for_another);
}
