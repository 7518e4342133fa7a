/* Products of a matrix and a vector, in float32 or float64. A library's would be as fast, but its
 * long sums are less accurate than a reduction's. */
#pragma once

#include "daemon/device/step.h"

/* A part is a block of one product's results. These are like those of blas.h. */
int64_t host_vectors_count_parts(const struct matmul *matmul);
void host_vectors_multiply(const struct matmul *matmul, int64_t first, int64_t end, const void *a,
                           const void *b, void *c);
