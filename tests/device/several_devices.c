/* Falling back to the host, and jobs over two identical devices. Both need OpenCL on the CPU: it is
 * the one back end that can be made to lack a type, and PoCL can present two devices. */
#include "tests/reference/array.h"
#include "tests/suites.h"
#include "tests/support/names.h"

#define LARGE 30000 /* elements, too many to travel inline */

/* ---- Fallback ---- */

static gpuc_node total_in(gpuc_dtype dtype, gpuc_node x) {
    return total(g, gpuc_astype(g, x, dtype));
}

START_TEST(a_job_that_the_device_cannot_run_runs_on_the_host) {
    use_own_daemon("opencl_float64 = 0\n");
    gpuc_node x = stored(gpuc_iota(g, LARGE)), y = total_in(GPUC_FLOAT64, x);
    AUTO(json_decref) json_t *plan = explain(y);
    ck_assert_str_eq(report_text(plan, "device"), "host");
    ck_assert_str_eq(report_text(plan, "placement"), "fallback");

    int64_t before = bytes_copied(pinned.device) + bytes_copied("host");
    AUTO_FUTURE future = submit(g, y, GPUC_READ);
    ck_assert(future_number(future) == triangle_value(LARGE));
    ck_assert_str_eq(future_info(future).device, "host");
    ck_assert_int_lt(bytes_copied(pinned.device) + bytes_copied("host") - before, 4 * KIB);

    /* The result comes back to the device as cheaply. */
    gpuc_node back = stored(gpuc_astype(g, gpuc_astype(g, x, GPUC_FLOAT64), GPUC_INT32));
    AUTO_FUTURE on_device = submit(g, total(g, back), GPUC_READ);
    ck_assert(future_number(on_device) == triangle_value(LARGE));
    ck_assert_str_eq(future_info(on_device).device, pinned.device);
    ck_assert_int_lt(bytes_copied(pinned.device) + bytes_copied("host") - before, 8 * KIB);
}

START_TEST(a_policy_forbids_falling_back) {
    use_own_daemon("opencl_float64 = 0\n");
    const gpuc_policy *strict = PINNED(.forbid_fallback = true);
    AUTO_FUTURE refused = submit_under(strict, total_in(GPUC_FLOAT64, gpuc_iota(g, 10)), GPUC_READ);
    ASSERT_FAILS(gpuc_wait(refused), GPUC_BAD_TYPE, pinned.device, "float64");

    /* A number that is given as a float64 needs none on the device. */
    gpuc_node scale = gpuc_number_parameter(g, GPUC_FLOAT64);
    gpuc_output y = {gpuc_multiply(g, total_in(GPUC_FLOAT32, gpuc_iota(g, 10)), scale), GPUC_READ};
    AUTO(gpuc_program_free) gpuc_program *program = NULL;
    AUTO_FUTURE future = NULL;
    ASSERT_OK(gpuc_prepare(g, &scale, 1, &y, 1, &program));
    ASSERT_OK(gpuc_run(program, &(gpuc_input){.data = &(double){0.5}}, 1, strict, &future));
    ck_assert(future_number(future) == 22.5);
}

/* ---- Two devices ---- */

static const char *const twins[] = {"opencl:0", "opencl:1"};

static void use_twins(void) {
    setenv("POCL_DEVICES", "pthread pthread", true);
    use_own_daemon("[placement]\ngpu_threshold = 0\nhost = 0\n");
    unsetenv("POCL_DEVICES");
}

START_TEST(free_jobs_rotate_over_identical_devices) {
    use_twins();
    const char *previous = "";
    for (int i = 0; i < 6; i++) {
        AUTO_FUTURE future = submit_under(NULL, triangle(g, 1000), GPUC_READ);
        ck_assert(future_number(future) == triangle_value(1000));
        ck_assert_str_ne(future_info(future).device, previous);
        previous = future_info(future).device;
    }
    for (size_t i = 0; i < COUNT_OF(twins); i++)
        ck_assert_int_eq(device_counter(client, twins[i], "jobs"), 3);
}

START_TEST(jobs_on_a_name_rotate_and_each_device_gets_one_replica) {
    use_twins();
    publish_copies("table", 3, LARGE, TRANSIENT);
    for (int i = 0; i < 6; i++) {
        reconnect();
        AUTO_FUTURE future = submit_under(NULL, total(g, gpuc_from_name(g, "table")), GPUC_READ);
        ck_assert(future_number(future) == 3 * LARGE);
    }
    for (size_t i = 0; i < COUNT_OF(twins); i++) {
        ck_assert_int_ge(device_counter(client, twins[i], "jobs"), 3);
        ck_assert_int_eq(device_counter(client, twins[i], "memory.used") / LARGE, sizeof(int64_t));
    }
}

START_TEST(a_job_stays_with_its_input) {
    use_twins();
    AUTO_FUTURE x =
        submit_under(&(gpuc_policy){.device = twins[1]}, gpuc_iota(g, LARGE), GPUC_KEEP);
    for (int i = 0; i < 3; i++) {
        AUTO_FUTURE future = submit_under(NULL, total(g, pending_node(x)), GPUC_READ);
        ck_assert_str_eq(future_info(future).device, twins[1]);
    }
}

START_TEST(a_job_waits_for_inputs_from_both_devices) {
    use_twins();
    int64_t length = _i ? LARGE : 30;
    gpuc_node sum = gpuc_int(g, 0);
    for (int i = 0; i < 4; i++) {
        AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
        gpuc_policy policy = {.device = twins[i % 2], .stream = stream};
        gpuc_node part = gpuc_multiply(g, gpuc_iota(g, length), gpuc_int(g, 1 << i));
        AUTO_FUTURE future = submit_under(&policy, part, GPUC_KEEP);
        sum = gpuc_add(g, sum, pending_node(future));
    }
    AUTO_FUTURE future = submit_under(NULL, total(g, sum), GPUC_READ);
    ck_assert(future_number(future) == 15 * triangle_value(length));
}

START_TEST(a_stream_keeps_its_order_across_devices) {
    use_twins();
    AUTO(gpuc_stream_free) gpuc_stream *stream = new_stream();
    AUTO_FUTURE slow = submit_under(&(gpuc_policy){.device = twins[0], .stream = stream},
                                    slow_number(g, 1 << 22), GPUC_READ);
    AUTO_FUTURE quick = submit_under(&(gpuc_policy){.device = "host", .stream = stream},
                                     triangle(g, 10), GPUC_READ);
    ck_assert(future_number(quick) == 45);
    ck_assert(gpuc_ready(slow));
}

static bool on_opencl_cpu(void) {
    if (strcmp(pinned.device, twins[0]) != 0)
        return false;
    AUTO(gpuc_client_free) gpuc_client *session = daemon_connect(&shared_daemon);
    return is_unified(session);
}

void several_devices_tests(TCase *tests) {
    if (!on_opencl_cpu())
        return;
    tcase_add_test(tests, a_job_that_the_device_cannot_run_runs_on_the_host);
    tcase_add_test(tests, a_policy_forbids_falling_back);
    tcase_add_test(tests, free_jobs_rotate_over_identical_devices);
    tcase_add_test(tests, jobs_on_a_name_rotate_and_each_device_gets_one_replica);
    tcase_add_test(tests, a_job_stays_with_its_input);
    tcase_add_loop_test(tests, a_job_waits_for_inputs_from_both_devices, 0, 2);
    tcase_add_test(tests, a_stream_keeps_its_order_across_devices);
}
