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

/* A moment that began long ago looks like a turn that another program took. */
START_TEST(an_engine_that_loses_turns_sleeps_sooner_for_a_time) {
    int64_t began = now_ns() - SECOND, idle_since = began - MILLISECOND;
    int lost = 0;
    while (lost < 100 && loop_spin(began, idle_since))
        lost++;
    ck_assert_int_ge(lost, 2);
    ck_assert_int_lt(lost, 100);
    ck_assert(loop_spin(began, began - MICROSECOND));
    ck_assert(loop_spin(now_ns() + SECOND, idle_since));
}

TCase *loop_tests(void) {
    TCase *tests = tcase_create("loop");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, a_turn_that_ran_a_task_does_not_sleep);
    tcase_add_test(tests, an_engine_that_loses_turns_sleeps_sooner_for_a_time);
    return tests;
}
