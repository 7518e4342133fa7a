/* Growing one kernel backwards from what it stores.
 *
 * A value *requests* its operands at some access of the kernel's domain. Requested values are
 * visited from last to first, so that everything the kernel wants of a value is known when it
 * decides to compute the value or to load it. */
#include "daemon/compiler/fuser.h"
#include "daemon/compiler/nest.h"

#include <string.h>

/* Bounds on one kernel, which keep its compile time and its registers in check. */
#define MAX_REQUESTS 192
#define MAX_LOADS 40
#define MAX_REDUCTIONS 8

struct request {
    const struct value *value;
    const struct access *access;
    const struct access *source; /* of a gather, into what it reads */
    struct request *next;        /* for the same value */
    struct request *operands[OP_MAX_ARITY];
    bool loaded;
    int instruction;
};

struct grower {
    struct compiler *c;
    struct facts *facts; /* by id */

    /* The kernel being built. A view adds a request but cannot be declined, hence the slack. */
    struct domain domain;
    struct access accesses[4 * MAX_REQUESTS];
    struct request requests[4 * MAX_REQUESTS];
    const struct value *waiting[4 * MAX_REQUESTS]; /* requested and not visited; ascending */
    const struct value *visited[4 * MAX_REQUESTS];
    int request_count, waiting_count, visited_count;
    int operations, reductions;
    int possible_loads; /* requests that are loaded or undecided */
    int64_t length;     /* of a row; 0 until the first reduction */
    bool may_reduce;
    int64_t product_size; /* of the skinny product that it could compute, or 0 */
    bool stores_points;   /* the stored value runs along the rows, so it needs a second pass */
};

struct grower *grower_new(struct compiler *c, struct facts *facts) {
    struct grower *g = ARENA_NEW(&c->scratch, struct grower, 1);
    g->c = c;
    g->facts = facts;
    return g;
}

/* ---- Reductions ---- */

/* Whether one team of threads should go over each of these rows more than once. Otherwise the rows
 * are too few or too long to fill the device that way, and each pass is better as a kernel. */
static bool suits_several_passes(const struct grower *g, const struct value *reduction) {
    const struct value *operand = reduction->is.operands[0];
    const struct layout *view = operand->is.layout;
    int64_t rows = reduction->is.size, length = reduction->is.length, units = g->c->target->units;
    if (operand->is.kind == VALUE_VIEW && llabs(view->strides[view->shape.rank - 1]) > 1)
        return length <= 256 || (length <= 4096 && rows >= 32 * units);
    return length <= 8192 || (length <= 1 << 18 && rows >= units);
}

static bool is_once_per_row(const struct grower *g, const struct access *access) {
    for (int axis = 0; axis < g->domain.rank; axis++)
        if ((access->strides[axis] == 0) != g->domain.inner[axis])
            return false;
    return true;
}

/* Whether the kernel can fold `reduction` once for each of the elements that `request` touches. */
static bool reduction_fits(const struct grower *g, const struct request *request,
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

/* The first reduction gives the kernel its rows: the axes along which its result is repeated, or
 * else a new one. */
static void open_rows(struct grower *g, const struct access *result, int64_t length) {
    struct domain *domain = &g->domain;
    g->length = length;
    g->stores_points = domain_repeats(domain, result) > 1;
    if (!g->stores_points)
        domain->extents[domain->rank++] = length;
    for (int axis = 0; axis < domain->rank; axis++)
        domain->inner[axis] = result->strides[axis] == 0;
}

static const struct access *access_to_rows(struct grower *g, const struct access *result) {
    struct access *rows = domain_add_access(&g->domain);
    rows->offset = result->offset * g->length;
    int64_t along = 1;
    for (int axis = g->domain.rank; axis-- > 0;) {
        rows->strides[axis] = g->domain.inner[axis] ? along : result->strides[axis] * g->length;
        along *= g->domain.inner[axis] ? g->domain.extents[axis] : 1;
    }
    return rows;
}

/* ---- Growing a kernel ---- */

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

static int count_requests(const struct facts *facts) {
    int count = 0;
    for (const struct request *request = facts->requests; request; request = request->next)
        count++;
    return count;
}

static bool is_shared(const struct facts *facts) {
    return facts->wanted_elsewhere || facts->uses_here < facts->uses;
}

static bool has_room_for(const struct grower *g, const struct value *value, int requests) {
    int added = requests * value_arity(value);
    int needed =
        g->request_count > g->domain.access_count ? g->request_count : g->domain.access_count;
    if (needed + added > (int)COUNT_OF(g->requests))
        return false;
    return value->is.kind == VALUE_VIEW ||
           (g->operations + g->possible_loads + added <= MAX_REQUESTS &&
            g->possible_loads + added - requests <= MAX_LOADS);
}

static bool should_compute(const struct grower *g, const struct value *value) {
    const struct facts *facts = &g->facts[value->id];
    int requests = count_requests(facts);
    if (is_generated(value))
        return true;
    if (facts->stored || !has_room_for(g, value, requests))
        return false;
    if (facts->cost <= CHEAP)
        return true;
    if (value->is.kind == VALUE_VIEW) /* Better to store its source, unless that is a view too. */
        return !is_shared(facts) || value->is.operands[0]->is.kind != VALUE_VIEW;
    if (is_shared(facts) || requests > 1)
        return false;

    const struct access *access = facts->requests->access;
    if (value->is.kind == VALUE_REDUCE)
        return reduction_fits(g, facts->requests, value);
    if (value->is.kind == VALUE_SKINNY) /* The kernel's first access walks its points in order. */
        return !g->length && value->is.size == g->product_size &&
               memcmp(access, g->accesses, sizeof *access) == 0;
    if (domain_repeats(&g->domain, access) == 1 || (g->length && is_once_per_row(g, access)))
        return true;
    /* It is broadcast. Stopping here keeps what follows a reduction in the reduction's kernel. */
    if (facts->reduction)
        return reduction_fits(g, facts->requests, facts->reduction);
    return value->is.size == 1;
}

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

static void compute(struct grower *g, const struct value *value, bool is_root) {
    const struct facts *facts = &g->facts[value->id];
    if (value->is.kind == VALUE_REDUCE && g->reductions++ == 0)
        open_rows(g, facts->requests->access, value->is.length);
    if (value->is.kind == VALUE_SKINNY) {
        g->product_size = 0;
        g->may_reduce = false;
    }
    g->operations += value->is.kind == VALUE_VIEW ? 0 : count_requests(facts);
    g->possible_loads -= value->is.kind == VALUE_GATHER ? 0 : count_requests(facts);
    for (int i = 0; i < value_arity(value); i++) {
        if (reads_from_memory(value, i))
            continue;
        for (struct request *request = facts->requests; request; request = request->next)
            request->operands[i] =
                request_value(g, value->is.operands[i], operand_access(g, request, i));
        struct facts *operand = &g->facts[value->is.operands[i]->id];
        operand->uses_here++;
        operand->wanted_elsewhere |= !is_root && is_shared(facts);
        operand->under_reduction |= facts->under_reduction || value->is.kind == VALUE_REDUCE;
    }
}

/* Decides on every request. `root`, if it is not NULL, is computed whatever else holds. */
static void grow(struct grower *g, const struct value *root) {
    while (g->waiting_count > 0) {
        const struct value *value = g->visited[g->visited_count++] = g->waiting[--g->waiting_count];
        bool is_root = root && value == root;
        if ((is_root || should_compute(g, value)) &&
            (!value->is.layout || find_sources(g, value))) {
            compute(g, value, is_root);
            continue;
        }
        store_value(g->c, g->facts, value, BUFFER_SCRATCH);
        for (struct request *request = g->facts[value->id].requests; request;
             request = request->next)
            request->loaded = true;
    }
}

/* ---- Writing a kernel ---- */

static struct lookup lookup_of(const struct value *value) {
    return (struct lookup){value->is.length, value->is.stride, value->is.position};
}

/* Kernels compute with bools of 0 and 1, but a client may give any byte for true. */
static int add_read(struct nest *nest, struct instruction read, const struct value *source) {
    int number = nest_add(nest, read);
    bool is_given = source->is.kind == VALUE_INPUT ||
                    (source->is.kind == VALUE_SCALAR && source->is.position >= 0);
    if (read.dtype != GPUC_BOOL || !is_given)
        return number;
    int zero = nest_add(nest, (struct instruction){INSTR_SCALAR, GPUC_BOOL, .scalar = -1});
    return nest_add(nest, (struct instruction){INSTR_APPLY, GPUC_BOOL, OP_not_equal,
                                               .operands = {number, zero}, .operand_count = 2});
}

static int write_instruction(struct grower *g, struct nest *nest, const struct request *request) {
    static const enum instruction_kind kinds[] = {
        [VALUE_SCALAR] = INSTR_SCALAR, [VALUE_IOTA] = INSTR_INDEX,
        [VALUE_CAST] = INSTR_CAST,     [VALUE_APPLY] = INSTR_APPLY,
        [VALUE_REDUCE] = INSTR_REDUCE, [VALUE_GATHER] = INSTR_GATHER,
        [VALUE_SCAN] = INSTR_SCAN,     [VALUE_SKINNY] = INSTR_PRODUCT,
    };
    const struct value *value = request->value;
    const struct definition *is = &value->is;
    if (request->loaded)
        return add_read(nest,
                        (struct instruction){INSTR_LOAD, is->dtype, .access = request->access,
                                             .buffer = g->facts[value->id].buffer},
                        value);
    if (is->kind == VALUE_VIEW)
        return request->operands[0]->instruction;

    struct instruction instruction = {kinds[is->kind], is->dtype, is->op, .scalar = is->position,
                                      .constant = {is->constant}};
    for (int i = 0; i < OP_MAX_ARITY; i++)
        if (request->operands[i])
            instruction.operands[instruction.operand_count++] = request->operands[i]->instruction;
    if (is->kind == VALUE_SCALAR)
        return add_read(nest, instruction, value);
    if (is->kind == VALUE_IOTA)
        instruction.access = request->access;
    if (is->kind == VALUE_GATHER) {
        instruction.access = request->source;
        instruction.lookup = lookup_of(value);
        instruction.buffer = store_value(g->c, g->facts, is->operands[0], BUFFER_SCRATCH);
        return add_read(nest, instruction, is->operands[0]);
    }
    if (is->kind == VALUE_SKINNY) {
        instruction.product = arena_copy(&g->c->plan->arena, is->skinny, sizeof *is->skinny);
        instruction.buffer = store_value(g->c, g->facts, is->operands[0], BUFFER_SCRATCH);
        instruction.vector_buffer = store_value(g->c, g->facts, is->operands[1], BUFFER_SCRATCH);
    }
    if (is->kind != VALUE_SCAN || instruction.operand_count == 2)
        return nest_add(nest, instruction);
    instruction.operand_count = 2;
    return nest_add(nest,
                    (struct instruction){INSTR_APPLY,
                                         is->dtype,
                                         is->op,
                                         {instruction.operands[2], nest_add(nest, instruction)},
                                         .operand_count = 2});
}

/* Starts a kernel over the elements of `value`, and returns the access that walks them in order. */
static const struct access *open_kernel(struct grower *g, const struct value *value, bool scans) {
    g->request_count = g->visited_count = g->operations = g->reductions = g->possible_loads = 0;
    g->length = scans ? value->is.length : 0;
    g->stores_points = false;
    g->may_reduce = !scans;
    g->product_size = 0;
    gpuc_shape shape = {1, {value->is.size}};
    if (scans)
        shape = (gpuc_shape){
            3, {value->is.size / g->length / value->is.stride, g->length, value->is.stride}};
    const struct access *in_order =
        domain_init(&g->domain, &shape, g->accesses, COUNT_OF(g->accesses));
    g->domain.rigid_rows = g->domain.inner[shape.dims[0] > 1] = scans;
    return in_order;
}

/* Ends the kernel with `last`, whose operands are the results of `requests`. */
static void close_kernel(struct grower *g, struct instruction last,
                         struct request *const *requests) {
    struct nest nest = nest_start(g->c, &g->domain, g->length > 0);
    while (g->visited_count > 0) {
        struct facts *facts = &g->facts[g->visited[--g->visited_count]->id];
        for (struct request *request = TAKE(facts->requests); request; request = request->next)
            request->instruction = write_instruction(g, &nest, request);
        facts->uses_here = 0;
        facts->wanted_elsewhere = facts->under_reduction = false;
    }
    for (int i = 0; i < last.operand_count; i++)
        last.operands[i] = requests[i]->instruction;
    nest_add(&nest, last);
    schedule_kernel(g->c, nest_finish(&nest));
}

/* ---- The two kinds of kernel ---- */

static struct request *request_for_write(struct grower *g, const struct value *value,
                                         const struct access *access) {
    g->facts[value->id].uses_here++;
    return request_value(g, value, access);
}

void grow_store(struct grower *g, const struct value *value, bool is_root, int buffer,
                const struct layout *layout) {
    const struct access *in_order = open_kernel(g, value, is_root && value->is.kind == VALUE_SCAN);
    const struct access *place = layout ? domain_through(&g->domain, in_order, layout) : in_order;
    if (!place) { /* The layout cuts across the scan's rows. */
        g->facts[value->id].stored = true;
        grow_store(g, value, false, buffer, layout);
        return;
    }
    g->product_size = layout ? 0 : value->is.size;
    struct request *request = request_for_write(g, value, in_order);
    grow(g, is_root ? value : NULL);
    close_kernel(g,
                 (struct instruction){INSTR_STORE, value->is.dtype, .operand_count = 1,
                                      .access = place, .buffer = buffer},
                 &request);
}

void grow_scatter(struct grower *g, const struct value *write, int buffer) {
    const struct value *values = write->is.operands[0], *positions = write->is.operands[2];
    const struct access *in_order = open_kernel(g, values, false);
    const struct access *place = domain_through(&g->domain, in_order, write->is.layout);
    struct request *requests[] = {request_for_write(g, positions, in_order),
                                  request_for_write(g, values, in_order)};
    g->may_reduce = false;
    grow(g, NULL);
    close_kernel(g,
                 (struct instruction){INSTR_SCATTER, GPUC_INT64, write->is.op, .operand_count = 2,
                                      .access = place, .lookup = lookup_of(write),
                                      .buffer = buffer},
                 requests);
}
