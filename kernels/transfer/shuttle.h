/* Copies between pinned host memory and the device. A copy engine takes a command for each piece,
 * and longer to start than this takes to finish. Each row of the table is one piece: where to,
 * where from and how many bytes, at most GROUP_SIZE * PACKS * 16. Both are aligned to 16. */

#define PACKS 4

struct __attribute__((aligned(16))) pack {
    u64 low, high;
};

KERNEL() {
    const u64 *const arguments = table + JOB * row_words;
    struct pack *const to = ADDRESS(struct pack, 0, 0);
    const struct pack *const from = ADDRESS(struct pack, 1, 1);
    const u32 bytes = (u32)arguments[2], whole = bytes / sizeof(struct pack);

    struct pack packs[PACKS];
    const u32 odd_byte = whole * sizeof(struct pack) + THREAD;
    const u8 odd = odd_byte < bytes ? ((const u8 *)from)[odd_byte] : 0;
    UNROLLED for (u32 k = 0, at = THREAD; k < PACKS; k++, at += GROUP_SIZE) {
        if (at < whole)
            packs[k] = from[at];
    }
    UNROLLED for (u32 k = 0, at = THREAD; k < PACKS; k++, at += GROUP_SIZE) {
        if (at < whole)
            to[at] = packs[k];
    }
    if (odd_byte < bytes)
        ((u8 *)to)[odd_byte] = odd;
}
