/* Each thread finds where one tile of a merge starts in its pair's first run. The search is a long
 * chain of reads, for which a whole group of merge.h would have to wait. */

#include "sort/pairs.h"

KERNEL(SLAB(0) SLAB(1)) {
    GLOBAL const u64 *const arguments = ARGUMENTS;
    const u32 tile = GROUP * GROUP_SIZE + THREAD;
    if (tile >= arguments[SORT_WORD_ROWS] * arguments[SORT_WORD_TILES])
        return;
    const struct pair pair = pair_of(arguments, tile);
    GLOBAL const item *const runs = ADDRESS(item, 0, SORT_WORD_FROM) + pair.first;
    GLOBAL u32 *const splits = ADDRESS(u32, 1, SORT_WORD_TO);
    splits[tile] = split_global(runs, pair.first_length, pair.second_length, pair.before_tile);
}
