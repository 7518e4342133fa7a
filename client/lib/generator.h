/* The state behind random numbers. random.c turns it into values. */
#pragma once

#include "client/lib/counter.h"
#include "client/lib/gpuc.h"

struct gpuc_generator {
    uint64_t seed;
    struct counter *draws; /* a reference: prepared programs go on drawing from it */
    _Atomic uint64_t children;
};
