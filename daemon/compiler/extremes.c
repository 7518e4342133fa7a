/* argmax and argmin, as the maximum of keys that hold their positions. */
#include "daemon/compiler/passes.h"

/* Of a key of 32 bits, the lowest that order no two values of `given`, once it is widened. */
static int spare_bits(gpuc_dtype given) {
    return dtypes[given].kind == KIND_FLOAT ? dtypes[GPUC_FLOAT32].digits - dtypes[given].digits
                                            : 32 - 8 * (int)dtypes[given].size;
}

/* In one pass over words of 32 bits: the key above, and the position counted backwards below. */
static struct value *arg_maximum_of_narrow(struct compiler *c, struct value *key,
                                           struct value *position, int64_t reduced,
                                           gpuc_dtype given) {
    struct ir *ir = &c->ir;
    key = lower_convert(c, key, GPUC_UINT32);
    int64_t low = ((int64_t)1 << spare_bits(given)) - 1;
    if (dtypes[given].kind != KIND_FLOAT)
        key = ir_binary(ir, OP_multiply, key, ir_integer_like(ir, key, low + 1));
    key = ir_binary(ir, OP_bitwise_or, key, ir_integer_like(ir, key, low));
    key = ir_binary(ir, OP_subtract, key, lower_convert(c, position, GPUC_UINT32));
    struct value *best = ir_unary(ir, OP_bitwise_invert, ir_reduce(ir, OP_maximum, key, reduced));
    return lower_convert(c, ir_binary(ir, OP_bitwise_and, best, ir_integer_like(ir, best, low)),
                         GPUC_INT64);
}

static struct value *positions_in_runs(struct ir *ir, int64_t size, int64_t reduced) {
    return ir_view(ir, ir_iota(ir, reduced),
                   &(struct layout){{2, {size / reduced, reduced}}, {0, 1}, 0});
}

/* For each element, the fold of its run. */
static struct value *fold_of_run(struct ir *ir, enum op op, struct value *a, int64_t reduced) {
    return ir_view(ir, ir_reduce(ir, op, a, reduced),
                   &(struct layout){{2, {a->is.size / reduced, reduced}}, {1, 0}, 0});
}

static struct value *first_true(struct ir *ir, struct value *mask, int64_t reduced) {
    struct value *position = positions_in_runs(ir, mask->is.size, reduced);
    return ir_reduce(
        ir, OP_minimum,
        ir_apply(ir, OP_where, mask, position, ir_integer_like(ir, position, INT64_MAX)), reduced);
}

/* The position of the first largest of each run. `a` holds values of the type `given`. */
static struct value *arg_maximum(struct compiler *c, struct value *a, int64_t reduced,
                                 gpuc_dtype given) {
    struct ir *ir = &c->ir;
    struct value *position = positions_in_runs(ir, a->is.size, reduced);
    struct value *key = ir_unary(ir, OP_order_key, a);

    if (dtypes[given].size < 4 && reduced <= (int64_t)1 << spare_bits(given))
        return arg_maximum_of_narrow(c, key, position, reduced, given);
    if (dtypes[a->is.dtype].size <= 4 && reduced <= UINT32_MAX) {
        /* One pass: the key above, and the position counted backwards below. */
        struct value *below = ir_binary(ir, OP_subtract, ir_integer_like(ir, key, UINT32_MAX),
                                        lower_convert(c, position, GPUC_UINT64));
        struct value *above =
            ir_binary(ir, OP_bitwise_left_shift, key, ir_integer_like(ir, key, 32));
        struct value *best =
            ir_reduce(ir, OP_maximum, ir_binary(ir, OP_bitwise_or, above, below), reduced);
        return lower_convert(
            c, ir_unary(ir, OP_bitwise_invert, lower_convert(c, best, GPUC_UINT32)), GPUC_INT64);
    }
    return first_true(ir, ir_binary(ir, OP_equal, key, fold_of_run(ir, OP_maximum, key, reduced)),
                      reduced);
}

#define LEAST_ARG_BLOCK ((int64_t)512)
#define LEAST_SEARCHED 64

/* Of a type and order in which argmax or argmin wants the largest. NaN stays on top. */
static struct value *ranked(struct compiler *c, enum op op, gpuc_dtype dtype, struct value *a) {
    enum op reverse = dtypes[dtype].kind == KIND_FLOAT ? OP_negative : OP_bitwise_invert;
    a = lower_convert(c, a, dtype);
    return op == OP_argmin ? ir_unary(&c->ir, reverse, a) : a;
}

/* The host finds a maximum several times as fast as its position. So it finds the first block that
 * has the extreme, and reads only that one again. Blocks overlap, so as to be equally long. */
static struct value *arg_by_blocks(struct compiler *c, enum op op, gpuc_dtype dtype,
                                   struct value *a, int64_t reduced) {
    struct ir *ir = &c->ir;
    int64_t rows = a->is.size / reduced, step = LEAST_ARG_BLOCK;
    while (step < 16 * (reduced / step))
        step *= 2;
    int64_t count = reduced / step;
    step = reduced / count;
    int64_t length = step + reduced % count;

    struct layout blocks = {{3, {rows, count, length}}, {reduced, step, 1}, 0};
    struct value *maxima =
        ir_reduce(ir, OP_maximum, ranked(c, op, dtype, ir_view(ir, a, &blocks)), length);
    struct value *best = arg_maximum(c, maxima, count, a->is.dtype);

    struct layout first = {{2, {rows, length}}, {reduced, 1}, 0};
    struct value *which = ir_view(ir, best, &(struct layout){first.shape, {1, 0}, 0});
    struct value *block = ir_gather(ir, a, &first, (struct lookup){count, step, .check = -1}, which,
                                    ir_repeat(ir, ir_constant(ir, a->is.dtype, 0), rows * length));
    return ir_binary(ir, OP_add, ir_binary(ir, OP_multiply, best, ir_integer_like(ir, best, step)),
                     arg_maximum(c, ranked(c, op, dtype, block), length, a->is.dtype));
}

/* In a shorter run along memory, it finds the extreme and then searches the cache for it. */
static struct value *arg_by_search(struct compiler *c, enum op op, struct value *a,
                                   int64_t reduced) {
    struct ir *ir = &c->ir;
    struct value *best = fold_of_run(ir, op == OP_argmax ? OP_maximum : OP_minimum, a, reduced);
    struct value *is_best = ir_binary(ir, OP_equal, a, best);
    if (dtypes[a->is.dtype].kind == KIND_FLOAT)
        is_best = ir_binary(ir, OP_bitwise_or, is_best, ir_unary(ir, OP_isnan, a));
    return first_true(ir, is_best, reduced);
}

struct value *lower_arg_extreme(struct compiler *c, enum op op, gpuc_dtype dtype, struct value *a,
                                const struct op_outcome *outcome) {
    struct value *runs = ir_view(&c->ir, a, &outcome->layout);
    const struct layout *view = runs->is.kind == VALUE_VIEW ? runs->is.layout : NULL;
    bool is_along_memory =
        !view || (view->shape.rank > 0 && view->strides[view->shape.rank - 1] == 1);
    if (c->target->dialect == DIALECT_NONE && is_along_memory) {
        bool is_long = outcome->reduced >= 16 * LEAST_ARG_BLOCK;
        if (is_long && runs->is.kind == VALUE_INPUT)
            return arg_by_blocks(c, op, dtype, runs, outcome->reduced);
        if (!is_long && outcome->reduced >= LEAST_SEARCHED)
            return arg_by_search(c, op, lower_convert(c, runs, dtype), outcome->reduced);
    }
    return arg_maximum(c, ir_view(&c->ir, ranked(c, op, dtype, a), &outcome->layout),
                       outcome->reduced, a->is.dtype);
}
