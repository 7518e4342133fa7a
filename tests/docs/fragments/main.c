/* gpuc-docs [FOLDER]: runs the fragments of C in the docs, on a private daemon's host. FOLDER has
 * the mock CUDA driver; without it the fragment about portals is only compiled. */
#include "tests/docs/fragments/fragments.h"

#define TIMEOUT_SECONDS 120

int main(int argc, char **argv) {
    sandbox_enter();
    over_tcp = false;
    daemon_init(&shared_daemon, HOST_ONLY);
    daemon_start(&shared_daemon);
    pinned.device = "host";

    TCase *tests = tcase_create("host");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tests, fixture_setup, fixture_teardown);
    library_tests(tests);
    topic_tests(tests);
    if (argc > 1) {
        setenv("LD_LIBRARY_PATH", argv[1], true);
        portal_tests(tests);
    }
    Suite *suite = suite_create("docs");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool has_passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);

    has_passed &= daemon_stop(&shared_daemon);
    sandbox_remove();
    return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
