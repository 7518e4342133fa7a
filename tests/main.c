/* gpuc-test [NAME | -NAME]...: runs the suites against private daemons. A name is a suite, a device
 * or "server", to run only those or, after a minus, to leave them out. See docs/testing.md. */
#include "tests/suites.h"

#include <err.h>
#include <stdio.h>

#define TIMEOUT_SECONDS 300
#define WRAPPED_TIMEOUT_SECONDS 3600

struct suite {
    const char *name;
    void (*add_tests)(TCase *tests);
};

#define SUITE_ROW(name) {#name, name##_tests},
static const struct suite device_suites[] = {DEVICE_SUITES(SUITE_ROW)};
static const struct suite server_suites[] = {SERVER_SUITES(SUITE_ROW)};

static char **arguments;
static int tests_run, tests_failed, suites_left_out;

static bool is_chosen(const char *variable, const char *name) {
    const char *chosen = getenv(variable);
    return !chosen || strcmp(chosen, name) == 0;
}

static bool is_wanted(const char *suite_name, const char *case_name) {
    bool has_list = false, is_listed = false;
    for (char **word = arguments; *word; word++) {
        bool excludes = **word == '-';
        const char *name = *word + excludes;
        bool matches = strcmp(name, suite_name) == 0 || strcmp(name, case_name) == 0;
        if (matches && excludes) {
            suites_left_out++;
            return false;
        }
        has_list |= !excludes;
        is_listed |= matches;
    }
    return is_listed || !has_list;
}

#define IS_SUITE(suite) || strcmp(name, #suite) == 0

static void check_argument(const char *word, const char *devices) {
    const char *name = word + (*word == '-');
    bool is_case = strcmp(name, "server") == 0 || strcmp(name, "host") == 0;
    if (!(is_case || strstr(devices, name) DEVICE_SUITES(IS_SUITE) SERVER_SUITES(IS_SUITE)))
        errx(EXIT_FAILURE, "%s is neither a suite, nor a device, nor \"server\"", name);
}

static void run_suite(const struct suite *suite, const char *case_name) {
    if (!is_chosen("CK_RUN_SUITE", suite->name) || !is_chosen("CK_RUN_CASE", case_name) ||
        !is_wanted(suite->name, case_name) || !daemon_is_running(&shared_daemon))
        return;
    TCase *tests = tcase_create(case_name);
    tcase_set_timeout(tests, is_wrapped() ? WRAPPED_TIMEOUT_SECONDS : TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tests, fixture_setup, fixture_teardown);
    suite->add_tests(tests);
    Suite *checks = suite_create(suite->name);
    suite_add_tcase(checks, tests);

    SRunner *runner = srunner_create(checks);
    int64_t start = now_ns();
    srunner_run_all(runner, CK_SILENT);
    printf("%-9s %-14s %5.1f s  ", case_name, suite->name, (double)(now_ns() - start) / SECOND);
    srunner_print(runner, CK_ENV);
    fflush(stdout);
    tests_run += srunner_ntests_run(runner);
    tests_failed += srunner_ntests_failed(runner);
    srunner_free(runner);
}

/* Separated by commas, to free(). */
static char *chosen_devices(void) {
    const char *chosen = getenv("GPUC_TEST_DEVICES");
    if (chosen && *chosen)
        return strdup(chosen);
    AUTO(gpuc_client_free) gpuc_client *session = daemon_connect(&shared_daemon);
    size_t count, size;
    const gpuc_device *devices = gpuc_devices(session, &count);
    char *names;
    FILE *text = open_memstream(&names, &size);
    if (!text)
        err(EXIT_FAILURE, "cannot list the devices");
    for (size_t i = 0; i < count; i++)
        fprintf(text, "%s,", devices[i].name);
    fclose(text);
    return names;
}

static void start_shared_daemon(void) {
    daemon_init(&shared_daemon, "%s", is_wrapped() ? "[memory]\nslab = 0\n" : "");
    shared_daemon.wrapper = getenv("GPUC_TEST_WRAPPER");
    const char *cache = getenv("GPUC_TEST_CACHE");
    if (cache && *cache)
        snprintf(shared_daemon.cache, sizeof shared_daemon.cache, "%s", cache);
    daemon_start(&shared_daemon);

    /* A test's own daemon has an empty cache, but its driver need not compile everything again. */
    char folder[PATH_SIZE + sizeof "/pocl"];
    snprintf(folder, sizeof folder, "%s/pocl", shared_daemon.cache);
    setenv("POCL_CACHE_DIR", folder, false);
}

int main(UNUSED int argc, char **argv) {
    arguments = argv + 1;
    check_set_max_msg_size(64 * KIB);
    sandbox_enter();
    start_shared_daemon();

    AUTO(free) char *devices = chosen_devices();
    for (char **word = arguments; *word; word++)
        check_argument(*word, devices);
    char *rest = NULL;
    for (char *name = strtok_r(devices, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        pinned.device = name;
        for (size_t i = 0; i < COUNT_OF(device_suites); i++)
            run_suite(&device_suites[i], name);
    }
    pinned.device = "host";
    for (size_t i = 0; i < COUNT_OF(server_suites); i++)
        run_suite(&server_suites[i], "server");

    bool clean = daemon_stop(&shared_daemon);
    sandbox_remove();
    printf("%d tests, %d failed%s\n", tests_run, tests_failed,
           clean ? "" : "; the daemon did not stop cleanly");
    return tests_run + suites_left_out > 0 && tests_failed == 0 && clean ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE;
}
