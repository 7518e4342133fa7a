/* A row that is too long to sort in one go: its runs are sorted, and then merged in pairs. */
#pragma once

#include "daemon/device/step.h"

/* A row of more than `longest_run` elements takes this many parts, each about as large as a run. */
int64_t runs_count_parts(int64_t length, int64_t longest_run);
/* Does one part of a row, once the earlier ones are done. The buffers are as host_sort's, with
 * `from` and `to` at the row. */
void runs_do_part(const struct sort *sort, int64_t longest_run, int64_t part, const void *from,
                  void *to, void *workspace);
