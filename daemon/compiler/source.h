/* The files of kernels/, which are built into the daemon. */
#pragma once

#include "base/error.h"

/* `text` with each line `#include "name"` replaced by that file, expanded likewise. To free(). */
MUST_CHECK gpuc_status source_expand(const char *text, char **whole);
