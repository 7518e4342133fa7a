/* Valid graphs, made by a series of choices: a generator's, or a fuzzer's. One at a time. */
#pragma once

#include "tests/unit/graphs.h"

/* Gives a number from 0 to `limit` - 1. */
typedef int64_t chooser(int64_t limit);

#define CHOICE_OF(choose, ...)                                                                     \
    ((int64_t[]){__VA_ARGS__}[choose(COUNT_OF(((int64_t[]){__VA_ARGS__})))])

/* Most small graphs can be run in moments, and most huge ones only planned. */
enum graph_size { GRAPH_SMALL, GRAPH_HUGE };

void random_graph_begin(chooser *new_chooser, enum graph_size new_size);
/* Adds a few nodes, or none. */
void random_graph_grow(void);
struct graph *random_graph_finish(void);
