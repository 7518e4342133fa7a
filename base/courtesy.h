/* A thread that spins offers its processor to others. Those that spin too soon give it back, but a
 * program that computes keeps it for a whole turn, and news does not bring it back any sooner.
 * Beside one of those it is quicker to sleep, since a sleeper is run when it wakes. So a thread
 * that has lost turns is shy for a time: it makes no offers, and spins only briefly. */
#pragma once

#include "base/util.h"

#include <stdbool.h>

/* Of one thread. Times are as now_ns(). */
struct courtesy {
    int64_t lost_turn_at, shy_until;
};

static inline bool courtesy_is_shy(const struct courtesy *courtesy, int64_t now) {
    return now < courtesy->shy_until;
}

/* Offers the processor, even if shy. Returns the time at which it came back. */
int64_t courtesy_yield(struct courtesy *courtesy, int64_t now);
