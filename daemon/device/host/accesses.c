/* The actions that move a tile's elements between memory and lanes. */
#include "daemon/device/host/lookups.h"
#include "daemon/device/host/slots.h"

#include <string.h>

/* The position of an access's first element in the tile. Brings its pattern up to date. */
static inline int64_t position_of(const struct worker *worker, struct slot *slot) {
    const struct tiling *tiling = &worker->program->tiling;
    if (is_reshaped(worker, slot)) {
        tile_trace(&worker->tile, tiling, slot->value->instruction, slot->pattern);
        struct pattern_axis line = slot->pattern->axes[0];
        slot->is_direct = slot->pattern->rank == 1 && line.stride == 1 && line.extent >= LANES;
    }
    return tile_position(&worker->tile, tiling, slot->value->instruction);
}

static inline char *locate(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    int64_t position = position_of(worker, slot);
    if (value->kind == ACTION_STORE && !value->inner)
        position += worker->task->part * worker->program->tiling.kernel->rows;
    char *base = (char *)(uintptr_t)worker->task->row[value->instruction->word];
    return base + position * (int64_t)value->size;
}

static const void *fetch_index(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    int64_t first =
        (int64_t)worker->task->row[value->instruction->word] + position_of(worker, slot);
    if (is_filled_from(slot, (uint64_t)first))
        return slot->home;
    if (value->uniform)
        pattern_init(slot->pattern, 1, 0);
    copy_positions((int64_t *)slot->home, first, slot->pattern);
    return pad(worker, value, slot->home);
}

static const void *fetch_uniform(struct slot *slot, const void *element) {
    if (!is_filled_from(slot, (uintptr_t)element))
        copy_repeat(slot->home, element, LANES, slot->value->size);
    return slot->home;
}

const void *act_fetch(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    const struct instruction *instruction = value->instruction;
    if (instruction->kind == INSTR_INDEX)
        return fetch_index(worker, slot);
    if (instruction->kind == INSTR_SCALAR)
        return fetch_uniform(slot, instruction->scalar < 0 ? instruction->constant
                                                           : &worker->task->row[instruction->word]);

    const char *memory = locate(worker, slot);
    if (value->uniform)
        return fetch_uniform(slot, memory);
    if (slot->is_direct)
        return memory;
    if (is_filled_from(slot, (uintptr_t)memory))
        return slot->home;
    copy_gather(slot->home, memory, slot->pattern, value->size);
    return pad(worker, value, slot->home);
}

const void *act_spread(const struct worker *worker, struct slot *slot) {
    const struct tile *tile = &worker->tile;
    if (tile->points == 1)
        return slot->operands[0]->data;
    if (is_reshaped(worker, slot)) {
        bool across = worker->program->tiling.across;
        pattern_init(slot->pattern, across ? tile->rows : tile->points, across);
        pattern_extend(slot->pattern, across ? tile->points : tile->rows, !across);
    }
    if (is_filled_from(slot, slot->value->steady ? 0 : worker->task_serial))
        return slot->home;
    copy_gather(slot->home, slot->operands[0]->data, slot->pattern, slot->value->size);
    return pad(worker, slot->value, slot->home);
}

char *store_in_place(const struct worker *worker, struct slot *store) {
    if (worker->program->tiling.panel_lines)
        return place_of(store, worker->tiles_done);
    char *memory = locate(worker, store);
    return store->is_direct ? memory : NULL;
}

static void store_through_panel(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    struct loop_operand lanes = *slot->operands[0];
    char *line = place_of(slot, worker->tiles_done);
    if (lanes.uniform)
        copy_repeat(line, lanes.data, worker->tile.points, value->size);
    else if (lanes.data != line)
        memcpy(line, lanes.data, (size_t)worker->tile.points * value->size);
    if (worker->tiles_done + 1 < worker->task->tile_count)
        return;
    char *memory = locate(worker, slot) - (size_t)worker->tiles_done * value->size;
    struct pattern_axis lines = {worker->task->tile_count, (int64_t)(value->pitch / value->size)};
    copy_panel(memory, slot->pattern->axes[0], slot->home, lines, value->skips_cache, value->size);
}

void act_store(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    if (worker->program->tiling.panel_lines)
        return store_through_panel(worker, slot);
    struct loop_operand lanes = *slot->operands[0];
    char *memory = locate(worker, slot);
    if (lanes.data == memory)
        return;
    enum scatter_manner manner = lanes.uniform        ? SCATTER_FIRST
                                 : value->skips_cache ? SCATTER_UNCACHED
                                                      : SCATTER_EACH;
    copy_scatter(memory, lanes.data, manner, slot->pattern, value->size);
}

static void report_bad_position(const struct worker *worker, const struct lookup *lookup) {
    if (lookup->check >= 0)
        __atomic_store_n(&worker->task->whole_row[lookup->check], 1, __ATOMIC_RELAXED);
}

/* Describes a gather's lanes as runs that each have one position, and returns the address that
 * their offsets count from. Steady positions need resolving only once. */
static char *find_runs(const struct worker *worker, struct slot *slot, struct lookup_runs *runs) {
    const struct value *value = slot->value,
                       *positions = &worker->program->values[value->operands[0]];
    const struct lookup *lookup = &value->instruction->lookup;
    int64_t amount = value->is_displaced ? *(const int64_t *)slot->operands[DISPLACEMENT]->data : 0;
    if (slot->shape != worker->tile.clipped || !positions->steady || amount < runs->least ||
        amount > runs->most) {
        struct pattern starts;
        tile_cut_runs(&worker->tile, &worker->program->tiling, value->instruction, positions->axes,
                      &runs->pattern, &starts);
        if (value->uniform)
            pattern_init(&runs->pattern, 1, 1);
        lookup_resolve(runs, &starts, lookup, *slot->operands[0],
                       value->is_displaced ? &amount : NULL, (int64_t *)worker->spare);
    }
    if (!runs->all_found)
        report_bad_position(worker, lookup);
    return locate(worker, slot) +
           (amount - runs->displacement) * lookup->stride * (int64_t)value->size;
}

const void *act_gather(struct worker *worker, struct slot *slot) {
    static const uint64_t zero[2];
    const struct value *value = slot->value;
    struct loop_operand fill = value->instruction->operand_count > 1
                                   ? *slot->operands[1]
                                   : (struct loop_operand){zero, true};
    struct lookup_runs *runs = (struct lookup_runs *)(worker->scratch + value->runs);
    const char *memory = find_runs(worker, slot, runs);
    char *lanes = destination(worker, slot);
    lookup_gather(lanes, memory, runs, fill, value->size);
    return pad(worker, value, lanes);
}

/* Its home has where each lane starts, which is the same in all tiles of one shape. */
void act_scatter(const struct worker *worker, struct slot *slot) {
    const struct value *value = slot->value;
    bool is_known = slot->shape == worker->tile.clipped;
    char *memory = locate(worker, slot);
    int64_t *starts = (int64_t *)slot->home;
    if (!is_known)
        copy_positions(starts, 0, slot->pattern);
    if (!lookup_scatter(memory, starts, lane_count(worker, value), *slot->operands[0],
                        *slot->operands[1], value->instruction))
        report_bad_position(worker, &value->instruction->lookup);
}
