#include "client/lib/measure.h"

#include "client/lib/future.h"

#include <assert.h>
#include <string.h>

gpuc_status measure(gpuc_graph *g, gpuc_node sizes, int64_t *values, gpuc_node *kept,
                    size_t kept_count) {
    assert(kept_count <= MEASURE_MOST_KEPT);
    gpuc_output outputs[1 + MEASURE_MOST_KEPT] = {{sizes, GPUC_READ}};
    for (size_t i = 0; i < kept_count; i++)
        outputs[1 + i] = (gpuc_output){kept[i], GPUC_KEEP};

    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    gpuc_buffer *result;
    TRY(gpuc_submit(g, outputs, 1 + kept_count, NULL, &future));
    TRY(gpuc_future_buffer(future, 0, &result));
    memcpy(values, gpuc_buffer_data(result), gpuc_buffer_bytes(result));
    gpuc_buffer_free(result);

    for (size_t i = 0; i < kept_count; i++) {
        gpuc_tensor *tensor;
        TRY(gpuc_future_tensor(future, 1 + i, &tensor));
        kept[i] = gpuc_from_tensor(g, tensor);
        gpuc_tensor_free(tensor);
    }
    return gpuc_graph_status(g);
}

/* Each true element writes its position at its rank among them. The others write out of range. */
gpuc_node true_positions(gpuc_graph *g, gpuc_node mask, int64_t count) {
    const gpuc_type *type;
    TRY_BUILD(g, "nonzero", graph_type(g, mask, &type));
    gpuc_node rank = gpuc_subtract(g, gpuc_cumulative_sum(g, mask, 0, false), gpuc_int(g, 1));
    gpuc_node slot = gpuc_where(g, mask, rank, gpuc_int(g, count));
    gpuc_node blank = gpuc_full(g, GPUC_SHAPE(count), gpuc_int(g, 0), GPUC_INT64);
    return graph_add(
        g, &(struct node_spec){.op = OP_put_along_axis,
                               .operands = {blank, slot, gpuc_iota(g, type->shape.dims[0])},
                               .attributes = (int64_t[]){0, 1},
                               .attribute_count = 2});
}

gpuc_node gpuc_flatnonzero(gpuc_graph *g, gpuc_node x) {
    gpuc_node mask = gpuc_reshape(g, gpuc_astype(g, x, GPUC_BOOL), GPUC_SHAPE(-1));
    int64_t count;
    TRY_BUILD(g, "nonzero", measure(g, gpuc_sum(g, mask, GPUC_ALL_AXES, false), &count, &mask, 1));
    return true_positions(g, mask, count);
}

static gpuc_status nonzero(gpuc_graph *g, gpuc_node x, gpuc_node *indices, int *rank) {
    const gpuc_type *type;
    TRY(graph_type(g, x, &type));
    REQUIRE(indices);
    if (type->shape.rank == 0)
        return FAIL(GPUC_INVALID, "a 0-d array has no positions");
    gpuc_node rest = gpuc_flatnonzero(g, x);
    for (int axis = type->shape.rank - 1; axis > 0; axis--) {
        gpuc_node length = gpuc_int(g, type->shape.dims[axis]);
        indices[axis] = gpuc_remainder(g, rest, length);
        rest = gpuc_floor_divide(g, rest, length);
    }
    indices[0] = rest;
    *rank = type->shape.rank;
    return gpuc_graph_status(g);
}

int gpuc_nonzero(gpuc_graph *g, gpuc_node x, gpuc_node indices[GPUC_MAX_RANK]) {
    int rank = 0;
    gpuc_status status = nonzero(g, x, indices, &rank);
    if (status == GPUC_OK)
        return rank;
    graph_fail(g, "nonzero", status);
    return 0;
}
