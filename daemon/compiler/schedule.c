/* Schedules: which way a kernel's domain is walked, and into how many parts its rows are cut. */
#include "daemon/compiler/nest.h"

#include <string.h>

/* Unless each unit of the device has a few groups, rows are split until it has this many, */
#define GROUPS_PER_UNIT 8
#define FEW_GROUPS_PER_UNIT 4
#define HOST_PARTS_PER_UNIT 4
/* but each part keeps this many steps of its team's loop. */
#define LEAST_STEPS 4
/* A running group cannot be stopped, so its threads together take at most this many points, which
 * is about 100 microseconds, unless the partial results would then be more than this many. */
#define MOST_GROUP_POINTS ((int64_t)1 << 17)
#define MOST_PARTIALS ((int64_t)1 << 22)
/* Work of many seconds can afford more of them: one for this many operations. */
#define OPERATIONS_PER_PARTIAL ((int64_t)1 << 24)
/* A column's group takes up to a thousand rows, so it is not for parts of more operations. */
#define MOST_COLUMN_OPERATIONS ((int64_t)1 << 17)

/* A tile is at least this wide along memory, and this long. */
#define LEAST_TILE_ROWS 16
#define LEAST_TILE_LENGTH 5

/* The host works on about this many rows side by side in a column, and this many points a step. */
#define HOST_COLUMNS 2048
#define HOST_STEP 8192
/* Nor can its tasks be stopped. This many steps take a few milliseconds, unless their
 * instructions together are more than this many. */
#define MOST_HOST_STEPS 256
#define MOST_HOST_INSTRUCTIONS 4096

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
        if (!instruction->inner || !touches_memory(instruction))
            continue;
        /* Where a gather's own access stands still, its position presumably moves. */
        if (instruction->kind == INSTR_GATHER && instruction->access->strides[axis] == 0)
            total += kernel->rows * kernel->length;
        if (llabs(instruction->access->strides[axis]) <= 1)
            continue;
        int64_t elements = 1;
        for (int other = 0; other < kernel->rank; other++)
            elements *= instruction->access->strides[other] ? kernel->extents[other] : 1;
        total += elements;
    }
    return total;
}

static int64_t most_parts_of_row(const struct kernel *kernel) {
    return max64(MOST_PARTIALS / kernel->rows,
                 kernel->length / (OPERATIONS_PER_PARTIAL / kernel->instruction_count));
}

/* The host narrows its columns instead. */
static bool is_too_long_for_columns(const struct target *target, const struct kernel *kernel) {
    return target->dialect != DIALECT_NONE &&
           kernel->length / max64(most_parts_of_row(kernel), 1) >
               MOST_COLUMN_OPERATIONS / kernel->instruction_count;
}

static enum schedule choose_schedule(const struct target *target, const struct kernel *kernel) {
    if (band_of(kernel))
        return SCHEDULE_BAND;
    if (kernel_has(kernel, INSTR_SCAN) && kernel_has(kernel, INSTR_REDUCE))
        return SCHEDULE_ROW;
    if (kernel_has(kernel, INSTR_SCAN)) { /* Its store comes last, and follows memory. */
        const struct access *store = kernel->instructions[kernel->instruction_count - 1].access;
        return llabs(store->strides[kernel->rank - 1]) > 1 && kernel->outer_rank > 0 &&
                       kernel->length <= longest_scan(target, false)
                   ? SCHEDULE_COLUMN
                   : SCHEDULE_ROW;
    }
    if (!kernel_has(kernel, INSTR_REDUCE))
        return kernel_has(kernel, INSTR_PRODUCT) ? SCHEDULE_SKINNY : SCHEDULE_MAP;
    bool across = kernel->outer_rank > 0 && scattered_elements(kernel, kernel->outer_rank - 1) <
                                                scattered_elements(kernel, kernel->rank - 1);
    return across && !is_too_long_for_columns(target, kernel) ? SCHEDULE_COLUMN : SCHEDULE_ROW;
}

/* ---- Tiles ---- */

/* Whether another load reads, a step or two further along the axis, what this one does. */
static bool is_read_again(const struct kernel *map, const struct instruction *load, int axis) {
    const struct access *own = load->access;
    for (int i = 0; i < map->instruction_count && own->strides[axis] != 0; i++) {
        const struct instruction *other = &map->instructions[i];
        if (other->kind != INSTR_LOAD || other->buffer != load->buffer)
            continue;
        int64_t apart = other->access->offset - own->offset;
        if ((apart == own->strides[axis] || apart == 2 * own->strides[axis]) &&
            memcmp(other->access->strides, own->strides, sizeof own->strides) == 0)
            return true;
    }
    return false;
}

/* What a map would gain if each group took a tile of this axis and the last: most for loads that
 * are transposed, less for those of a stencil, and least for those of a pair of smaller arrays. */
static int64_t gain_of_tile(const struct kernel *map, int axis) {
    int64_t gain = 0, standing = 0;
    bool is_pair = true;
    for (int i = 0; i < map->instruction_count; i++) {
        const struct instruction *load = &map->instructions[i];
        if (load->kind != INSTR_LOAD || !load->inner)
            continue;
        const int64_t *strides = load->access->strides;
        if (llabs(strides[axis]) == 1 && llabs(strides[map->rank - 1]) > 2)
            gain += 16;
        else if (is_read_again(map, load, axis))
            gain += 4;
        standing += strides[axis] == 0;
        is_pair &= is_reused(map, load);
    }
    return gain + (is_pair ? standing : 0);
}

static void try_tile(struct compiler *c, struct kernel *map) {
    if (map->rank < 2 || map->extents[map->rank - 1] < LEAST_TILE_ROWS ||
        !is_worth_unrolling(c->target, map->length / SHORT_AXIS) || kernel_has(map, INSTR_SCATTER))
        return;
    int best = -1;
    int64_t most = 0;
    for (int axis = map->rank - 1; axis-- > 0;) {
        int64_t gain = map->extents[axis] < LEAST_TILE_LENGTH ? 0 : gain_of_tile(map, axis);
        best = gain > most ? axis : best;
        most = max64(most, gain);
    }
    if (best >= 0) {
        *map = map_as_rows(c, map, best);
        map->schedule = SCHEDULE_TILE;
    }
}

/* ---- Parts ---- */

static void set_span(struct kernel *kernel, int64_t span) {
    kernel->span = min64(span, kernel->length);
    kernel->splits = ceil_div(kernel->length, kernel->span);
}

/* The span that gives `wanted` pieces of work in all from `blocks` blocks of rows, or more pieces
 * if they would be longer than `most_steps`. */
static int64_t span_for(const struct kernel *kernel, int64_t blocks, int64_t wanted, int64_t step,
                        int64_t most_steps) {
    if (kernel_passes(kernel) > 1 || kernel_has(kernel, INSTR_SCAN))
        return kernel->length;
    int64_t least = min64(ceil_div(kernel->length, most_steps * step), most_parts_of_row(kernel));
    int64_t parts = max64(ceil_div(wanted, blocks), least);
    return step * max64(ceil_div(kernel->length, step * parts), LEAST_STEPS);
}

static void split_for_host(struct kernel *kernel, const struct target *target) {
    int64_t side_by_side =
        kernel->schedule == SCHEDULE_COLUMN ? min64(kernel->rows, HOST_COLUMNS) : 1;
    int64_t most_steps =
        min64(MOST_HOST_STEPS, ceil_div(MOST_HOST_INSTRUCTIONS, kernel->instruction_count));
    set_span(kernel, kernel->schedule == SCHEDULE_MAP
                         ? kernel->length
                         : span_for(kernel, ceil_div(kernel->rows, side_by_side),
                                    (int64_t)target->units * HOST_PARTS_PER_UNIT,
                                    HOST_STEP / side_by_side, most_steps));
}

static void split_for_groups(struct kernel *kernel, const struct target *target,
                             const struct tiling *tiling) {
    bool column = has_row_lanes(kernel);
    int64_t rows_per_group =
        (int64_t)(tiling->group_size / tiling->team) * (column ? tiling->lanes : 1);
    int64_t blocks = ceil_div(kernel->rows, rows_per_group);
    int64_t step = (int64_t)tiling->team * tiling->unroll * (column ? 1 : tiling->lanes);
    int64_t wanted = blocks >= (int64_t)target->units * FEW_GROUPS_PER_UNIT
                         ? blocks
                         : (int64_t)target->units * GROUPS_PER_UNIT;
    int64_t step_points = (int64_t)tiling->group_size * tiling->unroll * tiling->lanes;
    set_span(kernel, tiling->steps
                         ? tiling->steps * step
                         : span_for(kernel, blocks, wanted, step, MOST_GROUP_POINTS / step_points));
    kernel->group_size = tiling->group_size;
    kernel->groups = blocks * kernel->splits * max64(tiling->cluster, 1);
}

/* A thread of a skinny kernel takes up to a quad of one vector's results in a round. */
static struct tiling share_product(struct compiler *c, struct kernel *kernel) {
    const struct instruction *instruction =
        &kernel->instructions[find_instruction(kernel, INSTR_PRODUCT)];
    const struct skinny *product = instruction->skinny;
    struct skinny_tiling skinny = skinny_choose_tiling(c->target, product);
    int64_t cells = skinny.jobs * skinny.vectors * skinny.results;
    int lanes =
        product->is_by_vector && cells > skinny.group_size ? choose_whole_lanes(c, kernel, 4) : 1;
    while (product->matrix.count % lanes != 0)
        lanes /= 2;
    skinny.is_one_round = cells <= skinny.group_size * lanes;

    set_span(kernel, kernel->length);
    kernel->group_size = (int)skinny.group_size;
    kernel->groups = ceil_div(product->matrix.count, skinny.results) * skinny.shifts;
    kernel->jobs_per_group = (int)skinny.jobs;
    c->plan->buffers[instruction->matrix_buffer].is_common |= skinny.jobs > 1;
    return (struct tiling){kernel->group_size, kernel->group_size, lanes, 1, true,
                           .skinny = skinny};
}

/* Makes a split kernel store its partial results, and adds the kernel that combines them and does
 * whatever followed. Each starts as a copy, from which nest_finish drops what it does not need. */
static void add_combining_step(struct compiler *c, struct kernel *kernel) {
    struct domain whole = kernel_domain(kernel), parts = whole;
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

/* Gives a split scan its ledger, and returns the kernel that must first clear that: see
 * kernels/schedule/scans.h. */
static struct kernel open_ledger(struct compiler *c, struct kernel *kernel) {
    static const struct access in_order = {.strides = {1}};
    struct instruction *scan = &kernel->instructions[find_instruction(kernel, INSTR_SCAN)];
    int64_t words =
        2 * kernel->rows * kernel->splits * ceil_div((int64_t)dtypes[scan->dtype].size, 4);
    scan->buffer = plan_add_buffer(c->plan, BUFFER_SCRATCH, GPUC_UINT64, words);

    struct nest nest = nest_start(c, &(struct domain){.rank = 1, .extents = {words}}, false);
    int zero = nest_add(&nest, (struct instruction){INSTR_SCALAR, GPUC_UINT64, .scalar = -1});
    nest_add(&nest,
             (struct instruction){INSTR_STORE, GPUC_UINT64, .operands = {zero}, .operand_count = 1,
                                  .access = &in_order, .buffer = scan->buffer});
    return nest_finish(&nest);
}

void schedule_kernel(struct compiler *c, struct kernel kernel) {
    bool compiles = c->target->dialect != DIALECT_NONE;
    struct tiling tiling = {0};
    kernel.schedule = choose_schedule(c->target, &kernel);
    if (kernel.schedule == SCHEDULE_MAP && compiles)
        try_tile(c, &kernel);
    if (kernel.schedule == SCHEDULE_SKINNY) {
        tiling = share_product(c, &kernel);
    } else if (kernel.schedule == SCHEDULE_BAND) {
        tiling = band_share(c->target, &kernel);
    } else if (compiles) {
        tiling = choose_tiling(c, &kernel);
        split_for_groups(&kernel, c->target, &tiling);
    } else {
        split_for_host(&kernel, c->target);
    }
    struct kernel clearing = {0};
    if (kernel.splits > 1 && kernel_has(&kernel, INSTR_REDUCE))
        add_combining_step(c, &kernel);
    else if (kernel.splits > 1 && kernel_has(&kernel, INSTR_SCAN))
        clearing = open_ledger(c, &kernel);

    struct step *step = plan_add_step(c->plan);
    *step = (struct step){.kind = STEP_KERNEL, .kernel = kernel};
    table_add_step(c, step);
    if (compiles)
        step->kernel.source = emit_kernel(c, &step->kernel, &tiling);
    if (clearing.instruction_count > 0)
        schedule_kernel(c, clearing);
}
