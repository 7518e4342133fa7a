#include "client/lib/elementwise.h"

#include "client/lib/number.h"

static bool is_comparison(enum op op) {
    return ops[op].result == RESULT_BOOL && ops[op].arity == 2;
}

/* The operands before this one are conditions, which take no part in promotion. */
static int first_value(enum op op) {
    return ops[op].result == RESULT_CHOICE;
}

static gpuc_dtype dtype_of(const gpuc_graph *g, gpuc_node x) {
    return g->nodes[x.id].type->dtype;
}

gpuc_dtype common_dtype(const gpuc_graph *g, const gpuc_node *operands, size_t count) {
    gpuc_dtype arrays = GPUC_BOOL, weak = GPUC_BOOL;
    for (size_t i = 0; i < count; i++) {
        if (!g || !is_given(operands[i]) || operands[i].id >= g->next_id)
            continue;
        const struct node *operand = &g->nodes[operands[i].id];
        gpuc_dtype *promoted = operand->weak ? &weak : &arrays;
        *promoted = dtype_promote(*promoted, operand->type->dtype);
    }
    return number_promote(arrays, weak);
}

static gpuc_status operand_dtype(const gpuc_graph *g, const struct node_spec *spec,
                                 gpuc_dtype *dtype) {
    int first = first_value(spec->op);
    gpuc_dtype promoted =
        common_dtype(g, spec->operands + first, (size_t)(ops[spec->op].arity - first));
    return op_operand_dtype(spec->op, promoted, dtype);
}

static gpuc_node convert_weak(gpuc_graph *g, enum op op, gpuc_node x, gpuc_dtype dtype) {
    const struct node *node = &g->nodes[x.id];
    /* A comparison can widen the array instead, and so be exact for any int. */
    if (is_comparison(op) && is_integer(dtype) && !(is_number(node) && number_fits(node, dtype)))
        return x;
    TRY_BUILD(g, ops[op].name, number_check_fit(node, dtype));
    return node->type->dtype == dtype ? x : gpuc_astype(g, x, dtype);
}

static gpuc_node add_op(gpuc_graph *g, enum op op, gpuc_node a, gpuc_node b) {
    return graph_add(g, &(struct node_spec){.op = op, .operands = {a, b}});
}

/* Promotion would round both to float64. A negative value compares with any unsigned one as it does
 * with zero, and the others are unsigned already. */
static gpuc_node compare_with_uint64(gpuc_graph *g, const struct node_spec *spec, int signed_side) {
    gpuc_node value = spec->operands[signed_side];
    gpuc_node zero = gpuc_astype(g, gpuc_int(g, 0), dtype_of(g, value));
    struct node_spec if_negative = *spec, otherwise = *spec;
    if_negative.operands[!signed_side] = zero;
    otherwise.operands[signed_side] = gpuc_astype(g, value, GPUC_UINT64);

    struct node_spec choice = {.op = OP_where};
    choice.operands[2] = graph_add(g, &otherwise);
    choice.operands[1] = graph_add(g, &if_negative);
    choice.operands[0] = add_op(g, OP_less, value, zero);
    return graph_add(g, &choice);
}

static gpuc_node add_typed(gpuc_graph *g, const struct node_spec *spec) {
    if (graph_is_sound(g) && is_comparison(spec->op))
        for (int side = 0; side < 2; side++)
            if (dtypes[dtype_of(g, spec->operands[side])].kind == KIND_SIGNED &&
                dtype_of(g, spec->operands[!side]) == GPUC_UINT64)
                return compare_with_uint64(g, spec, side);
    return graph_add(g, spec);
}

static gpuc_node add_with_weak(gpuc_graph *g, struct node_spec *spec) {
    const char *name = ops[spec->op].name;
    gpuc_dtype dtype;
    TRY_BUILD(g, name, operand_dtype(g, spec, &dtype));

    /* The one value that changes a graph's structure. A power of 0.5 does not become a square root,
     * which differs at -0 and -inf. */
    if (spec->op == OP_pow && !spec->weak && number_equals(&g->nodes[spec->operands[1].id], 2))
        return add_op(g, OP_square, gpuc_astype(g, spec->operands[0], dtype), NO_NODE);

    for (int i = 0; i < ops[spec->op].arity && graph_is_sound(g); i++)
        if (g->nodes[spec->operands[i].id].weak)
            spec->operands[i] = convert_weak(g, spec->op, spec->operands[i],
                                             i < first_value(spec->op) ? GPUC_BOOL : dtype);
    return add_typed(g, spec);
}

gpuc_node elementwise(gpuc_graph *g, enum op op, const gpuc_node operands[OP_MAX_ARITY]) {
    struct node_spec spec = {.op = op};
    int weak_count = 0;
    for (int i = 0; i < ops[op].arity; i++) {
        TRY_BUILD(g, ops[op].name, graph_check(g, operands[i]));
        spec.operands[i] = operands[i];
        weak_count += g->nodes[operands[i].id].weak;
    }
    spec.weak = weak_count == ops[op].arity;
    return weak_count > 0 ? add_with_weak(g, &spec) : add_typed(g, &spec);
}

#define OPERAND_NAMES_1 a
#define OPERAND_NAMES_2 a, b
#define OPERAND_NAMES_3 a, b, c
#define GPUC_ELEMENTWISE(number, name, arity, ...)                                                 \
    gpuc_node gpuc_##name(gpuc_graph *g, GPUC_OPERANDS_##arity) {                                  \
        return elementwise(g, OP_##name, (gpuc_node[OP_MAX_ARITY]){OPERAND_NAMES_##arity});        \
    }
#include "proto/gpuc_ops.def"

/* An int beyond the type of `x` cannot be converted to it, but may be a bound that limits nothing.
 * `outward` is its sign if so. */
static gpuc_node limited(gpuc_graph *g, enum op op, gpuc_node x, gpuc_node bound, int outward) {
    if (!is_given(bound))
        return x;
    TRY_BUILD(g, "clip", graph_check(g, bound));
    const struct node *node = &g->nodes[bound.id];
    if (!number_fits(node, dtype_of(g, x)) && (node->value.integers[0] < 0) == (outward < 0))
        return x;
    return elementwise(g, op, (gpuc_node[OP_MAX_ARITY]){x, bound});
}

gpuc_node gpuc_clip(gpuc_graph *g, gpuc_node x, gpuc_node low, gpuc_node high) {
    TRY_BUILD(g, "clip", graph_check(g, x));
    return limited(g, OP_minimum, limited(g, OP_maximum, x, low, -1), high, +1);
}

/* Through log2, so that the result is exact where both are powers of two. */
gpuc_node gpuc_log_base(gpuc_graph *g, gpuc_node x, gpuc_node base) {
    gpuc_dtype dtype = inexact_dtype(common_dtype(g, (gpuc_node[]){x, base}, 2));
    gpuc_node of_x = gpuc_log2(g, gpuc_astype(g, x, working_dtype(dtype)));
    gpuc_node of_base = gpuc_log2(g, gpuc_astype(g, base, working_dtype(dtype)));
    return gpuc_astype(g, gpuc_divide(g, of_x, of_base), dtype);
}
