/* Reading and writing arrays at positions that are known only at run time. */
#include "daemon/compiler/passes.h"

#include <math.h>

#define NO_CHECK (-1)
/* A gather of at most one element in this many goes back through so many elementwise steps. */
#define SPARSE 8
#define MOST_SPARSE_STEPS 8

/* ---- Lookups ---- */

static struct value *broadcast(struct compiler *c, struct operand operand, gpuc_dtype dtype,
                               const gpuc_shape *shape) {
    struct layout layout = layout_broadcast(operand.shape, shape);
    return ir_view(&c->ir, lower_convert(c, operand.value, dtype), &layout);
}

/* The node's positions as int64. The largest unsigned ones must not come out negative. */
static struct value *positions_of(struct compiler *c, const struct lowering *node,
                                  const gpuc_shape *shape) {
    struct operand positions = node->operands[1];
    if (positions.value->is.dtype == GPUC_UINT64)
        positions.value = ir_binary(&c->ir, OP_minimum, positions.value,
                                    ir_integer_like(&c->ir, positions.value, INT64_MAX));
    return broadcast(c, positions, GPUC_INT64, shape);
}

static int add_check(struct compiler *c, const struct lowering *node) {
    int64_t length = node->operands[0].shape->dims[node->outcome.axis];
    return table_add_check(c->plan, (struct check){node->node, node->op, length});
}

/* Where each of some positions points in an array. */
struct places {
    struct value *positions;
    struct layout layout; /* as if every position were 0 */
    struct lookup lookup;
};

static struct places places_in(const struct layout *array, int axis, struct value *positions,
                               const gpuc_shape *shape, int check) {
    struct places places = {
        positions, *array, {array->shape.dims[axis], array->strides[axis], check}};
    places.layout.shape = *shape;
    for (int other = 0; other < shape->rank; other++)
        if (other == axis || array->shape.dims[other] == 1)
            places.layout.strides[other] = 0;
    return places;
}

static struct value *gather(struct compiler *c, struct operand source, int axis,
                            struct value *positions, const gpuc_shape *shape, struct value *fill,
                            int check) {
    struct layout array = layout_contiguous(source.shape);
    if (source.value->is.size == 0) { /* Nothing will be read, but the kernel needs an address. */
        source.value = ir_constant(&c->ir, source.value->is.dtype, 0);
        array = (struct layout){.shape = *source.shape};
    } else if (source.value->is.kind == VALUE_VIEW &&
               layout_reshape(source.value->is.layout, source.shape, &array)) {
        source.value = source.value->is.operands[0];
    }
    struct places places = places_in(&array, axis, positions, shape, check);
    return ir_gather(&c->ir, source.value, &places.layout, places.lookup, positions, fill);
}

static struct value *scatter(struct compiler *c, enum op op, struct value *base,
                             const struct places *places, struct value *values) {
    return ir_scatter(&c->ir, op, base, &places->layout, places->lookup, places->positions, values);
}

/* A gather reads from memory. One that takes few elements of an elementwise value so takes them
 * from its operands instead, and computes those alone. */
struct sparse_gather {
    const gpuc_shape *from, *shape;
    int axis, check;
    struct value *positions;
    int steps_left;
    bool has_checked;
};

static struct value *gather_sparsely(struct compiler *c, struct sparse_gather *g, struct value *a) {
    const struct definition *is = &a->is;
    struct layout array;
    if (is->kind == VALUE_VIEW && layout_reshape(is->layout, g->from, &array) &&
        array.strides[g->axis] == 0) {
        struct places places = places_in(&array, g->axis, g->positions, g->shape, g->check);
        return ir_view(&c->ir, is->operands[0], &places.layout);
    }
    if ((is->kind != VALUE_CAST && is->kind != VALUE_APPLY) || g->steps_left-- <= 0) {
        g->has_checked = true;
        return gather(c, (struct operand){a, g->from}, g->axis, g->positions, g->shape, NULL,
                      g->check);
    }
    struct value *operands[OP_MAX_ARITY] = {0};
    for (int i = 0; i < value_arity(a); i++)
        operands[i] = gather_sparsely(c, g, is->operands[i]);
    return is->kind == VALUE_CAST ? ir_cast(&c->ir, operands[0], is->dtype)
                                  : ir_apply(&c->ir, is->op, operands[0], operands[1], operands[2]);
}

struct value *lower_take(struct compiler *c, const struct lowering *node) {
    const gpuc_type *type = &node->outcome.type;
    struct operand source = node->operands[0];
    struct value *positions = positions_of(c, node, &type->shape);
    if (node->op == OP_take_or_fill)
        return gather(c, source, node->outcome.axis, positions, &type->shape,
                      broadcast(c, node->operands[2], type->dtype, &type->shape), NO_CHECK);

    struct sparse_gather sparse = {source.shape,       &type->shape,
                                   node->outcome.axis, add_check(c, node),
                                   positions,          .steps_left = MOST_SPARSE_STEPS};
    if (positions->is.size <= source.value->is.size / SPARSE) {
        struct value *taken = gather_sparsely(c, &sparse, source.value);
        if (sparse.has_checked)
            return taken;
    }
    return gather(c, source, sparse.axis, positions, &type->shape, NULL, sparse.check);
}

/* ---- Putting ---- */

static struct value *integers(struct compiler *c, int64_t number, int64_t size) {
    return ir_repeat(&c->ir, ir_constant(&c->ir, GPUC_INT64, (uint64_t)number), size);
}

/* Whether the positions are known now, in range and distinct: a view of the numbers 0, 1, 2... */
static bool is_plain_view(const struct value *positions, int64_t length, struct layout *layout) {
    *layout = (struct layout){{1, {positions->is.size}}, {1}, 0};
    if (positions->is.kind == VALUE_VIEW) {
        *layout = *positions->is.layout;
        positions = positions->is.operands[0];
    }
    return positions->is.kind == VALUE_IOTA && positions->is.size <= length &&
           layout_is_distinct(layout);
}

/* So that the last of several puts wins in whatever order threads run, each place first learns the
 * highest number of a put that is aimed at it. The result then gathers from those. A device that
 * scatters in order does so only where a position stands for many elements. */
struct value *lower_put(struct compiler *c, const struct lowering *node) {
    const gpuc_type *type = &node->outcome.type;
    const gpuc_shape *puts = &node->outcome.positions, *stated = node->operands[1].shape;
    struct value *base = node->operands[0].value;
    int axis = node->outcome.axis;
    if (shape_size(puts) == 0)
        return base;
    struct value *values = broadcast(c, node->operands[2], type->dtype, puts);
    struct value *positions = positions_of(c, node, stated);
    struct layout view;
    if (base->is.size == type->shape.dims[axis] && is_plain_view(positions, base->is.size, &view))
        return ir_write(&c->ir, values->is.size < base->is.size ? base : NULL, base->is.size, &view,
                        values);

    gpuc_shape aimed_at = *stated;
    aimed_at.dims[axis] = type->shape.dims[axis];
    struct layout array = layout_contiguous(&aimed_at), numbering = {.shape = *stated};
    numbering.strides[axis] = 1;
    struct places places = places_in(&array, axis, positions, stated,
                                     node->attributes[1] ? NO_CHECK : add_check(c, node));
    if (scatters_in_order(c->target) && shape_equal(stated, puts))
        return scatter(c, OP_put_along_axis, base, &places, values);
    struct value *winners =
        scatter(c, OP_maximum, integers(c, INT64_MIN, shape_size(&aimed_at)), &places,
                ir_view(&c->ir, ir_iota(&c->ir, stated->dims[axis]), &numbering));
    winners = broadcast(c, (struct operand){winners, &aimed_at}, GPUC_INT64, &type->shape);
    return gather(c, (struct operand){values, puts}, axis, winners, &type->shape, base, NO_CHECK);
}

/* Each true element writes its position at its rank among them, and the others beyond the end. */
struct value *lower_nonzero(struct compiler *c, const struct lowering *node) {
    struct ir *ir = &c->ir;
    struct value *mask = node->operands[0].value;
    int64_t length = mask->is.size, count = node->outcome.type.shape.dims[0];
    if (c->target->dialect == DIALECT_NONE)
        return ir_sort(
            ir, &(struct sort){GPUC_BOOL, true, 1, length, count, .gives_positions = true}, mask);
    struct value *ranks =
        lower_scan(c, OP_add, lower_convert(c, mask, GPUC_INT64), (struct along){1, length, 1});
    ranks = ir_apply(ir, OP_where, mask, ir_binary(ir, OP_subtract, ranks, integers(c, 1, length)),
                     integers(c, count, length));
    struct layout array = layout_contiguous(&node->outcome.type.shape);
    struct places places = places_in(&array, 0, ranks, node->operands[0].shape, NO_CHECK);
    return scatter(c, OP_maximum, integers(c, 0, count), &places, ir_iota(ir, length));
}

/* ---- Adding ----
 *
 * Floats added atomically would round differently from run to run. So each place first learns the
 * largest exponent aimed at it, and its terms are then added as integers on that scale, in as many
 * limbs as the type's precision needs. */

/* Beyond the exponents of finite numbers. */
enum { UNTOUCHED = -4096, OF_ZERO = -2048, NOT_FINITE = 4096 };
/* The first limb of a place with a term that is not finite counts such terms. A NaN is both. */
#define PLUS_INFINITY ((int64_t)1)
#define MINUS_INFINITY ((int64_t)1 << 32)

static struct value *choose(struct ir *ir, struct value *condition, struct value *a,
                            struct value *b) {
    return ir_apply(ir, OP_where, condition, a, b);
}

static struct value *with_integer(struct ir *ir, enum op op, struct value *a, int64_t b) {
    return ir_binary(ir, op, a, ir_integer_like(ir, a, b));
}

static struct value *with_float(struct ir *ir, enum op op, struct value *a, double b) {
    return ir_binary(ir, op, a, ir_float_like(ir, a, b));
}

static struct value *count_infinities(struct compiler *c, struct value *terms) {
    struct ir *ir = &c->ir;
    int64_t size = terms->is.size;
    return choose(ir, with_float(ir, OP_greater, terms, 0), integers(c, PLUS_INFINITY, size),
                  choose(ir, with_float(ir, OP_less, terms, 0), integers(c, MINUS_INFINITY, size),
                         integers(c, PLUS_INFINITY + MINUS_INFINITY, size)));
}

static struct value *sum_of_infinities(struct ir *ir, struct value *counts,
                                       const struct value *like) {
    struct value *plus = with_integer(ir, OP_bitwise_and, counts, MINUS_INFINITY - 1);
    struct value *zero = ir_float_like(ir, like, 0);
    return ir_binary(ir, OP_add,
                     choose(ir, with_integer(ir, OP_not_equal, plus, 0),
                            ir_float_like(ir, like, INFINITY), zero),
                     choose(ir, ir_binary(ir, OP_not_equal, plus, counts),
                            ir_float_like(ir, like, -INFINITY), zero));
}

/* A device that scatters in order needs none of that, but only twice the precision. */
static struct value *add_in_order(struct compiler *c, struct value *base,
                                  const struct places *places, struct value *terms) {
    struct ir *ir = &c->ir;
    if (base->is.dtype == GPUC_FLOAT32) {
        struct value *sum = scatter(c, OP_add, lower_convert(c, base, GPUC_FLOAT64), places,
                                    lower_convert(c, terms, GPUC_FLOAT64));
        return lower_convert(c, sum, GPUC_FLOAT32);
    }
    struct value *pairs = ir_binary(ir, OP_make_complex, base, ir_float_like(ir, base, -0.0));
    pairs = scatter(c, OP_add, pairs, places, terms);
    struct value *sum = ir_unary(ir, OP_real, pairs), *error = ir_unary(ir, OP_imag, pairs);
    return choose(ir, ir_unary(ir, OP_isfinite, error), ir_binary(ir, OP_add, sum, error), sum);
}

static struct value *add_floats(struct compiler *c, struct value *base, const struct places *places,
                                struct value *terms, int64_t terms_per_place) {
    if (scatters_in_order(c->target))
        return add_in_order(c, base, places, terms);
    struct ir *ir = &c->ir;
    gpuc_dtype dtype = base->is.dtype;
    int carry_bits = __builtin_ctzll((uint64_t)ceil_pow2(terms_per_place)),
        limb_bits = 61 - carry_bits;

    struct value *finite = ir_unary(ir, OP_isfinite, terms);
    struct value *exponents =
        choose(ir, finite, with_float(ir, OP_maximum, ir_unary(ir, OP_logb, terms), OF_ZERO),
               ir_float_like(ir, terms, NOT_FINITE));
    struct value *top = scatter(c, OP_maximum, integers(c, UNTOUCHED, base->is.size), places,
                                lower_convert(c, exponents, GPUC_INT64));
    struct lookup unchecked = {places->lookup.length, places->lookup.stride, NO_CHECK};
    struct value *own_top = ir_gather(ir, top, &places->layout, unchecked, places->positions,
                                      integers(c, NOT_FINITE, terms->is.size));
    struct value *shift = with_float(ir, OP_subtract, lower_convert(c, own_top, dtype), limb_bits);
    struct value *rest = ir_binary(ir, OP_ldexp, terms, ir_unary(ir, OP_negative, shift));

    struct value *first_limb = NULL, *sum = NULL;
    for (int bits = 0; bits <= dtypes[dtype].digits + carry_bits; bits += limb_bits) {
        struct value *whole = ir_unary(ir, OP_round, rest),
                     *digits = lower_convert(c, whole, GPUC_INT64);
        if (bits == 0)
            digits = choose(ir, finite, digits, count_infinities(c, terms));
        struct value *limb = scatter(c, OP_add, integers(c, 0, base->is.size), places, digits);
        struct value *part = with_float(ir, OP_ldexp, lower_convert(c, limb, dtype), -bits);
        first_limb = first_limb ? first_limb : limb;
        sum = sum ? ir_binary(ir, OP_add, sum, part) : part;
        rest = with_float(ir, OP_ldexp, ir_binary(ir, OP_subtract, rest, whole), limb_bits);
    }
    sum = ir_binary(ir, OP_ldexp, sum,
                    with_float(ir, OP_subtract, lower_convert(c, top, dtype), limb_bits));
    sum = choose(ir, with_integer(ir, OP_equal, top, NOT_FINITE),
                 sum_of_infinities(ir, first_limb, base), sum);
    return choose(ir, with_integer(ir, OP_equal, top, UNTOUCHED), base,
                  ir_binary(ir, OP_add, base, sum));
}

struct value *lower_add_at(struct compiler *c, const struct lowering *node) {
    struct ir *ir = &c->ir;
    const gpuc_type *type = &node->outcome.type;
    const gpuc_shape *shape = &node->outcome.positions;
    if (shape_size(shape) == 0)
        return node->operands[0].value;
    struct layout array = layout_contiguous(&type->shape);
    struct places places = places_in(&array, node->outcome.axis, positions_of(c, node, shape),
                                     shape, node->attributes[1] ? NO_CHECK : add_check(c, node));
    enum dtype_kind kind = dtypes[type->dtype].kind;
    bool is_narrow = scatters_in_order(c->target) && dtypes[type->dtype].size <= 4;
    gpuc_dtype working = kind >= KIND_FLOAT ? working_dtype(OP_add, type->dtype)
                         : is_narrow        ? GPUC_INT32
                                            : GPUC_INT64;
    struct value *base = lower_convert(c, node->operands[0].value, working);
    struct value *terms =
        lower_convert(c, broadcast(c, node->operands[2], type->dtype, shape), working);
    int64_t count = shape->dims[node->outcome.axis];
    if (kind < KIND_FLOAT)
        return scatter(c, OP_add, base, &places, terms);
    if (kind == KIND_FLOAT)
        return add_floats(c, base, &places, terms, count);
    struct value *real =
        add_floats(c, ir_unary(ir, OP_real, base), &places, ir_unary(ir, OP_real, terms), count);
    struct value *imag =
        add_floats(c, ir_unary(ir, OP_imag, base), &places, ir_unary(ir, OP_imag, terms), count);
    return ir_binary(ir, OP_make_complex, real, imag);
}
