/* Skinny: a map over a product of a matrix and a few vectors. A group multiplies a tile for several
 * jobs (skinny/tile.h) and leaves the sums in local memory. Its threads then take them in rounds,
 * each with the `arguments` of the job that its sum belongs to. The order in which terms meet
 * depends on the tiling alone, and never on the batch. The compiler also defines:
 *
 *   IS_SHORT      whether one step covers the whole length
 *   IS_BY_VECTOR  whether the product holds all results of one vector before those of the next
 *   IS_ONE_ROUND  whether there are threads enough for all of the sums at once */

#define ROW_LANES 1
#define TEAM_STRIDE 1
#include "schedule/loops.h"
#include "skinny/tile.h"
#if FACTOR_BYTES == 2
#include "skinny/mma.h"
#else
#include "skinny/fma.h"
#endif

/* While one group adds up and stores, another must be loading. */
#undef LAUNCH_BOUNDS
#define LAUNCH_BOUNDS GROUP_SIZE, 2

/* The matrix is an input, so its first blocks can be on their way while the vectors are made. */
#undef AWAITS_LATER
#define AWAITS_LATER 1

#define STEP (ITEMS * MEMBERS * DEPTH)

/* A long sum keeps its rounding errors, except where a half type's own would drown them. */
#define IS_COMPENSATED (IS_LONG && FACTOR_BYTES > 2)

/* Each sum is made in PARTS parts. They are added up in two stages, with LAST_PARTS between. */
#define PARTS (MEMBERS / THREADS_PER_PART)
#define LAST_PARTS (PARTS < 8 ? PARTS : 8)
#define PART_NEIGHBOURS (NEIGHBOURS / THREADS_PER_PART)
#define COLUMN_QUADS (PARTS * QUADS)

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define STORAGE_UNITS                                                                              \
    LARGER(STORED_COLUMNS *PIECES + EXCHANGED_UNITS, COLUMNS * COLUMN_QUADS * sizeof(SUM) / 4)

typedef struct __attribute__((aligned(16))) {
    SUM line[4];
} quad_sums;

/* Leaves the sum of `count` terms, a power of two, in the first. */
INLINE void add_in_pairs(SUM *terms, int count) {
    UNROLLED for (int apart = 1; apart < count; apart *= 2) {
        EACH(i, count) {
            if (i % (2 * apart) == 0)
                terms[i] += terms[i + apart];
        }
    }
}

INLINE void store_parts(LOCAL quad_sums *parts, SUM sums[][4], i32 columns) {
    EACH(held, HELD_COLUMNS) {
        const u32 at = in_column(HELD_COLUMN(held), (u32)THREAD / THREADS_PER_PART, COLUMN_QUADS);
        if (HELD_COLUMN(held) < columns) {
            EACH(line, 4) parts[at].line[line] = sums[held][line];
        }
    }
}

/* Adds each column's later parts to its first LAST_PARTS. Tensor cores never leave more. */
INLINE void add_early_parts(LOCAL SUM *parts, i32 columns) {
    const u32 kept = LAST_PARTS * RESULTS;
    ROLLED for (u32 cell = THREAD; cell < columns * kept; cell += GROUP_SIZE) {
        LOCAL SUM *const at = parts + cell / kept * (PARTS * RESULTS) + cell % kept;
        SUM terms[PARTS / LAST_PARTS];
        EACH(i, PARTS / LAST_PARTS) terms[i] = at[i * kept];
        add_in_pairs(terms, PARTS / LAST_PARTS);
        *at = terms[0];
    }
}

/* The whole group calls it, with its first `blocks`. */
INLINE void multiply_tile(LOCAL uint4 *storage, const struct tile *tile, u32 blocks[ITEMS][16]) {
    SUM sums[HELD_COLUMNS][4] = {{0}}, carried[HELD_COLUMNS][4] = {{0}};
    const i32 end = IS_SHORT ? STEP : tile->length;
    ROLLED for (i32 start = 0; start < (IS_LONG ? end : 1); start += STRETCH) {
        const i32 steps = (min(end - start, STRETCH) + STEP - 1) / STEP;
        stage_vectors(storage, tile, start, steps * STEP);
        BARRIER();
        ROLLED for (i32 step = 0; step < steps; step++) {
            /* Each block is replaced as soon as it is used, so loads are always in flight. */
            AROUND_MULTIPLY for (int item = 0; item < ITEMS; item++) {
                const i32 piece = (step * ITEMS + item) * MEMBERS + MEMBER;
                multiply_block(sums, blocks[item], storage, piece, tile->columns);
                if (!IS_SHORT)
                    load_block(blocks[item], tile, start + piece * DEPTH + STEP);
            }
        }
        EACH(held, IS_COMPENSATED ? HELD_COLUMNS : 0) {
            EACH(line, 4) CARRY(SUM, carried[held][line], sums[held][line]);
        }
        BARRIER();
    }
    store_parts((LOCAL quad_sums *)storage, IS_COMPENSATED ? carried : sums, tile->columns);
    BARRIER();
#if PARTS > LAST_PARTS
    add_early_parts((LOCAL SUM *)storage, tile->columns);
    BARRIER();
#endif
}

/* A tile's cells are its columns, each of RESULTS sums. A thread takes LANES of them in a round. */
INLINE void read_products(FACTOR *products, LOCAL const uint4 *storage, u32 cell) {
    const u32 column = cell / RESULTS, quad = cell % RESULTS / 4, line = LANES == 4 ? 0 : cell % 4;
    SUM terms[LANES][LAST_PARTS];
    EACH(part, LAST_PARTS) {
        const u32 unit =
            (part / PART_NEIGHBOURS * QUADS + quad) * PART_NEIGHBOURS + part % PART_NEIGHBOURS;
        LOCAL const quad_sums *const at =
            (LOCAL const quad_sums *)storage + in_column(column, unit, COLUMN_QUADS);
        EACH(l, LANES) terms[l][part] = at->line[line + l];
    }
    EACH(l, LANES) {
        add_in_pairs(terms[l], LAST_PARTS);
        products[l] = FACTOR_OF_SUM(terms[l][0]);
    }
}

/* A cell that has no element of the product has no points. */
INLINE struct place find_place(const struct tile *tile, u32 cell) {
    const i32 column = cell / RESULTS, vector = tile->first_vector + cell / RESULTS % VECTORS;
    const idx result = tile->first_result + cell % RESULTS;
    const bool exists =
        column < tile->columns && vector < tile->vector_count && result < tile->result_count;
    const idx point = !exists        ? 0
                      : IS_BY_VECTOR ? vector * tile->result_count + result
                                     : result * tile->vector_count + vector;
    const struct place me = {1, 1, 1, 0, 0, point, point + exists, false};
    return me;
}

#define BEGIN_PRODUCT(word)                                                                        \
    LOCAL_STORAGE uint4 storage[STORAGE_UNITS];                                                    \
    struct tile tile;                                                                              \
    open_tile(&tile, table + first_word + word, row_words, jobs, GROUP, SLAB_OF(_matrix),          \
              SLAB_OF(_vectors));                                                                  \
    u32 blocks[ITEMS][16];                                                                         \
    EACH(item, ITEMS) load_block(blocks[item], &tile, (item * MEMBERS + MEMBER) * DEPTH);          \
    await_previous_kernel()

/* A single round starts its own loads before the multiplying, which then hides their latency. */
#if IS_ONE_ROUND
#define EACH_ROUND const u32 cell = THREAD * LANES;
#define AWAIT_PRODUCTS() multiply_tile(storage, &tile, blocks)
#else
#define EACH_ROUND                                                                                 \
    multiply_tile(storage, &tile, blocks);                                                         \
    ROLLED for (u32 cell = THREAD * LANES; cell < tile.columns * RESULTS;                          \
                cell += GROUP_SIZE * LANES)
#define AWAIT_PRODUCTS()
#endif

#define BEGIN_ROUND()                                                                              \
    const u32 job = tile.first_job + min(cell / RESULTS, (u32)tile.columns - 1) / VECTORS;         \
    GLOBAL const u64 *const arguments = table + first_word + (u64)job * row_words;                 \
    const struct place me = find_place(&tile, cell);                                               \
    const idx step = me.first

#define PRODUCTS(T, lanes) read_products(lanes, storage, cell)
