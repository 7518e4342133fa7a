/* The argument table. Kernels read every address, size and scalar from their job's row of it, so
 * their text holds none, and one launch can serve several jobs. */
#include "daemon/compiler/passes.h"

#include <inttypes.h>
#include <string.h>

static void add_word(struct plan *plan, uint64_t word) {
    *ARENA_APPEND(&plan->arena, plan->row, plan->row_words) = word;
}

void table_add_words(struct plan *plan, const int64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_word(plan, (uint64_t)words[i]);
}

static void patch_next_word(struct plan *plan, int source, size_t bytes) {
    *ARENA_APPEND(&plan->arena, plan->patches, plan->patch_count) =
        (struct patch){plan->row_words, source, (int)bytes};
}

static void add_scalar(struct plan *plan, const struct instruction *scalar) {
    size_t bytes = dtypes[scalar->dtype].size;
    if (scalar->scalar >= 0)
        patch_next_word(plan, scalar->scalar, bytes);
    for (size_t word = 0; word * sizeof(uint64_t) < bytes; word++)
        add_word(plan, scalar->constant[word]);
}

void table_add_address(struct plan *plan, struct step *step, int buffer, size_t byte_offset) {
    *ARENA_APPEND(&plan->arena, step->buffers, step->buffer_count) = buffer;
    patch_next_word(plan, buffer, 0);
    add_word(plan, byte_offset);
}

int table_add_check(struct plan *plan, struct check check) {
    *ARENA_APPEND(&plan->arena, plan->checks, plan->check_count) = check;
    add_word(plan, 0);
    return plan->check_count - 1;
}

static void add_access(struct plan *plan, struct step *step,
                       const struct instruction *instruction) {
    const struct access *access = instruction->access;
    if (touches_memory(instruction))
        table_add_address(plan, step, instruction->buffer,
                          (size_t)access->offset * dtypes[instruction->dtype].size);
    else
        add_word(plan, (uint64_t)access->offset);
    for (int axis = 0; axis < step->kernel.rank; axis++)
        if (!stride_is_literal(access->strides[axis]))
            add_word(plan, (uint64_t)access->strides[axis]);
    if (looks_up(instruction)) {
        add_word(plan, (uint64_t)instruction->lookup.length);
        add_word(plan, (uint64_t)instruction->lookup.stride);
        add_word(plan, (uint64_t)(instruction->lookup.check - step->first_word));
    }
}

/* An extent, and how to divide a 31-bit number by it: multiply by the low half of the second word,
 * and shift right by its high half. */
static void add_extent(struct plan *plan, int64_t extent) {
    uint64_t shift = 31 + (uint64_t)__builtin_ctzll((uint64_t)ceil_pow2(min64(extent, INT32_MAX)));
    add_word(plan, (uint64_t)extent);
    add_word(plan, shift << 32 | (uint32_t)ceil_div((int64_t)1 << shift, extent));
}

void table_add_step(struct compiler *c, struct step *step) {
    struct plan *plan = c->plan;
    const struct kernel *kernel = &step->kernel;
    step->first_word = plan->row_words;
    add_word(plan, (uint64_t)kernel->rows);
    add_word(plan, (uint64_t)kernel->length);
    add_word(plan, (uint64_t)kernel->span);
    for (int axis = 0; axis < kernel->rank; axis++)
        add_extent(plan, kernel->extents[axis]);
    for (int i = 0; i < kernel->instruction_count; i++) {
        struct instruction *instruction = &kernel->instructions[i];
        instruction->word = plan->row_words - step->first_word;
        if (instruction->kind == INSTR_SCALAR)
            add_scalar(plan, instruction);
        else if (instruction->access)
            add_access(plan, step, instruction);
        else if (instruction->skinny)
            skinny_add_words(plan, step, instruction);
        else if (instruction->band)
            band_add_words(plan, step, instruction);
        else if (has_ledger(kernel, instruction))
            table_add_address(plan, step, instruction->buffer, 0);
    }
}

void plan_fill_row(const struct plan *plan, const uint64_t *addresses, const uint8_t *scalars,
                   uint64_t *row) {
    memcpy(row, plan->row, (size_t)plan->row_words * sizeof *row);
    for (int i = 0; i < plan->patch_count; i++) {
        const struct patch *patch = &plan->patches[i];
        if (patch->bytes)
            memcpy(&row[patch->word], scalars + (size_t)patch->source * WIRE_SCALAR_SIZE,
                   (size_t)patch->bytes);
        else
            row[patch->word] += addresses[patch->source];
    }
}

gpuc_status plan_check_indices(const struct plan *plan, const uint64_t *row) {
    for (int i = 0; i < plan->check_count; i++)
        if (row[i])
            return FAIL(GPUC_BAD_INDEX,
                        "node %" PRIu32
                        " (%s): an index is out of range for an axis of length %" PRId64,
                        plan->checks[i].node, ops[plan->checks[i].op].name, plan->checks[i].length);
    return GPUC_OK;
}
