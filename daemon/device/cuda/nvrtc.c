#include "daemon/device/cuda/nvrtc.h"

#include "daemon/device/cuda/toolkit.h"

#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>

/* Contraction would make a result depend on what it was fused with. */
#define NO_CONTRACTION "--fmad=false"
#define STANDARD "--std=c++17"
/* Kernels use none of the runtime's declarations, and gpucd has a cache of its own. */
#if CUDA_VERSION >= 13000
#define ECONOMIES "--minimal", "--no-cache"
#else
#define ECONOMIES
#endif

#define FUNCTIONS(X)                                                                               \
    X(nvrtcVersion)                                                                                \
    X(nvrtcGetErrorString)                                                                         \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcDestroyProgram)                                                                         \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcGetProgramLogSize)                                                                      \
    X(nvrtcGetProgramLog)                                                                          \
    X(nvrtcGetCUBINSize)                                                                           \
    X(nvrtcGetCUBIN)

static struct { FUNCTIONS(LIBRARY_POINTER) } api;

gpuc_status nvrtc_load(void) {
    static const struct symbol symbols[] = {FUNCTIONS(LIBRARY_SYMBOL)};
    TRY(toolkit_load("nvrtc", symbols, COUNT_OF(symbols)));
    /* NVRTC opens this by its bare name, and not every release of it looks in its own folder. */
    int major = 0, minor = 0;
    api.nvrtcVersion(&major, &minor);
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    UNUSED gpuc_status found = toolkit_load_file(builtins, NULL, 0);
    return GPUC_OK;
}

void nvrtc_describe(int architecture, char *text, size_t size) {
    int major = 0, minor = 0;
    api.nvrtcVersion(&major, &minor);
    snprintf(text, size, "NVRTC %d.%d sm_%d " NO_CONTRACTION " " STANDARD, major, minor,
             architecture);
}

static gpuc_status check(nvrtcResult result) {
    if (result == NVRTC_SUCCESS)
        return GPUC_OK;
    return FAIL(GPUC_DEVICE_FAILED, "NVRTC: %s", api.nvrtcGetErrorString(result));
}

static gpuc_status fail_with_log(nvrtcProgram program) {
    size_t size;
    TRY(check(api.nvrtcGetProgramLogSize(program, &size)));
    AUTO(free) char *log = malloc(size);
    if (!log)
        return FAIL_NO_MEMORY();
    TRY(check(api.nvrtcGetProgramLog(program, log)));
    return FAIL(GPUC_DEVICE_FAILED, "a kernel did not compile: %s", log);
}

static gpuc_status build(nvrtcProgram program, int architecture, struct binary *binary) {
    char target[32];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[] = {target, NO_CONTRACTION, STANDARD, "--disable-warnings", ECONOMIES};
    if (api.nvrtcCompileProgram(program, COUNT_OF(options), options) != NVRTC_SUCCESS)
        return fail_with_log(program);

    size_t size;
    TRY(check(api.nvrtcGetCUBINSize(program, &size)));
    AUTO(free) char *bytes = malloc(size);
    if (!bytes)
        return FAIL_NO_MEMORY();
    TRY(check(api.nvrtcGetCUBIN(program, bytes)));
    *binary = (struct binary){TAKE(bytes), size};
    return GPUC_OK;
}

gpuc_status nvrtc_compile(int architecture, const char *source, struct binary *binary) {
    nvrtcProgram program;
    TRY(check(api.nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL)));
    gpuc_status status = build(program, architecture, binary);
    api.nvrtcDestroyProgram(&program);
    return status;
}
