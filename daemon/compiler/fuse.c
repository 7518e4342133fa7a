/* Fusion: which values are stored, and the kernel that computes each.
 *
 * Stored values are taken from last to first. Each grows a kernel backwards by *requesting* its
 * operands at some access of the kernel's domain. Requested values are visited from last to first
 * too, so that everything the kernel wants of a value is known when it decides to compute the value
 * or to load it. A value that it loads becomes stored, and gets a kernel of its own in turn.
 */
#include "daemon/compiler/nest.h"
#include "proto/domain.h"

#include <string.h>

/* Bounds on one kernel, which keep its compile time and its registers in check. */
#define MAX_REQUESTS 192
#define MAX_LOADS 40
#define MAX_REDUCTIONS 8

/* A value of up to this cost is computed again wherever it is needed, not stored. */
#define CHEAP 7
#define LOAD_COST 2
#define DEAR 1000

#define NOT_STORED (-1)

struct request {
    const struct value *value;
    const struct access *access;
    struct request *next; /* for the same value */
    struct request *operands[OP_MAX_ARITY];
    bool loaded;
    int instruction;
};

struct facts {
    int uses; /* as an operand of values that are needed */
    int cost; /* of one element, from stored values */
    int buffer;
    const struct value *reduction; /* one that feeds it with no broadcast between */

    /* In the kernel being built. */
    struct request *requests;
    int uses_here;
    bool wanted_elsewhere; /* through a consumer that another kernel computes too */
    bool under_reduction;
};

struct fuser {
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
    bool stores_points; /* the stored value runs along the rows, so it needs a second pass */
};

static bool is_generated(const struct value *value) {
    return value->is.kind == VALUE_SCALAR || value->is.kind == VALUE_IOTA;
}

static bool is_broadcast(const struct value *value) {
    return value->is.kind == VALUE_VIEW && value->is.size > value->is.operands[0]->is.size;
}

static int store(struct fuser *f, const struct value *value, enum buffer_role role) {
    struct facts *facts = &f->facts[value->id];
    if (facts->buffer == NOT_STORED)
        facts->buffer = plan_add_buffer(f->c->plan, role, value->is.dtype, value->is.size);
    return facts->buffer;
}

/* ---- What is known before any kernel is built ---- */

static void count_uses(struct fuser *f) {
    for (int id = f->c->ir.count; id-- > 0;) {
        const struct value *value = f->c->ir.values[id];
        if (f->facts[id].uses == 0 && f->facts[id].buffer == NOT_STORED)
            continue;
        if (value->is.kind == VALUE_MATMUL)
            store(f, value, BUFFER_SCRATCH);
        for (int i = 0; i < value_arity(value); i++) {
            f->facts[value->is.operands[i]->id].uses++;
            if (value->is.kind == VALUE_MATMUL)
                store(f, value->is.operands[i], BUFFER_SCRATCH);
        }
    }
}

static void estimate_cost(struct fuser *f, const struct value *value) {
    struct facts *facts = &f->facts[value->id];
    if (facts->buffer != NOT_STORED) {
        facts->cost = LOAD_COST;
    } else if (value->is.kind == VALUE_REDUCE) {
        facts->cost = DEAR;
        facts->reduction = value;
    } else if (!is_generated(value) && !is_broadcast(value)) {
        facts->cost = 1;
        for (int i = 0; i < value_arity(value); i++) {
            const struct facts *operand = &f->facts[value->is.operands[i]->id];
            facts->cost = (int)min64(facts->cost + operand->cost, DEAR);
            facts->reduction = operand->reduction ? operand->reduction : facts->reduction;
        }
    }
}

/* ---- Reductions ---- */

/* Whether one team of threads should go over each of these rows more than once. Otherwise the rows
 * are too few or too long to fill the device that way, and each pass is better as a kernel. */
static bool suits_several_passes(const struct fuser *f, const struct value *reduction) {
    const struct value *operand = reduction->is.operands[0];
    const struct layout *view = operand->is.layout;
    int64_t rows = reduction->is.size, length = reduction->is.reduced, units = f->c->target->units;
    if (view && llabs(view->strides[view->shape.rank - 1]) > 1)
        return length <= 256 || (length <= 4096 && rows >= 32 * units);
    return length <= 8192 || (length <= 1 << 18 && rows >= units);
}

static bool is_once_per_row(const struct fuser *f, const struct access *access) {
    for (int axis = 0; axis < f->domain.rank; axis++)
        if ((access->strides[axis] == 0) != f->domain.inner[axis])
            return false;
    return true;
}

/* Whether the kernel can fold `reduction` once for each of the elements that `request` touches. */
static bool reduction_fits(const struct fuser *f, const struct request *request,
                           const struct value *reduction) {
    bool same_rows, second_pass;
    if (f->length) {
        same_rows = f->length == reduction->is.reduced && is_once_per_row(f, request->access);
        second_pass = f->stores_points || f->facts[request->value->id].under_reduction;
    } else {
        int64_t repeats = domain_repeats(&f->domain, request->access);
        same_rows = repeats == 1 || repeats == reduction->is.reduced;
        second_pass = repeats > 1;
    }
    return same_rows && f->reductions < MAX_REDUCTIONS &&
           (!second_pass || suits_several_passes(f, reduction));
}

/* The first reduction gives the kernel its rows: the axes along which its result is repeated, or
 * else a new one. */
static void open_rows(struct fuser *f, const struct access *result, int64_t length) {
    struct domain *domain = &f->domain;
    f->length = length;
    f->stores_points = domain_repeats(domain, result) > 1;
    if (!f->stores_points)
        domain->extents[domain->rank++] = length;
    for (int axis = 0; axis < domain->rank; axis++)
        domain->inner[axis] = result->strides[axis] == 0;
}

static const struct access *access_to_rows(struct fuser *f, const struct access *result) {
    struct access *rows = domain_add_access(&f->domain);
    rows->offset = result->offset * f->length;
    int64_t along = 1;
    for (int axis = f->domain.rank; axis-- > 0;) {
        rows->strides[axis] = f->domain.inner[axis] ? along : result->strides[axis] * f->length;
        along *= f->domain.inner[axis] ? f->domain.extents[axis] : 1;
    }
    return rows;
}

/* ---- Growing a kernel ---- */

static struct request *request_value(struct fuser *f, const struct value *value,
                                     const struct access *access) {
    struct facts *facts = &f->facts[value->id];
    for (struct request *request = facts->requests; request; request = request->next)
        if (request->access == access || memcmp(request->access, access, sizeof *access) == 0)
            return request;

    if (!facts->requests) {
        int at = f->waiting_count++;
        for (; at > 0 && f->waiting[at - 1]->id > value->id; at--)
            f->waiting[at] = f->waiting[at - 1];
        f->waiting[at] = value;
    }
    f->possible_loads++;
    f->requests[f->request_count] = (struct request){value, access, .next = facts->requests};
    return facts->requests = &f->requests[f->request_count++];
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

static bool has_room_for(const struct fuser *f, const struct value *value, int requests) {
    int added = requests * value_arity(value);
    int needed =
        f->request_count > f->domain.access_count ? f->request_count : f->domain.access_count;
    if (needed + added > (int)COUNT_OF(f->requests))
        return false;
    return value->is.kind == VALUE_VIEW ||
           (f->operations + f->possible_loads + added <= MAX_REQUESTS &&
            f->possible_loads + added - requests <= MAX_LOADS);
}

static bool should_compute(const struct fuser *f, const struct value *value) {
    const struct facts *facts = &f->facts[value->id];
    int requests = count_requests(facts);
    if (is_generated(value))
        return true;
    if (facts->buffer != NOT_STORED || !has_room_for(f, value, requests))
        return false;
    if (facts->cost <= CHEAP)
        return true;
    if (value->is.kind == VALUE_VIEW) /* Better to store its source, unless that is a view too. */
        return !is_shared(facts) || value->is.operands[0]->is.kind != VALUE_VIEW;
    if (is_shared(facts) || requests > 1)
        return false;

    const struct access *access = facts->requests->access;
    if (value->is.kind == VALUE_REDUCE)
        return reduction_fits(f, facts->requests, value);
    if (domain_repeats(&f->domain, access) == 1 || (f->length && is_once_per_row(f, access)))
        return true;
    /* It is broadcast. Stopping here keeps what follows a reduction in the reduction's kernel. */
    if (facts->reduction)
        return reduction_fits(f, facts->requests, facts->reduction);
    return value->is.size == 1;
}

/* Requests the source of a view, unless one of its accesses is not affine. */
static bool request_source(struct fuser *f, const struct value *view) {
    const struct access *sources[MAX_LOADS]; /* every request counted as a possible load */
    int count = 0;
    struct request *first = f->facts[view->id].requests;
    for (const struct request *request = first; request; request = request->next)
        if (!(sources[count++] = domain_through(&f->domain, request->access, view->is.layout)))
            return false;
    count = 0;
    for (struct request *request = first; request; request = request->next)
        request->operands[0] = request_value(f, view->is.operands[0], sources[count++]);
    return true;
}

static bool request_operands(struct fuser *f, const struct value *value) {
    struct request *request = f->facts[value->id].requests;
    if (value->is.kind == VALUE_VIEW)
        return request_source(f, value);
    if (value->is.kind == VALUE_REDUCE) {
        if (!f->length)
            open_rows(f, request->access, value->is.reduced);
        f->reductions++;
        request->operands[0] =
            request_value(f, value->is.operands[0], access_to_rows(f, request->access));
        request->operands[1] =
            request_value(f, value->is.operands[1], domain_add_access(&f->domain));
        return true;
    }
    for (; request; request = request->next, f->operations++)
        for (int i = 0; i < value_arity(value); i++)
            request->operands[i] = request_value(f, value->is.operands[i], request->access);
    return true;
}

static void visit(struct fuser *f, const struct value *value, bool is_root) {
    const struct facts *facts = &f->facts[value->id];
    f->visited[f->visited_count++] = value;
    if (!(is_root || should_compute(f, value)) || !request_operands(f, value)) {
        store(f, value, BUFFER_SCRATCH);
        for (struct request *request = facts->requests; request; request = request->next)
            request->loaded = true;
        return;
    }
    f->possible_loads -= count_requests(facts);
    for (int i = 0; i < value_arity(value); i++) {
        struct facts *operand = &f->facts[value->is.operands[i]->id];
        operand->uses_here++;
        operand->wanted_elsewhere |= !is_root && is_shared(facts);
        operand->under_reduction |= facts->under_reduction || value->is.kind == VALUE_REDUCE;
    }
}

static int write_instruction(struct fuser *f, struct nest *nest, const struct request *request) {
    static const enum instruction_kind kinds[] = {
        [VALUE_SCALAR] = INSTR_SCALAR, [VALUE_IOTA] = INSTR_INDEX,    [VALUE_CAST] = INSTR_CAST,
        [VALUE_APPLY] = INSTR_APPLY,   [VALUE_REDUCE] = INSTR_REDUCE,
    };
    const struct value *value = request->value;
    const struct definition *is = &value->is;
    if (request->loaded)
        return nest_add(nest, (struct instruction){INSTR_LOAD, is->dtype, .access = request->access,
                                                   .buffer = f->facts[value->id].buffer});
    if (is->kind == VALUE_VIEW)
        return request->operands[0]->instruction;

    struct instruction instruction = {
        kinds[is->kind],
        is->dtype,
        is->op,
        .operand_count = value_arity(value),
        .access = is->kind == VALUE_IOTA ? request->access : NULL,
        .scalar = is->position,
        .constant = {is->constant},
    };
    for (int i = 0; i < instruction.operand_count; i++)
        instruction.operands[i] = request->operands[i]->instruction;
    return nest_add(nest, instruction);
}

static void add_kernel(struct fuser *f, const struct value *root) {
    f->request_count = f->visited_count = f->operations = f->reductions = f->possible_loads = 0;
    f->length = 0;
    f->stores_points = false;
    const struct access *in_order = domain_init(&f->domain, &(gpuc_shape){1, {root->is.size}},
                                                f->accesses, COUNT_OF(f->accesses));
    const struct request *result = request_value(f, root, in_order);
    while (f->waiting_count > 0) {
        const struct value *value = f->waiting[--f->waiting_count];
        visit(f, value, value == root);
    }

    struct nest nest = nest_start(f->c, &f->domain, f->reductions > 0);
    while (f->visited_count > 0) {
        struct facts *facts = &f->facts[f->visited[--f->visited_count]->id];
        for (struct request *request = TAKE(facts->requests); request; request = request->next)
            request->instruction = write_instruction(f, &nest, request);
        facts->uses_here = 0;
        facts->wanted_elsewhere = facts->under_reduction = false;
    }
    nest_add(&nest, (struct instruction){INSTR_STORE, root->is.dtype,
                                         .operands = {result->instruction}, .operand_count = 1,
                                         .access = in_order, .buffer = f->facts[root->id].buffer});
    schedule_kernel(f->c, nest_finish(&nest));
}

static void add_matmul(struct fuser *f, const struct value *product) {
    struct plan *plan = f->c->plan;
    int buffers[] = {
        [MATMUL_A] = f->facts[product->is.operands[0]->id].buffer,
        [MATMUL_B] = f->facts[product->is.operands[1]->id].buffer,
        [MATMUL_C] = f->facts[product->id].buffer,
        [MATMUL_WORKSPACE] =
            plan_add_buffer(plan, BUFFER_SCRATCH, GPUC_UINT8, product->is.matmul->workspace),
    };
    *plan_add_step(plan) = (struct step){
        .kind = STEP_MATMUL,
        .matmul = *product->is.matmul,
        .buffers = arena_copy(&plan->arena, buffers, sizeof buffers),
        .buffer_count = COUNT_OF(buffers),
    };
}

void fuse_values(struct compiler *c) {
    struct fuser *f = ARENA_NEW(&c->scratch, struct fuser, 1);
    f->c = c;
    f->facts = ARENA_NEW(&c->scratch, struct facts, c->ir.count);
    for (int id = 0; id < c->ir.count; id++) {
        f->facts[id].buffer = NOT_STORED;
        if (c->ir.values[id]->is.kind == VALUE_INPUT)
            store(f, c->ir.values[id], BUFFER_INPUT);
    }
    c->plan->outputs = ARENA_NEW(&c->plan->arena, int, c->graph->wire->n_outputs);
    for (size_t output = 0; output < c->graph->wire->n_outputs; output++)
        c->plan->outputs[output] = store(f, c->outputs[output], BUFFER_OUTPUT);

    count_uses(f);
    for (int id = 0; id < c->ir.count; id++)
        estimate_cost(f, c->ir.values[id]);
    for (int id = c->ir.count; id-- > 0;) {
        const struct value *value = c->ir.values[id];
        if (f->facts[id].buffer == NOT_STORED || value->is.kind == VALUE_INPUT || !value->is.size)
            continue;
        if (value->is.kind == VALUE_MATMUL)
            add_matmul(f, value);
        else
            add_kernel(f, value);
    }
}
