/* Seeded random graphs, with the values that they must have. */
#pragma once

#include "tests/reference/array.h"

#define MAX_OUTPUTS 4

struct outputs {
    int count;
    array arrays[MAX_OUTPUTS];
};

/* Adds the seed's graph to `g`. Unless `fused`, each step of it runs as a job of its own. */
struct outputs random_graph(int seed, bool fused);
