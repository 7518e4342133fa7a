#include "daemon/device/host/lookups.h"

#include "daemon/device/host/simd.h"

#include <stdatomic.h>
#include <string.h>

#define NOWHERE INT64_MIN

static const char *lane_at(struct loop_operand operand, int64_t lane, size_t size) {
    return (const char *)operand.data + (operand.uniform ? 0 : (size_t)lane * size);
}

/* Moves each run's offset to its position, or NOWHERE. A position is read only once, so what is
 * used is what was checked. As a loop of its own, this lets many cache misses overlap afterwards.
 */
static bool resolve(const struct lookup_runs *runs) {
    const struct lookup lookup = *runs->lookup;
    const volatile int64_t *positions = runs->positions.data;
    int64_t step = runs->positions.uniform ? 0 : pattern_volume(&runs->pattern);
    bool all_found = true;
    int64_t *offsets = runs->offsets;
    for (int64_t run = 0, count = runs->count; run < count; run++) {
        int64_t position = positions[run * step];
        position += position < 0 ? lookup.length : 0;
        bool found = (uint64_t)position < (uint64_t)lookup.length;
        offsets[run] = found ? offsets[run] + position * lookup.stride : NOWHERE;
        all_found &= found;
    }
    return all_found;
}

SPECIALISED void gather_elements(char *restrict lanes, const char *memory,
                                 const struct lookup_runs *runs, struct loop_operand fill,
                                 size_t size) {
    const int64_t *offsets = runs->offsets;
    for (int64_t lane = 0, count = runs->count; lane < count; lane++, lanes += size) {
        if (__builtin_expect(offsets[lane] != NOWHERE, true))
            memcpy(lanes, memory + offsets[lane] * (int64_t)size, size);
        else
            memcpy(lanes, lane_at(fill, lane, size), size);
    }
}

static void gather_runs(char *lanes, const char *memory, const struct lookup_runs *runs,
                        struct loop_operand fill, size_t size) {
    int64_t width = pattern_volume(&runs->pattern);
    size_t bytes = (size_t)width * size;
    bool is_consecutive = runs->pattern.rank == 1 && runs->pattern.axes[0].stride == 1;
    for (int64_t run = 0; run < runs->count; run++, lanes += bytes) {
        int64_t offset = runs->offsets[run];
        if (offset != NOWHERE && is_consecutive)
            memcpy(lanes, memory + offset * (int64_t)size, bytes);
        else if (offset != NOWHERE)
            copy_gather(lanes, memory + offset * (int64_t)size, &runs->pattern, size);
        else if (fill.uniform)
            copy_repeat(lanes, fill.data, width, size);
        else
            memcpy(lanes, lane_at(fill, run * width, size), bytes);
    }
}

bool lookup_gather(void *lanes, const void *memory, const struct lookup_runs *runs,
                   struct loop_operand fill, size_t size) {
    bool all_found = resolve(runs);
    if (pattern_volume(&runs->pattern) > 1)
        gather_runs(lanes, memory, runs, fill, size);
    else if (size == 1)
        gather_elements(lanes, memory, runs, fill, 1);
    else if (size == 2)
        gather_elements(lanes, memory, runs, fill, 2);
    else if (size == 4)
        gather_elements(lanes, memory, runs, fill, 4);
    else if (size == 8)
        gather_elements(lanes, memory, runs, fill, 8);
    else
        gather_elements(lanes, memory, runs, fill, 16);
    return all_found;
}

static void fold_into(_Atomic int64_t *total, int64_t term, enum op op) {
    if (op == OP_add) {
        atomic_fetch_add_explicit(total, term, memory_order_relaxed);
        return;
    }
    int64_t seen = atomic_load_explicit(total, memory_order_relaxed);
    while (seen < term && !atomic_compare_exchange_weak(total, &seen, term))
        continue;
}

bool lookup_scatter(int64_t *memory, const struct lookup_runs *runs, struct loop_operand terms,
                    enum op op) {
    bool all_found = resolve(runs);
    for (int64_t lane = 0; lane < runs->count; lane++)
        if (runs->offsets[lane] != NOWHERE)
            fold_into((_Atomic int64_t *)&memory[runs->offsets[lane]],
                      *(const int64_t *)lane_at(terms, lane, sizeof(int64_t)), op);
    return all_found;
}
