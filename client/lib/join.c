/* Joining, splitting and repeating. */
#include "client/lib/gather.h"
#include "client/lib/number.h"
#include "client/lib/view.h"

#include <inttypes.h>

/* Joins the arrays along `axis`, each flattened for GPUC_NONE or else given that axis. */
static gpuc_node concat_reshaped(gpuc_graph *g, const gpuc_node *arrays, size_t count,
                                 int64_t axis) {
    AUTO(free) gpuc_node *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return graph_fail(g, "concat", FAIL_NO_MEMORY());
    for (size_t i = 0; i < count; i++)
        parts[i] = axis == GPUC_NONE ? gpuc_ravel(g, arrays[i])
                                     : gpuc_expand_dims(g, arrays[i], GPUC_AXES(axis));
    return graph_add_concat(g, parts, count, axis == GPUC_NONE ? 0 : axis);
}

gpuc_node gpuc_concat(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis) {
    return axis == GPUC_NONE ? concat_reshaped(g, arrays, count, axis)
                             : graph_add_concat(g, arrays, count, axis);
}

static gpuc_status check_stackable(const gpuc_graph *g, const gpuc_node *arrays, size_t count,
                                   int64_t axis) {
    if (axis == GPUC_NONE)
        return FAIL(GPUC_INVALID, "the new axis must be named");
    for (size_t i = 0; i < count; i++) {
        const gpuc_type *type;
        TRY(graph_type(g, arrays[i], &type));
        const gpuc_shape *first = &g->nodes[arrays[0].id].type->shape;
        if (!shape_equal(&type->shape, first))
            return FAIL(GPUC_INVALID, "array %zu has shape %s, but array 0 has shape %s", i,
                        shape_text(&type->shape).text, shape_text(first).text);
    }
    return GPUC_OK;
}

gpuc_node gpuc_stack(gpuc_graph *g, const gpuc_node *arrays, size_t count, int64_t axis) {
    TRY_BUILD(g, "stack", check_stackable(g, arrays, count, axis));
    return concat_reshaped(g, arrays, count, axis);
}
