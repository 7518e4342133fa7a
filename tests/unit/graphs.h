/* Building a graph by hand, and planning it for a device that need not be present. */
#pragma once

#include "daemon/compiler/plan.h"
#include "tests/unit/unit.h"

DEFINE_AUTO(struct plan *, plan_free)

extern const struct target hopper, host_cores;

struct node {
    enum op op;
    uint32_t operands[OP_MAX_ARITY]; /* a concat has two */
    gpuc_shape attributes;
    gpuc_dtype dtype;
};

/* The type of a node of this test's graph. */
const gpuc_type *type_of(uint32_t node);
/* Adds the node unless its op's rule refuses it. */
bool try_node(struct node node);
/* Adds a node to this test's graph, and returns its number. */
uint32_t add_node(struct node node);
#define ADD(...) add_node((struct node){.op = __VA_ARGS__})
#define MATRIX(type, rows, columns)                                                                \
    ADD(OP_input, .attributes = {2, {rows, columns}}, .dtype = (type))

/* The positions of the `count` largest in each of a matrix's rows. */
uint32_t add_top(uint32_t matrix, int64_t rows, int64_t count);
/* relu(x @ weights + bias), with two new inputs. */
uint32_t add_layer(uint32_t x, gpuc_dtype dtype, int64_t inputs, int64_t outputs);

/* The graph so far, with these outputs. The next node starts a new one. */
struct graph *finish_graph(uint32_t *outputs, size_t count);
/* The same with its last node as the output, and the plan of that. */
struct graph *finish_last(void);
struct plan *plan_last(const struct target *target);
