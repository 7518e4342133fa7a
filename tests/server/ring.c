/* The rings, and the jobs that the daemon remembers. */
#include "tests/suites.h"
#include "tests/support/jobs.h"

#include "proto/ring.h"

#include <poll.h>
#include <stdio.h>

static void open_rings(void) {
    use_own_daemon("");
    while (counter(client, "rings.requests") == 0)
        ck_assert(read_number(g, triangle(g, 10)) == 45);
}

/* total(x) * scale + constant */
static gpuc_program *scaled_sum(int64_t length, gpuc_node constant) {
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(length));
    gpuc_node scale = gpuc_number_parameter(g, GPUC_INT64);
    return prepare(gpuc_add(g, gpuc_multiply(g, total(g, x), scale), constant),
                   PARAMETERS(x, scale));
}

static gpuc_future *run_with(gpuc_program *program, int64_t length, int64_t number) {
    AUTO(free) int64_t *values = calloc((size_t)length, sizeof *values);
    ck_assert_ptr_nonnull(values);
    values[length - 1] = number;
    gpuc_future *future;
    ASSERT_OK(gpuc_run(program, INPUTS({.data = values}, {.data = &number}), NULL, &future));
    return future;
}

static long double result_with(gpuc_program *program, int64_t length, int64_t number) {
    AUTO_FUTURE future = run_with(program, length, number);
    return future_number(future);
}

START_TEST(a_loop_gives_the_same_results_with_rings_and_without) {
    if (_i)
        setenv("GPUC_RING", "0", true);
    use_own_daemon("");
    AUTO(gpuc_program_free) gpuc_program *program = scaled_sum(100, gpuc_int(g, 1));
    for (int64_t i = 0; i < 2000; i++)
        ck_assert(result_with(program, 100, i) == i * i + 1);
    unsetenv("GPUC_RING");
    ck_assert_int_eq(counter(client, "rings.requests") > 1000, !_i);
    ck_assert_int_eq(counter(client, "jobs.repeated") > 1000, !_i);
}

START_TEST(plain_code_is_repeated_too) {
    open_rings();
    for (int64_t i = 0; i < 10; i++) {
        new_graph();
        gpuc_node x = gpuc_array(g, GPUC_INT64, GPUC_NO_AXES, &i);
        ck_assert(read_number(g, gpuc_multiply(g, x, gpuc_int(g, i))) == i * i);
    }
    ck_assert_int_ge(counter(client, "jobs.repeated"), 8);
}

/* More than the rings or their places hold, so that some go each way. */
START_TEST(a_flood_overflows_to_the_socket) {
    const int64_t length = _i ? WIRE_INLINE_BYTES / sizeof(int64_t) : 1;
    open_rings();
    AUTO(gpuc_program_free) gpuc_program *program = scaled_sum(length, gpuc_int(g, 0));
    gpuc_future *futures[3 * WIRE_MAX_PENDING];
    for (int64_t i = 0; i < (int64_t)COUNT_OF(futures); i++) {
        futures[i] = run_with(program, length, i);
        if (i % 3 == 0) /* Its place must not be used again too soon. */
            gpuc_future_free(TAKE(futures[i]));
    }
    for (int64_t i = 0; i < (int64_t)COUNT_OF(futures); i++) {
        ck_assert(!futures[i] || future_number(futures[i]) == i * i);
        gpuc_future_free(futures[i]);
    }
}

/* Each step is defined by ZeroMQ, and then runs and frees its input by the ring or, every so often,
 * by ZeroMQ because it has too many numbers. */
START_TEST(requests_keep_their_order_across_both_ways) {
    open_rings();
    gpuc_tensor *sum = keep_node(g, triangle(g, 0));
    int64_t expected = 0;
    for (int64_t i = 0; i < 300; i++) {
        new_graph();
        gpuc_node next = gpuc_add(g, gpuc_from_tensor(g, sum), triangle(g, i));
        int64_t ones = i % 7 == 0 ? RING_MAX_RECORD / WIRE_SCALAR_SIZE : 0;
        for (int64_t k = 0; k < ones; k++)
            next = gpuc_add(g, next, gpuc_int(g, 1));
        expected += triangle_value(i) + ones;
        AUTO_FUTURE future = submit(g, next, GPUC_KEEP);
        gpuc_tensor_free(sum);
        sum = future_tensor(future);
    }
    ck_assert(read_number(g, gpuc_from_tensor(g, sum)) == expected);
    gpuc_tensor_free(sum);
}

START_TEST(a_remembered_job_does_not_keep_a_freed_tensor) {
    open_rings();
    gpuc_program *program = scaled_sum(1, total(g, stored(gpuc_iota(g, 1000))));
    for (int i = 0; i < 3; i++)
        ck_assert(result_with(program, 1, 0) == triangle_value(1000));
    ck_assert_int_gt(device_counter(client, "host", "memory.used"), 0);
    gpuc_program_free(program);
    ck_assert_int_eq(device_counter(client, "host", "memory.used"), 0);
}

START_TEST(a_remembered_job_follows_its_name) {
    open_rings();
    AUTO(gpuc_client_free) gpuc_client *other = daemon_connect(&own_daemon);
    AUTO(gpuc_program_free) gpuc_program *program = NULL;
    for (int64_t version = 1; version < 20; version++) {
        AUTO(gpuc_tensor_free) gpuc_tensor *tensor = NULL;
        ASSERT_OK(gpuc_upload(other, GPUC_INT64, GPUC_NO_AXES, &version, NULL, &tensor));
        ASSERT_OK(gpuc_publish(other, "n", tensor, &(gpuc_publishing){.transient = true}));
        if (!program)
            program = scaled_sum(1, gpuc_from_name(g, "n"));
        for (int i = 0; i < 3; i++)
            ck_assert(result_with(program, 1, 0) == version);
    }
    ck_assert_int_gt(counter(client, "jobs.repeated"), 19);
}

START_TEST(a_failure_is_not_remembered) {
    open_rings();
    gpuc_node index = gpuc_parameter(g, GPUC_INT64, GPUC_NO_AXES);
    AUTO(gpuc_program_free)
    gpuc_program *program =
        prepare(gpuc_take(g, gpuc_iota(g, 5), index, 0, GPUC_OR_FAIL), PARAMETERS(index));
    for (int64_t i = 0; i < 30; i++) {
        AUTO_FUTURE future = NULL;
        ASSERT_OK(gpuc_run(program, INPUTS({.data = &(int64_t){i % 6}}), NULL, &future));
        if (i % 6 == 5)
            ASSERT_FAILS(gpuc_wait(future), GPUC_BAD_INDEX, "out of range");
        else
            ck_assert(future_number(future) == i % 6);
    }
}

START_TEST(each_side_wakes_the_other) {
    open_rings();
    int fd;
    ASSERT_OK(gpuc_descriptor(client, &fd));
    for (int i = 0; i < 300; i++) {
        usleep((unsigned)i * 3); /* around the time at which the daemon falls asleep */
        AUTO_FUTURE future = submit(g, slow_number(g, i % 50 ? 10 : 1 << 20), GPUC_READ);
        if (i % 3 == 0)
            ASSERT_OK(gpuc_wait(future));
        while (!gpuc_ready(future)) {
            ck_assert_int_eq(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 60000), 1);
            ASSERT_OK(gpuc_dispatch(client));
        }
    }
    ck_assert_int_gt(counter(client, "rings.requests"), 300);
}

/* The session's only shared memory, once it has some. */
static struct rings *find_rings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    uintptr_t address = 0;
    for (char line[PATH_SIZE]; fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:gpuc"))
            address = strtoull(line, NULL, 16);
    fclose(maps);
    return (struct rings *)address;
}

/* Records of a likely size and random contents, and then one of an impossible size. */
static void scribble(void) {
    while (counter(client, "rings.requests") == 0)
        read_number(g, triangle(g, 10));
    struct ring *ring = &find_rings()->requests;
    uint32_t position = ring->written;
    for (size_t i = 0; i < RING_BYTES; i++)
        ring->bytes[i] = (uint8_t)(i % 64 == 0 ? 40 : i % 64 < 20 ? 0 : random());
    ring->bytes[(position + 64 * 99 + 3) % RING_BYTES] = 0xff;
    ring->written = position + 64 * 100;
    gpuc_daemon_status(client, &(char *){0}); /* wakes the daemon */
    ASSERT_EVENTUALLY(gpuc_session_number(client) == 1);
}

START_TEST(an_overwritten_ring_ends_only_its_own_session) {
    use_own_daemon("");
    ck_assert_int_eq(wait_for_exit(fork_client(scribble)), 0);
    assert_all_released();
    ck_assert(read_number(g, triangle(g, 10)) == 45);
}

void ring_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, stay_local, NULL);
    tcase_add_loop_test(tests, a_loop_gives_the_same_results_with_rings_and_without, 0, 2);
    tcase_add_test(tests, plain_code_is_repeated_too);
    tcase_add_loop_test(tests, a_flood_overflows_to_the_socket, 0, 2);
    tcase_add_test(tests, requests_keep_their_order_across_both_ways);
    tcase_add_test(tests, a_remembered_job_does_not_keep_a_freed_tensor);
    tcase_add_test(tests, a_remembered_job_follows_its_name);
    tcase_add_test(tests, a_failure_is_not_remembered);
    tcase_add_test(tests, each_side_wakes_the_other);
    tcase_add_test(tests, an_overwritten_ring_ends_only_its_own_session);
}
