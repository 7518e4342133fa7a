/* One device at work: sessions take turns at its streams, which take turns too. */
#pragma once

#include "daemon/scheduler/stream.h"

struct executor {
    struct device *device;
    struct builder builder;
    struct allocator allocator;
    struct ferry ferry;
    struct stream *streams;
    int stream_count, next_stream;
    int running, polled; /* how many streams have a job, and how many of those are polled */

    TAILQ_HEAD(rota, turn) rotas[PRIORITY_LEVELS];
    /* The job whose turn it is. It keeps the blocks it has while it waits for more, and nothing
     * overtakes it, so a large job is not starved by small ones. */
    struct job *admitting;
    struct task wake; /* for when that job has been withdrawn; posted if it has a `resume` */

    struct {
        uint64_t jobs, launches, replays, uploaded_bytes, downloaded_bytes;
    } statistics;
};

/* Takes over the device. `builder` and `allocator` are the caller's to set up. Even on failure,
 * executor_done is due. */
MUST_CHECK gpuc_status executor_init(struct executor *executor, struct device *device, int streams);
void executor_done(struct executor *executor);

/* Takes a job that lacks only memory and a stream. */
void executor_enqueue(struct executor *executor, struct job *job);
/* Takes it back, before it has started. */
void executor_withdraw(struct executor *executor, struct job *job);
/* Finishes the polled jobs that have ended. */
void executor_poll(struct executor *executor);
