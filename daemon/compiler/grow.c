/* Growing one kernel backwards from what it stores.
 *
 * A value *requests* its operands at some access of the kernel's domain. Requested values are
 * visited from last to first, so that everything the kernel wants of a value is known when it
 * decides to compute the value or to load it. */
#include "daemon/compiler/grower.h"

#include <string.h>

struct grower *grower_new(struct compiler *c, struct facts *facts) {
    struct grower *g = ARENA_NEW(&c->scratch, struct grower, 1);
    g->c = c;
    g->facts = facts;
    return g;
}

static struct request *request_value(struct grower *g, const struct value *value,
                                     const struct access *access) {
    struct facts *facts = &g->facts[value->id];
    for (struct request *request = facts->requests; request; request = request->next)
        if (request->access == access || memcmp(request->access, access, sizeof *access) == 0)
            return request;

    if (!facts->requests) {
        int at = g->waiting_count++;
        for (; at > 0 && g->waiting[at - 1]->id > value->id; at--)
            g->waiting[at] = g->waiting[at - 1];
        g->waiting[at] = value;
    }
    g->possible_loads++;
    g->requests[g->request_count] = (struct request){value, access, .next = facts->requests};
    return facts->requests = &g->requests[g->request_count++];
}

/* ---- What to compute ---- */

static bool is_shared(const struct facts *facts) {
    return facts->wanted_elsewhere || facts->uses_here < facts->uses;
}

static bool has_storage_for(const struct grower *g, int64_t requests) {
    return max64(g->request_count, g->domain.access_count) + requests <=
           (int64_t)COUNT_OF(g->requests);
}

bool grower_has_room(const struct grower *g, int64_t operations, int64_t loads) {
    return has_storage_for(g, 2 * (operations + loads)) &&
           g->operations + g->possible_loads + operations + loads <= MAX_REQUESTS &&
           g->possible_loads + loads <= MAX_LOADS;
}

int bulk_of(const struct grower *g, const struct value *value) {
    enum { TRIGONOMETRIC = 3, OF_COMPLEX = 12 };
    enum op op = value->is.op;
    if (value->is.kind != VALUE_APPLY || g->c->target->dialect == DIALECT_NONE)
        return 0;
    if (dtypes[value->is.dtype].kind == KIND_COMPLEX && op != OP_make_complex)
        return op_is_slow(op, value->is.dtype) ? OF_COMPLEX : op == OP_divide;
    return op == OP_sin || op == OP_cos || op == OP_tan ? TRIGONOMETRIC
                                                        : op_is_slow(op, value->is.dtype);
}

static bool has_room_for(const struct grower *g, const struct value *value, int requests) {
    int operands = value_arity(value);
    if (value->is.kind == VALUE_VIEW)
        return has_storage_for(g, requests);
    /* For the terms of a reduction, `should_write_out` has counted the loads more exactly. */
    if (g->facts[value->id].copies > 1)
        return has_storage_for(g, (int64_t)requests * operands) && g->operations < MAX_REQUESTS &&
               g->possible_loads + requests * (operands - 1) <= 2 * MAX_LOADS;
    int bulk = requests * bulk_of(g, value);
    return (bulk == 0 || g->bulk + bulk <= MAX_BULK) &&
           grower_has_room(g, requests, (int64_t)requests * (operands - 1));
}

static bool should_compute(const struct grower *g, const struct value *value) {
    const struct facts *facts = &g->facts[value->id];
    int requests = count_requests(facts);
    if (is_generated(value))
        return true;
    if ((facts->stored && !facts->is_companion) || !has_room_for(g, value, requests))
        return false;
    if (facts->is_companion)
        return value->is.kind != VALUE_REDUCE || should_write_out(g, value) ||
               reduction_fits(g, facts->requests, value);
    if (facts->cost <= CHEAP)
        return !facts->is_slow || !is_often_repeated(g, value);
    if (value->is.kind == VALUE_VIEW) /* Better to store its source, unless that is a view too. */
        return !is_shared(facts) || value->is.operands[0]->is.kind != VALUE_VIEW;
    if (is_shared(facts) || requests > facts->copies + 1)
        return false;

    if (value->is.kind == VALUE_REDUCE)
        return should_write_out(g, value) ||
               (requests == 1 && reduction_fits(g, facts->requests, value));
    if (value->is.kind == VALUE_SCAN)
        return requests == 1 && scan_fits(g, facts->requests, value);
    if (value->is.kind == VALUE_SKINNY) /* The kernel's first access walks its points in order. */
        return requests == 1 && !g->length && value->is.size == g->product_size &&
               memcmp(facts->requests->access, g->accesses, sizeof(struct access)) == 0;
    if (value->is.kind == VALUE_BAND)
        return requests == 1;
    if (is_seldom_repeated(g, value))
        return true;
    /* It is broadcast. Stopping here keeps what follows a reduction in the reduction's kernel. */
    if (facts->reduction)
        return requests == 1 && reduction_fits(g, facts->requests, facts->reduction);
    return value->is.size == 1;
}

/* ---- Growing ---- */

/* Follows each request through the value's layout, unless one of them is not affine there. */
static bool find_sources(struct grower *g, const struct value *value) {
    for (struct request *request = g->facts[value->id].requests; request; request = request->next)
        if (!(request->source = domain_through(&g->domain, request->access, value->is.layout)))
            return false;
    return true;
}

static const struct access *operand_access(struct grower *g, const struct request *request,
                                           int operand) {
    const struct definition *is = &request->value->is;
    if (is->kind == VALUE_VIEW)
        return request->source;
    if ((is->kind == VALUE_REDUCE || is->kind == VALUE_SCAN) && operand == 1)
        return domain_add_access(&g->domain); /* the identity */
    return is->kind == VALUE_REDUCE ? access_to_rows(g, request->access) : request->access;
}

static void request_operand(struct grower *g, struct request *request, int operand,
                            bool writes_out) {
    const struct definition *is = &request->value->is;
    if (!writes_out || operand > 0) {
        request->operands[operand] =
            request_value(g, is->operands[operand], operand_access(g, request, operand));
        return;
    }
    request->terms = ARENA_NEW(&g->c->scratch, struct request *, is->length);
    for (int64_t term = 0; term < is->length; term++)
        request->terms[term] = request_value(g, is->operands[0], access_to_term(g, request, term));
}

static void compute(struct grower *g, const struct value *value, bool is_root) {
    const struct facts *facts = &g->facts[value->id];
    bool writes_out = value->is.kind == VALUE_REDUCE && should_write_out(g, value);
    bool folds = value->is.kind == VALUE_REDUCE && !writes_out;
    int requests = count_requests(facts);
    int copies = writes_out ? requests * (int)value->is.length : facts->copies;
    if (folds && g->reductions++ == 0)
        open_rows(g, facts->requests->access, value->is.length);
    if (value->is.kind == VALUE_SCAN)
        g->has_scanned = g->domain.rigid_rows = true;
    if (value->is.kind == VALUE_SKINNY) {
        g->product_size = 0;
        g->may_reduce = false;
    }
    g->operations += value->is.kind == VALUE_VIEW ? 0 : writes_out ? copies : requests;
    g->bulk += requests * bulk_of(g, value);
    g->possible_loads -= value->is.kind == VALUE_GATHER ? 0 : requests;
    for (int i = 0; i < value_arity(value); i++) {
        if (reads_from_memory(value, i) || value->is.kind == VALUE_BAND)
            continue;
        for (struct request *request = facts->requests; request; request = request->next)
            request_operand(g, request, i, writes_out);
        struct facts *operand = &g->facts[value->is.operands[i]->id];
        operand->uses_here++;
        operand->copies = (int)max64(operand->copies, copies);
        operand->wanted_elsewhere |= !is_root && is_shared(facts);
        operand->under_reduction |= facts->under_reduction || folds;
    }
}

/* Decides on every request. `root`, if it is not NULL, is computed whatever else holds. */
static void grow(struct grower *g, const struct value *root) {
    while (g->waiting_count > 0) {
        const struct value *value = g->visited[g->visited_count++] = g->waiting[--g->waiting_count];
        bool is_root = root && value == root;
        if ((is_root || should_compute(g, value)) &&
            (!value->is.layout || find_sources(g, value)) &&
            (value->is.kind != VALUE_BAND || follow_band(g, g->facts[value->id].requests))) {
            compute(g, value, is_root || g->facts[value->id].is_companion);
            continue;
        }
        store_value(g->c, g->facts, value, BUFFER_SCRATCH);
        for (struct request *request = g->facts[value->id].requests; request;
             request = request->next)
            request->loaded = true;
    }
}

/* ---- The kinds of kernel ---- */

/* Starts a kernel over `size` elements, and returns the access that walks them in order.
 * `scan` is NULL, or one of the same size that it hopes to compute. */
static const struct access *open_kernel(struct grower *g, int64_t size, const struct value *scan) {
    g->request_count = g->visited_count = g->operations = g->reductions = g->possible_loads = 0;
    g->bulk = 0;
    g->length = scan ? scan->is.length : 0;
    g->stores_points = g->has_scanned = g->has_first_product = false;
    g->scan = scan;
    g->may_reduce = !scan;
    g->product_size = g->band_rows = 0;
    gpuc_shape shape = {1, {size}};
    if (scan)
        shape = (gpuc_shape){3, {size / g->length / scan->is.stride, g->length, scan->is.stride}};
    const struct access *in_order =
        domain_init(&g->domain, &shape, g->accesses, COUNT_OF(g->accesses));
    g->domain.rigid_rows = g->domain.inner[shape.dims[0] > 1] = scan != NULL;
    return in_order;
}

static struct request *request_for_write(struct grower *g, const struct value *value,
                                         const struct access *access) {
    g->facts[value->id].uses_here++;
    return request_value(g, value, access);
}

static struct ending store_of(struct grower *g, const struct value *value, int buffer,
                              const struct access *place) {
    return (struct ending){
        {INSTR_STORE, value->is.dtype, .operand_count = 1, .access = place, .buffer = buffer},
        {request_for_write(g, value, g->accesses)}};
}

void grow_stores(struct grower *g, const struct value *const *values, int count) {
    const struct value *scan =
        values[0]->is.kind == VALUE_SCAN ? values[0] : g->facts[values[0]->id].scan;
    bool is_stored = scan && scan != values[0] && g->facts[scan->id].stored;
    const struct access *in_order = open_kernel(g, values[0]->is.size, is_stored ? NULL : scan);
    struct ending endings[MOST_STORED_TOGETHER];
    g->product_size = values[0]->is.size;
    for (int i = 0; i < count; i++) {
        g->facts[values[i]->id].is_companion = i > 0;
        endings[i] = store_of(g, values[i], store_value(g->c, g->facts, values[i], BUFFER_SCRATCH),
                              in_order);
    }
    grow(g, values[0]);
    int computed = 0;
    for (int i = 0; i < count; i++)
        if ((g->facts[values[i]->id].has_step = !endings[i].requests[0]->loaded))
            endings[computed++] = endings[i];
    close_kernel(g, endings, computed);
}

void grow_store(struct grower *g, const struct value *value, bool scans, int buffer,
                const struct layout *layout) {
    const struct value *scan = scans ? value : NULL;
    const struct access *in_order = open_kernel(g, value->is.size, scan);
    const struct access *place = layout ? domain_through(&g->domain, in_order, layout) : in_order;
    if (!place) { /* The layout cuts across the scan's rows. */
        g->facts[value->id].stored = true;
        grow_store(g, value, false, buffer, layout);
        return;
    }
    g->product_size = layout ? 0 : value->is.size;
    struct ending ending = store_of(g, value, buffer, place);
    grow(g, scan);
    close_kernel(g, &ending, 1);
}

void grow_parts(struct grower *g, const struct value *const *writes, int count, int buffer) {
    const struct access *in_order = open_kernel(g, writes[0]->is.operands[0]->is.size, NULL);
    struct ending endings[MOST_STORED_TOGETHER];
    for (int i = 0; i < count; i++)
        endings[i] = store_of(g, writes[i]->is.operands[0], buffer,
                              domain_through(&g->domain, in_order, writes[i]->is.layout));
    grow(g, NULL);
    close_kernel(g, endings, count);
}

void grow_last_product(struct grower *g, const struct value *product, int buffer,
                       const struct matrices *results) {
    const struct matmul *sizes = &product->is.calls->first;
    const struct value *left = product->is.operands[0];
    const struct access *in_order = open_kernel(g, left->is.size, NULL);
    struct layout by_row = {{2, {sizes->batch * sizes->m, sizes->k}}, {1, 0}, 0};
    open_rows(g, domain_through(&g->domain, in_order, &by_row), sizes->k);
    g->domain.rigid_rows = true;
    g->band_rows = sizes->m;
    struct ending ending = {band_instruction(g, INSTR_LAST_PRODUCT, product, results, buffer),
                            {request_for_write(g, left, in_order)}};
    grow(g, NULL);
    close_kernel(g, &ending, 1);
}

void grow_scatter(struct grower *g, const struct value *write, int buffer) {
    const struct value *values = write->is.operands[0], *positions = write->is.operands[2];
    const struct access *in_order = open_kernel(g, values->is.size, NULL);
    struct ending ending = {
        {INSTR_SCATTER, write->is.dtype, write->is.op, .operand_count = 2,
         .access = domain_through(&g->domain, in_order, write->is.layout),
         .lookup = lookup_of(write), .buffer = buffer},
        {request_for_write(g, positions, in_order), request_for_write(g, values, in_order)}};
    g->may_reduce = false;
    grow(g, NULL);
    close_kernel(g, &ending, 1);
}
