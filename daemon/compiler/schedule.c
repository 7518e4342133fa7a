/* Schedules: how a kernel's domain is shared among threads. They are chosen from structure and size
 * class alone, so that kernels of different sizes have the same text. */
#include "daemon/compiler/nest.h"

#include <string.h>

#define USUAL_GROUP_SIZE 256
#define VECTOR_BYTES 16
#define WARP 32

/* A long row is split until there are this many groups for each unit of the device, */
#define GROUPS_PER_UNIT 32
#define HOST_PARTS_PER_UNIT 4
/* but each part keeps this many steps of its team's loop. */
#define LEAST_STEPS 4
/* A running group cannot be stopped, so its threads together take at most this many steps, which is
 * about 100 microseconds, unless the partial results would then be more than this many. */
#define MOST_THREAD_STEPS ((int64_t)32 * USUAL_GROUP_SIZE)
#define MOST_PARTIALS ((int64_t)1 << 22)

/* The host works on about this many rows side by side in a column, and this many points a step. */
#define HOST_COLUMNS 1024
#define HOST_STEP 8192
/* Nor can its tasks be stopped. This many steps take a few milliseconds. */
#define MOST_HOST_STEPS 256

int kernel_passes(const struct kernel *kernel) {
    int passes = 1;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        passes = (int)max64(passes, instruction->stage + instruction->inner);
    }
    return passes;
}

/* How many elements are read or written with gaps if neighbouring threads step along `axis`. */
static int64_t scattered_elements(const struct kernel *kernel, int axis) {
    int64_t total = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (!instruction->inner || !touches_memory(instruction) ||
            llabs(instruction->access->strides[axis]) <= 1)
            continue;
        int64_t elements = 1;
        for (int other = 0; other < kernel->rank; other++)
            elements *= instruction->access->strides[other] ? kernel->extents[other] : 1;
        total += elements;
    }
    return total;
}

static bool has_instruction(const struct kernel *kernel, enum instruction_kind kind) {
    return find_instruction(kernel, kind) < kernel->instruction_count;
}

static enum schedule choose_schedule(const struct kernel *kernel) {
    if (has_instruction(kernel, INSTR_SCAN)) { /* Its store comes last, and follows memory. */
        const struct access *store = kernel->instructions[kernel->instruction_count - 1].access;
        return llabs(store->strides[kernel->rank - 1]) > 1 && kernel->outer_rank > 0
                   ? SCHEDULE_COLUMN
                   : SCHEDULE_ROW;
    }
    if (!has_instruction(kernel, INSTR_REDUCE))
        return has_instruction(kernel, INSTR_PRODUCT) ? SCHEDULE_SKINNY : SCHEDULE_MAP;
    bool across = kernel->outer_rank > 0 && scattered_elements(kernel, kernel->outer_rank - 1) <
                                                scattered_elements(kernel, kernel->rank - 1);
    return across ? SCHEDULE_COLUMN : SCHEDULE_ROW;
}

/* How many points a thread holds at once: enough loads in flight to hide their latency, but not so
 * many copies of a long computation that it compiles slowly and spills. */
static int points_per_thread(const struct kernel *kernel) {
    int64_t weight = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        int64_t words = ceil_div((int64_t)dtypes[instruction->dtype].size, 4);
        weight += instruction->inner ? words * (touches_memory(instruction) ? 4 : 1) : 0;
    }
    return weight <= 32 ? 16 : weight <= 64 ? 8 : weight <= 192 ? 4 : 1;
}

static int choose_lanes(const struct kernel *kernel, int most) {
    int axis = kernel_lane_axis(kernel);
    int64_t lanes = 1;
    for (int i = 0; i < kernel->instruction_count && axis >= 0; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (instruction->inner && touches_memory(instruction) &&
            instruction->access->strides[axis] == 1)
            lanes = max64(lanes, VECTOR_BYTES / (int64_t)dtypes[instruction->dtype].size);
    }
    lanes = min64(lanes, most);
    while (lanes > 1 && kernel->extents[axis] % lanes != 0)
        lanes /= 2;
    return (int)lanes;
}

static struct tiling choose_tiling(const struct kernel *kernel, const struct target *target) {
    int points = points_per_thread(kernel), lanes = choose_lanes(kernel, points);
    int64_t unroll = min64(points / lanes, 8);
    int64_t group_size = min64(USUAL_GROUP_SIZE, target->max_group_size), team = group_size;
    bool revisits = kernel_passes(kernel) > 1, scans = has_instruction(kernel, INSTR_SCAN);
    /* Small work is over sooner on more threads. */
    bool is_small = kernel->rows * kernel->length < group_size * points * target->units;
    int64_t items = kernel->schedule == SCHEDULE_COLUMN ? kernel->length : kernel->length / lanes;

    if (kernel->schedule == SCHEDULE_MAP)
        return (struct tiling){(int)group_size, (int)team, lanes,
                               .unroll = is_small ? 1 : (int)unroll};
    int64_t wanted = ceil_pow2(ceil_div(items, is_small ? 1 : unroll));
    if (kernel->schedule == SCHEDULE_COLUMN) {
        int64_t across = min64(ceil_pow2(kernel->rows / lanes), min64(WARP, group_size / 4));
        team = scans ? 1 : min64(wanted, group_size / across);
    } else {
        /* At least four neighbours share a row, so that they read whole sectors together. */
        team = min64(max64(wanted, min64(ceil_pow2(items), 4)),
                     revisits ? target->max_group_size : group_size);
        group_size = max64(group_size, team);
    }
    int64_t whole_row = ceil_pow2(ceil_div(items, team));
    /* A team that scans meets at barriers, so it cannot be in a loop that some threads leave. */
    bool resident = scans ? kernel->schedule == SCHEDULE_ROW
                          : revisits && whole_row * lanes <= 2 * (int64_t)points;
    return (struct tiling){(int)group_size, (int)team, lanes,
                           (int)(resident ? whole_row : min64(unroll, whole_row)),
                           .resident = resident};
}

static void set_span(struct kernel *kernel, int64_t span) {
    kernel->span = min64(span, kernel->length);
    kernel->splits = ceil_div(kernel->length, kernel->span);
}

/* The span that gives `wanted` pieces of work in all from `blocks` blocks of rows, or more pieces
 * if they would be longer than `most_steps`. */
static int64_t span_for(const struct kernel *kernel, int64_t blocks, int64_t wanted, int64_t step,
                        int64_t most_steps) {
    if (kernel_passes(kernel) > 1 || has_instruction(kernel, INSTR_SCAN))
        return kernel->length;
    int64_t least =
        min64(ceil_div(kernel->length, most_steps * step), MOST_PARTIALS / kernel->rows);
    int64_t parts = max64(ceil_div(wanted, blocks), least);
    return step * max64(ceil_div(kernel->length, step * parts), LEAST_STEPS);
}

static void split_for_host(struct kernel *kernel, const struct target *target) {
    int64_t side_by_side =
        kernel->schedule == SCHEDULE_COLUMN ? min64(kernel->rows, HOST_COLUMNS) : 1;
    set_span(kernel, kernel->schedule == SCHEDULE_MAP
                         ? kernel->length
                         : span_for(kernel, ceil_div(kernel->rows, side_by_side),
                                    (int64_t)target->units * HOST_PARTS_PER_UNIT,
                                    HOST_STEP / side_by_side, MOST_HOST_STEPS));
}

static void split_for_groups(struct kernel *kernel, const struct target *target,
                             const struct tiling *tiling) {
    bool column = kernel->schedule == SCHEDULE_COLUMN;
    int64_t rows_per_group =
        (int64_t)(tiling->group_size / tiling->team) * (column ? tiling->lanes : 1);
    int64_t blocks = ceil_div(kernel->rows, rows_per_group);
    int64_t step = (int64_t)tiling->team * tiling->unroll * (column ? 1 : tiling->lanes);
    set_span(kernel, kernel->schedule == SCHEDULE_MAP
                         ? step
                         : span_for(kernel, blocks, (int64_t)target->units * GROUPS_PER_UNIT, step,
                                    MOST_THREAD_STEPS / tiling->group_size));
    kernel->group_size = tiling->group_size;
    kernel->groups = blocks * kernel->splits;
}

/* A thread of a skinny kernel takes up to a quad of one vector's results in a round. */
static struct tiling share_product(struct compiler *c, struct kernel *kernel) {
    const struct instruction *instruction =
        &kernel->instructions[find_instruction(kernel, INSTR_PRODUCT)];
    const struct skinny *product = instruction->product;
    struct skinny_tiling skinny = skinny_choose_tiling(c->target, product);
    int64_t cells = skinny.jobs * skinny.vectors * skinny.results;
    int lanes = product->is_by_vector && cells > skinny.group_size ? choose_lanes(kernel, 4) : 1;
    while (product->matrix.count % lanes != 0)
        lanes /= 2;
    skinny.is_one_round = cells <= skinny.group_size * lanes;

    set_span(kernel, kernel->length);
    kernel->group_size = (int)skinny.group_size;
    kernel->groups = ceil_div(product->matrix.count, skinny.results);
    kernel->jobs_per_group = (int)skinny.jobs;
    c->plan->buffers[instruction->buffer].is_common |= skinny.jobs > 1;
    return (struct tiling){kernel->group_size, kernel->group_size, lanes, 1, true, skinny};
}

static struct domain domain_of(const struct kernel *kernel) {
    struct domain domain = {.rank = kernel->rank};
    memcpy(domain.extents, kernel->extents, sizeof domain.extents);
    for (int axis = kernel->outer_rank; axis < kernel->rank; axis++)
        domain.inner[axis] = true;
    return domain;
}

/* Makes a split kernel store its partial results, and adds the kernel that combines them and does
 * whatever followed. Each starts as a copy, from which nest_finish drops what it does not need. */
static void add_combining_step(struct compiler *c, struct kernel *kernel) {
    struct domain whole = domain_of(kernel), parts = whole;
    parts.rank = kernel->outer_rank + 1;
    parts.extents[kernel->outer_rank] = kernel->splits;
    struct access by_row = {0};
    int64_t stride = 1;
    for (int axis = kernel->outer_rank; axis-- > 0; stride *= kernel->extents[axis])
        by_row.strides[axis] = stride;
    struct access by_part = by_row;
    by_part.strides[kernel->outer_rank] = kernel->rows;

    struct nest first = nest_start(c, &whole, true), second = nest_start(c, &parts, true);
    int *in_first = ARENA_NEW(&c->scratch, int, kernel->instruction_count);
    int *in_second = ARENA_NEW(&c->scratch, int, kernel->instruction_count);
    for (int i = 0; i < kernel->instruction_count; i++) {
        struct instruction partial = kernel->instructions[i], final = partial;
        for (int k = 0; k < partial.operand_count; k++) {
            partial.operands[k] = in_first[partial.operands[k]];
            final.operands[k] = in_second[final.operands[k]];
        }
        if (partial.kind != INSTR_STORE)
            in_first[i] = nest_add(&first, partial);
        if (partial.kind == INSTR_REDUCE) {
            int buffer = plan_add_buffer(c->plan, BUFFER_SCRATCH, partial.dtype,
                                         kernel->rows * kernel->splits);
            nest_add(&first,
                     (struct instruction){INSTR_STORE, partial.dtype, .operands = {in_first[i]},
                                          .operand_count = 1, .access = &by_row, .buffer = buffer});
            final.operands[0] =
                nest_add(&second, (struct instruction){INSTR_LOAD, partial.dtype,
                                                       .access = &by_part, .buffer = buffer});
        }
        if (!final.inner)
            in_second[i] = nest_add(&second, final);
    }
    schedule_kernel(c, nest_finish(&second));

    struct kernel partials = nest_finish(&first);
    partials.schedule = kernel->schedule;
    partials.span = kernel->span;
    partials.splits = kernel->splits;
    partials.group_size = kernel->group_size;
    partials.groups = kernel->groups;
    *kernel = partials;
}

void schedule_kernel(struct compiler *c, struct kernel kernel) {
    bool compiles = c->target->dialect != DIALECT_NONE;
    struct tiling tiling = {0};
    kernel.schedule = choose_schedule(&kernel);
    if (kernel.schedule == SCHEDULE_SKINNY) {
        tiling = share_product(c, &kernel);
    } else if (compiles) {
        tiling = choose_tiling(&kernel, c->target);
        split_for_groups(&kernel, c->target, &tiling);
    } else {
        split_for_host(&kernel, c->target);
    }
    if (kernel.splits > 1 && kernel.schedule != SCHEDULE_MAP)
        add_combining_step(c, &kernel);

    struct step *step = plan_add_step(c->plan);
    *step = (struct step){.kind = STEP_KERNEL, .kernel = kernel};
    table_add_step(c, step);
    if (compiles)
        step->kernel.source = emit_kernel(c, &step->kernel, &tiling);
}
