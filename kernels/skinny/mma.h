/* A block of f16 or bf16 times the vectors, in the manner of tensor cores: 32 threads together add
 * the product of a 16 by 16 matrix A and a 16 by 8 matrix B to their sums D. Thread 4 g + t holds
 *
 *   a[0]  A[g][2t], A[g][2t+1]          b[0]  B[2t][g], B[2t+1][g]       d[0], d[1]  D[g][2t..]
 *   a[1]  the same of row g + 8         b[1]  the same of rows 8 later   d[2], d[3]  D[g+8][2t..]
 *   a[2], a[3]  those, 8 columns later
 *
 * Any line can be any row and any term any column, as long as B agrees. So a thread's block is used
 * as it was loaded, two lines by four terms at a time. */

#define SUM f32
#define FACTOR_OF_SUM(sum) JOIN(narrow_to_, FACTOR)(sum)

#define OCTETS ((COLUMNS + 7) / 8)
#define HELD_COLUMNS (2 * OCTETS)
#define HELD_COLUMN(held) ((held) / 2 * 8 + (THREAD & 3) * 2 + (held) % 2)
#define THREADS_PER_PART 4
#define STORED_COLUMNS (8 * OCTETS)

#ifdef NATIVE_MMA
#define EXCHANGED_UNITS 0
#define AROUND_MULTIPLY UNROLLED

INLINE void mma(f32 *d, const u32 *a, const u32 *b, LOCAL u32 *exchanged) {
    NATIVE_MMA(FACTOR, d, a, b);
}
#else
#define AROUND_MULTIPLY ROLLED
#define kept_copy(word) (word)

#if WARP == 32
#define EXCHANGED_UNITS 0
#define SHARE(words, count, first)
#define WORD_OF(thread, words, i, first) word_in_warp(words[i], thread)
#else
#define EXCHANGED_UNITS (6 * GROUP_SIZE / 4)
#define SHARE(words, count, first)                                                                 \
    EACH(i, count) exchanged[((first) + i) * GROUP_SIZE + THREAD] = words[i]
#define WORD_OF(thread, words, i, first)                                                           \
    exchanged[((first) + (i)) * GROUP_SIZE + (THREAD & ~31) + (thread)]
#endif

INLINE f32 add_pair(f32 sum, u32 a, u32 b) {
    sum = fma(JOIN(widen_from_, FACTOR)((u16)a), JOIN(widen_from_, FACTOR)((u16)b), sum);
    return fma(JOIN(widen_from_, FACTOR)(a >> 16), JOIN(widen_from_, FACTOR)(b >> 16), sum);
}

INLINE void mma(f32 *d, const u32 *a, const u32 *b, LOCAL u32 *exchanged) {
    SHARE(a, 4, 0);
    SHARE(b, 2, 4);
    BARRIER();
    EACH(i, 4) {
        const i32 row = THREAD / 4 % 8, column = THREAD % 4 * 2 + i % 2;
        f32 sum = 0;
        EACH(later, 2) EACH(t, 4) {
            sum = add_pair(sum, WORD_OF(4 * row + t, a, 2 * later + i / 2, 0),
                           WORD_OF(4 * column + t, b, later, 4));
        }
        d[i] += sum;
    }
    BARRIER();
}
#endif

/* Terms 2 `pair` and 2 `pair` + 1 of a line. */
INLINE u32 pair_of_terms(const u32 *block, int line, int pair) {
    const int low = IN_BLOCK(line, 2 * pair), high = IN_BLOCK(line, 2 * pair + 1);
    if (high == low + 1)
        return block[low / 2];
    return low % 2 ? block[low / 2] >> 16 | (block[high / 2] & 0xffff0000)
                   : (block[low / 2] & 0xffff) | block[high / 2] << 16;
}

/* Absent columns hold whatever was in local memory, which touches only their own sums. */
INLINE void multiply_block(SUM sums[][4], const u32 *block, LOCAL uint4 *staged, i32 piece,
                           i32 columns) {
    u32 a[4][4];
    EACH(turn, 4) EACH(i, 4) {
        a[turn][i] = kept_copy(pair_of_terms(block, turn % 2 * 2 + i % 2, turn / 2 * 2 + i / 2));
    }
    AROUND_MULTIPLY for (int octet = 0; octet < OCTETS && 8 * octet < columns; octet++) {
        u32 b[4];
        unpack(b, staged[in_column(8 * octet + (u32)THREAD / 4 % 8, piece, PIECES)]);
        AROUND_MULTIPLY for (int turn = 0; turn < 4; turn++) {
            f32 d[4];
            EACH(i, 4) d[i] = sums[2 * octet + i % 2][turn % 2 * 2 + i / 2];
            mma(d, a[turn], b + turn / 2 * 2, (LOCAL u32 *)(staged + STORED_COLUMNS * PIECES));
            EACH(i, 4) sums[2 * octet + i % 2][turn % 2 * 2 + i / 2] = d[i];
        }
    }
}
