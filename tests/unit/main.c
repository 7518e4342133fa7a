#include "tests/unit/unit.h"

int main(void) {
    Suite *suite = suite_create("unit");
    suite_add_tcase(suite, admission_tests());
    suite_add_tcase(suite, allocator_tests());
    suite_add_tcase(suite, domain_tests());
    suite_add_tcase(suite, express_tests());
    suite_add_tcase(suite, host_tests());
    suite_add_tcase(suite, loop_tests());
    suite_add_tcase(suite, part_tests());
    suite_add_tcase(suite, placement_tests());
    suite_add_tcase(suite, plan_tests());
    suite_add_tcase(suite, product_tests());
    suite_add_tcase(suite, random_plan_tests());
    suite_add_tcase(suite, queue_tests());
    suite_add_tcase(suite, radix_tests());
    suite_add_tcase(suite, strand_tests());
    suite_add_tcase(suite, cuda_text_tests());
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
