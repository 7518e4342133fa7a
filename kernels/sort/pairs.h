/* Where a tile lies in a pass that merges pairs of runs. */

#include "sort/items.h"

struct pair {
    u64 first;                       /* its first item, among those of all rows */
    u32 first_length, second_length; /* of its runs; the last pair of a row may be short */
    u32 before_tile;                 /* how many of its merged items come before the tile */
};

/* `tile` counts through all rows. */
INLINE struct pair pair_of(GLOBAL const u64 *arguments, u32 tile) {
    const u32 length = (u32)arguments[SORT_WORD_LENGTH], tiles = (u32)arguments[SORT_WORD_TILES];
    const u32 run_tiles = (u32)arguments[SORT_WORD_RUN_TILES], run = run_tiles * TILE;
    const u32 in_row = tile % tiles, in_pair = in_row & (2 * run_tiles - 1);
    const u32 start = (in_row - in_pair) * TILE, first_length = min(run, length - start);
    const struct pair pair = {(u64)(tile / tiles) * length + start, first_length,
                              min(run, length - start - first_length), in_pair * TILE};
    return pair;
}
