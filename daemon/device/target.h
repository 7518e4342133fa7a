/* What the compiler and placement need to know of a device. */
#pragma once

#include "proto/gpuc_types.h"

#include <stdbool.h>
#include <stddef.h>

enum dialect { DIALECT_NONE /* kernels are interpreted */, DIALECT_CUDA, DIALECT_OPENCL };

struct target {
    enum dialect dialect;
    int units;          /* multiprocessors or cores */
    int max_group_size; /* threads; a power of two */
    int max_cluster;    /* groups that can run together and read each other's local memory, or 0 */
    bool groups_start_in_order; /* so that one can wait for those before it */
    bool has_private_memory;    /* no client can write to a result while it is being made */
    bool has_float64;
    bool has_atomics;        /* on 64-bit integers */
    bool has_radix_sort;     /* the kernels of kernels/sort/radix.cu */
    unsigned matmul_dtypes;  /* a bit for each gpuc_dtype that its library multiplies */
    size_t matmul_workspace; /* bytes that the library can put to use in a large product */
};

/* Whether one unit does the whole of a kernel that scatters, point by point. */
static inline bool scatters_in_order(const struct target *target) {
    return target->dialect == DIALECT_NONE;
}

struct device_info {
    char name[16];         /* "cuda:0" */
    char description[128]; /* equal for identical devices */
    gpuc_device_class device_class;
    size_t memory;         /* bytes */
    size_t max_allocation; /* bytes */
    struct target target;
};
