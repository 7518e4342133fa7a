/* The device interface on OpenCL 1.2: memory, streams and routines. */
#include "daemon/device/fatal.h"
#include "daemon/device/opencl/opencl.h"

static struct opencl_device *enter(struct device *base) {
    struct opencl_device *device = CONTAINER_OF(base, struct opencl_device, base);
    if (device->single_threaded)
        pthread_mutex_lock(&device->turn);
    return device;
}

static void leave(struct opencl_device *device) {
    if (device->single_threaded)
        pthread_mutex_unlock(&device->turn);
}
DEFINE_AUTO(struct opencl_device *, leave)

/* Declares `device`, whose driver this thread may call until the end of the scope. */
#define ENTER(base) AUTO(leave) UNUSED struct opencl_device *device = enter(base)

static void close_device(struct device *base) {
    struct opencl_device *device = CONTAINER_OF(base, struct opencl_device, base);
    /* Left to its destructors, CLBlast would release its programs after the driver has gone. */
    opencl_forget_matmuls();
    if (device->service)
        clReleaseCommandQueue(device->service);
    if (device->context)
        clReleaseContext(device->context);
    pthread_mutex_destroy(&device->turn);
    free(device);
}

static gpuc_status allocate(struct device *base, size_t size, void **slab) {
    ENTER(base);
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

static void release(struct device *base, void *slab, UNUSED size_t size) {
    ENTER(base);
    clReleaseMemObject(slab);
}

static gpuc_status wrap(struct device *base, void *host, size_t size, void **slab) {
    ENTER(base);
    cl_int code;
    *slab =
        clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, host, &code);
    return opencl_status(code, "clCreateBuffer");
}

static void unwrap(struct device *base, void *slab) {
    release(base, slab, 0);
}

static gpuc_status compile(struct device *base, const char *source, struct binary *binary) {
    ENTER(base);
    return opencl_compile(device, source, binary);
}

static void routine_free(struct opencl_routine *routine) {
    if (routine->kernel)
        clReleaseKernel(routine->kernel);
    if (routine->program)
        clReleaseProgram(routine->program);
    pthread_mutex_destroy(&routine->arguments);
    free(routine);
}

static gpuc_status load(struct device *base, const struct step *step, const struct binary *binary,
                        void **loaded) {
    ENTER(base);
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
        routine_free(routine);
    return status;
}

static void unload(struct device *base, void *routine) {
    ENTER(base);
    routine_free(routine);
}

static gpuc_status open_stream(struct device *base, UNUSED bool urgent, void **stream) {
    ENTER(base);
    cl_int code;
    *stream = clCreateCommandQueue(device->context, device->id, 0, &code);
    return opencl_status(code, "clCreateCommandQueue");
}

static void close_stream(struct device *base, void *stream) {
    ENTER(base);
    clReleaseCommandQueue(stream);
}

static gpuc_status upload(struct device *base, void *stream, struct region to, const void *from,
                          size_t size) {
    ENTER(base);
    return OPENCL_CALL(clEnqueueWriteBuffer, stream, to.slab, CL_FALSE, to.offset, size, from, 0,
                       NULL, NULL);
}

static gpuc_status download(struct device *base, void *stream, void *to, struct region from,
                            size_t size) {
    ENTER(base);
    return OPENCL_CALL(clEnqueueReadBuffer, stream, from.slab, CL_FALSE, from.offset, size, to, 0,
                       NULL, NULL);
}

static gpuc_status launch_step(struct device *base, void *stream, const struct launch *launch) {
    ENTER(base);
    return launch->step->kind == STEP_KERNEL ? opencl_launch_kernel(stream, launch)
                                             : opencl_launch_matmul(stream, launch);
}

/* A command that was accepted and then failed leaves the whole context in a state that OpenCL does
 * not define. Only a lack of memory is known to spare it. */
static gpuc_status finish(struct device *base, void *stream, bool *done) {
    ENTER(base);
    gpuc_status status = OPENCL_CALL(clFinish, stream);
    TRY(status == GPUC_DEVICE_FAILED ? fatal_error_report() : status);
    if (done)
        *done = true;
    return GPUC_OK;
}

const struct device_ops opencl_ops = {
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .wrap = wrap,
    .unwrap = unwrap,
    .compile = compile,
    .load = load,
    .unload = unload,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .upload = upload,
    .download = download,
    .launch = launch_step,
    .finish = finish,
};
