/* Sorting on the host. */
#pragma once

#include "daemon/device/step.h"

/* Into how many parts a sort is cut: rows, or less if those are long. */
int64_t host_count_sort_parts(const struct sort *sort);

/* Does parts `first` to `end - 1`, once the earlier ones are done.
 *
 * `workspace` has two words for each element of as many rows as there are threads, or of all if
 * they are fewer. They have 64 bits, or 32 in a sort of elements that fit them. Only the workspace
 * is trusted: a client that changes the others just spoils the order. */
void host_sort(const struct sort *sort, int64_t first, int64_t end, const void *from, void *to,
               void *workspace);
/* The same for all of a sort that does not stop short, in one go. */
void host_sort_rows(const struct sort *sort, const void *from, void *to, void *workspace);
