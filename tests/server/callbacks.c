/* Callbacks, chains of jobs, and event loops. */
#include "tests/suites.h"
#include "tests/support/jobs.h"

#include "base/error.h"
#include "proto/wire.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define CALLBACK(name)                                                                             \
    static gpuc_status name(UNUSED gpuc_future *done, UNUSED const gpuc_policy *same,              \
                            UNUSED void *context, UNUSED gpuc_future **next)

/* What a callback saw. */
struct sighting {
    long double value;
    atomic_int calls;
    gpuc_status status;
    int stream;
};

CALLBACK(look) {
    struct sighting *seen = context;
    seen->status = gpuc_wait(done);
    if (seen->status == GPUC_OK) {
        seen->value = future_number(done);
        seen->stream = future_info(done).stream;
    }
    seen->calls++;
    return GPUC_OK;
}

/* Adds one to the result in a new job, and again until that reaches `*context`. */
CALLBACK(count_up) {
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = NULL;
    TRY(gpuc_wait(done));
    if (future_number(done) >= *(int64_t *)context)
        return GPUC_OK;
    TRY(gpuc_future_tensor(done, 0, &tensor));
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(client);
    gpuc_node more = gpuc_add(graph, gpuc_from_tensor(graph, tensor), gpuc_int(graph, 1));
    TRY(gpuc_submit(graph, &(gpuc_output){more, GPUC_READ | GPUC_KEEP}, 1, same, next));
    return gpuc_then(*next, count_up, context);
}

static gpuc_future *forty_five(const gpuc_policy *policy) {
    return submit_under(policy, triangle(g, 10), GPUC_READ | GPUC_KEEP);
}

static gpuc_future *then(gpuc_future *future, gpuc_callback *callback, void *context) {
    ASSERT_OK(gpuc_then(future, callback, context));
    return future;
}

/* ---- Callbacks ---- */

START_TEST(a_callback_inspects_a_result_once) {
    struct sighting seen = {0};
    AUTO_FUTURE future = forty_five(&pinned);
    if (_i)
        ASSERT_OK(gpuc_wait(future));
    then(future, look, &seen);
    ck_assert(future_number(future) == 45 && future_number(future) == 45);
    ck_assert(seen.calls == 1 && seen.value == 45);
}

CALLBACK(halve) {
    AUTO(gpuc_buffer_free) gpuc_buffer *half = NULL;
    TRY(gpuc_buffer_new(client, GPUC_FLOAT64, GPUC_NO_AXES, &half));
    *(double *)gpuc_buffer_data(half) = (double)future_number(done) / 2;
    return gpuc_future_replace(done, 0, half);
}

START_TEST(callbacks_transform_a_result_in_turn) {
    AUTO_FUTURE future = then(then(forty_five(&pinned), halve, NULL), halve, NULL);
    ck_assert(future_number(future) == 11.25);
}

START_TEST(a_chain_is_one_future_on_one_stream) {
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    struct sighting first = {0}, last = {0};
    AUTO_FUTURE future = then(forty_five(PINNED(.stream = stream)), look, &first);
    then(then(future, count_up, &(int64_t){100}), look, &last);
    ck_assert(read_number(g, pending_node(future)) == 100);
    ck_assert(first.value == 45 && last.value == 100 && last.stream == first.stream);
    ck_assert_str_eq(future_info(future).device, "host");
}

START_TEST(a_job_runs_after_the_whole_of_a_chain) {
    AUTO_FUTURE chain = then(forty_five(&pinned), count_up, &(int64_t){50});
    AUTO_FUTURE later = forty_five(PINNED(AFTER(chain)));
    ck_assert_uint_gt(future_info(later).sequence, future_info(chain).sequence);
}

CALLBACK(refuse) {
    return gpuc_fail(GPUC_BAD_INDEX, "no such row");
}

CALLBACK(start_again) {
    return gpuc_submit(g, &(gpuc_output){triangle(g, 10), GPUC_READ}, 1, same, next);
}

START_TEST(failures_pass_down_a_chain_until_a_callback_recovers) {
    struct sighting seen = {0};
    AUTO_FUTURE future =
        _i ? then(forty_five(&pinned), refuse, NULL) : submit(g, failing_node(), GPUC_KEEP);
    then(then(future, count_up, &(int64_t){50}), look, &seen);
    gpuc_status expected = _i ? GPUC_BAD_INDEX : GPUC_OUT_OF_MEMORY;
    ASSERT_FAILS(gpuc_wait(future), expected, _i ? "no such row" : FAILING_TEXT);
    ck_assert_int_eq(seen.status, expected);
    ck_assert(future_number(then(future, start_again, NULL)) == 45);
}

CALLBACK(try_every_wait) {
    gpuc_buffer *buffer;
    gpuc_tensor *tensor;
    AUTO_FUTURE inner = forty_five(same);
    AUTO(gpuc_tensor_free) gpuc_tensor *pending = future_tensor(inner);
#define ASSERT_REFUSED(call) ASSERT_FAILS(call, GPUC_INVALID, "a callback cannot wait")
    ASSERT_REFUSED(gpuc_wait(inner));
    ASSERT_REFUSED(gpuc_future_buffer(inner, 0, &buffer));
    ASSERT_REFUSED(gpuc_read(g, triangle(g, 10), same, &buffer));
    ASSERT_REFUSED(gpuc_eval(g, triangle(g, 10), same, &tensor));
    ASSERT_REFUSED(gpuc_download(pending, &buffer));
    ASSERT_REFUSED(gpuc_stream_wait(same->stream));
    ASSERT_REFUSED(gpuc_dispatch(client));
    ck_assert(future_number(context) == 45);

    /* Building waits only for memory. */
    gpuc_node large = gpuc_array(g, GPUC_INT8, GPUC_SHAPE(MIB), TEST_NEW(char, MIB));
    return gpuc_submit(g, &(gpuc_output){total(g, large), GPUC_READ}, 1, same, next);
}

START_TEST(waiting_in_a_callback_is_an_error) {
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    AUTO_FUTURE finished = forty_five(&pinned);
    ASSERT_OK(gpuc_wait(finished));
    AUTO_FUTURE future = then(forty_five(PINNED(.stream = stream)), try_every_wait, finished);
    ck_assert(future_number(future) == 0);
}

static void *cancel(void *future) {
    gpuc_cancel(future);
    return NULL;
}

START_TEST(cancelling_stops_an_endless_chain) {
    AUTO_FUTURE future = then(forty_five(&pinned), count_up, &(int64_t){INT64_MAX});
    ck_assert(!gpuc_ready_within(future, 10 * MILLISECOND));
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, cancel, future), 0);
    ASSERT_FAILS(gpuc_wait(future), GPUC_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
}

/* ---- Event loops ---- */

static bool is_readable(int timeout_ms) {
    struct pollfd event = {.events = POLLIN};
    ASSERT_OK(gpuc_descriptor(client, &event.fd));
    return poll(&event, 1, timeout_ms) == 1;
}

/* The timeout only turns a hang into a message. */
static void turn_loop(void) {
    REQUIRE(is_readable(40000), "the descriptor never became readable");
    ASSERT_OK(gpuc_dispatch(client));
}

START_TEST(an_event_loop_runs_the_chains_of_freed_futures) {
    struct sighting seen[20] = {0};
    int64_t goal = 50;
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        gpuc_future_free(then(then(forty_five(&pinned), count_up, &goal), look, &seen[i]));
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        while (!seen[i].calls)
            turn_loop();
        ck_assert(seen[i].calls == 1 && seen[i].value == goal);
    }
    ASSERT_EVENTUALLY(gpuc_dispatch(client) == GPUC_OK && !is_readable(0));
}

START_TEST(the_descriptor_reports_a_reply_that_another_call_took_in) {
    struct sighting seen = {0};
    turn_loop();
    AUTO_FUTURE future = then(forty_five(&pinned), look, &seen);
    ASSERT_EVENTUALLY(counter(client, "jobs.pending") == 0);
    ck_assert_int_eq(seen.calls, 0);
    turn_loop();
    ck_assert_int_eq(seen.calls, 1);
}

static void freeze_own_daemon(void) {
    kill(own_daemon.child, SIGSTOP);
    ck_assert_int_eq(waitpid(own_daemon.child, NULL, WUNTRACED), own_daemon.child);
}

START_TEST(submitting_need_never_wait) {
    use_own_daemon("");
    gpuc_output output = {triangle(g, 10), GPUC_READ};
    AUTO(gpuc_program_free) gpuc_program *program = NULL;
    ASSERT_OK(gpuc_prepare(g, NULL, 0, &output, 1, &program));
    freeze_own_daemon();
    AUTO_FUTURE future = NULL;
    for (int i = 0; i < WIRE_MAX_PENDING; i++) {
        gpuc_future_free(future);
        ASSERT_OK(gpuc_try_submit(g, &output, 1, &pinned, &future));
    }
    ASSERT_FAILS(gpuc_try_submit(g, &output, 1, &pinned, &future), GPUC_BUSY, "1024 jobs");
    ASSERT_FAILS(gpuc_try_run(program, NULL, 0, &pinned, &future), GPUC_BUSY, "1024 jobs");
    ck_assert(!gpuc_ready(future) && !gpuc_ready_within(future, MILLISECOND));

    kill(own_daemon.child, SIGCONT);
    while (!gpuc_ready(future))
        turn_loop();
    gpuc_future_free(future);
    ASSERT_OK(gpuc_try_run(program, NULL, 0, &pinned, &future));
    ck_assert(gpuc_ready_within(future, UINT64_MAX) && future_number(future) == 45);
}

START_TEST(callbacks_hear_of_the_daemons_death) {
    use_own_daemon("");
    struct sighting seen = {0};
    turn_loop();
    freeze_own_daemon();
    gpuc_future_free(then(forty_five(&pinned), look, &seen));
    daemon_kill(&own_daemon);
    ck_assert(is_readable(40000));
    ASSERT_FAILS(gpuc_dispatch(client), GPUC_UNAVAILABLE, "daemon");
    ck_assert(seen.calls == 1 && seen.status == GPUC_UNAVAILABLE);
}

static void *dispatch_until(void *stop) {
    while (!*(atomic_bool *)stop)
        if (is_readable(10))
            ASSERT_OK(gpuc_dispatch(client));
    return NULL;
}

START_TEST(threads_dispatch_while_another_waits) {
    atomic_bool stop = false;
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, dispatch_until, &stop), 0);
    for (int64_t goal = 45; goal < 85; goal++) {
        struct sighting seen = {0};
        AUTO_FUTURE future = then(then(forty_five(&pinned), count_up, &goal), look, &seen);
        ck_assert(future_number(future) == goal && seen.value == goal && seen.calls == 1);
    }
    stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

void callbacks_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_callback_inspects_a_result_once, 0, 2);
    tcase_add_test(tests, callbacks_transform_a_result_in_turn);
    tcase_add_test(tests, a_chain_is_one_future_on_one_stream);
    tcase_add_test(tests, a_job_runs_after_the_whole_of_a_chain);
    tcase_add_loop_test(tests, failures_pass_down_a_chain_until_a_callback_recovers, 0, 2);
    tcase_add_test(tests, waiting_in_a_callback_is_an_error);
    tcase_add_test(tests, cancelling_stops_an_endless_chain);
    tcase_add_test(tests, an_event_loop_runs_the_chains_of_freed_futures);
    tcase_add_test(tests, the_descriptor_reports_a_reply_that_another_call_took_in);
    tcase_add_test(tests, submitting_need_never_wait);
    tcase_add_test(tests, callbacks_hear_of_the_daemons_death);
    tcase_add_test(tests, threads_dispatch_while_another_waits);
}
