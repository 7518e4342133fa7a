/* Fills in the lengths that a recipe's graph leaves open. Any thread may call it. */
#pragma once

#include "daemon/compiler/graph.h"

/* The length of the first axis of an input. It has no padding, so that it can be hashed. */
struct rows {
    uint64_t argument;
    int64_t count;
};

/* `rows` are in the order of their arguments. The graph has every input and scalar of the recipe's,
 * in the same order. */
MUST_CHECK gpuc_status specialise(ProtobufCBinaryData recipe, const struct rows *rows, size_t count,
                                  struct graph **graph);
