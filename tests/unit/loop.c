/* When the engine sleeps. */
#include "daemon/engine/loop.h"
#include "base/util.h"
#include "tests/unit/unit.h"

static bool has_overslept;

static void note_oversleeping(UNUSED struct alarm *alarm) {
    has_overslept = true;
}

static void allow_sleep(UNUSED struct task *task) {
    loop_allow_sleep();
}

/* Another task of the same turn may have ended a job, whose client has yet to be woken. */
START_TEST(a_turn_that_ran_a_task_does_not_sleep) {
    ASSERT_OK(loop_init());
    struct alarm alarm = {0};
    struct task task = {.resume = allow_sleep};
    loop_set_alarm(&alarm, now_ns() + 10 * SECOND, note_oversleeping);
    loop_post(&task);
    loop_turn(true);
    ck_assert(loop_is_quiet());
    ck_assert(!has_overslept);
    loop_clear_alarm(&alarm);
    loop_done();
}

TCase *loop_tests(void) {
    TCase *tests = tcase_create("loop");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, a_turn_that_ran_a_task_does_not_sleep);
    return tests;
}
