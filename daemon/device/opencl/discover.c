/* Finds, describes and opens the devices of every OpenCL platform. */
#include "daemon/device/driver_cache.h"
#include "daemon/device/opencl/opencl.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <string.h>

/* The most threads that a group can have whatever its kernel's appetite for registers. */
#define GPU_GROUP_SIZE 256
/* A CPU runs a group as a loop, and keeps a copy of each variable for each turn of it. */
#define CPU_GROUP_SIZE 16

/* Without warnings a build log starts at its first error, and PoCL prints nothing. */
#define BUILD_OPTIONS "-cl-std=CL1.2 -w"
#define EXACT_BUILD_OPTIONS BUILD_OPTIONS " -cl-fp32-correctly-rounded-divide-sqrt"

#define QUERY(id, what, variable)                                                                  \
    opencl_status(clGetDeviceInfo(id, what, sizeof(variable), &(variable), NULL),                  \
                  "clGetDeviceInfo(" #what ")")

/* PoCL reads these once, when it is loaded. What the user has set stays. */
static gpuc_status configure_pocl(const char *cache_dir) {
    AUTO(free) char *folder = NULL;
    if (asprintf(&folder, "%s/" DRIVER_CACHE_FOLDER, cache_dir) < 0) {
        folder = NULL;
        return FAIL_NO_MEMORY();
    }
    /* A specialising PoCL compiles again, on the stream, whenever a launch has a new shape. */
    if (setenv("POCL_CACHE_DIR", folder, false) < 0 ||
        setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", false) < 0)
        return FAIL_NO_MEMORY();
    return GPUC_OK;
}

static gpuc_status check_usable(cl_device_id id) {
    cl_bool available, has_compiler, little_endian;
    TRY(QUERY(id, CL_DEVICE_AVAILABLE, available));
    TRY(QUERY(id, CL_DEVICE_COMPILER_AVAILABLE, has_compiler));
    TRY(QUERY(id, CL_DEVICE_ENDIAN_LITTLE, little_endian));
    if (!available)
        return FAIL(GPUC_DEVICE_FAILED, "the device is not available");
    if (!has_compiler)
        return FAIL(GPUC_DEVICE_FAILED, "the device has no compiler");
    if (!little_endian)
        return FAIL(GPUC_DEVICE_FAILED, "the device is big-endian");
    return GPUC_OK;
}

/* A simulator claims every type, and is a CPU. */
static gpuc_device_class class_of(cl_device_type type) {
    if (type & CL_DEVICE_TYPE_CPU)
        return GPUC_CPU;
    return type & CL_DEVICE_TYPE_GPU ? GPUC_GPU : GPUC_ACCELERATOR;
}

static gpuc_status describe_target(cl_device_id id, gpuc_device_class class,
                                   struct target *target) {
    cl_uint units;
    size_t group_limit, axis_limits[16];
    cl_device_fp_config float64;
    char extensions[16 * KIB];
    TRY(QUERY(id, CL_DEVICE_EXTENSIONS, extensions));
    TRY(QUERY(id, CL_DEVICE_MAX_COMPUTE_UNITS, units));
    TRY(QUERY(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_limit));
    TRY(QUERY(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, axis_limits));
    TRY(QUERY(id, CL_DEVICE_DOUBLE_FP_CONFIG, float64));

    size_t group_size = class == GPUC_CPU ? CPU_GROUP_SIZE : GPU_GROUP_SIZE;
    while (group_size > 1 && (group_size > group_limit || group_size > axis_limits[0]))
        group_size /= 2;
    unsigned singles = 1U << GPUC_FLOAT32 | 1U << GPUC_COMPLEX64;
    unsigned doubles = 1U << GPUC_FLOAT64 | 1U << GPUC_COMPLEX128;
    *target = (struct target){
        .dialect = DIALECT_OPENCL,
        .units = (int)units,
        .max_group_size = (int)group_size,
        .has_float64 = float64 != 0,
        .has_atomics = strstr(extensions, "cl_khr_int64_base_atomics") &&
                       strstr(extensions, "cl_khr_int64_extended_atomics"),
        .matmul_dtypes = float64 ? singles | doubles : singles,
    };
    return GPUC_OK;
}

static gpuc_status describe(cl_device_id id, struct device_info *info) {
    char name[1024];
    cl_device_type type;
    cl_ulong memory, max_allocation;
    TRY(QUERY(id, CL_DEVICE_NAME, name));
    TRY(QUERY(id, CL_DEVICE_TYPE, type));
    TRY(QUERY(id, CL_DEVICE_GLOBAL_MEM_SIZE, memory));
    TRY(QUERY(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, max_allocation));

    snprintf(info->description, sizeof info->description, "%.127s", name + strspn(name, " "));
    info->device_class = class_of(type);
    info->memory = memory;
    info->max_allocation = max_allocation;
    return describe_target(id, info->device_class, &info->target);
}

static gpuc_status describe_toolchain(struct opencl_device *device) {
    char version[1024], driver[1024];
    cl_device_fp_config float32;
    TRY(QUERY(device->id, CL_DEVICE_VERSION, version));
    TRY(QUERY(device->id, CL_DRIVER_VERSION, driver));
    TRY(QUERY(device->id, CL_DEVICE_SINGLE_FP_CONFIG, float32));

    device->build_options =
        float32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? EXACT_BUILD_OPTIONS : BUILD_OPTIONS;
    snprintf(device->base.toolchain, sizeof device->base.toolchain, "%s; %.150s; %.150s; %s",
             device->base.info.description, version, driver, device->build_options);
    return GPUC_OK;
}

static gpuc_status device_init(struct opencl_device *device, cl_platform_id platform) {
    TRY(check_usable(device->id));
    TRY(describe(device->id, &device->base.info));
    TRY(describe_toolchain(device));
    /* Only a CPU is known to use the host's memory as it is, with no map or unmap around it. */
    device->base.unified = device->base.info.device_class == GPUC_CPU;
    device->base.info.target.has_private_memory = !device->base.unified;
    device->single_threaded = strstr(device->base.info.description, "Oclgrind") != NULL;

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int code;
    device->context = clCreateContext(properties, 1, &device->id, NULL, NULL, &code);
    TRY(opencl_status(code, "clCreateContext"));
    device->service = clCreateCommandQueue(device->context, device->id, 0, &code);
    return opencl_status(code, "clCreateCommandQueue");
}

static gpuc_status add_device(cl_platform_id platform, cl_device_id id, uint16_t number,
                              struct device_list *list) {
    struct opencl_device *device = calloc(1, sizeof *device);
    if (!device)
        return FAIL_NO_MEMORY();
    /* With no engine_work_limit: any call into an OpenCL driver may block. */
    device->base = (struct device){.ops = &opencl_ops, .opaque_slabs = true};
    device->id = id;
    pthread_mutex_init(&device->turn, NULL);
    snprintf(device->base.info.name, sizeof device->base.info.name, "opencl:%d", number);

    gpuc_status status = device_init(device, platform);
    if (status != GPUC_OK) {
        opencl_ops.close(&device->base);
        return FAIL_WITHIN(status, "opencl:%d", number);
    }
    list->devices[list->count++] = &device->base;
    return GPUC_OK;
}

/* Carries on past an unusable device, which keeps its number so that no other changes its name,
 * and reports the last such failure. */
static gpuc_status add_platform(cl_platform_id platform, uint16_t *number,
                                struct device_list *list) {
    cl_device_id ids[DEVICE_LIMIT];
    cl_uint count = 0;
    cl_int code = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, COUNT_OF(ids), ids, &count);
    if (code == CL_DEVICE_NOT_FOUND)
        return GPUC_OK;
    TRY(opencl_status(code, "clGetDeviceIDs"));

    gpuc_status result = GPUC_OK;
    for (cl_uint i = 0; i < count && i < COUNT_OF(ids) && list->count < DEVICE_LIMIT; i++) {
        gpuc_status status = add_device(platform, ids[i], (*number)++, list);
        if (status != GPUC_OK)
            result = status;
    }
    return result;
}

gpuc_status opencl_discover(const char *cache_dir, struct device_list *list) {
    TRY(configure_pocl(cache_dir));
    cl_platform_id platforms[DEVICE_LIMIT];
    cl_uint count = 0;
    cl_int code = clGetPlatformIDs(COUNT_OF(platforms), platforms, &count);
    if (code == CL_PLATFORM_NOT_FOUND_KHR)
        return GPUC_OK;
    TRY(opencl_status(code, "clGetPlatformIDs"));

    gpuc_status result = GPUC_OK;
    uint16_t number = 0;
    for (cl_uint i = 0; i < count && i < COUNT_OF(platforms); i++) {
        gpuc_status status = add_platform(platforms[i], &number, list);
        if (status != GPUC_OK)
            result = status;
    }
    return result;
}
