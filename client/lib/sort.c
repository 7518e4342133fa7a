/* Sorting, and searching what is sorted. */
#include "client/lib/view.h"

static gpuc_node take_along(gpuc_graph *g, gpuc_node x, gpuc_node positions, int64_t axis) {
    return graph_add(g, &(struct node_spec){.op = OP_take_along_axis,
                                            .operands = {x, positions},
                                            .attributes = &axis,
                                            .attribute_count = 1});
}

gpuc_node gpuc_argsort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending) {
    return graph_add(g, &(struct node_spec){.op = OP_argsort,
                                            .operands = {x},
                                            .attributes = (int64_t[]){axis, descending},
                                            .attribute_count = 2});
}

gpuc_node gpuc_sort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending) {
    return take_along(g, x, gpuc_argsort(g, x, axis, descending), axis);
}
