/* The ops that combine elements: reductions and the matrix product. */
#include "client/lib/reduce.h"

gpuc_node reduce_set(gpuc_graph *g, enum op op, gpuc_node x, axis_set axes) {
    int64_t list[GPUC_MAX_RANK];
    struct node_spec spec = {.op = op, .operands = {x}, .attributes = list};
    for (int axis = 0; axis < GPUC_MAX_RANK; axis++)
        if (axis_is_in(axes, axis))
            list[spec.attribute_count++] = axis;
    return graph_add(g, &spec);
}

gpuc_node reduce(gpuc_graph *g, enum op op, gpuc_node x, const gpuc_axes *axes, bool keepdims) {
    const gpuc_type *type;
    axis_set set;
    TRY_BUILD(g, ops[op].name, graph_type(g, x, &type));
    TRY_BUILD(g, ops[op].name, axes_resolve(&type->shape, axes, &set));
    gpuc_node reduced = reduce_set(g, op, x, set);
    return keepdims ? restore_axes(g, reduced, &type->shape, set) : reduced;
}

#define GPUC_REDUCTION(number, name, ...)                                                          \
    gpuc_node gpuc_##name(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims) {             \
        return reduce(g, OP_##name, x, &axes, keepdims);                                           \
    }
#include "proto/gpuc_ops.def"

static bool inner_lengths_agree(const gpuc_shape *a, const gpuc_shape *b) {
    return a->rank > 0 && b->rank > 0 && a->dims[a->rank - 1] == b->dims[max64(b->rank - 2, 0)];
}

/* The wire multiplies only matrices, so a vector is given a second axis and the product loses it.
 * Operands that do not agree are left as they are, for the error to show the caller's shapes. */
gpuc_node gpuc_matmul(gpuc_graph *g, gpuc_node a, gpuc_node b) {
    const gpuc_type *left, *right;
    TRY_BUILD(g, "matmul", graph_type(g, a, &left));
    TRY_BUILD(g, "matmul", graph_type(g, b, &right));
    bool agree = inner_lengths_agree(&left->shape, &right->shape);
    gpuc_axes lent = {0};
    if (agree && left->shape.rank == 1) {
        a = gpuc_expand_dims(g, a, GPUC_AXES(0));
        lent.axes[lent.count++] = -2;
    }
    if (agree && right->shape.rank == 1) {
        b = gpuc_expand_dims(g, b, GPUC_AXES(1));
        lent.axes[lent.count++] = -1;
    }
    gpuc_node product = graph_add(g, &(struct node_spec){.op = OP_matmul, .operands = {a, b}});
    return lent.count > 0 ? gpuc_squeeze(g, product, lent) : product;
}
