/* A few bytes of graph that would take hours to run, or to compile. */
#include "tests/suites.h"
#include "tests/support/processes.h"

#define SIDE ((int64_t)1 << 27)

static gpuc_node ramp(int64_t length) {
    return gpuc_astype(g, gpuc_iota(g, length), GPUC_FLOAT32);
}

static gpuc_node pairs(int64_t rows, int64_t length) {
    return gpuc_multiply(g, gpuc_expand_dims(g, ramp(rows), GPUC_AXES(1)), ramp(length));
}

static gpuc_node one_row(void) {
    return slow_number(g, SIDE * SIDE);
}

static gpuc_node few_rows(void) {
    return gpuc_argmax(g, pairs(3, SIDE * SIDE / 4), GPUC_AXES(1), false);
}

static gpuc_node columns(void) {
    return gpuc_sum(g, pairs(SIDE, SIDE), GPUC_AXES(0), false);
}

/* These cannot be long without being large too, or often repeated. */
static gpuc_node repeated(gpuc_node (*step)(gpuc_node x), int count, gpuc_node x) {
    for (int i = 0; i < count; i++)
        x = step(x);
    return total(g, x);
}

static gpuc_node sort_once(gpuc_node x) {
    return gpuc_sort(g, gpuc_negative(g, x), 1, false);
}

static gpuc_node scan_once(gpuc_node x) {
    return gpuc_cumulative_sum(g, x, 1, false);
}

static gpuc_node multiply_once(gpuc_node x) {
    return gpuc_matmul(g, x, x);
}

static gpuc_node products(void) {
    return repeated(multiply_once, 32, pairs(1 << 18, 1 << 18));
}

static gpuc_node sorts(void) {
    return repeated(sort_once, 2000, pairs(1 << 19, 1 << 21));
}

static gpuc_node scans(void) {
    return repeated(scan_once, 4000, pairs(1 << 19, 1 << 20));
}

static gpuc_node scatter(void) {
    gpuc_node counts = gpuc_zeros(g, GPUC_SHAPE(3), GPUC_INT64);
    return gpuc_scatter_add(g, counts, gpuc_iota(g, SIDE * SIDE), gpuc_int(g, 1), 0, GPUC_OR_DROP);
}

static gpuc_node (*const hours[])(void) = {one_row, few_rows, columns, products,
                                           sorts,   scans,    scatter};

static int64_t kernels_loaded(void) {
    return device_counter(client, pinned.device, "kernels.loaded");
}

/* Where work comes in groups, there can also be more of those than one launch takes. */
START_TEST(hours_of_work_are_refused_before_anything_is_compiled) {
    int64_t kernels = kernels_loaded(), jobs = jobs_started();
    AUTO_FUTURE future = submit(g, hours[_i](), GPUC_KEEP);
    gpuc_status status = gpuc_wait(future);
    REQUIRE(status == GPUC_OVER_LIMIT, "status %d: %s", status, gpuc_error());
    if (on_host() || !strstr(gpuc_error(), "too many for one kernel"))
        ASSERT_MENTIONS(gpuc_error(), "job_time: the job would take", "3600 s");
    ck_assert_int_le(kernels_loaded(), kernels);
    ck_assert_int_eq(jobs_started(), jobs);
}

START_TEST(a_long_call_of_a_library_is_refused) {
    gpuc_node a = pairs(on_cpu() ? 200 : 2000, 1 << 29);
    AUTO_FUTURE future = submit(g, gpuc_matmul(g, a, gpuc_matrix_transpose(g, a)), GPUC_KEEP);
    ASSERT_FAILS(gpuc_wait(future), GPUC_OVER_LIMIT, "at a time, and may for 5 s");
}

START_TEST(the_limit_can_be_lifted) {
    use_own_daemon("[users]\njob_time = unlimited\n");
    AUTO_FUTURE future = submit(g, slow_number(g, (int64_t)1 << 47), GPUC_KEEP);
    ASSERT_EVENTUALLY(device_counter(client, pinned.device, "slices") > 2);
    ck_assert(!gpuc_ready(future));
}

/* Sizes count a power of complex numbers as one operation, and it takes hundreds. */
START_TEST(a_job_that_is_slower_than_its_sizes_suggest_is_stopped) {
    use_own_daemon("[users]\njob_time = 1\n");
    for (int64_t length = (int64_t)1 << 42; jobs_started() == 0; length /= 2) {
        gpuc_node x = gpuc_astype(g, ramp(length), GPUC_COMPLEX64);
        AUTO_FUTURE future =
            submit(g, total(g, gpuc_pow(g, x, gpuc_complex(g, 0.5, 3))), GPUC_READ);
        ASSERT_FAILS(gpuc_wait(future), GPUC_OVER_LIMIT, "job_time");
    }
    ASSERT_MENTIONS(gpuc_error(), "stopped after", pinned.device);
}

/* Each spells its number in the ops before a sort. */
static gpuc_node different_kernels(int count) {
    gpuc_node x = ramp(8);
    for (int number = 1; number <= count; number++) {
        for (int bits = number; bits > 0; bits /= 2)
            x = bits % 2 ? gpuc_floor(g, x) : gpuc_square(g, x);
        x = gpuc_sort(g, x, 0, false);
    }
    return x;
}

START_TEST(too_many_kernels_are_refused) {
    int64_t kernels = kernels_loaded();
    AUTO_FUTURE future = submit(g, different_kernels(4100), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(future), GPUC_OVER_LIMIT, "at most 4096 different kernels");
    ck_assert_int_le(kernels_loaded(), kernels);
}

/* The daemon then stops, which would wait for any that were still to be compiled. */
START_TEST(many_kernels_take_turns_with_others_and_stop_with_their_job) {
    enum { KERNELS = 4000 };
    use_own_daemon("");
    int64_t kernels = kernels_loaded();
    AUTO_FUTURE many = submit(g, different_kernels(KERNELS), GPUC_READ);
    ASSERT_EVENTUALLY(kernels_loaded() > kernels);
    ck_assert(read_number(g, triangle(g, 100)) == 4950);
    gpuc_cancel(many);
    ASSERT_FAILS(gpuc_wait(many), GPUC_CANCELLED, "cancelled");
    ck_assert_int_lt(kernels_loaded(), KERNELS / 4);
}

/* With one thread, the host sorts 2^23 elements in one go. */
START_TEST(a_long_sort_runs_in_slices) {
    const int64_t length = (1 << 23) + 1;
    setenv("OMP_NUM_THREADS", "1", true);
    use_own_daemon("");
    gpuc_node falling = stored(gpuc_negative(g, ramp(length)));
    int64_t slices = device_counter(client, pinned.device, "slices");
    gpuc_node sorted = _i ? gpuc_argsort(g, falling, 0, false) : gpuc_sort(g, falling, 0, false);
    gpuc_node result = stored(sorted);
    ck_assert_int_gt(device_counter(client, pinned.device, "slices"), slices + 1);
    gpuc_node expected = gpuc_flip(g, _i ? gpuc_iota(g, length) : falling, GPUC_AXES(0));
    ck_assert(read_number(g, total(g, gpuc_equal(g, result, expected))) == length);
}

void long_jobs_tests(TCase *tests) {
    if (is_wrapped())
        return;
    tcase_add_loop_test(tests, hours_of_work_are_refused_before_anything_is_compiled, 0,
                        COUNT_OF(hours));
    if (on_host()) {
        tcase_add_test(tests, the_limit_can_be_lifted);
        tcase_add_loop_test(tests, a_long_sort_runs_in_slices, 0, 2);
    } else {
        tcase_add_test(tests, a_long_call_of_a_library_is_refused);
        tcase_add_test(tests, too_many_kernels_are_refused);
        tcase_add_test(tests, many_kernels_take_turns_with_others_and_stop_with_their_job);
    }
    tcase_add_test(tests, a_job_that_is_slower_than_its_sizes_suggest_is_stopped);
}
