/* The first few positions of a sort, in one pass over the keys. */
#pragma once

#include "daemon/device/step.h"

/* A part is a stretch of one row. These are like host_count_sort_parts and host_sort. */
int64_t host_count_select_parts(const struct sort *sort);
void host_select(const struct sort *sort, int64_t first, int64_t end, const void *keys,
                 int64_t *positions);
