/* From a grown kernel's requests to its instructions. */
#include "daemon/compiler/grower.h"
#include "daemon/compiler/nest.h"

/* More terms than this, added one by one, could lose 8 ulps. */
#define LONGEST_RUN 16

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

static int add_fold(struct nest *nest, const struct definition *is, int first, int second) {
    return nest_add(nest, (struct instruction){INSTR_APPLY, is->dtype, is->op,
                                               .operands = {first, second}, .operand_count = 2});
}

/* Runs of terms are folded one by one onto the identity, and then with each other. */
static int add_terms(struct nest *nest, const struct request *reduction, int64_t first,
                     int64_t count) {
    const struct definition *is = &reduction->value->is;
    if (count > LONGEST_RUN) {
        int half = add_terms(nest, reduction, first, count / 2);
        return add_fold(nest, is, half,
                        add_terms(nest, reduction, first + count / 2, count - count / 2));
    }
    int total = reduction->operands[1]->instruction;
    for (int64_t term = first; term < first + count; term++) {
        total = add_fold(nest, is, total, reduction->terms[term]->instruction);
        nest->instructions[total].adds_a_term = is->op == OP_add;
    }
    return total;
}

struct instruction band_instruction(struct grower *g, enum instruction_kind kind,
                                    const struct value *product, const struct matrices *rows,
                                    int buffer) {
    const struct matmul *sizes = &product->is.calls->first;
    struct band *band = ARENA_NEW(&g->c->plan->arena, struct band, 1);
    *band = (struct band){sizes->batch, sizes->m, sizes->n, sizes->k, .rows = *rows};
    const struct value *right =
        band_locate(product->is.operands[1], sizes->k, sizes->n, &band->right);
    return (struct instruction){kind,
                                product->is.dtype,
                                .operand_count = kind == INSTR_LAST_PRODUCT,
                                .band = band,
                                .buffer = buffer,
                                .matrix_buffer =
                                    store_value(g->c, g->facts, right, BUFFER_SCRATCH)};
}

static int add_first_product(struct grower *g, struct nest *nest, const struct value *product) {
    const struct matmul *sizes = &product->is.calls->first;
    struct matrices rows;
    const struct value *left = band_locate(product->is.operands[0], sizes->m, sizes->k, &rows);
    return nest_add(nest, band_instruction(g, INSTR_PRODUCT, product, &rows,
                                           store_value(g->c, g->facts, left, BUFFER_SCRATCH)));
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
    if (request->terms)
        return add_terms(nest, request, 0, is->length);
    if (is->kind == VALUE_BAND)
        return add_first_product(g, nest, value);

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
        instruction.skinny = arena_copy(&g->c->plan->arena, is->skinny, sizeof *is->skinny);
        instruction.matrix_buffer = store_value(g->c, g->facts, is->operands[0], BUFFER_SCRATCH);
        instruction.buffer = store_value(g->c, g->facts, is->operands[1], BUFFER_SCRATCH);
    }
    if (is->kind != VALUE_SCAN || instruction.operand_count == 2)
        return nest_add(nest, instruction);
    instruction.operand_count = 2;
    return add_fold(nest, is, instruction.operands[2], nest_add(nest, instruction));
}

void close_kernel(struct grower *g, const struct ending *endings, int count) {
    struct nest nest =
        nest_start(g->c, &g->domain, g->reductions > 0 || g->has_scanned || g->band_rows);
    while (g->visited_count > 0) {
        struct facts *facts = &g->facts[g->visited[--g->visited_count]->id];
        for (struct request *request = TAKE(facts->requests); request; request = request->next)
            request->instruction = write_instruction(g, &nest, request);
        facts->uses_here = facts->copies = 0;
        facts->wanted_elsewhere = facts->under_reduction = facts->is_companion = false;
    }
    for (const struct ending *ending = endings; ending < endings + count; ending++) {
        struct instruction write = ending->write;
        for (int i = 0; i < write.operand_count; i++)
            write.operands[i] = ending->requests[i]->instruction;
        nest_add(&nest, write);
    }
    schedule_kernel(g->c, unroll_kernel(g->c, nest_finish(&nest)));
}
