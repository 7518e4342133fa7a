/* Building a graph by hand, and planning it for a device that need not be present. */
#pragma once

#include "daemon/compiler/plan.h"
#include "tests/unit/unit.h"

DEFINE_AUTO(struct plan *, plan_free)

extern const struct target hopper;

struct node {
    enum op op;
    uint32_t operands[OP_MAX_ARITY];
    gpuc_shape attributes;
    gpuc_dtype dtype;
};

/* Adds a node to this test's graph, and returns its number. */
uint32_t add_node(struct node node);
#define ADD(...) add_node((struct node){.op = __VA_ARGS__})
#define MATRIX(type, rows, columns)                                                                \
    ADD(OP_input, .attributes = {2, {rows, columns}}, .dtype = (type))

/* The positions of the `count` largest in each of a matrix's rows. */
uint32_t add_top(uint32_t matrix, int64_t rows, int64_t count);
/* relu(x @ weights + bias), with two new inputs. */
uint32_t add_layer(uint32_t x, gpuc_dtype dtype, int64_t inputs, int64_t outputs);

/* The plan that computes the last node. The next node starts a new graph. */
struct plan *plan_last(const struct target *target);
