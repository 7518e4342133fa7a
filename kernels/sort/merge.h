/* Each group makes one tile of the merge of two runs, from the piece of each that its splits mark.
 */

#include "sort/pairs.h"

KERNEL(SLAB(0) SLAB(1) SLAB(2)) {
    GLOBAL const u64 *const arguments = ARGUMENTS;
    LOCAL_STORAGE item tile[TILE];
    const struct pair pair = pair_of(arguments, GROUP);
    const u32 remaining = pair.first_length + pair.second_length - pair.before_tile;
    const u32 count = min(remaining, (u32)TILE);

    GLOBAL const u32 *const splits = ADDRESS(u32, 2, SORT_WORD_SPLITS) + GROUP;
    const u32 left = splits[0], right = pair.first_length + (pair.before_tile - left);
    const u32 left_count = (remaining > TILE ? splits[1] : pair.first_length) - left;

    /* Through registers, so that all of a thread's reads are in flight together. */
    GLOBAL const item *const runs = ADDRESS(item, 0, SORT_WORD_FROM) + pair.first;
    item mine[ITEMS];
    EACH_ITEM {
        const u32 place = min((u32)(i * TEAM + THREAD), count - 1);
        mine[i] = runs[place < left_count ? left + place : right + (place - left_count)];
    }
    EACH_ITEM tile[i * TEAM + THREAD] = mine[i];
    BARRIER();

    merge_items(mine, tile, left_count, count - left_count, THREAD * ITEMS);
    share_items(tile, mine, THREAD);
    GLOBAL result *const merged = ADDRESS(result, 1, SORT_WORD_TO) + pair.first;
    write_tile(merged + pair.before_tile, tile, count, THREAD);
}
