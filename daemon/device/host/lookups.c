#include "daemon/device/host/lookups.h"

#include "daemon/device/host/simd.h"

#include <stdatomic.h>
#include <string.h>

static const char *lane_at(struct loop_operand operand, int64_t lane, size_t size) {
    return (const char *)operand.data + (operand.uniform ? 0 : (size_t)lane * size);
}

/* Finds the first element of a run, if its position is in range. The position is read only once, so
 * what is used is what was checked. */
SPECIALISED bool find(const struct lookup_runs *runs, struct lookup lookup, int64_t run,
                      int64_t width, int64_t *element) {
    int64_t position =
        *(const volatile int64_t *)lane_at(runs->positions, run * width, sizeof position);
    position += position < 0 ? lookup.length : 0;
    if ((uint64_t)position >= (uint64_t)lookup.length)
        return false;
    *element = runs->offsets[run] + position * lookup.stride;
    return true;
}

SPECIALISED bool gather_elements(char *restrict lanes, const char *memory,
                                 const struct lookup_runs *runs, struct loop_operand fill,
                                 size_t size) {
    struct lookup lookup = *runs->lookup;
    bool all_found = true;
    for (int64_t lane = 0, element; lane < runs->count; lane++, lanes += size) {
        if (find(runs, lookup, lane, 1, &element)) {
            memcpy(lanes, memory + element * (int64_t)size, size);
        } else {
            memcpy(lanes, lane_at(fill, lane, size), size);
            all_found = false;
        }
    }
    return all_found;
}

static bool gather_runs(char *lanes, const char *memory, const struct lookup_runs *runs,
                        struct loop_operand fill, size_t size) {
    int64_t width = pattern_volume(&runs->pattern);
    size_t bytes = (size_t)width * size;
    bool is_consecutive = runs->pattern.rank == 1 && runs->pattern.axes[0].stride == 1;
    bool all_found = true;
    for (int64_t run = 0, element; run < runs->count; run++, lanes += bytes) {
        bool found = find(runs, *runs->lookup, run, width, &element);
        if (found && is_consecutive)
            memcpy(lanes, memory + element * (int64_t)size, bytes);
        else if (found)
            copy_gather(lanes, memory + element * (int64_t)size, &runs->pattern, size);
        else if (fill.uniform)
            copy_repeat(lanes, fill.data, width, size);
        else
            memcpy(lanes, lane_at(fill, run * width, size), bytes);
        all_found &= found;
    }
    return all_found;
}

bool lookup_gather(void *lanes, const void *memory, const struct lookup_runs *runs,
                   struct loop_operand fill, size_t size) {
    if (pattern_volume(&runs->pattern) > 1)
        return gather_runs(lanes, memory, runs, fill, size);
    switch (size) {
    case 1:
        return gather_elements(lanes, memory, runs, fill, 1);
    case 2:
        return gather_elements(lanes, memory, runs, fill, 2);
    case 4:
        return gather_elements(lanes, memory, runs, fill, 4);
    case 8:
        return gather_elements(lanes, memory, runs, fill, 8);
    default:
        return gather_elements(lanes, memory, runs, fill, 16);
    }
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
    bool all_found = true;
    for (int64_t lane = 0, element; lane < runs->count; lane++) {
        if (find(runs, *runs->lookup, lane, 1, &element))
            fold_into((_Atomic int64_t *)&memory[element],
                      *(const int64_t *)lane_at(terms, lane, sizeof(int64_t)), op);
        else
            all_found = false;
    }
    return all_found;
}
