/* A vectorised loop for each elementwise op and cast, generated from the op table. */
#pragma once

#include "proto/ops.h"

struct loop_operand {
    const void *data;
    size_t advance; /* elements from chunk to chunk: LANES, or 0 to use one chunk throughout */
};

/* Computes `chunks` times LANES results, which overlap no operand. */
typedef void lane_loop(void *results, const struct loop_operand *operands, int64_t chunks);

/* Each is NULL where kernels/scalar/ has no such function. `dtype` is the last operand's. */
lane_loop *loop_for_op(enum op op, gpuc_dtype dtype);
lane_loop *loop_for_cast(gpuc_dtype to, gpuc_dtype from);
