/* Jobs of one plan that run together: each kernel is launched once, with a row of the argument
 * table for each job. Most batches of large jobs have one.
 *
 * A batch goes to the device in one of two ways. An *express* batch is short, and its values are
 * small: kernels move them, and the whole is replayed as one command. Any other is a list of
 * copies and launches, which is run a *slice* at a time. Between slices it is *paused*: it keeps
 * its memory, but gives up its stream, and goes on when the turn of any of its jobs comes.
 */
#pragma once

#include "daemon/scheduler/job.h"
#include "daemon/scheduler/stream.h"

/* Work that takes longer than this many slices is too long for other jobs to be tied to it. */
#define LENGTHY_SLICES 64

/* Between two commands of a batch, or within one. */
struct mark {
    size_t command;
    int64_t part; /* how many of its bytes, groups or tasks come before */
};

struct batch {
    struct executor *executor;
    struct executable *executable; /* borrowed from the jobs */
    struct arena arena;
    struct block *scratch; /* the argument table, then a frame for each job; or NULL */
    size_t table_bytes, frame_bytes;
    bool is_express;
    bool is_lengthy;                /* it has outlasted LENGTHY_SLICES */
    struct promise tensors_arrived; /* those that it copies from other devices */

    /* The slice that is running, or ran last. */
    struct stream *stream; /* NULL while it is paused */
    struct slice {
        double compute, copying; /* nanoseconds, as estimated */
        int first_step, end_step;
        bool is_last;
        bool is_quick; /* to issue, so that the engine can do that itself */
        bool is_usual; /* nothing is loaded or recorded for it, so its time means something */
        bool is_long;
        double beside; /* the `compute` of the slices that it has overlapped */
        int64_t began_at, ended_at;
    } slice;

    union {
        struct express_run {
            struct launch *launches;
            size_t launch_count;
            struct recording *recording;
            bool signals;
        } express;
        struct sliced_run {
            struct command *commands;
            size_t command_count, tensor_count; /* the copies of tensors come first */
            struct mark from, to;
            int64_t spent; /* nanoseconds, by the slices that have ended */
        } sliced;
    };

    struct task task;
    int count;
    struct job *jobs[];
};

/* ---- batch.c ---- */

/* Starts a batch with the queued job and those that can join it, takes them from the queue and
 * reserves all its memory. If that is PENDING or fails, the job stays queued, with what it has. */
MUST_CHECK gpuc_status batch_new(struct executor *executor, struct job *first,
                                 struct batch **batch);
/* Shares the copies of tensors that the batch has made, if it has, and resumes those who wait. */
void batch_deliver_tensors(struct batch *batch, bool copied);
/* Finishes the jobs, as far as `status` lets them succeed, and frees the batch. */
void batch_end(struct batch *batch, gpuc_status status);
bool batch_is_unwanted(const struct batch *batch);
/* Of one of its jobs, if the batch ends with the slice that has just run. */
gpuc_status batch_outcome(const struct batch *batch, const struct job *job);

/* Issues the prepared slice, from any thread, and leaves the outcome in the task. */
void batch_issue(struct batch *batch);

/* Sets the `regions` and `addresses` of a job's buffers. */
void batch_locate(const struct batch *batch, int position);
/* The launch of a step: of a kernel for all jobs, or of any other for the job at `position`. */
struct launch batch_launch(const struct batch *batch, int step, int position, struct region table);

static inline int batch_launch_count(const struct batch *batch, const struct step *step) {
    return step_launch_count(step, batch->count);
}

/* ---- express.c ---- */

/* An express batch has room for jobs whose shares add up to this. */
#define EXPRESS_CAPACITY 1000

MUST_CHECK gpuc_status express_load_kernels(struct executor *executor);
/* Above EXPRESS_CAPACITY for a job that cannot go that way. */
int express_share(const struct executor *executor, const struct job *job);
/* Each `prepare` sets `slice` up for the batch's stream, on the engine. Any thread may `issue`. */
MUST_CHECK gpuc_status express_prepare(struct batch *batch);
MUST_CHECK gpuc_status express_issue(struct batch *batch);
/* Whether the batch has said that it has ended. One that fails never does. */
bool express_has_signalled(const struct batch *batch);

/* ---- slice.c ---- */

/* The next slice, of about this many nanoseconds. */
MUST_CHECK gpuc_status slice_prepare(struct batch *batch, double length);
MUST_CHECK gpuc_status slice_issue(struct batch *batch);
/* Whether the slices so far have copied every tensor. */
bool slice_has_copied_tensors(const struct batch *batch);

/* A driver's queue holds many more commands than this before it makes the caller wait. */
#define QUICK_COMMANDS 64
/* The bytes of a copy in a nanosecond, roughly. */
#define COPY_RATE 32.0
/* The same within a device. */
#define PORTAL_RATE 512.0
