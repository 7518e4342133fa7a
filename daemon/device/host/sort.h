/* Sorting on the host. */
#pragma once

#include "daemon/device/step.h"

/* `workspace` has two 64-bit words for each key of as many rows as there are threads, or of all if
 * they are fewer. Only that is trusted: a client that changes the others just spoils the order. */
void host_sort(const struct sort *sort, const void *keys, int64_t *positions, void *workspace);
