/* Which values an array holds, where, and how often. The sizes of these depend on the data. */
#include "client/lib/along.h"
#include "client/lib/elementwise.h"
#include "client/lib/measure.h"

/* For each element of a vector of bools, how many of those up to it are true, less one. */
static gpuc_node ranks(gpuc_graph *g, gpuc_node mask) {
    return gpuc_subtract(g, gpuc_cumulative_sum(g, mask, 0, false), gpuc_int(g, 1));
}

/* A vector of int64 with `values` at their positions, of which those beyond it are dropped. */
static gpuc_node placed(gpuc_graph *g, int64_t length, gpuc_node positions, gpuc_node values) {
    gpuc_node blank = gpuc_full(g, GPUC_SHAPE(length), gpuc_int(g, 0), GPUC_INT64);
    return gpuc_put_along_axis(g, blank, positions, values, 0, GPUC_OR_DROP);
}

static gpuc_node true_positions(gpuc_graph *g, gpuc_node mask, int64_t count) {
    return graph_add(g, &(struct node_spec){.op = OP_flatnonzero,
                                            .operands = {mask},
                                            .attributes = &count,
                                            .attribute_count = 1});
}

/* ---- Nonzero elements ---- */

gpuc_node gpuc_flatnonzero(gpuc_graph *g, gpuc_node x) {
    gpuc_node mask = gpuc_ravel(g, gpuc_astype(g, x, GPUC_BOOL));
    int64_t count;
    TRY_BUILD(g, "nonzero", measure(g, gpuc_sum(g, mask, GPUC_ALL_AXES, false), &count, &mask, 1));
    return true_positions(g, mask, count);
}

static gpuc_status nonzero(gpuc_graph *g, gpuc_node x, gpuc_node *indices, int *rank) {
    const gpuc_type *type;
    TRY(graph_type(g, x, &type));
    if (!indices)
        return FAIL(GPUC_INVALID, "indices is NULL");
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
    int rank;
    gpuc_status status = nonzero(g, x, indices, &rank);
    if (status == GPUC_OK)
        return rank;
    graph_fail(g, "nonzero", status);
    return 0;
}

/* ---- Distinct values: the runs of equal elements in the sorted array ---- */

static gpuc_node starts_a_run(gpuc_graph *g, gpuc_node sorted, int64_t length) {
    gpuc_node positions = gpuc_iota(g, length);
    gpuc_node previous = take_along(g, sorted, gpuc_subtract(g, positions, gpuc_int(g, 1)), 0);
    gpuc_node is_first = gpuc_equal(g, positions, gpuc_int(g, 0));
    return gpuc_logical_or(g, is_first, gpuc_not_equal(g, sorted, previous));
}

/* Sorting the elements is several times as fast as finding their `order`. */
static gpuc_status find_unique(gpuc_graph *g, gpuc_node x, bool needs_order, gpuc_unique *unique) {
    const gpuc_type *type;
    TRY(graph_type(g, x, &type));
    int64_t length = shape_size(&type->shape), count;
    x = gpuc_ravel(g, x);

    enum { SORTED, STARTS_A_RUN, ORDER, KEPT };
    gpuc_node kept[KEPT];
    kept[ORDER] = needs_order ? gpuc_argsort(g, x, 0, false) : GPUC_OMITTED;
    kept[SORTED] = needs_order ? take_along(g, x, kept[ORDER], 0) : gpuc_sort(g, x, 0, false);
    kept[STARTS_A_RUN] = starts_a_run(g, kept[SORTED], length);
    TRY(measure(g, gpuc_sum(g, kept[STARTS_A_RUN], GPUC_ALL_AXES, false), &count, kept,
                needs_order ? KEPT : ORDER));

    gpuc_node starts = true_positions(g, kept[STARTS_A_RUN], count);
    unique->values = take_along(g, kept[SORTED], starts, 0);
    unique->counts = gpuc_diff(g, starts, 0, 1, GPUC_OMITTED, gpuc_int(g, length));
    if (!needs_order)
        return GPUC_OK;
    gpuc_node runs = placed(g, length, kept[ORDER], ranks(g, kept[STARTS_A_RUN]));
    unique->indices = take_along(g, kept[ORDER], starts, 0);
    unique->inverse_indices = gpuc_reshape(g, runs, type->shape);
    return GPUC_OK;
}

static gpuc_unique unique_of(gpuc_graph *g, gpuc_node x, bool needs_order) {
    gpuc_unique unique = {0};
    gpuc_status status = find_unique(g, x, needs_order, &unique);
    if (status != GPUC_OK)
        graph_fail(g, "unique", status);
    return unique;
}

gpuc_unique gpuc_unique_all(gpuc_graph *g, gpuc_node x) {
    return unique_of(g, x, true);
}

gpuc_unique gpuc_unique_counts(gpuc_graph *g, gpuc_node x) {
    return unique_of(g, x, false);
}

/* ---- Histograms ---- */

static gpuc_status check_bins(const gpuc_graph *g, const gpuc_type *type, gpuc_node weights,
                              int64_t minlength) {
    if (dtypes[type->dtype].kind >= KIND_FLOAT)
        return FAIL(GPUC_BAD_TYPE, "not defined for %s", dtypes[type->dtype].name);
    if (minlength < 0)
        return FAIL(GPUC_INVALID, "minlength is negative");
    TRY(expect_vector(&type->shape));
    return is_given(weights) ? expect_one_for_each(g, weights, "the weights", &type->shape)
                             : GPUC_OK;
}

/* Replaces `bins`, which is not empty, as measure does. */
static gpuc_status count_bins(gpuc_graph *g, gpuc_node *bins, int64_t *count) {
    gpuc_node least = gpuc_min(g, *bins, GPUC_ALL_AXES, true);
    gpuc_node both[] = {least, gpuc_max(g, *bins, GPUC_ALL_AXES, true)};
    int64_t range[COUNT_OF(both)];
    TRY(measure(g, gpuc_astype(g, graph_add_concat(g, both, COUNT_OF(both), 0), GPUC_INT64), range,
                bins, 1));
    if ((uint64_t)range[0] >= SHAPE_MAX_ELEMENTS || (uint64_t)range[1] >= SHAPE_MAX_ELEMENTS)
        return FAIL(GPUC_INVALID, "an element is negative, or too large to have a bin");
    *count = range[1] + 1;
    return GPUC_OK;
}

gpuc_node gpuc_bincount(gpuc_graph *g, gpuc_node x, gpuc_node weights, int64_t minlength) {
    const gpuc_type *type;
    int64_t count = 0;
    TRY_BUILD(g, "bincount", graph_type(g, x, &type));
    TRY_BUILD(g, "bincount", check_bins(g, type, weights, minlength));
    if (type->shape.dims[0] > 0)
        TRY_BUILD(g, "bincount", count_bins(g, &x, &count));

    gpuc_dtype dtype =
        is_given(weights) ? dtype_promote(common_dtype(g, &weights, 1), GPUC_FLOAT64) : GPUC_INT64;
    gpuc_node totals = gpuc_full(g, GPUC_SHAPE(max64(count, minlength)), gpuc_int(g, 0), dtype);
    gpuc_node shares = is_given(weights) ? weights : gpuc_int(g, 1);
    return gpuc_add_along_axis(g, totals, gpuc_astype(g, x, GPUC_INT64), shares, 0, GPUC_OR_FAIL);
}
