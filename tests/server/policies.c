/* What a policy, or cancelling, does to jobs that are queued. */
#include "proto/ops.h"
#include "tests/suites.h"
#include "tests/support/jobs.h"
#include "tests/support/raw.h"

static gpuc_future *small_job(const gpuc_policy *policy) {
    return submit_under(policy, triangle(g, 100), GPUC_READ | GPUC_KEEP);
}

/* Moves to a daemon that runs one job at a time, and has the plan of small_job. */
static void use_one_queue(void) {
    use_own_daemon("streams = 1\nslices = 0\n");
    AUTO_FUTURE first = small_job(&pinned);
    ASSERT_OK(gpuc_wait(first));
}

static bool queue_by_priority(gpuc_future *blocker) {
    AUTO_FUTURE low = small_job(PINNED(.priority = GPUC_PRIORITY_LOW));
    AUTO_FUTURE normal = small_job(&pinned);
    AUTO_FUTURE high = small_job(PINNED(.priority = GPUC_PRIORITY_HIGH));
    AUTO_FUTURE high_too = small_job(PINNED(.priority = GPUC_PRIORITY_HIGH));
    if (!still_blocks(blocker))
        return false;
    gpuc_future *order[] = {blocker, high, high_too, normal, low};
    for (size_t i = 1; i < COUNT_OF(order); i++)
        ck_assert_uint_eq(future_info(order[i]).sequence, future_info(order[i - 1]).sequence + 1);
    ck_assert_uint_gt(future_info(low).queued_ns, 0);
    return true;
}

START_TEST(higher_priorities_start_first) {
    use_one_queue();
    attempt_while_blocked(&pinned, queue_by_priority);
}

static bool time_out(gpuc_future *blocker) {
    AUTO_FUTURE hasty = small_job(PINNED(.timeout_ns = MILLISECOND));
    AUTO_FUTURE patient = small_job(PINNED(.timeout_ns = 3600 * SECOND));
    AUTO_FUTURE dependant = submit(g, pending_node(hasty), GPUC_READ);
    gpuc_wait(hasty);
    if (!still_blocks(blocker))
        return false;
    ck_assert_int_eq(gpuc_wait(hasty), GPUC_TIMED_OUT);
    ck_assert_int_eq(gpuc_wait(dependant), GPUC_TIMED_OUT);
    ck_assert(future_number(patient) == 4950);
    return true;
}

START_TEST(a_queued_job_times_out) {
    use_one_queue();
    attempt_while_blocked(&pinned, time_out);
}

static bool cancel_queued(gpuc_future *blocker) {
    AUTO_FUTURE victim = small_job(&pinned);
    AUTO_FUTURE dependant = submit(g, pending_node(victim), GPUC_READ);
    AUTO_FUTURE follower = small_job(PINNED(AFTER(victim)));
    gpuc_cancel(victim);
    gpuc_cancel(victim);
    if (!still_blocks(blocker))
        return false;
    ASSERT_FAILS(gpuc_wait(victim), GPUC_CANCELLED, "cancelled");
    ASSERT_FAILS(gpuc_wait(dependant), GPUC_CANCELLED, "cancelled");
    ck_assert_uint_eq(future_info(follower).sequence, future_info(blocker).sequence + 1);
    gpuc_cancel(follower);
    ck_assert(future_number(follower) == 4950);
    return true;
}

START_TEST(a_queued_job_is_cancelled) {
    use_one_queue();
    attempt_while_blocked(&pinned, cancel_queued);
}

static bool cancel_the_first_user(gpuc_future *blocker) {
    gpuc_node shared = triangle(g, 100);
    ASSERT_OK(gpuc_once(g, &shared, 1));
    AUTO_FUTURE first = submit_under(PINNED(.timeout_ns = 1), shared, GPUC_READ);
    gpuc_cancel(first);
    bool in_time = still_blocks(blocker);
    ck_assert(read_number(g, shared) == 4950);
    return in_time;
}

START_TEST(a_shared_node_outlives_the_patience_of_its_first_user) {
    use_one_queue();
    attempt_while_blocked(&pinned, cancel_the_first_user);
}

/* ---- Streams ---- */

static gpuc_stream *blocked_stream;

static void attempt_on_blocked_stream(bool (*attempt)(gpuc_future *blocker)) {
    blocked_stream = new_stream();
    attempt_while_blocked(PINNED(.stream = blocked_stream), attempt);
    gpuc_stream_free(TAKE(blocked_stream));
}

static bool cancel_in_the_middle(gpuc_future *blocker) {
    AUTO_FUTURE middle = small_job(PINNED(.stream = blocked_stream));
    AUTO_FUTURE last = small_job(PINNED(.stream = blocked_stream));
    gpuc_cancel(middle);
    if (!still_blocks(blocker))
        return false;
    ASSERT_FAILS(gpuc_wait(middle), GPUC_CANCELLED, "cancelled");
    ck_assert(future_number(last) == 4950);
    ck_assert(gpuc_ready(blocker));
    return true;
}

START_TEST(a_stream_keeps_its_order_round_a_cancelled_job) {
    attempt_on_blocked_stream(cancel_in_the_middle);
}

static bool wait_for_each_stream(gpuc_future *blocker) {
    AUTO(gpuc_stream_free) gpuc_stream *other = new_stream();
    ASSERT_OK(gpuc_stream_wait(other));
    AUTO_FUTURE elsewhere = small_job(PINNED(.stream = other));
    ASSERT_OK(gpuc_stream_wait(other));
    ck_assert(gpuc_ready(elsewhere));

    gpuc_future_free(small_job(PINNED(.stream = blocked_stream)));
    AUTO_FUTURE last = small_job(PINNED(.stream = blocked_stream));
    gpuc_cancel(last);
    if (!still_blocks(blocker))
        return false;
    ASSERT_OK(gpuc_stream_wait(blocked_stream));
    ck_assert_int_eq(counter(client, "jobs.pending"), 0);
    return true;
}

START_TEST(a_stream_is_waited_for_alone_and_in_full) {
    attempt_on_blocked_stream(wait_for_each_stream);
}

/* ---- Floods ---- */

/* The sum of a ramp, which would take minutes. */
static void define_endless(struct raw *raw, uint64_t program) {
    Gpuc__Node ramp = GPUC__NODE__INIT, sum = GPUC__NODE__INIT;
    ramp.op = OP_iota;
    ramp.attributes = &(int64_t){(int64_t)1 << 41};
    sum.op = OP_sum;
    sum.operands = &(uint32_t){0};
    sum.attributes = &(int64_t){0};
    ramp.n_attributes = sum.n_operands = sum.n_attributes = 1;
    Gpuc__Graph graph = GPUC__GRAPH__INIT;
    graph.nodes = (Gpuc__Node *[]){&ramp, &sum};
    graph.n_nodes = 2;
    graph.outputs = &(uint32_t){1};
    graph.n_outputs = 1;
    raw_define(raw, program, raw_pack(&graph));
}

START_TEST(a_flood_by_zeromq_is_refused_and_others_are_served) {
    use_own_daemon("");
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Output output = GPUC__OUTPUT__INIT;
    Gpuc__Run run = GPUC__RUN__INIT;
    run.outputs = (Gpuc__Output *[]){&output};
    run.n_outputs = run.program = 1;
    define_endless(raw, run.program);
    Gpuc__Request request = GPUC__REQUEST__INIT;
    request.body_case = GPUC__REQUEST__BODY_RUN;
    request.run = &run;
    for (request.id = 1; request.id <= 2 * (uint64_t)WIRE_MAX_PENDING; request.id++)
        raw_send_frame(raw, raw_pack(&request), false);

    const int accepted = WIRE_MAX_PENDING + 1; /* the one more that may ask for rings */
    for (int id = accepted + 1; id <= 2 * WIRE_MAX_PENDING; id++) {
        const Gpuc__Reply *reply = raw_receive(raw);
        REQUIRE(reply->status == GPUC_OVER_LIMIT, "%s", reply->error);
        ck_assert_uint_eq(reply->id, id);
    }
    ASSERT_EVENTUALLY(jobs_started() > 0);
    ck_assert(read_number(g, triangle(g, 100)) == 4950);
    ck_assert_int_eq(counter(client, "jobs.pending"), accepted);
}

/* ---- The policy itself ---- */

START_TEST(a_graph_has_a_policy_for_jobs_without_one) {
    char device[] = "tpu:7";
    gpuc_stream *stream = new_stream();
    ASSERT_OK(gpuc_graph_set_policy(g, &(gpuc_policy){.device = device, .stream = stream}));
    gpuc_stream_free(stream);
    device[0] = 'x';
    AUTO_FUTURE by_default = small_job(NULL);
    ASSERT_FAILS(gpuc_wait(by_default), GPUC_INVALID, "tpu:7");
    ck_assert(read_number(g, triangle(g, 100)) == 4950);
    ASSERT_OK(gpuc_graph_set_policy(g, NULL));
    AUTO_FUTURE restored = small_job(NULL);
    ASSERT_OK(gpuc_wait(restored));
}

START_TEST(wrong_policies_are_errors) {
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&shared_daemon);
    AUTO(gpuc_graph_free) gpuc_graph *graph = gpuc_graph_new(other);
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    AUTO(gpuc_pool_free) gpuc_pool *pool = NULL;
    ASSERT_OK(gpuc_pool_new(client, MIB, &pool));
    AUTO_FUTURE future = small_job(&pinned);
    gpuc_node x = triangle(graph, 10);
    gpuc_buffer *result;
    ASSERT_FAILS(gpuc_read(graph, x, PINNED(.stream = stream), &result), GPUC_INVALID, "stream");
    ASSERT_FAILS(gpuc_read(graph, x, PINNED(.pool = pool), &result), GPUC_INVALID, "pool");
    ASSERT_FAILS(gpuc_read(graph, x, PINNED(AFTER(future)), &result), GPUC_INVALID, "after[0]");
    ASSERT_FAILS(gpuc_read(graph, x, PINNED(.priority = 2), &result), GPUC_INVALID, "priority");
    ASSERT_FAILS(gpuc_graph_set_policy(g, PINNED(AFTER(future))), GPUC_INVALID, "after");
}

void policies_tests(TCase *tests) {
    tcase_add_test(tests, higher_priorities_start_first);
    tcase_add_test(tests, a_queued_job_times_out);
    tcase_add_test(tests, a_queued_job_is_cancelled);
    tcase_add_test(tests, a_shared_node_outlives_the_patience_of_its_first_user);
    tcase_add_test(tests, a_stream_keeps_its_order_round_a_cancelled_job);
    tcase_add_test(tests, a_stream_is_waited_for_alone_and_in_full);
    tcase_add_test(tests, a_flood_by_zeromq_is_refused_and_others_are_served);
    tcase_add_test(tests, a_graph_has_a_policy_for_jobs_without_one);
    tcase_add_test(tests, wrong_policies_are_errors);
}
