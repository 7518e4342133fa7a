/* Gathers and scatters: accesses that positions in the data move along an axis. */
#pragma once

#include "daemon/device/host/copy.h"
#include "daemon/device/host/loops.h"

/* A tile's lanes as `count` consecutive runs, each of which has one position. */
struct lookup_runs {
    int64_t count;
    struct pattern pattern; /* of one run */
    bool all_found;         /* every position was in range */
    bool has_stretches;     /* some blocks of runs follow one another in memory */
    /* What was added to every position. Any amount from `least` to `most` would put the same ones
     * in range, and so only move all the runs together. */
    int64_t displacement, least, most;
    /* Where each run starts, in elements. After them comes what is known of their blocks. */
    int64_t offsets[];
};

/* For a tile of so many lanes. */
size_t lookup_runs_size(int64_t lanes);

/* Given `runs->pattern`, and where each run `starts` at position 0, works out the rest. Another
 * process may be changing the positions. `displacement` may be NULL. `spare` has room for a copy of
 * the positions. */
void lookup_resolve(struct lookup_runs *runs, const struct pattern *starts,
                    const struct lookup *lookup, struct loop_operand positions,
                    const int64_t *displacement, int64_t *spare);

/* A lane whose position is out of range is taken from `fill`. `size` is an element's, in bytes. */
void lookup_gather(void *lanes, const void *memory, const struct lookup_runs *runs,
                   struct loop_operand fill, size_t size);
/* Does what `scatter` says with each of `count` terms in turn, given where each lane `starts` at
 * position 0. Returns whether every position was in range. Another process may be changing them. */
bool lookup_scatter(void *memory, const int64_t *starts, int64_t count,
                    struct loop_operand positions, struct loop_operand terms,
                    const struct instruction *scatter);
