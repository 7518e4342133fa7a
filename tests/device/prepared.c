/* Programs that are prepared once and run with new inputs. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/jobs.h"

#include <pthread.h>

static long double run(gpuc_program *program, const gpuc_input *inputs, size_t count) {
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_run(program, inputs, count, NULL, &future));
    ck_assert_str_eq(future_info(future).device, pinned.device);
    return future_number(future);
}

START_TEST(inputs_arrive_by_every_route) {
    int64_t length = _i ? 30000 : 30;
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(length));
    gpuc_node scale = gpuc_number_parameter(g, GPUC_INT64);
    gpuc_node unused = gpuc_parameter(g, GPUC_INT8, GPUC_SHAPE(0));
    gpuc_node constants = gpuc_add(g, stored(triangle(g, 100)),
                                   gpuc_array(g, GPUC_INT64, GPUC_NO_AXES, &(int64_t){50}));
    gpuc_node y = gpuc_add(g, total(g, gpuc_multiply(g, x, scale)), constants);
    AUTO(gpuc_program_free) gpuc_program *program = prepare(y, PARAMETERS(scale, unused, x));

    AUTO_FUTURE pending = submit(g, gpuc_iota(g, length), GPUC_KEEP);
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = future_tensor(pending);
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = read_node(g, gpuc_iota(g, length));
    gpuc_input routes[] = {
        {.tensor = tensor}, {.buffer = buffer}, {.data = gpuc_buffer_data(buffer)}};
    for (int64_t i = 0; i < (int64_t)COUNT_OF(routes); i++)
        ck_assert(run(program, INPUTS({.data = &(int64_t){i + 2}}, {0}, routes[i])) ==
                  (i + 2) * triangle_value(length) + 5000);
}

START_TEST(a_number_parameter_acts_as_a_number) {
    const gpuc_dtype types[] = {GPUC_FLOAT16, GPUC_BFLOAT16, GPUC_FLOAT32, GPUC_COMPLEX64,
                                GPUC_INT32};
    const double values[] = {0.1, -3, 1 + 0x1p-11 + 0x1p-40};
    gpuc_node scale = gpuc_number_parameter(g, GPUC_FLOAT64);
    gpuc_node y = gpuc_multiply(g, filled(g, types[_i], GPUC_SHAPE(3), 1), scale);
    AUTO(gpuc_program_free) gpuc_program *program = prepare(y, PARAMETERS(scale));
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        y = gpuc_multiply(g, filled(g, types[_i], GPUC_SHAPE(3), 1), gpuc_float(g, values[i]));
        ck_assert(run(program, INPUTS({.data = &values[i]})) == read_number(g, y));
    }
}

/* A long reduction, and the use of its result, are separate steps. */
START_TEST(a_repeated_plan_is_right_for_each_new_input) {
    int64_t length = is_wrapped() ? 5000 : 200000;
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(length));
    gpuc_node shift = gpuc_number_parameter(g, GPUC_INT64);
    gpuc_node y =
        total(g, gpuc_subtract(g, gpuc_add(g, gpuc_max(g, x, GPUC_ALL_AXES, false), shift), x));
    AUTO(gpuc_program_free) gpuc_program *program = prepare(y, PARAMETERS(x, shift));

    int64_t replays = device_counter(client, pinned.device, "replays");
    gpuc_future *futures[24];
    for (int64_t i = 0; i < (int64_t)COUNT_OF(futures); i++) {
        AUTO(gpuc_tensor_free)
        gpuc_tensor *ramp = keep_node(g, gpuc_multiply(g, gpuc_iota(g, length), gpuc_int(g, i)));
        ASSERT_OK(gpuc_run(program, INPUTS({.tensor = ramp}, {.data = &i}), NULL, &futures[i]));
    }
    for (int64_t i = 0; i < (int64_t)COUNT_OF(futures); i++) {
        ck_assert(future_number(futures[i]) == i * (triangle_value(length) + length));
        gpuc_future_free(futures[i]);
    }
    if (on_cuda())
        ck_assert_int_gt(device_counter(client, pinned.device, "replays"), replays);
}

/* Each branch has several small steps, with scratch, and every other one has a library's product.
 */
static gpuc_node small_branch(gpuc_node n, int64_t branch) {
    gpuc_node ramp = gpuc_add(g, gpuc_iota(g, 4096), gpuc_multiply(g, n, gpuc_int(g, branch)));
    gpuc_node x =
        gpuc_reshape(g, gpuc_remainder(g, ramp, gpuc_int(g, 7 + branch)), GPUC_SHAPE(64, 64));
    if (branch % 2) {
        x = gpuc_astype(g, x, GPUC_FLOAT64); /* Of float32, it would be banded. */
        x = gpuc_astype(g, gpuc_matmul(g, x, x), GPUC_INT64);
    }
    return total(g, gpuc_sum(g, x, GPUC_AXES(0), false));
}

static int64_t small_branch_value(int64_t n, int64_t branch) {
    int64_t rows[64] = {0}, columns[64] = {0}, sum = 0;
    for (int i = 0; i < 4096; i++) {
        int64_t element = (i + n * branch) % (7 + branch);
        rows[i / 64] += element;
        columns[i % 64] += element;
    }
    for (int i = 0; i < 64; i++)
        sum += branch % 2 ? rows[i] * columns[i] : rows[i];
    return sum;
}

/* On CUDA they overlap once the plan is replayed. Later rounds come in batches. */
START_TEST(independent_branches_are_right_in_every_run) {
    const int64_t branches = 12;
    gpuc_node n = gpuc_number_parameter(g, GPUC_INT64), y = small_branch(n, 0);
    for (int64_t branch = 1; branch < branches; branch++)
        y = gpuc_add(g, y, small_branch(n, branch));
    AUTO(gpuc_program_free) gpuc_program *program = prepare(y, PARAMETERS(n));

    bool is_cuda = on_cuda();
    int64_t replays = device_counter(client, pinned.device, "replays");
    for (int64_t round = 0, rounds = is_cuda ? 200 : 2; round < rounds; round++) {
        gpuc_future *futures[8];
        int64_t count = round < rounds / 2 ? 1 : (int64_t)COUNT_OF(futures);
        for (int64_t i = 0; i < count; i++)
            ASSERT_OK(
                gpuc_run(program, INPUTS({.data = &(int64_t){round + i}}), NULL, &futures[i]));
        for (int64_t i = 0; i < count; i++) {
            int64_t expected = 0;
            for (int64_t branch = 0; branch < branches; branch++)
                expected += small_branch_value(round + i, branch);
            ck_assert(future_number(futures[i]) == expected);
            gpuc_future_free(futures[i]);
        }
    }
    if (is_cuda)
        ck_assert_int_gt(device_counter(client, pinned.device, "replays"), replays);
}

static gpuc_node two_draws(gpuc_generator *generator) {
    gpuc_node first = gpuc_random(g, generator, GPUC_SHAPE(1), GPUC_FLOAT32);
    return gpuc_subtract(g, gpuc_random(g, generator, GPUC_SHAPE(1), GPUC_FLOAT32), first);
}

START_TEST(each_run_draws_what_recording_again_would) {
    gpuc_generator *generator, *twin;
    ASSERT_OK(gpuc_generator_new(7, &generator));
    ASSERT_OK(gpuc_generator_new(7, &twin));
    AUTO(gpuc_program_free) gpuc_program *program = prepare(two_draws(generator), NULL, 0);
    gpuc_generator_free(generator);
    long double draws[3];
    for (size_t i = 0; i < COUNT_OF(draws); i++) {
        draws[i] = run(program, NULL, 0);
        ck_assert(draws[i] == read_number(g, two_draws(twin)));
    }
    ck_assert(draws[0] != draws[1] && draws[1] != draws[2] && draws[0] != draws[2]);
    gpuc_generator_free(twin);
}

START_TEST(a_shared_node_runs_once_for_all_runs) {
    gpuc_node shared = triangle(g, 100), n = gpuc_number_parameter(g, GPUC_INT64);
    ASSERT_OK(gpuc_once(g, &shared, 1));
    int64_t started = jobs_started();
    AUTO(gpuc_program_free) gpuc_program *program = prepare(gpuc_add(g, shared, n), PARAMETERS(n));
    for (int64_t i = 0; i < 3; i++)
        ck_assert(run(program, INPUTS({.data = &i})) == 4950 + i);
    ck_assert_int_eq(jobs_started(), started + 4);
}

static void *run_with_own_numbers(void *program) {
    for (int64_t i = 0; i < (is_wrapped() ? 3 : 100); i++) {
        int64_t mine = (int64_t)gettid() * 1000 + i;
        AUTO_FUTURE future = NULL;
        if (gpuc_run(program, INPUTS({.data = &mine}), NULL, &future) != GPUC_OK ||
            future_number(future) != mine + 45)
            return "a thread did not get its own result";
    }
    return NULL;
}

START_TEST(threads_share_a_program) {
    gpuc_node n = gpuc_number_parameter(g, GPUC_INT64);
    AUTO(gpuc_program_free)
    gpuc_program *program = prepare(gpuc_add(g, triangle(g, 10), n), PARAMETERS(n));
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_with_own_numbers, program), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        REQUIRE(!failure, "%s", (char *)failure);
    }
}

START_TEST(wrong_parameters_are_errors) {
    gpuc_node x = gpuc_parameter(g, GPUC_UINT8, GPUC_SHAPE(2));
    gpuc_node n = gpuc_number_parameter(g, GPUC_INT64);
    gpuc_output y = {gpuc_add(g, x, n), GPUC_READ};
    gpuc_program *program;
    gpuc_future *future;
    ASSERT_FAILS(gpuc_prepare(g, PARAMETERS(x), &y, 1, &program), GPUC_INVALID, "not listed");
    ASSERT_FAILS(gpuc_prepare(g, PARAMETERS(n), &y, 1, &program), GPUC_INVALID, "not listed");
    ASSERT_FAILS(gpuc_prepare(g, PARAMETERS(x, n, x), &y, 1, &program), GPUC_INVALID, "twice");
    ASSERT_FAILS(gpuc_prepare(g, PARAMETERS(y.node), &y, 1, &program), GPUC_INVALID,
                 "not a parameter");
    ASSERT_FAILS(gpuc_submit(g, &y, 1, &pinned, &future), GPUC_INVALID, "parameter");
    gpuc_number_parameter(g, GPUC_FLOAT32);
    ASSERT_FAILS(gpuc_graph_status(g), GPUC_BAD_TYPE, "a number is");
}

START_TEST(wrong_inputs_are_errors) {
    gpuc_node x = gpuc_parameter(g, GPUC_UINT8, GPUC_SHAPE(2));
    gpuc_node n = gpuc_number_parameter(g, GPUC_INT64);
    AUTO(gpuc_program_free) gpuc_program *program = prepare(gpuc_add(g, x, n), PARAMETERS(x, n));
    AUTO(gpuc_buffer_free) gpuc_buffer *longer = NULL;
    ASSERT_OK(gpuc_buffer_new(client, GPUC_UINT8, GPUC_SHAPE(3), &longer));
    AUTO(gpuc_tensor_free) gpuc_tensor *wider = keep_node(g, gpuc_iota(g, 2));
    gpuc_input bytes = {.data = (uint8_t[]){5, 6}}, one = {.data = &(int64_t){1}};
    gpuc_future *future;
#define ASSERT_REFUSED(inputs, ...)                                                                \
    ASSERT_FAILS(gpuc_run(program, inputs, NULL, &future), __VA_ARGS__)
    ASSERT_REFUSED(INPUTS(bytes), GPUC_INVALID, "2 inputs, not 1");
    ASSERT_REFUSED(INPUTS({0}, one), GPUC_INVALID, "input 0", "one of");
    ASSERT_REFUSED(INPUTS({.buffer = longer}, one), GPUC_INVALID, "[3], not [2]");
    ASSERT_REFUSED(INPUTS({.tensor = wider}, one), GPUC_BAD_TYPE, "int64, not uint8");
    ASSERT_REFUSED(INPUTS(bytes, {.tensor = wider}), GPUC_INVALID, "input 1", "as data");
    ASSERT_REFUSED(INPUTS(bytes, {.data = &(int64_t){300}}), GPUC_INVALID, "300 does not fit");
    ck_assert(run(program, INPUTS(bytes, one)) == 6);
}

void prepared_tests(TCase *tests) {
    tcase_add_loop_test(tests, inputs_arrive_by_every_route, 0, 2);
    tcase_add_loop_test(tests, a_number_parameter_acts_as_a_number, 0, 5);
    tcase_add_test(tests, a_repeated_plan_is_right_for_each_new_input);
    tcase_add_test(tests, independent_branches_are_right_in_every_run);
    tcase_add_test(tests, each_run_draws_what_recording_again_would);
    tcase_add_test(tests, a_shared_node_runs_once_for_all_runs);
    tcase_add_test(tests, threads_share_a_program);
    if (on_host()) {
        tcase_add_test(tests, wrong_parameters_are_errors);
        tcase_add_test(tests, wrong_inputs_are_errors);
    }
}
