/* Running totals, for the ops that reductions combine with. */
#pragma once

#include "proto/ops.h"

/* What the tiles so far leave for the next: an element of each for each row. */
struct carry {
    void *totals;
    void *lost; /* what rounding has dropped from a floating-point sum; it starts as zeros */
};

/* Goes on over `points` more points of each row. The results overlap nothing. */
typedef void scan_loop(void *results, const void *elements, struct carry carry, int64_t rows,
                       int64_t points);

/* `across` is as in `struct tiling`. NULL if no reduction combines with that op. */
scan_loop *scan_for_op(enum op op, gpuc_dtype dtype, bool across);
