/* Running totals along an axis, and the differences that undo them. */
#include "client/lib/view.h"

static gpuc_node cumulative(gpuc_graph *g, enum op op, gpuc_node x, int64_t axis,
                            bool include_initial) {
    struct node_spec spec = {.op = op, .operands = {x}, .attributes = &axis, .attribute_count = 1};
    gpuc_node totals = graph_add(g, &spec);
    if (!include_initial)
        return totals;

    gpuc_type initial;
    int along;
    TRY_BUILD(g, ops[op].name, gpuc_node_type(g, totals, &initial));
    TRY_BUILD(g, ops[op].name, shape_axis(&initial.shape, axis, &along));
    initial.shape.dims[along] = 1;
    gpuc_node identity = gpuc_int(g, op == OP_cumulative_prod);
    gpuc_node parts[] = {gpuc_full(g, initial.shape, identity, initial.dtype), totals};
    return graph_add_concat(g, parts, COUNT_OF(parts), along);
}

gpuc_node gpuc_cumulative_sum(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial) {
    return cumulative(g, OP_cumulative_sum, x, axis, include_initial);
}

gpuc_node gpuc_cumulative_prod(gpuc_graph *g, gpuc_node x, int64_t axis, bool include_initial) {
    return cumulative(g, OP_cumulative_prod, x, axis, include_initial);
}
