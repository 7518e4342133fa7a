#include "client/lib/parameter.h"

#include "client/lib/number.h"

#include <string.h>

gpuc_node gpuc_parameter(gpuc_graph *g, gpuc_dtype dtype, gpuc_shape shape) {
    static const struct source nothing;
    gpuc_type type = {dtype, shape};
    TRY_BUILD(g, "parameter", gpuc_type_bytes(&type, &(size_t){0}));
    gpuc_node x = graph_add_input(g, &type, &nothing);
    if (x.id)
        g->nodes[x.id].parameter = true;
    return x;
}

gpuc_node gpuc_number_parameter(gpuc_graph *g, gpuc_dtype dtype) {
    if (dtype != GPUC_BOOL && dtype != GPUC_INT64 && dtype != GPUC_FLOAT64 &&
        dtype != GPUC_COMPLEX128)
        return graph_fail(g, "parameter",
                          FAIL(GPUC_BAD_TYPE, "a number is a bool, int64, float64 or complex128"));
    gpuc_node x = gpuc_parameter(g, dtype, GPUC_NO_AXES);
    if (x.id)
        g->nodes[x.id].weak = true;
    return x;
}

/* Casts a known number of the same type, and makes the scalar that this leaves vary. */
static gpuc_node convert(gpuc_graph *g, gpuc_node parameter, gpuc_dtype dtype) {
    gpuc_dtype from = g->nodes[parameter.id].type->dtype;
    gpuc_node sample = graph_add_scalar(g, from, (union scalar){0}, true);
    gpuc_node converted = gpuc_astype(g, sample, dtype);
    TRY_BUILD(g, NULL, gpuc_graph_status(g));
    const struct node *node = &g->nodes[converted.id];
    gpuc_node scalar = node->op == OP_scalar ? converted : (gpuc_node){node->operands[0]};
    g->nodes[scalar.id].parameter = true;
    graph_add_variable(g, (struct variable){.node = scalar,
                                            .parameter = parameter,
                                            .dtype = scalar.id == sample.id ? from : dtype});
    return converted;
}

gpuc_status parameters_make_scalars(gpuc_graph *g) {
    for (uint32_t id = 1, end = g->next_id; id < end; id++) {
        const struct node *node = &g->nodes[id];
        gpuc_node operand = {node->op == OP_astype ? node->operands[0] : id};
        if (!node->stand_in && is_number_parameter(&g->nodes[operand.id])) {
            gpuc_node converted = convert(g, operand, node->type->dtype);
            g->nodes[id].stand_in = converted.id;
        }
    }
    return gpuc_graph_status(g);
}

gpuc_status parameter_convert(const gpuc_type *from, const void *number, gpuc_dtype dtype,
                              union scalar *value) {
    struct node node = {.type = from, .op = OP_scalar, .weak = true, .value = {{0}}};
    memcpy(&node.value, number, dtypes[from->dtype].size);
    TRY(number_check_fit(&node, dtype));
    *value = number_convert(&node, dtype);
    return GPUC_OK;
}
