/* Finding the CUDA toolkit's libraries at run time. */
#pragma once

#include "daemon/device/library.h"

/* Loads "lib<name>.so.<major>" for the major version that gpucd was built with: from the linker's
 * path, else from $CUDA_HOME, else from /usr/local/cuda. */
MUST_CHECK gpuc_status toolkit_load(const char *name, const struct symbol *symbols, size_t count);
