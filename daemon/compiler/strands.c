/* Steps that are too small to fill the device are dealt out to a few strands, each of which runs
 * its own in order. A step goes to the strand where a rough clock says that it would start first.
 * Across strands, it waits for the steps that write memory which it touches, or read memory which
 * it writes. Check words need no order, since steps only ever set them. */
#include "daemon/compiler/strands.h"

#include <math.h>

/* Nanoseconds, all rough. A recording that branches is slower to launch, so it must save some. */
#define LEAST_STEP 1500.0
#define CROSSING 2000.0
#define LEAST_SAVING 8000.0
#define LEAST_SHARE_SAVED 0.1
/* For each unit and nanosecond. */
#define OPERATIONS 12
/* The side of what one of a library's groups computes. */
#define PRODUCT_TILE 64

/* A step of each strand. Steps count from 1 here, and 0 is none. */
struct front {
    int steps[MOST_STRANDS];
};

struct memory {
    struct front writers, users;
    int writing; /* the step being added, if it writes here */
};

struct dealer {
    const struct compiler *c;
    struct memory *memories; /* by a buffer's `home` */
    /* Every step uses it, and one that fills it runs alone, as if it wrote there. */
    struct memory device;
    struct front last;
    double *ends;       /* by step */
    struct front *done; /* by step: the last ones that have ended when it has */
    double in_a_row;    /* the time of the steps so far, in one strand */
};

static struct dealer new_dealer(struct compiler *c) {
    return (struct dealer){
        c,
        .memories = ARENA_NEW(&c->scratch, struct memory, c->plan->buffer_count),
        .ends = ARENA_NEW(&c->scratch, double, c->plan->step_count + 1),
        .done = ARENA_NEW(&c->scratch, struct front, c->plan->step_count + 1),
    };
}

static void advance(struct front *front, const struct front *other) {
    for (int strand = 0; strand < MOST_STRANDS; strand++)
        front->steps[strand] = (int)max64(front->steps[strand], other->steps[strand]);
}

/* ---- One step ---- */

static int64_t count_groups(const struct step *step) {
    const struct matmul *matmul = &step->matmul;
    if (step->kind == STEP_KERNEL)
        return step->kernel.groups;
    return matmul->batch * ceil_div(matmul->m, PRODUCT_TILE) * ceil_div(matmul->n, PRODUCT_TILE);
}

static double time_at_work(const struct step *step, const struct target *target) {
    return step_operations(step) / (double)(OPERATIONS * min64(count_groups(step), target->units));
}

static bool fills_device(const struct step *step, const struct target *target) {
    return count_groups(step) >= target->units && time_at_work(step, target) > LEAST_STEP;
}

static struct memory *memory_of(const struct dealer *dealer, int buffer) {
    return &dealer->memories[dealer->c->plan->buffers[buffer].home];
}

static void mark_writes(struct dealer *dealer, const struct step *step, int number) {
    const struct kernel *kernel = &step->kernel;
    if (fills_device(step, dealer->c->target))
        dealer->device.writing = number;
    if (step->kind != STEP_KERNEL || kernel->instruction_count == 0) {
        for (int i = step->kind == STEP_MATMUL ? MATMUL_C : SORT_TO; i < step->buffer_count; i++)
            memory_of(dealer, step->buffers[i])->writing = number;
        return;
    }
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (writes_memory(instruction) || has_ledger(kernel, instruction))
            memory_of(dealer, instruction->buffer)->writing = number;
    }
}

static const struct front *rivals(const struct memory *memory, int number) {
    return memory->writing == number ? &memory->users : &memory->writers;
}

/* The last steps that must end before this one starts. */
static struct front find_needs(struct dealer *dealer, const struct step *step, int number) {
    mark_writes(dealer, step, number);
    struct front needs = *rivals(&dealer->device, number);
    for (int i = 0; i < step->buffer_count; i++)
        advance(&needs, rivals(memory_of(dealer, step->buffers[i]), number));
    return needs;
}

/* What comes before the steps, and after them, is in strand 0. */
static double start_in(const struct dealer *dealer, int strand, const struct front *needs) {
    double start = fmax(dealer->ends[dealer->last.steps[strand]], strand ? CROSSING : 0);
    for (int other = 0; other < MOST_STRANDS; other++)
        if (other != strand && needs->steps[other])
            start = fmax(start, dealer->ends[needs->steps[other]] + CROSSING);
    return start;
}

static void use(struct memory *memory, int strand, int number) {
    memory->users.steps[strand] = number;
    if (memory->writing == number)
        memory->writers.steps[strand] = number;
}

/* Adds to `needs` the step that it follows in its strand. */
static void add_step(struct dealer *dealer, const struct step *step, int number,
                     struct front *needs) {
    double time = LEAST_STEP + time_at_work(step, dealer->c->target);
    dealer->in_a_row += time;
    dealer->ends[number] = start_in(dealer, step->strand, needs) + time;

    needs->steps[step->strand] = dealer->last.steps[step->strand];
    for (int strand = 0; strand < MOST_STRANDS; strand++)
        advance(&dealer->done[number], &dealer->done[needs->steps[strand]]);
    dealer->done[number].steps[step->strand] = dealer->last.steps[step->strand] = number;

    use(&dealer->device, step->strand, number);
    for (int i = 0; i < step->buffer_count; i++)
        use(memory_of(dealer, step->buffers[i]), step->strand, number);
}

/* Leaves out any that another of them has waited for. */
static struct awaited list_awaited(const struct dealer *dealer, const struct front *needs) {
    struct awaited awaited = {0};
    for (int strand = 0; strand < MOST_STRANDS; strand++) {
        int implied = 0;
        for (int other = 0; other < MOST_STRANDS; other++)
            if (other != strand)
                implied = (int)max64(implied, dealer->done[needs->steps[other]].steps[strand]);
        if (needs->steps[strand] > implied)
            awaited.positions[awaited.count++] = needs->steps[strand] - 1;
    }
    return awaited;
}

/* ---- The plan ---- */

static bool pays(const struct dealer *dealer) {
    double saving = dealer->in_a_row - start_in(dealer, 0, &dealer->last);
    return saving >= fmax(LEAST_SAVING, LEAST_SHARE_SAVED * dealer->in_a_row);
}

void choose_strands(struct compiler *c) {
    struct plan *plan = c->plan;
    if (c->target->dialect != DIALECT_CUDA) /* No other device records its launches. */
        return;
    struct dealer dealer = new_dealer(c);
    for (int s = 0; s < plan->step_count; s++) {
        struct step *step = &plan->steps[s];
        struct front needs = find_needs(&dealer, step, s + 1);
        for (int strand = 1; strand < MOST_STRANDS; strand++)
            if (start_in(&dealer, strand, &needs) < start_in(&dealer, step->strand, &needs))
                step->strand = strand;
        add_step(&dealer, step, s + 1, &needs);
    }
    if (!pays(&dealer))
        for (int s = 0; s < plan->step_count; s++)
            plan->steps[s].strand = 0;
}

bool has_strands(const struct plan *plan) {
    for (int s = 0; s < plan->step_count; s++)
        if (plan->steps[s].strand)
            return true;
    return false;
}

void order_strands(struct compiler *c) {
    struct plan *plan = c->plan;
    if (!has_strands(plan))
        return;
    struct dealer dealer = new_dealer(c);
    struct awaited *awaited = ARENA_NEW(&plan->arena, struct awaited, plan->step_count + 1);
    for (int s = 0; s < plan->step_count; s++) {
        struct front needs = find_needs(&dealer, &plan->steps[s], s + 1);
        add_step(&dealer, &plan->steps[s], s + 1, &needs);
        awaited[s] = list_awaited(&dealer, &needs);
    }
    awaited[plan->step_count] = list_awaited(&dealer, &dealer.last);
    plan->awaited = pays(&dealer) ? awaited : NULL;
}
