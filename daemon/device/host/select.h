/* The first few positions of a sort, in one pass over the keys. */
#pragma once

#include "daemon/device/step.h"

void host_select(const struct sort *sort, const void *keys, int64_t *positions);
