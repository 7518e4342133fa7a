#include "daemon/device/host/worker.h"

#include "daemon/device/host/lookups.h"
#include "daemon/device/host/simd.h"

#include <string.h>

/* The run-time side of a value. */
struct slot {
    const void *lanes; /* for the current tile: at its home, or in a buffer */
    /* What a fetch or spread last put at its home. Broadcasts often want the same again. */
    bool filled;
    uint32_t clipped;
    uint64_t source;

    uintptr_t previous; /* where a load or store found the tile before */
};

struct worker {
    const struct program *program;
    char *scratch;
    const struct task *task;
    uint64_t task_serial;
    struct tile tile;
    int64_t tiles_done; /* in this pass */
    struct slot slots[];
};

static size_t scratch_offset(const struct program *program) {
    size_t slots = (size_t)program->value_count * sizeof(struct slot);
    return round_up(sizeof(struct worker) + slots, CACHE_LINE);
}

size_t worker_size(const struct program *program) {
    return scratch_offset(program) + program->scratch_size;
}

struct worker *worker_init(void *memory, const struct program *program) {
    struct worker *worker = memset(memory, 0, scratch_offset(program));
    worker->program = program;
    worker->scratch = (char *)memory + scratch_offset(program);
    return worker;
}

static int64_t lane_count(const struct worker *worker, const struct value *value) {
    return value->uniform ? 1 : worker->tile.rows * (value->inner ? worker->tile.points : 1);
}

static char *place_of(const struct worker *worker, const struct value *value, int64_t index) {
    return worker->scratch + value->home + (size_t)index * value->pitch;
}

static char *home_of(const struct worker *worker, const struct value *value) {
    return place_of(worker, value, value->kept ? worker->tiles_done : 0);
}

static const struct value *operand_of(const struct worker *worker, const struct value *value,
                                      int index) {
    return &worker->program->values[value->operands[index]];
}

static const void *operand_lanes(const struct worker *worker, const struct value *value,
                                 int index) {
    return worker->slots[value->operands[index]].lanes;
}

static struct loop_operand loop_operand(const struct worker *worker, const struct value *value,
                                        int index) {
    return (struct loop_operand){operand_lanes(worker, value, index),
                                 operand_of(worker, value, index)->uniform};
}

static char *spare_place(const struct worker *worker) {
    return worker->scratch + worker->program->spare;
}

/* Makes up a whole chunk with copies of the last lane. That is what makes a uniform value, and it
 * keeps stale bits from sending a math function down its slow path. */
static const void *pad(const struct worker *worker, const struct value *value, char *lanes) {
    int64_t count = lane_count(worker, value);
    char *end = lanes + (size_t)count * value->size;
    if (count < LANES)
        copy_repeat(end, end - value->size, LANES - count, value->size);
    return lanes;
}

/* Whether a loop can work directly on such memory. */
static bool suits_loops(const struct pattern *pattern) {
    return pattern->rank == 1 && pattern->axes[0].stride == 1 && pattern->axes[0].extent >= LANES;
}

/* The address of an access's first element in the tile. */
static char *locate(const struct worker *worker, const struct value *value,
                    struct pattern *pattern) {
    const struct tiling *tiling = &worker->program->tiling;
    int64_t position = tile_locate(&worker->tile, tiling, value->instruction, pattern);
    if (value->kind == ACTION_STORE && !value->inner)
        position += worker->task->part * tiling->kernel->rows;
    char *base = (char *)(uintptr_t)worker->task->row[value->instruction->word];
    return base + position * (int64_t)value->size;
}

/* Whether the value's home already holds what `source` gives for a tile of this shape. If not, the
 * caller must fill it. */
static bool is_filled(const struct worker *worker, const struct value *value, struct slot *slot,
                      uint64_t source) {
    uint32_t clipped = value->uniform ? 0 : worker->tile.clipped;
    if (slot->filled && slot->source == source && slot->clipped == clipped)
        return true;
    slot->filled = true;
    slot->source = source;
    slot->clipped = clipped;
    return false;
}

/* The processor prefetches consecutive memory by itself. For other accesses, guess that the next
 * tile lies as far on as this one did. */
static void look_ahead(const struct value *value, struct slot *slot, const char *memory,
                       const struct pattern *pattern) {
    uintptr_t step = (uintptr_t)memory - slot->previous;
    slot->previous = (uintptr_t)memory;
    bool streams = pattern->rank == 1 && step == (size_t)pattern->axes[0].extent * value->size;
    if (step != 0 && !streams)
        copy_prefetch((uintptr_t)memory + step, pattern, value->size);
}

static const void *fetch_index(const struct worker *worker, const struct value *value,
                               struct slot *slot) {
    struct pattern pattern;
    char *home = home_of(worker, value);
    int64_t first =
        (int64_t)worker->task->row[value->instruction->word] +
        tile_locate(&worker->tile, &worker->program->tiling, value->instruction, &pattern);
    if (is_filled(worker, value, slot, (uint64_t)first))
        return home;
    if (value->uniform)
        pattern_init(&pattern, 1, 0);
    copy_positions((int64_t *)home, first, &pattern);
    return pad(worker, value, home);
}

static const void *fetch_uniform(const struct worker *worker, const struct value *value,
                                 struct slot *slot, const void *element) {
    char *home = home_of(worker, value);
    if (!is_filled(worker, value, slot, (uintptr_t)element))
        copy_repeat(home, element, LANES, value->size);
    return home;
}

static const void *fetch(const struct worker *worker, const struct value *value,
                         struct slot *slot) {
    const struct instruction *instruction = value->instruction;
    if (instruction->kind == INSTR_INDEX)
        return fetch_index(worker, value, slot);
    if (instruction->kind == INSTR_SCALAR)
        return fetch_uniform(worker, value, slot,
                             instruction->scalar < 0 ? instruction->constant
                                                     : &worker->task->row[instruction->word]);

    struct pattern pattern;
    const char *memory = locate(worker, value, &pattern);
    if (value->uniform)
        return fetch_uniform(worker, value, slot, memory);
    look_ahead(value, slot, memory, &pattern);
    if (suits_loops(&pattern))
        return memory;
    char *home = home_of(worker, value);
    if (is_filled(worker, value, slot, (uintptr_t)memory))
        return home;
    copy_gather(home, memory, &pattern, value->size);
    return pad(worker, value, home);
}

static const void *spread(const struct worker *worker, const struct value *value,
                          struct slot *slot) {
    const struct tile *tile = &worker->tile;
    char *home = home_of(worker, value);
    if (tile->points == 1)
        return operand_lanes(worker, value, 0);
    if (is_filled(worker, value, slot, worker->task_serial))
        return home;

    struct pattern pattern;
    if (worker->program->tiling.across) {
        pattern_init(&pattern, tile->rows, 1);
        pattern_extend(&pattern, tile->points, 0);
    } else {
        pattern_init(&pattern, tile->points, 0);
        pattern_extend(&pattern, tile->rows, 1);
    }
    copy_gather(home, operand_lanes(worker, value, 0), &pattern, value->size);
    return pad(worker, value, home);
}

/* Where to make a value: straight in the buffer that it is stored to, or else at its home. */
static char *destination(const struct worker *worker, const struct value *value) {
    if (value->store) {
        struct pattern pattern;
        char *memory = locate(worker, value->store, &pattern);
        if (suits_loops(&pattern))
            return memory;
    }
    return home_of(worker, value);
}

static const void *compute(const struct worker *worker, const struct value *value) {
    void *results = destination(worker, value);
    struct loop_operand operands[OP_MAX_ARITY];
    for (int i = 0; i < value->operand_count; i++)
        operands[i] = loop_operand(worker, value, i);
    value->loop(results, operands, max64(lane_count(worker, value), LANES));
    return results;
}

static void store(const struct worker *worker, const struct value *value, struct slot *slot) {
    struct pattern pattern;
    char *memory = locate(worker, value, &pattern);
    look_ahead(value, slot, memory, &pattern);
    const void *lanes = operand_lanes(worker, value, 0);
    if (lanes != memory)
        copy_scatter(memory, lanes, operand_of(worker, value, 0)->uniform, &pattern, value->size);
}

/* Describes a gather's or scatter's lanes as runs that do not move along `axes`, and returns the
 * address that their offsets count from. */
static char *find_runs(const struct worker *worker, const struct value *value, uint32_t axes,
                       struct lookup_runs *runs) {
    struct pattern starts;
    char *memory = locate(worker, value, &starts);
    tile_cut_runs(&worker->tile, &worker->program->tiling, value->instruction, axes, &runs->pattern,
                  &starts);
    if (value->uniform)
        pattern_init(&runs->pattern, 1, 1);
    int64_t *offsets = (int64_t *)spare_place(worker);
    copy_positions(offsets, 0, &starts);
    runs->lookup = &value->instruction->lookup;
    runs->positions = loop_operand(worker, value, 0);
    runs->count = pattern_volume(&starts);
    runs->offsets = offsets;
    return memory;
}

static void report_out_of_range(const struct worker *worker, const struct value *value) {
    int check = value->instruction->lookup.check;
    if (check >= 0)
        __atomic_store_n(&worker->task->whole_row[check], 1, __ATOMIC_RELAXED);
}

static const void *gather(const struct worker *worker, const struct value *value) {
    static const uint64_t zero[2];
    struct loop_operand fill = value->operand_count > 1 ? loop_operand(worker, value, 1)
                                                        : (struct loop_operand){zero, true};
    struct lookup_runs runs;
    const char *memory = find_runs(worker, value, operand_of(worker, value, 0)->axes, &runs);
    char *lanes = destination(worker, value);
    if (!lookup_gather(lanes, memory, &runs, fill, value->size))
        report_out_of_range(worker, value);
    return pad(worker, value, lanes);
}

static void scatter(const struct worker *worker, const struct value *value) {
    struct lookup_runs runs;
    int64_t *memory = (int64_t *)find_runs(worker, value, EVERY_AXIS, &runs);
    if (!lookup_scatter(memory, &runs, loop_operand(worker, value, 1), value->instruction->op))
        report_out_of_range(worker, value);
}

/* What a reduction or scan takes in, with every lane of the tile. It may be in the spare place. */
static const void *terms_of(const struct worker *worker, const struct value *value) {
    struct loop_operand terms = loop_operand(worker, value, 0);
    if (!terms.uniform)
        return terms.data;
    copy_repeat(spare_place(worker), terms.data, worker->tile.rows * worker->tile.points,
                value->size);
    return spare_place(worker);
}

/* Gives each row the value that a reduction or scan starts from. */
static void start_totals(const struct worker *worker, const struct value *value, void *totals) {
    struct loop_operand start = loop_operand(worker, value, 1);
    if (start.uniform)
        copy_repeat(totals, start.data, worker->tile.rows, value->size);
    else
        memcpy(totals, start.data, (size_t)worker->tile.rows * value->size);
}

static const void *scan(const struct worker *worker, const struct value *value) {
    const struct tile *tile = &worker->tile;
    struct carry carry = {place_of(worker, value, SCAN_TOTALS), place_of(worker, value, SCAN_LOST)};
    if (worker->tiles_done == 0) {
        start_totals(worker, value, carry.totals);
        memset(carry.lost, 0, (size_t)tile->rows * value->size);
    }
    char *results = destination(worker, value);
    value->scan(results, terms_of(worker, value), carry, tile->rows, tile->points);
    return pad(worker, value, results);
}

/* Reduces the tile to one element for each row. */
static const void *fold_tile(const struct worker *worker, const struct value *value) {
    int64_t rows = worker->tile.rows, points = worker->tile.points;
    char *spare = spare_place(worker);
    if (value->dots) {
        value->dots(spare, operand_lanes(worker, value, 0), operand_lanes(worker, value, FACTOR),
                    rows, points);
        return spare;
    }
    const char *lanes = terms_of(worker, value);
    if (!worker->program->tiling.across) {
        value->fold->runs(spare, lanes, rows, points);
        return spare;
    }
    /* Fold the last half of the points onto the first, until one is left. */
    size_t line = (size_t)rows * value->size;
    while (points > 1) {
        int64_t half = points / 2;
        points -= half;
        value->fold->pairs(spare, lanes, lanes + (size_t)points * line, half * rows);
        if (points > half && lanes != spare)
            memcpy(spare + (size_t)half * line, lanes + (size_t)half * line, line);
        lanes = spare;
    }
    return lanes;
}

/* The subtotals count tiles as the digits of a number do: one that fills is carried to the next. */
static void fold(const struct worker *worker, const struct value *value) {
    int64_t rows = worker->tile.rows;
    const void *term = fold_tile(worker, value);
    for (int64_t level = 1, before = worker->tiles_done;; level++, before /= SUBTOTAL_TERMS) {
        char *subtotal = place_of(worker, value, level);
        if (before % SUBTOTAL_TERMS == 0)
            memcpy(subtotal, term, (size_t)rows * value->size);
        else
            value->fold->pairs(subtotal, subtotal, term, rows);
        if (before % SUBTOTAL_TERMS != SUBTOTAL_TERMS - 1)
            return;
        term = subtotal;
    }
}

static const void *total(const struct worker *worker, const struct value *value) {
    int64_t rows = worker->tile.rows;
    char *home = home_of(worker, value);
    start_totals(worker, value, home);
    int64_t terms = worker->task->tile_count;
    for (int64_t level = 1; terms > 0; level++, terms /= SUBTOTAL_TERMS)
        if (terms % SUBTOTAL_TERMS != 0)
            value->fold->pairs(home, home, place_of(worker, value, level), rows);
    return pad(worker, value, home);
}

static void perform(struct worker *worker, const struct action_list *list) {
    for (int i = 0; i < list->count; i++) {
        const struct value *value = &worker->program->values[list->actions[i].value];
        struct slot *slot = &worker->slots[list->actions[i].value];
        switch (list->actions[i].kind) {
        case ACTION_FETCH:
            slot->lanes = fetch(worker, value, slot);
            break;
        case ACTION_SPREAD:
            slot->lanes = spread(worker, value, slot);
            break;
        case ACTION_COMPUTE:
            slot->lanes = compute(worker, value);
            break;
        case ACTION_RECALL:
            slot->lanes = home_of(worker, value);
            break;
        case ACTION_FOLD:
            fold(worker, value);
            break;
        case ACTION_TOTAL:
            slot->lanes = total(worker, value);
            break;
        case ACTION_SCAN:
            slot->lanes = scan(worker, value);
            break;
        case ACTION_GATHER:
            slot->lanes = gather(worker, value);
            break;
        case ACTION_SCATTER:
            scatter(worker, value);
            break;
        case ACTION_STORE:
            store(worker, value, slot);
            break;
        }
    }
}

void worker_run(struct worker *worker, const struct task *task) {
    const struct program *program = worker->program;
    worker->task = task;
    worker->task_serial++;
    tile_seek_band(&worker->tile, &program->tiling, task->band);
    for (int number = 0; number < program->pass_count; number++) {
        const struct pass *pass = &program->passes[number];
        perform(worker, &pass->outer);
        if (pass->inner.count == 0)
            continue;
        for (worker->tiles_done = 0; worker->tiles_done < task->tile_count; worker->tiles_done++) {
            tile_seek_in_band(&worker->tile, &program->tiling,
                              task->first_tile + worker->tiles_done);
            perform(worker, &pass->inner);
        }
    }
}
