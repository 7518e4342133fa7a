/* A block of f32 or f64 times the vectors. Each thread keeps its own part of every column's sums.
 */

#define SUM FACTOR
#define FACTOR_OF_SUM(sum) (sum)

#define HELD_COLUMNS COLUMNS
#define HELD_COLUMN(held) (held)
#define THREADS_PER_PART 1
#define STORED_COLUMNS COLUMNS
#define EXCHANGED_UNITS 0
#define AROUND_MULTIPLY UNROLLED

INLINE FACTOR element(const u32 *words, int i) {
#if FACTOR_BYTES == 4
    return f32_of_bits(words[i]);
#else
    return f64_of_bits((u64)words[2 * i + 1] << 32 | words[2 * i]);
#endif
}

INLINE void multiply_block(SUM sums[][4], const u32 *block, LOCAL uint4 *staged, i32 piece,
                           i32 columns) {
    EACH(column, COLUMNS) {
        if (column >= columns)
            continue;
        u32 vector[4];
        unpack(vector, staged[in_column(column, piece, PIECES)]);
        EACH(term, DEPTH) EACH(line, 4) {
            sums[column][line] = fma(element(block, IN_BLOCK(line, term)), element(vector, term),
                                     sums[column][line]);
        }
    }
}
