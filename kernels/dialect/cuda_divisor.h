/* Dividing many numbers by one, to the bit. What depends on the divisor alone is done once. */

#define SHARE_DIVISOR(T, name, value)                                                              \
    decltype(divisor_of(T())) name[ROW_LANES];                                                     \
    EACH_ROW_LANE name[r] = divisor_of(value)

/* ---- float32. A zero, for which CUDA's own division takes its slow path, is as quick as any. ----
 */

struct divisor {
    f32 value, inverse;
    f32 least,
        zero; /* the quotients and the dividend for which the inverse will do; NaN for none */
};

INLINE divisor divisor_of(f32 b) {
    const f32 tiny = 0x1p-100F, none = f32_of_bits(0x7fc00000);
    const bool is_moderate = fabs(b) >= tiny && fabs(b) <= 1 / tiny;
    f32 inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
    inverse = fma(inverse, fma(-b, inverse, 1.0F), inverse);
    return {b, inverse, is_moderate ? tiny * fmax(fabs(inverse), 1.0F) : none,
            is_moderate && b > 0 ? 0 : none};
}

static __device__ __noinline__ f32 divide_slowly(f32 a, f32 b) {
    return a / b;
}

/* Unless the dividend is tiny the remainder is exact, and corrects the guess. Overflow gives NaN.
 */
INLINE f32 divide_by(f32 a, const divisor &b) {
    const f32 guess = a * b.inverse, quotient = fma(-fma(b.value, guess, -a), b.inverse, guess);
    return (fabs(quotient) >= b.least) | (a == b.zero) ? quotient : divide_slowly(a, b.value);
}

/* ---- Integers ---- */

template <typename Word> struct whole_divisor {
    Word value, size;
    Word inverse; /* the largest word over `size`, which makes a quotient at most 1 too small */
    bool is_negative;
};

template <int bytes> struct word_of { typedef u32 type; };

template <> struct word_of<8> { typedef u64 type; };

INLINE u32 high_product(u32 a, u32 b) {
    return __umulhi(a, b);
}

INLINE u64 high_product(u64 a, u64 b) {
    return __umul64hi(a, b);
}

template <typename T, typename Word = typename word_of<sizeof(T)>::type>
INLINE whole_divisor<Word> divisor_of(T b) {
    const Word size = b < 0 ? -(Word)b : (Word)b;
    return {(Word)b, size, ~(Word)0 / (size + !size), b < 0};
}

/* Below zero, the floor of -n / d is the complement of that of (n - 1) / d. */
template <typename T, typename Word> INLINE T floor_divide_by(T a, const whole_divisor<Word> &b) {
    const Word sign = -(Word)(b.is_negative ? a > 0 : a < 0);
    const Word size = (a < 0 ? -(Word)a : (Word)a) + sign, guess = high_product(size, b.inverse);
    return b.size ? (T)((guess + (size - guess * b.size >= b.size)) ^ sign) : 0;
}

template <typename T, typename Word> INLINE T remainder_by(T a, const whole_divisor<Word> &b) {
    return b.size ? (T)((Word)a - (Word)floor_divide_by(a, b) * b.value) : 0;
}
