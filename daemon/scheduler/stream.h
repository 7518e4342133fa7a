/* One of a device's ordered queues, and the commands that carry out a job on it. */
#pragma once

#include "daemon/scheduler/job.h"

#include <pthread.h>

/* Small results land in this much pinned memory, and copies between devices pass through it. */
#define STAGING_BYTES MIB

struct stream {
    struct device *device;
    int number;
    void *handle;
    void *table; /* a slab, for the argument table of jobs that replay: it must not move */
    char *staging;
    bool pinned;
    struct workers *thread; /* issues the jobs that would hold the engine up */

    struct job *job; /* at most one is on the device, so that order is decided in the daemon */
    bool polled;     /* the engine issued that job, and must look for its end */
    uint64_t jobs;
};

/* A stream on which any thread can fetch a device's memory for another device. */
struct ferry {
    pthread_mutex_t lock;
    struct stream stream;
};

/* On failure, stream_done is still due. */
MUST_CHECK gpuc_status stream_init(struct stream *stream, struct device *device);
void stream_done(struct stream *stream);

/* Gives the job, which has its blocks, its addresses and a place for each result that it reads. */
MUST_CHECK gpuc_status stream_bind(struct stream *stream, struct job *job);
/* Whether issuing the bound job takes only microseconds. */
bool stream_is_quick(const struct stream *stream, const struct job *job);
/* Queues the bound job's commands. Even after a failure, some may be running. */
MUST_CHECK gpuc_status stream_issue(struct stream *stream, const struct job *job);
/* As the device's `finish`. */
MUST_CHECK gpuc_status stream_finish(struct stream *stream, bool *done);

static inline size_t plan_table_bytes(const struct plan *plan) {
    return (size_t)plan->row_words * sizeof *plan->row;
}
