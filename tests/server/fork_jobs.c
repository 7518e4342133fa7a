/* Jobs and futures that are pending at a fork. */
#include "tests/server/fork.h"

#include <poll.h>

static void use_pending_tensor(void) {
    gate_pass(&gate);
    REQUIRE(tensor_total(made.tensor) == triangle_value(LARGE) + LARGE, "the tensor is wrong");
}

/* The tensor's two jobs cannot start until the parent's death has stopped the one before them. */
static void leave_jobs_pending(void) {
    const gpuc_policy *policy = PINNED(.stream = new_stream());
    gpuc_future_free(submit_under(policy, hours_of_work(), GPUC_READ));
    gpuc_future *first = submit_under(policy, gpuc_iota(g, LARGE), GPUC_KEEP | GPUC_READ);
    made.future = submit(g, gpuc_add(g, pending_node(first), gpuc_int(g, 1)), GPUC_KEEP);
    made.tensor = future_tensor(made.future);
    gpuc_future_free(first);
    new_graph();
    fork_into(use_pending_tensor);
}

START_TEST(the_jobs_of_a_childs_tensors_outlive_their_parent_and_others_do_not) {
    start_family();
    ck_assert_int_eq(wait_for_exit(fork_client(leave_jobs_pending)), 0);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    gate_open(&gate);
    end_family();
}

static void leave_endless_job(void) {
    submit(g, hours_of_work(), GPUC_KEEP);
    fork_into(wait_at_gate);
}

START_TEST(a_dead_parents_job_is_stopped_when_its_last_heir_goes) {
    start_family();
    ck_assert_int_eq(wait_for_exit(fork_client(leave_endless_job)), 0);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    ck_assert_int_eq(counter(client, "jobs.pending"), 1);
    if (_i)
        restart_own_daemon(); /* which must not wait for the job */
    gate_open(&gate);
    end_family();
}

static int calls;

static gpuc_status count_call(UNUSED gpuc_future *done, UNUSED const gpuc_policy *same,
                              UNUSED void *context, UNUSED gpuc_future **next) {
    calls++;
    return GPUC_OK;
}

static void try_inherited_future(void) {
    REQUIRE(gpuc_ready(made.future), "waiting would never end");
    ASSERT_FAILS(gpuc_wait(made.future), GPUC_INVALID, "before a fork");
    ASSERT_FAILS(gpuc_future_buffer(made.future, 0, &(gpuc_buffer *){0}), GPUC_INVALID, "fork");
    ASSERT_FAILS(gpuc_then(made.future, count_call, NULL), GPUC_INVALID, "before a fork");
    gpuc_cancel(made.future);
    REQUIRE(tensor_total(future_tensor(made.future)) == 45, "the kept tensor is wrong");
    gpuc_future_free(made.future);

    struct pollfd event = {.events = POLLIN};
    ASSERT_OK(gpuc_descriptor(client, &event.fd));
    AUTO_FUTURE own = submit(g, triangle(g, 10), GPUC_READ);
    ASSERT_OK(gpuc_then(own, count_call, NULL));
    while (calls == 0 && poll(&event, 1, -1) >= 0)
        ASSERT_OK(gpuc_dispatch(client));
    REQUIRE(future_number(own) == 45 && calls == 1, "the parent's callback ran here");
}

START_TEST(a_future_and_its_callbacks_stay_with_the_parent) {
    start_family();
    for (int i = 0; i < 10 * _i; i++)
        read_number(g, triangle(g, 10));
    made.future = submit(g, triangle(g, 10), GPUC_READ | GPUC_KEEP);
    ASSERT_OK(gpuc_then(made.future, count_call, NULL));
    ck_assert_int_eq(wait_for_exit(fork_into(try_inherited_future)), 0);
    ck_assert(future_number(made.future) == 45);
    ck_assert_int_eq(calls, 1);
    end_family();
}

START_TEST(a_childs_stream_does_not_wait_for_its_parents) {
    start_family();
    make_things();
    made.future = submit_under(PINNED(.stream = made.stream), hours_of_work(), GPUC_READ);
    ck_assert_int_eq(wait_for_exit(fork_into(use_things)), 0);
    ck_assert(!gpuc_ready(made.future));
    end_family();
}

void fork_job_tests(TCase *tests) {
    tcase_add_test(tests, the_jobs_of_a_childs_tensors_outlive_their_parent_and_others_do_not);
    tcase_add_loop_test(tests, a_dead_parents_job_is_stopped_when_its_last_heir_goes, 0, 2);
    tcase_add_loop_test(tests, a_future_and_its_callbacks_stay_with_the_parent, 0, 2);
    tcase_add_test(tests, a_childs_stream_does_not_wait_for_its_parents);
}
