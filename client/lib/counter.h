/* A source of numbers that never repeat, for any number of threads. A random generator shares one
 * with the graphs and prepared programs that draw from it. */
#pragma once

#include "base/util.h"

#include <stdatomic.h>
#include <stdbool.h>

struct counter {
    atomic_size_t references;
    _Atomic uint64_t next;
    bool parts_at_fork; /* a child goes on from a random place */
};

/* NULL if out of memory. */
struct counter *counter_new(uint64_t first);
struct counter *counter_ref(struct counter *counter);
/* Accepts NULL. */
void counter_unref(struct counter *counter);
DEFINE_AUTO(struct counter *, counter_unref)

/* Call before setting any `parts_at_fork`. Returns false if out of memory. */
bool counter_watch_forks(void);
/* What this process adds to the counter's numbers. */
uint64_t counter_offset(const struct counter *counter);

static inline uint64_t counter_take(struct counter *counter) {
    return counter->next++ + counter_offset(counter);
}
