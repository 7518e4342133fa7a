/* A daemon that dies, by SIGKILL or by a fatal error of the device, and its clients afterwards. */
#include "tests/suites.h"
#include "tests/support/processes.h"

#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

enum death { KILLED, FATAL_ERROR, DEATHS };

#define EXIT_DEVICE_LOST 3

/* ThreadSanitizer cannot follow a thread that starts after a process with several has forked. */
#ifdef __SANITIZE_THREAD__
#define CHILDREN_MAY_HAVE_THREADS false
#else
#define CHILDREN_MAY_HAVE_THREADS true
#endif

static void use_mortal_daemon(enum death death) {
    int backend_length = on_host() ? 0 : (int)strcspn(pinned.device, ":");
    daemon_init(&own_daemon, "[devices]\nbackends = %.*s\n", backend_length, pinned.device);
    memcpy(own_daemon.cache, shared_daemon.cache, sizeof own_daemon.cache);
    if (death == FATAL_ERROR)
        own_daemon.program = "gpucd-fatal";
    restart_own_daemon();
}

static const char *cause_of(enum death death) {
    if (death == KILLED)
        return "went away";
    return on_host() ? "the host has failed" : on_cuda() ? "CUDA error" : "CL_OUT_OF_RESOURCES";
}

/* Another client is to blame. */
static void end_daemon(enum death death) {
    if (death == KILLED) {
        daemon_kill(&own_daemon);
        return;
    }
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    gpuc_node x = gpuc_array(graph, GPUC_FLOAT32, GPUC_SHAPE(2), (float[]){1, 2});
    gpuc_node fatal = gpuc_nextafter(graph, x, gpuc_negative(graph, x));
    ASSERT_FAILS(gpuc_read(graph, fatal, &pinned, &(gpuc_buffer *){0}), GPUC_UNAVAILABLE,
                 "fatal device error", cause_of(death));
    ck_assert_int_eq(wait_for_exit(own_daemon.child), EXIT_DEVICE_LOST);
    own_daemon.child = 0;
    AUTO(free) char *log = daemon_log(&own_daemon);
    ASSERT_MENTIONS(log, "fatal device error", cause_of(death));
}

static void replace_daemon(enum death death) {
    end_daemon(death);
    daemon_start(&own_daemon);
}

/* ---- On every device ---- */

START_TEST(jobs_fail_and_the_client_goes_on_with_the_next_daemon) {
    use_mortal_daemon(_i);
    publish_copies("w", 2, 100, NULL);
    AUTO_PROGRAM program = prepare_one(total(g, gpuc_from_name(g, "w")), GPUC_READ);
    for (int i = 0; i < 20; i++) /* for rings, and a recording */
        ck_assert(run_number(program) == 200);
    AUTO_TENSOR tensor = copies_of(3, 100);
    AUTO_FUTURE running = submit(g, hours_of_work(), GPUC_KEEP);
    AUTO_FUTURE waiting = submit_under(PINNED(AFTER(running)), triangle(g, 10), GPUC_READ);
    ASSERT_EVENTUALLY(device_counter(client, pinned.device, "slices") >
                      device_counter(client, pinned.device, "batches") + 2);

    end_daemon(_i);
    ASSERT_FAILS(gpuc_wait(running), GPUC_UNAVAILABLE, cause_of(_i));
    ASSERT_FAILS(gpuc_run(program, NULL, 0, &pinned, &(gpuc_future *){0}), GPUC_UNAVAILABLE,
                 "no daemon answers");
    daemon_start(&own_daemon);
    ck_assert(run_number(program) == 200);
    ASSERT_FAILS(gpuc_wait(waiting), GPUC_UNAVAILABLE, cause_of(_i));
    ASSERT_FAILS(gpuc_download(tensor, &(gpuc_buffer *){0}), GPUC_LOST, "tensor was lost",
                 cause_of(_i));
    ck_assert_int_eq(counter(client, "jobs.done") + counter(client, "jobs.failed"), 1);
    ck_assert_int_eq(counter(client, "jobs.pending"), 0);
    ck_assert_int_eq(sum_of("w"), 200);
}

static int halve_file(const char *path, const struct stat *status, int kind) {
    return kind == FTW_F ? truncate(path, status->st_size / 2) : 0;
}

/* As a power cut might leave them, the drivers' own files included. */
START_TEST(a_cache_that_is_damaged_throughout_is_rebuilt) {
    use_own_daemon("");
    ck_assert(read_number(g, triangle(g, 10)) == 45);
    if (_i)
        daemon_kill(&own_daemon);
    else
        ck_assert(daemon_stop(&own_daemon));
    ck_assert_int_eq(ftw(own_daemon.cache, halve_file, 8), 0);
    daemon_start(&own_daemon);
    ck_assert(read_number(g, triangle(g, 10)) == 45);
    ck_assert_int_eq(device_counter(client, pinned.device, "kernels.from_disk"), 0);
}

/* ---- On the host ---- */

START_TEST(an_idle_client_sees_no_error) {
    use_mortal_daemon(KILLED);
    for (uint64_t round = 0; round < 4; round++) {
        for (int i = 0; i < (round % 2 ? 1 : 20); i++)
            ck_assert(read_number(g, triangle(g, 10)) == 45);
        ck_assert_uint_eq(gpuc_session_number(client), round);
        replace_daemon(KILLED);
    }
    publish_copies("w", 1, 3, NULL);
    replace_daemon(KILLED);
    AUTO_TENSOR snapshot = NULL;
    ASSERT_OK(gpuc_snapshot(client, "w", &snapshot));
    ck_assert(!gpuc_tensor_is_lost(snapshot) && tensor_total(snapshot) == 3);
}

START_TEST(every_use_of_a_lost_tensor_says_so) {
    use_mortal_daemon(KILLED);
    AUTO_TENSOR tensor = copies_of(1, LARGE);
    gpuc_node node = total(g, gpuc_from_tensor(g, tensor));
    AUTO_PROGRAM program = prepare_one(node, GPUC_READ);
    replace_daemon(KILLED);
    AUTO_TENSOR fresh = copies_of(2, LARGE);
    ck_assert(gpuc_tensor_is_lost(tensor));
    ASSERT_FAILS(gpuc_read(g, node, NULL, &(gpuc_buffer *){0}), GPUC_LOST, "lost");
    ASSERT_FAILS(gpuc_run(program, NULL, 0, NULL, &(gpuc_future *){0}), GPUC_LOST, "lost");
    ASSERT_FAILS(gpuc_download_to(tensor, TEST_NEW(int64_t, LARGE), LARGE * sizeof(int64_t)),
                 GPUC_LOST, "lost");
    ASSERT_FAILS(gpuc_publish(client, "w", tensor, NULL), GPUC_LOST, "lost");
    ASSERT_FAILS(gpuc_share_tensor(tensor, NULL, &(gpuc_token){0}), GPUC_LOST, "lost");
    gpuc_program_free(TAKE(program));
    gpuc_tensor_free(TAKE(tensor));
    new_graph();
    ck_assert(tensor_total(fresh) == 2 * LARGE && gpuc_session_number(client) == 1);
}

START_TEST(streams_and_pools_come_back_with_their_limits) {
    use_mortal_daemon(KILLED);
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    AUTO(gpuc_pool_free) gpuc_pool *pool = NULL;
    ASSERT_OK(gpuc_pool_new(client, 64 * KIB, &pool));
    end_daemon(KILLED);
    ck_assert_uint_eq(gpuc_session_number(client), 1);
    AUTO_PROGRAM program = prepare_one(triangle(g, 10), GPUC_READ); /* with no daemon */
    daemon_start(&own_daemon);
    ck_assert(run_number(program) == 45);
    const gpuc_policy *policy = PINNED(.stream = stream, .pool = pool);
    AUTO_FUTURE small = submit_under(policy, triangle(g, 10), GPUC_READ);
    AUTO_FUTURE large = submit_under(policy, gpuc_iota(g, LARGE), GPUC_KEEP);
    ASSERT_OK(gpuc_stream_wait(stream));
    ck_assert(future_number(small) == 45);
    ASSERT_FAILS(gpuc_wait(large), GPUC_OUT_OF_MEMORY, "pool");
}

/* The new session gives the same numbers to other segments. */
START_TEST(buffers_and_finished_results_outlast_their_session) {
    stay_local();
    use_mortal_daemon(KILLED);
    for (int i = 0; i < 20; i++)
        ck_assert(read_number(g, triangle(g, 10)) == 45);
    AUTO_BUFFER held = read_node(g, gpuc_iota(g, LARGE));
    AUTO_PROGRAM program = prepare_one(
        total(g, gpuc_array(g, GPUC_INT64, GPUC_SHAPE(LARGE), gpuc_buffer_data(held))), GPUC_READ);
    AUTO_FUTURE small = submit(g, triangle(g, 5), GPUC_READ);
    AUTO_FUTURE large = submit(g, gpuc_iota(g, LARGE), GPUC_READ);
    ASSERT_OK(gpuc_wait(small) ?: gpuc_wait(large));
    replace_daemon(KILLED);
    churn_segments();

    int64_t sum = triangle_value(LARGE);
    ck_assert(future_number(small) == 10 && !gpuc_buffer_is_shared(held));
    ck_assert(read_number(g, total(g, gpuc_from_buffer(g, held))) == sum);
    ck_assert(run_number(program) == sum && run_number(program) == sum);
    AUTO_BUFFER late = NULL;
    gpuc_buffer *claimed;
    gpuc_token token;
    ASSERT_OK(gpuc_future_buffer(large, 0, &late));
    ASSERT_OK(gpuc_share_buffer(late, NULL, &token));
    ASSERT_OK(gpuc_claim_buffer(client, token.text, &claimed));
    ck_assert(buffer_total(held) == sum && buffer_total(late) == sum &&
              buffer_total(claimed) == sum);
    gpuc_buffer_free(claimed);

    /* Only the two buffers and the program's constant still need the first session's memory. */
    gpuc_future_free(TAKE(small));
    gpuc_future_free(TAKE(large));
    replace_daemon(KILLED);
    ASSERT_OK(gpuc_reconnect(client));
    ck_assert_int_eq(shared_mappings(), 3 + 1 /* the second session's copy of that constant */);
}

START_TEST(an_event_loop_keeps_its_descriptor) {
    use_mortal_daemon(KILLED);
    struct pollfd events = {.events = POLLIN};
    ASSERT_OK(gpuc_descriptor(client, &events.fd));
    end_daemon(KILLED);
    while (gpuc_dispatch(client) == GPUC_OK)
        poll(&events, 1, -1);
    ck_assert_int_eq(poll(&events, 1, 0), 0);
    daemon_start(&own_daemon);
    for (int i = 0; i < 20; i++) {
        AUTO_FUTURE future = submit(g, slow_number(g, 1 << 16), GPUC_READ);
        while (!gpuc_ready(future)) {
            ck_assert_int_eq(poll(&events, 1, 60000), 1);
            ASSERT_OK(gpuc_dispatch(client));
        }
    }
}

static gpuc_status run_instead(gpuc_future *ended, const gpuc_policy *same, void *program,
                               gpuc_future **next) {
    ASSERT_FAILS(gpuc_wait(ended), GPUC_UNAVAILABLE, cause_of(KILLED));
    return gpuc_run(program, NULL, 0, same, next);
}

START_TEST(a_callback_can_carry_its_chain_into_the_next_session) {
    use_mortal_daemon(KILLED);
    AUTO_PROGRAM program = prepare_one(triangle(g, 10), GPUC_READ);
    gpuc_future *chains[3];
    for (size_t i = 0; i < COUNT_OF(chains); i++) {
        chains[i] = submit(g, hours_of_work(), GPUC_KEEP);
        ASSERT_OK(gpuc_then(chains[i], run_instead, program));
    }
    replace_daemon(KILLED);
    ASSERT_OK(gpuc_dispatch(client));
    for (size_t i = 0; i < COUNT_OF(chains); i++) {
        ck_assert(future_number(chains[i]) == 45);
        gpuc_future_free(chains[i]);
    }
    ck_assert_uint_eq(gpuc_session_number(client), 1);
}

START_TEST(a_token_of_the_last_daemon_claims_nothing) {
    use_mortal_daemon(KILLED);
    gpuc_token tokens[2];
    for (int i = 0; i < 2; i++) {
        if (i > 0)
            replace_daemon(KILLED);
        AUTO_TENSOR tensor = copies_of(i, 10);
        ASSERT_OK(gpuc_share_tensor(tensor, NULL, &tokens[i]));
    }
    AUTO_TENSOR claimed = NULL;
    ASSERT_FAILS(gpuc_claim_tensor(client, tokens[0].text, &claimed), GPUC_NOT_FOUND, "token");
    ASSERT_OK(gpuc_claim_tensor(client, tokens[1].text, &claimed));
    ck_assert(tensor_total(claimed) == 10);
}

static gpuc_program *inherited;
static struct gate gate;

static void run_inherited(void) {
    gate_pass(&gate);
    REQUIRE(run_number(inherited) == 7, "the inherited program is wrong");
}

/* One is forked before the death, one before its parent has noticed, and one after. */
START_TEST(children_go_on_with_their_parents_programs) {
    use_mortal_daemon(KILLED);
    publish_copies("w", 1, 7, NULL);
    inherited = prepare_one(total(g, gpuc_from_name(g, "w")), GPUC_READ);
    gate = gate_new();
    pid_t children[4] = {fork_into(run_inherited)};
    replace_daemon(KILLED);
    children[1] = fork_into(run_inherited);
    ck_assert_uint_eq(gpuc_session_number(client), 1);
    children[2] = fork_into(run_inherited);
    ASSERT_OK(gpuc_reconnect(client));
    children[3] = fork_into(run_inherited);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        gate_open(&gate);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        ck_assert_int_eq(wait_for_exit(children[i]), 0);
    gpuc_program_free(inherited);
}

#define THREADS 4

static atomic_bool is_over;

static gpuc_status sum_copies(int64_t value, int64_t length) {
    AUTO(free) int64_t *values = malloc((size_t)length * sizeof *values);
    for (int64_t i = 0; i < length; i++)
        values[i] = value;
    AUTO_TENSOR tensor = NULL;
    AUTO_BUFFER back = NULL;
    gpuc_status status = gpuc_upload(client, GPUC_INT64, GPUC_SHAPE(length), values, NULL, &tensor)
                             ?: gpuc_download(tensor, &back);
    REQUIRE(status != GPUC_OK || buffer_total(back) == value * length, "a result is wrong");
    return status;
}

static void *work_through_restarts(void *successes) {
    for (int64_t i = 0; !is_over; i++) {
        gpuc_status status = sum_copies(i, i % 2 ? 10 : LARGE);
        REQUIRE(status == GPUC_OK || status == GPUC_UNAVAILABLE || status == GPUC_LOST,
                "status %d: %s", status, gpuc_error());
        if (status == GPUC_OK)
            ++*(atomic_int *)successes;
        else
            usleep(500);
    }
    return NULL;
}

START_TEST(threads_share_one_new_session) {
    use_mortal_daemon(KILLED);
    pthread_t threads[THREADS];
    atomic_int successes[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work_through_restarts, &successes[i]),
                         0);
    for (int round = 0; round < 10; round++) {
        replace_daemon(KILLED);
        for (int i = 0; i < THREADS; i++) {
            successes[i] = 0;
            ASSERT_EVENTUALLY(successes[i] > round + 1);
        }
    }
    is_over = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
}

void restart_tests(TCase *tests) {
    if (is_wrapped())
        return;
    tcase_add_loop_test(tests, jobs_fail_and_the_client_goes_on_with_the_next_daemon, 0, DEATHS);
    if (!on_host()) {
        tcase_add_loop_test(tests, a_cache_that_is_damaged_throughout_is_rebuilt, 0, 2);
        return;
    }
    tcase_add_test(tests, an_idle_client_sees_no_error);
    tcase_add_test(tests, every_use_of_a_lost_tensor_says_so);
    tcase_add_test(tests, streams_and_pools_come_back_with_their_limits);
    tcase_add_test(tests, buffers_and_finished_results_outlast_their_session);
    tcase_add_test(tests, an_event_loop_keeps_its_descriptor);
    tcase_add_test(tests, a_callback_can_carry_its_chain_into_the_next_session);
    tcase_add_test(tests, a_token_of_the_last_daemon_claims_nothing);
    if (CHILDREN_MAY_HAVE_THREADS)
        tcase_add_test(tests, children_go_on_with_their_parents_programs);
    tcase_add_test(tests, threads_share_one_new_session);
}
