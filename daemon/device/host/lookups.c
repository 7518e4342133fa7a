#include "daemon/device/host/lookups.h"

#include "daemon/device/host/scalars.h"
#include "daemon/device/host/simd.h"

#include <string.h>

#define NOWHERE INT64_MIN
/* Rolls, pads and shifts gather neighbouring elements, which are copied in blocks of this many. */
#define BLOCK 32
/* A scatter over more elements than this misses the cache, so it asks for places ahead of time. */
#define NEAR_ELEMENTS 65536
#define PLACES_AHEAD 48

/* How a block of runs of one element lies in memory. */
enum {
    SCATTERED,
    CONSECUTIVE,
    FOLLOWS_ON /* consecutive, as is the block before, and next to it */
};

size_t lookup_runs_size(int64_t lanes) {
    return sizeof(struct lookup_runs) +
           (size_t)(lanes * (int64_t)sizeof(int64_t) + lanes / BLOCK + 1);
}

/* ---- From positions to offsets ---- */

static inline uint64_t from_the_start(int64_t position, int64_t length) {
    return (uint64_t)(position + (position < 0 ? length : 0));
}

FOR_EACH_PROCESSOR static bool move_offsets(int64_t *offsets, const int64_t *positions,
                                            int64_t count, struct lookup lookup) {
    int64_t missing = 0;
#pragma omp simd reduction(| : missing)
    for (int64_t run = 0; run < count; run++) {
        uint64_t position = from_the_start(positions[run], lookup.length);
        int64_t moved = (int64_t)((uint64_t)offsets[run] + position * (uint64_t)lookup.stride);
        missing |= position >= (uint64_t)lookup.length;
        offsets[run] = position < (uint64_t)lookup.length ? moved : NOWHERE;
    }
    return !missing;
}

FOR_EACH_PROCESSOR static void find_stretches(struct lookup_runs *runs) {
    uint8_t *kinds = (uint8_t *)(runs->offsets + runs->count);
    for (int64_t block = 0; block < runs->count / BLOCK; block++) {
        const int64_t *offsets = runs->offsets + block * BLOCK;
        int64_t first = offsets[0], differing = 0;
        kinds[block] = SCATTERED;
        if (first == NOWHERE || offsets[BLOCK - 1] != first + BLOCK - 1)
            continue;
#pragma omp simd reduction(| : differing)
        for (int64_t lane = 0; lane < BLOCK; lane++)
            differing |= offsets[lane] ^ (first + lane);
        if (differing)
            continue;
        bool follows = block > 0 && kinds[block - 1] != SCATTERED && offsets[-1] == first - 1;
        kinds[block] = follows ? FOLLOWS_ON : CONSECUTIVE;
        runs->has_stretches = true;
    }
    kinds[runs->count / BLOCK] = SCATTERED;
}

/* Keeps the range to the one amount where positions count from the end, or could overflow. */
FOR_EACH_PROCESSOR static void displace(struct lookup_runs *runs, int64_t *positions,
                                        int64_t length) {
    int64_t amount = runs->displacement, lowest = INT64_MAX, highest = 0;
    int64_t last_inside = 0, first_outside = INT64_MAX;
#pragma omp simd reduction(min : lowest, first_outside) reduction(max : highest, last_inside)
    for (int64_t run = 0; run < runs->count; run++) {
        int64_t position = positions[run] = add_i64(positions[run], amount);
        lowest = min64(lowest, position);
        highest = max64(highest, position);
        last_inside = max64(last_inside, position < length ? position : 0);
        first_outside = min64(first_outside, position < length ? INT64_MAX : position);
    }
    if (lowest < 0 || highest > INT64_MAX / 2 || amount < 0 || amount > INT64_MAX / 2)
        return;
    /* Runs that are all far out of range could come so much nearer that their address overflows. */
    runs->least = amount - min64(min64(lowest, first_outside - length), length);
    runs->most = amount + length - 1 - last_inside;
}

/* The positions are copied first, so that what is used is what was checked. */
void lookup_resolve(struct lookup_runs *runs, const struct pattern *starts,
                    const struct lookup *lookup, struct loop_operand positions,
                    const int64_t *displacement, int64_t *spare) {
    int64_t width = pattern_volume(&runs->pattern);
    struct pattern firsts;
    runs->count = pattern_volume(starts);
    pattern_init(&firsts, runs->count, positions.uniform ? 0 : width);
    copy_gather(spare, positions.data, &firsts, sizeof *spare);
    runs->displacement = runs->least = runs->most = displacement ? *displacement : 0;
    if (displacement)
        displace(runs, spare, lookup->length);
    copy_positions(runs->offsets, 0, starts);
    runs->all_found = move_offsets(runs->offsets, spare, runs->count, *lookup);
    runs->has_stretches = false;
    if (width == 1)
        find_stretches(runs);
}

/* ---- Gathering ---- */

static const char *lane_at(struct loop_operand operand, int64_t lane, size_t size) {
    return (const char *)operand.data + (operand.uniform ? 0 : (size_t)lane * size);
}

SPECIALISED void gather_range(char *restrict lanes, const char *memory,
                              const struct lookup_runs *runs, struct loop_operand fill,
                              int64_t first, int64_t end, int64_t size) {
    const int64_t *offsets = runs->offsets;
    if (runs->all_found) {
#pragma GCC unroll 8
        for (int64_t lane = first; lane < end; lane++)
            memcpy(lanes + lane * size, memory + offsets[lane] * size, (size_t)size);
        return;
    }
    for (int64_t lane = first; lane < end; lane++) {
        const char *filler = lane_at(fill, lane, (size_t)size);
        memcpy(lanes + lane * size,
               offsets[lane] == NOWHERE ? filler : memory + offsets[lane] * size, (size_t)size);
    }
}

SPECIALISED void gather_elements(char *lanes, const char *memory, const struct lookup_runs *runs,
                                 struct loop_operand fill, int64_t size) {
    const uint8_t *kinds = (const uint8_t *)(runs->offsets + runs->count);
    if (!runs->has_stretches)
        return gather_range(lanes, memory, runs, fill, 0, runs->count, size);
    for (int64_t first = 0, end; first < runs->count; first = end) {
        end = min64(first + BLOCK, runs->count);
        if (kinds[first / BLOCK] == SCATTERED) {
            gather_range(lanes, memory, runs, fill, first, end, size);
            continue;
        }
        while (kinds[end / BLOCK] == FOLLOWS_ON)
            end += BLOCK;
        memcpy(lanes + first * size, memory + runs->offsets[first] * size,
               (size_t)((end - first) * size));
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

void lookup_gather(void *lanes, const void *memory, const struct lookup_runs *runs,
                   struct loop_operand fill, size_t size) {
    if (pattern_volume(&runs->pattern) > 1)
        gather_runs(lanes, memory, runs, fill, size);
    else
        WITH_CONSTANT_SIZE(size, gather_elements, lanes, memory, runs, fill);
}

/* ---- Scattering ---- */

/* An address that need not be valid. */
static inline void prefetch_place(const void *memory, int64_t start, int64_t position,
                                  int64_t stride, size_t size) {
    uint64_t offset = (uint64_t)start + (uint64_t)position * (uint64_t)stride;
    __builtin_prefetch((const void *)((uintptr_t)memory + offset * size));
}

/* Runs the statement with each `place` and `term`. Each position is read once for that, so that
 * what is used is what was checked. */
#define EACH_TERM(Place, Term, statement)                                                          \
    _Pragma("GCC unroll 4") for (int64_t lane = 0; lane < count; lane++) {                         \
        if (lane < prefetched)                                                                     \
            prefetch_place(memory, starts[lane + PLACES_AHEAD], given[lane + PLACES_AHEAD],        \
                           lookup.stride, sizeof(Place));                                          \
        uint64_t position = from_the_start(given[lane & position_mask], lookup.length);            \
        if (__builtin_expect(position >= (uint64_t)lookup.length, false)) {                        \
            all_found = false;                                                                     \
            continue;                                                                              \
        }                                                                                          \
        int64_t offset =                                                                           \
            is_histogram ? (int64_t)position : starts[lane] + (int64_t)position * lookup.stride;   \
        __typeof__(Place) *place = (__typeof__(Place) *)memory + offset;                           \
        Term term = ((const Term *)terms.data)[lane & term_mask];                                  \
        statement;                                                                                 \
    }

/* Knuth's two-sum. The imaginary part collects what the real part drops. */
static inline c128 add_keeping_error(c128 total, f64 term) {
    f64 sum = total.re + term, taken = sum - total.re;
    return (c128){sum, total.im + ((total.re - (sum - taken)) + (term - taken))};
}

static bool is_far(const struct lookup *lookup) {
    return lookup->length * llabs(lookup->stride) > NEAR_ELEMENTS;
}

SPECIALISED bool scatter_terms(void *memory, const int64_t *starts, int64_t count,
                               struct loop_operand positions, struct loop_operand terms,
                               const struct instruction *scatter, bool is_histogram) {
    const volatile int64_t *given = positions.data;
    const int64_t position_mask = !is_histogram && positions.uniform ? 0 : -1,
                  term_mask = terms.uniform ? 0 : -1;
    const struct lookup lookup = scatter->lookup;
    size_t put = scatter->op == OP_put_along_axis ? dtypes[scatter->dtype].size : 0;
    bool all_found = true;
    const int64_t prefetched =
        !is_histogram && is_far(&lookup) && !positions.uniform ? count - PLACES_AHEAD : 0;
    if (put == 1) {
        EACH_TERM(u8, u8, *place = term)
    } else if (put == 2) {
        EACH_TERM(u16, u16, *place = term)
    } else if (put == 4) {
        EACH_TERM(u32, u32, *place = term)
    } else if (put == 8) {
        EACH_TERM(u64, u64, *place = term)
    } else if (put == 16) {
        EACH_TERM(c128, c128, *place = term)
    } else if (scatter->op == OP_maximum) {
        EACH_TERM(i64, i64, *place = maximum_i64(*place, term))
    } else if (scatter->dtype == GPUC_INT64) {
        EACH_TERM(i64, i64, *place = add_i64(*place, term))
    } else if (scatter->dtype == GPUC_INT32) {
        EACH_TERM(i32, i32, *place = add_i32(*place, term))
    } else if (scatter->dtype == GPUC_FLOAT64) {
        EACH_TERM(f64, f64, *place += term)
    } else {
        EACH_TERM(c128, f64, *place = add_keeping_error(*place, term))
    }
    return all_found;
}

/* A histogram has one short line of places, and its loop is spared the arithmetic of the rest. */
bool lookup_scatter(void *memory, const int64_t *starts, int64_t count,
                    struct loop_operand positions, struct loop_operand terms,
                    const struct instruction *scatter) {
    static const struct access still;
    if (scatter->lookup.stride == 1 && !is_far(&scatter->lookup) && !positions.uniform &&
        memcmp(scatter->access->strides, still.strides, sizeof still.strides) == 0)
        return scatter_terms(memory, starts, count, positions, terms, scatter, true);
    return scatter_terms(memory, starts, count, positions, terms, scatter, false);
}
