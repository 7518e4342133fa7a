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
typedef struct gpuc_stream gpuc_stream; /* an ordered queue of jobs */
typedef struct gpuc_pool gpuc_pool;     /* device memory with a cap */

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

/* ---- Policies ---- */

typedef enum gpuc_priority {
    GPUC_PRIORITY_LOW = -1,
    GPUC_PRIORITY_NORMAL = 0,
    GPUC_PRIORITY_HIGH = 1,
} gpuc_priority;

/* Where and how a job runs. Zero gives the defaults; a NULL pointer gives the graph's policy. */
typedef struct gpuc_policy {
    const char *device;     /* NULL for $GPUC_DEVICE or, without that, the daemon's choice */
    gpuc_stream *stream;    /* NULL for the device's streams in turn */
    gpuc_pool *pool;        /* NULL for no cap but the device's */
    gpuc_priority priority; /* among queued jobs, the higher start first */
    uint64_t timeout_ns;    /* if not 0, a job that has not started by then is GPUC_TIMED_OUT */
    bool forbid_fallback;   /* fail, rather than run on the host, if the device lacks something */
    gpuc_future *const *after; /* jobs that must end first, well or not */
    size_t after_count;
} gpuc_policy;

/* The jobs of a stream run one at a time, in the order of their submission. */
gpuc_status gpuc_stream_new(gpuc_client *client, gpuc_stream **stream);
void gpuc_stream_free(gpuc_stream *stream);

/* The results and scratch of a pool's jobs never take more than `capacity` bytes together. */
gpuc_status gpuc_pool_new(gpuc_client *client, uint64_t capacity, gpuc_pool **pool);
void gpuc_pool_free(gpuc_pool *pool);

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
/* For jobs that are given no policy, such as those that builders run to learn a size. Copies the
 * policy, which cannot have `after`. NULL restores the defaults. */
gpuc_status gpuc_graph_set_policy(gpuc_graph *g, const gpuc_policy *policy);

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

#include "gpuc_array.h"
#include "gpuc_call.h"
#include "gpuc_math.h"

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
