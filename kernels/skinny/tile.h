/* A group's share of a skinny product, and how it reads its operands.
 *
 * Each line of the matrix gives one result for each vector. A group takes RESULTS lines and the
 * vectors of JOBS jobs, which are its columns. A thread takes a quad of four lines, and shares
 * their terms with the rest of its team. It holds ITEMS blocks at a time: 16 bytes of each of those
 * lines. The vectors pass through local memory, STRETCH terms at a time. The compiler also defines:
 *
 *   FACTOR, FACTOR_BYTES  the operands' type
 *   VECTORS               the columns of each job: a power of two, which its vectors may not fill
 *   HAS_SHIFTS            whether a job has more than that, and so several groups for each tile
 *   IS_ACROSS             whether the matrix's memory runs from line to line, and not along them
 *   MATRIX_IS_PACKED,
 *   VECTORS_ARE_PACKED    whether their alignment allows wide loads
 *   IS_LONG               whether there are several stretches
 *   STREAMS               whether the matrix is too large to stay in a cache */

#include "skinny/words.h"

#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)

#define DEPTH (16 / FACTOR_BYTES) /* the terms in a piece of 16 bytes */
#define PIECES (STRETCH / DEPTH)
#define QUADS (RESULTS / 4)
#define COLUMNS (JOBS * VECTORS)
#define MEMBERS (GROUP_SIZE / QUADS)

/* This many members of a team are neighbours, so that a warp reads whole sectors. Tensor cores
 * always want four. */
#define NEIGHBOURS (IS_ACROSS && FACTOR_BYTES > 2 ? 1 : 4)
#define QUAD ((i32)((u32)THREAD / NEIGHBOURS % QUADS))
#define MEMBER ((i32)((u32)THREAD / (NEIGHBOURS * QUADS) * NEIGHBOURS + (u32)THREAD % NEIGHBOURS))

/* Operands stay in words, as they were loaded, so that nothing waits for them before their use. */
#if FACTOR_BYTES == 2
typedef u16 factor_bits;
#elif FACTOR_BYTES == 4
typedef u32 factor_bits;
#else
typedef u64 factor_bits;
#endif

/* Which element of a block is this term of this line. */
#define IN_BLOCK(line, term)                                                                       \
    (IS_ACROSS && MATRIX_IS_PACKED ? 4 * (term) + (line) : DEPTH * (line) + (term))

struct tile {
    u32 first_job;
    i32 columns; /* of the jobs that are present */
    i32 first_vector, vector_count, length;
    idx first_result, result_count;

    GLOBAL const factor_bits *matrix;
    i64 line_stride, term_stride;

    /* The column that this thread copies to local memory, as one of `copiers`. */
    i32 own_column, copiers;
    GLOBAL const factor_bits *vector;
    i64 vector_stride;
};

/* `words` are the product's, in the row of the batch's first job. */
INLINE void open_tile(struct tile *tile, GLOBAL const u64 *words, u32 row_words, u32 jobs,
                      u32 group, GLOBAL u8 *matrix_slab, GLOBAL u8 *vector_slab) {
    tile->result_count = (idx)words[SKINNY_WORD_RESULT_COUNT];
    tile->vector_count = (i32)words[SKINNY_WORD_VECTOR_COUNT];
    tile->length = (i32)words[SKINNY_WORD_LENGTH];
    tile->line_stride = (i64)words[SKINNY_WORD_MATRIX_LINE_STRIDE];
    tile->term_stride = (i64)words[SKINNY_WORD_MATRIX_TERM_STRIDE];
    tile->vector_stride = (i64)words[SKINNY_WORD_VECTORS_TERM_STRIDE];

    const u32 tiles = (u32)((tile->result_count + RESULTS - 1) / RESULTS);
    tile->first_vector = HAS_SHIFTS ? (i32)(group / tiles) * VECTORS : 0;
    group = HAS_SHIFTS ? group % tiles : group;

    u32 layer = JOB;
    if (STREAMS &&
        jobs > JOBS) { /* Groups that read the same lines run together, and share them. */
        const u64 turn = (u64)JOB * tiles + group;
        const u32 layers = (jobs + JOBS - 1) / JOBS;
        group = (u32)(turn / layers);
        layer = (u32)turn - group * layers;
    }
    tile->first_result = (idx)group * RESULTS;
    tile->first_job = layer * JOBS;
    tile->columns = (i32)min(jobs - tile->first_job, (u32)JOBS) * VECTORS;

    tile->copiers = GROUP_SIZE;
    tile->own_column = 0;
    for (; tile->copiers * tile->columns > GROUP_SIZE; tile->copiers /= 2)
        tile->own_column = 2 * tile->own_column + ((THREAD & tile->copiers / 2) != 0);
    const u32 column = (u32)min(tile->own_column, tile->columns - 1);
    GLOBAL const u64 *const own = words + (u64)(tile->first_job + column / VECTORS) * row_words;
    tile->matrix = LOCATE(factor_bits, matrix_slab, own[SKINNY_WORD_MATRIX]);
    tile->vector = LOCATE(factor_bits, vector_slab, own[SKINNY_WORD_VECTORS]) +
                   min(tile->first_vector + column % VECTORS, (u32)tile->vector_count - 1) *
                       (i64)words[SKINNY_WORD_VECTORS_LINE_STRIDE];
}

INLINE void unpack(u32 *words, uint4 piece) {
    words[0] = piece.x;
    words[1] = piece.y;
    words[2] = piece.z;
    words[3] = piece.w;
}

/* A piece whose elements lie anywhere. Those from `count` on are left as they are, which is 0. */
INLINE void gather_piece(u32 *words, GLOBAL const factor_bits *at, i64 stride, i32 count) {
    EACH(term, DEPTH) {
        const u64 bits = term < count ? at[term * stride] : 0;
        words[term * FACTOR_BYTES / 4] |= (u32)bits << term * FACTOR_BYTES % 4 * 8;
        words[((term + 1) * FACTOR_BYTES - 1) / 4] |= (u32)(bits >> 32);
    }
}

INLINE void load_matrix_words(u32 *words, GLOBAL const factor_bits *at, int count) {
    if (count == 2) {
        const uint2 pair = *(GLOBAL const uint2 *)at;
        words[0] = pair.x;
        words[1] = pair.y;
    }
    GLOBAL const uint4 *const pieces = (GLOBAL const uint4 *)at;
    EACH(i, count / 4) unpack(words + 4 * i, STREAMS ? load_once(pieces + i) : pieces[i]);
}

/* The thread's block that starts at term `first`. Terms past the end are 0, and lines past the end
 * repeat others. */
INLINE void load_block(u32 *block, const struct tile *tile, i32 first) {
    const idx quad = tile->first_result + 4 * QUAD;
    EACH(i, 16) block[i] = 0;
#if IS_ACROSS && MATRIX_IS_PACKED
    GLOBAL const factor_bits *const at =
        tile->matrix + min(quad, tile->result_count - 4) + first * tile->term_stride;
    EACH(term, DEPTH) {
        if (first + term < tile->length)
            load_matrix_words(block + FACTOR_BYTES * term, at + term * tile->term_stride,
                              FACTOR_BYTES);
    }
#else
    EACH(line, 4) {
        GLOBAL const factor_bits *const at =
            tile->matrix + min(quad + line, tile->result_count - 1) * tile->line_stride;
        if (!MATRIX_IS_PACKED)
            gather_piece(block + 4 * line, at + first * tile->term_stride, tile->term_stride,
                         tile->length - first);
        else if (first < tile->length)
            load_matrix_words(block + 4 * line, at + first, 4);
    }
#endif
}

/* Where in local memory a column has its unit of 16 bytes number `unit`, of `units`. A warp with
 * tensor cores touches eight columns at once, which are shuffled to lie in different banks. */
INLINE u32 in_column(u32 column, u32 unit, u32 units) {
    return column * units + (FACTOR_BYTES == 2 ? unit ^ (column & 6) ^ (column & 1) << 2 : unit);
}

/* As many loads in flight as there are registers for. */
#define COPIED_AT_ONCE (VECTORS_ARE_PACKED && !IS_LONG ? 8 : 4)

/* Copies terms from `start` on, of which `count` will be used, to local memory. */
INLINE void stage_vectors(LOCAL uint4 *staged, const struct tile *tile, i32 start, i32 count) {
    const i32 pieces = tile->own_column < tile->columns ? count / DEPTH : 0;
    ROLLED for (i32 first = THREAD & (tile->copiers - 1); first < pieces;
                first += COPIED_AT_ONCE * tile->copiers) {
        u32 words[COPIED_AT_ONCE][4] = {{0}};
        EACH(i, COPIED_AT_ONCE) {
            const i32 term = start + (first + i * tile->copiers) * DEPTH;
            const i32 left = min(tile->length, start + count) - term;
            if (!VECTORS_ARE_PACKED)
                gather_piece(words[i], tile->vector + term * tile->vector_stride,
                             tile->vector_stride, left);
            else if (left > 0)
                unpack(words[i], *(GLOBAL const uint4 *)(tile->vector + term));
        }
        EACH(i, COPIED_AT_ONCE) {
            const i32 piece = first + i * tile->copiers;
            if (piece < pieces)
                staged[in_column(tile->own_column, piece, PIECES)] =
                    make_uint4(words[i][0], words[i][1], words[i][2], words[i][3]);
        }
    }
}
