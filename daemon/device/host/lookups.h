/* Gathers and scatters: accesses that positions in the data move along an axis. */
#pragma once

#include "daemon/device/host/copy.h"
#include "daemon/device/host/loops.h"

/* A tile's lanes as `count` consecutive runs, each of which has one position. */
struct lookup_runs {
    const struct lookup *lookup;
    struct loop_operand positions; /* one for each lane; another process may be changing them */
    int64_t count;
    int64_t *offsets;       /* where each run starts at position 0, in elements; overwritten */
    struct pattern pattern; /* of one run */
};

/* Each returns whether every position was in range. */

/* A lane whose position is out of range is taken from `fill`. `size` is an element's, in bytes. */
bool lookup_gather(void *lanes, const void *memory, const struct lookup_runs *runs,
                   struct loop_operand fill, size_t size);
/* Folds with OP_add or OP_maximum, atomically. Each run is one lane. */
bool lookup_scatter(int64_t *memory, const struct lookup_runs *runs, struct loop_operand terms,
                    enum op op);
