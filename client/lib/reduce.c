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
    TRY_BUILD(g, ops[op].name, graph_peek(g, x, &type));
    TRY_BUILD(g, ops[op].name, axes_resolve(&type->shape, axes, &set));
    gpuc_node reduced = reduce_set(g, op, x, set);
    if (!keepdims)
        return reduced;
    gpuc_shape outline = outline_of(g, x);
    return restore_axes(g, reduced, &outline, set);
}

#define GPUC_REDUCTION(number, name, ...)                                                          \
    gpuc_node gpuc_##name(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims) {             \
        return reduce(g, OP_##name, x, &axes, keepdims);                                           \
    }
#include "proto/gpuc_ops.def"

static gpuc_node total_as(gpuc_graph *g, enum op op, gpuc_node x, const gpuc_axes *axes,
                          gpuc_dtype dtype, bool keepdims) {
    /* Integers are widened for the total, whose low bits are those of a narrow one. */
    return gpuc_astype(g, reduce(g, op, gpuc_astype(g, x, dtype), axes, keepdims), dtype);
}

gpuc_node gpuc_sum_as(gpuc_graph *g, gpuc_node x, gpuc_axes axes, gpuc_dtype dtype, bool keepdims) {
    return total_as(g, OP_sum, x, &axes, dtype, keepdims);
}

gpuc_node gpuc_prod_as(gpuc_graph *g, gpuc_node x, gpuc_axes axes, gpuc_dtype dtype,
                       bool keepdims) {
    return total_as(g, OP_prod, x, &axes, dtype, keepdims);
}

gpuc_node gpuc_count_nonzero(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims) {
    return gpuc_sum(g, gpuc_astype(g, x, GPUC_BOOL), axes, keepdims);
}
