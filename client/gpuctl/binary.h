/* What the binary formats share. */
#pragma once

#include "client/gpuctl/failure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Fails with the stream's error, if that is why a read came up short. */
static inline outcome short_read(FILE *file, const char *otherwise) {
    return FAIL(MISUSED, "%s", ferror(file) ? strerror(errno) : otherwise);
}

/* False for a pipe, which does not tell its size. */
bool count_bytes_left(FILE *file, uint64_t *bytes);

/* Makes every true byte 1, as other readers of a saved array expect. Leaves other types alone. */
void normalise_bools(gpuc_buffer *array);

void write_elements(FILE *file, const gpuc_buffer *array);
