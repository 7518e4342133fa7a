/* The steps of a sort: one that the host runs whole, or the kernels of kernels/sort/. */
#include "daemon/compiler/passes.h"
#include "kernels/sort/words.h"

#include <stdio.h>

#define USUAL_GROUP_SIZE 256
/* At least this many neighbours share a row, so that they write whole sectors together. */
#define SMALLEST_TEAM 4

/* How many items a thread holds. A whole group's fit the 32 KiB of local memory that every device
 * has, and the shortest rows are spared most of that padding. */
#define NARROW_ITEMS 11
#define WIDE_ITEMS 9
#define FEW_ITEMS 3

/* A sort, cut into tiles: see kernels/sort/items.h. */
struct tiled_sort {
    struct compiler *c;
    const struct sort *sort;
    int group_size, team, items;
    int64_t tiles; /* in each row */
};

/* One of a sort's kernels. */
struct sort_kernel {
    const char *name;
    int64_t groups;
    int64_t run_tiles;
    int from, to;
    bool is_last;
};

static void add_host_step(struct compiler *c, const struct sort *sort, int keys, int positions) {
    int64_t words =
        sort->count < sort->length ? 0 : 2 * sort->length * min64(sort->rows, c->target->units);
    const int buffers[] = {
        [SORT_KEYS] = keys,
        [SORT_POSITIONS] = positions,
        [SORT_WORKSPACE] = plan_add_buffer(c->plan, BUFFER_SCRATCH, GPUC_UINT64, words),
    };
    *plan_add_step(c->plan) = (struct step){
        .kind = STEP_SORT,
        .sort = *sort,
        .buffers = arena_copy(&c->plan->arena, buffers, sizeof buffers),
        .buffer_count = COUNT_OF(buffers),
    };
}

static struct tiled_sort cut_into_tiles(struct compiler *c, const struct sort *sort) {
    int64_t group_size = min64(USUAL_GROUP_SIZE, c->target->max_group_size);
    int64_t items = sort->key_bytes == sizeof(uint32_t) ? NARROW_ITEMS : WIDE_ITEMS;
    if (sort->length <= (int64_t)SMALLEST_TEAM * FEW_ITEMS)
        items = FEW_ITEMS;
    int64_t team =
        min64(max64(ceil_pow2(ceil_div(sort->length, items)), SMALLEST_TEAM), group_size);
    return (struct tiled_sort){.c = c,
                               .sort = sort,
                               .group_size = (int)group_size,
                               .team = (int)team,
                               .items = (int)items,
                               .tiles = ceil_div(sort->length, team * items)};
}

static const char *source_of(const struct tiled_sort *tiled, const struct sort_kernel *kernel) {
    char text[512];
    int length =
        snprintf(text, sizeof text,
                 "%s"
                 "#define KEY_BITS %d\n"
                 "#define GROUP_SIZE %d\n"
                 "#define TEAM %d\n"
                 "#define ITEMS %d\n"
                 "#define IS_LAST %d\n"
                 "#include \"sort/%s.h\"\n",
                 emit_dialect(tiled->c->target->dialect), 8 * (int)tiled->sort->key_bytes,
                 tiled->group_size, tiled->team, tiled->items, kernel->is_last, kernel->name);
    return arena_copy(&tiled->c->plan->arena, text, (size_t)length + 1);
}

/* Gives the step its words up to SORT_WORD_TO. */
static struct step *add_kernel(const struct tiled_sort *tiled, struct sort_kernel kernel) {
    struct plan *plan = tiled->c->plan;
    const struct sort *sort = tiled->sort;
    struct step *step = plan_add_step(plan);
    *step = (struct step){
        .kind = STEP_KERNEL,
        .kernel = {.schedule = SCHEDULE_SORT,
                   .rows = sort->rows,
                   .length = sort->length,
                   .splits = 1,
                   .span = sort->length,
                   .source = source_of(tiled, &kernel),
                   .group_size = tiled->group_size,
                   .groups = kernel.groups},
        .first_word = plan->row_words,
    };
    const int64_t sizes[SORT_WORD_FROM] = {
        [SORT_WORD_ROWS] = sort->rows,
        [SORT_WORD_LENGTH] = sort->length,
        [SORT_WORD_TILES] = tiled->tiles,
        [SORT_WORD_RUN_TILES] = kernel.run_tiles,
    };
    table_add_words(plan, sizes, COUNT_OF(sizes));
    table_add_address(plan, step, kernel.from, 0);
    table_add_address(plan, step, kernel.to, 0);
    return step;
}

/* Adds a pass that merges pairs of runs into `to`, and returns the buffer that it reads. Each pass
 * has buffers of its own, which share memory as any scratch does. */
static int add_merge(const struct tiled_sort *tiled, int64_t run_tiles, int to, bool is_last) {
    struct plan *plan = tiled->c->plan;
    const struct sort *sort = tiled->sort;
    int64_t item_words = sort->key_bytes / (int64_t)sizeof(uint32_t) + 1;
    int64_t tiles = sort->rows * tiled->tiles;
    int runs =
        plan_add_buffer(plan, BUFFER_SCRATCH, GPUC_UINT32, sort->rows * sort->length * item_words);
    int splits = plan_add_buffer(plan, BUFFER_SCRATCH, GPUC_UINT32, tiles);

    struct step *merge =
        add_kernel(tiled, (struct sort_kernel){"merge", tiles, run_tiles, runs, to, is_last});
    table_add_address(plan, merge, splits, 0);
    add_kernel(tiled, (struct sort_kernel){"splits", ceil_div(tiles, tiled->group_size), run_tiles,
                                           runs, splits, false});
    return runs;
}

void sort_add_steps(struct compiler *c, const struct sort *sort, int keys, int positions) {
    if (c->target->dialect == DIALECT_NONE) {
        add_host_step(c, sort, keys, positions);
        return;
    }
    struct tiled_sort tiled = cut_into_tiles(c, sort);
    int to = positions;
    for (int64_t run_tiles = ceil_pow2(tiled.tiles) / 2; run_tiles > 0; run_tiles /= 2)
        to = add_merge(&tiled, run_tiles, to, to == positions);
    int64_t groups = ceil_div(sort->rows, tiled.group_size / tiled.team) * tiled.tiles;
    add_kernel(&tiled, (struct sort_kernel){"tiles", groups, 0, keys, to, to == positions});
}
