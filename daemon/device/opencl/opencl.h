/* What the files of the OpenCL back end share. */
#pragma once

#include "base/error.h"
#include "daemon/device/device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>

/* A slab is a cl_mem and a stream an in-order cl_command_queue. */
struct opencl_device {
    struct device base;
    cl_device_id id;
    cl_context context;
    cl_command_queue service; /* for work that belongs to no job */
    const char *build_options;
    /* Oclgrind crashes if two threads are in it at once, so each operation then holds `turn`. */
    bool single_threaded;
    pthread_mutex_t turn;
    /* Which of CLBlast's programs are built, by element type and then by whether batched. */
    atomic_bool product_built[GPUC_DTYPE_COUNT][2];
};

struct opencl_routine {
    /* Of a fused kernel. */
    cl_program program;
    cl_kernel kernel;
    pthread_mutex_t arguments; /* they live in `kernel` from being set until it is enqueued */
    /* Of a matrix product: whether one call does the whole batch. */
    bool batched;
};

DEFINE_AUTO(cl_mem, clReleaseMemObject)
DEFINE_AUTO(cl_program, clReleaseProgram)

/* status.c. Turns a code of OpenCL or CLBlast into a status, and `call` into its message. */
MUST_CHECK gpuc_status opencl_status(cl_int code, const char *call);
#define OPENCL_CALL(function, ...) opencl_status(function(__VA_ARGS__), #function)

/* ops.c. `close` also accepts a device that lacks its queue or context. */
extern const struct device_ops opencl_ops;

/* kernel.c */
MUST_CHECK gpuc_status opencl_compile(struct opencl_device *device, const char *source,
                                      struct binary *binary);
MUST_CHECK gpuc_status opencl_load_kernel(struct opencl_device *device, const struct kernel *kernel,
                                          const struct binary *binary,
                                          struct opencl_routine *routine);
MUST_CHECK gpuc_status opencl_launch_kernel(cl_command_queue queue, const struct launch *launch);

/* matmul.c */
MUST_CHECK gpuc_status opencl_load_matmul(struct opencl_device *device, const struct matmul *matmul,
                                          struct opencl_routine *routine);
MUST_CHECK gpuc_status opencl_launch_matmul(cl_command_queue queue, const struct launch *launch);
/* Drops the programs that CLBlast holds, for every device. */
void opencl_forget_matmuls(void);
