/* How many batches of one plan may run at once. */
#include "daemon/scheduler/executor.h"
#include "tests/unit/unit.h"

/* For a plan that reads a common matrix, is thought to take 200 us, and has a batch running. */
static bool allows_another(double quickest) {
    struct plan plan = {.step_count = 1};
    struct executable executable = {
        .plan = &plan,
        .timing = {.total = 200 * MICROSECOND, .scale = 1, .quickest = quickest},
        .common_count = 1,
        .waiting_count = 1,
        .running = 1,
    };
    struct stream streams[4] = {0};
    struct executor executor = {
        .pace = pace_of(&(struct device_info){.device_class = GPUC_GPU}),
        .batch_limit = MAX_BATCH,
        .streams = streams,
        .stream_count = COUNT_OF(streams),
    };
    return admission_allows(&executor, &(struct job){.executable = &executable});
}

START_TEST(a_long_plan_shares_its_reading_in_one_batch) {
    ck_assert(!allows_another(190 * MICROSECOND));
}

START_TEST(a_short_one_that_was_stalled_does_not) {
    ck_assert(allows_another(15 * MICROSECOND));
}

TCase *admission_tests(void) {
    TCase *tests = tcase_create("admission");
    tcase_add_test(tests, a_long_plan_shares_its_reading_in_one_batch);
    tcase_add_test(tests, a_short_one_that_was_stalled_does_not);
    return tests;
}
