#include "daemon/compiler/ir.h"

#include "proto/domain.h"

#include <math.h>
#include <string.h>

/* A view of one element could fold a whole chain of views, and many such take quadratic time. */
#define MOST_FOLDS 8

void ir_done(struct ir *ir) {
    table_clear(&ir->distinct);
    table_clear(&ir->interned);
}

static void remember(struct ir *ir, struct table *table, struct table_entry *entry, const void *key,
                     size_t size) {
    if (table_add(table, entry, key, size) != GPUC_OK)
        longjmp(*ir->arena->on_failure, 1);
}

static struct value *define(struct ir *ir, struct definition is) {
    struct value *value = TABLE_OWNER(table_find(&ir->distinct, &is, sizeof is), struct value);
    if (value)
        return value;
    value = ARENA_NEW(ir->arena, struct value, 1);
    *value = (struct value){.is = is, .id = ir->count};
    *ARENA_APPEND(ir->arena, ir->values, ir->count) = value;
    remember(ir, &ir->distinct, &value->entry, &value->is, sizeof is);
    return value;
}

/* The one copy of these bytes, so that definitions can compare them by address. */
static const void *intern(struct ir *ir, const void *bytes, size_t size) {
    struct table_entry *entry = table_find(&ir->interned, bytes, size);
    if (!entry) {
        entry = arena_alloc(ir->arena, 1, sizeof *entry + size);
        remember(ir, &ir->interned, entry, memcpy(entry + 1, bytes, size), size);
    }
    return entry + 1;
}

static const struct layout *intern_layout(struct ir *ir, const struct layout *layout) {
    struct layout simple = layout_simplify(layout), key;
    memset(&key, 0, sizeof key); /* its padding too */
    key.shape.rank = simple.shape.rank;
    key.offset = simple.offset;
    memcpy(key.shape.dims, simple.shape.dims, sizeof key.shape.dims);
    memcpy(key.strides, simple.strides, sizeof key.strides);
    return intern(ir, &key, sizeof key);
}

struct value *ir_input(struct ir *ir, int position, const gpuc_type *type) {
    return define(ir, (struct definition){VALUE_INPUT, type->dtype, .position = position,
                                          .size = shape_size(&type->shape)});
}

struct value *ir_scalar(struct ir *ir, int position, gpuc_dtype dtype) {
    return define(ir, (struct definition){VALUE_SCALAR, dtype, .position = position, .size = 1});
}

struct value *ir_constant(struct ir *ir, gpuc_dtype dtype, uint64_t bits) {
    return define(
        ir, (struct definition){VALUE_SCALAR, dtype, .position = -1, .size = 1, .constant = bits});
}

struct value *ir_iota(struct ir *ir, int64_t size) {
    return define(ir, (struct definition){VALUE_IOTA, GPUC_INT64, .size = size});
}

struct value *ir_view(struct ir *ir, struct value *source, const struct layout *layout) {
    int64_t size = shape_size(&layout->shape);
    if (size == 0)
        return define(ir, (struct definition){VALUE_SCALAR, source->is.dtype, .position = -1});

    struct layout simple = layout_simplify(layout), folded;
    for (int folds = 0; folds < MOST_FOLDS && source->is.kind == VALUE_VIEW; folds++) {
        if (!layout_compose(&simple, source->is.layout, &folded))
            break;
        simple = folded;
        source = source->is.operands[0];
    }
    bool in_order = simple.shape.rank == 0 || (simple.shape.rank == 1 && simple.strides[0] == 1);
    if (in_order && size == source->is.size)
        return source;

    return define(ir,
                  (struct definition){VALUE_VIEW, source->is.dtype, .size = size,
                                      .operands = {source}, .layout = intern_layout(ir, &simple)});
}

struct value *ir_repeat(struct ir *ir, struct value *element, int64_t size) {
    return ir_view(ir, element, &(struct layout){.shape = {1, {size}}});
}

struct value *ir_cast(struct ir *ir, struct value *a, gpuc_dtype dtype) {
    return define(ir, (struct definition){VALUE_CAST, dtype, .size = a->is.size, .operands = {a}});
}

struct value *ir_apply(struct ir *ir, enum op op, struct value *a, struct value *b,
                       struct value *c) {
    const struct value *last = c ? c : b ? b : a;
    return define(ir, (struct definition){VALUE_APPLY, op_result_dtype(op, last->is.dtype), op,
                                          .size = a->is.size, .operands = {a, b, c}});
}

static uint64_t float_bits(gpuc_dtype dtype, double number) {
    uint64_t bits = 0;
    if (dtypes[dtype].part == GPUC_FLOAT32)
        memcpy(&bits, &(float){(float)number}, sizeof(float));
    else
        memcpy(&bits, &number, sizeof number);
    return bits;
}

struct value *ir_integer_like(struct ir *ir, const struct value *like, int64_t number) {
    return ir_repeat(ir, ir_constant(ir, like->is.dtype, (uint64_t)number), like->is.size);
}

struct value *ir_float_like(struct ir *ir, const struct value *like, double number) {
    return ir_integer_like(ir, like, (int64_t)float_bits(like->is.dtype, number));
}

struct value *ir_identity(struct ir *ir, enum op op, gpuc_dtype dtype) {
    enum dtype_kind kind = dtypes[dtype].kind;
    if (kind >= KIND_FLOAT) {
        double number = op == OP_maximum   ? -INFINITY
                        : op == OP_minimum ? INFINITY
                        : op == OP_add     ? 0.0
                                           : 1.0;
        return ir_constant(ir, dtype, float_bits(dtype, number));
    }
    uint64_t highest = UINT64_MAX >> (64 - dtypes[dtype].digits);
    uint64_t lowest = kind == KIND_SIGNED ? highest + 1 : 0;
    return ir_constant(ir, dtype,
                       op == OP_maximum   ? lowest
                       : op == OP_minimum ? highest
                                          : op != OP_add);
}

struct value *ir_reduce(struct ir *ir, enum op op, struct value *a, int64_t reduced) {
    if (reduced == 1)
        return a;
    return define(ir, (struct definition){
                          VALUE_REDUCE, a->is.dtype, op, .size = a->is.size / reduced,
                          .operands = {a, ir_identity(ir, op, a->is.dtype)}, .length = reduced});
}

struct value *ir_matmul(struct ir *ir, const struct matmul_calls *calls, struct value *a,
                        struct value *b) {
    int64_t size = calls->count * calls->first.batch * calls->first.m * calls->first.n;
    return define(ir,
                  (struct definition){VALUE_MATMUL, a->is.dtype, .size = size, .operands = {a, b},
                                      .calls = intern(ir, calls, sizeof *calls)});
}

struct value *ir_skinny(struct ir *ir, const struct skinny *product, struct value *matrix,
                        struct value *vectors) {
    return define(ir, (struct definition){VALUE_SKINNY, matrix->is.dtype,
                                          .size = product->matrix.count * product->vectors.count,
                                          .operands = {matrix, vectors},
                                          .skinny = intern(ir, product, sizeof *product)});
}

struct value *ir_band(struct ir *ir, const struct matmul *sizes, struct value *a, struct value *b) {
    struct matmul_calls calls = {*sizes, .count = 1};
    return define(
        ir, (struct definition){VALUE_BAND, a->is.dtype, .size = sizes->batch * sizes->m * sizes->n,
                                .operands = {a, b}, .calls = intern(ir, &calls, sizeof calls)});
}

struct value *ir_gather(struct ir *ir, struct value *source, const struct layout *layout,
                        struct lookup lookup, struct value *positions, struct value *fill) {
    return define(ir, (struct definition){VALUE_GATHER, source->is.dtype, .position = lookup.check,
                                          .size = positions->is.size,
                                          .operands = {source, positions, fill},
                                          .length = lookup.length, .stride = lookup.stride,
                                          .layout = intern_layout(ir, layout)});
}

struct value *ir_write(struct ir *ir, struct value *base, int64_t size, const struct layout *layout,
                       struct value *values) {
    return define(ir, (struct definition){VALUE_WRITE, values->is.dtype, .size = size,
                                          .operands = {values, base},
                                          .layout = intern_layout(ir, layout)});
}

struct value *ir_join(struct ir *ir, struct value *earlier, int64_t size,
                      const struct layout *layout, struct value *part) {
    return define(ir, (struct definition){VALUE_WRITE, part->is.dtype, OP_concat, .size = size,
                                          .operands = {part, earlier},
                                          .layout = intern_layout(ir, layout)});
}

struct value *ir_scatter(struct ir *ir, enum op op, struct value *base, const struct layout *layout,
                         struct lookup lookup, struct value *positions, struct value *values) {
    return define(ir, (struct definition){VALUE_WRITE, base->is.dtype, op, lookup.check,
                                          base->is.size, .operands = {values, base, positions},
                                          .length = lookup.length, .stride = lookup.stride,
                                          .layout = intern_layout(ir, layout)});
}

struct value *ir_scan(struct ir *ir, enum op op, struct value *a, int64_t length, int64_t stride,
                      struct value *before) {
    if (length == 1)
        return before ? ir_binary(ir, op, before, a) : a;
    return define(ir, (struct definition){VALUE_SCAN, a->is.dtype, op, .size = a->is.size,
                                          .operands = {a, ir_identity(ir, op, a->is.dtype), before},
                                          .length = length, .stride = stride});
}

struct value *ir_sort(struct ir *ir, const struct sort *sort, struct value *a) {
    return define(ir,
                  (struct definition){VALUE_SORT, sort->gives_positions ? GPUC_INT64 : a->is.dtype,
                                      .size = sort->rows * sort->count, .operands = {a},
                                      .sort = intern(ir, sort, sizeof *sort)});
}

struct value *ir_select(struct ir *ir, const struct selection *selection, struct value *a,
                        struct value *blocks) {
    return define(ir, (struct definition){VALUE_SELECT, GPUC_INT64,
                                          .size = a->is.size / selection->length * selection->count,
                                          .operands = {a, blocks},
                                          .selection = intern(ir, selection, sizeof *selection)});
}
