#include "daemon/device/host/loops.h"

#include "daemon/device/host/scalars.h"
#include "daemon/device/host/shortcuts.h"
#include "daemon/device/host/simd.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

#define ELEMENT(index, type) ((const type *)data[index] + (first & mask[index]))[lane]
#define OPERAND(index, T, dtype)                                                                   \
    __builtin_choose_expr((dtype) == GPUC_BOOL, (b8)(ELEMENT(index, b8) != 0), ELEMENT(index, T))
#define OPERANDS_1(result, T, dtype)                                                               \
    __builtin_choose_expr(RESULT_##result == RESULT_CHOICE, ELEMENT(0, b8), OPERAND(0, T, dtype))
#define OPERANDS_2(result, T, dtype) OPERANDS_1(result, T, dtype), OPERAND(1, T, dtype)
#define OPERANDS_3(result, T, dtype) OPERANDS_2(result, T, dtype), OPERAND(2, T, dtype)

/* The last chunk moves back to end at `count`, and so computes some results a second time. */
#define DEFINE_LOOP(name, arity, expression)                                                       \
    FOR_EACH_PROCESSOR static void name(void *results, const struct loop_operand *const *operands, \
                                        int64_t count) {                                           \
        const void *data[arity];                                                                   \
        int64_t mask[arity];                                                                       \
        for (int i = 0; i < (arity); i++) {                                                        \
            data[i] = operands[i]->data;                                                           \
            mask[i] = operands[i]->uniform ? 0 : -1;                                               \
        }                                                                                          \
        for (int64_t done = 0; done < count; done += LANES) {                                      \
            int64_t first = min64(done, count - LANES);                                            \
            EACH_LANE(LANES)                                                                       \
                ((__typeof__(expression) *)results + first)[lane] = (expression);                  \
        }                                                                                          \
    }

#define DEFINE_OP(T, dtype, op, arity, result)                                                     \
    DEFINE_LOOP(op##_##T##_loop, arity, op##_##T(OPERANDS_##arity(result, T, dtype)))
#define GPUC_ELEMENTWISE(number, op, arity, types, result, summary)                                \
    TYPES_##types(DEFINE_OP, op, arity, result)
#include "proto/gpuc_ops.def"

/* clang-format off */
#define CASTS_TO_REALS(X)                                                                          \
    TYPES_ORDERED(X, i8, GPUC_INT8) TYPES_ORDERED(X, u8, GPUC_UINT8)                               \
    TYPES_ORDERED(X, i16, GPUC_INT16) TYPES_ORDERED(X, u16, GPUC_UINT16)                           \
    TYPES_ORDERED(X, i32, GPUC_INT32) TYPES_ORDERED(X, u32, GPUC_UINT32)                           \
    TYPES_ORDERED(X, i64, GPUC_INT64) TYPES_ORDERED(X, u64, GPUC_UINT64)                           \
    TYPES_ORDERED(X, f32, GPUC_FLOAT32) TYPES_ORDERED(X, f64, GPUC_FLOAT64)
#define CASTS_OF_HALVES(X)                                                                         \
    TYPES_FLOATS(X, f16, GPUC_FLOAT16) TYPES_FLOATS(X, bf16, GPUC_BFLOAT16)                        \
    TYPES_HALVES(X, f32, GPUC_FLOAT32)

#define CAST_TO_REAL(To, From)                                                                     \
    _Generic((From)0, f32: To##_from_f32, f64: To##_from_f64, u64: To##_from_u64,                  \
             default: To##_from_i64)
/* clang-format on */

#define DEFINE_CAST_TO_REAL(From, from, To, to)                                                    \
    DEFINE_LOOP(To##_from_##From##_loop, 1, CAST_TO_REAL(To, From)(OPERAND(0, From, from)))
#define DEFINE_CAST_OF_HALF(From, from, To, to)                                                    \
    DEFINE_LOOP(To##_from_##From##_loop, 1, To##_from_##From(ELEMENT(0, From)))
CASTS_TO_REALS(DEFINE_CAST_TO_REAL)
CASTS_OF_HALVES(DEFINE_CAST_OF_HALF)

/* NOLINTEND(bugprone-macro-parentheses) */

lane_loop *loop_for_op(enum op op, gpuc_dtype dtype) {
    static lane_loop *const loops[OP_LIMIT][GPUC_DTYPE_COUNT] = {
#define OP_ENTRY(T, dtype, op) [OP_##op][dtype] = op##_##T##_loop,
#define GPUC_ELEMENTWISE(number, op, arity, types, ...) TYPES_##types(OP_ENTRY, op)
#include "proto/gpuc_ops.def"
    };
    return shortcut_for_op(op, dtype) ?: loops[op][dtype];
}

lane_loop *loop_for_cast(gpuc_dtype to, gpuc_dtype from) {
#define CAST_ENTRY(From, from, To, to) [to][from] = To##_from_##From##_loop,
    static lane_loop *const loops[GPUC_DTYPE_COUNT][GPUC_DTYPE_COUNT] = {
        CASTS_TO_REALS(CAST_ENTRY) CASTS_OF_HALVES(CAST_ENTRY)};
    return shortcut_for_cast(to, from) ?: loops[to][from];
}
