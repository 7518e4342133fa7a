/* The interpreter's state, which worker.c shares with the files that perform its actions. */
#pragma once

#include "daemon/device/host/simd.h"
#include "daemon/device/host/worker.h"

#define NO_SHAPE UINT32_MAX

/* The run-time side of a value. Tiles are small, so what can be worked out once is kept here. */
struct slot {
    const struct value *value;
    struct loop_operand lanes; /* for the current tile: at its home, or in a buffer */
    const struct loop_operand *operands[OP_MAX_ARITY];
    char *home;

    /* The rest holds for tiles that are clipped in this way. */
    uint32_t shape;
    bool is_direct;  /* loops can work on the access's memory where it lies */
    bool is_filled;  /* its home has what `source` gives. Broadcasts often want the same again. */
    uint64_t source; /* an address, a position or a task's serial number */
    struct pattern *pattern;
};

struct worker {
    const struct program *program;
    char *scratch, *spare;
    const struct task *task;
    uint64_t task_serial;
    struct tile tile;
    int64_t tiles_done; /* in this pass */
    struct prefetcher prefetcher;
    struct slot slots[];
};

static inline int64_t lane_count(const struct worker *worker, const struct value *value) {
    return value->uniform ? 1 : worker->tile.rows * (value->inner ? worker->tile.points : 1);
}

static inline char *place_of(const struct slot *slot, int64_t index) {
    return slot->home + (size_t)index * slot->value->pitch;
}

static inline char *home_of(const struct worker *worker, const struct slot *slot) {
    return slot->value->kept ? place_of(slot, worker->tiles_done) : slot->home;
}

/* Whether the tile has another shape than the slot last met. */
static inline bool is_reshaped(const struct worker *worker, struct slot *slot) {
    if (slot->shape == worker->tile.clipped)
        return false;
    slot->shape = worker->tile.clipped;
    slot->is_filled &= slot->value->uniform;
    return true;
}

/* Whether the value's home already holds what `source` gives. If not, the caller must fill it. */
static inline bool is_filled_from(struct slot *slot, uint64_t source) {
    bool is_same = slot->is_filled && slot->source == source;
    slot->is_filled = true;
    slot->source = source;
    return is_same;
}

/* Makes up a whole chunk with copies of the last lane. That is what makes a uniform value, and it
 * keeps stale bits from sending a math function down its slow path. */
static inline const void *pad(const struct worker *worker, const struct value *value, char *lanes) {
    int64_t count = lane_count(worker, value);
    char *end = lanes + (size_t)count * value->size;
    if (count < LANES)
        copy_repeat(end, end - value->size, LANES - count, value->size);
    return lanes;
}

/* Each action that makes a value returns its lanes. */

/* accesses.c */
const void *act_fetch(const struct worker *worker, struct slot *slot);
const void *act_spread(const struct worker *worker, struct slot *slot);
const void *act_gather(struct worker *worker, struct slot *slot);
void act_scatter(const struct worker *worker, struct slot *slot);
void act_store(const struct worker *worker, struct slot *slot);
/* Where a store's loop can write the tile, or NULL if it must be copied there. */
char *store_in_place(const struct worker *worker, struct slot *store);

/* totals.c */
const void *act_scan(struct worker *worker, const struct slot *slot);
void act_fold(const struct worker *worker, const struct slot *slot);
const void *act_total(const struct worker *worker, const struct slot *slot);

/* Where to make a value: straight in the buffer that it is stored to, or else at its home. */
static inline char *destination(struct worker *worker, const struct slot *slot) {
    int store = slot->value->store;
    char *memory = store ? store_in_place(worker, &worker->slots[store]) : NULL;
    return memory ? memory : home_of(worker, slot);
}
