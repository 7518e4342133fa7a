/* The compiler's own form of a graph: few kinds of value, no implicit conversion or broadcast.
 *
 * A value is a flat sequence of elements. Shapes survive only inside views, so a reshape is nothing
 * at all and the operands of an elementwise value have its size. Building a value that exists
 * returns the existing one, which removes common subexpressions.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "daemon/device/step.h"

enum value_kind {
    VALUE_INPUT,
    VALUE_SCALAR,
    VALUE_IOTA,
    VALUE_VIEW,
    VALUE_CAST,
    VALUE_APPLY,
    VALUE_REDUCE, /* folds each run of `length` elements of operands[0], from operands[1] */
    VALUE_MATMUL, /* a call of the device's library */
    VALUE_SKINNY, /* a product that kernels compute; operands: the matrix and the vectors */
    VALUE_BAND,   /* another; operands: two stacks of as many matrices, with sizes in `calls` */
    VALUE_GATHER, /* operands: the source, the positions, and perhaps a fill; see ir_gather */
    VALUE_WRITE,  /* operands: the values, perhaps a base, perhaps positions; see ir_write */
    VALUE_SCAN,   /* operands: the terms, the identity, and perhaps what comes before them */
    VALUE_SORT,   /* each run of elements in order, or the positions that order it */
    VALUE_SELECT, /* the first few positions, by a kernel; operands: elements, perhaps blocks */
};

/* The first `count` positions in the stable order of each run of `length` elements. Unless `block`
 * is 0, they are known to lie in the `count` blocks of that length whose numbers are given for the
 * run, or after its last whole block. Has no padding. */
struct selection {
    int64_t length, count, descending, block;
};

/* `count` calls of the library, each with its operands and its result this many elements after
 * those of the one before. Has no padding. */
struct matmul_calls {
    struct matmul first;
    int64_t count, a_stride, b_stride, c_stride;
};

/* What makes a value what it is. It is hashed as bytes, so it has no padding. */
struct definition {
    enum value_kind kind;
    gpuc_dtype dtype;
    enum op op;   /* apply, reduce, scan, write */
    int position; /* which of the job's inputs or scalars, or of the plan's checks; or -1 */
    int64_t size;
    struct value *operands[OP_MAX_ARITY]; /* NULL after the last */
    uint64_t constant;                    /* its bits; of a complex one, the real part's */
    int64_t length, stride;               /* of the axis that it acts along */
    const struct layout *layout;
    const struct matmul_calls *calls;
    const struct skinny *skinny;
    const struct selection *selection;
    const struct sort *sort;
};

struct value {
    struct definition is;
    int id; /* above those of its operands */
    struct table_entry entry;
};

struct ir {
    struct arena *arena; /* jumps when out of memory */
    struct table distinct, interned;
    struct value **values; /* by id */
    int count;
};

void ir_done(struct ir *ir);

struct value *ir_input(struct ir *ir, int position, const gpuc_type *type);
struct value *ir_scalar(struct ir *ir, int position, gpuc_dtype dtype);
struct value *ir_constant(struct ir *ir, gpuc_dtype dtype, uint64_t bits);
struct value *ir_iota(struct ir *ir, int64_t size);
struct value *ir_view(struct ir *ir, struct value *source, const struct layout *layout);
/* `size` copies of a single element. */
struct value *ir_repeat(struct ir *ir, struct value *element, int64_t size);
/* One of the casts that kernels/scalar/ defines. */
struct value *ir_cast(struct ir *ir, struct value *a, gpuc_dtype dtype);
/* An op on a type that it is defined for. Operands that it does not take are NULL. */
struct value *ir_apply(struct ir *ir, enum op op, struct value *a, struct value *b,
                       struct value *c);
/* `op` is add, multiply, maximum or minimum, and `reduced` is not 0. */
struct value *ir_reduce(struct ir *ir, enum op op, struct value *a, int64_t reduced);
struct value *ir_matmul(struct ir *ir, const struct matmul_calls *calls, struct value *a,
                        struct value *b);
struct value *ir_skinny(struct ir *ir, const struct skinny *product, struct value *matrix,
                        struct value *vectors);
struct value *ir_band(struct ir *ir, const struct matmul *sizes, struct value *a, struct value *b);
/* For each element of `positions`, the element of `source` that `layout` gives, moved as `lookup`
 * says. `fill` is NULL if the lookup has a check. */
struct value *ir_gather(struct ir *ir, struct value *source, const struct layout *layout,
                        struct lookup lookup, struct value *positions, struct value *fill);
/* `base` with `values` written to the distinct places that `layout` gives. With a NULL base, the
 * other elements of the `size` are undefined, and later writes must cover them. */
struct value *ir_write(struct ir *ir, struct value *base, int64_t size, const struct layout *layout,
                       struct value *values);
/* The same for one part of a join, whose parts do not overlap. Its op is OP_concat. */
struct value *ir_join(struct ir *ir, struct value *earlier, int64_t size,
                      const struct layout *layout, struct value *part);
/* `base` with `values` folded into the places that ir_gather would read: see INSTR_SCATTER. */
struct value *ir_scatter(struct ir *ir, enum op op, struct value *base, const struct layout *layout,
                         struct lookup lookup, struct value *positions, struct value *values);
/* The running fold along an axis, each result folded onto that of `before` unless it is NULL. */
struct value *ir_scan(struct ir *ir, enum op op, struct value *a, int64_t length, int64_t stride,
                      struct value *before);
struct value *ir_sort(struct ir *ir, const struct sort *sort, struct value *a);
struct value *ir_select(struct ir *ir, const struct selection *selection, struct value *a,
                        struct value *blocks);
/* What a reduction of nothing gives. */
struct value *ir_identity(struct ir *ir, enum op op, gpuc_dtype dtype);

/* A constant of the type and size of `like`. */
struct value *ir_integer_like(struct ir *ir, const struct value *like, int64_t number);
struct value *ir_float_like(struct ir *ir, const struct value *like, double number);

static inline struct value *ir_unary(struct ir *ir, enum op op, struct value *a) {
    return ir_apply(ir, op, a, NULL, NULL);
}

static inline struct value *ir_binary(struct ir *ir, enum op op, struct value *a, struct value *b) {
    return ir_apply(ir, op, a, b, NULL);
}

static inline int value_arity(const struct value *value) {
    int arity = 0;
    while (arity < OP_MAX_ARITY && value->is.operands[arity])
        arity++;
    return arity;
}
