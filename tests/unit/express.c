/* Which jobs can go in an express batch. Only CUDA runs those, so no other test asks elsewhere. */
#include "daemon/scheduler/executor.h"
#include "tests/unit/unit.h"

static int share_with(struct result result) {
    struct plan plan = {.row_words = 2};
    struct executable executable = {.plan = &plan};
    struct executor executor = {.shuttle = &plan};
    result.needs_copy = true;
    return express_share(
        &executor, &(struct job){.executable = &executable, .results = &result, .result_count = 1});
}

START_TEST(a_result_goes_only_to_a_place_that_is_pinned) {
    char place[8];
    struct result result = {.place = place, .size = sizeof place};
    ck_assert_int_gt(share_with(result), EXPRESS_CAPACITY);
    result.pinned = true;
    ck_assert_int_le(share_with(result), EXPRESS_CAPACITY);
}

START_TEST(a_result_without_a_place_takes_its_share_of_the_staging) {
    int share = share_with((struct result){.size = 64 * KIB});
    ck_assert_int_le(share, EXPRESS_CAPACITY);
    ck_assert_uint_lt((size_t)(EXPRESS_CAPACITY / share) * 64 * KIB, STAGING_BYTES);
    ck_assert_int_gt(share_with((struct result){.size = 64 * KIB + 1}), EXPRESS_CAPACITY);
}

TCase *express_tests(void) {
    TCase *tests = tcase_create("express");
    tcase_add_test(tests, a_result_goes_only_to_a_place_that_is_pinned);
    tcase_add_test(tests, a_result_without_a_place_takes_its_share_of_the_staging);
    return tests;
}
