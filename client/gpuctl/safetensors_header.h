/* The start of a .safetensors file: a length of eight bytes, then that much JSON, which gives each
 * tensor's name, type and place in the data that follows. */
#pragma once

#include "client/gpuctl/failure.h"
#include "client/gpuctl/minifloat.h"

#include <stdio.h>

struct stored_tensor {
    const char *name;
    gpuc_type type;                    /* once it is loaded */
    const struct minifloat *minifloat; /* NULL if the elements are stored as `type` says */
    uint64_t begin, end;               /* in bytes, from the end of the header */
};

/* The tensors are in the order of their data, which has no gaps or overlaps. */
struct safetensors_header {
    struct stored_tensor *tensors;
    size_t count;
};

/* Leaves the file at its data. If the file has a size, that is checked too. */
outcome safetensors_read_header(FILE *file, struct safetensors_header *header);
/* Every tensor must have passed safetensors_check. */
outcome safetensors_write_header(FILE *file, const struct safetensors_header *header);

/* Whether the format can hold a tensor of this name and type. */
outcome safetensors_check(const char *name, gpuc_dtype dtype);
/* Fails unless the data has `present` bytes. */
outcome safetensors_check_length(const struct safetensors_header *header, uint64_t present);
/* NULL if there is none. */
const struct stored_tensor *safetensors_find(const struct safetensors_header *header,
                                             const char *name);
/* For messages: "tensor 'bias'". */
const char *tensor_title(const char *name);
