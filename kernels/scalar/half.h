/* The template for f16 and bf16, whose arithmetic is done in f32. */

INLINE f32 JOIN(f32_from_, T)(T a) { return FN(widen_from)(a); }
CAST_FROM(f32) { return FN(narrow_to)(a); }

#if HAS_F64
/* Rounding to nearest twice can err. An inexact f32 is made odd instead, so that it is no tie. */
CAST_FROM(f64) {
    f32 nearest = (f32)a;
    u32 truncated = bits_of_f32(nearest) - (fabs((f64)nearest) > fabs(a));
    return FN(narrow_to)(f32_of_bits(truncated | ((f64)nearest != a)));
}
#endif

INLINE T FN(where)(b8 a, T b, T c) { return a ? b : c; }

BINARY(nextafter) {
    f32 from = FN(widen_from)(a), to = FN(widen_from)(b);
    if (from != from)
        return a;
    if (to != to || from == to)
        return b;
    if (from == 0)
        return (T)((b & 0x8000) | 1);
    return (T)((from < to) == (from > 0) ? a + 1 : a - 1);
}

#undef T
