/* A source of numbers that never repeat, for any number of threads. A random generator shares one
 * with the graphs and prepared programs that draw from it. */
#pragma once

#include "base/util.h"

#include <stdatomic.h>

struct counter {
    atomic_size_t references;
    _Atomic uint64_t next;
};

/* NULL if out of memory. */
struct counter *counter_new(uint64_t first);
struct counter *counter_ref(struct counter *counter);
/* Accepts NULL. */
void counter_unref(struct counter *counter);
DEFINE_AUTO(struct counter *, counter_unref)

static inline uint64_t counter_take(struct counter *counter) {
    return counter->next++;
}
