/* The values that clients and the daemon agree on. Part of the public interface: include gpuc.h.
 * The numbers of the enumerations travel on the wire and never change. */
#ifndef GPUC_TYPES_H
#define GPUC_TYPES_H

#include <stdint.h>

#define GPUC_VERSION "0.1.0"
#define GPUC_MAX_RANK 16

typedef enum gpuc_status {
    GPUC_OK = 0,
    GPUC_INVALID = 1,       /* a bad value, shape, handle or message */
    GPUC_BAD_TYPE = 2,      /* the operation is not defined for the element type */
    GPUC_BAD_INDEX = 3,     /* an index or axis is out of range */
    GPUC_OUT_OF_MEMORY = 4, /* on the device or the host */
    GPUC_OVER_LIMIT = 5,    /* more than one session or message may hold */
    GPUC_UNAVAILABLE = 6,   /* no daemon answers, or it went away */
    GPUC_DEVICE_FAILED = 7, /* a driver, compiler or library reported an error */
    GPUC_CANCELLED = 8,
    GPUC_TIMED_OUT = 9,
    GPUC_BUSY = 10,           /* a call that never waits would have had to */
    GPUC_NOT_FOUND = 11,      /* no such name is published, or shared with this user */
    GPUC_DENIED = 12,         /* the name is another user's to change */
    GPUC_STORAGE_FAILED = 13, /* a name's file cannot be written or read, or is damaged */
    GPUC_LOST = 14,           /* a tensor or a portal went with an earlier session */
} gpuc_status;

typedef enum gpuc_dtype {
    GPUC_BOOL = 0, /* one byte, 0 or 1 */
    GPUC_INT8 = 1,
    GPUC_UINT8 = 2,
    GPUC_INT16 = 3,
    GPUC_UINT16 = 4,
    GPUC_INT32 = 5,
    GPUC_UINT32 = 6,
    GPUC_INT64 = 7,
    GPUC_UINT64 = 8,
    GPUC_FLOAT16 = 9,
    GPUC_BFLOAT16 = 10,
    GPUC_FLOAT32 = 11,
    GPUC_FLOAT64 = 12,
    GPUC_COMPLEX64 = 13,
    GPUC_COMPLEX128 = 14,
} gpuc_dtype;

#define GPUC_DTYPE_COUNT 15

/* Elements are in row-major order. */
typedef struct gpuc_shape {
    int rank;
    int64_t dims[GPUC_MAX_RANK];
} gpuc_shape;

typedef struct gpuc_type {
    gpuc_dtype dtype;
    gpuc_shape shape;
} gpuc_type;

typedef enum gpuc_device_class {
    GPUC_CPU = 0,
    GPUC_GPU = 1,
    GPUC_ACCELERATOR = 2,
} gpuc_device_class;

/* An omitted bound of a slice. */
#define GPUC_NONE INT64_MIN

#endif
