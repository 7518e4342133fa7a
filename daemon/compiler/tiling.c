/* How many threads share a row, and how much each holds at once. That follows from structure and
 * size class alone, so that kernels of different sizes have the same text.
 *
 * A kernel that fills the device has a class for each power of two. One that does not is over in a
 * few microseconds however it is tiled, and would take ten thousand times that to compile, so its
 * classes are few and wide. */
#include "daemon/compiler/passes.h"

#define USUAL_GROUP_SIZE 256
#define WARP 32
/* At least this many neighbours share a row, so that they read whole sectors together. */
#define SMALLEST_TEAM 4
/* Items of a step. More if each is one element, and the kernel has few instructions and no
 * scan along its rows. */
#define MOST_ITEMS 8
#define MOST_SINGLE_ITEMS 16
#define LIGHT_INSTRUCTIONS 10
/* A thread holds so many times its usual points if that keeps its row in registers, or if its group
 * must wait for the earlier parts of a scan. */
#define RESIDENT_BOOST 2
#define SCAN_BOOST 2
/* A small kernel's thread holds 2 items of its row, or this many times as many. */
#define WIDE_CLASS 4

/* With this many threads for each unit, a column needs no team. */
#define THREADS_PER_UNIT 1024
/* A column's group reads this many rows side by side, if it goes over them only once. */
#define COLUMN_ROWS 128
/* The rows of a tile. One that is transposed is nearer to square. */
#define TILE_ROWS 256
#define SQUARE_ROWS 128
/* A thread of a map needs this many bytes of loads in flight. */
#define MAP_BYTES 32
/* But its step is written out to at most this many instructions. */
#define MOST_MAP_TEXT 128
/* It takes this many points in all, and more for each scalar that it must first fetch. */
#define MAP_POINTS 4
#define POINTS_PER_SCALAR 3
#define MOST_MAP_POINTS 32

/* How many points a thread holds at once: enough loads in flight to hide their latency, but not so
 * many copies of a long computation that it compiles slowly and spills. */
static int points_per_thread(const struct kernel *kernel) {
    int64_t weight = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (instruction->inner)
            weight += words_of(instruction) * (touches_memory(instruction) ? 4 : 1);
    }
    return weight <= 32 ? 16 : weight <= 64 ? 8 : weight <= 192 ? 4 : weight <= 384 ? 2 : 1;
}

struct tiler {
    const struct target *target;
    const struct kernel *kernel;
    int points;    /* of a thread */
    bool is_small; /* too small to fill the device with so many */
    bool revisits; /* it goes over its rows more than once */
    struct tiling tiling;
};

/* ---- Maps and tiles ---- */

static int items_in_flight(const struct tiler *t) {
    int64_t bytes = 0, items = 1;
    for (int i = 0; i < t->kernel->instruction_count; i++) {
        const struct instruction *load = &t->kernel->instructions[i];
        if (load->inner && touches_memory(load) && !writes_memory(load))
            bytes += is_reused(t->kernel, load) ? 0 : (int64_t)dtypes[load->dtype].size;
    }
    /* Single elements come a few at a time anyway, to share the cost of their loop. */
    while (items < max64(t->tiling.unroll, 2) &&
           2 * items * t->kernel->instruction_count <= MOST_MAP_TEXT &&
           (items * t->tiling.lanes < 4 || (bytes && items * t->tiling.lanes * bytes < MAP_BYTES)))
        items *= 2;
    return (int)items;
}

static void share_map(struct tiler *t) {
    struct tiling *tiling = &t->tiling;
    int64_t points = MAP_POINTS;
    for (int i = 0; i < t->kernel->instruction_count; i++)
        points += t->kernel->instructions[i].kind == INSTR_SCALAR ? POINTS_PER_SCALAR : 0;
    /* Small work is over sooner on more threads. */
    tiling->unroll = t->is_small ? 1 : items_in_flight(t);
    tiling->steps = t->is_small ? 1
                                : (int)ceil_div(min64(points, MOST_MAP_POINTS),
                                                (int64_t)tiling->unroll * tiling->lanes);
    tiling->has_whole_steps = tiling->unroll > 1;
}

/* The bytes of local memory for each point of a tile, rounded up to a power of two, or 0. */
static int64_t staged_per_point(const struct kernel *kernel) {
    int64_t staged = 0;
    for (int i = 0; i < kernel->instruction_count; i++)
        if (is_transposed(kernel, &kernel->instructions[i]))
            staged += (int64_t)dtypes[kernel->instructions[i].dtype].size;
    return staged ? min64(ceil_pow2(staged), STAGED_BYTES_PER_POINT) : 0;
}

static int most_lanes(const struct tiler *t) {
    int64_t staged = staged_per_point(t->kernel) * t->tiling.group_size;
    return staged ? (int)min64(t->points, (int64_t)STAGED_BYTES / staged) : t->points;
}

static void share_tile(struct tiler *t) {
    const struct kernel *kernel = t->kernel;
    struct tiling *tiling = &t->tiling;
    int64_t staged = staged_per_point(kernel);
    if (!staged)
        tiling->unroll = items_in_flight(t);
    while (tiling->unroll > 1 &&
           staged * tiling->group_size * tiling->lanes * tiling->unroll > (int64_t)STAGED_BYTES)
        tiling->unroll /= 2;

    int64_t length = ceil_pow2(kernel->length);
    int64_t across = min64((staged ? SQUARE_ROWS : TILE_ROWS) / tiling->lanes,
                           ceil_pow2(ceil_div(kernel->rows, tiling->lanes)));
    tiling->unroll = (int)min64(tiling->unroll, length);
    tiling->team = (int)min64(max64(tiling->group_size / across, 1), length / tiling->unroll);
    tiling->steps = 1;
    tiling->has_whole_steps = tiling->unroll > 1;
    tiling->resident = !tiling->has_whole_steps;
}

/* ---- Rows and columns ---- */

static int64_t items_of_row(const struct tiler *t) {
    return ceil_div(t->kernel->length, has_row_lanes(t->kernel) ? 1 : t->tiling.lanes);
}

static int64_t most_held(const struct tiler *t) {
    return (int64_t)RESIDENT_BOOST * t->points / t->tiling.lanes;
}

static void share_column(struct tiler *t) {
    struct tiling *tiling = &t->tiling;
    int64_t threads = ceil_div(t->kernel->rows, tiling->lanes);
    int64_t widest = t->revisits || t->is_small
                         ? min64(WARP, tiling->group_size / 4)
                         : min64(max64(COLUMN_ROWS / tiling->lanes, WARP), tiling->group_size / 2);
    int64_t team = tiling->group_size / min64(ceil_pow2(threads), max64(widest, 1));
    if (!t->is_small)
        team = min64(team, ceil_pow2(ceil_div(t->kernel->length, tiling->unroll)));
    bool is_alone = kernel_has(t->kernel, INSTR_SCAN) ||
                    (!t->revisits && threads >= (int64_t)t->target->units * THREADS_PER_UNIT);
    tiling->team = is_alone ? 1 : (int)team;
}

static int64_t team_of_small_row(const struct tiler *t, int64_t largest) {
    int64_t items = items_of_row(t);
    if (t->kernel->rows == 1) /* A warp is quicker only for needing no barrier. */
        return t->revisits && items <= 2 * (int64_t)WARP ? WARP : largest;
    return items <= 2 * (int64_t)SMALLEST_TEAM       ? SMALLEST_TEAM
           : items <= 2 * (int64_t)WIDE_CLASS * WARP ? WARP
                                                     : largest;
}

static bool holds_single_words(const struct kernel *kernel) {
    int loads = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        loads +=
            instruction->inner && instruction->kind == INSTR_LOAD ? (int)words_of(instruction) : 0;
    }
    return loads == 1;
}

/* A row that leaves some of its team idle is better with fewer threads that hold more. */
static int64_t items_of_thread(const struct tiler *t) {
    int64_t items = items_of_row(t);
    return t->revisits && items < ceil_pow2(items) - ceil_pow2(items) / 8
               ? min64(most_held(t), holds_single_words(t->kernel) ? MOST_SINGLE_ITEMS : MOST_ITEMS)
               : t->tiling.unroll;
}

static void share_row(struct tiler *t) {
    struct tiling *tiling = &t->tiling;
    int64_t items = items_of_row(t);
    int64_t largest = t->revisits ? t->target->max_group_size : tiling->group_size;
    int64_t wanted = t->is_small ? team_of_small_row(t, largest)
                                 : max64(ceil_pow2(ceil_div(items, items_of_thread(t))),
                                         min64(ceil_pow2(items), SMALLEST_TEAM));
    tiling->team = (int)min64(wanted, largest);
    tiling->group_size = (int)max64(tiling->group_size, tiling->team);
    int64_t groups = ceil_pow2(ceil_div(items, tiling->team * most_held(t)));
    if (t->revisits && groups > 1 && tiling->team == tiling->group_size &&
        t->target->max_cluster > 1)
        tiling->cluster =
            (int)(t->is_small ? t->target->max_cluster : min64(groups, t->target->max_cluster));
}

/* Decides whether a row, or each part of one that is scanned, stays in registers. */
static void hold_row(struct tiler *t) {
    struct tiling *tiling = &t->tiling;
    int64_t whole_row =
        ceil_pow2(ceil_div(items_of_row(t), tiling->team * max64(tiling->cluster, 1)));
    int64_t held = t->is_small ? 2 : whole_row;
    while (held < whole_row)
        held *= WIDE_CLASS;

    if (kernel_has(t->kernel, INSTR_SCAN) && t->kernel->schedule == SCHEDULE_ROW) {
        /* Its team meets at barriers, so it cannot be in a loop that some threads leave. */
        int64_t part = min64((int64_t)SCAN_BOOST * tiling->unroll, MOST_SINGLE_ITEMS);
        bool may_split = t->target->groups_start_in_order && tiling->team == tiling->group_size &&
                         !kernel_has(t->kernel, INSTR_REDUCE);
        tiling->resident = true;
        tiling->steps = 1;
        tiling->unroll = (int)min64(held, may_split ? part : max64(part, whole_row));
    } else if (t->revisits && whole_row <= most_held(t)) {
        tiling->resident = true;
        tiling->is_snug = !t->is_small;
        tiling->comes_in_pairs =
            tiling->group_size > USUAL_GROUP_SIZE && holds_single_words(t->kernel);
        tiling->unroll =
            (int)(t->is_small && tiling->cluster ? most_held(t) : min64(held, most_held(t)));
    } else if (t->is_small) {
        tiling->unroll = (int)max64(tiling->unroll / 2, 1);
    } else {
        tiling->has_whole_steps =
            tiling->lanes == 1 && whole_row > tiling->unroll && !kernel_has(t->kernel, INSTR_SCAN);
        tiling->unroll = (int)min64(tiling->unroll, whole_row);
    }
}

struct tiling choose_tiling(struct compiler *c, const struct kernel *kernel) {
    const struct target *target = c->target;
    int group_size = (int)min64(USUAL_GROUP_SIZE, target->max_group_size);
    struct tiler *t = &(struct tiler){target, kernel, points_per_thread(kernel),
                                      .revisits = kernel_passes(kernel) > 1,
                                      .tiling = {.group_size = group_size, .team = group_size}};
    t->is_small =
        kernel->rows * kernel->length < (int64_t)group_size * t->points * target->units ||
        (t->revisits && kernel->rows * target->max_cluster < target->units && target->max_cluster);
    /* Whether several rows are aligned would depend on their exact length. */
    bool stays_single = t->is_small && kernel->schedule == SCHEDULE_ROW && kernel->rows > 1;
    choose_lanes(c, kernel, stays_single ? 1 : most_lanes(t), &t->tiling);
    bool is_light = t->tiling.lanes == 1 && kernel->instruction_count <= LIGHT_INSTRUCTIONS &&
                    !t->is_small &&
                    !(kernel_has(kernel, INSTR_SCAN) && kernel->schedule == SCHEDULE_ROW);
    t->tiling.unroll =
        (int)min64(t->points / t->tiling.lanes, is_light ? MOST_SINGLE_ITEMS : MOST_ITEMS);

    if (kernel->schedule == SCHEDULE_MAP) {
        share_map(t);
    } else if (kernel->schedule == SCHEDULE_TILE) {
        share_tile(t);
    } else {
        (kernel->schedule == SCHEDULE_COLUMN ? share_column : share_row)(t);
        hold_row(t);
    }
    t->tiling.shares_divisors = !t->is_small;
    return t->tiling;
}
