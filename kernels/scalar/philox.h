/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw, "Parallel random
 * numbers: as easy as 1, 2, 3" (2011). Part of integer.h, for u64 alone. */

INLINE u64 philox_half(u64 counter_low, u64 counter_high, u64 key, int half_wanted) {
    u32 w0 = (u32)counter_low, w1 = (u32)(counter_low >> 32);
    u32 w2 = (u32)counter_high, w3 = (u32)(counter_high >> 32);
    u32 k0 = (u32)key, k1 = (u32)(key >> 32);
    UNROLLED for (int turn = 0; turn < 10; turn++, k0 += 0x9e3779b9, k1 += 0xbb67ae85) {
        u64 p0 = (u64)w0 * 0xd2511f53, p2 = (u64)w2 * 0xcd9e8d57;
        w0 = (u32)(p2 >> 32) ^ w1 ^ k0;
        w2 = (u32)(p0 >> 32) ^ w3 ^ k1;
        w1 = (u32)p2;
        w3 = (u32)p0;
    }
    return half_wanted ? (u64)w3 << 32 | w2 : (u64)w1 << 32 | w0;
}

INLINE u64 philox_low_u64(u64 a, u64 b, u64 c) { return philox_half(a, b, c, 0); }
INLINE u64 philox_high_u64(u64 a, u64 b, u64 c) { return philox_half(a, b, c, 1); }
