/* The meaning of each elementwise op, in the common subset of C, CUDA and OpenCL C.
 *
 * Include a dialect, then this file. Then, for each type in use, define T as its name and include
 * its template: boolean.h, integer.h, half.h, float.h, or complex.h, which needs its real type
 * first. A template defines <op>_<T> for every op that the table lists for T, and the casts
 * <T>_from_<type>, and undefines T. No function traps or has undefined behaviour. */

typedef u8 b8;    /* 0 or 1 */
typedef u16 f16;  /* a bit pattern */
typedef u16 bf16; /* a bit pattern */

#ifndef DEFINE_COMPLEX
#define DEFINE_COMPLEX(name, part)                                                                 \
    typedef struct {                                                                               \
        part re, im;                                                                               \
    } name
#endif

DEFINE_COMPLEX(c64, f32);
#if HAS_F64
DEFINE_COMPLEX(c128, f64);
#endif

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b

/* Each pastes `op` itself: passing it on would expand it, and `exp` may be a macro. */
#define FN(op) JOIN(op##_, T)
#define UNARY(op) INLINE T JOIN(op##_, T)(T a)
#define BINARY(op) INLINE T JOIN(op##_, T)(T a, T b)
#define PREDICATE(op) INLINE b8 JOIN(op##_, T)(T a)
#define RELATION(op) INLINE b8 JOIN(op##_, T)(T a, T b)
#define CAST_FROM(source) INLINE T JOIN(T, _from_##source)(source a)

/* What goes with a type, as in JOIN(BITS_, T). */
#define IS_WORD_u64 1
#define BITS_f32 u32
#define BITS_f64 u64
#define COMPLEX_f32 c64
#define COMPLEX_f64 c128
#define PART_c64 f32
#define PART_c128 f64
/* A device without f64 has no f64 literals either. */
#define LITERAL_f32(digits) digits##f
#define LITERAL_f64(digits) digits

/* A bf16 is the upper half of an f32. */
INLINE f32 widen_from_bf16(u16 bits) { return f32_of_bits((u32)bits << 16); }

#ifndef HAS_NATIVE_BF16
INLINE u16 narrow_to_bf16(f32 a) {
    u32 bits = bits_of_f32(a);
    return (u16)((a == a ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16);
}
#endif
