/* The fragments of docs/c-api.md. */
#include "tests/docs/fragments/fragments.h"

#include <math.h>
#include <poll.h>

#include "c-api/callbacks.inc"
#include "c-api/host-functions.inc"

START_TEST(the_message_of_an_error) {
    const char *stated =
#include "c-api/errors.inc"
        ;
    const float zeros[12] = {0};
    gpuc_node row = gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(5), zeros);
    gpuc_node matrix = gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(3, 4), zeros);
    while (matrix.id < 6)
        matrix = gpuc_tanh(g, matrix);
    gpuc_add(g, matrix, row);
    ck_assert_int_eq(gpuc_graph_status(g), GPUC_INVALID);
    ck_assert_str_eq(gpuc_error(), stated);
}

START_TEST(running) {
    gpuc_node state = gpuc_square(g, FLOATS(1, 2, 3)), loss = total(g, state);
    AUTO_FUTURE future = NULL;
    AUTO_TENSOR next_state = NULL;
    AUTO_BUFFER loss_value = NULL;
#include "c-api/running.inc"
    ck_assert(floats_in(loss_value)[0] == 14);
    EXPECT_VALUES(gpuc_from_tensor(g, next_state), GPUC_FLOAT32, 1, 4, 9);
}

START_TEST(sharing_a_node) {
    gpuc_top top = gpuc_top_k(g, FLOATS(3, 9, 5), 1, 0, true);
    gpuc_node values = top.values, indices = top.indices;
    AUTO_BUFFER where = NULL;
    AUTO_BUFFER what = NULL;
#include "c-api/sharing-a-node.inc"
    ck_assert(floats_in(what)[0] == 9);
    ck_assert_int_eq(buffer_total(where), 1);
}

/* Starts halving 1 until `refine` is content. */
static gpuc_future *start_refining(gpuc_program **step) {
    gpuc_node state = gpuc_parameter(g, GPUC_FLOAT32, GPUC_NO_AXES);
    gpuc_node half = gpuc_multiply(g, state, gpuc_float(g, 0.5));
    gpuc_output outputs[] = {{half, GPUC_READ}, {half, GPUC_KEEP}};
    ASSERT_OK(gpuc_prepare(g, &state, 1, outputs, COUNT_OF(outputs), step));
    gpuc_future *future;
    ASSERT_OK(gpuc_run(*step, &(gpuc_input){.data = &(float){1}}, 1, NULL, &future));
    ASSERT_OK(gpuc_then(future, refine, *step));
    return future;
}

START_TEST(callbacks) {
    AUTO_PROGRAM step = NULL;
    AUTO_FUTURE future = start_refining(&step);
    ck_assert(future_number(future) == 0x1p-20);
}

static gpuc_status end_the_loop(gpuc_future *done, UNUSED const gpuc_policy *same, void *residual,
                                UNUSED gpuc_future **next) {
    *(long double *)residual = future_number(done);
    daemon_kill(&own_daemon);
    return GPUC_OK;
}

/* The loop lasts as long as the session. */
START_TEST(event_loops) {
    use_own_daemon("");
    AUTO_PROGRAM step = NULL;
    AUTO_FUTURE future = start_refining(&step);
    long double residual = NAN;
    ASSERT_OK(gpuc_then(future, end_the_loop, &residual));
#include "c-api/event-loops.inc"
    ck_assert(residual == 0x1p-20);
}

START_TEST(prepared_programs) {
    float values[1000] = {[999] = 0.5f};
    AUTO_PROGRAM program = NULL;
    AUTO_FUTURE future = NULL;
#include "c-api/prepared-programs.inc"
    g = NULL; /* The fragment has freed it. */
    AUTO_BUFFER result = NULL;
    ASSERT_OK(gpuc_future_buffer(future, 0, &result));
    ck_assert_float_eq_tol(floats_in(result)[999], tanhf(1.25f), 1e-6f);
}

START_TEST(host_functions) {
    AUTO_TENSOR x = keep_node(g, FLOATS(1, 2, 3));
    gpuc_status status;
#include "c-api/host-functions-2.inc"
    ASSERT_OK(status);
    EXPECT_VALUES(gpuc_from_tensor(g, x), GPUC_FLOAT32, 7, 2, 3);
}

START_TEST(calling_by_name) {
    gpuc_node x = gpuc_reshape(g, FLOATS(1, 10, 3, 30), GPUC_SHAPE(2, 2));
#include "c-api/calling-by-name.inc"
    EXPECT_VALUES(deviation, GPUC_FLOAT32, 1, 10);
}

void library_tests(TCase *tests) {
    tcase_add_test(tests, the_message_of_an_error);
    tcase_add_test(tests, running);
    tcase_add_test(tests, sharing_a_node);
    tcase_add_test(tests, callbacks);
    tcase_add_test(tests, event_loops);
    tcase_add_test(tests, prepared_programs);
    tcase_add_test(tests, host_functions);
    tcase_add_test(tests, calling_by_name);
}

START_TEST(portals) {
    pinned.device = "cuda:0";
    use_own_daemon("[memory]\ndevice_limit = 64M\n");
    const float values[] = {1, 2, 3};
    size_t bytes = sizeof values;
    gpuc_shape shape = GPUC_SHAPE(COUNT_OF(values));
    AUTO_TENSOR tensor = NULL;
    ASSERT_OK(gpuc_upload(client, GPUC_FLOAT32, shape, values, &pinned, &tensor));
    gpuc_portal *portal = NULL;
    AUTO(close) int fd = -1;
    AUTO_FUTURE exported = NULL;
    AUTO_FUTURE imported = NULL;
#include "c-api/portals.inc"
    AUTO_TENSOR copy = future_tensor(imported);
    float returned[COUNT_OF(values)];
    ASSERT_OK(gpuc_download_to(copy, returned, bytes));
    ck_assert(returned[0] == 1 && returned[1] == 2 && returned[2] == 3);
    gpuc_portal_free(portal);
}

void portal_tests(TCase *tests) {
    tcase_add_test(tests, portals);
}
