/* The loops that every generated kernel is written in.
 *
 * A group of GROUP_SIZE threads is made of teams of TEAM threads. A team works on one part of a
 * row. In each step along it, a thread takes UNROLL items, each of LANES neighbouring elements.
 *
 * The schedule that includes this file says:
 *   ROW_LANES    LANES if the lanes are neighbouring rows, 1 if they are points of one row
 *   TEAM_STRIDE  how far apart the threads of a team are in their group
 */

#define POINT_LANES (LANES / ROW_LANES)
#define ROWS_PER_GROUP (GROUP_SIZE / TEAM * ROW_LANES)
#define ITEM_STRIDE (TEAM * POINT_LANES)

/* Where a thread works. One beyond the last row has no points, but still joins its barriers. */
struct place {
    idx rows, row, part;
    idx first, end; /* its first point, and the end of the part */
    bool leads;     /* whether it stores what belongs to the whole row */
};

INLINE struct place place_in_part(idx rows, idx length, idx span, idx row, idx part, idx member) {
    const bool exists = row < rows;
    const idx start = part * span;
    const struct place me = {
        rows,
        exists ? row : 0,
        part,
        start + member * POINT_LANES,
        !exists                 ? 0
        : length - start < span ? length
                                : start + span,
        exists && member == 0,
    };
    return me;
}

/* Takes the last coordinate off a position. */
INLINE idx peel(idx *position, idx extent) {
    const idx rest = (idx)((uidx)*position / (uidx)extent), coordinate = *position - rest * extent;
    *position = rest;
    return coordinate;
}

#define BEGIN_KERNEL(rows, length, span)                                                           \
    GLOBAL const u64 *const arguments = table + first_word + (u64)JOB * row_words;                 \
    LOCAL_STORAGE u64 exchanged[2 * GROUP_SIZE] __attribute__((aligned(16)));                      \
    const struct place me = find_place(GROUP, rows, length, span);                                 \
    const idx step = me.first

#define WORD(word) ((idx)arguments[word])
#define SCALAR(T, word) (*(GLOBAL const T *)(arguments + (word)))

/* A kernel that keeps its row in registers has no EACH_STEP, and stays at the first step. */
#define EACH_STEP ROLLED for (idx step = me.first; step < me.end; step += UNROLL * ITEM_STRIDE)
#define POINT (step + u * ITEM_STRIDE)
#define EACH_ITEM UNROLLED for (int u = 0; u < UNROLL; u++) if (POINT < me.end)
#define EACH_LANE UNROLLED for (int l = 0, r = 0; l < LANES; l++, r += (ROW_LANES != 1))
#define EACH_ROW_LANE UNROLLED for (int r = 0; r < ROW_LANES; r++)

/* These move the array `lanes` from or to `at`: with a stride, or as one aligned vector. */
#define EACH_OF(T, lanes) UNROLLED for (int k = 0; k < (int)(sizeof(lanes) / sizeof(T)); k++)
#define LOAD(T, lanes, at, stride) EACH_OF(T, lanes) lanes[k] = (at)[k * (stride)]
#define STORE(T, lanes, at, stride) EACH_OF(T, lanes)(at)[k * (stride)] = lanes[k]
#define COUNT(T, lanes, at, stride) EACH_OF(T, lanes) lanes[k] = (at) + k * (stride)

#define PACK(T)                                                                                    \
    struct __attribute__((aligned(LANES * sizeof(T) < 16 ? LANES * sizeof(T) : 16))) pack {        \
        T lane[LANES];                                                                             \
    }
#define LOAD_PACKED(T, lanes, at)                                                                  \
    do {                                                                                           \
        PACK(T) packed = *(GLOBAL const struct pack *)(at);                                        \
        EACH_OF(T, lanes) lanes[k] = packed.lane[k];                                               \
    } while (0)
#define STORE_PACKED(T, lanes, at)                                                                 \
    do {                                                                                           \
        PACK(T) packed;                                                                            \
        EACH_OF(T, lanes) packed.lane[k] = lanes[k];                                               \
        *(GLOBAL struct pack *)(at) = packed;                                                      \
    } while (0)

#include "schedule/folds.h"
#include "schedule/lookups.h"
