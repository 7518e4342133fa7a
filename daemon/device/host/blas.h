/* Matrix products on the host, through OpenBLAS. */
#pragma once

#include "base/error.h"
#include "daemon/device/step.h"

#define HOST_BLAS_DTYPES                                                                           \
    (1U << GPUC_FLOAT32 | 1U << GPUC_FLOAT64 | 1U << GPUC_COMPLEX64 | 1U << GPUC_COMPLEX128)

/* Sets environment variables, so no other thread may be reading them. */
MUST_CHECK gpuc_status host_blas_load(void);
/* The processor whose kernels OpenBLAS uses. */
const char *host_blas_core_name(void);
/* A part is a block of the result, for a stretch of its sums. */
int64_t host_blas_count_parts(const struct matmul *matmul);
/* Does parts `first` to `end - 1`, once the earlier ones are done. */
void host_blas_multiply(const struct matmul *matmul, int64_t first, int64_t end, const void *a,
                        const void *b, void *c);
