/* The device interface on OpenCL 1.2: memory, streams and routines. */
#include "daemon/device/opencl/opencl.h"

static void close_device(struct device *base) {
    struct opencl_device *device = opencl_of(base);
    /* Left to its destructors, CLBlast would release its programs after the driver has gone. */
    opencl_forget_matmuls();
    if (device->service)
        clReleaseCommandQueue(device->service);
    if (device->context)
        clReleaseContext(device->context);
    free(device);
}

static gpuc_status allocate(struct device *base, size_t size, void **slab) {
    struct opencl_device *device = opencl_of(base);
    cl_int code;
    AUTO(clReleaseMemObject)
    cl_mem buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &code);
    TRY(opencl_status(code, "clCreateBuffer"));
    /* Drivers find room for a buffer when it is first used, which is too late to learn that there
     * is none. A CPU has nothing to find, and its queues would wait for the running kernel. */
    if (base->info.device_class != GPUC_CPU) {
        TRY(OPENCL_CALL(clEnqueueMigrateMemObjects, device->service, 1, &buffer,
                        CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL));
        TRY(OPENCL_CALL(clFinish, device->service));
    }
    *slab = TAKE(buffer);
    return GPUC_OK;
}

static void release(UNUSED struct device *device, void *slab, UNUSED size_t size) {
    clReleaseMemObject(slab);
}

static void unload(UNUSED struct device *device, void *loaded) {
    struct opencl_routine *routine = loaded;
    if (routine->kernel)
        clReleaseKernel(routine->kernel);
    if (routine->program)
        clReleaseProgram(routine->program);
    pthread_mutex_destroy(&routine->arguments);
    free(routine);
}

static gpuc_status load(struct device *base, const struct step *step, const struct binary *binary,
                        void **loaded) {
    struct opencl_device *device = opencl_of(base);
    struct opencl_routine *routine = calloc(1, sizeof *routine);
    if (!routine)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&routine->arguments, NULL);
    gpuc_status status = step->kind == STEP_KERNEL
                             ? opencl_load_kernel(device, &step->kernel, binary, routine)
                             : opencl_load_matmul(device, &step->matmul, routine);
    if (status == GPUC_OK)
        *loaded = routine;
    else
        unload(base, routine);
    return status;
}

static gpuc_status open_stream(struct device *base, void **stream) {
    struct opencl_device *device = opencl_of(base);
    cl_int code;
    *stream = clCreateCommandQueue(device->context, device->id, 0, &code);
    return opencl_status(code, "clCreateCommandQueue");
}

static void close_stream(UNUSED struct device *device, void *stream) {
    clReleaseCommandQueue(stream);
}

static gpuc_status upload(UNUSED struct device *device, void *stream, struct region to,
                          const void *from, size_t size) {
    return OPENCL_CALL(clEnqueueWriteBuffer, stream, to.slab, CL_FALSE, to.offset, size, from, 0,
                       NULL, NULL);
}

static gpuc_status download(UNUSED struct device *device, void *stream, void *to,
                            struct region from, size_t size) {
    return OPENCL_CALL(clEnqueueReadBuffer, stream, from.slab, CL_FALSE, from.offset, size, to, 0,
                       NULL, NULL);
}

static gpuc_status launch_step(UNUSED struct device *device, void *stream,
                               const struct launch *launch) {
    return launch->step->kind == STEP_KERNEL ? opencl_launch_kernel(stream, launch)
                                             : opencl_launch_matmul(stream, launch);
}

static gpuc_status finish(UNUSED struct device *device, void *stream, bool *done) {
    TRY(OPENCL_CALL(clFinish, stream));
    if (done)
        *done = true;
    return GPUC_OK;
}

const struct device_ops opencl_ops = {
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .compile = opencl_compile,
    .load = load,
    .unload = unload,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .upload = upload,
    .download = download,
    .launch = launch_step,
    .finish = finish,
};
