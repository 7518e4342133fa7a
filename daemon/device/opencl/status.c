/* The error codes of OpenCL and of CLBlast, which extends them. */
#include "daemon/device/fatal.h"
#include "daemon/device/opencl/opencl.h"

#include <clblast_c.h>

#define NAMED(code)                                                                                \
    case code:                                                                                     \
        return #code

static const char *code_name(cl_int code) {
    switch (code) {
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_COMPILER_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_BUILD_PROGRAM_FAILURE);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_PLATFORM);
        NAMED(CL_INVALID_DEVICE);
        NAMED(CL_INVALID_CONTEXT);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_BINARY);
        NAMED(CL_INVALID_BUILD_OPTIONS);
        NAMED(CL_INVALID_PROGRAM);
        NAMED(CL_INVALID_PROGRAM_EXECUTABLE);
        NAMED(CL_INVALID_KERNEL_NAME);
        NAMED(CL_INVALID_KERNEL);
        NAMED(CL_INVALID_ARG_INDEX);
        NAMED(CL_INVALID_ARG_VALUE);
        NAMED(CL_INVALID_ARG_SIZE);
        NAMED(CL_INVALID_KERNEL_ARGS);
        NAMED(CL_INVALID_WORK_GROUP_SIZE);
        NAMED(CL_INVALID_WORK_ITEM_SIZE);
        NAMED(CL_INVALID_OPERATION);
        NAMED(CL_INVALID_BUFFER_SIZE);
        NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
        NAMED(CLBlastInvalidDimension);
        NAMED(CLBlastInvalidLeadDimA);
        NAMED(CLBlastInvalidLeadDimB);
        NAMED(CLBlastInsufficientMemoryA);
        NAMED(CLBlastInsufficientMemoryB);
        NAMED(CLBlastInsufficientMemoryC);
        NAMED(CLBlastInvalidLocalMemUsage);
        NAMED(CLBlastNoDoublePrecision);
        NAMED(CLBlastDatabaseError);
    default:
        return "an error";
    }
}

gpuc_status opencl_status(cl_int code, const char *call) {
    if (code == CL_SUCCESS)
        return GPUC_OK;
    /* Not CL_OUT_OF_RESOURCES, which is also how NVIDIA reports a kernel that faulted. */
    bool full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                code == CL_INVALID_BUFFER_SIZE;
    error_set("%s gave %s (%d)", call, code_name(code), code);
    /* The daemon's contexts and queues become invalid only when a driver has given them up. */
    if (code == CL_DEVICE_NOT_AVAILABLE || code == CL_INVALID_CONTEXT ||
        code == CL_INVALID_COMMAND_QUEUE)
        return fatal_error_report();
    return full ? GPUC_OUT_OF_MEMORY : GPUC_DEVICE_FAILED;
}
