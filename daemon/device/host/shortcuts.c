#include "daemon/device/host/shortcuts.h"

#include "daemon/device/host/scalars.h"
#include "daemon/device/host/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* ---- Integer division ----
 *
 * No vector unit divides integers. But where a float holds both with a bit to spare, their rounded
 * quotient lies between the same two whole numbers as the exact one. */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

#define QUOTIENT_floor_divide floor
#define QUOTIENT_remainder floor
#define QUOTIENT_fmod trunc
#define RESULT_floor_divide(T, a, b, quotient) (quotient)
#define RESULT_remainder(T, a, b, quotient)                                                        \
    (b == 0 ? 0 : subtract_##T(a, multiply_##T(quotient, b)))
#define RESULT_fmod RESULT_remainder

#define FITS_FLOAT(T, a) (sizeof(T) < 8 || (u64)(a) + ((T)-1 < 1 ? (u64)1 << 51 : 0) < (u64)1 << 52)

#define DEFINE_DIVISION(T, dtype, op)                                                              \
    INLINE T op##_##T##_by_float(T a, T b) {                                                       \
        __typeof__(__builtin_choose_expr(sizeof(T) < 4, 0.0F, 0.0)) dividend = a, divisor = b;     \
        bool is_product = b == 0 || is_minus_one_##T(b);                                           \
        T quotient = (T)QUOTIENT_##op(dividend / (is_product ? 1 : divisor));                      \
        quotient = multiply_##T(quotient, is_product ? b : 1);                                     \
        return RESULT_##op(T, a, b, quotient);                                                     \
    }                                                                                              \
    FOR_EACH_PROCESSOR static void op##_##T##_loop(                                                \
        void *results, const struct loop_operand *const *operands, int64_t count) {                \
        for (int64_t done = 0; done < count; done += LANES) {                                      \
            int64_t first = min64(done, count - LANES);                                            \
            T a[LANES], b[LANES], *to = (T *)results + first, unfit = 0;                           \
            copy_chunk(a, operands[0], first, sizeof(T));                                          \
            copy_chunk(b, operands[1], first, sizeof(T));                                          \
            _Pragma("omp simd reduction(| : unfit)") for (int lane = 0; lane < LANES; lane++)      \
                unfit |= !FITS_FLOAT(T, a[lane]) | !FITS_FLOAT(T, b[lane]);                        \
            for (int lane = 0; unfit && lane < LANES; lane++)                                      \
                to[lane] = op##_##T(a[lane], b[lane]);                                             \
            if (!unfit)                                                                            \
                EACH_LANE(LANES)                                                                   \
                    to[lane] = op##_##T##_by_float(a[lane], b[lane]);                              \
        }                                                                                          \
    }

#define DIVISIONS(X)                                                                               \
    TYPES_INTEGERS(X, floor_divide) TYPES_INTEGERS(X, remainder) TYPES_INTEGERS(X, fmod)

/* NOLINTEND(bugprone-macro-parentheses) */

SPECIALISED void copy_chunk(void *to, const struct loop_operand *from, int64_t first, size_t size) {
    __builtin_memcpy(to, (const char *)from->data + (from->uniform ? 0 : (size_t)first * size),
                     LANES * size);
}

DIVISIONS(DEFINE_DIVISION)

lane_loop *shortcut_for_op(enum op op, gpuc_dtype dtype) {
#define DIVISION_ENTRY(T, dtype, op) [OP_##op][dtype] = op##_##T##_loop,
    static lane_loop *const loops[OP_LIMIT][GPUC_DTYPE_COUNT] = {DIVISIONS(DIVISION_ENTRY)};
    return loops[op][dtype];
}

/* ---- float16 ---- */

#ifdef __x86_64__

#define F16C_LANES 8

/* The last chunk moves back to end at `count`. A cast of a uniform operand is itself uniform, and
 * so has only the lanes that that has. */
__attribute__((target("avx,f16c"))) static void
widen_halves(void *results, const struct loop_operand *const *operands, int64_t count) {
    for (int64_t done = 0; done < count; done += LANES) {
        int64_t first = min64(done, count - LANES);
        const __m128i_u *from = (const __m128i_u *)((const f16 *)operands[0]->data + first);
#pragma GCC unroll 8
        for (int64_t i = 0; i < LANES / F16C_LANES; i++)
            _mm256_storeu_ps((f32 *)results + first + i * F16C_LANES, _mm256_cvtph_ps(from[i]));
    }
}

__attribute__((target("avx,f16c"))) static void
narrow_to_halves(void *results, const struct loop_operand *const *operands, int64_t count) {
    for (int64_t done = 0; done < count; done += LANES) {
        int64_t first = min64(done, count - LANES);
        const __m256_u *from = (const __m256_u *)((const f32 *)operands[0]->data + first);
        __m128i_u *to = (__m128i_u *)((f16 *)results + first);
#pragma GCC unroll 8
        for (int64_t i = 0; i < LANES / F16C_LANES; i++)
            to[i] = _mm256_cvtps_ph(from[i], _MM_FROUND_TO_NEAREST_INT);
    }
}

lane_loop *shortcut_for_cast(gpuc_dtype to, gpuc_dtype from) {
    if (!__builtin_cpu_supports("avx2")) /* Every such processor converts them. */
        return NULL;
    return to == GPUC_FLOAT32 && from == GPUC_FLOAT16   ? widen_halves
           : to == GPUC_FLOAT16 && from == GPUC_FLOAT32 ? narrow_to_halves
                                                        : NULL;
}

#else

lane_loop *shortcut_for_cast(UNUSED gpuc_dtype to, UNUSED gpuc_dtype from) {
    return NULL;
}

#endif
