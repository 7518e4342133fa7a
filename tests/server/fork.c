/* What a forked child can do with the objects that it inherits. */
#include "tests/server/fork.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>

static void use_things_later(void) {
    gate_pass(&gate);
    use_things();
}

static void use_and_free_things(void) {
    use_things();
    free_things();
}

START_TEST(parent_and_children_use_the_same_things_side_by_side) {
    start_family();
    make_things();
    if (_i)
        use_things();
    for (int i = 0; i < 3; i++)
        fork_into(use_and_free_things);
    use_things();
    assert_descendants_succeed();
    use_things();
    end_family();
}

START_TEST(a_child_uses_what_its_parent_has_freed) {
    start_family();
    make_things();
    if (_i)
        use_things();
    fork_into(use_things_later);
    free_things();
    churn_segments();
    gate_open(&gate);
    end_family();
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
    start_family();
    for (int i = 0; i < 5; i++) {
        fork_client(parents[_i]);
        assert_descendants_succeed();
    }
    end_family();
}

static void fork_while_the_daemon_is_stopped(void) {
    make_things();
    kill(own_daemon.pid, SIGSTOP);
    gpuc_stream_free(made.stream);
    made.stream = new_stream();
    fork_into(use_things_later);
}

START_TEST(a_fork_does_not_wait_for_the_daemon) {
    start_family();
    ck_assert_int_eq(wait_for_exit(fork_client(fork_while_the_daemon_is_stopped)), 0);
    kill(own_daemon.pid, SIGCONT);
    gate_open(&gate);
    end_family();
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
    start_family();
    make_things();
    pid_t middle = fork_into(_i ? pass_things_on_changed : pass_things_on_unused);
    ck_assert_int_eq(wait_for_exit(middle), 0);
    free_things();
    reconnect();
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    gate_open(&gate);
    end_family();
}

#define ERAS 4
static gpuc_tensor *eras[ERAS];
static int era;

static void use_this_era_and_the_last(void) {
    gate_pass(&gate);
    for (int i = era > 0 ? era - 1 : 0; i <= era; i++)
        REQUIRE(tensor_total(eras[i]) == (int64_t)i * LARGE, "tensor %d is wrong in child %d", i,
                era);
}

START_TEST(each_child_keeps_what_there_was_at_its_own_fork) {
    start_family();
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
                          (int64_t)sizeof(int64_t) * LARGE * tensors_left[i]);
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
    start_family();
    for (int i = 0; i < MANY; i++)
        streams[i] = new_stream();
    fork_into(use_every_other_stream);
    for (int i = 0; i < MANY; i++)
        gpuc_stream_free(streams[i]);
    ck_assert_int_eq(counter(client, "handles"), 0);
    gate_open(&gate);
    end_family();
}

/* ---- Random numbers ---- */

static void send_draw(void) {
    long double draw = run_number(made.program);
    REQUIRE(write(back.ends[1], &draw, sizeof draw) == sizeof draw, "cannot send a draw");
}

START_TEST(only_a_seeded_generator_repeats_in_each_process) {
    start_family();
    gpuc_generator *generator;
    ASSERT_OK(_i ? gpuc_generator_new(1, &generator) : gpuc_generator_from_entropy(&generator));
    made.program = prepare(gpuc_random(g, generator, GPUC_NO_AXES, GPUC_FLOAT64), NULL, 0);
    gpuc_generator_free(generator);
    for (int round = 0; round < 2; round++) {
        long double draws[2];
        for (int i = 0; i < 2; i++) {
            ck_assert_int_eq(wait_for_exit(fork_into(send_draw)), 0);
            ck_assert_int_eq(read(back.ends[0], &draws[i], sizeof *draws), sizeof *draws);
        }
        ck_assert_int_eq(draws[0] == draws[1], _i);
        ck_assert_int_eq(draws[0] == run_number(made.program), _i);
    }
    end_family();
}

/* ---- Threads ---- */

/* A sanitizer's leaves the child with whatever locks other threads held. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define MALLOC_SURVIVES_FORK false
#else
#define MALLOC_SURVIVES_FORK true
#endif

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
    start_family();
    make_things();
    if (_i == 0)
        fork_among_threads(use_things, 20);
    for (int i = 0; i < 20 * _i; i++)
        ck_assert_int_eq(wait_for_exit(fork_into(fork_while_waking)), 0);
    end_family();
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
    wait_at_gate();
}

START_TEST(a_child_that_has_no_use_for_things_does_not_keep_them) {
    start_family();
    make_things();
    pid_t child = fork_into(_i ? free_everything_and_idle : sleep_in_another_program);
    free_things();
    reconnect();
    assert_all_released();
    kill(child, SIGKILL);
    end_family();
}

static void use_things_and_idle(void) {
    use_things();
    gate_open(&back);
    wait_at_gate();
}

START_TEST(the_death_of_a_child_ends_only_its_own_session) {
    start_family();
    make_things();
    pid_t child = fork_into(use_things_and_idle);
    gate_pass(&back);
    ck_assert_int_eq(counter(client, "sessions"), 2);
    kill(child, SIGKILL);
    ASSERT_EVENTUALLY(counter(client, "sessions") == 1);
    use_things();
    end_family();
}

/* ---- Failures ---- */

static const char *cause;

static void fail_to_inherit(void) {
    gate_pass(&gate);
    for (int i = 0; i < 2; i++)
        ASSERT_FAILS(gpuc_download(made.tensor, &(gpuc_buffer *){0}), GPUC_LOST, "fork", cause);
    free_things();
    new_graph();
    REQUIRE(read_number(g, triangle(g, 10)) == 45, "a new session does not work");
}

START_TEST(a_child_is_told_if_the_daemon_has_been_restarted) {
    start_family();
    make_things();
    cause = "restarted";
    fork_into(fail_to_inherit);
    restart_own_daemon();
    gate_open(&gate);
    end_family();
}

START_TEST(a_child_is_told_if_its_parent_had_no_descriptors_to_spare) {
    start_family();
    make_things();
    cause = "Too many open files";
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}), 0);
    pid_t child = fork();
    setrlimit(RLIMIT_NOFILE, &usual);
    if (child == 0) {
        fail_to_inherit();
        _exit(EXIT_SUCCESS);
    }
    use_things();
    gate_open(&gate);
    end_family();
}

START_TEST(wrong_requests_to_inherit_are_refused) {
    start_family();
    AUTO(raw_close) struct raw *raw = raw_session();
    Gpuc__Inherit message = GPUC__INHERIT__INIT;
    Gpuc__Request request = {.body_case = GPUC__REQUEST__BODY_INHERIT, .inherit = &message};
    assert_refused(raw, request, "16 bytes");
    message.parent = (ProtobufCBinaryData){WIRE_KEY_SIZE, (uint8_t[WIRE_KEY_SIZE]){1}};
    assert_refused(raw, request, "has not kept");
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
    stay_local();
    start_family();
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
    if (MALLOC_SURVIVES_FORK)
        tcase_add_loop_test(tests, a_fork_may_come_while_other_threads_are_in_the_library, 0, 2);
    tcase_add_loop_test(tests, a_child_that_has_no_use_for_things_does_not_keep_them, 0, 2);
    tcase_add_test(tests, the_death_of_a_child_ends_only_its_own_session);
    tcase_add_test(tests, a_child_is_told_if_the_daemon_has_been_restarted);
    tcase_add_test(tests, a_child_is_told_if_its_parent_had_no_descriptors_to_spare);
    tcase_add_test(tests, wrong_requests_to_inherit_are_refused);
    tcase_add_loop_test(tests, only_a_seeded_generator_repeats_in_each_process, 0, 2);
    fork_job_tests(tests);
    fork_memory_tests(tests);
    if (geteuid() == 0)
        tcase_add_test(tests, a_child_changes_its_user);
    else
        puts("Skipping the test of a child that changes its user: it needs root.");
}
