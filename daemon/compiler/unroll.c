/* Rewriting a kernel's loops. Unrolling an axis gives each thread several of its points, which
 * then share what they have in common, and whose neighbouring elements move as vectors. */
#include "daemon/compiler/nest.h"

#include <string.h>

/* Bounds on the result. An OpenCL kernel can have 128 arguments. */
#define MOST_INSTRUCTIONS 320
#define MOST_ACCESSES 96

/* How many rows share each load of a fold over pairs. */
#define SHARERS 4

static bool is_same(const struct instruction *a, const struct instruction *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || a->op != b->op || writes_memory(a) ||
        a->operand_count != b->operand_count || a->adds_a_term != b->adds_a_term ||
        memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof(int)) != 0)
        return false;
    if (a->kind == INSTR_SCALAR)
        return a->scalar == b->scalar && a->constant[0] == b->constant[0];
    if (!a->access || !b->access)
        return a->access == b->access;
    return a->buffer == b->buffer && memcmp(a->access, b->access, sizeof *a->access) == 0 &&
           a->lookup.length == b->lookup.length && a->lookup.stride == b->lookup.stride &&
           a->lookup.check == b->lookup.check;
}

static int add_once(struct nest *nest, struct instruction instruction) {
    for (int i = 0; i < nest->count; i++)
        if (is_same(&nest->instructions[i], &instruction))
            return i;
    return nest_add(nest, instruction);
}

/* For another nest, which works out its level again. */
static struct instruction renumbered(struct instruction instruction, const int *numbers) {
    instruction.inner = false;
    for (int k = 0; k < instruction.operand_count; k++)
        instruction.operands[k] = numbers[instruction.operands[k]];
    return instruction;
}

/* Where the access is for one of `copies` neighbours along an axis, in a loop that takes them all
 * at each step. If that is the only step, the axis goes. */
static const struct access *access_of_copy(struct nest *nest, const struct access *access, int axis,
                                           int64_t copies, int64_t copy, bool axis_goes) {
    struct access *moved = arena_copy(&nest->c->scratch, access, sizeof *access);
    moved->offset += copy * access->strides[axis];
    moved->strides[axis] *= copies;
    for (int later = axis; axis_goes && later < DOMAIN_MAX_RANK; later++)
        moved->strides[later] = later + 1 < DOMAIN_MAX_RANK ? access->strides[later + 1] : 0;
    return moved;
}

/* `copies` divides the axis, which no reduction runs along. */
static struct kernel unroll_axis(struct compiler *c, const struct kernel *kernel, int axis,
                                 int64_t copies) {
    struct domain domain = kernel_domain(kernel);
    bool axis_goes = (domain.extents[axis] /= copies) == 1;
    domain.rank -= axis_goes;
    for (int later = axis; axis_goes && later < domain.rank; later++) {
        domain.extents[later] = domain.extents[later + 1];
        domain.inner[later] = domain.inner[later + 1];
    }
    struct nest nest = nest_start(c, &domain, kernel_has(kernel, INSTR_REDUCE));
    int *numbers = ARENA_NEW(&c->scratch, int, kernel->instruction_count);
    for (int64_t copy = 0; copy < copies; copy++) {
        for (int i = 0; i < kernel->instruction_count; i++) {
            struct instruction instruction = renumbered(kernel->instructions[i], numbers);
            if (instruction.access)
                instruction.access =
                    access_of_copy(&nest, instruction.access, axis, copies, copy, axis_goes);
            numbers[i] = add_once(&nest, instruction);
        }
    }
    return nest_finish(&nest);
}

static bool try_to_unroll(struct compiler *c, struct kernel *kernel, int axis, int64_t copies) {
    if (kernel->instruction_count > MOST_INSTRUCTIONS)
        return false;
    struct kernel unrolled = unroll_axis(c, kernel, axis, copies);
    int accesses = 0;
    for (int i = 0; i < unrolled.instruction_count; i++)
        accesses += unrolled.instructions[i].access != NULL;
    if (unrolled.instruction_count > MOST_INSTRUCTIONS || accesses > MOST_ACCESSES)
        return false;
    *kernel = unrolled;
    return true;
}

/* Whether some computing stands still along the axis, or a device's memory runs along it. The host
 * would have to pick such memory apart. */
static bool gains_by_unrolling(struct compiler *c, const struct kernel *kernel, int axis) {
    const bool *moves = find_moving(c, kernel, axis);
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        int64_t stride = instruction->access ? instruction->access->strides[axis] : 0;
        if (instruction->inner && touches_memory(instruction) && llabs(stride) == 1 &&
            c->target->dialect != DIALECT_NONE)
            return true;
        if (instruction->inner && instruction->kind == INSTR_APPLY && !moves[i])
            return true;
    }
    return false;
}

/* Whether some inner load moves along the axis, and some other stands still. */
static bool pairs_along(const struct kernel *kernel, int axis) {
    bool moves = false, stands = false;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *load = &kernel->instructions[i];
        if (load->kind != INSTR_LOAD || !load->inner)
            continue;
        if (!is_reused(kernel, load))
            return false;
        *(load->access->strides[axis] ? &moves : &stands) = true;
    }
    return moves && stands;
}

static int count_free_axes(const struct kernel *kernel) {
    return kernel_has(kernel, INSTR_REDUCE) ? kernel->outer_rank : kernel->rank;
}

struct kernel unroll_kernel(struct compiler *c, struct kernel kernel) {
    if (!is_worth_unrolling(c->target, kernel.rows * kernel.length / SHORT_AXIS) ||
        kernel_has(&kernel, INSTR_SCAN) || kernel_has(&kernel, INSTR_PRODUCT) || band_of(&kernel) ||
        (kernel_has(&kernel, INSTR_SCATTER) && scatters_in_order(c->target)))
        return kernel;
    bool keeps_rows = kernel_passes(&kernel) > 1;
    for (int axis = count_free_axes(&kernel); axis-- > 0 && !keeps_rows;)
        if (axis < count_free_axes(&kernel) && kernel.extents[axis] <= SHORT_AXIS &&
            gains_by_unrolling(c, &kernel, axis))
            try_to_unroll(c, &kernel, axis, kernel.extents[axis]);

    /* In a fold over pairs, such as distances, a thread takes a block of results. */
    if (c->target->dialect == DIALECT_NONE || keeps_rows ||
        !is_worth_unrolling(c->target, kernel.rows / SHARERS))
        return kernel;
    for (int axis = kernel.outer_rank, blocked = 0; axis-- > 0 && blocked < 2;) {
        int64_t copies = kernel.extents[axis] % SHARERS == 0 ? SHARERS : 2;
        if (axis < kernel.outer_rank && kernel.extents[axis] % copies == 0 &&
            pairs_along(&kernel, axis))
            blocked += try_to_unroll(c, &kernel, axis, copies);
    }
    return kernel;
}

struct kernel map_as_rows(struct compiler *c, const struct kernel *map, int axis) {
    struct domain domain = kernel_domain(map);
    for (int other = 0; other < domain.rank; other++)
        domain.inner[other] = other == axis;
    struct nest nest = nest_start(c, &domain, true);
    int *numbers = ARENA_NEW(&c->scratch, int, map->instruction_count);
    for (int i = 0; i < map->instruction_count; i++)
        numbers[i] = nest_add(&nest, renumbered(map->instructions[i], numbers));
    return nest_finish(&nest);
}
