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
 * Threads. A graph or a future belongs to one thread at a time. Every other object may be used from
 * any number of threads at once.
 *
 * Fork. A child can use all that it inherited, whatever its parent does next, except to wait for a
 * future. Its first call that needs the daemon opens its own session. See docs/processes.md.
 *
 * A daemon that dies. Pending jobs fail with GPUC_UNAVAILABLE, and are never sent again. The next
 * call that needs a daemon reconnects. Tensors and portals are then GPUC_LOST; all else goes on.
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

typedef struct gpuc_client gpuc_client;   /* a session with the daemon */
typedef struct gpuc_tensor gpuc_tensor;   /* an immutable array that the daemon holds */
typedef struct gpuc_buffer gpuc_buffer;   /* an array in this process's memory */
typedef struct gpuc_graph gpuc_graph;     /* a computation being described */
typedef struct gpuc_future gpuc_future;   /* a submitted job, with its callbacks */
typedef struct gpuc_program gpuc_program; /* a graph prepared to be run many times */
typedef struct gpuc_stream gpuc_stream;   /* an ordered queue of jobs */
typedef struct gpuc_pool gpuc_pool;       /* device memory with a cap */
typedef struct gpuc_portal gpuc_portal;   /* device memory that this process can map */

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
/* Sets that message and returns `status`, for a callback or a host function to fail with. */
gpuc_status gpuc_fail(gpuc_status status, const char *message);

/* While one is set, this thread calls it every 20 ms as it waits to connect, to change a name,
 * for a size that depends on data, or as it moves chunks to or from a remote daemon. If it returns
 * true, the call fails with GPUC_CANCELLED; the name may still change. NULL removes it. For a job's
 * results there is gpuc_ready_within. */
typedef bool gpuc_interrupter(void);
void gpuc_set_interrupter(gpuc_interrupter *interrupter);

/* ---- Types ---- */

const char *gpuc_dtype_name(gpuc_dtype dtype); /* "float32"; NULL if there is no such type */
size_t gpuc_dtype_size(gpuc_dtype dtype);
int64_t gpuc_shape_size(const gpuc_shape *shape); /* -1 if no array can have the shape */
/* The bytes of an array. Fails for a type that no array can have, such as one that overflows. */
gpuc_status gpuc_type_bytes(const gpuc_type *type, size_t *bytes);

/* ---- Sessions ---- */

#define GPUC_UUID_SIZE 16
#define GPUC_KEY_TEXT_SIZE 65

typedef struct gpuc_device {
    const char *name; /* "host", "opencl:0", "cuda:0" */
    const char *description;
    gpuc_device_class device_class;
    uint64_t memory; /* bytes that the daemon may use */
    int streams;
    const uint8_t *uuid; /* the driver's, of GPUC_UUID_SIZE bytes, if it has portals; else NULL */
} gpuc_device;

/* With a NULL endpoint: $GPUC_ENDPOINT, else the system service, else the user's own daemon, which
 * is started if need be unless $GPUC_AUTOSTART is 0. A remote one is tcp://KEY@HOST:PORT, with its
 * public key, and is shown the key in $GPUC_KEY_FILE, or else in ~/.config/gpuc/key. */
gpuc_status gpuc_connect(const char *endpoint, gpuc_client **client);
/* Makes a key file unless it exists, and gives its public key. A NULL path is gpuc_connect's. */
gpuc_status gpuc_keygen(const char *path, char public_key[GPUC_KEY_TEXT_SIZE]);
void gpuc_client_free(gpuc_client *client);
/* How many of the client's sessions have ended, each with the loss of its tensors. Never waits. */
uint64_t gpuc_session_number(gpuc_client *client);
/* Opens a new session if the last has ended, as any call that needs the daemon would. */
gpuc_status gpuc_reconnect(gpuc_client *client);

/* Valid as long as the client. */
const gpuc_device *gpuc_devices(const gpuc_client *client, size_t *count);
/* Why the daemon cannot use the machine's other devices, or NULL. Valid as long as the client. */
const char *gpuc_unusable_devices(const gpuc_client *client);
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
    gpuc_priority priority; /* among one user's jobs, the higher go first */
    uint64_t timeout_ns;    /* if not 0, a job that has not finished by then is GPUC_TIMED_OUT */
    bool forbid_fallback;   /* fail, rather than run on the host, if the device lacks something */
    gpuc_future *const *after; /* jobs that must end first, well or not */
    size_t after_count;
} gpuc_policy;

/* The jobs of a stream run one at a time, in the order of their submission. */
gpuc_status gpuc_stream_new(gpuc_client *client, gpuc_stream **stream);
/* Waits for the jobs submitted to it so far to end, well or not, and for no others. */
gpuc_status gpuc_stream_wait(gpuc_stream *stream);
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
/* Promises never to write to it again, which lets it become a tensor without a copy. */
void gpuc_buffer_seal(gpuc_buffer *buffer);
void gpuc_buffer_free(gpuc_buffer *buffer);

/* ---- Tensors ---- */

/* Copies `data` to a device and waits until it is there. */
gpuc_status gpuc_upload(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape, const void *data,
                        const gpuc_policy *policy, gpuc_tensor **tensor);
gpuc_status gpuc_download(gpuc_tensor *tensor, gpuc_buffer **buffer);
/* Into the caller's own memory, which costs one more copy. `bytes` must be the tensor's size. */
gpuc_status gpuc_download_to(gpuc_tensor *tensor, void *data, size_t bytes);
const gpuc_type *gpuc_tensor_type(const gpuc_tensor *tensor);
/* Whether its session is known to have ended. Asks nobody. */
bool gpuc_tensor_is_lost(const gpuc_tensor *tensor);
/* Another reference to the same tensor, which is freed like the first. */
gpuc_tensor *gpuc_tensor_ref(gpuc_tensor *tensor);
void gpuc_tensor_free(gpuc_tensor *tensor);

/* ---- Graphs ---- */

/* NULL if out of memory, which every function that takes a graph accepts and reports. */
gpuc_graph *gpuc_graph_new(gpuc_client *client);
void gpuc_graph_free(gpuc_graph *g);
/* The graph's first error, with its message in gpuc_error(). */
gpuc_status gpuc_graph_status(const gpuc_graph *g);
/* Whether that error is a builder's need for the elements of a parameter, to learn a size. */
bool gpuc_graph_lacked_data(const gpuc_graph *g);
/* See gpuc_node_outline if the graph reads names and will be prepared. */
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

/* Makes each node run at most once. When a job first needs one of them, they all run together as a
 * job of their own, and whatever uses them from then on gets their values or that job's error. */
gpuc_status gpuc_once(gpuc_graph *g, const gpuc_node *nodes, size_t count);

/* ---- Running ---- */

enum {
    GPUC_READ = 1,  /* bring the value to this process */
    GPUC_KEEP = 2,  /* leave it on the device */
    GPUC_PEEK = 4,  /* GPUC_READ, promising not to write to the buffer, which can save a copy */
    GPUC_REUSE = 8, /* GPUC_KEEP, and the graph's later jobs read it instead of computing it */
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

/* Sends one job and returns. It waits only when 1,024 of the client's jobs are unfinished, or for
 * the callbacks of a future in `after`. The graph may be extended, submitted again or freed at
 * once. */
gpuc_status gpuc_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                        const gpuc_policy *policy, gpuc_future **future);
/* Fails with GPUC_BUSY where gpuc_submit would wait. */
gpuc_status gpuc_try_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                            const gpuc_policy *policy, gpuc_future **future);
/* What gpuc_submit would run, as a JSON object to free(): placement, buffers, kernels, source. */
gpuc_status gpuc_explain(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         const gpuc_policy *policy, char **json);

/* ---- Futures ---- */

/* Whether gpuc_wait would return at once. */
bool gpuc_ready(gpuc_future *future);
/* Waits up to `timeout_ns` for that. */
bool gpuc_ready_within(gpuc_future *future, uint64_t timeout_ns);
/* Returns the job's status. */
gpuc_status gpuc_wait(gpuc_future *future);
/* A new reference to a GPUC_KEEP output. Does not wait, unless for callbacks still to run, or
 * for a prepared program's output whose shape follows the rows of a name. */
gpuc_status gpuc_future_tensor(gpuc_future *future, size_t output, gpuc_tensor **tensor);
/* Waits, then gives a new reference to a GPUC_READ output. */
gpuc_status gpuc_future_buffer(gpuc_future *future, size_t output, gpuc_buffer **buffer);
/* Waits, then says where and when the job ran. */
gpuc_status gpuc_future_info(gpuc_future *future, gpuc_job_info *info);
/* The job fails with GPUC_CANCELLED, unless it is in its last slice or in a batch that others want;
 * so does any that a callback adds. Does not wait. Any thread may call it. */
void gpuc_cancel(gpuc_future *future);
/* Does not wait, and does not stop the job. Callbacks still to run are left to gpuc_dispatch. */
void gpuc_future_free(gpuc_future *future);

/* ---- Callbacks and event loops ---- */

/* Called once when the job has ended, well or not. It may ask `done` for its results, but waiting
 * for any other job fails. To go on, it submits a job and stores the future in `next`, which `done`
 * takes over; the policy `same` puts that job on the same device and stream. If it returns a
 * failure, that becomes the future's. */
typedef gpuc_status gpuc_callback(gpuc_future *done, const gpuc_policy *same, void *context,
                                  gpuc_future **next);

/* Adds a callback after any others. The future is then ready only when they, and the jobs they add,
 * have ended. Callbacks run inside gpuc_dispatch and the calls that wait for or test the future. */
gpuc_status gpuc_then(gpuc_future *future, gpuc_callback *callback, void *context);
/* Waits, then makes a new reference to `buffer`, of any type, the value of a GPUC_READ output. */
gpuc_status gpuc_future_replace(gpuc_future *future, size_t output, gpuc_buffer *buffer);

/* A descriptor, which the client owns, that is readable when gpuc_dispatch should be called. */
gpuc_status gpuc_descriptor(gpuc_client *client, int *fd);
/* Takes in what the daemon has sent and runs the callbacks that are due, without waiting. Futures
 * may then be ready, and there may be room to submit. Fails from the end of a session until a call
 * has reconnected; the descriptor stays the same. */
gpuc_status gpuc_dispatch(gpuc_client *client);

/* ---- Prepared programs ---- */

/* An array that is given at each run. */
gpuc_node gpuc_parameter(gpuc_graph *g, gpuc_dtype dtype, gpuc_shape shape);
/* A number that is given at each run, as a GPUC_BOOL, GPUC_INT64, GPUC_FLOAT64 or GPUC_COMPLEX128.
 * Like other numbers, it takes the type of the array it meets. */
gpuc_node gpuc_number_parameter(gpuc_graph *g, gpuc_dtype dtype);

/* The value of a parameter: set one member. A number is always given as `data`. */
typedef struct gpuc_input {
    gpuc_tensor *tensor; /* may still be pending */
    gpuc_buffer *buffer; /* as for gpuc_from_buffer */
    const void *data;    /* elements of the parameter's type, copied before the call returns */
} gpuc_input;

/* The program keeps the graph's other inputs and its policy, so the graph may be freed. */
gpuc_status gpuc_prepare(gpuc_graph *g, const gpuc_node *parameters, size_t parameter_count,
                         const gpuc_output *outputs, size_t output_count, gpuc_program **program);
/* Like gpuc_submit and gpuc_try_submit, with an input for each parameter. */
gpuc_status gpuc_run(gpuc_program *program, const gpuc_input *inputs, size_t count,
                     const gpuc_policy *policy, gpuc_future **future);
gpuc_status gpuc_try_run(gpuc_program *program, const gpuc_input *inputs, size_t count,
                         const gpuc_policy *policy, gpuc_future **future);
void gpuc_program_free(gpuc_program *program);

/* ---- Host functions on device data ---- */

typedef enum gpuc_access {
    GPUC_MAP_READ,   /* the function must not write to the array */
    GPUC_MAP_UPDATE, /* `tensor` is freed, and replaced by the array as the function leaves it */
    GPUC_MAP_CREATE, /* the function fills an array of `type`, which becomes `tensor` */
} gpuc_access;

typedef struct gpuc_mapping {
    gpuc_access access;
    gpuc_tensor *tensor;
    gpuc_type type; /* only for GPUC_MAP_CREATE */
} gpuc_mapping;

/* Borrows one array for each mapping. */
typedef gpuc_status gpuc_host_function(gpuc_buffer *const *arrays, size_t count, void *context);

/* Waits for the tensors, calls `function` in this thread, and waits for the new tensors. Where the
 * device's memory is the host's, large arrays are not copied. Other users of an updated tensor keep
 * its old value. After a failure, an updated `tensor` is unchanged if the function was not called,
 * and NULL if it was. */
gpuc_status gpuc_host_map(gpuc_client *client, gpuc_mapping *mappings, size_t count,
                          gpuc_host_function *function, void *context, const gpuc_policy *policy);

/* ---- Handing an array to another library, on the device ---- */

/* At least `bytes` of zeros on a device that has a `uuid`. Give the descriptor to CUDA's
 * cuMemImportFromShareableHandle, and close it. Making and freeing portals holds up the device, so
 * use each many times. A forked child can only free one. */
gpuc_status gpuc_portal_new(gpuc_client *client, const char *device, size_t bytes,
                            gpuc_portal **portal, int *fd);
size_t gpuc_portal_bytes(const gpuc_portal *portal);
/* Unmap it first: from now on the daemon takes the memory to be free. */
void gpuc_portal_free(gpuc_portal *portal);

/* Both submit a copy on the portal's device, whatever the policy names. Leave the portal alone
 * until the job has ended. Exporting puts the tensor at its start, and zeros after that. Importing
 * makes a tensor of its start, as the job's GPUC_KEEP output 0. */
gpuc_status gpuc_export(gpuc_tensor *tensor, gpuc_portal *portal, const gpuc_policy *policy,
                        gpuc_future **future);
gpuc_status gpuc_import(gpuc_portal *portal, gpuc_dtype dtype, gpuc_shape shape,
                        const gpuc_policy *policy, gpuc_future **future);

/* ---- Handing an array to another process ---- */

#define GPUC_TOKEN_SIZE 48

/* Printable text, to send by any means: "gpuc-tensor-..." or "gpuc-buffer-...". It keeps its array
 * until it is claimed, once, or has expired, whatever becomes of the process that made it. */
typedef struct gpuc_token {
    char text[GPUC_TOKEN_SIZE];
} gpuc_token;

/* Zero, or a NULL pointer, gives the defaults. */
typedef struct gpuc_sharing {
    bool any_user;        /* whoever has the token may claim it, and not only this user */
    uint64_t lifetime_ns; /* 0 for ten minutes; at most a day */
} gpuc_sharing;

/* Does not wait for the tensor's job. If that fails, so do the claimer's jobs that use it. */
gpuc_status gpuc_share_tensor(gpuc_tensor *tensor, const gpuc_sharing *options, gpuc_token *token);
gpuc_status gpuc_claim_tensor(gpuc_client *client, const char *token, gpuc_tensor **tensor);

/* A shared buffer that the same user claims is the very same memory in both processes. Any other is
 * copied. Neither may write to it until it has been claimed, nor at all if it came by GPUC_PEEK. */
gpuc_status gpuc_share_buffer(gpuc_buffer *buffer, const gpuc_sharing *options, gpuc_token *token);
gpuc_status gpuc_claim_buffer(gpuc_client *client, const char *token, gpuc_buffer **buffer);

#include "gpuc_array.h"
#include "gpuc_call.h"
#include "gpuc_math.h"
#include "gpuc_monitor.h"
#include "gpuc_names.h"

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
