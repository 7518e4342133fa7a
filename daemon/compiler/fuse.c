/* Fusion: which values are stored, and the steps that store each.
 *
 * Stored values are taken from last to first. Most grow a kernel, and a value that it loads becomes
 * stored, and gets steps of its own in turn. */
#include "daemon/compiler/fuser.h"

#define LOAD_COST 2
#define DEAR 1000
/* So many values before a stored one are searched for its companions. */
#define NEARBY 128

struct fuser {
    struct compiler *c;
    struct facts *facts; /* by id */
    struct grower *grower;
};

static bool has_own_step(const struct value *value) {
    return is_unfused(value) || value->is.kind == VALUE_WRITE || value->is.kind == VALUE_SCAN;
}

static int store(struct fuser *f, const struct value *value, enum buffer_role role) {
    return store_value(f->c, f->facts, value, role);
}

/* ---- What is known before any kernel is built ---- */

static void count_uses(struct fuser *f) {
    for (int id = f->c->ir.count; id-- > 0;) {
        const struct value *value = f->c->ir.values[id];
        if (f->facts[id].uses == 0 && !f->facts[id].stored)
            continue;
        bool may_fuse = value->is.kind == VALUE_SCAN && f->facts[id].slices == 0;
        f->facts[id].stored |= has_own_step(value) && !may_fuse;
        for (int i = 0; i < value_arity(value); i++) {
            f->facts[value->is.operands[i]->id].uses++;
            f->facts[value->is.operands[i]->id].slices +=
                value->is.kind == VALUE_VIEW && value->is.size < value->is.operands[i]->is.size;
            f->facts[value->is.operands[i]->id].stored |= reads_from_memory(value, i);
        }
    }
}

static void estimate_cost(struct fuser *f, const struct value *value) {
    struct facts *facts = &f->facts[value->id];
    for (int i = 0; i < value_arity(value) && !value->is.layout && !is_fused_product(value); i++)
        if (!facts->scan && value->is.operands[i]->is.size == value->is.size &&
            !f->facts[value->is.operands[i]->id].stored)
            facts->scan = f->facts[value->is.operands[i]->id].scan;
    if (facts->stored) {
        facts->cost = LOAD_COST;
    } else if (value->is.kind == VALUE_REDUCE) {
        facts->cost = DEAR;
        facts->reduction = value;
    } else if (value->is.kind == VALUE_SCAN) {
        facts->cost = DEAR;
        facts->scan = value;
    } else if (is_fused_product(value)) {
        facts->cost = DEAR;
    } else if (!is_generated(value) && !is_broadcast(value)) {
        facts->cost = 1;
        facts->is_slow = value->is.kind == VALUE_APPLY && op_is_slow(value->is.op, value->is.dtype);
        for (int i = 0; i < value_arity(value); i++) {
            const struct facts *operand = &f->facts[value->is.operands[i]->id];
            facts->cost = (int)min64(facts->cost + operand->cost, DEAR);
            facts->reduction = operand->reduction ? operand->reduction : facts->reduction;
            facts->is_slow |= operand->is_slow;
        }
    }
    /* What is dear and sliced in several ways will be stored. Knowing that now makes what follows
     * from the slices cheap. */
    if (facts->cost > CHEAP && facts->slices > 1 && value->is.kind != VALUE_VIEW)
        *facts = (struct facts){.uses = facts->uses,
                                .cost = LOAD_COST,
                                .stored = true,
                                .buffer = facts->buffer,
                                .scan = facts->scan};
}

static void trace_source(struct fuser *f, const struct value *value) {
    struct facts *facts = &f->facts[value->id];
    for (int i = 0; i < value_arity(value) && !is_broadcast(value); i++) {
        const struct value *operand = value->is.operands[i];
        const struct facts *known = &f->facts[operand->id];
        const struct value *source = known->stored ? operand : known->source;
        if (!source || (facts->source && facts->source->is.size >= source->is.size))
            continue;
        facts->source = source;
        facts->order = value->is.layout ? value->is.layout : known->stored ? NULL : known->order;
    }
}

/* ---- Several results from one pass ---- */

/* Whether kernels for the two would read the same array in the same order. */
static bool walk_alike(const struct fuser *f, const struct value *a, const struct value *b) {
    const struct facts *first = &f->facts[a->id], *second = &f->facts[b->id];
    return a->is.size == b->is.size && first->source && first->source == second->source &&
           first->order == second->order && !has_own_step(a) && !has_own_step(b) &&
           !is_fused_product(b);
}

static bool awaits_step(const struct fuser *f, const struct value *value) {
    const struct facts *facts = &f->facts[value->id];
    return facts->stored && !facts->has_step && value->is.kind != VALUE_INPUT && value->is.size > 0;
}

/* Lists `last` and the stored values that are as well computed with it. That is later than their
 * own place, so no step up to this one may need them: `feeds` marks what such steps need. */
static int find_companions(struct fuser *f, const struct value *last, const struct value **values) {
    int count = 0;
    values[count++] = last;
    for (int id = last->id; id >= max64(last->id - NEARBY, 0); id--) {
        const struct value *value = f->c->ir.values[id];
        bool is_needed = f->facts[id].feeds == last->id, awaits = awaits_step(f, value);
        if (awaits && !is_needed && value != last && count < MOST_STORED_TOGETHER &&
            walk_alike(f, last, value))
            values[count++] = value;
        for (int i = 0; i < value_arity(value) && (awaits || is_needed); i++)
            f->facts[value->is.operands[i]->id].feeds = last->id;
    }
    return count;
}

static void add_kernel(struct fuser *f, const struct value *value) {
    const struct value *values[MOST_STORED_TOGETHER];
    grow_stores(f->grower, values, find_companions(f, value, values));
}

/* ---- The steps that store each kind of value ---- */

/* Whether the value has a step of its own, and only one consumer, which can so say where it goes.
 */
static bool is_free_to_place(const struct fuser *f, const struct value *value) {
    const struct facts *facts = &f->facts[value->id];
    return has_own_step(value) && facts->uses == 1 && facts->buffer == NO_BUFFER;
}

/* Lists `last` and the parts of its join just before it that one kernel can write too. They then
 * share their loads, and the results of a stack along the last axis go out side by side. */
static int find_parts(const struct fuser *f, const struct value *last,
                      const struct value **writes) {
    int64_t size = last->is.operands[0]->is.size;
    int count = 0;
    for (const struct value *write = last; write && count < MOST_PARTS;
         write = write->is.operands[1]) {
        const struct value *part = write->is.operands[0];
        if (write->is.op != OP_concat || part->is.size != size || has_own_step(part) ||
            (write != last && !is_free_to_place(f, write)))
            break;
        writes[count++] = write;
    }
    return count;
}

/* The base goes into the buffer first, and then the values over it. */
static void add_write(struct fuser *f, const struct value *write, int buffer) {
    const struct value *values = write->is.operands[0], *base = write->is.operands[1];
    const struct value *parts[MOST_PARTS];
    int part_count = find_parts(f, write, parts);
    if (part_count > 1) {
        for (int i = 0; i < part_count; i++)
            f->facts[parts[i]->id].has_step = true;
        grow_parts(f->grower, parts, part_count, buffer);
        base = parts[part_count - 1]->is.operands[1];
    } else if (write->is.operands[2]) {
        grow_scatter(f->grower, write, buffer);
    } else {
        bool scans_in_place = values->is.kind == VALUE_SCAN && is_free_to_place(f, values);
        f->facts[values->id].stored &= !scans_in_place;
        grow_store(f->grower, values, scans_in_place, buffer, write->is.layout);
    }
    if (base && is_free_to_place(f, base)) {
        f->facts[base->id].buffer = buffer;
        f->facts[base->id].stored = true;
    } else if (base) {
        grow_store(f->grower, base, false, buffer, NULL);
    }
}

static void add_matmul(struct fuser *f, const struct value *product, int buffer) {
    int a = store(f, product->is.operands[0], BUFFER_SCRATCH);
    int b = store(f, product->is.operands[1], BUFFER_SCRATCH);
    matmul_add_steps(f->c, product->is.calls, a, b, buffer);
}

static void add_selection(struct fuser *f, const struct value *positions, int buffer) {
    const struct value *blocks = positions->is.operands[1];
    int from = store(f, positions->is.operands[0], BUFFER_SCRATCH);
    select_add_step(f->c, positions, from, blocks ? store(f, blocks, BUFFER_SCRATCH) : from,
                    buffer);
}

static bool is_private(const struct fuser *f, const struct value *value) {
    return f->facts[value->id].uses == 1 && !f->facts[value->id].stored;
}

static void add_steps(struct fuser *f, const struct value *value) {
    int buffer = store(f, value, BUFFER_SCRATCH);
    struct matrices results;
    const struct value *band = band_place(value, &results);
    if (band && (band == value || is_private(f, band)))
        grow_last_product(f->grower, band, buffer, &results);
    else if (value->is.kind == VALUE_MATMUL)
        add_matmul(f, value, buffer);
    else if (value->is.kind == VALUE_SORT)
        sort_add_steps(f->c, value->is.sort, store(f, value->is.operands[0], BUFFER_SCRATCH),
                       buffer);
    else if (value->is.kind == VALUE_SELECT)
        add_selection(f, value, buffer);
    else if (value->is.kind == VALUE_WRITE)
        add_write(f, value, buffer);
    else
        add_kernel(f, value);
}

void fuse_values(struct compiler *c) {
    struct facts *facts = ARENA_NEW(&c->scratch, struct facts, c->ir.count);
    struct fuser *f = &(struct fuser){c, facts, grower_new(c, facts)};
    for (int id = 0; id < c->ir.count; id++) {
        f->facts[id].buffer = NO_BUFFER;
        if (c->ir.values[id]->is.kind == VALUE_INPUT)
            store(f, c->ir.values[id], BUFFER_INPUT);
    }
    c->plan->outputs = ARENA_NEW(&c->plan->arena, int, c->graph->wire->n_outputs);
    for (size_t output = 0; output < c->graph->wire->n_outputs; output++)
        c->plan->outputs[output] = store(f, c->outputs[output], BUFFER_OUTPUT);

    count_uses(f);
    for (int id = 0; id < c->ir.count; id++) {
        estimate_cost(f, c->ir.values[id]);
        trace_source(f, c->ir.values[id]);
    }
    for (int id = c->ir.count; id-- > 0;)
        if (awaits_step(f, c->ir.values[id]))
            add_steps(f, c->ir.values[id]);
}
