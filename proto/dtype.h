/* Element types: their properties, and NumPy's rules for mixing them. */
#pragma once

#include "proto/gpuc_types.h"

#include <stdbool.h>
#include <stddef.h>

/* In order of promotion: a later kind can hold the values of an earlier one. */
enum dtype_kind { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_COMPLEX };

struct dtype_info {
    const char *name;        /* as users write it: "float32" */
    const char *kernel_name; /* as kernels/ writes it: "f32" */
    enum dtype_kind kind;
    size_t size;     /* bytes */
    int digits;      /* bits of magnitude that it holds exactly */
    gpuc_dtype part; /* of a complex type, its real type; of any other, itself */
};

extern const struct dtype_info dtypes[GPUC_DTYPE_COUNT];

static inline bool dtype_is_half(gpuc_dtype dtype) {
    return dtype == GPUC_FLOAT16 || dtype == GPUC_BFLOAT16;
}

/* Whether NumPy calls the conversion safe. */
bool dtype_holds(gpuc_dtype to, gpuc_dtype from);
/* The smallest type that holds both. */
gpuc_dtype dtype_promote(gpuc_dtype a, gpuc_dtype b);
