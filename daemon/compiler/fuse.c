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

#define NO_BUFFER (-1)

struct request {
    const struct value *value;
    const struct access *access;
    const struct access *source; /* of a gather, into what it reads */
    struct request *next;        /* for the same value */
    struct request *operands[OP_MAX_ARITY];
    bool loaded;
    int instruction;
};

struct facts {
    int uses; /* as an operand of values that are needed */
    int cost; /* of one element, from stored values */
    bool stored;
    int buffer;                    /* once a step has needed it */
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
    bool may_reduce;
    int64_t product_size; /* of the skinny product that it could compute, or 0 */
    bool stores_points;   /* the stored value runs along the rows, so it needs a second pass */
};

static bool is_generated(const struct value *value) {
    return value->is.kind == VALUE_SCALAR || value->is.kind == VALUE_IOTA;
}

static bool is_broadcast(const struct value *value) {
    return value->is.kind == VALUE_VIEW && value->is.size > value->is.operands[0]->is.size;
}

static bool is_unfused(const struct value *value) {
    return value->is.kind == VALUE_MATMUL || value->is.kind == VALUE_SORT ||
           value->is.kind == VALUE_SELECT;
}

static bool reads_from_memory(const struct value *value, int operand) {
    return is_unfused(value) || value->is.kind == VALUE_SKINNY ||
           (value->is.kind == VALUE_GATHER && operand == 0);
}

static bool has_own_step(const struct value *value) {
    return is_unfused(value) || value->is.kind == VALUE_WRITE || value->is.kind == VALUE_SCAN;
}

/* Makes the value a stored one, if it is not yet, and returns its buffer. */
static int store(struct fuser *f, const struct value *value, enum buffer_role role) {
    struct facts *facts = &f->facts[value->id];
    facts->stored = true;
    if (facts->buffer == NO_BUFFER)
        facts->buffer = plan_add_buffer(f->c->plan, role, value->is.dtype, value->is.size);
    return facts->buffer;
}

/* ---- What is known before any kernel is built ---- */

static void count_uses(struct fuser *f) {
    for (int id = f->c->ir.count; id-- > 0;) {
        const struct value *value = f->c->ir.values[id];
        if (f->facts[id].uses == 0 && !f->facts[id].stored)
            continue;
        f->facts[id].stored |= has_own_step(value);
        for (int i = 0; i < value_arity(value); i++) {
            f->facts[value->is.operands[i]->id].uses++;
            f->facts[value->is.operands[i]->id].stored |= reads_from_memory(value, i);
        }
    }
}

static void estimate_cost(struct fuser *f, const struct value *value) {
    struct facts *facts = &f->facts[value->id];
    if (facts->stored) {
        facts->cost = LOAD_COST;
    } else if (value->is.kind == VALUE_REDUCE) {
        facts->cost = DEAR;
        facts->reduction = value;
    } else if (value->is.kind == VALUE_SKINNY) {
        facts->cost = DEAR;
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
    int64_t rows = reduction->is.size, length = reduction->is.length, units = f->c->target->units;
    if (operand->is.kind == VALUE_VIEW && llabs(view->strides[view->shape.rank - 1]) > 1)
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
        same_rows = f->length == reduction->is.length && is_once_per_row(f, request->access);
        second_pass = f->stores_points || f->facts[request->value->id].under_reduction;
    } else {
        int64_t repeats = domain_repeats(&f->domain, request->access);
        same_rows = repeats == 1 || repeats == reduction->is.length;
        second_pass = repeats > 1;
    }
    return same_rows && f->may_reduce && f->reductions < MAX_REDUCTIONS &&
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
    if (facts->stored || !has_room_for(f, value, requests))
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
    if (value->is.kind == VALUE_SKINNY) /* The kernel's first access walks its points in order. */
        return !f->length && value->is.size == f->product_size &&
               memcmp(access, f->accesses, sizeof *access) == 0;
    if (domain_repeats(&f->domain, access) == 1 || (f->length && is_once_per_row(f, access)))
        return true;
    /* It is broadcast. Stopping here keeps what follows a reduction in the reduction's kernel. */
    if (facts->reduction)
        return reduction_fits(f, facts->requests, facts->reduction);
    return value->is.size == 1;
}

/* Follows each request through the value's layout, unless one of them is not affine there. */
static bool find_sources(struct fuser *f, const struct value *value) {
    for (struct request *request = f->facts[value->id].requests; request; request = request->next)
        if (!(request->source = domain_through(&f->domain, request->access, value->is.layout)))
            return false;
    return true;
}

static const struct access *operand_access(struct fuser *f, const struct request *request,
                                           int operand) {
    const struct definition *is = &request->value->is;
    if (is->kind == VALUE_VIEW)
        return request->source;
    if ((is->kind == VALUE_REDUCE || is->kind == VALUE_SCAN) && operand == 1)
        return domain_add_access(&f->domain); /* the identity */
    return is->kind == VALUE_REDUCE ? access_to_rows(f, request->access) : request->access;
}

static void compute(struct fuser *f, const struct value *value, bool is_root) {
    const struct facts *facts = &f->facts[value->id];
    if (value->is.kind == VALUE_REDUCE && f->reductions++ == 0)
        open_rows(f, facts->requests->access, value->is.length);
    if (value->is.kind == VALUE_SKINNY) {
        f->product_size = 0;
        f->may_reduce = false;
    }
    f->operations += value->is.kind == VALUE_VIEW ? 0 : count_requests(facts);
    f->possible_loads -= value->is.kind == VALUE_GATHER ? 0 : count_requests(facts);
    for (int i = 0; i < value_arity(value); i++) {
        if (reads_from_memory(value, i))
            continue;
        for (struct request *request = facts->requests; request; request = request->next)
            request->operands[i] =
                request_value(f, value->is.operands[i], operand_access(f, request, i));
        struct facts *operand = &f->facts[value->is.operands[i]->id];
        operand->uses_here++;
        operand->wanted_elsewhere |= !is_root && is_shared(facts);
        operand->under_reduction |= facts->under_reduction || value->is.kind == VALUE_REDUCE;
    }
}

/* Decides on every request. `root`, if it is not NULL, is computed whatever else holds. */
static void grow(struct fuser *f, const struct value *root) {
    while (f->waiting_count > 0) {
        const struct value *value = f->visited[f->visited_count++] = f->waiting[--f->waiting_count];
        bool is_root = root && value == root;
        if ((is_root || should_compute(f, value)) &&
            (!value->is.layout || find_sources(f, value))) {
            compute(f, value, is_root);
            continue;
        }
        store(f, value, BUFFER_SCRATCH);
        for (struct request *request = f->facts[value->id].requests; request;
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

static int write_instruction(struct fuser *f, struct nest *nest, const struct request *request) {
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
                                             .buffer = f->facts[value->id].buffer},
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
        instruction.buffer = store(f, is->operands[0], BUFFER_SCRATCH);
        return add_read(nest, instruction, is->operands[0]);
    }
    if (is->kind == VALUE_SKINNY) {
        instruction.product = arena_copy(&f->c->plan->arena, is->skinny, sizeof *is->skinny);
        instruction.buffer = store(f, is->operands[0], BUFFER_SCRATCH);
        instruction.vector_buffer = store(f, is->operands[1], BUFFER_SCRATCH);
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
static const struct access *open_kernel(struct fuser *f, const struct value *value, bool scans) {
    f->request_count = f->visited_count = f->operations = f->reductions = f->possible_loads = 0;
    f->length = scans ? value->is.length : 0;
    f->stores_points = false;
    f->may_reduce = !scans;
    f->product_size = 0;
    gpuc_shape shape = {1, {value->is.size}};
    if (scans)
        shape = (gpuc_shape){
            3, {value->is.size / f->length / value->is.stride, f->length, value->is.stride}};
    const struct access *in_order =
        domain_init(&f->domain, &shape, f->accesses, COUNT_OF(f->accesses));
    f->domain.rigid_rows = f->domain.inner[shape.dims[0] > 1] = scans;
    return in_order;
}

/* Ends the kernel with `last`, whose operands are the results of `requests`. */
static void close_kernel(struct fuser *f, struct instruction last,
                         struct request *const *requests) {
    struct nest nest = nest_start(f->c, &f->domain, f->length > 0);
    while (f->visited_count > 0) {
        struct facts *facts = &f->facts[f->visited[--f->visited_count]->id];
        for (struct request *request = TAKE(facts->requests); request; request = request->next)
            request->instruction = write_instruction(f, &nest, request);
        facts->uses_here = 0;
        facts->wanted_elsewhere = facts->under_reduction = false;
    }
    for (int i = 0; i < last.operand_count; i++)
        last.operands[i] = requests[i]->instruction;
    nest_add(&nest, last);
    schedule_kernel(f->c, nest_finish(&nest));
}

/* ---- The steps that store each kind of value ---- */

static struct request *request_for_write(struct fuser *f, const struct value *value,
                                         const struct access *access) {
    f->facts[value->id].uses_here++;
    return request_value(f, value, access);
}

/* Stores `value` in a buffer: in order, or where `layout` says. */
static void add_store(struct fuser *f, const struct value *value, bool is_root, int buffer,
                      const struct layout *layout) {
    const struct access *in_order = open_kernel(f, value, is_root && value->is.kind == VALUE_SCAN);
    const struct access *place = layout ? domain_through(&f->domain, in_order, layout) : in_order;
    if (!place) { /* The layout cuts across the scan's rows. */
        f->facts[value->id].stored = true;
        add_store(f, value, false, buffer, layout);
        return;
    }
    f->product_size = layout ? 0 : value->is.size;
    struct request *request = request_for_write(f, value, in_order);
    grow(f, is_root ? value : NULL);
    close_kernel(f,
                 (struct instruction){INSTR_STORE, value->is.dtype, .operand_count = 1,
                                      .access = place, .buffer = buffer},
                 &request);
}

static void add_scatter(struct fuser *f, const struct value *write, int buffer) {
    const struct value *values = write->is.operands[0], *positions = write->is.operands[2];
    const struct access *in_order = open_kernel(f, values, false);
    const struct access *place = domain_through(&f->domain, in_order, write->is.layout);
    struct request *requests[] = {request_for_write(f, positions, in_order),
                                  request_for_write(f, values, in_order)};
    f->may_reduce = false;
    grow(f, NULL);
    close_kernel(f,
                 (struct instruction){INSTR_SCATTER, GPUC_INT64, write->is.op, .operand_count = 2,
                                      .access = place, .lookup = lookup_of(write),
                                      .buffer = buffer},
                 requests);
}

/* Whether the value has a step of its own, and only one consumer, which can so say where it goes.
 */
static bool is_free_to_place(const struct fuser *f, const struct value *value) {
    const struct facts *facts = &f->facts[value->id];
    return has_own_step(value) && facts->uses == 1 && facts->buffer == NO_BUFFER;
}

/* The base goes into the buffer first, and then the values over it. */
static void add_write(struct fuser *f, const struct value *write, int buffer) {
    const struct value *values = write->is.operands[0], *base = write->is.operands[1];
    if (write->is.operands[2]) {
        add_scatter(f, write, buffer);
    } else {
        bool scans_in_place = values->is.kind == VALUE_SCAN && is_free_to_place(f, values);
        f->facts[values->id].stored &= !scans_in_place;
        add_store(f, values, scans_in_place, buffer, write->is.layout);
    }
    if (base && is_free_to_place(f, base))
        f->facts[base->id].buffer = buffer;
    else if (base)
        add_store(f, base, false, buffer, NULL);
}

static void add_matmul(struct fuser *f, const struct value *product, int buffer) {
    struct plan *plan = f->c->plan;
    int buffers[] = {
        [MATMUL_A] = store(f, product->is.operands[0], BUFFER_SCRATCH),
        [MATMUL_B] = store(f, product->is.operands[1], BUFFER_SCRATCH),
        [MATMUL_C] = buffer,
        [MATMUL_WORKSPACE] =
            plan_add_buffer(plan, BUFFER_SCRATCH, GPUC_UINT8, product->is.matmul->workspace),
    };
    matmul_add_steps(f->c, (struct step){
                               .kind = STEP_MATMUL,
                               .matmul = *product->is.matmul,
                               .buffers = arena_copy(&plan->arena, buffers, sizeof buffers),
                               .buffer_count = COUNT_OF(buffers),
                           });
}

static void add_sort(struct fuser *f, const struct value *positions, int buffer) {
    const struct value *keys = positions->is.operands[0];
    int64_t length = positions->is.length, rows = keys->is.size / length;
    struct sort sort = {(int64_t)dtypes[keys->is.dtype].size, rows, length,
                        positions->is.size / rows};
    sort_add_steps(f->c, &sort, store(f, keys, BUFFER_SCRATCH), buffer);
}

static void add_selection(struct fuser *f, const struct value *positions, int buffer) {
    const struct value *blocks = positions->is.operands[1];
    int from = store(f, positions->is.operands[0], BUFFER_SCRATCH);
    select_add_step(f->c, positions, from, blocks ? store(f, blocks, BUFFER_SCRATCH) : from,
                    buffer);
}

static void add_steps(struct fuser *f, const struct value *value) {
    int buffer = store(f, value, BUFFER_SCRATCH);
    if (value->is.kind == VALUE_MATMUL)
        add_matmul(f, value, buffer);
    else if (value->is.kind == VALUE_SORT)
        add_sort(f, value, buffer);
    else if (value->is.kind == VALUE_SELECT)
        add_selection(f, value, buffer);
    else if (value->is.kind == VALUE_WRITE)
        add_write(f, value, buffer);
    else
        add_store(f, value, true, buffer, NULL);
}

void fuse_values(struct compiler *c) {
    struct fuser *f = ARENA_NEW(&c->scratch, struct fuser, 1);
    f->c = c;
    f->facts = ARENA_NEW(&c->scratch, struct facts, c->ir.count);
    for (int id = 0; id < c->ir.count; id++) {
        f->facts[id].buffer = NO_BUFFER;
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
        if (f->facts[id].stored && value->is.kind != VALUE_INPUT && value->is.size > 0)
            add_steps(f, value);
    }
}
