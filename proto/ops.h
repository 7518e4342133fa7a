/* The op table in C, and the rules that give each node its type. */
#pragma once

#include "proto/dtype.h"
#include "proto/shape.h"

#define OP_MAX_ARITY 3

enum op {
#define GPUC_STRUCTURAL(number, name, ...) OP_##name = (number),
#define GPUC_REDUCTION(number, name, ...) OP_##name = (number),
#define GPUC_ELEMENTWISE(number, name, ...) OP_##name = (number),
#include "proto/gpuc_ops.def"
    OP_LIMIT = 256
};

/* The table's `types` column, as lists of the types that have a scalar definition. Each calls
 * X(kernel name, enumerator, ...). An op defined for float32 also takes the two half types: unless
 * its list has them, they are computed in float32 and rounded. */
#define TYPES_BOOLS(X, ...) X(b8, GPUC_BOOL, __VA_ARGS__)
/* clang-format off */
#define TYPES_INTEGERS(X, ...)                                                                     \
    X(i8, GPUC_INT8, __VA_ARGS__) X(u8, GPUC_UINT8, __VA_ARGS__)                                   \
    X(i16, GPUC_INT16, __VA_ARGS__) X(u16, GPUC_UINT16, __VA_ARGS__)                               \
    X(i32, GPUC_INT32, __VA_ARGS__) X(u32, GPUC_UINT32, __VA_ARGS__)                               \
    X(i64, GPUC_INT64, __VA_ARGS__) X(u64, GPUC_UINT64, __VA_ARGS__)
/* clang-format on */
#define TYPES_WORDS(X, ...) X(u64, GPUC_UINT64, __VA_ARGS__)
#define TYPES_HALVES(X, ...) X(f16, GPUC_FLOAT16, __VA_ARGS__) X(bf16, GPUC_BFLOAT16, __VA_ARGS__)
#define TYPES_FLOATS(X, ...) X(f32, GPUC_FLOAT32, __VA_ARGS__) X(f64, GPUC_FLOAT64, __VA_ARGS__)
#define TYPES_COMPLEX(X, ...)                                                                      \
    X(c64, GPUC_COMPLEX64, __VA_ARGS__) X(c128, GPUC_COMPLEX128, __VA_ARGS__)
#define TYPES_BITS(...) TYPES_BOOLS(__VA_ARGS__) TYPES_INTEGERS(__VA_ARGS__)
#define TYPES_REALS(...) TYPES_INTEGERS(__VA_ARGS__) TYPES_FLOATS(__VA_ARGS__)
#define TYPES_INEXACT(...) TYPES_FLOATS(__VA_ARGS__) TYPES_COMPLEX(__VA_ARGS__)
#define TYPES_NUMBERS(...) TYPES_INTEGERS(__VA_ARGS__) TYPES_INEXACT(__VA_ARGS__)
#define TYPES_ORDERED(...) TYPES_BOOLS(__VA_ARGS__) TYPES_REALS(__VA_ARGS__)
#define TYPES_ALL(...) TYPES_BOOLS(__VA_ARGS__) TYPES_NUMBERS(__VA_ARGS__)
#define TYPES_EVERY_FLOAT(...) TYPES_HALVES(__VA_ARGS__) TYPES_FLOATS(__VA_ARGS__)
#define TYPES_EVERY(...) TYPES_HALVES(__VA_ARGS__) TYPES_ALL(__VA_ARGS__)

/* The table's `result` column: the result's type, given the promoted type of the operands. */
enum op_result {
    RESULT_SAME,
    RESULT_BOOL,
    RESULT_REAL,     /* the real type of a complex one */
    RESULT_COMPLEX,  /* the complex type of a real one */
    RESULT_QUOTIENT, /* the same, but integer operands become float64 */
    RESULT_CHOICE,   /* the same, but the first operand is a bool and is not promoted */
    RESULT_TOTAL,    /* the same, but integer operands widen to 64 bits */
    RESULT_INDEX,    /* int64 */
    RESULT_KEY,      /* uint64 */
};

enum op_kind { OP_STRUCTURAL, OP_REDUCTION, OP_ELEMENTWISE };

struct op_info {
    const char *name; /* NULL where no op has the number */
    const char *summary;
    enum op_kind kind;
    int arity;            /* concat alone takes any number of operands */
    unsigned defined_for; /* a bit for each gpuc_dtype in the row's list */
    enum op_result result;
};

extern const struct op_info ops[OP_LIMIT];

static inline bool op_is_defined_for(enum op op, gpuc_dtype dtype) {
    return ops[op].defined_for >> dtype & 1;
}

/* Whether an elementwise op with a result of this type takes tens of instructions. */
static inline bool op_is_slow(enum op op, gpuc_dtype dtype) {
    bool is_math = !op_is_defined_for(op, GPUC_INT32) && op_is_defined_for(op, GPUC_FLOAT32) &&
                   op != OP_divide && dtypes[dtype].kind >= KIND_FLOAT;
    return is_math || op == OP_floor_divide || op == OP_remainder || op == OP_fmod || op == OP_pow;
}

/* For an elementwise op or a reduction: the type to which operands of the promoted type are
 * converted, and the type of the result for such operands. */
MUST_CHECK gpuc_status op_operand_dtype(enum op op, gpuc_dtype promoted, gpuc_dtype *operand);
gpuc_dtype op_result_dtype(enum op op, gpuc_dtype operand);

/* A node as a client states it. Nothing in it is trusted but the operands' types. */
struct op_use {
    uint32_t op;
    uint32_t dtype; /* of input, scalar and astype */
    const gpuc_type *const *operands;
    size_t operand_count;
    const int64_t *attributes;
    size_t attribute_count;
};

struct op_outcome {
    gpuc_type type;
    gpuc_dtype operand_dtype; /* what the operands are converted to */
    /* Of a view, how it reads its operand. Of a reduction, its operand with the reduced axes moved
     * to the end. */
    struct layout layout;
    int axis;             /* of an op that acts along one */
    gpuc_shape positions; /* of a put or add: what its positions and values broadcast to */
    int64_t reduced;      /* how many elements make one result; of flatnonzero, all of them */
};

/* Checks one node and works out its type. The message does not name the node. */
MUST_CHECK gpuc_status op_infer(const struct op_use *use, struct op_outcome *outcome);
