/* The first few positions that a sort would give, by a tournament. It takes the same time on any
 * data.
 *
 * A row's candidates are dealt to SLOTS slots, so that each has every `stride`th. The `count` best
 * items lie in the `count` slots whose best items are best. So only those go on to the next round,
 * each dealt to FAN_OUT slots, until no slot has more than one candidate. Beside what items.h needs
 * (ITEMS is how many loads a thread has in flight), the kernel is given:
 *
 *   VALUE, KEY_OF(value)  the type of the row's elements, and their keys
 *   SLOTS, FAN_OUT        powers of two; `count` * FAN_OUT is at most SLOTS
 *   BLOCK                 0 if all elements are candidates. Otherwise only those are that lie in
 *                         `count` chosen blocks of this length, or after the last whole block. */

#include "sort/items.h"

#define OWN_SLOTS (SLOTS / TEAM)
#define EACH_SLOT UNROLLED for (u32 own = 0, slot = member; own < OWN_SLOTS; own++, slot += TEAM)
#define KEPT (SLOTS / FAN_OUT)

struct candidates {
    GLOBAL const VALUE *values;
    u32 count;
    LOCAL const u32 *block_starts;
};

INLINE u32 position_in_row(const struct candidates *row, u32 candidate) {
#if BLOCK
    return row->block_starts[candidate / BLOCK] + candidate % BLOCK;
#else
    return candidate;
#endif
}

/* A load that would be out of range repeats another, which changes no minimum. */
INLINE item best_of(const struct candidates *row, u32 first, u32 stride) {
    item best = PADDING;
    ROLLED for (; first < row->count; first += ITEMS * stride) {
        u32 positions[ITEMS];
        VALUE values[ITEMS];
        EACH_ITEM {
            const u32 candidate = first + i * stride;
            positions[i] = position_in_row(row, candidate < row->count ? candidate : first);
        }
        EACH_ITEM values[i] = row->values[positions[i]];
        EACH_ITEM {
            const item next = item_of((key)KEY_OF(values[i]), positions[i]);
            best = precedes(next, best) ? next : best;
        }
    }
    return best;
}

INLINE u32 rank_among(item mine, LOCAL const item *bests, u32 slots) {
    u32 rank = 0;
    ROLLED for (u32 first = 0; first < slots; first += SELECT_RANKED_AT_ONCE) {
        UNROLLED for (int i = 0; i < SELECT_RANKED_AT_ONCE; i++) rank +=
            precedes(bests[first + i], mine);
    }
    return rank;
}

KERNEL(SLAB(0) SLAB(1) SLAB(2)) {
    GLOBAL const u64 *const arguments = ARGUMENTS;
    LOCAL_STORAGE item bests[GROUP_SIZE / TEAM][SLOTS] __attribute__((aligned(16)));
    LOCAL_STORAGE u32 winners[GROUP_SIZE / TEAM][KEPT], block_starts[GROUP_SIZE / TEAM][KEPT + 1];
    const u32 length = (u32)arguments[SELECT_WORD_LENGTH],
              count = (u32)arguments[SELECT_WORD_COUNT];
    const u32 team = (u32)THREAD / TEAM, member = (u32)THREAD % TEAM;
    /* A team beyond the last row repeats it, and writes nothing. */
    const u64 number = (u64)GROUP * (GROUP_SIZE / TEAM) + team, rows = arguments[SELECT_WORD_ROWS];
    const u64 row = min(number, rows - 1);
    GLOBAL i64 *const results = ADDRESS(i64, 1, SELECT_WORD_TO) + row * count;
    struct candidates candidates = {ADDRESS(VALUE, 0, SELECT_WORD_FROM) + row * length, length,
                                    block_starts[team]};
#if BLOCK
    GLOBAL const i64 *const blocks = ADDRESS(i64, 2, SELECT_WORD_BLOCKS) + row * count;
    ROLLED for (u32 i = member; i <= count; i += TEAM) block_starts[team][i] =
        (i < count ? (u32)blocks[i] : length / BLOCK) * BLOCK;
    candidates.count = count * BLOCK + length % BLOCK;
    BARRIER();
#endif

    u32 firsts[OWN_SLOTS];
    EACH_SLOT firsts[own] = slot;
    ROLLED for (u32 slots = SLOTS, stride = SLOTS, is_last = false; !is_last;) {
        is_last = stride >= candidates.count;
        EACH_SLOT bests[team][slot] = best_of(&candidates, firsts[own], stride);
        BARRIER();
        EACH_SLOT {
            const item mine = bests[team][slot];
            const u32 rank =
                firsts[own] < candidates.count ? rank_among(mine, bests[team], slots) : count;
            if (rank < count)
                winners[team][rank] = firsts[own];
            if (rank < count && is_last && number < rows)
                results[rank] = position_of(mine);
        }
        BARRIER();
        slots = count * FAN_OUT;
        EACH_SLOT {
            firsts[own] = slot < slots ? winners[team][slot / FAN_OUT] + slot % FAN_OUT * stride
                                       : candidates.count;
        }
        stride *= FAN_OUT;
    }
}
