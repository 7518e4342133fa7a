/* One run of a program.
 *
 * A job waits in turn for its program, its arguments, its executable, the jobs that it must follow,
 * its pool and its segments, then in its account's queue for a stream. It holds all that it uses
 * until the device has finished, whatever becomes of its client.
 */
#pragma once

#include "daemon/memory/tensor.h"
#include "daemon/scheduler/account.h"
#include "daemon/scheduler/executable.h"
#include "daemon/scheduler/placement.h"

struct portal;

/* A tensor, the start of a portal, or else bytes on the host. */
struct argument {
    struct tensor *tensor;
    struct portal *portal;
    const void *bytes;
    size_t size;
    struct segment *segment; /* if the bytes are in one */
    bool pinned;             /* the bytes are */

    bool needs_copy; /* to the job's device, from outside it */
};

struct result {
    struct tensor *tensor; /* to settle, or NULL */
    struct portal *portal; /* to fill, or NULL */
    bool read;
    Gpuc__Sharing sharing;
    size_t first_byte, byte_count; /* the part to read; a count of 0 for all */
    void *place; /* where to read it to, if the submitter has `size` bytes for that */
    size_t size;
    bool pinned; /* the place is */

    void *bytes;             /* where it was read to; valid only during `finished` */
    struct segment *segment; /* if that is one for the client to be lent */
    bool needs_copy;         /* from the job's device */
};

struct policy {
    const char *device; /* empty to place the job */
    bool may_fall_back;
    int level;             /* of priority; 0 is the most urgent */
    int64_t timeout;       /* nanoseconds; 0 for none */
    struct line *line;     /* a reference, or NULL */
    struct budget *budget; /* a reference, or NULL */
    const uint64_t *after; /* ids of the account's jobs */
    size_t after_count;
};

/* What the job has for one of its plan's inputs or outputs. */
struct holding {
    struct segment *home;  /* a reference: on a unified device, the segment that it lies in */
    struct block *block;   /* a reference, once memory is reserved */
    size_t in_frame;       /* its offset there, unless it needs a block */
    bool is_kept, is_lent; /* as a tensor; to the client */
    bool needs_block, may_stay_on_host;
};

struct job {
    /* Set by the submitter. The job takes over the references. */
    uint64_t id;
    struct account *account;
    struct arena *arena; /* for the job's own use */
    struct program *program;
    struct argument *arguments;
    struct result *results;
    size_t argument_count, result_count;
    ProtobufCBinaryData scalars;
    struct policy policy;
    bool place_only;
    /* Called once, with the error message set. It must call job_done. */
    void (*finished)(struct job *job, gpuc_status status);

    struct placement placement;
    int64_t size; /* as placement saw it */
    int stream;
    uint64_t sequence;
    int64_t arrived_at, launched_at, ended_at;

    /* On its way to the device. */
    enum { JOB_UNKNOWN, JOB_PREPARING, JOB_QUEUED, JOB_STARTED } state;
    gpuc_status stop;     /* why it must not go on */
    size_t stage, cursor; /* how far it has come */
    uint64_t arrival;     /* in its account */
    struct promise ended;
    struct alarm deadline;
    struct table_entry entry;
    struct turn *turn;
    TAILQ_ENTRY(job) in_turn, in_plan, in_line;

    /* What it runs with. */
    struct executable *executable;
    size_t charge; /* bytes of its budget */
    bool is_charged;
    size_t inline_bytes;      /* of its results */
    struct holding *holdings; /* by buffer, for those that are not scratch */
    size_t holding_count;
    size_t frame_bytes;
    size_t copied_bytes; /* both ways, not counting tensors */
    size_t portal_bytes; /* that it copies within the device */
    size_t uploaded_bytes, downloaded_bytes;
    int express_share;
    bool is_reserved, brings_tensors, holds_more_than_homes;
    bool has_rested;
    bool has_asked_for_room; /* for its kernels */
    bool is_carrier;         /* of segments */
    LIST_ENTRY(job) among_carriers;
    int64_t lacks_segment_since;
    bool goes_ahead;
    bool runs_alone; /* there was no memory for a batch */

    struct batch *batch;    /* once it has started */
    struct region *regions; /* for each of the plan's buffers */
    uint64_t *addresses;    /* the same, as the argument table has them */
    uint64_t *checks;       /* where the row's first words come back to */

    struct task task; /* last, since it is large and seldom touched */
};

/* `finished` may be called before this returns. */
void job_submit(struct job *job);
/* Whether a job that has just succeeded can be submitted again with job_repeat, in place of
 * job_done. It then keeps its tensors, but nothing that could be evicted or reused. */
bool job_rest(struct job *job);
/* The submitter may have changed its `id`, the bytes of its scalars and those of its arguments. */
void job_repeat(struct job *job);
/* Has a job finish soon, with GPUC_CANCELLED or GPUC_TIMED_OUT; unless it is in its last slice, or
 * in a batch that others still want. */
void job_stop(struct job *job, gpuc_status why);
/* Fails if it has been stopped. */
MUST_CHECK gpuc_status job_check_wanted(const struct job *job);
/* Whether it waits for no tensor or job, and never will once it is told to go ahead. */
bool job_needs_only_device(const struct job *job);
/* For a job that has been withdrawn from the queue. */
void job_requeue_after(struct job *job, struct promise *pending);
/* Ends a job that is in no queue and on no device; the submitter may end one it never submitted. */
void job_finish(struct job *job, gpuc_status status);
/* Drops the job's references. */
void job_done(struct job *job);

/* reserve.c: the last stage, and then the job's blocks. */
gpuc_status job_lay_out(struct job *job);
/* One of its tensors that its device has no copy of, or NULL. One in transit comes first. */
const struct tensor *job_absent_tensor(const struct job *job);
/* If it fails or is PENDING, the job keeps the blocks that it has got. */
MUST_CHECK gpuc_status job_reserve(struct job *job);
void job_release(struct job *job);
/* Whether its memory is no more than `room` bytes, in blocks that its device can give. */
bool job_could_fit(const struct job *job, size_t room);

/* sharing.c: the stages that decide which values lie or travel in segments. */
gpuc_status job_find_homes(struct job *job);
gpuc_status job_find_result_segments(struct job *job);
gpuc_status job_await_segments(struct job *job);
/* Until it ends, those who lack a segment may wait for the job. */
void job_carry_segments(struct job *job);
/* For one who waits for the job, and keeps earlier jobs waiting: it no longer waits for their
 * segments, and fails if it cannot do without. */
void job_go_ahead(struct job *job);
/* PENDING while there is no room for a segment of `bytes`, and a job holds one that may make room.
 * `job` is the one that asks, or NULL. Only jobs count that came before the time `*since`, which
 * starts as 0, so the wait ends. */
MUST_CHECK gpuc_status account_await_segment(const struct account *account, size_t bytes,
                                             struct task *waiter, const struct job *job,
                                             int64_t *since);

static inline size_t job_result_bytes(const struct job *job, size_t result) {
    return type_bytes(graph_output_type(job->program->graph, result));
}

static inline struct holding *job_result_holding(const struct job *job, size_t result) {
    return &job->holdings[job->executable->plan->outputs[result]];
}

/* The argument that a buffer is, or NULL. */
static inline struct argument *job_argument(const struct job *job, const struct holding *holding) {
    size_t buffer = (size_t)(holding - job->holdings);
    return buffer < job->argument_count ? &job->arguments[buffer] : NULL;
}
