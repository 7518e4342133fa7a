/* What the rest of kernels/ needs from its language, for C. Loops over all of it vectorise. */

#include <stdint.h>
#include <tgmath.h>

typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t i16;
typedef uint16_t u16;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
typedef float f32;
typedef double f64;

#define HAS_F64 1
#define INLINE static inline __attribute__((always_inline, unused))

/* glibc has vector forms of these in libmvec, but declares them only under -ffast-math. */
#if defined __x86_64__ && defined __GLIBC__ && !defined __clang__
#define VECTOR_FORM(name) __attribute__((simd("notinbranch"))) __typeof__(name) name
#define VECTORISED(name)                                                                           \
    VECTOR_FORM(name);                                                                             \
    VECTOR_FORM(name##f)
/* clang-format off */
VECTORISED(exp); VECTORISED(log); VECTORISED(pow); VECTORISED(sin); VECTORISED(cos);
#if __GLIBC_PREREQ(2, 35)
VECTORISED(expm1); VECTORISED(log1p); VECTORISED(log2); VECTORISED(log10);
VECTORISED(tan); VECTORISED(asin); VECTORISED(acos); VECTORISED(atan); VECTORISED(atan2);
VECTORISED(sinh); VECTORISED(cosh); VECTORISED(tanh); VECTORISED(erf); VECTORISED(erfc);
VECTORISED(asinh); VECTORISED(acosh); VECTORISED(atanh);
#endif
/* clang-format on */
#endif

union word {
    f32 value;
    u32 bits;
};

union double_word {
    f64 value;
    u64 bits;
};

INLINE u32 bits_of_f32(f32 a) {
    return (union word){.value = a}.bits;
}

INLINE f32 f32_of_bits(u32 a) {
    return (union word){.bits = a}.value;
}

INLINE u64 bits_of_f64(f64 a) {
    return (union double_word){.value = a}.bits;
}

INLINE f64 f64_of_bits(u64 a) {
    return (union double_word){.bits = a}.value;
}

/* The C library's forms of these are calls for each element. */

#undef fmax
#undef fmin
#undef hypot
#undef ldexp
#define BY_TYPE(name, a) _Generic((a), f32 : name##_of_f32, default : name##_of_f64)
#define fmax(a, b) BY_TYPE(larger, (a) + (b))(a, b)
#define fmin(a, b) (-fmax(-(a), -(b)))
#define hypot(a, b) BY_TYPE(length, (a) + (b))(a, b)
#define ldexp(a, power) BY_TYPE(scaled, a)(a, power)

INLINE f32 larger_of_f32(f32 a, f32 b) {
    return (a > b) | (b != b) ? a : b;
}

INLINE f64 larger_of_f64(f64 a, f64 b) {
    return (a > b) | (b != b) ? a : b;
}

INLINE f32 length_of_f32(f32 a, f32 b) {
    f32 length = (f32)sqrt((f64)a * a + (f64)b * b);
    return (fabs(a) == INFINITY) | (fabs(b) == INFINITY) ? INFINITY : length;
}

/* Scaled so that neither square overflows, nor that of the larger underflows. */
INLINE f64 length_of_f64(f64 a, f64 b) {
    f64 larger = fmax(fabs(a), fabs(b));
    f64 scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
    f64 back = larger > 0x1p500 ? 0x1p600 : larger < 0x1p-500 ? 0x1p-600 : 1;
    f64 length = sqrt(a * scale * (a * scale) + b * scale * (b * scale)) * back;
    return larger == INFINITY ? larger : length;
}

INLINE f64 power_of_two(i32 power) {
    i32 normal = power < -1022 ? -1022 : power > 1023 ? 1023 : power;
    return f64_of_bits((u64)(normal + 1023) << 52);
}

INLINE f32 scaled_of_f32(f32 a, i32 power) {
    return (f32)(a * power_of_two(power));
}

/* In three steps. One that goes down leaves 53 bits for the last, so only that one rounds. */
INLINE f64 scaled_of_f64(f64 a, i32 power) {
    i32 first = power > 1023 ? 1023 : power < -1022 ? -969 : 0;
    i32 second = power - first > 1023 ? 1023 : power - first < -1022 ? -969 : 0;
    return a * power_of_two(first) * power_of_two(second) * power_of_two(power - first - second);
}

/* An f32 has 13 more fraction bits than an f16, and its exponent's bias is greater by 112. */
#define F16_REBIAS ((u32)112 << 23)

INLINE u16 narrow_to_f16(f32 a) {
    f32 size = fabs(a);
    u32 bits = bits_of_f32(size);
    u32 normal = (bits - F16_REBIAS + 0xfff + (bits >> 13 & 1)) >> 13;
    /* The last place of 0.5 is worth one subnormal f16, so the addition does the rounding. */
    u32 subnormal = bits_of_f32(size + 0.5F) - bits_of_f32(0.5F);
    u32 finite = size < 0x1p-14F ? subnormal : normal;
    u32 special = a == a ? 0x7c00 : 0x7e00;
    return (u16)((size < 0x1p16F ? finite : special) | (bits_of_f32(a) >> 31 << 15));
}

INLINE f32 widen_from_f16(u16 bits) {
    i32 size = bits & 0x7fff;
    u32 normal = ((u32)size << 13) + (size < 0x7c00 ? F16_REBIAS : 2 * F16_REBIAS);
    u32 subnormal = bits_of_f32((f32)size * 0x1p-24F);
    return f32_of_bits((size < 0x400 ? subnormal : normal) | ((u32)bits >> 15 << 31));
}

#define UNROLLED _Pragma("GCC unroll 16")
