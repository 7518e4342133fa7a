/* Published names that do not all fit. Each has 8 MiB, and each limit has room for three. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/processes.h"

#include <string.h>

#define NAMES 6
#define LENGTH ((int64_t)MIB)
#define BYTES (LENGTH * (int64_t)sizeof(int64_t))

#define SLABS "[memory]\nslab = 1M\n"
#define ROOMY_HOST SLABS "host_limit = 1G\n"
#define DEVICE_LIMIT "device_limit = 30M\n"
#define USERS_LIMIT "[users]\ndevice_memory = 30M\n"

static const char *const names[NAMES] = {"a", "b", "c", "d", "e", "f"};
static gpuc_program *sums[NAMES];

static int64_t expected_sum(int name) {
    return (name + 1) * LENGTH;
}

static void publish_all(const gpuc_publishing *options) {
    for (int i = 0; i < NAMES; i++) {
        publish_copies(names[i], i + 1, LENGTH, options);
        sums[i] = prepare_one(total(g, gpuc_from_name(g, names[i])), GPUC_READ);
        new_graph();
    }
}

static void free_programs(void) {
    for (int i = 0; i < NAMES; i++)
        gpuc_program_free(TAKE(sums[i]));
}

/* Whether the name's program had to wait for its elements to be brought. */
static bool run_brings(int name) {
    int64_t before = device_counter(client, pinned.device, "uploaded_bytes");
    ck_assert_int_eq((int64_t)run_number(sums[name]), expected_sum(name));
    return device_counter(client, pinned.device, "uploaded_bytes") - before >= BYTES;
}

static void assert_within_limit(void) {
    ck_assert_int_le(device_counter(client, pinned.device, "memory.peak"), 30 * MIB);
}

START_TEST(stored_names_beyond_a_limit_all_work) {
    use_own_daemon(_i ? SLABS USERS_LIMIT : SLABS DEVICE_LIMIT);
    publish_all(NULL);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < NAMES; i++) {
            ck_assert_int_eq(sum_of(names[i]), expected_sum(i));
            ck_assert_int_eq((int64_t)run_number(sums[(i + 3) % NAMES]),
                             expected_sum((i + 3) % NAMES));
        }
    }
    assert_within_limit();
    ck_assert_int_eq(counter(client, "jobs.failed"), 0);
    free_programs();
}

/* The runs are repeated until the daemon remembers them, and a GPU replays them. */
START_TEST(the_least_recently_used_goes) {
    use_own_daemon(on_host() ? SLABS DEVICE_LIMIT : ROOMY_HOST DEVICE_LIMIT);
    publish_all(on_host() ? NULL : TRANSIENT);
    for (int i = 0; i < 3; i++) {
        ck_assert(run_brings(i));
        for (int again = 0; again < 20; again++)
            ck_assert(!run_brings(i));
    }
    ck_assert(!run_brings(0));
    ck_assert(run_brings(3));
    ck_assert(!run_brings(0) && !run_brings(2) && !run_brings(3));
    ck_assert(run_brings(1));
    ck_assert(run_brings(0));
    ck_assert(over_tcp || counter(client, "jobs.repeated") > 0);
    free_programs();
}

START_TEST(runs_that_come_together_wait_their_turn) {
    const char *configs[] = {SLABS DEVICE_LIMIT, SLABS USERS_LIMIT, ROOMY_HOST DEVICE_LIMIT};
    use_own_daemon(configs[_i]);
    publish_all(NULL);
    gpuc_future *futures[8 * NAMES];
    int chosen[COUNT_OF(futures)];
    unsigned seed = 1;
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT_OF(futures); i++)
            futures[i] = run_once(sums[chosen[i] = rand_r(&seed) % NAMES]);
        for (size_t i = 0; i < COUNT_OF(futures); i++) {
            ck_assert_int_eq((int64_t)future_number(futures[i]), expected_sum(chosen[i]));
            gpuc_future_free(futures[i]);
        }
    }
    assert_within_limit();
    free_programs();
}

#define SIDE ((int64_t)1024)

static gpuc_node best_product(gpuc_node matrix) {
    gpuc_node rows = stored(filled(g, GPUC_FLOAT32, GPUC_SHAPE(12, SIDE), 1));
    return gpuc_max(g, gpuc_matmul(g, rows, matrix), GPUC_ALL_AXES, false);
}

static gpuc_node matrix_of(int value) {
    return filled(g, GPUC_FLOAT32, GPUC_SHAPE(SIDE, SIDE), value);
}

/* A library's call holds the address of its operand, and the matrices take each other's places. */
START_TEST(products_stay_right_when_their_matrix_moves) {
    AUTO(json_decref) json_t *plan = explain(best_product(stored(matrix_of(1))));
    use_own_daemon(label_of("%sdevice_limit = %ld\n", on_host() ? SLABS : ROOMY_HOST,
                            report_number(plan, "scratch_bytes") + 14 * (int64_t)MIB));
    for (int i = 0; i < NAMES; i++) {
        AUTO_TENSOR matrix = keep_node(g, matrix_of(i + 1));
        ASSERT_OK(gpuc_publish(client, names[i], matrix, NULL));
        sums[i] = prepare_one(best_product(gpuc_from_name(g, names[i])), GPUC_READ);
        new_graph();
    }
    unsigned seed = 1;
    for (int round = 0; round < 20; round++) {
        int name = rand_r(&seed) % NAMES;
        for (int again = 0; again < 16; again++)
            ck_assert_int_eq((int64_t)run_number(sums[name]), (name + 1) * SIDE);
    }
    ck_assert(!on_cuda() || device_counter(client, pinned.device, "replays") > 0);
    free_programs();
}

START_TEST(a_job_that_cannot_fit_fails_alone_and_evicts_nothing) {
    use_own_daemon(SLABS DEVICE_LIMIT);
    publish_all(NULL);
    AUTO_TENSOR held = copies_of(1, LENGTH);
    run_brings(0);
    AUTO_FUTURE too_large = submit(g, gpuc_iota(g, 3 * LENGTH), GPUC_KEEP);
    ASSERT_FAILS(gpuc_wait(too_large), GPUC_OUT_OF_MEMORY, pinned.device);
    ck_assert(!run_brings(0));
    gpuc_tensor_free(keep_node(g, gpuc_iota(g, 2 * LENGTH)));
    ck_assert(run_brings(0));
    free_programs();
}

START_TEST(a_name_that_is_held_stays_on_the_host) {
    use_own_daemon(SLABS "host_limit = 30M\n");
    publish_all(NULL);
    gpuc_tensor *snapshots[3];
    for (int i = 0; i < (int)COUNT_OF(snapshots); i++) {
        ASSERT_OK(gpuc_snapshot(client, names[i], &snapshots[i]));
        run_brings(i);
    }
    ASSERT_FAILS(run_status(sums[3]), GPUC_OUT_OF_MEMORY, "host");
    gpuc_tensor_free(snapshots[0]);
    run_brings(3);
    for (int i = 1; i < (int)COUNT_OF(snapshots); i++) {
        gpuc_node sum = total(g, gpuc_from_tensor(g, snapshots[i]));
        ck_assert_int_eq((int64_t)read_number(g, sum), expected_sum(i));
        gpuc_tensor_free(snapshots[i]);
    }
    free_programs();
}

/* The first job has the shared memory that the second lacks, and its name needs the room of the
 * second's names. The second may fail, since it does not fit. */
START_TEST(jobs_that_lack_each_others_memory_both_end) {
    stay_local();
    use_own_daemon(SLABS "host_limit = 30M\nshared_limit = 6M\n");
    publish_all(NULL);
    gpuc_node y = gpuc_iota(g, LENGTH / 2);
    for (int i = 1; i <= 3; i++)
        y = gpuc_add(g, y, total(g, gpuc_from_name(g, names[i])));
    AUTO_PROGRAM holds_names = prepare_one(y, GPUC_READ);
    if (_i) /* Or else its graph is still being checked when the room is wanted. */
        ASSERT_OK(run_status(holds_names));

    new_graph();
    gpuc_shape half = GPUC_SHAPE(LENGTH / 2);
    AUTO_BUFFER zeros = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_INT64, half, &zeros));
    memset(gpuc_buffer_data(zeros), 0, BYTES / 2);
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, half);
    AUTO_PROGRAM brings_name =
        prepare(gpuc_add(g, total(g, x), total(g, gpuc_from_name(g, names[0]))), &x, 1);

    for (int round = 0; round < 4; round++) {
        for (int i = 1; i <= 3; i++)
            run_brings(i);
        AUTO_FUTURE first = NULL;
        ASSERT_OK(gpuc_run(brings_name, INPUTS({.buffer = zeros}), &pinned, &first));
        AUTO_FUTURE second = run_once(holds_names);
        ASSERT_EVENTUALLY(gpuc_ready(first) && gpuc_ready(second));
        ck_assert_int_eq((int64_t)future_number(first), expected_sum(0));
    }
    free_programs();
}

START_TEST(a_name_that_was_evicted_can_be_changed) {
    use_own_daemon(SLABS DEVICE_LIMIT);
    publish_all(NULL);
    AUTO_TENSOR rows = copies_of(100, 1);
    ASSERT_OK(gpuc_append(client, names[0], rows, NULL));

    /* The last of these is still waiting to be loaded when its file is replaced. */
    AUTO_FUTURE first = run_once(sums[1]);
    AUTO_FUTURE second = run_once(sums[2]);
    AUTO_FUTURE third = run_once(sums[3]);
    ASSERT_OK(gpuc_publish(client, names[3], rows, NULL));
    ck_assert(future_number(first) == expected_sum(1) && future_number(second) == expected_sum(2));
    ck_assert(future_number(third) == expected_sum(3));
    run_brings(4);
    run_brings(5);
    ck_assert_int_eq(sum_of(names[0]), expected_sum(0) + 100);
    ck_assert_int_eq(sum_of(names[3]), 100);
    free_programs();
}

void eviction_tests(TCase *tests) {
    if (is_wrapped())
        return; /* They start daemons that the wrapper would not see. */
    tcase_add_loop_test(tests, stored_names_beyond_a_limit_all_work, 0, 2);
    tcase_add_test(tests, the_least_recently_used_goes);
    tcase_add_loop_test(tests, runs_that_come_together_wait_their_turn, 0, on_host() ? 2 : 3);
    if (on_host() || on_cuda()) /* CLBlast compiles for too long. */
        tcase_add_test(tests, products_stay_right_when_their_matrix_moves);
    tcase_add_test(tests, a_job_that_cannot_fit_fails_alone_and_evicts_nothing);
    tcase_add_test(tests, a_name_that_is_held_stays_on_the_host);
    if (on_host())
        tcase_add_loop_test(tests, jobs_that_lack_each_others_memory_both_end, 0, 2);
    tcase_add_test(tests, a_name_that_was_evicted_can_be_changed);
}
