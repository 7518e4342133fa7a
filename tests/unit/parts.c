/* Work in parts: no part is long, and together they give the whole result. */
#include "daemon/device/host/blas.h"
#include "daemon/device/host/runs.h"
#include "daemon/device/host/sort.h"
#include "daemon/scheduler/timing.h"
#include "tests/unit/audit.h"
#include "tests/unit/graphs.h"

#include <string.h>

/* ---- The host's sorts and products ---- */

/* Few different bytes, so that there are ties, zeros of both signs and NaNs. */
static void *awkward_bytes(size_t size) {
    static const uint8_t choices[] = {0, 0, 0, 0x80, 0xff, 0xff, 0x7f, 1};
    uint8_t *bytes = malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = choices[lrand48() % (long)COUNT_OF(choices)];
    return bytes;
}

/* The buffers are no larger than the compiler makes them, so that a sanitizer sees any excess. */
static void check_runs(struct sort sort, int64_t longest_run, bool is_scribbled_on) {
    size_t length = (size_t)sort.length, size = dtypes[sort.dtype].size;
    size_t item = sort.gives_positions ? sizeof(int64_t) : size;
    AUTO(free) void *from = awkward_bytes(length * size);
    AUTO(free) void *whole = malloc(length * item);
    AUTO(free) void *merged = malloc(length * item);
    AUTO(free) void *workspace = malloc(2 * length * (size_t)max64((int64_t)item, 4));
    host_sort_rows(&sort, from, whole, workspace);
    for (int64_t part = 0; part < runs_count_parts(sort.length, longest_run); part++) {
        if (is_scribbled_on)
            memset(merged, 0x55, length * item);
        runs_do_part(&sort, longest_run, part, from, merged, workspace);
    }
    ck_assert_int_eq(memcmp(merged, whole, length * item) != 0, is_scribbled_on);
}

START_TEST(merged_runs_are_the_stable_sort) {
    const int64_t lengths[] = {101, 199, 200, 201, 777, 1601, 100003};
    bool may_be_keys = _i == GPUC_UINT32 || _i == GPUC_UINT64;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        int64_t length = lengths[i], longest_run = length > 10000 ? 40000 : 100;
        check_runs((struct sort){_i, false, 1, length, .count = length}, longest_run, false);
        check_runs((struct sort){_i, true, 1, length, .count = length}, longest_run, false);
        struct sort positions = {_i, false, 1, length, length, .gives_positions = true};
        for (int is_scribbled_on = 0; may_be_keys && is_scribbled_on < 2; is_scribbled_on++)
            check_runs(positions, longest_run, is_scribbled_on);
    }
}

START_TEST(the_first_few_are_found_a_stretch_at_a_time) {
    enum { ROWS = 2, LENGTH = (2 << 20) + 5, COUNT = 10 };
    struct sort sort = {GPUC_UINT32, false, ROWS, LENGTH, COUNT, .gives_positions = true};
    AUTO(free) uint32_t *keys = malloc(sizeof *keys * ROWS * LENGTH);
    for (int64_t i = 0; i < (int64_t)ROWS * LENGTH; i++)
        keys[i] = 1000;
    int64_t expected[ROWS][COUNT], found[ROWS][COUNT], parts = host_count_sort_parts(&sort);
    for (int64_t row = 0; row < ROWS; row++) {
        for (int64_t i = 0; i < COUNT; i++) {
            expected[row][i] = LENGTH - 1 - row - i * (LENGTH / COUNT);
            keys[row * LENGTH + expected[row][i]] = (uint32_t)i;
        }
    }
    ck_assert_int_gt(parts, ROWS);
    for (int64_t step = 1; step <= parts; step++) {
        for (int64_t part = 0; part < parts; part += step) {
            if (step == 1) /* as a client could; this must not lead the sort astray in memory */
                memset(found, 0x55, sizeof found);
            host_sort(&sort, part, min64(part + step, parts), keys, found, NULL);
        }
        ck_assert(step == 1 || memcmp(found, expected, sizeof found) == 0);
    }
}

START_TEST(long_sums_of_a_product_go_on_from_part_to_part) {
    enum { BATCH = 2, SIDE = 2, TERMS = (1 << 21) + 3 };
    ASSERT_OK(host_blas_load());
    AUTO(free) double *a = malloc(sizeof *a * SIDE * TERMS);
    double expected[SIDE][SIDE] = {0}, found[BATCH][SIDE][SIDE];
    for (int64_t i = 0; i < (int64_t)SIDE * TERMS; i++)
        a[i] = (double)(lrand48() % 9);
    for (int64_t i = 0; i < SIDE; i++)
        for (int64_t j = 0; j < SIDE; j++)
            for (int64_t k = 0; k < TERMS; k++)
                expected[i][j] += a[i * TERMS + k] * a[j * TERMS + k];
    struct matmul matmul = {GPUC_FLOAT64,
                            BATCH,
                            SIDE,
                            SIDE,
                            TERMS,
                            .a = {.leading = TERMS},
                            .b = {.leading = TERMS, .transposed = true},
                            .c = {.batch_stride = (int64_t)SIDE * SIDE, .leading = SIDE}};
    int64_t parts = host_blas_count_parts(&matmul);
    ck_assert_int_gt(parts, BATCH);
    for (int64_t step = 1; step <= parts; step += 2) {
        memset(found, 0xff, sizeof found);
        for (int64_t part = 0; part < parts; part += step)
            host_blas_multiply(&matmul, part, min64(part + step, parts), a, a, found);
        for (int i = 0; i < BATCH; i++)
            ck_assert_mem_eq(found[i], expected, sizeof expected);
    }
}

/* ---- A few bytes of graph that broadcast into much work ---- */

#define REDUCE(op, x, axis) ADD(op, {x}, {1, {axis}})

/* A function of every pair from two vectors. Memory runs along the rows or across them. */
static uint32_t pairs(int64_t rows, int64_t length, bool across) {
    uint32_t x = ADD(OP_slice, {MATRIX(GPUC_FLOAT32, 1, 2 * length)},
                     {6, {0, 1, 1, 0, length * (1 + across), 1 + across}});
    return ADD(OP_sin, {ADD(OP_multiply, {MATRIX(GPUC_FLOAT32, rows, 1), x})});
}

static void along_rows(int64_t rows, int64_t length) {
    REDUCE(OP_sum, pairs(rows, length, false), 1);
}

static void across_rows(int64_t rows, int64_t length) {
    REDUCE(OP_argmax, pairs(rows, length, true), 1);
}

static void heavy_across_rows(int64_t rows, int64_t length) {
    uint32_t x = pairs(rows, length, true);
    for (int i = 0; i < 100; i++)
        x = ADD(OP_sin, {x});
    REDUCE(OP_sum, x, 1);
}

static void ramps(int64_t rows, int64_t length) {
    uint32_t x = ADD(OP_iota, .attributes = {1, {rows * length}});
    REDUCE(OP_max, ADD(OP_reshape, {x}, {2, {length, rows}}), 0);
}

static void twice_over_rows(int64_t rows, int64_t length) {
    uint32_t x = pairs(rows, length, true);
    uint32_t top = ADD(OP_reshape, {REDUCE(OP_max, x, 1)}, {2, {rows, 1}});
    REDUCE(OP_sum, ADD(OP_subtract, {x, top}), 1);
}

static void product(int64_t rows, int64_t length) {
    ADD(OP_matmul, {MATRIX(GPUC_FLOAT32, rows, length), MATRIX(GPUC_FLOAT32, length, rows)});
}

static void product_of_integers(int64_t rows, int64_t length) {
    ADD(OP_matmul, {MATRIX(GPUC_INT32, rows, length), MATRIX(GPUC_INT32, length, rows)});
}

static void sort(int64_t rows, int64_t length) {
    try_node((struct node){OP_argsort, {pairs(rows, length, false)}, .attributes = {2, {1, 0}}});
}

static void first_of_sort(int64_t rows, int64_t length) {
    add_top(pairs(rows, min64(length, INT32_MAX), false), rows, 1);
}

static void scan(int64_t rows, int64_t length) {
    REDUCE(OP_cumulative_sum, pairs(rows, length, false), 0);
}

static void scatter(int64_t rows, int64_t length) {
    uint32_t values = pairs(rows, length, false);
    ADD(OP_add_along_axis,
        {MATRIX(GPUC_FLOAT32, rows, 2), ADD(OP_astype, {values}, .dtype = GPUC_INT32), values},
        {2, {1, true}});
}

static void (*const shapes_of_work[])(int64_t rows, int64_t length) = {
    along_rows,          across_rows, heavy_across_rows, ramps, twice_over_rows, product,
    product_of_integers, sort,        first_of_sort,     scan,  scatter,
};

static struct timing timing_on(const struct device *device, struct plan *plan) {
    int64_t *parts = ARENA_NEW(&plan->arena, int64_t, plan->step_count);
    for (int i = 0; i < plan->step_count; i++)
        parts[i] = device_count_parts(device, &plan->steps[i]);
    struct timing timing;
    ASSERT_OK(timing_init(&timing, plan, parts, &device->info));
    return timing;
}

/* The seconds of its longest part, or 0 if it has no plan, or needs over an hour or the memory. */
static double longest_part(const struct graph *graph, const struct device *device) {
    AUTO(plan_free) struct plan *plan = NULL;
    if (plan_new(graph, &device->info.target, &plan) != GPUC_OK)
        return 0;
    audit_plan(plan, &device->info.target);
    size_t bytes = plan->scratch_bytes;
    for (int i = 0; i < plan->buffer_count; i++)
        bytes += plan->buffers[i].role == BUFFER_SCRATCH ? 0 : plan->buffers[i].bytes;
    struct timing timing = timing_on(device, plan);
    bool runs = timing.guess < 3600.0 * SECOND && bytes <= device->info.memory;
    return runs ? timing.longest_part / SECOND : 0;
}

START_TEST(no_part_of_a_job_that_may_run_is_long) {
    struct device_list found = {0};
    ASSERT_OK(host_discover("", &found));
    AUTO(free) struct device *host = found.devices[0];
    host->info.memory = 64 * GIB;
    struct device gpu = {&(struct device_ops){0},
                         .info = {.device_class = GPUC_GPU, .memory = 140 * GIB, .target = hopper}};
    const struct device *devices[] = {host, &gpu};
    int admitted = 0;
    for (int row_bits = 0; row_bits < 32; row_bits += 1 + (row_bits < 18)) {
        int most_bits = 54 - row_bits * (shapes_of_work[_i] == product ||
                                                 shapes_of_work[_i] == product_of_integers
                                             ? 2
                                             : 1);
        for (int bits = 2; bits < most_bits; bits += 2) {
            shapes_of_work[_i]((int64_t)1 << row_bits, (int64_t)1 << bits);
            AUTO(graph_free) struct graph *graph = finish_last();
            for (size_t i = 0; i < COUNT_OF(devices); i++) {
                double seconds = longest_part(graph, devices[i]);
                /* A GPU's library cannot be given part of a sum. */
                double most = shapes_of_work[_i] == product && devices[i] == &gpu ? 5 : 0.5;
                ck_assert_msg(seconds < most, "%g s on device %zu with 2^%d rows of 2^%d", seconds,
                              i, row_bits, bits);
                admitted += seconds > 0;
            }
        }
    }
    ck_assert_int_gt(admitted, 100);
}

/* Otherwise its slices, and the jobs that wait for them, would grow with the number of cores. */
START_TEST(further_cores_do_not_speed_up_a_scatter_on_the_host) {
    struct device_list found = {0};
    ASSERT_OK(host_discover("", &found));
    AUTO(free) struct device *host = found.devices[0];
    scatter(1 << 12, 1 << 14);
    AUTO(graph_free) struct graph *graph = finish_last();
    host->info.target.units = 1;
    AUTO(plan_free) struct plan *plan = NULL;
    ASSERT_OK(plan_new(graph, &host->info.target, &plan));
    int at = 0;
    while (!kernel_has(&plan->steps[at].kernel, INSTR_SCATTER))
        at++;
    struct timing timings[2];
    int64_t grains[2];
    for (int i = 0; i < 2; i++, host->info.target.units = 128) {
        timings[i] = timing_on(host, plan);
        grains[i] = timing_grain(&plan->steps[at], &host->info);
    }
    ck_assert_double_eq(timings[1].steps[at], timings[0].steps[at]);
    ck_assert_double_eq(timings[1].risks[at], timings[0].risks[at]);
    ck_assert_int_eq(grains[1], grains[0]);
}

/* A compiler would take minutes over one kernel with them all. */
START_TEST(a_kernel_has_few_math_functions) {
    const struct {
        enum op op;
        gpuc_dtype dtype;
        int most;
    } cases[] = {
        {OP_pow, GPUC_FLOAT32, 48}, {OP_sin, GPUC_FLOAT32, 16}, {OP_pow, GPUC_COMPLEX128, 4}};
    uint32_t x = MATRIX(cases[_i].dtype, 4096, 4096), y = x;
    for (int i = 0; i < 4 * cases[_i].most; i++)
        y = ADD(cases[_i].op, {y, x});
    AUTO(plan_free) struct plan *plan = plan_last(&hopper);
    ck_assert_int_eq(plan->step_count, 4);
}

TCase *part_tests(void) {
    TCase *tests = tcase_create("parts");
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, merged_runs_are_the_stable_sort, GPUC_INT8, GPUC_FLOAT64 + 1);
    tcase_add_test(tests, the_first_few_are_found_a_stretch_at_a_time);
    tcase_add_test(tests, long_sums_of_a_product_go_on_from_part_to_part);
    tcase_add_loop_test(tests, no_part_of_a_job_that_may_run_is_long, 0, COUNT_OF(shapes_of_work));
    tcase_add_test(tests, further_cores_do_not_speed_up_a_scatter_on_the_host);
    tcase_add_loop_test(tests, a_kernel_has_few_math_functions, 0, 3);
    return tests;
}
