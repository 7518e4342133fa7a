#include "proto/ops.h"

#define TYPE_BIT(name, dtype, ...) | 1U << (dtype)

const struct op_info ops[OP_LIMIT] = {
#define GPUC_STRUCTURAL(number, name, arity, summary)                                              \
    [number] = {#name, summary, OP_STRUCTURAL, arity, 0, RESULT_SAME},
#define GPUC_REDUCTION(number, name, types, result, summary)                                       \
    [number] = {#name, summary, OP_REDUCTION, 1, 0 TYPES_##types(TYPE_BIT, ), RESULT_##result},
#define GPUC_ELEMENTWISE(number, name, arity, types, result, summary)                              \
    [number] = {#name,          summary, OP_ELEMENTWISE, arity, 0 TYPES_##types(TYPE_BIT, ),       \
                RESULT_##result},
#include "proto/gpuc_ops.def"
};

static bool accepts(enum op op, gpuc_dtype dtype) {
    bool through_float32 = dtype_is_half(dtype) && op_is_defined_for(op, GPUC_FLOAT32) &&
                           ops[op].result != RESULT_COMPLEX;
    return op_is_defined_for(op, dtype) || through_float32;
}

gpuc_status op_operand_dtype(enum op op, gpuc_dtype promoted, gpuc_dtype *operand) {
    enum dtype_kind kind = dtypes[promoted].kind;
    if (ops[op].defined_for == 1U << GPUC_BOOL)
        promoted = GPUC_BOOL;
    else if (ops[op].result == RESULT_QUOTIENT && kind < KIND_FLOAT)
        promoted = GPUC_FLOAT64;
    else if (ops[op].result == RESULT_TOTAL && kind < KIND_FLOAT)
        promoted = kind == KIND_UNSIGNED ? GPUC_UINT64 : GPUC_INT64;

    for (gpuc_dtype wider = promoted; wider < GPUC_DTYPE_COUNT; wider++) {
        if (accepts(op, wider) && dtype_holds(wider, promoted)) {
            *operand = wider;
            return GPUC_OK;
        }
    }
    return FAIL(GPUC_BAD_TYPE, "not defined for %s", dtypes[promoted].name);
}

gpuc_dtype op_result_dtype(enum op op, gpuc_dtype operand) {
    switch (ops[op].result) {
    case RESULT_BOOL:
        return GPUC_BOOL;
    case RESULT_REAL:
        return dtypes[operand].part;
    case RESULT_COMPLEX:
        return dtype_promote(operand, GPUC_COMPLEX64);
    case RESULT_INDEX:
        return GPUC_INT64;
    case RESULT_KEY:
        return GPUC_UINT64;
    default:
        return operand;
    }
}
