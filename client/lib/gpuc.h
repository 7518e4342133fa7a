/* libgpuc: build array graphs and have gpucd run them.
 *
 *     gpuc_client *client;
 *     gpuc_buffer *result;
 *     if (gpuc_connect(NULL, &client) != GPUC_OK)
 *         return fprintf(stderr, "%s\n", gpuc_error());
 *     gpuc_graph *g = gpuc_graph_new(client);
 *     gpuc_node x = gpuc_array(g, GPUC_FLOAT32, GPUC_SHAPE(2, 3), values);
 *     gpuc_node y = gpuc_tanh(g, gpuc_multiply(g, gpuc_float(g, 2.5), x));
 *     if (gpuc_read(g, y, NULL, &result) != GPUC_OK)
 *         return fprintf(stderr, "%s\n", gpuc_error());
 *
 * Errors. A call that fails returns a status and leaves a message for gpuc_error(). A builder that
 * fails returns an invalid node; the graph remembers its first error, and submitting reports it.
 * The library never prints, exits or installs a signal handler.
 *
 * Threads. A client, its tensors and its buffers may be used from any number of threads at once. A
 * graph or a future belongs to one thread at a time. After fork, the child's calls on inherited
 * objects fail with GPUC_UNAVAILABLE; it may free them and connect for itself.
 *
 * Lifetimes. Objects may be freed in any order, each keeps alive what it needs, and every _free
 * accepts NULL. The session ends when the last object of its client is freed.
 */
#ifndef GPUC_H
#define GPUC_H

#include "gpuc_types.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct gpuc_client gpuc_client; /* a session with the daemon */
typedef struct gpuc_tensor gpuc_tensor; /* an immutable array that the daemon holds */
typedef struct gpuc_buffer gpuc_buffer; /* an array in this process's memory */
typedef struct gpuc_graph gpuc_graph;   /* a computation being described */
typedef struct gpuc_future gpuc_future; /* a submitted job */

/* A value in one graph. Zero is invalid. */
typedef struct gpuc_node {
    uint32_t id;
} gpuc_node;

/* The axes that a function acts on. Negative ones count from the end. */
typedef struct gpuc_axes {
    int count; /* -1 for all */
    int64_t axes[GPUC_MAX_RANK];
} gpuc_axes;

#define GPUC_COUNT_(...) ((int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#define GPUC_SHAPE(...) ((gpuc_shape){GPUC_COUNT_(__VA_ARGS__), {__VA_ARGS__}})
#define GPUC_NO_AXES ((gpuc_shape){0, {0}})
#define GPUC_AXES(...) ((gpuc_axes){GPUC_COUNT_(__VA_ARGS__), {__VA_ARGS__}})
#define GPUC_ALL_AXES ((gpuc_axes){-1, {0}})

/* Why this thread's last failed call failed. */
const char *gpuc_error(void);

/* ---- Types ---- */

const char *gpuc_dtype_name(gpuc_dtype dtype); /* "float32"; NULL if there is no such type */
size_t gpuc_dtype_size(gpuc_dtype dtype);
int64_t gpuc_shape_size(const gpuc_shape *shape); /* -1 if no array can have the shape */
/* The bytes of an array. Fails for a type that no array can have, such as one that overflows. */
gpuc_status gpuc_type_bytes(const gpuc_type *type, size_t *bytes);

/* ---- Sessions ---- */

typedef struct gpuc_device {
    const char *name; /* "host", "opencl:0", "cuda:0" */
    const char *description;
    gpuc_device_class device_class;
    uint64_t memory; /* bytes that the daemon may use */
    int streams;
} gpuc_device;

/* With a NULL endpoint: $GPUC_ENDPOINT, else the system service, else the user's own daemon, which
 * is started if need be unless $GPUC_AUTOSTART is 0. */
gpuc_status gpuc_connect(const char *endpoint, gpuc_client **client);
void gpuc_client_free(gpuc_client *client);

/* Valid as long as the client. */
const gpuc_device *gpuc_devices(const gpuc_client *client, size_t *count);
/* The daemon's counters, as a JSON object to free(). */
gpuc_status gpuc_daemon_status(gpuc_client *client, char **json);

/* How a job runs. Zero, or a NULL pointer, gives the defaults. */
typedef struct gpuc_policy {
    const char *device; /* NULL for $GPUC_DEVICE or, without that, the daemon's choice */
} gpuc_policy;

/* ---- Buffers ---- */

/* An uninitialised array to fill and pass to gpuc_from_buffer. A large one is shared memory. */
gpuc_status gpuc_buffer_new(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape,
                            gpuc_buffer **buffer);
void *gpuc_buffer_data(const gpuc_buffer *buffer);
size_t gpuc_buffer_bytes(const gpuc_buffer *buffer);
const gpuc_type *gpuc_buffer_type(const gpuc_buffer *buffer);
/* Whether the buffer is memory leased from the daemon. */
bool gpuc_buffer_is_shared(const gpuc_buffer *buffer);
void gpuc_buffer_free(gpuc_buffer *buffer);

/* ---- Tensors ---- */

/* Copies `data` to a device and waits until it is there. */
gpuc_status gpuc_upload(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape, const void *data,
                        const gpuc_policy *policy, gpuc_tensor **tensor);
gpuc_status gpuc_download(gpuc_tensor *tensor, gpuc_buffer **buffer);
const gpuc_type *gpuc_tensor_type(const gpuc_tensor *tensor);
void gpuc_tensor_free(gpuc_tensor *tensor);

/* ---- Graphs ---- */

/* NULL if out of memory, which every function that takes a graph accepts and reports. */
gpuc_graph *gpuc_graph_new(gpuc_client *client);
void gpuc_graph_free(gpuc_graph *g);
/* The graph's first error, with its message in gpuc_error(). */
gpuc_status gpuc_graph_status(const gpuc_graph *g);
gpuc_status gpuc_node_type(const gpuc_graph *g, gpuc_node x, gpuc_type *type);

/* Copies `data` before it returns. */
gpuc_node gpuc_array(gpuc_graph *g, gpuc_dtype dtype, gpuc_shape shape, const void *data);
/* Does not copy: leave the buffer unchanged from submitting a job until the job has finished. */
gpuc_node gpuc_from_buffer(gpuc_graph *g, gpuc_buffer *buffer);
/* The job that makes the tensor may still be pending. */
gpuc_node gpuc_from_tensor(gpuc_graph *g, gpuc_tensor *tensor);

/* Numbers. Like Python's in NumPy, they take the type of the array they meet if it is of their
 * kind. Their values are passed at run time, so a new value compiles nothing. */
gpuc_node gpuc_bool(gpuc_graph *g, bool value);
gpuc_node gpuc_int(gpuc_graph *g, int64_t value);
gpuc_node gpuc_float(gpuc_graph *g, double value);
gpuc_node gpuc_complex(gpuc_graph *g, double real, double imag);

/* `value` converted and broadcast. */
gpuc_node gpuc_full(gpuc_graph *g, gpuc_shape shape, gpuc_node value, gpuc_dtype dtype);
/* 0, 1, ... length - 1, as int64. */
gpuc_node gpuc_iota(gpuc_graph *g, int64_t length);
/* From `start` up to but not including `stop`, as int64 and as float64. */
gpuc_node gpuc_arange(gpuc_graph *g, int64_t start, int64_t stop, int64_t step);
gpuc_node gpuc_arange_float(gpuc_graph *g, double start, double stop, double step);
/* Evenly spaced float64 points, of which `stop` is the last if `endpoint`. */
gpuc_node gpuc_linspace(gpuc_graph *g, double start, double stop, int64_t count, bool endpoint);
/* Ones on a diagonal: 0 is the main one, and 1 the one above it. */
gpuc_node gpuc_eye(gpuc_graph *g, int64_t rows, int64_t columns, int64_t diagonal,
                   gpuc_dtype dtype);

/* One function for each elementwise row of gpuc_ops.def:
 *     gpuc_exp(g, a)    gpuc_add(g, a, b)    gpuc_where(g, a, b, c)
 * and for each reduction:
 *     gpuc_sum(g, x, GPUC_AXES(0, -1), keepdims) */
#define GPUC_OPERANDS_1 gpuc_node a
#define GPUC_OPERANDS_2 gpuc_node a, gpuc_node b
#define GPUC_OPERANDS_3 gpuc_node a, gpuc_node b, gpuc_node c
#define GPUC_ELEMENTWISE(number, name, arity, ...)                                                 \
    gpuc_node gpuc_##name(gpuc_graph *g, GPUC_OPERANDS_##arity);
#define GPUC_REDUCTION(number, name, ...)                                                          \
    gpuc_node gpuc_##name(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
#include "gpuc_ops.def"

/* Floats become integers by truncation, saturating, with NaN as 0. Integers wrap. */
gpuc_node gpuc_astype(gpuc_graph *g, gpuc_node x, gpuc_dtype dtype);
gpuc_node gpuc_clip(gpuc_graph *g, gpuc_node x, gpuc_node low, gpuc_node high);
gpuc_node gpuc_matmul(gpuc_graph *g, gpuc_node a, gpuc_node b);

gpuc_node gpuc_mean(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);
/* Divides by the count less `correction`. */
gpuc_node gpuc_var(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_std(gpuc_graph *g, gpuc_node x, gpuc_axes axes, double correction, bool keepdims);
gpuc_node gpuc_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_log_softmax(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_logsumexp(gpuc_graph *g, gpuc_node x, gpuc_axes axes, bool keepdims);

/* ---- Views: index arithmetic in the kernel that reads them, not copies ---- */

/* One length may be -1. */
gpuc_node gpuc_reshape(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
gpuc_node gpuc_broadcast_to(gpuc_graph *g, gpuc_node x, gpuc_shape shape);
/* GPUC_ALL_AXES reverses their order. */
gpuc_node gpuc_permute_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_swapaxes(gpuc_graph *g, gpuc_node x, int64_t first, int64_t second);
gpuc_node gpuc_matrix_transpose(gpuc_graph *g, gpuc_node x);
gpuc_node gpuc_flip(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
gpuc_node gpuc_expand_dims(gpuc_graph *g, gpuc_node x, gpuc_axes axes);
/* GPUC_ALL_AXES drops every axis of length 1. */
gpuc_node gpuc_squeeze(gpuc_graph *g, gpuc_node x, gpuc_axes axes);

/* One item between the brackets of a Python subscript. */
typedef struct gpuc_subscript {
    enum { GPUC_AT, GPUC_RANGE, GPUC_NEW_AXIS, GPUC_ELLIPSIS } kind;
    int64_t start;      /* GPUC_AT: the position */
    int64_t stop, step; /* in a range, any of the three may be GPUC_NONE */
} gpuc_subscript;

gpuc_node gpuc_index(gpuc_graph *g, gpuc_node x, const gpuc_subscript *items, size_t count);

/* ---- Calling by name, for interpreters and language bindings ---- */

typedef struct gpuc_value {
    enum {
        GPUC_VALUE_NONE,
        GPUC_VALUE_BOOL,
        GPUC_VALUE_INT,
        GPUC_VALUE_FLOAT,
        GPUC_VALUE_DTYPE,
        GPUC_VALUE_NODE,
        GPUC_VALUE_TUPLE,
    } kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        gpuc_dtype dtype;
        gpuc_node node;
        struct {
            const struct gpuc_value *items;
            size_t count;
        } tuple;
    };
} gpuc_value;

typedef struct gpuc_argument {
    const char *keyword; /* NULL if positional */
    gpuc_value value;
} gpuc_argument;

typedef struct gpuc_function {
    const char *name;
    const char *signature; /* "x, axis=None, keepdims=False" */
    const char *summary;
} gpuc_function;

/* The functions that gpuc_call knows, in alphabetical order; NULL past the last. */
const gpuc_function *gpuc_function_at(size_t position);
/* Binds the arguments as Python would. A number may stand for an array. */
gpuc_node gpuc_call(gpuc_graph *g, const char *name, const gpuc_argument *arguments, size_t count);

/* ---- Running ---- */

enum {
    GPUC_READ = 1, /* bring the value to this process */
    GPUC_KEEP = 2, /* leave it on the device */
};

typedef struct gpuc_output {
    gpuc_node node;
    unsigned flags;
} gpuc_output;

typedef struct gpuc_job_info {
    const char *device; /* valid as long as the client */
    int stream;
    uint64_t sequence;  /* how many jobs the device started before this one */
    uint64_t queued_ns; /* in the daemon, from arrival to launch */
    uint64_t ran_ns;    /* from launch to completion */
} gpuc_job_info;

/* Run one node and wait. Only the nodes that it depends on are sent. */
gpuc_status gpuc_read(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_buffer **buffer);
gpuc_status gpuc_eval(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_tensor **tensor);

/* Sends one job and returns. It waits only when 1,024 of the client's jobs are unfinished. The
 * graph may be extended, submitted again or freed at once. */
gpuc_status gpuc_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                        const gpuc_policy *policy, gpuc_future **future);
/* What gpuc_submit would run, as a JSON object to free(): placement, buffers, kernels, source. */
gpuc_status gpuc_explain(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         const gpuc_policy *policy, char **json);

/* Whether gpuc_wait would return at once. */
bool gpuc_ready(gpuc_future *future);
/* Returns the job's status. */
gpuc_status gpuc_wait(gpuc_future *future);
/* A new reference to a GPUC_KEEP output. Does not wait. */
gpuc_status gpuc_future_tensor(gpuc_future *future, size_t output, gpuc_tensor **tensor);
/* Waits, then gives a new reference to a GPUC_READ output. */
gpuc_status gpuc_future_buffer(gpuc_future *future, size_t output, gpuc_buffer **buffer);
/* Waits, then says where and when the job ran. */
gpuc_status gpuc_future_info(gpuc_future *future, gpuc_job_info *info);
/* Does not wait, and does not stop the job. */
void gpuc_future_free(gpuc_future *future);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
