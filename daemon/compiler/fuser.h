/* What the two halves of fusion share: fuse.c walks the stored values, and grow.c makes each
 * kernel. */
#pragma once

#include "daemon/compiler/passes.h"

/* A value of up to this cost is computed again wherever it is needed, not stored. */
#define CHEAP 7

#define NO_BUFFER (-1)
#define MOST_STORED_TOGETHER 8

struct facts {
    int uses;     /* as an operand of values that are needed */
    int slices;   /* those of them that are views of a part of it */
    bool is_slow; /* some op of its cost takes tens of instructions */
    int cost;     /* of one element, from stored values */
    bool stored;
    int buffer; /* once a step has needed it */
    bool has_step;
    const struct value *reduction; /* one that feeds it with no broadcast between */
    const struct value *scan;      /* one that does with no view between */
    const struct value *source;    /* the largest stored value that does */
    const struct layout *order;    /* of the last view on the way from there */
    int feeds;                     /* see `find_companions` */

    /* In the kernel being built. */
    struct request *requests;
    int uses_here;
    bool wanted_elsewhere; /* through a consumer that another kernel computes too */
    bool under_reduction;
    bool is_companion; /* the kernel stores it too, if it can compute it */
    int copies;        /* how many terms of reductions that are written out need it */
};

static inline bool is_generated(const struct value *value) {
    return value->is.kind == VALUE_SCALAR || value->is.kind == VALUE_IOTA;
}

static inline bool is_broadcast(const struct value *value) {
    return value->is.kind == VALUE_VIEW && value->is.size > value->is.operands[0]->is.size;
}

static inline bool is_unfused(const struct value *value) {
    return value->is.kind == VALUE_MATMUL || value->is.kind == VALUE_SORT ||
           value->is.kind == VALUE_SELECT;
}

/* Whether a kernel can compute it from memory, as it would load it. */
static inline bool is_fused_product(const struct value *value) {
    return value->is.kind == VALUE_SKINNY || value->is.kind == VALUE_BAND;
}

static inline bool reads_from_memory(const struct value *value, int operand) {
    return is_unfused(value) || value->is.kind == VALUE_SKINNY ||
           (value->is.kind == VALUE_GATHER && operand == 0);
}

/* Makes the value a stored one, if it is not yet, and returns its buffer. */
static inline int store_value(struct compiler *c, struct facts *all, const struct value *value,
                              enum buffer_role role) {
    struct facts *facts = &all[value->id];
    facts->stored = true;
    if (facts->buffer == NO_BUFFER)
        facts->buffer = plan_add_buffer(c->plan, role, value->is.dtype, value->is.size);
    return facts->buffer;
}

/* grow.c: makes kernels, one at a time. `facts` are by id. */
struct grower *grower_new(struct compiler *c, struct facts *facts);
/* Adds the kernel that computes the first of these stored values, and as many of the others as it
 * can, and sets their `has_step`. They have one size, and none needs another. */
void grow_stores(struct grower *g, const struct value *const *values, int count);
/* Adds the kernel that puts `value` in a buffer: in order, or where `layout` says. If it `scans`,
 * the value is a scan that the kernel computes. */
void grow_store(struct grower *g, const struct value *value, bool scans, int buffer,
                const struct layout *layout);
/* Adds one kernel for several parts of a join, which have one size. */
void grow_parts(struct grower *g, const struct value *const *writes, int count, int buffer);
/* Adds the kernel that computes the left side of a banded product, and ends with that product. */
void grow_last_product(struct grower *g, const struct value *product, int buffer,
                       const struct matrices *results);
/* Adds the kernel of a VALUE_WRITE that has positions. */
void grow_scatter(struct grower *g, const struct value *write, int buffer);
