#include "daemon/compiler/passes.h"
#include "daemon/compiler/strands.h"

#include <inttypes.h>

/* More than any device has, and little enough that sums of buffer sizes cannot overflow. */
#define MAX_BUFFER_BYTES ((size_t)1 << 42)

/* For the plan, and again for the work of making it. One node can become hundreds of steps, so the
 * limit on a graph's nodes is not enough. */
#define MAX_PLAN_GIB 1

/* A library does this many multiply-adds in the time of one operation of a kernel. */
#define PRODUCTS_PER_OPERATION 16
#define BANDED_PER_OPERATION 4
#define OPERATIONS_PER_SORTED 64
#define OPERATIONS_PER_LISTED 4

int plan_add_buffer(struct plan *plan, enum buffer_role role, gpuc_dtype dtype, int64_t elements) {
    int number = plan->buffer_count;
    *ARENA_APPEND(&plan->arena, plan->buffers, plan->buffer_count) = (struct buffer){
        role, dtype, .bytes = (size_t)elements * dtypes[dtype].size, .home = number};
    return number;
}

struct step *plan_add_step(struct plan *plan) {
    return ARENA_APPEND(&plan->arena, plan->steps, plan->step_count);
}

/* For each point. */
static int64_t product_operations(const struct instruction *instruction) {
    const struct band *band = instruction->band;
    if (band)
        return (instruction->kind == INSTR_PRODUCT ? band->k : band->n) / BANDED_PER_OPERATION;
    return instruction->skinny ? skinny_operations(instruction->skinny) : 0;
}

double step_operations(const struct step *step) {
    const struct kernel *kernel = &step->kernel;
    const struct matmul *matmul = &step->matmul;
    if (step->kind == STEP_MATMUL)
        return (double)(matmul->batch * matmul->m * matmul->n) * (double)matmul->k /
               PRODUCTS_PER_OPERATION;
    if (step->kind == STEP_SORT)
        return (double)(step->sort.rows * step->sort.length) *
               (sort_lists_nonzero(&step->sort) ? OPERATIONS_PER_LISTED : OPERATIONS_PER_SORTED);
    int64_t each = max64(kernel->instruction_count, 4);
    for (int i = 0; i < kernel->instruction_count; i++)
        each += product_operations(&kernel->instructions[i]);
    return (double)kernel->rows * (double)kernel->length * (double)each;
}

static void reverse_steps(struct plan *plan) {
    for (int first = 0, last = plan->step_count - 1; first < last; first++, last--) {
        struct step step = plan->steps[first];
        plan->steps[first] = plan->steps[last];
        plan->steps[last] = step;
    }
}

static gpuc_status check_limits(const struct plan *plan) {
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].bytes > MAX_BUFFER_BYTES)
            return FAIL(GPUC_OUT_OF_MEMORY, "out of memory: the job needs an array of %zu bytes",
                        plan->buffers[i].bytes);
    for (int i = 0; i < plan->step_count; i++) {
        const struct kernel *kernel = &plan->steps[i].kernel;
        if (plan->steps[i].kind == STEP_KERNEL && kernel->groups > INT32_MAX)
            return FAIL(GPUC_OVER_LIMIT, "%" PRId64 " elements are too many for one kernel",
                        kernel->rows * kernel->length);
    }
    return GPUC_OK;
}

static gpuc_status run_passes(struct compiler *c) {
    jmp_buf out_of_memory;
    if (setjmp(out_of_memory))
        return FAIL(GPUC_OUT_OF_MEMORY,
                    "out of memory for the job's plan, which may take %d GiB: split the graph",
                    MAX_PLAN_GIB);
    c->scratch.on_failure = c->plan->arena.on_failure = &out_of_memory;
    c->scratch.limit = c->plan->arena.limit = (size_t)MAX_PLAN_GIB << 30;

    lower_graph(c);
    fuse_values(c);
    reverse_steps(c->plan);
    gpuc_status status = check_limits(c->plan);
    if (status == GPUC_OK) {
        choose_strands(c);
        place_scratch(c);
        order_strands(c);
    }
    c->scratch.on_failure = c->plan->arena.on_failure = NULL;
    c->plan->arena.limit = 0;
    return status;
}

gpuc_status plan_new(const struct graph *graph, const struct target *target, struct plan **plan) {
    struct compiler c = {graph, target, calloc(1, sizeof(struct plan)), .ir.arena = &c.scratch};
    gpuc_status status = c.plan ? run_passes(&c) : FAIL_NO_MEMORY();
    ir_done(&c.ir);
    arena_done(&c.scratch);
    if (status == GPUC_OK)
        *plan = c.plan;
    else
        plan_free(c.plan);
    return status;
}

void plan_free(struct plan *plan) {
    if (plan)
        arena_done(&plan->arena);
    free(plan);
}
