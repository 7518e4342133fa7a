/* Fused kernels: source to binary, binary to kernel, and launching. */
#include "daemon/device/opencl/opencl.h"

/* The parameters of every kernel. One slab follows for each of its step's buffers. */
enum {
    ARGUMENT_TABLE,
    ARGUMENT_FIRST_WORD,
    ARGUMENT_ROW_WORDS,
    ARGUMENT_JOBS,
    ARGUMENT_FIRST_GROUP,
    ARGUMENT_FIRST_SLAB
};

/* NULL if there is none to be had. */
static char *build_log(const struct opencl_device *device, cl_program program) {
    size_t size = 0;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = size > 1 ? calloc(size, 1) : NULL;
    if (log)
        clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

static gpuc_status build(const struct opencl_device *device, cl_program program) {
    cl_int code = clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL);
    AUTO(free) char *log = code == CL_BUILD_PROGRAM_FAILURE ? build_log(device, program) : NULL;
    if (log)
        return FAIL(GPUC_DEVICE_FAILED, "the OpenCL compiler refused a kernel: %s", log);
    return opencl_status(code, "clBuildProgram");
}

gpuc_status opencl_compile(struct opencl_device *device, const char *source,
                           struct binary *binary) {
    cl_int code;
    AUTO(clReleaseProgram)
    cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &code);
    TRY(opencl_status(code, "clCreateProgramWithSource"));
    TRY(build(device, program));

    size_t size = 0;
    TRY(OPENCL_CALL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    if (size == 0)
        return FAIL(GPUC_DEVICE_FAILED, "the OpenCL driver gives out no program binaries");
    AUTO(free) void *bytes = malloc(size);
    if (!bytes)
        return FAIL_NO_MEMORY();
    TRY(OPENCL_CALL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL));
    *binary = (struct binary){.bytes = TAKE(bytes), .size = size};
    return GPUC_OK;
}

gpuc_status opencl_load_kernel(struct opencl_device *device, const struct kernel *kernel,
                               const struct binary *binary, struct opencl_routine *routine) {
    const unsigned char *bytes = binary->bytes;
    cl_int code;
    routine->program = clCreateProgramWithBinary(device->context, 1, &device->id, &binary->size,
                                                 &bytes, NULL, &code);
    TRY(opencl_status(code, "clCreateProgramWithBinary"));
    TRY(build(device, routine->program));
    routine->kernel = clCreateKernel(routine->program, "run", &code);
    TRY(opencl_status(code, "clCreateKernel"));

    size_t most = 0;
    TRY(OPENCL_CALL(clGetKernelWorkGroupInfo, routine->kernel, device->id,
                    CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL));
    if (most < (size_t)kernel->group_size)
        return FAIL(GPUC_DEVICE_FAILED, "a kernel needs groups of %d, but the device runs only %zu",
                    kernel->group_size, most);
    return GPUC_OK;
}

#define SET_ARGUMENT(kernel, position, variable)                                                   \
    OPENCL_CALL(clSetKernelArg, kernel, position, sizeof(variable), &(variable))

static gpuc_status enqueue(cl_command_queue queue, cl_kernel kernel, const struct launch *launch) {
    const struct step *step = launch->step;
    cl_ulong first_word = launch->table.offset / sizeof(cl_ulong) + step->first_word;
    TRY(SET_ARGUMENT(kernel, ARGUMENT_TABLE, launch->table.slab));
    TRY(SET_ARGUMENT(kernel, ARGUMENT_FIRST_WORD, first_word));
    TRY(SET_ARGUMENT(kernel, ARGUMENT_ROW_WORDS, launch->row_words));
    TRY(SET_ARGUMENT(kernel, ARGUMENT_JOBS, launch->jobs));
    TRY(SET_ARGUMENT(kernel, ARGUMENT_FIRST_GROUP, (cl_uint){(cl_uint)launch->first_part}));
    for (int i = 0; i < step->buffer_count; i++)
        TRY(SET_ARGUMENT(kernel, ARGUMENT_FIRST_SLAB + i, launch->buffers[step->buffers[i]].slab));

    size_t local[] = {step->kernel.group_size, 1};
    size_t global[] = {launch->part_count * local[0], launch_depth(launch)};
    return OPENCL_CALL(clEnqueueNDRangeKernel, queue, kernel, COUNT_OF(global), NULL, global, local,
                       0, NULL, NULL);
}

gpuc_status opencl_launch_kernel(cl_command_queue queue, const struct launch *launch) {
    struct opencl_routine *routine = launch->routine;
    pthread_mutex_lock(&routine->arguments);
    gpuc_status status = enqueue(queue, routine->kernel, launch);
    pthread_mutex_unlock(&routine->arguments);
    return status;
}
