/* The actions that carry a total along each row: reductions and scans. */
#include "daemon/device/host/slots.h"

#include <string.h>

/* What a reduction or scan takes in, with every lane of the tile. It may be in the spare place. */
static const void *terms_of(const struct worker *worker, const struct slot *slot) {
    struct loop_operand terms = *slot->operands[0];
    if (!terms.uniform)
        return terms.data;
    copy_repeat(worker->spare, terms.data, worker->tile.rows * worker->tile.points,
                slot->value->size);
    return worker->spare;
}

/* Gives each row the value that a reduction or scan starts from. */
static void start_totals(const struct worker *worker, const struct slot *slot, void *totals) {
    struct loop_operand start = *slot->operands[1];
    if (start.uniform)
        copy_repeat(totals, start.data, worker->tile.rows, slot->value->size);
    else
        memcpy(totals, start.data, (size_t)worker->tile.rows * slot->value->size);
}

const void *act_scan(struct worker *worker, const struct slot *slot) {
    const struct value *value = slot->value;
    const struct tile *tile = &worker->tile;
    struct carry carry = {place_of(slot, SCAN_TOTALS), place_of(slot, SCAN_LOST)};
    if (worker->tiles_done == 0) {
        start_totals(worker, slot, carry.totals);
        memset(carry.lost, 0, (size_t)tile->rows * value->size);
    }
    char *results = destination(worker, slot);
    value->scan(results, terms_of(worker, slot), carry, tile->rows, tile->points);
    return pad(worker, value, results);
}

static const int64_t *find_firsts(int64_t *firsts, const int64_t *positions, const char *is_met,
                                  int64_t rows, int64_t points) {
    for (int64_t row = 0; row < rows; row++) {
        const char *first = memchr(is_met + row * points, true, (size_t)points);
        firsts[row] = first ? positions[first - is_met] : INT64_MAX;
    }
    return firsts;
}

/* Reduces the tile to one element for each row. */
static const void *fold_tile(const struct worker *worker, const struct slot *slot) {
    const struct value *value = slot->value;
    int64_t rows = worker->tile.rows, points = worker->tile.points;
    char *spare = worker->spare;
    if (value->products) {
        value->products->dots(spare, slot->operands[0]->data, slot->operands[FACTOR]->data, rows,
                              points);
        return spare;
    }
    const char *lanes = terms_of(worker, slot);
    if (value->finds_first)
        return find_firsts((int64_t *)spare, (const int64_t *)lanes,
                           slot->operands[CONDITION]->data, rows, points);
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

static void take_tile(const struct worker *worker, const struct slot *slot, char *subtotals) {
    const struct value *value = slot->value;
    if (value->products && worker->program->tiling.across) {
        const struct loop_operand *operands[] = {slot->operands[0], slot->operands[FACTOR],
                                                 &(struct loop_operand){subtotals, false}};
        value->products->multiply_add(subtotals, operands, worker->tile.rows);
    } else {
        value->fold->pairs(subtotals, subtotals, fold_tile(worker, slot), worker->tile.rows);
    }
}

/* The subtotals count tiles as the digits of a number do: one that fills is carried to the next. */
void act_fold(const struct worker *worker, const struct slot *slot) {
    for (int64_t level = 1, before = worker->tiles_done;; level++, before /= SUBTOTAL_TERMS) {
        char *subtotals = place_of(slot, level);
        if (before % SUBTOTAL_TERMS == 0)
            start_totals(worker, slot, subtotals);
        if (level == 1)
            take_tile(worker, slot, subtotals);
        else
            slot->value->fold->pairs(subtotals, subtotals, place_of(slot, level - 1),
                                     worker->tile.rows);
        if (before % SUBTOTAL_TERMS != SUBTOTAL_TERMS - 1)
            return;
    }
}

const void *act_total(const struct worker *worker, const struct slot *slot) {
    start_totals(worker, slot, slot->home);
    int64_t terms = worker->task->tile_count;
    for (int64_t level = 1; terms > 0; level++, terms /= SUBTOTAL_TERMS)
        if (terms % SUBTOTAL_TERMS != 0)
            slot->value->fold->pairs(slot->home, slot->home, place_of(slot, level),
                                     worker->tile.rows);
    if (slot->value->instruction->dtype == GPUC_BOOL) /* A term may be any byte, as it was given. */
        for (int64_t row = 0; row < worker->tile.rows; row++)
            ((bool *)slot->home)[row] = slot->home[row] != 0;
    return pad(worker, slot->value, slot->home);
}
