/* From the client's operations to the compiler's values. Promotion, broadcasting, the half types
 * and the composite reductions end here. */
#include "daemon/compiler/passes.h"

#include <assert.h>

struct along along_axis(const gpuc_shape *shape, int axis) {
    struct along along = {1, shape->dims[axis], 1};
    for (int other = 0; other < shape->rank; other++)
        if (other != axis)
            *(other < axis ? &along.before : &along.after) *= shape->dims[other];
    return along;
}

struct layout along_range(struct along along, int64_t first, int64_t count) {
    return (struct layout){{3, {along.before, count, along.after}},
                           {along.length * along.after, along.after, 1},
                           first * along.after};
}

struct value *lower_convert(struct compiler *c, struct value *a, gpuc_dtype to) {
    gpuc_dtype from = a->is.dtype, part = dtypes[to].part;
    if (from == to)
        return a;
    if (dtype_is_half(from))
        return lower_convert(c, ir_cast(&c->ir, a, GPUC_FLOAT32), to);
    if (to == GPUC_BOOL)
        return ir_binary(&c->ir, OP_not_equal, a, ir_integer_like(&c->ir, a, 0));

    bool from_complex = dtypes[from].kind == KIND_COMPLEX;
    if (dtypes[to].kind == KIND_COMPLEX) {
        struct value *real = lower_convert(c, a, part);
        struct value *imag = from_complex ? lower_convert(c, ir_unary(&c->ir, OP_imag, a), part)
                                          : ir_integer_like(&c->ir, real, 0);
        return ir_binary(&c->ir, OP_make_complex, real, imag);
    }
    if (from_complex)
        return lower_convert(c, ir_unary(&c->ir, OP_real, a), to);

    if (dtype_is_half(to) && dtypes[from].kind != KIND_FLOAT) {
        /* What float32 would round overflows float16 anyway, but not bfloat16. */
        bool exact = to == GPUC_FLOAT16 || dtype_holds(GPUC_FLOAT32, from);
        a = ir_cast(&c->ir, a, exact || !c->target->has_float64 ? GPUC_FLOAT32 : GPUC_FLOAT64);
    }
    return ir_cast(&c->ir, a, to);
}

gpuc_dtype working_dtype(enum op op, gpuc_dtype dtype) {
    return op_is_defined_for(op, dtype) ? dtype : GPUC_FLOAT32;
}

/* A type that holds any sum of `count` small integers, with more lanes to a vector than `wide`. */
static gpuc_dtype narrowest_for_sum(gpuc_dtype given, gpuc_dtype wide, int64_t count) {
    if (dtypes[wide].kind >= KIND_FLOAT || dtypes[wide].size < 8 || dtypes[given].size > 2)
        return wide;
    int64_t largest = given == GPUC_BOOL ? 1 : (int64_t)1 << 8 * dtypes[given].size;
    return count <= INT16_MAX / largest   ? GPUC_INT16
           : count <= INT32_MAX / largest ? GPUC_INT32
                                          : wide;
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

    if (op == OP_argmax || op == OP_argmin)
        return lower_arg_extreme(c, op, dtype, a, outcome);
    if (op == OP_sum && c->target->dialect == DIALECT_NONE)
        dtype = narrowest_for_sum(a->is.dtype, dtype, outcome->reduced);
    a = ir_view(&c->ir, lower_convert(c, a, dtype), &outcome->layout);
    return ir_reduce(&c->ir, folds[op], a, outcome->reduced);
}

struct value *lower_operand(struct compiler *c, const struct lowering *node, size_t position,
                            struct value *a) {
    gpuc_dtype dtype = node->outcome.operand_dtype;
    if (node->op == OP_astype)
        return a;
    if (position == 0 && ops[node->op].result == RESULT_CHOICE)
        return lower_convert(c, a, GPUC_BOOL);
    return lower_convert(c, lower_convert(c, a, dtype), working_dtype(node->op, dtype));
}

struct value *lower_apply(struct compiler *c, const struct lowering *node,
                          struct value *const *values) {
    /* NVIDIA's assembler forgets to wrap a negated int16 that is then widened. It cannot see that
     * this zero is one. */
    if (node->op == OP_negative && node->outcome.operand_dtype == GPUC_INT16)
        return ir_binary(&c->ir, OP_subtract, ir_integer_like(&c->ir, values[0], 0), values[0]);
    return node->op == OP_astype ? values[0]
                                 : ir_apply(&c->ir, node->op, values[0], values[1], values[2]);
}

static struct value *lower_elementwise(struct compiler *c, const struct lowering *node) {
    struct value *values[OP_MAX_ARITY] = {0};
    for (size_t i = 0; i < node->operand_count; i++) {
        struct layout broadcast =
            layout_broadcast(node->operands[i].shape, &node->outcome.type.shape);
        values[i] = ir_view(&c->ir, lower_operand(c, node, i, node->operands[i].value), &broadcast);
    }
    return lower_by_parts(c, node, values) ?: lower_apply(c, node, values);
}

static struct value *lower_operation(struct compiler *c, const struct lowering *node) {
    const struct op_outcome *outcome = &node->outcome;
    const struct operand *a = &node->operands[0], *b = &node->operands[1];
    if (shape_size(&outcome->type.shape) == 0)
        return ir_repeat(&c->ir, ir_constant(&c->ir, outcome->type.dtype, 0), 0);
    if (is_pointwise(node->op))
        return lower_elementwise(c, node);
    if (ops[node->op].kind == OP_REDUCTION)
        return lower_reduction(c, node->op, a->value, outcome);

    switch (node->op) {
    case OP_iota:
        return ir_iota(&c->ir, outcome->type.shape.dims[0]);
    case OP_matmul:
        return lower_matmul(c, lower_convert(c, a->value, outcome->operand_dtype), a->shape,
                            lower_convert(c, b->value, outcome->operand_dtype), b->shape,
                            &outcome->type.shape);
    case OP_concat:
        return lower_concat(c, node);
    case OP_take_along_axis:
    case OP_take_or_fill:
        return lower_take(c, node);
    case OP_put_along_axis:
        return lower_put(c, node);
    case OP_add_along_axis:
        return lower_add_at(c, node);
    case OP_flatnonzero:
        return lower_nonzero(c, node);
    case OP_cumulative_sum:
    case OP_cumulative_prod:
        return lower_cumulative(c, node);
    case OP_argsort:
    case OP_sort:
        return lower_sort(c, node);
    default:
        return lower_view(c, a->value, &outcome->layout);
    }
}

void lower_graph(struct compiler *c) {
    const Gpuc__Graph *wire = c->graph->wire;
    struct value **values = ARENA_NEW(&c->scratch, struct value *, wire->n_nodes);
    find_prospects(c);
    int inputs = 0, scalars = 0;
    for (uint32_t position = 0; position < wire->n_nodes; position++) {
        const Gpuc__Node *message = wire->nodes[position];
        struct lowering node = {position, message->op, message->attributes,
                                ARENA_NEW(&c->scratch, struct operand, message->n_operands + 1),
                                .operand_count = message->n_operands};
        UNUSED gpuc_status status = graph_infer(c->graph, position, &node.outcome);
        assert(status == GPUC_OK);
        for (size_t i = 0; i < node.operand_count; i++)
            node.operands[i] = (struct operand){values[message->operands[i]],
                                                &c->graph->types[message->operands[i]].shape};

        const gpuc_type *type = &node.outcome.type;
        if (node.op == OP_input)
            values[position] = ir_input(&c->ir, inputs++, type);
        else if (node.op == OP_scalar)
            values[position] = ir_scalar(&c->ir, scalars++, type->dtype);
        else
            values[position] = lower_convert(c, lower_operation(c, &node), type->dtype);
        for (size_t i = 0; i < node.operand_count; i++)
            if (values[position] == node.operands[i].value) /* as after a reshape */
                c->prospects[position].is_private &= c->prospects[message->operands[i]].is_private;
    }

    c->outputs = ARENA_NEW(&c->scratch, struct value *, wire->n_outputs);
    for (size_t output = 0; output < wire->n_outputs; output++)
        c->outputs[output] = values[wire->outputs[output]];
}
