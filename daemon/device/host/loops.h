/* A vectorised loop for each elementwise op and cast, generated from the op table. */
#pragma once

#include "proto/ops.h"

struct loop_operand {
    const void *data;
    bool uniform; /* its elements are all equal, so it has only LANES of them */
};

/* Computes `count` results, at least LANES, which overlap no operand. A bool operand may have any
 * byte for true. */
typedef void lane_loop(void *results, const struct loop_operand *const *operands, int64_t count);

/* Each is NULL where kernels/scalar/ has no such function. `dtype` is the last operand's. */
lane_loop *loop_for_op(enum op op, gpuc_dtype dtype);
lane_loop *loop_for_cast(gpuc_dtype to, gpuc_dtype from);
