#include "proto/dtype.h"

const struct dtype_info dtypes[GPUC_DTYPE_COUNT] = {
    [GPUC_BOOL] = {"bool", "b8", KIND_BOOL, 1, 1, GPUC_BOOL},
    [GPUC_INT8] = {"int8", "i8", KIND_SIGNED, 1, 7, GPUC_INT8},
    [GPUC_UINT8] = {"uint8", "u8", KIND_UNSIGNED, 1, 8, GPUC_UINT8},
    [GPUC_INT16] = {"int16", "i16", KIND_SIGNED, 2, 15, GPUC_INT16},
    [GPUC_UINT16] = {"uint16", "u16", KIND_UNSIGNED, 2, 16, GPUC_UINT16},
    [GPUC_INT32] = {"int32", "i32", KIND_SIGNED, 4, 31, GPUC_INT32},
    [GPUC_UINT32] = {"uint32", "u32", KIND_UNSIGNED, 4, 32, GPUC_UINT32},
    [GPUC_INT64] = {"int64", "i64", KIND_SIGNED, 8, 63, GPUC_INT64},
    [GPUC_UINT64] = {"uint64", "u64", KIND_UNSIGNED, 8, 64, GPUC_UINT64},
    [GPUC_FLOAT16] = {"float16", "f16", KIND_FLOAT, 2, 11, GPUC_FLOAT16},
    [GPUC_BFLOAT16] = {"bfloat16", "bf16", KIND_FLOAT, 2, 8, GPUC_BFLOAT16},
    [GPUC_FLOAT32] = {"float32", "f32", KIND_FLOAT, 4, 24, GPUC_FLOAT32},
    [GPUC_FLOAT64] = {"float64", "f64", KIND_FLOAT, 8, 53, GPUC_FLOAT64},
    [GPUC_COMPLEX64] = {"complex64", "c64", KIND_COMPLEX, 8, 24, GPUC_FLOAT32},
    [GPUC_COMPLEX128] = {"complex128", "c128", KIND_COMPLEX, 16, 53, GPUC_FLOAT64},
};

bool dtype_holds(gpuc_dtype to, gpuc_dtype from) {
    if (dtypes[to].kind < dtypes[from].kind)
        return false;
    if (to == GPUC_FLOAT16 && from == GPUC_BFLOAT16)
        return false; /* it has the digits but not the range */
    /* NumPy lets float64 stand in for the 64-bit integers. */
    return dtypes[to].digits >= dtypes[from].digits || dtypes[to].part == GPUC_FLOAT64;
}

gpuc_dtype dtype_promote(gpuc_dtype a, gpuc_dtype b) {
    gpuc_dtype both = a > b ? a : b;
    while (!dtype_holds(both, a) || !dtype_holds(both, b))
        both++;
    return both;
}
