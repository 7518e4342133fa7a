/* How a growing kernel takes in a reduction: along its rows, or written out term by term. */
#include "daemon/compiler/grower.h"

#include <string.h>

/* No more than the INBOXES of kernels/dialect/cuda_cluster.h. */
#define MAX_REDUCTIONS 8
/* So many terms are written out if they are made of smaller arrays, which stay in the cache, and
 * so many otherwise. */
#define MOST_TERMS 32
#define MOST_STREAMED_TERMS 16

/* One group holds a row of this length, however much it does with each point. */
#define LONGEST_REDUCED_SCAN 1024

/* A further launch takes about as long as a slow op on so many times the points that fill a device.
 */
#define POINTS_FOR_A_STEP 64

/* Whether one team of threads should go over each of these rows more than once. Otherwise the rows
 * are too few or too long to fill the device that way, and each pass is better as a kernel. */
static bool suits_several_passes(const struct grower *g, const struct value *reduction) {
    const struct value *operand = reduction->is.operands[0];
    const struct layout *view = operand->is.layout;
    int64_t rows = reduction->is.size, length = reduction->is.length, units = g->c->target->units;
    if (operand->is.kind == VALUE_VIEW && llabs(view->strides[view->shape.rank - 1]) > 1)
        return length <= 256 || (length <= 4096 && rows >= 32 * units);
    int64_t groups = max64(g->c->target->max_cluster, 1);
    return length <= (groups > 1 ? 32768 * groups : 8192) ||
           (length <= groups << 18 && rows * groups >= units);
}

static bool is_once_per_row(const struct grower *g, const struct access *access) {
    for (int axis = 0; axis < g->domain.rank; axis++)
        if ((access->strides[axis] == 0) != g->domain.inner[axis])
            return false;
    return true;
}

bool is_seldom_repeated(const struct grower *g, const struct value *value) {
    /* Unrolling the short axis will remove those repeats. */
    int64_t most = is_worth_unrolling(g->c->target, value->is.size) ? SHORT_AXIS : 1;
    for (const struct request *request = g->facts[value->id].requests; request;
         request = request->next)
        if (domain_repeats(&g->domain, request->access) > most &&
            !(g->length && is_once_per_row(g, request->access)))
            return false;
    return true;
}

static int64_t count_points(const struct domain *domain) {
    int64_t points = 1;
    for (int axis = 0; axis < domain->rank; axis++)
        points *= domain->extents[axis];
    return points;
}

bool is_often_repeated(const struct grower *g, const struct value *value) {
    return value->is.size > 1 && !is_seldom_repeated(g, value) &&
           is_worth_unrolling(g->c->target, count_points(&g->domain) / POINTS_FOR_A_STEP);
}

bool reduction_fits(const struct grower *g, const struct request *request,
                    const struct value *reduction) {
    bool same_rows, second_pass;
    if (g->length) {
        same_rows = g->length == reduction->is.length && is_once_per_row(g, request->access);
        second_pass = g->stores_points || g->facts[request->value->id].under_reduction;
    } else {
        int64_t repeats = domain_repeats(&g->domain, request->access);
        same_rows = repeats == 1 || repeats == reduction->is.length;
        second_pass = repeats > 1;
    }
    return same_rows && g->may_reduce && g->reductions < MAX_REDUCTIONS &&
           (!second_pass || suits_several_passes(g, reduction));
}

/* Whether each row of the kernel is one whole run of the accessed value, and no two the same. */
static bool follows_runs(const struct grower *g, const struct access *access) {
    bool follows = access->offset % g->length == 0;
    for (int axis = 0; axis < g->domain.rank; axis++) {
        int64_t stride = access->strides[axis];
        follows &= g->domain.inner[axis] ? stride == 1 && g->domain.extents[axis] == g->length
                                         : stride != 0 && stride % g->length == 0;
    }
    return follows;
}

bool scan_fits(const struct grower *g, const struct request *request, const struct value *scan) {
    if (g->scan)
        return scan == g->scan && memcmp(request->access, g->accesses, sizeof *g->accesses) == 0;
    return !g->has_scanned && !g->band_rows && g->c->target->dialect != DIALECT_NONE &&
           scan->is.stride == 1 && scan->is.length == g->length &&
           g->length <= LONGEST_REDUCED_SCAN && follows_runs(g, request->access);
}

static bool runs_along_one_axis(const struct grower *g, const struct request *request,
                                int64_t length) {
    for (int axis = 0; axis < g->domain.rank; axis++)
        if (request->access->strides[axis] == 1)
            return g->domain.extents[axis] == length;
    return false;
}

bool follow_band(struct grower *g, const struct request *request) {
    const struct matmul *sizes = &request->value->is.calls->first;
    struct domain *domain = &g->domain;
    struct layout by_row = {{2, {sizes->batch * sizes->m, sizes->n}}, {1, 0}, 0};
    /* A last product needs the rows to stay in their order. */
    if (!g->may_reduce || g->has_scanned || g->has_first_product ||
        count_points(domain) != request->value->is.size ||
        (g->band_rows && (g->band_rows != sizes->m ||
                          memcmp(request->access, g->accesses, sizeof *g->accesses) != 0)))
        return false;
    const struct access *row = domain_through(domain, request->access, &by_row);
    if (!row || (g->length && !is_once_per_row(g, row)) ||
        !runs_along_one_axis(g, request, sizes->n) || !domain_follow(domain, request->access))
        return false;
    if (!g->length)
        open_rows(g, row, sizes->n);
    g->band_rows = sizes->m;
    g->has_first_product = domain->rigid_rows = true;
    return true;
}

/* The values that one term of a reduction is made of, back to those that are loaded or broadcast.
 */
struct cone {
    const struct value *values[MOST_TERMS];
    int count, operations, loads, bulk;
    int64_t streamed; /* the bytes of the widest element that is read only once */
};

static bool is_constant(const struct value *value) {
    return is_generated(value->is.kind == VALUE_VIEW ? value->is.operands[0] : value);
}

/* False if the cone is too large to be copied. */
static bool add_to_cone(const struct grower *g, struct cone *cone, const struct value *value) {
    for (int i = 0; i < cone->count; i++)
        if (cone->values[i] == value)
            return true;
    /* Each copy of a gather would hold its own bounds, in more registers than it saves. */
    if (cone->count == (int)COUNT_OF(cone->values) ||
        (value->is.kind == VALUE_GATHER && !g->facts[value->id].stored))
        return false;
    cone->values[cone->count++] = value;
    if (is_constant(value))
        return true;
    if (is_broadcast(value) || g->facts[value->id].stored || value->is.length ||
        is_fused_product(value)) {
        cone->loads++;
        if (!is_broadcast(value))
            cone->streamed = max64(cone->streamed, (int64_t)dtypes[value->is.dtype].size);
        return true;
    }
    cone->operations += value->is.kind != VALUE_VIEW;
    cone->bulk += bulk_of(g, value);
    for (int i = 0; i < value_arity(value); i++)
        if (!add_to_cone(g, cone, value->is.operands[i]))
            return false;
    return true;
}

/* How many terms lie side by side. A thread would waste the cache on more than a vector of them. */
static int64_t neighbouring_terms(const struct value *reduction) {
    const struct definition *terms = &reduction->is.operands[0]->is;
    if (terms->kind != VALUE_VIEW)
        return reduction->is.length;
    int last = terms->layout->shape.rank - 1;
    return llabs(terms->layout->strides[last]) == 1 ? terms->layout->shape.dims[last] : 1;
}

bool should_write_out(const struct grower *g, const struct value *reduction) {
    int64_t length = reduction->is.length;
    int64_t terms = length * count_requests(&g->facts[reduction->id]);
    struct cone cone = {0};
    return length <= MOST_TERMS && is_worth_unrolling(g->c->target, reduction->is.size) &&
           is_seldom_repeated(g, reduction) && add_to_cone(g, &cone, reduction->is.operands[0]) &&
           (length <= SHORT_AXIS || !cone.streamed ||
            (length <= MOST_STREAMED_TERMS &&
             neighbouring_terms(reduction) * cone.streamed <= VECTOR_BYTES)) &&
           terms * cone.bulk <= 2 * (int64_t)MAX_BULK &&
           grower_has_room(g, terms * (cone.operations + 1), terms * max64(cone.loads, 1));
}

/* They are the axes along which its result is repeated, or else a new one. */
void open_rows(struct grower *g, const struct access *result, int64_t length) {
    struct domain *domain = &g->domain;
    g->length = length;
    g->stores_points = domain_repeats(domain, result) > 1;
    if (!g->stores_points)
        domain->extents[domain->rank++] = length;
    for (int axis = 0; axis < domain->rank; axis++)
        domain->inner[axis] = result->strides[axis] == 0;
}

const struct access *access_to_rows(struct grower *g, const struct access *result) {
    struct access *rows = domain_add_access(&g->domain);
    rows->offset = result->offset * g->length;
    int64_t along = 1;
    for (int axis = g->domain.rank; axis-- > 0;) {
        rows->strides[axis] = g->domain.inner[axis] ? along : result->strides[axis] * g->length;
        along *= g->domain.inner[axis] ? g->domain.extents[axis] : 1;
    }
    return rows;
}

const struct access *access_to_term(struct grower *g, const struct request *request, int64_t term) {
    int64_t length = request->value->is.length;
    struct access *access = domain_add_access(&g->domain);
    access->offset = request->access->offset * length + term;
    for (int axis = 0; axis < g->domain.rank; axis++)
        access->strides[axis] = request->access->strides[axis] * length;
    return access;
}
