#include "daemon/device/cuda/toolkit.h"

#include <cuda.h>
#include <limits.h>
#include <stdio.h>

gpuc_status toolkit_load(const char *name, const struct symbol *symbols, size_t count) {
    const char *home = getenv("CUDA_HOME");
    char file[64], in_home[PATH_MAX];
    snprintf(file, sizeof file, "lib%s.so.%d", name, CUDA_VERSION / 1000);
    snprintf(in_home, sizeof in_home, "%s/lib64/%s", home ? home : "/usr/local/cuda", file);
    return library_load((const char *[]){file, in_home, NULL}, symbols, count);
}
