/* Sizes that depend on data. A graph has only fixed shapes, so its builder runs it that far. */
#pragma once

#include "client/lib/graph.h"

#define MEASURE_MOST_KEPT 4

/* Runs the int64 array `sizes`, waits, and copies its elements to `values`. The same job computes
 * the nodes in `kept` and leaves them on the device: each is replaced by a node that reads the
 * stored value, so that going on from it repeats no work. */
MUST_CHECK gpuc_status measure(gpuc_graph *g, gpuc_node sizes, int64_t *values, gpuc_node *kept,
                               size_t kept_count);
