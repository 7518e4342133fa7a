/* Jobs of one plan that run as one launch. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/names.h"

#include <math.h>

#define JOBS 23
#define WIDTH 96
#define UNLUCKY 7

static gpuc_node weights(int64_t rows, int64_t columns) {
    return stored(noise(GPUC_FLOAT32, GPUC_SHAPE(rows, columns))->node);
}

static gpuc_node normalise(gpuc_node x) {
    return gpuc_tanh(g, gpuc_subtract(g, x, gpuc_mean(g, x, GPUC_ALL_AXES, false)));
}

static gpuc_node two_layers(gpuc_node x) {
    gpuc_node hidden = gpuc_tanh(g, gpuc_matmul(g, x, weights(WIDTH, 700)));
    return gpuc_matmul(g, hidden, weights(700, 50));
}

static gpuc_node library_product(gpuc_node x) {
    gpuc_node outer = gpuc_multiply(g, gpuc_expand_dims(g, x, GPUC_AXES(1)), x);
    return gpuc_sum(g, gpuc_matmul(g, outer, weights(WIDTH, 140)), GPUC_AXES(0), false);
}

static gpuc_node attention(gpuc_node x) {
    gpuc_node rows = gpuc_multiply(g, weights(19, 1), x);
    gpuc_node heads =
        gpuc_reshape(g, gpuc_matmul(g, rows, weights(WIDTH, 90)), GPUC_SHAPE(19, 3, 30));
    heads = gpuc_permute_dims(g, heads, GPUC_AXES(1, 0, 2));
    gpuc_node scores = gpuc_matmul(g, heads, gpuc_matrix_transpose(g, heads));
    return gpuc_matmul(g, gpuc_softmax(g, scores, GPUC_AXES(-1)), heads);
}

static gpuc_node sort_and_flip(gpuc_node x) {
    return gpuc_add(g, gpuc_sort(g, x, 0, false), gpuc_flip(g, x, GPUC_ALL_AXES));
}

static gpuc_node (*const formulas[])(gpuc_node x) = {normalise, two_layers, sort_and_flip,
                                                     attention, library_product};

/* Runs the program on every input. They all wait for one job, and so become ready together. */
static void run_together(gpuc_program *program, const gpuc_input inputs[][2], size_t count,
                         gpuc_future *futures[JOBS]) {
    for (int64_t work = 1 << 12;; work *= 4) {
        int64_t batches = device_counter(client, pinned.device, "batches");
        AUTO_FUTURE gate =
            submit_under(&(gpuc_policy){.device = "host"}, slow_number(g, work), GPUC_READ);
        for (int i = 0; i < JOBS; i++)
            ASSERT_OK(gpuc_run(program, inputs[i], count, PINNED(AFTER(gate)), &futures[i]));
        for (int i = 0; i < JOBS; i++)
            gpuc_wait(futures[i]);
        if (on_host() || is_wrapped() ||
            device_counter(client, pinned.device, "batches") - batches < JOBS / 2)
            return;
        ck_assert_msg(work < 1 << 26, "the jobs were never batched");
        for (int i = 0; i < JOBS; i++)
            gpuc_future_free(futures[i]);
    }
}

static gpuc_buffer *result_of(gpuc_future *future) {
    gpuc_buffer *buffer;
    ASSERT_OK(gpuc_future_buffer(future, 0, &buffer));
    gpuc_future_free(future);
    return buffer;
}

static gpuc_buffer *run_alone(gpuc_program *program, const gpuc_input *inputs, size_t count) {
    gpuc_future *future;
    ASSERT_OK(gpuc_run(program, inputs, count, NULL, &future));
    return result_of(future);
}

START_TEST(a_job_has_the_same_bits_alone_and_beside_a_nan) {
    gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(WIDTH));
    gpuc_node scale = gpuc_number_parameter(g, GPUC_FLOAT64);
    AUTO(gpuc_program_free)
    gpuc_program *program = prepare(gpuc_multiply(g, formulas[_i](x), scale), PARAMETERS(x, scale));
    float values[JOBS][WIDTH];
    double scales[JOBS];
    gpuc_input inputs[JOBS][2];
    gpuc_buffer *alone[JOBS];
    for (int i = 0; i < JOBS; i++) {
        for (int k = 0; k < WIDTH; k++)
            values[i][k] = i == UNLUCKY ? NAN : sinf((float)(i * WIDTH + k));
        scales[i] = i + 1;
        inputs[i][0] = (gpuc_input){.data = values[i]};
        inputs[i][1] = (gpuc_input){.data = &scales[i]};
        alone[i] = run_alone(program, inputs[i], 2);
        ck_assert_int_eq(!!isnan(*(float *)gpuc_buffer_data(alone[i])), i == UNLUCKY);
    }

    enum { ROUNDS = 12 }; /* so that every stream comes to replay it */
    for (int round = 0; round < ROUNDS; round++) {
        gpuc_future *futures[JOBS];
        run_together(program, inputs, 2, futures);
        for (int i = 0; i < JOBS; i++) {
            AUTO(gpuc_buffer_free) gpuc_buffer *batched = result_of(futures[i]);
            ck_assert_mem_eq(gpuc_buffer_data(batched), gpuc_buffer_data(alone[i]),
                             gpuc_buffer_bytes(batched));
        }
    }
    for (int i = 0; i < JOBS; i++)
        gpuc_buffer_free(alone[i]);
}

START_TEST(a_bad_index_fails_only_its_own_job) {
    gpuc_node table = stored(gpuc_multiply(g, gpuc_iota(g, JOBS), gpuc_int(g, 10)));
    gpuc_node index = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(1));
    gpuc_node found = gpuc_take(g, table, index, 0, GPUC_OR_FAIL);
    /* With a step more, the rows are on the device and the checks must come back. */
    AUTO(gpuc_program_free)
    gpuc_program *program = prepare(
        _i ? gpuc_sort(g, gpuc_concat(g, (gpuc_node[]){table, found}, 2, 0), 0, true) : found,
        PARAMETERS(index));
    int64_t indices[JOBS];
    gpuc_input inputs[JOBS][2];
    for (int i = 0; i < JOBS; i++) {
        indices[i] = i == UNLUCKY ? JOBS : i;
        inputs[i][0] = (gpuc_input){.data = &indices[i]};
    }
    gpuc_buffer_free(run_alone(program, inputs[0], 1));
    gpuc_future *futures[JOBS];
    run_together(program, inputs, 1, futures);
    for (int i = 0; i < JOBS; i++) {
        if (i == UNLUCKY)
            ASSERT_FAILS(gpuc_wait(futures[i]), GPUC_BAD_INDEX, "out of range");
        else
            ck_assert(future_number(futures[i]) == 10 * (_i ? JOBS - 1 : i));
        gpuc_future_free(futures[i]);
    }
}

START_TEST(jobs_with_different_matrices_each_use_their_own) {
    gpuc_shape shape = GPUC_SHAPE(WIDTH, 700);
    gpuc_tensor *matrices[] = {keep_node(g, filled(g, GPUC_FLOAT32, shape, 1)),
                               keep_node(g, filled(g, GPUC_FLOAT32, shape, 2))};
    gpuc_tensor *ones = keep_node(g, filled(g, GPUC_FLOAT32, GPUC_SHAPE(WIDTH), 1));
    gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(WIDTH));
    gpuc_node w = gpuc_parameter(g, GPUC_FLOAT32, shape);
    AUTO(gpuc_program_free) gpuc_program *program = prepare(gpuc_matmul(g, x, w), PARAMETERS(x, w));
    gpuc_input inputs[JOBS][2];
    for (int i = 0; i < JOBS; i++) {
        inputs[i][0] = (gpuc_input){.tensor = ones};
        inputs[i][1] = (gpuc_input){.tensor = matrices[i % 2]};
    }
    gpuc_buffer_free(run_alone(program, inputs[0], 2));
    gpuc_future *futures[JOBS];
    run_together(program, inputs, 2, futures);
    for (int i = 0; i < JOBS; i++) {
        ck_assert(future_number(futures[i]) == WIDTH * (1 + i % 2));
        gpuc_future_free(futures[i]);
    }
    gpuc_tensor_free(ones);
    gpuc_tensor_free(matrices[0]);
    gpuc_tensor_free(matrices[1]);
}

START_TEST(jobs_that_come_together_share_one_copy_of_a_tensor) {
    const int64_t length = 100000;
    AUTO(gpuc_tensor_free) gpuc_tensor *far = NULL;

    ASSERT_OK(gpuc_eval(g, gpuc_iota(g, length), &(gpuc_policy){.device = "host"}, &far));
    gpuc_node x = gpuc_parameter(g, GPUC_INT64, GPUC_SHAPE(length));
    AUTO(gpuc_program_free) gpuc_program *program = prepare(total(g, x), PARAMETERS(x));

    int64_t uploaded = device_counter(client, pinned.device, "uploaded_bytes");
    gpuc_future *futures[JOBS];
    for (int i = 0; i < JOBS; i++)
        ASSERT_OK(gpuc_run(program, INPUTS({.tensor = far}), NULL, &futures[i]));
    for (int i = 0; i < JOBS; i++) {
        ck_assert(future_number(futures[i]) == triangle_value(length));
        gpuc_future_free(futures[i]);
    }
    ck_assert_int_le(device_counter(client, pinned.device, "uploaded_bytes") - uploaded,
                     length * (int64_t)sizeof(int64_t));
}

/* ---- Across processes ---- */

#define PROCESSES 6
#define COLUMNS 700

static float vectors[PROCESSES][WIDTH], products[PROCESSES][COLUMNS];
static int process;

static gpuc_program *product_with_name(void) {
    gpuc_node x = gpuc_parameter(g, GPUC_FLOAT32, GPUC_SHAPE(WIDTH));
    return prepare(gpuc_tanh(g, gpuc_matmul(g, x, gpuc_from_name(g, "w"))), PARAMETERS(x));
}

static void repeat_product(void) {
    AUTO_PROGRAM program = product_with_name();
    for (int i = 0; i < 200; i++) {
        AUTO(gpuc_buffer_free)
        gpuc_buffer *result = run_alone(program, INPUTS({.data = vectors[process]}));
        ck_assert_mem_eq(gpuc_buffer_data(result), products[process], sizeof *products);
    }
}

START_TEST(processes_get_their_own_bits_from_one_copy_of_a_name) {
    use_own_daemon("");
    gpuc_node ramp = gpuc_astype(g, gpuc_iota(g, (int64_t)WIDTH * COLUMNS), GPUC_FLOAT32);
    gpuc_tensor *matrix;
    ASSERT_OK(gpuc_eval(g, gpuc_reshape(g, gpuc_sin(g, ramp), GPUC_SHAPE(WIDTH, COLUMNS)),
                        &(gpuc_policy){.device = "host"}, &matrix));
    ASSERT_OK(gpuc_publish(client, "w", matrix, TRANSIENT));
    gpuc_tensor_free(matrix);
    AUTO_PROGRAM program = product_with_name();
    for (int i = 0; i < PROCESSES; i++) {
        for (int k = 0; k < WIDTH; k++)
            vectors[i][k] = i == 1 ? NAN : cosf((float)(i * WIDTH + k * k));
        AUTO(gpuc_buffer_free)
        gpuc_buffer *alone = run_alone(program, INPUTS({.data = vectors[i]}));
        memcpy(products[i], gpuc_buffer_data(alone), sizeof *products);
    }

    int64_t used = device_counter(client, pinned.device, "memory.used");
    int64_t uploaded = device_counter(client, pinned.device, "uploaded_bytes");
    int64_t jobs = jobs_started(), batches = device_counter(client, pinned.device, "batches");
    do {
        pid_t children[PROCESSES];
        for (process = 0; process < PROCESSES; process++)
            children[process] = fork_client(repeat_product);
        for (int i = 0; i < PROCESSES; i++)
            ck_assert_int_eq(wait_for_exit(children[i]), 0);
    } while (!on_host() &&
             jobs_started() - jobs == device_counter(client, pinned.device, "batches") - batches);
    ck_assert_int_eq(device_counter(client, pinned.device, "memory.used"), used);
    ck_assert_int_eq(device_counter(client, pinned.device, "uploaded_bytes") - uploaded,
                     (jobs_started() - jobs) * (int64_t)sizeof *vectors);
}

void batching_tests(TCase *tests) {
    /* CLBlast takes many seconds to build its kernels on a CPU. */
    bool with_library = strncmp(pinned.device, "opencl", strlen("opencl")) != 0 || is_thorough();
    tcase_add_loop_test(tests, a_job_has_the_same_bits_alone_and_beside_a_nan, 0,
                        COUNT_OF(formulas) - !with_library);
    tcase_add_loop_test(tests, a_bad_index_fails_only_its_own_job, 0, 2);
    tcase_add_test(tests, jobs_with_different_matrices_each_use_their_own);
    tcase_add_test(tests, jobs_that_come_together_share_one_copy_of_a_tensor);
    if (!is_wrapped())
        tcase_add_test(tests, processes_get_their_own_bits_from_one_copy_of_a_name);
}
