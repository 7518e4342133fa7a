#include "base/courtesy.h"

#include <sched.h>

#define LOST_TURN MILLISECOND
#define SHY_TIME (200 * MILLISECOND)

/* One lost turn may be chance. After a shy time, one shows that nothing has changed. */
int64_t courtesy_yield(struct courtesy *courtesy, int64_t now) {
    sched_yield();
    int64_t back_at = now_ns();
    if (back_at - now < LOST_TURN)
        return back_at;
    if (back_at - courtesy->lost_turn_at < 2 * SHY_TIME)
        courtesy->shy_until = back_at + SHY_TIME;
    return courtesy->lost_turn_at = back_at;
}
