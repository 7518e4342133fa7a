#include "daemon/device/host/tiling.h"

#include "daemon/device/host/simd.h"

/* Of one value. A few of them fit the first-level cache together. */
#define TILE_BYTES ((int64_t)8192)
/* A kernel of so few instructions would spend much of its time starting tiles, so its are larger.
 */
#define FEW_INSTRUCTIONS 6
#define LARGE_TILE_BYTES (4 * TILE_BYTES)
/* So are those of a kernel of up to this many, if they then hold a whole line. Positions that are
 * the same in every line are so computed once. */
#define SOME_INSTRUCTIONS 64
#define MOST_LINE_BYTES (8 * TILE_BYTES)
/* Shorter rows fill no vector, so they go side by side. */
#define SHORT_ROW 16
/* The side of a tile along which a transposed access runs is this long, in points and in bytes. */
#define TRANSPOSED_SIDE 32
#define TRANSPOSED_BYTES 128
/* A panel fits the second-level cache. Memory is slow to begin a stretch that is read, but not one
 * that is written, so its lines are long and few. They are at least this many, and this long. */
#define PANEL_BYTES ((int64_t)640 * 1024)
#define FEWEST_PANEL_LINES 32
#define SHORTEST_PANEL 256
/* Elements between those that a panel's line reads. */
#define MOST_PANEL_STEP 4
/* A column reduction is cut into this many tasks for threads to share, if bands stay wide enough
 * for the processor to prefetch. */
#define COLUMN_TASKS 8
#define NARROWEST_BAND 1024
/* But a task cannot be interrupted, so a band of very long rows narrows until it has this many
 * operations, or is this thin. */
#define MOST_TASK_OPERATIONS ((int64_t)1 << 26)
#define THINNEST_BAND 16

static int64_t widest_value(const struct kernel *kernel) {
    int64_t widest = 1;
    for (int i = 0; i < kernel->instruction_count; i++)
        if (kernel->instructions[i].inner)
            widest = max64(widest, (int64_t)dtypes[kernel->instructions[i].dtype].size);
    return widest;
}

/* The axis that is at `place` in lane order. */
static int axis_at(const struct tiling *tiling, int place) {
    const struct kernel *kernel = tiling->kernel;
    int fastest = (tiling->across ? kernel->outer_rank : kernel->rank) - 1;
    return (fastest - place + kernel->rank) % kernel->rank;
}

/* An axis along which some access runs through memory while it jumps from lane to lane, or -1. */
static int transposed_axis(const struct tiling *tiling) {
    const struct kernel *kernel = tiling->kernel;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (!instruction->inner || !instruction->access || instruction->kind == INSTR_INDEX)
            continue;
        const int64_t *strides = instruction->access->strides;
        int nearest = axis_at(tiling, 0);
        for (int axis = 0; axis < kernel->rank; axis++)
            if (strides[axis] != 0 && llabs(strides[axis]) < llabs(strides[nearest]))
                nearest = axis;
        if (nearest != axis_at(tiling, 0))
            return nearest;
    }
    return -1;
}

static int64_t volume(const int64_t *sides, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= sides[axis];
    return product;
}

/* Lengthens a side as far as `capacity` points allow. A tile of whole chunks is preferred, since
 * the tiles after it then start on cache lines. */
static void grow_side(struct tiling *tiling, int axis, int64_t capacity) {
    int64_t others = volume(tiling->sides, 0, tiling->kernel->rank) / tiling->sides[axis];
    int64_t room = capacity / others;
    int64_t multiple = LANES / min64(others & -others, LANES);
    if (room >= tiling->kernel->extents[axis])
        room = tiling->kernel->extents[axis];
    else if (room > multiple)
        room -= room % multiple;
    tiling->sides[axis] = max64(tiling->sides[axis], room);
}

/* Grows the sides on axes `first` to `end - 1`, the last one first. */
static void grow_sides(struct tiling *tiling, int first, int end, int64_t capacity) {
    for (int axis = end - 1; axis >= first; axis--)
        grow_side(tiling, axis, capacity);
}

static bool does_little(const struct kernel *kernel) {
    int inner = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *it = &kernel->instructions[i];
        if (it->inner && (it->stage > 0 || it->kind == INSTR_SCAN ||
                          (it->kind == INSTR_APPLY && op_is_slow(it->op, it->dtype))))
            return false;
        inner += it->inner;
    }
    return inner <= FEW_INSTRUCTIONS;
}

/* Tests and real products take none, since the loops that use them mostly absorb them. */
static bool takes_room(const struct instruction *it) {
    bool is_product = it->op == OP_multiply && dtypes[it->dtype].kind == KIND_FLOAT;
    return it->kind == INSTR_CAST ||
           (it->kind == INSTR_APPLY && it->dtype != GPUC_BOOL && !is_product);
}

/* Whether one loop hands its results to another, through the nearest cache. */
static bool has_intermediates(const struct kernel *kernel) {
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *user = &kernel->instructions[i];
        for (int k = 0; k < user->operand_count && user->kind != INSTR_STORE; k++) {
            const struct instruction *operand = &kernel->instructions[user->operands[k]];
            if (operand->inner && takes_room(operand))
                return true;
        }
    }
    return false;
}

/* Whether a tile is used where it lies, and so takes no room in the nearest cache. Several short
 * lines are folded there, and a broadcast operand is repeated there. */
static bool stays_in_place(const struct tiling *tiling) {
    const struct kernel *kernel = tiling->kernel;
    if (kernel->extents[axis_at(tiling, 0)] >= NARROWEST_BAND)
        return true;
    for (int i = 0; i < kernel->instruction_count; i++)
        for (int axis = 0; axis < kernel->rank; axis++) {
            const struct instruction *it = &kernel->instructions[i];
            if (it->inner && it->kind == INSTR_LOAD && it->access->strides[axis] == 0)
                return false;
        }
    return !tiling->across;
}

/* In points. */
static int64_t capacity_of(const struct tiling *tiling, bool transposes) {
    const struct kernel *kernel = tiling->kernel;
    int64_t size = widest_value(kernel), line = kernel->extents[axis_at(tiling, 0)];
    int64_t capacity = (tiling->is_light ? LARGE_TILE_BYTES : TILE_BYTES) / size;
    bool has_positions = kernel_has(kernel, INSTR_GATHER) || kernel_has(kernel, INSTR_INDEX);
    int64_t longest =
        has_positions && kernel->instruction_count <= SOME_INSTRUCTIONS && kernel->rank > 1
            ? MOST_LINE_BYTES / size
            : capacity + capacity / 4; /* which spares a sliver of a second tile */
    return !transposes && line <= longest ? max64(line, capacity) : capacity;
}

/* Where a gather's own access stands still, its position presumably moves. */
static int64_t step_along(const struct instruction *read, int axis) {
    return llabs(read->access->strides[axis] ?: read->lookup.stride);
}

/* Whether some reads run along `axis` and jump along the last, and none would suffer by lines along
 * it. A gather does if each point has a position of its own. */
static bool reads_along(const struct kernel *kernel, int axis) {
    bool gains = false, gathers = kernel_has(kernel, INSTR_GATHER);
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *it = &kernel->instructions[i];
        if (it->kind != INSTR_LOAD && it->kind != INSTR_GATHER)
            continue;
        int64_t along = step_along(it, axis), across = step_along(it, kernel->rank - 1);
        if (along == 0 || across == 0)
            continue;
        if (along >= across || along > MOST_PANEL_STEP || (gathers && it->kind == INSTR_LOAD))
            return false;
        gains = true;
    }
    return gains;
}

/* Whether a map writes only along its last axis. */
static bool stores_in_order(const struct kernel *kernel) {
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *it = &kernel->instructions[i];
        if (it->kind == INSTR_STORE && it->access->strides[kernel->rank - 1] != 1)
            return false;
    }
    return !kernel_has(kernel, INSTR_SCATTER);
}

/* The axis that a map's panels should run along, or -1. */
static int panel_axis(const struct kernel *kernel) {
    int axis = kernel->rank - 2;
    if (kernel->schedule != SCHEDULE_MAP || kernel->extents[axis + 1] < FEWEST_PANEL_LINES ||
        !stores_in_order(kernel))
        return -1;
    while (axis >= 0 && (kernel->extents[axis] < SHORTEST_PANEL || !reads_along(kernel, axis)))
        axis--;
    return axis;
}

/* Each store has a panel of its own. */
static void shape_panels(struct tiling *tiling, int axis) {
    const struct kernel *kernel = tiling->kernel;
    int64_t widest = 1, together = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *it = &kernel->instructions[i];
        int64_t size = it->kind == INSTR_STORE ? (int64_t)dtypes[it->dtype].size : 0;
        widest = max64(widest, size);
        together += size;
    }
    tiling->panel_lines = min64(PANEL_DEPTH / widest, kernel->extents[kernel->rank - 1]);
    int64_t longest = min64(PANEL_BYTES / max64(together * tiling->panel_lines, 1),
                            LARGE_TILE_BYTES / widest_value(kernel));
    tiling->sides[axis] = ceil_div(kernel->extents[axis], ceil_div(kernel->extents[axis], longest));
}

static void choose_sides(struct tiling *tiling) {
    const struct kernel *kernel = tiling->kernel;
    tiling->is_light = does_little(kernel) && stays_in_place(tiling) && !has_intermediates(kernel);
    int along = panel_axis(kernel);
    if (along >= 0)
        return shape_panels(tiling, along);
    /* A scatter takes its points in order. */
    int transposed = kernel_has(kernel, INSTR_SCATTER) ? -1 : transposed_axis(tiling);
    int64_t capacity = capacity_of(tiling, transposed >= 0);
    if (transposed >= 0)
        grow_side(tiling, transposed,
                  max64(TRANSPOSED_SIDE, TRANSPOSED_BYTES / widest_value(kernel)));
    if (!tiling->across || kernel->length < SHORT_ROW) {
        grow_sides(tiling, 0, kernel->rank, capacity);
        return;
    }

    int64_t band = max64(NARROWEST_BAND, ceil_pow2(kernel->rows * kernel->splits / COLUMN_TASKS));
    int64_t operations = ceil_pow2(kernel->span * kernel->instruction_count); /* of one row */
    int64_t most_rows = max64(MOST_TASK_OPERATIONS / operations, THINNEST_BAND);
    if (most_rows < min64(min64(band, capacity), kernel->rows)) {
        grow_sides(tiling, 0, kernel->outer_rank, most_rows);
        grow_sides(tiling, kernel->outer_rank, kernel->rank, capacity);
        return;
    }
    int64_t depth = volume(tiling->sides, kernel->outer_rank, kernel->rank);
    int64_t width = min64(band * depth, capacity);
    grow_side(tiling, kernel->outer_rank - 1, width);
    /* One wide line is used where it lies, while several would have to be copied together. */
    if (tiling->sides[kernel->outer_rank - 1] < NARROWEST_BAND / 2)
        grow_sides(tiling, 0, kernel->rank, capacity);
}

void tiling_init(struct tiling *tiling, const struct kernel *kernel) {
    *tiling = (struct tiling){
        .kernel = kernel,
        .across =
            kernel->rows > 1 && (kernel->schedule == SCHEDULE_COLUMN || kernel->length < SHORT_ROW),
    };
    for (int axis = 0; axis < kernel->rank; axis++)
        tiling->sides[axis] = 1;
    if (kernel->rank > 0)
        choose_sides(tiling);

    for (int place = 0; place < kernel->rank; place++) {
        int axis = axis_at(tiling, place);
        tiling->counts[axis] = ceil_div(kernel->extents[axis], tiling->sides[axis]);
        if (tiling->sides[axis] > 1)
            tiling->axes[tiling->axis_count++] = axis;
    }
    tiling->rows = volume(tiling->sides, 0, kernel->outer_rank);
    tiling->points = volume(tiling->sides, kernel->outer_rank, kernel->rank);
    tiling->bands = volume(tiling->counts, 0, kernel->outer_rank);
    tiling->band_tiles = volume(tiling->counts, kernel->outer_rank, kernel->rank);
}

bool tiling_repeats(const struct tiling *tiling, const struct instruction *instruction) {
    for (int axis = 0; axis < rank_of(tiling->kernel, instruction); axis++)
        if (tiling->counts[axis] > 1 && instruction->access->strides[axis] != 0)
            return false;
    return true;
}

uint32_t tiling_moving_axes(const struct tiling *tiling, const struct instruction *instruction) {
    uint32_t axes = 0;
    for (int axis = 0; axis < rank_of(tiling->kernel, instruction); axis++)
        if (tiling->sides[axis] > 1 && instruction->access->strides[axis] != 0)
            axes |= 1U << axis;
    return axes;
}

/* Moves to the tile that is number `index` along the given axes, and returns its volume there. */
static int64_t seek(struct tile *tile, const struct tiling *tiling, int first, int end,
                    int64_t index) {
    for (int axis = end - 1; axis >= first; axis--) {
        int64_t place = index, side = tiling->sides[axis];
        if (axis > first) {
            place = index % tiling->counts[axis];
            index /= tiling->counts[axis];
        }
        tile->origin[axis] = place * side;
        tile->sides[axis] = min64(side, tiling->kernel->extents[axis] - place * side);
        tile->clipped &= ~(1U << axis);
        tile->clipped |= (uint32_t)(tile->sides[axis] < side) << axis;
    }
    return volume(tile->sides, first, end);
}

void tile_seek_band(struct tile *tile, const struct tiling *tiling, int64_t band) {
    tile->rows = seek(tile, tiling, 0, tiling->kernel->outer_rank, band);
}

void tile_seek_in_band(struct tile *tile, const struct tiling *tiling, int64_t index) {
    tile->points = seek(tile, tiling, tiling->kernel->outer_rank, tiling->kernel->rank, index);
}

/* The access's pattern along tiling->axes[first] to tiling->axes[end - 1]. */
static void trace(const struct tile *tile, const struct tiling *tiling,
                  const struct instruction *instruction, int first, int end,
                  struct pattern *pattern) {
    int rank = rank_of(tiling->kernel, instruction);
    pattern_init(pattern, 1, 1);
    for (int i = first; i < end; i++) {
        int axis = tiling->axes[i];
        if (axis < rank)
            pattern_extend(pattern, tile->sides[axis], instruction->access->strides[axis]);
    }
}

void tile_trace(const struct tile *tile, const struct tiling *tiling,
                const struct instruction *instruction, struct pattern *pattern) {
    trace(tile, tiling, instruction, 0, tiling->axis_count, pattern);
}

void tile_cut_runs(const struct tile *tile, const struct tiling *tiling,
                   const struct instruction *instruction, uint32_t axes, struct pattern *run,
                   struct pattern *starts) {
    int cut = 0;
    while (cut < tiling->axis_count && !(axes >> tiling->axes[cut] & 1))
        cut++;
    trace(tile, tiling, instruction, 0, cut, run);
    trace(tile, tiling, instruction, cut, tiling->axis_count, starts);
}
