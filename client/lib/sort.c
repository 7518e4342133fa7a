/* Sorting, and searching what is sorted. argsort and sorts_before define the same order. */
#include "client/lib/along.h"
#include "client/lib/elementwise.h"

#include <inttypes.h>

/* A search makes a multiple of this many probes, so that lengths within a factor of 16 share their
 * kernels. */
#define PROBE_GROUP 4
/* isin compares with each of this many members sooner than sort them. */
#define FEW_MEMBERS 32

/* ---- Sorting ---- */

static gpuc_node order_reals(gpuc_graph *g, enum op op, gpuc_node x, int64_t axis,
                             bool descending) {
    return graph_add(g, &(struct node_spec){.op = op,
                                            .operands = {x},
                                            .attributes = (int64_t[]){axis, descending},
                                            .attribute_count = 2});
}

/* Sorts by `key`, and leaves its equal elements in the order that they have in `order`. */
static gpuc_node sort_again(gpuc_graph *g, gpuc_node order, gpuc_node key, int64_t axis,
                            bool descending) {
    gpuc_node reordering =
        order_reals(g, OP_argsort, take_along(g, key, order, axis), axis, descending);
    return take_along(g, order, reordering, axis);
}

gpuc_node gpuc_argsort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending) {
    const gpuc_type *type;
    TRY_BUILD(g, "argsort", graph_peek(g, x, &type));
    if (dtypes[type->dtype].kind != KIND_COMPLEX)
        return order_reals(g, OP_argsort, x, axis, descending);
    gpuc_node order = order_reals(g, OP_argsort, gpuc_imag(g, x), axis, descending);
    order = sort_again(g, order, gpuc_real(g, x), axis, descending);
    return sort_again(g, order, gpuc_isnan(g, x), axis, descending);
}

gpuc_node gpuc_sort(gpuc_graph *g, gpuc_node x, int64_t axis, bool descending) {
    const gpuc_type *type;
    TRY_BUILD(g, "sort", graph_peek(g, x, &type));
    if (dtypes[type->dtype].kind != KIND_COMPLEX)
        return order_reals(g, OP_sort, x, axis, descending);
    return take_along(g, x, gpuc_argsort(g, x, axis, descending), axis);
}

static gpuc_node top_indices(gpuc_graph *g, gpuc_node x, int64_t k, int64_t axis, bool largest) {
    const gpuc_type *type;
    int along;
    TRY_BUILD(g, "top_k", graph_peek(g, x, &type));
    TRY_BUILD(g, "top_k", shape_axis(&type->shape, axis, &along));
    if (k < 0 || k > type->shape.dims[along])
        return graph_fail(g, "top_k",
                          FAIL(GPUC_INVALID, "axis %d of shape %s has no top %" PRId64, along,
                               shape_text(&type->shape).text, k));
    gpuc_node best = slice_along(g, gpuc_argsort(g, x, along, largest), along, 0, k);
    return with_length(g, best, along, k);
}

gpuc_top gpuc_top_k(gpuc_graph *g, gpuc_node x, int64_t k, int64_t axis, bool largest) {
    gpuc_node indices = top_indices(g, x, k, axis, largest);
    return (gpuc_top){take_along(g, x, indices, axis), indices};
}

/* ---- Searching ---- */

static gpuc_node real_sorts_before(gpuc_graph *g, gpuc_node a, gpuc_node b) {
    return gpuc_logical_not(g, gpuc_logical_or(g, gpuc_isnan(g, a), gpuc_greater_equal(g, a, b)));
}

static gpuc_node complex_sorts_before(gpuc_graph *g, gpuc_node a, gpuc_node b) {
    gpuc_node a_real = gpuc_real(g, a), b_real = gpuc_real(g, b), b_is_nan = gpuc_isnan(g, b);
    gpuc_node before = real_sorts_before(g, gpuc_imag(g, a), gpuc_imag(g, b));
    before = gpuc_where(g, real_sorts_before(g, b_real, a_real), gpuc_bool(g, false), before);
    before = gpuc_logical_or(g, real_sorts_before(g, a_real, b_real), before);
    return gpuc_where(g, gpuc_equal(g, gpuc_isnan(g, a), b_is_nan), before, b_is_nan);
}

struct search {
    gpuc_graph *g;
    gpuc_node sorted; /* along its first axis, and with the rank of the positions */
    gpuc_node values;
    enum dtype_kind kind; /* in which the two are compared */
    gpuc_side side;
    gpuc_bounds bounds;
};

/* For positions in a vector of this length, which are in range unless it comes to be empty. */
static gpuc_bounds bounds_for(gpuc_graph *g, int64_t length) {
    return is_placeholder(length) ? GPUC_OR_FILL(gpuc_bool(g, false)) : GPUC_OR_FAIL;
}

static gpuc_node sorts_before(const struct search *search, gpuc_node a, gpuc_node b) {
    if (search->kind == KIND_COMPLEX)
        return complex_sorts_before(search->g, a, b);
    return search->kind == KIND_FLOAT ? real_sorts_before(search->g, a, b)
                                      : gpuc_less(search->g, a, b);
}

/* Whether each value belongs after the element at its position. */
static gpuc_node belongs_after(const struct search *search, gpuc_node positions) {
    gpuc_node element =
        gpuc_take_along_axis(search->g, search->sorted, positions, 0, search->bounds);
    if (search->side == GPUC_LEFT)
        return sorts_before(search, element, search->values);
    return gpuc_logical_not(search->g, sorts_before(search, search->values, element));
}

static gpuc_node probe(const struct search *search, gpuc_node first, gpuc_node step) {
    gpuc_node middle = gpuc_add(search->g, first, step);
    return gpuc_where(search->g, belongs_after(search, middle), middle, first);
}

static gpuc_node bisect_any_length(const struct search *search, gpuc_node first, gpuc_node length) {
    gpuc_graph *g = search->g;
    gpuc_node left = length;
    for (int64_t most = SHAPE_MAX_ELEMENTS; most > 1; most /= 2) {
        gpuc_node half = gpuc_bitwise_right_shift(g, left, gpuc_int(g, 1));
        first = probe(search, first, half);
        left = gpuc_subtract(g, left, half);
    }
    return gpuc_minimum(g, gpuc_add(g, first, belongs_after(search, first)), length);
}

/* Every answer lies from `first` to `first + length`. All values halve the length together, so the
 * search has no branch and no probe is out of range. Spare probes have a step of 0. */
static gpuc_node bisect(const struct search *search, gpuc_node first, int64_t length) {
    gpuc_graph *g = search->g;
    if (is_placeholder(length))
        return bisect_any_length(search, first, gpuc_length(g, length));
    for (int probes = 1; length > 1 || probes % PROBE_GROUP != 0; probes++) {
        first = probe(search, first, gpuc_int(g, length / 2));
        length -= length / 2;
    }
    return gpuc_add(g, first, belongs_after(search, first));
}

static gpuc_status check_search(const gpuc_graph *g, const gpuc_shape *shape, gpuc_side side,
                                gpuc_node sorter) {
    if (side != GPUC_LEFT && side != GPUC_RIGHT)
        return FAIL(GPUC_INVALID, "the side is neither left nor right");
    TRY(expect_vector(shape));
    return is_given(sorter) ? expect_one_for_each(g, sorter, "the sorter", shape) : GPUC_OK;
}

gpuc_node gpuc_searchsorted(gpuc_graph *g, gpuc_node sorted, gpuc_node values, gpuc_side side,
                            gpuc_node sorter) {
    const gpuc_type *table, *wanted;
    TRY_BUILD(g, "searchsorted", graph_peek(g, sorted, &table));
    TRY_BUILD(g, "searchsorted", graph_peek(g, values, &wanted));
    TRY_BUILD(g, "searchsorted", check_search(g, &table->shape, side, sorter));
    gpuc_node first = gpuc_full(g, outline_of(g, values), gpuc_int(g, 0), GPUC_INT64);
    int64_t length = outline_of(g, sorted).dims[0];
    if (length == 0)
        return first;
    if (is_given(sorter))
        sorter = with_length(g, sorter, 0, length);

    /* Integers keep their types, for comparison is exact where promotion is not. */
    gpuc_dtype dtype = common_dtype(g, (gpuc_node[]){sorted, values}, 2);
    bool exact = dtypes[table->dtype].kind < KIND_FLOAT && dtypes[wanted->dtype].kind < KIND_FLOAT;
    struct search search = {
        .g = g,
        .sorted = is_given(sorter) ? take_along(g, sorted, sorter, 0) : sorted,
        .values = exact ? values : gpuc_astype(g, values, dtype),
        .kind = exact ? KIND_SIGNED : dtypes[dtype].kind,
        .side = side,
        .bounds = bounds_for(g, length),
    };
    if (wanted->shape.rank == 0)
        return gpuc_reshape(g, bisect(&search, gpuc_ravel(g, first), length), GPUC_NO_AXES);
    search.sorted = gpuc_reshape(g, search.sorted, shape_along(wanted->shape.rank, 0, length));
    return bisect(&search, first, length);
}

/* `x` and `members` are vectors. */
static gpuc_node equals_any(gpuc_graph *g, gpuc_node x, gpuc_node members) {
    gpuc_node column = gpuc_expand_dims(g, x, GPUC_AXES(1));
    return gpuc_any(g, gpuc_equal(g, column, members), GPUC_AXES(1), false);
}

/* Likewise. An element that the members' type cannot hold leads to some member that is unequal. */
static gpuc_node equals_nearest(gpuc_graph *g, gpuc_node x, gpuc_node members, gpuc_dtype dtype) {
    gpuc_node sorted = gpuc_sort(g, members, 0, false);
    gpuc_node after =
        gpuc_searchsorted(g, sorted, gpuc_astype(g, x, dtype), GPUC_RIGHT, GPUC_OMITTED);
    int64_t count = outline_of(g, sorted).dims[0];
    gpuc_node before = gpuc_subtract(g, after, gpuc_int(g, 1));
    gpuc_node found =
        gpuc_equal(g, x, gpuc_take_along_axis(g, sorted, before, 0, bounds_for(g, count)));
    return is_placeholder(count) ? gpuc_logical_and(g, found, gpuc_length(g, count)) : found;
}

gpuc_node gpuc_isin(gpuc_graph *g, gpuc_node x, gpuc_node members) {
    const gpuc_type *type, *set;
    TRY_BUILD(g, "isin", graph_peek(g, x, &type));
    TRY_BUILD(g, "isin", graph_peek(g, members, &set));
    /* Either may be a number, which a view would give a type of its own. */
    if (set->shape.rank == 0)
        return gpuc_equal(g, x, members);
    if (type->shape.rank == 0)
        return gpuc_any(g, gpuc_equal(g, x, members), GPUC_ALL_AXES, false);

    gpuc_shape outline = outline_of(g, x);
    x = gpuc_ravel(g, x);
    members = gpuc_ravel(g, members);
    gpuc_node found = shape_size(&set->shape) <= FEW_MEMBERS
                          ? equals_any(g, x, members)
                          : equals_nearest(g, x, members, set->dtype);
    return gpuc_reshape(g, found, outline);
}
