#include "daemon/compiler/nest.h"

struct nest nest_start(struct compiler *c, const struct domain *domain, bool reduces) {
    struct nest nest = {c, *domain, reduces, NULL, 0};
    for (int axis = 0; axis < domain->rank; axis++)
        nest.domain.inner[axis] |= !reduces;
    return nest;
}

struct domain kernel_domain(const struct kernel *kernel) {
    struct domain domain = {.rank = kernel->rank};
    for (int axis = 0; axis < kernel->rank; axis++) {
        domain.extents[axis] = kernel->extents[axis];
        domain.inner[axis] = axis >= kernel->outer_rank;
    }
    return domain;
}

bool *find_moving(struct compiler *c, const struct kernel *kernel, int axis) {
    bool *moves = ARENA_NEW(&c->scratch, bool, kernel->instruction_count);
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        moves[i] = axis < 0 || instruction->kind == INSTR_PRODUCT ||
                   instruction->kind == INSTR_SCAN ||
                   (instruction->access && instruction->access->strides[axis] != 0);
        for (int k = 0; k < instruction->operand_count; k++)
            moves[i] |= moves[instruction->operands[k]];
    }
    return moves;
}

static bool moves_along_rows(const struct domain *domain, const struct access *access) {
    for (int axis = 0; axis < domain->rank; axis++)
        if (domain->inner[axis] && access->strides[axis] != 0)
            return true;
    return false;
}

/* An inner copy of an outer value: the choice between it and itself. */
static int spread(struct nest *nest, int outer) {
    int truth = nest_add(nest, (struct instruction){INSTR_SCALAR, GPUC_BOOL, .scalar = -1});
    return nest_add(nest, (struct instruction){INSTR_APPLY,
                                               nest->instructions[outer].dtype,
                                               OP_where,
                                               {truth, outer, outer},
                                               3,
                                               .inner = true});
}

/* How many of an inner instruction's first operands must be inner too. */
static int operands_by_point(const struct instruction *instruction) {
    if (instruction->kind == INSTR_SCATTER)
        return 2;
    return instruction->kind != INSTR_APPLY && instruction->operand_count > 0;
}

int nest_add(struct nest *nest, struct instruction instruction) {
    if (instruction.access)
        instruction.inner = moves_along_rows(&nest->domain, instruction.access) ||
                            (writes_memory(&instruction) && !nest->reduces);
    instruction.inner |= instruction.kind == INSTR_REDUCE || instruction.kind == INSTR_SCAN ||
                         instruction.kind == INSTR_PRODUCT ||
                         instruction.kind == INSTR_LAST_PRODUCT;
    instruction.stage = 0;
    for (int i = 0; i < instruction.operand_count; i++) {
        const struct instruction *operand = &nest->instructions[instruction.operands[i]];
        instruction.inner |= operand->inner;
        instruction.stage = (int)max64(instruction.stage, operand->stage);
    }
    for (int i = 0; instruction.inner && i < operands_by_point(&instruction); i++)
        if (!nest->instructions[instruction.operands[i]].inner)
            instruction.operands[i] = spread(nest, instruction.operands[i]);
    if (instruction.kind == INSTR_REDUCE) {
        instruction.inner = false;
        instruction.stage++;
    }
    *ARENA_APPEND(&nest->c->scratch, nest->instructions, nest->count) = instruction;
    return nest->count - 1;
}

/* Moves the instructions that some store needs to the kernel. */
static void keep_needed(const struct nest *nest, struct kernel *kernel) {
    enum { UNNEEDED, NEEDED };
    int *numbers = ARENA_NEW(&nest->c->scratch, int, nest->count), needed = 0;
    for (int i = nest->count; i-- > 0;) {
        const struct instruction *instruction = &nest->instructions[i];
        if (!writes_memory(instruction) && numbers[i] == UNNEEDED)
            continue;
        numbers[i] = NEEDED;
        needed++;
        for (int k = 0; k < instruction->operand_count; k++)
            numbers[instruction->operands[k]] = NEEDED;
    }
    kernel->instructions = ARENA_NEW(&nest->c->plan->arena, struct instruction, needed);
    for (int i = 0; i < nest->count; i++) {
        if (numbers[i] == UNNEEDED)
            continue;
        numbers[i] = kernel->instruction_count++;
        struct instruction *kept = &kernel->instructions[numbers[i]];
        *kept = nest->instructions[i];
        for (int k = 0; k < kept->operand_count; k++)
            kept->operands[k] = numbers[kept->operands[k]];
    }
}

/* The access to memory whose order the inner axes follow: an inner store, else the widest load. */
static const struct access *leading_access(const struct nest *nest, const struct kernel *kernel) {
    const struct access *leader = NULL;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (instruction->op == OP_put_along_axis) /* The last put wins, so they keep their order. */
            return NULL;
        if (!instruction->inner || !touches_memory(instruction))
            continue;
        if (!leader || instruction->kind == INSTR_STORE ||
            domain_repeats(&nest->domain, instruction->access) <
                domain_repeats(&nest->domain, leader))
            leader = instruction->access;
    }
    return leader;
}

static bool comes_before(const struct domain *domain, const struct access *leader, int a, int b) {
    if (domain->inner[a] != domain->inner[b])
        return domain->inner[b];
    return domain->inner[a] && leader && leader->strides[b] != 0 &&
           llabs(leader->strides[a]) > llabs(leader->strides[b]);
}

/* Whether every access runs on from the end of axis `second` into the next step of `first`. */
static bool can_merge(const struct domain *domain, const struct kernel *kernel, int first,
                      int second) {
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct access *access = kernel->instructions[i].access;
        if (access && access->strides[first] != access->strides[second] * domain->extents[second])
            return false;
    }
    return domain->inner[first] == domain->inner[second];
}

struct kernel nest_finish(struct nest *nest) {
    const struct domain *domain = &nest->domain;
    struct kernel kernel = {.rows = 1, .length = 1};
    keep_needed(nest, &kernel);

    const struct access *leader = leading_access(nest, &kernel);
    int order[DOMAIN_MAX_RANK];
    for (int axis = 0; axis < domain->rank; axis++) {
        int at = axis;
        for (; at > 0 && comes_before(domain, leader, axis, order[at - 1]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }

    int stride_from[DOMAIN_MAX_RANK] = {0}; /* for each axis of the kernel, one of the domain */
    for (int i = 0; i < domain->rank; i++) {
        int axis = order[i];
        if (i == 0 || !can_merge(domain, &kernel, order[i - 1], axis)) {
            kernel.extents[kernel.rank++] = 1;
            kernel.outer_rank += !domain->inner[axis];
        }
        stride_from[kernel.rank - 1] = axis;
        kernel.extents[kernel.rank - 1] *= domain->extents[axis];
        *(domain->inner[axis] ? &kernel.length : &kernel.rows) *= domain->extents[axis];
    }

    for (int i = 0; i < kernel.instruction_count; i++) {
        const struct access *before = kernel.instructions[i].access;
        if (!before)
            continue;
        struct access *after = ARENA_NEW(&nest->c->plan->arena, struct access, 1);
        after->offset = before->offset;
        for (int axis = 0; axis < kernel.rank; axis++)
            after->strides[axis] = before->strides[stride_from[axis]];
        kernel.instructions[i].access = after;
    }
    return kernel;
}
