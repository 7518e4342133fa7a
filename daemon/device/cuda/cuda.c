/* The CUDA back end, on the driver API. */
#include "base/arena.h"
#include "daemon/device/cuda/blas.h"
#include "daemon/device/cuda/nvrtc.h"
#include "daemon/device/cuda/radix.h"
#include "daemon/device/fatal.h"
#include "daemon/device/library.h"

#include <stdio.h>
#include <string.h>

/* Larger groups would leave each thread too few registers to hold its part of a row. */
#define MAX_GROUP_SIZE 512
/* What every device that has clusters can run. */
#define MAX_CLUSTER 8

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxSetCurrent)                                                                             \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)                                                                              \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleUnload)                                                                              \
    X(cuLaunchKernelEx)                                                                            \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamGetCaptureInfo)                                                                      \
    X(cuStreamUpdateCaptureDependencies)                                                           \
    X(cuStreamEndCapture)                                                                          \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)

static struct { FUNCTIONS(LIBRARY_POINTER) } api;

struct cuda {
    struct device device;
    CUdevice ordinal;
    CUcontext context;
    int architecture;
    struct blas blas;
};

/* A kernel, a matrix product or a recording. */
struct routine {
    CUmodule module;
    CUfunction function;
    struct product *product;
    CUgraphExec recording;
};

/* Those after which the driver refuses all further work in the context. The unknown error is what
 * every call gives once a GPU has dropped off its bus. */
static bool is_sticky(CUresult result) {
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
#if CUDA_VERSION >= 12080
    case CUDA_ERROR_CONTAINED:
#endif
    case CUDA_ERROR_UNKNOWN:
        return true;
    default:
        return false;
    }
}

static gpuc_status check(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS)
        return GPUC_OK;
    const char *reason = NULL;
    api.cuGetErrorString(result, &reason);
    error_set("%s: %s (CUDA error %d)", call, reason ? reason : "unknown error", result);
    if (is_sticky(result))
        return fatal_error_report();
    return result == CUDA_ERROR_OUT_OF_MEMORY ? GPUC_OUT_OF_MEMORY : GPUC_DEVICE_FAILED;
}

#define CALL(function, ...) check(api.function(__VA_ARGS__), #function)

/* Makes the device's context this thread's. If that fails, the next call says so. */
static struct cuda *enter(struct device *device) {
    static _Thread_local CUcontext current;
    struct cuda *cuda = CONTAINER_OF(device, struct cuda, device);
    if (current != cuda->context)
        api.cuCtxSetCurrent(current = cuda->context);
    return cuda;
}

static CUdeviceptr address_of(struct region region) {
    return (CUdeviceptr)region.slab + region.offset;
}

static void cuda_close(struct device *device) {
    struct cuda *cuda = enter(device);
    blas_done(&cuda->blas);
    api.cuDevicePrimaryCtxRelease(cuda->ordinal);
    free(cuda);
}

/* ---- Memory ---- */

static gpuc_status cuda_allocate(struct device *device, size_t size, void **slab) {
    enter(device);
    CUdeviceptr address;
    TRY(CALL(cuMemAlloc, &address, size));
    *slab = (void *)address;
    return GPUC_OK;
}

static void cuda_release(struct device *device, void *slab, UNUSED size_t size) {
    enter(device);
    api.cuMemFree((CUdeviceptr)slab);
}

static CUmemAllocationProp exportable(const struct cuda *cuda) {
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cuda->ordinal},
    };
}

static void cuda_release_exported(struct device *device, void *slab, size_t size) {
    enter(device);
    api.cuMemUnmap((CUdeviceptr)slab, size);
    api.cuMemAddressFree((CUdeviceptr)slab, size);
}

static gpuc_status map_and_export(const struct cuda *cuda, CUmemGenericAllocationHandle memory,
                                  CUdeviceptr address, size_t size, int *fd) {
    CUmemAccessDesc access = {exportable(cuda).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    TRY(CALL(cuMemMap, address, size, 0, memory, 0));
    TRY(CALL(cuMemSetAccess, address, size, &access, 1));
    return CALL(cuMemExportToShareableHandle, fd, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                0);
}

static gpuc_status cuda_allocate_exported(struct device *device, size_t size, void **slab,
                                          int *fd) {
    const struct cuda *cuda = enter(device);
    CUmemAllocationProp properties = exportable(cuda);
    CUdeviceptr address;
    CUmemGenericAllocationHandle memory;
    TRY(CALL(cuMemAddressReserve, &address, size, 0, 0, 0));
    gpuc_status status = CALL(cuMemCreate, &memory, size, &properties, 0);
    if (status == GPUC_OK) {
        status = map_and_export(cuda, memory, address, size, fd);
        api.cuMemRelease(memory); /* It lasts as long as it is mapped. */
    }
    if (status == GPUC_OK)
        *slab = (void *)address;
    else
        cuda_release_exported(device, (void *)address, size);
    return status;
}

static gpuc_status cuda_pin(struct device *device, void *host, size_t size) {
    enter(device);
    return CALL(cuMemHostRegister, host, size,
                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static void cuda_unpin(struct device *device, void *host) {
    enter(device);
    api.cuMemHostUnregister(host);
}

/* ---- Routines ---- */

static gpuc_status cuda_compile(struct device *device, const char *source, struct binary *binary) {
    return nvrtc_compile(CONTAINER_OF(device, struct cuda, device)->architecture, source, binary);
}

static void cuda_unload(struct device *device, void *loaded) {
    struct routine *routine = loaded;
    enter(device);
    if (routine->module)
        api.cuModuleUnload(routine->module);
    if (routine->recording)
        api.cuGraphExecDestroy(routine->recording);
    product_free(routine->product);
    free(routine);
}

static gpuc_status load_kernel(struct routine *routine, const struct kernel *kernel,
                               const struct binary *binary) {
    TRY(CALL(cuModuleLoadData, &routine->module,
             kernel->is_prebuilt ? radix_image : binary->bytes));
    return CALL(cuModuleGetFunction, &routine->function, routine->module,
                kernel->is_prebuilt ? kernel->source : "run");
}

static gpuc_status cuda_load(struct device *device, const struct step *step,
                             const struct binary *binary, void **loaded) {
    struct cuda *cuda = enter(device);
    struct routine *routine = calloc(1, sizeof *routine);
    if (!routine)
        return FAIL_NO_MEMORY();
    gpuc_status status = step->kind == STEP_KERNEL
                             ? load_kernel(routine, &step->kernel, binary)
                             : product_new(&cuda->blas, &step->matmul, &routine->product);
    if (status == GPUC_OK)
        *loaded = routine;
    else
        cuda_unload(device, routine);
    return status;
}

/* ---- Streams ---- */

static gpuc_status cuda_open_stream(struct device *device, bool urgent, void **stream) {
    enter(device);
    CUstream created;
    TRY(CALL(cuStreamCreateWithPriority, &created, CU_STREAM_NON_BLOCKING, urgent ? -1 : 0));
    *stream = created;
    return GPUC_OK;
}

static void cuda_close_stream(struct device *device, void *stream) {
    enter(device);
    api.cuStreamDestroy(stream);
}

static gpuc_status cuda_upload(struct device *device, void *stream, struct region to,
                               const void *from, size_t size) {
    enter(device);
    return CALL(cuMemcpyHtoDAsync, address_of(to), from, size, stream);
}

static gpuc_status cuda_download(struct device *device, void *stream, void *to, struct region from,
                                 size_t size) {
    enter(device);
    return CALL(cuMemcpyDtoHAsync, to, address_of(from), size, stream);
}

static gpuc_status cuda_copy(struct device *device, void *stream, struct region to,
                             struct region from, size_t size) {
    enter(device);
    return CALL(cuMemcpyDtoDAsync, address_of(to), address_of(from), size, stream);
}

static gpuc_status cuda_clear(struct device *device, void *stream, struct region to, size_t size) {
    enter(device);
    return CALL(cuMemsetD8Async, address_of(to), 0, size, stream);
}

/* `beside` is NULL, or the kernel before it, which it then waits for itself: see
 * await_previous_kernel. Only a fixed kernel can be one that brings the table and the inputs. */
static gpuc_status launch_kernel(CUstream stream, const struct launch *launch,
                                 const struct kernel *beside) {
    CUdeviceptr table = address_of(launch->table);
    uint64_t first_word = (uint64_t)launch->step->first_word;
    uint32_t row_words = launch->row_words, jobs = launch->jobs;
    uint32_t first_group = (uint32_t)launch->first_part;
    uint32_t arriving = beside && beside->instruction_count == 0;
    void *arguments[] = {&table, &first_word, &row_words, &jobs, &first_group, &arriving};
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {
        .gridDimX = (unsigned)launch->part_count,
        .gridDimY = launch_depth(launch),
        .gridDimZ = 1,
        .blockDimX = (unsigned)launch->step->kernel.group_size,
        .blockDimY = 1,
        .blockDimZ = 1,
        .hStream = stream,
        .attrs = &early,
        .numAttrs = beside != NULL,
    };
    return CALL(cuLaunchKernelEx, &config, ((struct routine *)launch->routine)->function, arguments,
                NULL);
}

static gpuc_status cuda_launch(struct device *device, void *stream, const struct launch *launch) {
    struct cuda *cuda = enter(device);
    const struct routine *routine = launch->routine;
    if (routine->product)
        return product_launch(&cuda->blas, routine->product, launch, stream);
    return launch_kernel(stream, launch, NULL);
}

/* Any failure here is fatal, whatever its number: nothing can tell when the stream's work ends. */
static gpuc_status cuda_finish(struct device *device, void *stream, bool *done) {
    enter(device);
    CUresult result = done ? api.cuStreamQuery(stream) : api.cuStreamSynchronize(stream);
    if (done)
        *done = result != CUDA_ERROR_NOT_READY;
    if (result == CUDA_ERROR_NOT_READY || check(result, "waiting for the GPU") == GPUC_OK)
        return GPUC_OK;
    return fatal_error_report();
}

/* ---- Recordings ---- */

/* `previous` is NULL unless the launch waits for just that step, which nothing else waits for. */
static gpuc_status capture(struct device *device, CUstream stream, const struct launch *launch,
                           const struct step *previous) {
    if (previous && previous->kind == STEP_KERNEL && launch->step->kind == STEP_KERNEL &&
        enter(device)->architecture >= 90)
        return launch_kernel(stream, launch, &previous->kernel);
    return cuda_launch(device, stream, launch);
}

static gpuc_status capture_chain(struct device *device, CUstream stream,
                                 const struct launch *launches, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(capture(device, stream, &launches[i], i > 0 ? launches[i - 1].step : NULL));
    return GPUC_OK;
}

/* The last nodes of a captured launch: a library may leave several. */
struct ending {
    CUgraphNode *nodes;
    size_t count;
    int followers;
};

static gpuc_status note_ending(CUstream stream, struct arena *arena, struct ending *ending) {
    CUstreamCaptureStatus state;
    const CUgraphNode *nodes;
    const CUgraphEdgeData *edges; /* Ordinary edges, which wait for everything, replace these. */
    TRY(CALL(cuStreamGetCaptureInfo, stream, &state, NULL, NULL, &nodes, &edges, &ending->count));
    if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return FAIL(GPUC_DEVICE_FAILED, "the driver has abandoned the recording");
    ending->nodes = arena_copy(arena, nodes, ending->count * sizeof(CUgraphNode));
    return ending->nodes ? GPUC_OK : FAIL_NO_MEMORY();
}

/* Where branches part or meet, no kernel starts early: its own wait is relied on for one kernel. */
static gpuc_status capture_branches(struct device *device, CUstream stream,
                                    const struct launch *launches, const struct awaited *awaited,
                                    size_t count, struct arena *arena) {
    struct ending *endings = ARENA_NEW(arena, struct ending, count);
    if (!endings)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < awaited[i].count; k++)
            endings[awaited[i].positions[k]].followers++;
    for (size_t i = 0; i < count; i++) {
        const int *positions = awaited[i].positions;
        for (int k = 0; k < awaited[i].count; k++)
            TRY(CALL(cuStreamUpdateCaptureDependencies, stream, endings[positions[k]].nodes, NULL,
                     endings[positions[k]].count,
                     k ? CU_STREAM_ADD_CAPTURE_DEPENDENCIES : CU_STREAM_SET_CAPTURE_DEPENDENCIES));
        bool is_link = awaited[i].count == 1 && endings[positions[0]].followers == 1;
        TRY(capture(device, stream, &launches[i], is_link ? launches[positions[0]].step : NULL));
        TRY(note_ending(stream, arena, &endings[i]));
    }
    return GPUC_OK;
}

static gpuc_status cuda_record(struct device *device, void *stream, const struct launch *launches,
                               const struct awaited *awaited, size_t count, void **recorded) {
    enter(device);
    AUTO(free) struct routine *routine = calloc(1, sizeof *routine);
    if (!routine)
        return FAIL_NO_MEMORY();
    /* Relaxed, so that other threads may go on allocating and loading. */
    TRY(CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    struct arena arena = {0};
    gpuc_status status = awaited
                             ? capture_branches(device, stream, launches, awaited, count, &arena)
                             : capture_chain(device, stream, launches, count);
    arena_done(&arena);
    CUgraph graph;
    TRY(CALL(cuStreamEndCapture, stream, &graph));
    if (status == GPUC_OK)
        status = CALL(cuGraphInstantiateWithFlags, &routine->recording, graph, 0);
    api.cuGraphDestroy(graph);
    TRY(status);
    *recorded = TAKE(routine);
    return GPUC_OK;
}

static gpuc_status cuda_replay(struct device *device, void *stream, void *routine) {
    enter(device);
    return CALL(cuGraphLaunch, ((struct routine *)routine)->recording, stream);
}

static const struct device_ops cuda_ops = {
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .allocate_exported = cuda_allocate_exported,
    .release_exported = cuda_release_exported,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .compile = cuda_compile,
    .load = cuda_load,
    .unload = cuda_unload,
    .open_stream = cuda_open_stream,
    .close_stream = cuda_close_stream,
    .upload = cuda_upload,
    .download = cuda_download,
    .launch = cuda_launch,
    .copy = cuda_copy,
    .clear = cuda_clear,
    .record = cuda_record,
    .replay = cuda_replay,
    .finish = cuda_finish,
};

/* ---- Discovery ---- */

/* A device that cannot export memory is still good for everything else. */
static void learn_to_export(struct cuda *cuda) {
    CUmemAllocationProp properties = exportable(cuda);
    int can_export = 0;
    size_t grain;
    CUuuid uuid;
    api.cuDeviceGetAttribute(&can_export,
                             CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                             cuda->ordinal);
    if (!can_export || api.cuDeviceGetUuid(&uuid, cuda->ordinal) != CUDA_SUCCESS ||
        api.cuMemGetAllocationGranularity(&grain, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
            CUDA_SUCCESS)
        return;
    cuda->device.export_grain = grain;
    memcpy(cuda->device.uuid, uuid.bytes, sizeof cuda->device.uuid);
}

static gpuc_status add_device(int number, struct device_list *list) {
    AUTO(free) struct cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return FAIL_NO_MEMORY();
    struct device_info *info = &cuda->device.info;
    int major, minor, units, reads_pinned;
    TRY(CALL(cuDeviceGet, &cuda->ordinal, number));
    CUdevice ordinal = cuda->ordinal;
    TRY(CALL(cuDeviceGetName, info->description, sizeof info->description, ordinal));
    TRY(CALL(cuDeviceTotalMem, &info->memory, ordinal));
    TRY(CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal));
    TRY(CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal));
    TRY(CALL(cuDeviceGetAttribute, &units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, ordinal));
    TRY(CALL(cuDeviceGetAttribute, &reads_pinned,
             CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, ordinal));
    TRY(CALL(cuDevicePrimaryCtxRetain, &cuda->context, ordinal));

    snprintf(info->name, sizeof info->name, "cuda:%d", number);
    info->device_class = GPUC_GPU;
    info->max_allocation = info->memory;
    info->target = (struct target){
        .dialect = DIALECT_CUDA,
        .units = units,
        .max_group_size = MAX_GROUP_SIZE,
        .max_cluster = major >= 9 ? MAX_CLUSTER : 0,
        .groups_start_in_order = true,
        .has_private_memory = true,
        .has_float64 = true,
        .has_atomics = true,
        .has_radix_sort = radix_runs_on(10 * major + minor),
        .matmul_dtypes = BLAS_DTYPES,
        .matmul_workspace = BLAS_WORKSPACE,
    };
    cuda->architecture = 10 * major + minor;
    cuda->blas = (struct blas){PTHREAD_MUTEX_INITIALIZER, NULL};
    cuda->device.ops = &cuda_ops;
    cuda->device.reads_pinned = reads_pinned;
    cuda->device.has_urgent_streams = true;
    cuda->device.engine_work_limit = INT64_MAX;
    learn_to_export(cuda);
    nvrtc_describe(cuda->architecture, cuda->device.toolchain, sizeof cuda->device.toolchain);
    list->devices[list->count++] = &TAKE(cuda)->device;
    return GPUC_OK;
}

gpuc_status cuda_discover(UNUSED const char *cache_dir, struct device_list *list) {
    static const struct symbol symbols[] = {FUNCTIONS(LIBRARY_SYMBOL)};
    gpuc_status status =
        library_load((const char *[]){"libcuda.so.1", NULL}, symbols, COUNT_OF(symbols));
    if (status == GPUC_UNAVAILABLE && access("/dev/nvidiactl", F_OK) != 0)
        return GPUC_OK; /* Neither half of a driver is here. */
    TRY(status);
    /* Streams that share one of the driver's 8 queues wait for each other's long kernels. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", false);
    CUresult started = api.cuInit(0);
    if (started == CUDA_ERROR_NO_DEVICE)
        return GPUC_OK;
    TRY(check(started, "cuInit"));

    int version, count;
    TRY(CALL(cuDriverGetVersion, &version));
    if (version / 1000 < CUDA_VERSION / 1000)
        return FAIL(GPUC_DEVICE_FAILED,
                    "the driver supports CUDA %d, but gpucd needs one for CUDA %d", version / 1000,
                    CUDA_VERSION / 1000);
    TRY(nvrtc_load());
    TRY(blas_load());
    TRY(CALL(cuDeviceGetCount, &count));
    for (int number = 0; number < count && list->count < DEVICE_LIMIT; number++) {
        gpuc_status added = add_device(number, list);
        if (added != GPUC_OK)
            status = FAIL_WITHIN(added, "cuda:%d", number);
    }
    return status;
}
