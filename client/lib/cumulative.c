/* Running totals along an axis, and the differences that undo them. */
#include "client/lib/along.h"
#include "client/lib/elementwise.h"
#include "proto/wire.h"

/* One value as an array that can be joined to one of this type along an axis. */
static gpuc_node layer_of(gpuc_graph *g, gpuc_node value, gpuc_type type, int axis) {
    type.shape.dims[axis] = 1;
    return gpuc_full(g, type.shape, value, type.dtype);
}

static gpuc_node cumulative(gpuc_graph *g, enum op op, gpuc_node x, int64_t axis,
                            bool include_initial) {
    struct node_spec spec = {.op = op, .operands = {x}, .attributes = &axis, .attribute_count = 1};
    gpuc_node totals = graph_add(g, &spec);
    if (!include_initial)
        return totals;

    gpuc_type type;
    int along;
    TRY_BUILD(g, ops[op].name, gpuc_node_outline(g, totals, &type));
    TRY_BUILD(g, ops[op].name, shape_axis(&type.shape, axis, &along));
    gpuc_node identity = gpuc_int(g, op == OP_cumulative_prod);
    gpuc_node parts[] = {layer_of(g, identity, type, along), totals};
    return graph_add_concat(g, parts, COUNT_OF(parts), along);
}

gpuc_node gpuc_cumulative_sum(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial) {
    return cumulative(g, OP_cumulative_sum, x, axis, include_initial);
}

gpuc_node gpuc_cumulative_prod(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial) {
    return cumulative(g, OP_cumulative_prod, x, axis, include_initial);
}

gpuc_node gpuc_cumulative_sum_as(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_dtype dtype,
                                 bool include_initial) {
    x = gpuc_astype(g, x, dtype);
    return gpuc_astype(g, gpuc_cumulative_sum(g, x, axis, include_initial), dtype);
}

gpuc_node gpuc_cumulative_prod_as(gpuc_graph *g, gpuc_node x, int64_t axis, gpuc_dtype dtype,
                                  bool include_initial) {
    x = gpuc_astype(g, x, dtype);
    return gpuc_astype(g, gpuc_cumulative_prod(g, x, axis, include_initial), dtype);
}

/* `type` comes as that of `x`, and leaves as that of the result. */
static gpuc_status join_ends(gpuc_graph *g, gpuc_node *x, gpuc_type *type, int axis,
                             gpuc_node prepend, gpuc_node append) {
    const gpuc_node given[] = {prepend, *x, append};
    gpuc_node parts[COUNT_OF(given)];
    size_t count = 0;
    type->dtype = common_dtype(g, given, COUNT_OF(given));
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        const gpuc_type *part;
        if (!is_given(given[i]))
            continue;
        TRY(graph_peek(g, given[i], &part));
        parts[count++] = part->shape.rank > 0 ? given[i] : layer_of(g, given[i], *type, axis);
    }
    if (count > 1)
        *x = graph_add_concat(g, parts, count, axis);
    return gpuc_node_outline(g, *x, type);
}

gpuc_node gpuc_diff(gpuc_graph *g, gpuc_node x, int64_t axis, int64_t order, gpuc_node prepend,
                    gpuc_node append) {
    gpuc_type type;
    int along;
    TRY_BUILD(g, "diff", gpuc_node_outline(g, x, &type));
    TRY_BUILD(g, "diff", shape_axis(&g->nodes[x.id].type->shape, axis, &along));
    if (order < 0)
        return graph_fail(g, "diff", FAIL(GPUC_INVALID, "the order is negative"));
    TRY_BUILD(g, "diff", join_ends(g, &x, &type, along, prepend, append));
    int64_t length = type.shape.dims[along];
    if (order > length_now(g, length) + 1 && order > length_pinned(g, length))
        return slice_along(g, x, along, 0, 0);
    TRY_BUILD(g, "diff", wire_check_count(3 * (size_t)order, "a job", "nodes"));

    enum op difference = type.dtype == GPUC_BOOL ? OP_not_equal : OP_subtract;
    for (int64_t i = 0; i < order && graph_is_sound(g); i++) {
        gpuc_node later = slice_along(g, x, along, 1, GPUC_NONE);
        gpuc_node earlier = slice_along(g, x, along, 0, -1);
        x = elementwise(g, difference, (gpuc_node[OP_MAX_ARITY]){later, earlier});
    }
    return x;
}
