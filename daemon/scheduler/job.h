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

/* A tensor, or else bytes on the host. */
struct argument {
    struct tensor *tensor;
    const void *bytes;
    size_t size;
    struct segment *segment; /* if the bytes are in one */

    bool needs_copy; /* to the job's device */
};

struct result {
    struct tensor *tensor; /* to settle, or NULL */
    bool read;
    Gpuc__Sharing sharing;

    void *bytes;             /* where it is read to; valid only during `finished` */
    struct segment *segment; /* if that is in one */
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
    bool is_kept, is_lent; /* as a tensor; to the client */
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
    int64_t arrived_at, launched_at;

    /* On its way to the device. */
    enum { JOB_UNKNOWN, JOB_PREPARING, JOB_QUEUED, JOB_STARTED } state;
    gpuc_status stop; /* why it must not start */
    struct task task;
    size_t stage, cursor; /* how far it has come */
    uint64_t arrival;     /* in its account */
    struct promise ended;
    struct alarm deadline;
    struct table_entry entry;
    TAILQ_ENTRY(job) in_turn, in_line;

    /* What it runs with. */
    struct executable *executable;
    size_t charge; /* bytes of its budget */
    bool is_charged;
    size_t inline_bytes;      /* of its results */
    struct holding *holdings; /* by buffer, for those that are not scratch */
    size_t holding_count;
    struct block *scratch;  /* the argument table, then the plan's scratch */
    struct region *regions; /* for each of the plan's buffers */
    uint64_t *row;
    uint64_t *checks; /* where the row's first words come back to */
    struct recording *recording;
};

/* `finished` may be called before this returns. */
void job_submit(struct job *job);
/* Has a job that has not started finish soon, with GPUC_CANCELLED or GPUC_TIMED_OUT. */
void job_stop(struct job *job, gpuc_status why);
/* Ends a job that is in no queue and on no device; the submitter may end one it never submitted. */
void job_finish(struct job *job, gpuc_status status);
/* Drops the job's references. */
void job_done(struct job *job);

/* sharing.c: the stages that decide which values lie or travel in segments. */
gpuc_status job_find_homes(struct job *job);
gpuc_status job_find_result_segments(struct job *job);
gpuc_status job_await_segments(struct job *job);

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
