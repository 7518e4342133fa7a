/* The table's elementwise ops, with NumPy's treatment of numbers. */
#pragma once

#include "client/lib/graph.h"

/* Reads as many operands as the op takes. */
gpuc_node elementwise(gpuc_graph *g, enum op op, const gpuc_node operands[OP_MAX_ARITY]);

static inline bool is_given(gpuc_node optional) {
    return optional.id != GPUC_OMITTED.id;
}

/* The type to which operands are promoted. Any that is omitted, or not in the graph, is ignored. */
gpuc_dtype common_dtype(const gpuc_graph *g, const gpuc_node *operands, size_t count);

/* The type of a result that need not be whole, for operands of a type. */
static inline gpuc_dtype inexact_dtype(gpuc_dtype dtype) {
    return dtypes[dtype].kind < KIND_FLOAT ? GPUC_FLOAT64 : dtype;
}

/* The type in which to take several steps to a result, so that a half type is rounded only once. */
static inline gpuc_dtype working_dtype(gpuc_dtype dtype) {
    return dtype_is_half(dtype) ? GPUC_FLOAT32 : dtype;
}
