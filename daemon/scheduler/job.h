/* One run of a program.
 *
 * A job waits in turn for its program, its arguments, its executable and its result segments, then
 * in its account's queue for a stream. It holds all that it uses until the device has finished,
 * whatever becomes of its client.
 */
#pragma once

#include "daemon/memory/segment.h"
#include "daemon/memory/tensor.h"
#include "daemon/scheduler/executable.h"
#include "daemon/scheduler/placement.h"

/* A session's place in the round-robin of one device. */
struct turn {
    TAILQ_HEAD(, job) jobs; /* ready to run; the turn is in the device's rota unless it is empty */
    TAILQ_ENTRY(turn) link;
};

/* A session, as the scheduler sees it. It must outlive its jobs. */
struct account {
    struct scheduler *scheduler;
    struct turn turns[DEVICE_LIMIT];
    struct segment_pool *segments; /* NULL if results must travel inline */
    bool closed;                   /* its jobs that have not started are cancelled */
};

/* A tensor, or else bytes on the host. */
struct argument {
    struct tensor *tensor;
    const void *bytes;
    size_t size;
    struct segment *segment; /* if the bytes are in one */

    struct block *elsewhere; /* borrowed: the tensor's copy to bring, if its device has none */
};

struct result {
    struct tensor *tensor; /* to settle, or NULL */
    bool read;

    void *bytes;             /* where it is read to; valid only during `finished` */
    struct segment *segment; /* if that is in one */
};

struct job {
    /* Set by the submitter. The job takes over the references. */
    struct account *account;
    struct arena *arena; /* for the job's own use */
    struct program *program;
    struct argument *arguments;
    struct result *results;
    size_t argument_count, result_count;
    ProtobufCBinaryData scalars;
    const char *device_name; /* empty to place it */
    bool place_only;
    /* Called once, with the error message set. It must call job_done. */
    void (*finished)(struct job *job, gpuc_status status);

    struct placement placement;
    int64_t size; /* as placement saw it */
    int stream;
    uint64_t sequence;
    int64_t arrived_at, launched_at;

    struct task task;
    size_t stage, cursor; /* how far it has come */
    size_t inline_bytes;  /* of its results */
    struct executable *executable;
    struct block **blocks;  /* for each of the plan's inputs and outputs */
    struct block *scratch;  /* the argument table, then the plan's scratch */
    struct region *regions; /* for each of the plan's buffers */
    uint64_t *row;
    TAILQ_ENTRY(job) link;
};

void account_init(struct account *account, struct scheduler *scheduler);

/* `finished` may be called before this returns. */
void job_submit(struct job *job);
/* Ends a job, at any stage but on the device; the submitter may end one that it never submitted. */
void job_finish(struct job *job, gpuc_status status);
/* Drops the job's references. */
void job_done(struct job *job);

static inline gpuc_status account_check_open(const struct account *account) {
    return account->closed ? FAIL(GPUC_CANCELLED, "the session has ended") : GPUC_OK;
}

static inline size_t job_result_bytes(const struct job *job, size_t result) {
    return type_bytes(graph_output_type(job->program->graph, result));
}
