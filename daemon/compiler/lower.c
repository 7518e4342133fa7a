/* From the client's operations to the compiler's values. Promotion, broadcasting, the half types
 * and the composite reductions end here. */
#include "daemon/compiler/passes.h"

#include <assert.h>

static struct value *constant_like(struct compiler *c, const struct value *like, uint64_t bits) {
    return ir_repeat(&c->ir, ir_constant(&c->ir, like->is.dtype, bits), like->is.size);
}

static struct value *unary(struct compiler *c, enum op op, struct value *a) {
    return ir_apply(&c->ir, op, a, NULL, NULL);
}

static struct value *binary(struct compiler *c, enum op op, struct value *a, struct value *b) {
    return ir_apply(&c->ir, op, a, b, NULL);
}

struct value *lower_convert(struct compiler *c, struct value *a, gpuc_dtype to) {
    gpuc_dtype from = a->is.dtype, part = dtypes[to].part;
    if (from == to)
        return a;
    if (dtype_is_half(from))
        return lower_convert(c, ir_cast(&c->ir, a, GPUC_FLOAT32), to);
    if (to == GPUC_BOOL)
        return binary(c, OP_not_equal, a, constant_like(c, a, 0));

    bool from_complex = dtypes[from].kind == KIND_COMPLEX;
    if (dtypes[to].kind == KIND_COMPLEX) {
        struct value *real = lower_convert(c, a, part);
        struct value *imag =
            from_complex ? lower_convert(c, unary(c, OP_imag, a), part) : constant_like(c, real, 0);
        return binary(c, OP_make_complex, real, imag);
    }
    if (from_complex)
        return lower_convert(c, unary(c, OP_real, a), to);

    if (dtype_is_half(to) && dtypes[from].kind != KIND_FLOAT) {
        /* What float32 would round overflows float16 anyway, but not bfloat16. */
        bool exact = to == GPUC_FLOAT16 || dtype_holds(GPUC_FLOAT32, from);
        a = ir_cast(&c->ir, a, exact || !c->target->has_float64 ? GPUC_FLOAT32 : GPUC_FLOAT64);
    }
    return ir_cast(&c->ir, a, to);
}

/* The type in which `op` is computed. */
static gpuc_dtype working_dtype(enum op op, gpuc_dtype dtype) {
    return op_is_defined_for(op, dtype) ? dtype : GPUC_FLOAT32;
}

/* The position of the first largest of each run. */
static struct value *arg_maximum(struct compiler *c, struct value *a, int64_t reduced) {
    struct ir *ir = &c->ir;
    struct layout along_runs = {{2, {a->is.size / reduced, reduced}}, {0, 1}, 0};
    struct layout across_runs = {along_runs.shape, {1, 0}, 0};
    struct value *position = ir_view(ir, ir_iota(ir, reduced), &along_runs);
    struct value *key = unary(c, OP_order_key, a);

    if (dtypes[a->is.dtype].size <= 4 && reduced <= UINT32_MAX) {
        /* One pass: the key above, and the position counted backwards below. */
        struct value *below = binary(c, OP_subtract, constant_like(c, key, UINT32_MAX),
                                     lower_convert(c, position, GPUC_UINT64));
        struct value *above = binary(c, OP_bitwise_left_shift, key, constant_like(c, key, 32));
        struct value *best =
            ir_reduce(ir, OP_maximum, binary(c, OP_bitwise_or, above, below), reduced);
        return lower_convert(c, unary(c, OP_bitwise_invert, lower_convert(c, best, GPUC_UINT32)),
                             GPUC_INT64);
    }
    struct value *best = ir_view(ir, ir_reduce(ir, OP_maximum, key, reduced), &across_runs);
    struct value *candidates = ir_apply(ir, OP_where, binary(c, OP_equal, key, best), position,
                                        constant_like(c, position, INT64_MAX));
    return ir_reduce(ir, OP_minimum, candidates, reduced);
}

static struct value *lower_reduction(struct compiler *c, enum op op, struct value *a,
                                     const struct op_outcome *outcome) {
    static const enum op folds[] = {
        [OP_sum] = OP_add,     [OP_prod] = OP_multiply, [OP_max] = OP_maximum,
        [OP_min] = OP_minimum, [OP_any] = OP_maximum,   [OP_all] = OP_minimum,
    };
    gpuc_dtype dtype = working_dtype(op, outcome->operand_dtype);
    if (outcome->reduced == 0)
        return ir_repeat(&c->ir, ir_identity(&c->ir, folds[op], dtype),
                         shape_size(&outcome->type.shape));

    a = lower_convert(c, a, dtype);
    if (op == OP_argmin) /* Reverse the order, but leave NaN on top. */
        a = unary(c, dtypes[dtype].kind == KIND_FLOAT ? OP_negative : OP_bitwise_invert, a);
    a = ir_view(&c->ir, a, &outcome->layout);
    if (op == OP_argmax || op == OP_argmin)
        return arg_maximum(c, a, outcome->reduced);
    return ir_reduce(&c->ir, folds[op], a, outcome->reduced);
}

struct operand {
    struct value *value;
    const gpuc_shape *shape;
};

static struct value *lower_elementwise(struct compiler *c, enum op op,
                                       const struct operand *operands,
                                       const struct op_outcome *outcome) {
    struct value *values[OP_MAX_ARITY] = {0};
    for (int i = 0; i < ops[op].arity; i++) {
        struct value *value = operands[i].value;
        if (i == 0 && ops[op].result == RESULT_CHOICE)
            value = lower_convert(c, value, GPUC_BOOL);
        else
            value = lower_convert(c, lower_convert(c, value, outcome->operand_dtype),
                                  working_dtype(op, outcome->operand_dtype));
        struct layout broadcast = layout_broadcast(operands[i].shape, &outcome->type.shape);
        values[i] = ir_view(&c->ir, value, &broadcast);
    }
    return ir_apply(&c->ir, op, values[0], values[1], values[2]);
}

/* The result may still be in its working type. */
static struct value *lower_operation(struct compiler *c, enum op op, const struct operand *operands,
                                     const struct op_outcome *outcome) {
    if (op == OP_iota && outcome->type.shape.dims[0] > 0)
        return ir_iota(&c->ir, outcome->type.shape.dims[0]);
    struct value *a = operands[0].value;
    if (shape_size(&outcome->type.shape) == 0)
        return ir_repeat(&c->ir, ir_constant(&c->ir, outcome->type.dtype, 0), 0);
    if (ops[op].kind == OP_ELEMENTWISE)
        return lower_elementwise(c, op, operands, outcome);
    if (ops[op].kind == OP_REDUCTION)
        return lower_reduction(c, op, a, outcome);

    switch (op) {
    case OP_astype:
        return a;
    case OP_matmul:
        return lower_matmul(c, lower_convert(c, a, outcome->operand_dtype), operands[0].shape,
                            lower_convert(c, operands[1].value, outcome->operand_dtype),
                            operands[1].shape, &outcome->type.shape);
    default:
        return ir_view(&c->ir, a, &outcome->layout);
    }
}

void lower_graph(struct compiler *c) {
    const Gpuc__Graph *wire = c->graph->wire;
    struct value **values = ARENA_NEW(&c->scratch, struct value *, wire->n_nodes);
    int inputs = 0, scalars = 0;
    for (size_t position = 0; position < wire->n_nodes; position++) {
        const Gpuc__Node *node = wire->nodes[position];
        struct op_outcome outcome;
        UNUSED gpuc_status status = graph_infer(c->graph, position, &outcome);
        assert(status == GPUC_OK);
        struct operand operands[OP_MAX_ARITY] = {0};
        for (size_t i = 0; i < node->n_operands; i++)
            operands[i] = (struct operand){values[node->operands[i]],
                                           &c->graph->types[node->operands[i]].shape};

        if (node->op == OP_input)
            values[position] = ir_input(&c->ir, inputs++, &outcome.type);
        else if (node->op == OP_scalar)
            values[position] = ir_scalar(&c->ir, scalars++, outcome.type.dtype);
        else
            values[position] = lower_convert(c, lower_operation(c, node->op, operands, &outcome),
                                             outcome.type.dtype);
    }

    c->outputs = ARENA_NEW(&c->scratch, struct value *, wire->n_outputs);
    for (size_t output = 0; output < wire->n_outputs; output++)
        c->outputs[output] = values[wire->outputs[output]];
}
