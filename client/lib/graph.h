/* The record of a computation, and what its builders share.
 *
 * After a graph's first error every builder returns NO_NODE and does nothing, so builders nest and
 * check only where they need a node's type. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "client/lib/counter.h"
#include "client/lib/gpuc.h"
#include "proto/ops.h"

#define NO_NODE ((gpuc_node){0})

/* What an input node reads: a reference to one or the other, or to neither for a parameter. */
struct source {
    struct table_entry entry;
    struct source_key {
        gpuc_buffer *buffer;
        gpuc_tensor *tensor;
    } of;
    gpuc_node node;
    const char *name; /* if the tensor is a snapshot of one: as the daemon spells it */
};

/* The value of a scalar node as it travels: its bytes, then zeros. */
union scalar {
    int64_t integers[2];
    float float32[2]; /* real, imaginary */
    double float64[2];
};

struct node {
    const gpuc_type *type; /* shared between nodes; valid as long as the graph */
    union {
        const struct source *source; /* of an input */
        union scalar value;          /* of a scalar */
        const int64_t *attributes;   /* of any other op */
    };
    /* Ids. A concat has its count here instead, and the ids after its one attribute. */
    uint32_t operands[OP_MAX_ARITY];
    uint8_t op;
    uint8_t attribute_count;
    /* A number, or computed from numbers alone: its type gives way to that of an array. */
    bool weak;
    bool repeats;   /* a gather that pads with copies of its source, so not one to assign through */
    bool parameter; /* has no value until a prepared program is run */

    /* For prepared programs that read names; see lengths.h. */
    bool reads_names : 1;      /* its value or shape depends on one */
    bool is_stale : 1;         /* an input that an earlier job computed from one */
    bool has_placeholders : 1; /* its attributes are followed by themselves as they were given */
    bool pinned : 1;           /* something was built on its shape */
    uint16_t varying;          /* a bit for each axis whose length depends on a name's rows */

    uint32_t stand_in;   /* if not 0, the id of a node that jobs use in place of this one */
    struct group *group; /* from gpuc_once, until the node has a stand-in */

    /* For walk.c and encode.c. */
    uint64_t walk;     /* the last one that reached this node */
    uint32_t link;     /* an id: the consumer while on the walk's stack, then the next in order */
    uint32_t position; /* on the stack, its next operand; then in the order; then its slot */
};

static inline uint32_t node_arity(const struct node *node) {
    return node->op == OP_concat ? node->operands[0] : (uint32_t)ops[node->op].arity;
}

static inline uint32_t node_operand(const struct node *node, uint32_t i) {
    return node->op == OP_concat ? (uint32_t)node->attributes[1 + i] : node->operands[i];
}

/* A scalar node whose value changes between the runs of a prepared program. */
struct variable {
    struct variable *older;
    gpuc_node node;
    struct counter *counter; /* a reference, or NULL if the value is a number parameter's */
    gpuc_node parameter;
    gpuc_dtype dtype; /* what that number is converted for */
};

struct gpuc_graph {
    gpuc_client *client; /* a reference */
    struct node *nodes;  /* by id, so the first is unused; recording or submitting moves them */
    uint32_t next_id, capacity;
    uint64_t walks;
    struct table sources;
    bool has_groups;
    bool lacked_data;           /* see gpuc_graph_lacked_data */
    struct variable *variables; /* the newest */
    struct snapshot *snapshots; /* the newest, of the names that it reads */
    gpuc_policy policy;         /* from policy_copy */
    struct arena arena;         /* types, attributes and sources */
    struct error error;
};

DEFINE_AUTO(gpuc_graph *, gpuc_graph_free)

static inline bool graph_is_sound(const gpuc_graph *g) {
    return g && g->error.status == GPUC_OK;
}

/* Makes this thread's message the graph's error, unless it has one. With a `function`, the message
 * starts "node 7 (function): ". Returns NO_NODE. */
gpuc_node graph_fail(gpuc_graph *g, const char *function, gpuc_status status);

/* TRY, for a function that returns a node. */
#define TRY_BUILD(g, function, call)                                                               \
    do {                                                                                           \
        gpuc_status tried_ = (call);                                                               \
        if (tried_ != GPUC_OK)                                                                     \
            return graph_fail(g, function, tried_);                                                \
    } while (0)

/* Fails if the graph has failed, or `x` is not in it. */
MUST_CHECK gpuc_status graph_check(const gpuc_graph *g, gpuc_node x);
/* Likewise, and gives the type, which is valid as long as the graph. It pins the shape. */
MUST_CHECK gpuc_status graph_type(const gpuc_graph *g, gpuc_node x, const gpuc_type **type);
/* The same without pinning, for a builder whose nodes are right whatever the lengths are. */
MUST_CHECK gpuc_status graph_peek(const gpuc_graph *g, gpuc_node x, const gpuc_type **type);

/* A node as it goes on the wire. */
struct node_spec {
    enum op op;
    gpuc_node operands[OP_MAX_ARITY];
    gpuc_dtype dtype; /* of input, scalar and astype */
    const int64_t *attributes;
    size_t attribute_count;
    bool weak;
};

/* Checks, types and records one node. */
gpuc_node graph_add(gpuc_graph *g, const struct node_spec *spec);
gpuc_node graph_add_concat(gpuc_graph *g, const gpuc_node *parts, size_t count, int64_t axis);
gpuc_node graph_add_scalar(gpuc_graph *g, gpuc_dtype dtype, union scalar value, bool weak);
/* A uint64 scalar with the counter's next number. A prepared program has that number in its first
 * run and takes a new one for each later run, so a builder must not look at the node's value. */
gpuc_node graph_add_counter(gpuc_graph *g, struct counter *counter);
/* Records that a scalar node varies, and returns it. Takes a new reference to the counter. */
gpuc_node graph_add_variable(gpuc_graph *g, struct variable variable);
/* An input that reads `tensor`, which a job has computed for `x`. */
gpuc_node graph_add_computed(gpuc_graph *g, gpuc_node x, gpuc_tensor *tensor);
/* An input that reads `source`, which must last as long as the graph. */
gpuc_node graph_add_input(gpuc_graph *g, const gpuc_type *type, const struct source *source);
