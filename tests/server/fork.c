/* What a forked child can do with the objects that it inherits. */
#include "tests/server/fork.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>

static struct {
    gpuc_tensor *tensor;
    gpuc_program *program;
    gpuc_node node; /* of `g` */
    gpuc_stream *stream;
    gpuc_pool *pool;
    gpuc_future *future;
} made;

static struct gate gate, back;

static void start(void) {
    use_own_daemon("");
    adopt_orphans();
    gate = gate_new();
    back = gate_new();
}

/* The program's and the node's values are twice the tensor's total. */
static void make_things(void) {
    made.tensor = keep_node(g, gpuc_iota(g, LARGE));
    made.stream = new_stream();
    ASSERT_OK(gpuc_pool_new(client, MIB, &made.pool));
    AUTO_BUFFER values = read_node(g, gpuc_iota(g, LARGE));
    for (int i = 0; i < 2; i++) {
        gpuc_node constant = gpuc_array(g, GPUC_INT64, GPUC_SHAPE(LARGE), gpuc_buffer_data(values));
        made.node = total(g, gpuc_add(g, gpuc_from_tensor(g, made.tensor), constant));
        if (i == 0)
            made.program = prepare(made.node, NULL, 0);
    }
}

/* Enough jobs for rings, and for the daemon to remember one. */
static void use_things(void) {
    for (int i = 0; i < 10; i++) {
        REQUIRE(tensor_total(made.tensor) == triangle_value(LARGE), "the tensor is wrong");
        REQUIRE(run_number(made.program) == 2 * triangle_value(LARGE), "the program is wrong");
    }
    const gpuc_policy *policy = PINNED(.stream = made.stream, .pool = made.pool);
    AUTO_FUTURE future = submit_under(policy, made.node, GPUC_READ);
    ASSERT_OK(gpuc_stream_wait(made.stream));
    REQUIRE(future_number(future) == 2 * triangle_value(LARGE), "the graph is wrong");
    ASSERT_FAILS(gpuc_eval(g, gpuc_iota(g, MIB), policy, &(gpuc_tensor *){0}), GPUC_OUT_OF_MEMORY,
                 "pool is full");
}

static void free_things(void) {
    gpuc_tensor_free(TAKE(made.tensor));
    gpuc_program_free(TAKE(made.program));
    gpuc_stream_free(TAKE(made.stream));
    gpuc_pool_free(TAKE(made.pool));
    gpuc_future_free(TAKE(made.future));
    new_graph();
}

static void finish(void) {
    assert_descendants_succeed();
    free_things();
    reconnect();
    assert_all_released();
}

static void use_things_later(void) {
    gate_pass(&gate);
    use_things();
}

static void use_and_free_things(void) {
    use_things();
    free_things();
}

START_TEST(parent_and_children_use_the_same_things_side_by_side) {
    start();
    make_things();
    if (_i)
        use_things();
    for (int i = 0; i < 3; i++)
        fork_into(use_and_free_things);
    use_things();
    assert_descendants_succeed();
    use_things();
    finish();
}

START_TEST(a_child_uses_what_its_parent_has_freed) {
    start();
    make_things();
    if (_i)
        use_things();
    fork_into(use_things_later);
    free_things();
    churn_segments();
    gate_open(&gate);
    finish();
}

static void outlive_parent(void) {
    gpuc_client *outsider = daemon_connect(&own_daemon);
    ASSERT_EVENTUALLY(counter(outsider, "sessions") == 2); /* this and the test's */
    use_things();
}

static void make_things_and_exit(void) {
    make_things(); /* The last of its requests have no reply, and may not have left yet. */
    gpuc_stream_free(made.stream);
    made.stream = new_stream();
    fork_into(outlive_parent);
}

static void make_things_and_be_killed(void) {
    make_things();
    use_things();
    fork_into(outlive_parent);
    raise(SIGKILL);
}

static void make_things_and_close(void) {
    make_things();
    fork_into(outlive_parent);
    free_things();
    gpuc_graph_free(g);
    gpuc_client_free(client);
}

START_TEST(a_child_uses_what_a_dead_parent_made) {
    void (*const parents[])(void) = {make_things_and_exit, make_things_and_be_killed,
                                     make_things_and_close};
    start();
    for (int i = 0; i < 5; i++) {
        fork_client(parents[_i]);
        assert_descendants_succeed();
    }
    finish();
}

static void fork_while_the_daemon_is_stopped(void) {
    make_things();
    kill(own_daemon.pid, SIGSTOP);
    gpuc_stream_free(made.stream);
    made.stream = new_stream();
    fork_into(use_things_later);
}

START_TEST(a_fork_does_not_wait_for_the_daemon) {
    start();
    ck_assert_int_eq(wait_for_exit(fork_client(fork_while_the_daemon_is_stopped)), 0);
    kill(own_daemon.pid, SIGCONT);
    gate_open(&gate);
    finish();
}

/* ---- Generations ---- */

static void pass_things_on_unused(void) {
    fork_into(use_things_later);
}

static void pass_things_on_changed(void) {
    use_things();
    gpuc_tensor_free(made.tensor);
    made.tensor = keep_node(g, gpuc_iota(g, LARGE));
    fork_into(use_things_later);
    free_things();
}

START_TEST(a_grandchild_inherits_too) {
    start();
    make_things();
    pid_t middle = fork_into(_i ? pass_things_on_changed : pass_things_on_unused);
    ck_assert_int_eq(wait_for_exit(middle), 0);
    free_things();
    reconnect();
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    gate_open(&gate);
    finish();
}

#define ERAS 4
static gpuc_tensor *eras[ERAS];
static int era;

static void use_this_era_and_the_last(void) {
    gate_pass(&gate);
    for (int i = era > 0 ? era - 1 : 0; i <= era; i++)
        REQUIRE(tensor_total(eras[i]) == i * LARGE, "tensor %d is wrong in child %d", i, era);
}

START_TEST(each_child_keeps_what_there_was_at_its_own_fork) {
    start();
    pid_t children[ERAS];
    struct gate gates[ERAS];
    for (era = 0; era < ERAS; era++) {
        eras[era] = copies_of(era, LARGE);
        gate = gates[era] = gate_new();
        children[era] = fork_into(use_this_era_and_the_last);
        if (era > 0)
            gpuc_tensor_free(eras[era - 1]);
    }
    gpuc_tensor_free(eras[ERAS - 1]);

    const int order[ERAS] = {2, 3, 0, 1}, tensors_left[ERAS] = {4, 2, 2, 0};
    for (int i = 0; i < ERAS; i++) {
        gate_open(&gates[order[i]]);
        ck_assert_int_eq(wait_for_exit(children[order[i]]), 0);
        ASSERT_EVENTUALLY(device_counter(client, "host", "memory.used") ==
                          tensors_left[i] * LARGE * (int64_t)sizeof(int64_t));
    }
}

#define MANY 3000
static gpuc_stream *streams[MANY];

static void use_every_other_stream(void) {
    for (int i = 0; i < MANY; i += 2)
        gpuc_stream_free(streams[i]);
    gate_pass(&gate);
    REQUIRE(counter(client, "handles") == MANY / 2, "the freed streams are still there");
    for (int i = 1; i < MANY; i += 2) {
        AUTO_FUTURE future = submit_under(PINNED(.stream = streams[i]), gpuc_int(g, i), GPUC_READ);
        REQUIRE(future_number(future) == i, "stream %d does not work", i);
    }
}

START_TEST(a_child_inherits_many_handles_and_frees_some_before_it_connects) {
    start();
    for (int i = 0; i < MANY; i++)
        streams[i] = new_stream();
    fork_into(use_every_other_stream);
    for (int i = 0; i < MANY; i++)
        gpuc_stream_free(streams[i]);
    ck_assert_int_eq(counter(client, "handles"), 0);
    gate_open(&gate);
    finish();
}

/* ---- Jobs that are pending ---- */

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
    start();
    ck_assert_int_eq(wait_for_exit(fork_client(leave_jobs_pending)), 0);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    gate_open(&gate);
    finish();
}

static void idle(void) {
    gate_pass(&gate);
}

static void leave_endless_job(void) {
    submit(g, hours_of_work(), GPUC_KEEP);
    fork_into(idle);
}

START_TEST(a_dead_parents_job_is_stopped_when_its_last_heir_goes) {
    start();
    ck_assert_int_eq(wait_for_exit(fork_client(leave_endless_job)), 0);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    ck_assert_int_eq(counter(client, "jobs.pending"), 1);
    if (_i)
        restart_own_daemon(); /* which must not wait for the job */
    gate_open(&gate);
    finish();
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
    start();
    for (int i = 0; i < 10 * _i; i++)
        read_number(g, triangle(g, 10));
    made.future = submit(g, triangle(g, 10), GPUC_READ | GPUC_KEEP);
    ASSERT_OK(gpuc_then(made.future, count_call, NULL));
    ck_assert_int_eq(wait_for_exit(fork_into(try_inherited_future)), 0);
    ck_assert(future_number(made.future) == 45);
    ck_assert_int_eq(calls, 1);
    finish();
}

START_TEST(a_childs_stream_does_not_wait_for_its_parents) {
    start();
    make_things();
    made.future = submit_under(PINNED(.stream = made.stream), hours_of_work(), GPUC_READ);
    ck_assert_int_eq(wait_for_exit(fork_into(use_things)), 0);
    ck_assert(!gpuc_ready(made.future));
    finish();
}

/* ---- Threads ---- */

static atomic_bool is_over;

static void *keep_busy(UNUSED void *nothing) {
    while (!is_over) {
        REQUIRE(run_number(made.program) == 2 * triangle_value(LARGE), "the program is wrong");
        AUTO(gpuc_client_free) gpuc_client *passing = daemon_connect(&own_daemon);
        AUTO_BUFFER buffer = NULL;
        ASSERT_OK(gpuc_download(made.tensor, &buffer));
    }
    return NULL;
}

static void fork_among_threads(void (*body)(void), int forks) {
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, keep_busy, NULL), 0);
    for (int i = 0; i < forks; i++)
        ck_assert_int_eq(wait_for_exit(fork_into(body)), 0);
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

/* Its threads all race to open the session, and the fork may come in the middle of that. */
static void fork_while_waking(void) {
    fork_among_threads(use_things, 1);
}

START_TEST(a_fork_may_come_while_other_threads_are_in_the_library) {
    start();
    make_things();
    if (_i == 0)
        fork_among_threads(use_things, 20);
    for (int i = 0; i < 20 * _i; i++)
        ck_assert_int_eq(wait_for_exit(fork_into(fork_while_waking)), 0);
    finish();
}

/* ---- What a child holds on to ---- */

static void sleep_in_another_program(void) {
    execlp("sleep", "sleep", "600", NULL);
    abort();
}

static void free_everything_and_idle(void) {
    free_things();
    gpuc_graph_free(g);
    gpuc_client_free(client);
    idle();
}

START_TEST(a_child_that_has_no_use_for_things_does_not_keep_them) {
    start();
    make_things();
    pid_t child = fork_into(_i ? free_everything_and_idle : sleep_in_another_program);
    free_things();
    reconnect();
    assert_all_released();
    kill(child, SIGKILL);
    finish();
}

static void use_things_and_idle(void) {
    use_things();
    gate_open(&back);
    idle();
}

START_TEST(the_death_of_a_child_ends_only_its_own_session) {
    start();
    make_things();
    pid_t child = fork_into(use_things_and_idle);
    gate_pass(&back);
    ck_assert_int_eq(counter(client, "sessions"), 2);
    kill(child, SIGKILL);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    use_things();
    finish();
}

/* ---- Failures ---- */

static const char *cause;

static void fail_to_inherit(void) {
    gate_pass(&gate);
    for (int i = 0; i < 2; i++)
        ASSERT_FAILS(gpuc_download(made.tensor, &(gpuc_buffer *){0}), GPUC_UNAVAILABLE, "fork",
                     cause);
    free_things();
    reconnect();
    REQUIRE(read_number(g, triangle(g, 10)) == 45, "a new client does not work");
}

START_TEST(a_child_is_told_if_the_daemon_has_been_restarted) {
    start();
    make_things();
    cause = "restarted";
    fork_into(fail_to_inherit);
    restart_own_daemon();
    gate_open(&gate);
    finish();
}

START_TEST(a_child_is_told_if_its_parent_had_no_descriptors_to_spare) {
    start();
    make_things();
    cause = "Too many open files";
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    pid_t child = fork();
    setrlimit(RLIMIT_NOFILE, &usual);
    if (child == 0) {
        fail_to_inherit();
        _exit(EXIT_SUCCESS);
    }
    use_things();
    gate_open(&gate);
    finish();
}

/* ---- Another user ---- */

static gpuc_program *follower;

static void use_things_as_stranger(void) {
    become_stranger();
    use_things();
    ASSERT_FAILS(try_reading("w"), GPUC_NOT_FOUND, "w");
    ASSERT_FAILS(try_reading("@0/w"), GPUC_NOT_FOUND, "shares nothing");
    publish_copies("w", 100, 4, TRANSIENT);
    REQUIRE(run_number(follower) == 4, "the program reads the wrong user's name");
    gate_open(&back);
    gate_pass(&gate);
    REQUIRE(run_number(follower) == 10, "the program does not follow its name");
    REQUIRE(sum_of("w") == 400, "the child reads the wrong user's name");
}

START_TEST(a_child_changes_its_user) {
    start();
    admit_strangers();
    publish_copies("w", 1, 4, TRANSIENT);
    follower = prepare(total(g, gpuc_from_name(g, "w")), NULL, 0);
    make_things();
    fork_into(use_things_as_stranger);
    gate_pass(&back);
    publish_copies("w", 2, 5, TRANSIENT);
    gate_open(&gate);
    assert_descendants_succeed();
    gpuc_program_free(follower);
    free_things();
}

void fork_tests(TCase *tests) {
    tcase_add_loop_test(tests, parent_and_children_use_the_same_things_side_by_side, 0, 2);
    tcase_add_loop_test(tests, a_child_uses_what_its_parent_has_freed, 0, 2);
    tcase_add_loop_test(tests, a_child_uses_what_a_dead_parent_made, 0, 3);
    tcase_add_test(tests, a_fork_does_not_wait_for_the_daemon);
    tcase_add_loop_test(tests, a_grandchild_inherits_too, 0, 2);
    tcase_add_test(tests, each_child_keeps_what_there_was_at_its_own_fork);
    tcase_add_test(tests, a_child_inherits_many_handles_and_frees_some_before_it_connects);
    tcase_add_test(tests, the_jobs_of_a_childs_tensors_outlive_their_parent_and_others_do_not);
    tcase_add_loop_test(tests, a_dead_parents_job_is_stopped_when_its_last_heir_goes, 0, 2);
    tcase_add_loop_test(tests, a_future_and_its_callbacks_stay_with_the_parent, 0, 2);
    tcase_add_test(tests, a_childs_stream_does_not_wait_for_its_parents);
    tcase_add_loop_test(tests, a_fork_may_come_while_other_threads_are_in_the_library, 0, 2);
    tcase_add_loop_test(tests, a_child_that_has_no_use_for_things_does_not_keep_them, 0, 2);
    tcase_add_test(tests, the_death_of_a_child_ends_only_its_own_session);
    tcase_add_test(tests, a_child_is_told_if_the_daemon_has_been_restarted);
    tcase_add_test(tests, a_child_is_told_if_its_parent_had_no_descriptors_to_spare);
    fork_memory_tests(tests);
    if (geteuid() == 0)
        tcase_add_test(tests, a_child_changes_its_user);
    else
        puts("Skipping the test of a child that changes its user: it needs root.");
}
