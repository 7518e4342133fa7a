/* The positions of the true elements of a vector: the start of its descending sort. */
#pragma once

#include "daemon/device/step.h"

/* A part is a stretch of the vector. These are like host_count_sort_parts and host_sort. Where the
 * vector has too few true elements, the last positions are 0. */
int64_t host_count_nonzero_parts(const struct sort *sort);
void host_nonzero(const struct sort *sort, int64_t first, int64_t end, const void *mask,
                  int64_t *positions, int64_t *workspace);
