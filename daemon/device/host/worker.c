#include "daemon/device/host/slots.h"

/* A worker's memory has the worker and its slots, then a pattern for each slot, then scratch. */
static size_t patterns_offset(const struct program *program) {
    return sizeof(struct worker) + (size_t)program->value_count * sizeof(struct slot);
}

static size_t scratch_offset(const struct program *program) {
    size_t patterns = (size_t)program->value_count * sizeof(struct pattern);
    return round_up(patterns_offset(program) + patterns, CACHE_LINE);
}

size_t worker_size(const struct program *program) {
    return scratch_offset(program) + program->scratch_size;
}

struct worker *worker_init(void *memory, const struct program *program) {
    struct pattern *patterns = (struct pattern *)((char *)memory + patterns_offset(program));
    char *scratch = (char *)memory + scratch_offset(program);
    struct worker *worker = memory;
    *worker = (struct worker){.program = program,
                              .scratch = scratch,
                              .spare = scratch + program->spare,
                              .prefetcher.plan = &program->prefetch};
    for (int i = 0; i < program->value_count; i++) {
        const struct value *value = &program->values[i];
        struct slot *slot = &worker->slots[i];
        *slot = (struct slot){.value = value,
                              .lanes.uniform = value->uniform,
                              .home = scratch + value->home,
                              .shape = NO_SHAPE,
                              .pattern = &patterns[i]};
        for (int k = 0; k < value->operand_count; k++)
            slot->operands[k] = &worker->slots[value->operands[k]].lanes;
    }
    return worker;
}

static const void *act_compute(struct worker *worker, struct slot *slot) {
    if (slot->value->steady) {
        if (!is_reshaped(worker, slot))
            return slot->home;
    }
    void *results = destination(worker, slot);
    slot->value->loop(results, slot->operands, max64(lane_count(worker, slot->value), LANES));
    return results;
}

static void perform(struct worker *worker, const struct action_list *list, bool prefetches) {
    for (int i = 0; i < list->count; i++) {
        struct slot *slot = &worker->slots[list->actions[i].value];
        if (prefetches)
            prefetcher_step(&worker->prefetcher);
        switch (list->actions[i].kind) {
        case ACTION_FETCH:
            slot->lanes.data = act_fetch(worker, slot);
            break;
        case ACTION_SPREAD:
            slot->lanes.data = act_spread(worker, slot);
            break;
        case ACTION_COMPUTE:
            slot->lanes.data = act_compute(worker, slot);
            break;
        case ACTION_RECALL:
            slot->lanes.data = home_of(worker, slot);
            break;
        case ACTION_FOLD:
            act_fold(worker, slot);
            break;
        case ACTION_TOTAL:
            slot->lanes.data = act_total(worker, slot);
            break;
        case ACTION_SCAN:
            slot->lanes.data = act_scan(worker, slot);
            break;
        case ACTION_GATHER:
            slot->lanes.data = act_gather(worker, slot);
            break;
        case ACTION_SCATTER:
            act_scatter(worker, slot);
            break;
        case ACTION_STORE:
            act_store(worker, slot);
            break;
        }
    }
}

static void run_tiles(struct worker *worker, const struct pass *pass) {
    const struct program *program = worker->program;
    const struct task *task = worker->task;
    bool prefetches = program->prefetch.stream_count > 0;
    for (worker->tiles_done = 0; worker->tiles_done < task->tile_count; worker->tiles_done++) {
        int64_t index = task->first_tile + worker->tiles_done;
        tile_seek_in_band(&worker->tile, &program->tiling, index);
        if (prefetches && pass == program->passes)
            prefetcher_follow(&worker->prefetcher, task->row,
                              task->band * program->tiling.band_tiles + index);
        perform(worker, &pass->inner, prefetches);
    }
}

void worker_run(struct worker *worker, const struct task *task) {
    const struct program *program = worker->program;
    worker->task = task;
    worker->task_serial++;
    tile_seek_band(&worker->tile, &program->tiling, task->band);
    for (int number = 0; number < program->pass_count; number++) {
        const struct pass *pass = &program->passes[number];
        perform(worker, &pass->outer, false);
        if (pass->inner.count > 0)
            run_tiles(worker, pass);
    }
}
