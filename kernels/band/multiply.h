/* A band of rows in local memory times one small matrix, in f32.
 *
 * A team has one row. Its member j has terms j, j + TEAM and so on, and the results in the same
 * places. Each sum takes the terms of one block after another, so its order depends on k alone. */

#include "band/words.h"

/* The few threads of a CPU gain little from unrolling, and would take seconds to compile. */
#if GROUP_SIZE == 32
#define EACH(i, count) ROLLED for (int i = 0; i < (count); i++)
#else
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)
#endif

#define MEMBER ((i32)((u32)THREAD % TEAM))
#define OWN_PLACE(i) (MEMBER + (i)*TEAM)

/* A thread's share of a row, of a block's columns, and of a block. */
#define OWN (BAND_LONGEST / TEAM)
#define SUMS (BAND_SIDE / TEAM)
#define HELD (BAND_SIDE * BAND_SIDE / GROUP_SIZE)

/* Padded so that a warp's threads meet in no bank. */
#define ROW_PITCH (BAND_LONGEST + TEAM)
#define BLOCK_PITCH (BAND_SIDE + 4)

/* A kernel's two products may have different types. */
enum format { FORMAT_f16, FORMAT_bf16, FORMAT_f32 };

INLINE f32 widen(u32 bits, enum format format) {
    return format == FORMAT_f32   ? f32_of_bits(bits)
           : format == FORMAT_f16 ? widen_from_f16((u16)bits)
                                  : widen_from_bf16((u16)bits);
}

struct matrix {
    GLOBAL u8 *slab;
    u64 address;
    i64 row_stride, column_stride; /* bytes */
};

INLINE struct matrix open_matrix(GLOBAL u8 *slab, GLOBAL const u64 *words, u32 number) {
    const u32 run = (u32)words[STACK_WORD_RUN];
    const struct matrix matrix = {
        slab,
        words[STACK_WORD_ADDRESS] + number / run * words[STACK_WORD_RUN_STRIDE] +
            number % run * words[STACK_WORD_MATRIX_STRIDE],
        (i64)words[STACK_WORD_ROW_STRIDE],
        (i64)words[STACK_WORD_COLUMN_STRIDE],
    };
    return matrix;
}

INLINE u64 address_of(struct matrix matrix, i32 row, i32 column) {
    return matrix.address + row * matrix.row_stride + column * matrix.column_stride;
}

INLINE u32 read_bits(struct matrix matrix, u64 address, enum format format) {
    return format == FORMAT_f32 ? *LOCATE(u32, matrix.slab, address)
                                : *LOCATE(u16, matrix.slab, address);
}

/* Neighbouring threads follow the right matrix's memory. So a thread's share of a block lies along
 * the other axis, with one element in every APART. */
#define APART (GROUP_SIZE / BAND_SIDE)

struct product {
    struct matrix right, rows;
    i32 n, k;
    enum format format;
    bool is_across;           /* whether that memory runs from column to column */
    i32 own_term, own_column; /* where the share starts */
};

/* The elements stay as they were loaded, so that nothing waits for them before their use. */
INLINE void fetch_block(u32 *held, const struct product *product, i32 first_term,
                        i32 first_column) {
    const struct matrix right = product->right;
    const i32 term = first_term + product->own_term, column = first_column + product->own_column;
    const i32 terms = product->k - term, columns = product->n - column;
    const i32 left = min(terms, columns) <= 0 ? 0 : product->is_across ? terms : columns;
    const u64 first = address_of(right, term, column);
    const i64 stride = APART * (product->is_across ? right.row_stride : right.column_stride);
    EACH(i, HELD)
    held[i] = i * APART < left ? read_bits(right, first + i * stride, product->format) : 0;
}

/* It holds each column's terms in a row. */
INLINE void store_block(LOCAL f32 *block, const struct product *product, const u32 *held) {
    const i32 first = product->own_column * BLOCK_PITCH + product->own_term;
    const i32 stride = APART * (product->is_across ? 1 : BLOCK_PITCH);
    EACH(i, HELD) block[first + i * stride] = widen(held[i], product->format);
}

INLINE void open_product(struct product *product, u32 *held, GLOBAL const u64 *words, u32 number,
                         GLOBAL u8 *right_slab, GLOBAL u8 *rows_slab, enum format format) {
    product->right = open_matrix(right_slab, words + BAND_WORD_RIGHT, number);
    product->rows = open_matrix(rows_slab, words + BAND_WORD_ROWS, number);
    product->n = (i32)words[BAND_WORD_N];
    product->k = (i32)words[BAND_WORD_K];
    product->format = format;
    product->is_across = abs(product->right.column_stride) < abs(product->right.row_stride);
    const i32 along = (u32)THREAD % BAND_SIDE, across = (u32)THREAD / BAND_SIDE;
    product->own_term = product->is_across ? across : along;
    product->own_column = product->is_across ? along : across;
    fetch_block(held, product, 0, 0);
}

INLINE void add_block(f32 *sums, LOCAL const f32 *terms, LOCAL const f32 *block) {
    f32 parts[SUMS] = {0};
    EACH(quad, BAND_SIDE / 4) {
        const float4 a = ((LOCAL const float4 *)terms)[quad];
        EACH(i, SUMS) {
            const float4 b = ((LOCAL const float4 *)(block + OWN_PLACE(i) * BLOCK_PITCH))[quad];
            parts[i] = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, parts[i]))));
        }
    }
    EACH(i, SUMS) sums[i] += parts[i];
}

/* The whole group calls it, holding the first block. `terms` is the team's row, with zeros after
 * its end. A thread writes only its own `results`, and may then change its own terms. */
INLINE void multiply_band(LOCAL f32 *results, LOCAL const f32 *terms, LOCAL f32 *block,
                          const struct product *product, u32 *held) {
    f32 sums[SUMS] = {0};
    /* One loop, sure to start: PoCL copies all that follows a barrier that may be skipped. */
    ROLLED for (i32 term = 0, column = 0, is_over = false; !is_over;
                is_over = column >= product->n) {
        store_block(block, product, held);
        BARRIER();
        const bool ends_sums = term + BAND_SIDE >= product->k;
        const i32 next_term = ends_sums ? 0 : term + BAND_SIDE;
        const i32 next_column = ends_sums ? column + BAND_SIDE : column;
        fetch_block(held, product, next_term, next_column);
        add_block(sums, terms + term, block);
        EACH(i, SUMS) {
            results[column + OWN_PLACE(i)] = sums[i];
            sums[i] = ends_sums ? 0 : sums[i];
        }
        term = next_term;
        column = next_column;
        BARRIER();
    }
}

/* A team that has no row is given 0 as its `length`. */
INLINE void read_terms(LOCAL f32 *terms, const struct product *product, i32 row, i32 length) {
    const struct matrix rows = product->rows;
    const u64 first = address_of(rows, row, MEMBER);
    u32 bits[OWN];
    EACH(i, OWN) {
        bits[i] = OWN_PLACE(i) < length
                      ? read_bits(rows, first + i * (TEAM * rows.column_stride), product->format)
                      : 0;
    }
    EACH(i, OWN) terms[OWN_PLACE(i)] = widen(bits[i], product->format);
}

INLINE void pad_terms(LOCAL f32 *terms, i32 length) {
    EACH(i, OWN) {
        if (OWN_PLACE(i) >= length)
            terms[OWN_PLACE(i)] = 0;
    }
}
