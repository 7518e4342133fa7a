#include "daemon/scheduler/executor.h"

#include "daemon/device/fatal.h"
#include "daemon/engine/log.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/scheduler/trace.h"

#include <math.h>

/* Differences of usage up to this fraction of a slice do not count. */
#define SLACK_IN_SLICE 4
/* The driver is asked about a batch that has not signalled its end by then, in case it has failed.
 */
#define SIGNAL_OVERDUE MILLISECOND

static void memory_changed(struct allocator *allocator) {
    struct executor *executor = CONTAINER_OF(allocator, struct executor, allocator);
    executor->has_news = true;
    promise_renew(&executor->memory_change);
}

gpuc_status executor_init(struct executor *executor, struct device *device,
                          const struct config *config) {
    executor->device = executor->builder.device = executor->allocator.device = device;
    executor->allocator.changed = memory_changed;
    executor->pace = pace_of(&device->info);
    executor->slices = config->slices;
    /* The host has no launch to save, and its jobs are better off on a stream each. */
    executor->batch_limit = device->info.target.dialect == DIALECT_NONE ? 1 : (int)config->batch;
    queue_init(&executor->queue, executor->pace->slice / SLACK_IN_SLICE);
    promise_init(&executor->room);
    promise_init(&executor->memory_change);
    pthread_mutex_init(&executor->ferry.lock, NULL);
    TRY(stream_init(&executor->ferry.stream, device));

    executor->streams = calloc((size_t)config->streams, sizeof *executor->streams);
    if (!executor->streams)
        return FAIL_NO_MEMORY();
    executor->stream_count = (int)config->streams;
    for (int i = 0; i < executor->stream_count; i++) {
        TRY(stream_init(&executor->streams[i], device));
        executor->streams[i].number = i;
        TRY(workers_new(device->info.name, 1, &executor->streams[i].thread));
    }
    if (express_load_kernels(executor) != GPUC_OK)
        log_warning("%s: small jobs will be slow: %s", device->info.name, error_message());
    return GPUC_OK;
}

void executor_done(struct executor *executor) {
    if (executor->end_signal)
        executor->device->ops->unload(executor->device, executor->end_signal);
    if (executor->shuttle)
        executor->device->ops->unload(executor->device, executor->shuttle);
    for (int i = 0; i < executor->stream_count; i++)
        stream_done(&executor->streams[i]);
    free(executor->streams);
    stream_done(&executor->ferry.stream);
    executor->device->ops->close(executor->device);
}

/* ---- The queue ---- */

void executor_enqueue(struct executor *executor, struct job *job) {
    queue_add(&executor->queue, job);
    TAILQ_INSERT_TAIL(&job->executable->waiting, job, in_plan);
    job->executable->waiting_count++;
    job->state = JOB_QUEUED;
    executor->has_news = true;
}

static void stop_waiting(struct executor *executor, struct job *job) {
    TAILQ_REMOVE(&job->executable->waiting, job, in_plan);
    job->executable->waiting_count--;
    if (executor->admitting == job)
        executor->admitting = NULL;
}

void executor_take(struct executor *executor, struct job *job) {
    queue_take(&executor->queue, job);
    stop_waiting(executor, job);
}

void executor_withdraw(struct executor *executor, struct job *job) {
    queue_remove(&executor->queue, job);
    stop_waiting(executor, job);
    job_release(job);
    job->state = JOB_PREPARING;
    job_standing(job)->is_full = false;
    executor->has_news = true;
}

/* ---- The end of a slice ---- */

/* A slice needs no more than it took, and no less than what was left by the work beside it. Only a
 * run that had the device to itself, or a gross mistake, raises an estimate; and one late poll must
 * not make a short job long. */
static void learn_from(struct executor *executor, const struct batch *batch) {
    const struct slice *slice = &batch->slice;
    if (!slice->is_usual || slice->compute == 0)
        return;
    enum { SLOWEST_COPY = 4, NEGLIGIBLE = 16, STEPS_IF_LONG = 2, STEPS_IF_SHORT = 16 };
    int64_t taken = slice->ended_at - slice->began_at - executor->pace->latency;
    double most = (double)max64(taken, MICROSECOND), actual = fmin(slice->compute, most);
    double least = most - SLOWEST_COPY * slice->copying - slice->beside;
    bool was_alone = slice->beside * NEGLIGIBLE < slice->compute;
    if (was_alone)
        batch->executable->measured_at = slice->ended_at;
    if (least > actual && (was_alone || least > 2 * actual + (double)executor->pace->slice))
        actual += (least - actual) / (slice->is_long ? STEPS_IF_LONG : STEPS_IF_SHORT);

    struct timing *timing = &batch->executable->timing;
    if (batch->is_express || (slice->is_last && batch->sliced.from.command == 0)) {
        timing->quickest = fmin(timing->quickest, most);
        timing_correct_plan(timing, batch->count, actual / slice->compute);
    } else {
        timing_correct_steps(timing, slice->first_step, slice->end_step, actual / slice->compute);
    }
}

static void announce_room(struct executor *executor) {
    promise_renew(&executor->room);
    executor->used_when_full = 0;
}

static void end_batch(struct executor *executor, struct batch *batch, gpuc_status status) {
    struct executable *executable = batch->executable;
    if (batch->is_lengthy) {
        executor->lengthy_batches--;
        announce_room(executor);
    }
    executable->warm |= status == GPUC_OK && batch->slice.is_last;
    admission_note_end(executor, batch);
    executor->batches--;
    executor->has_news = true;
    batch_end(batch, status);
}

static void pause_batch(struct executor *executor, struct batch *batch) {
    batch->stream = NULL;
    for (int i = 0; i < batch->count; i++) {
        queue_put_back(&executor->queue, batch->jobs[i]);
        job_standing(batch->jobs[i])->is_full = false;
    }
    int64_t age = batch->slice.ended_at - batch->jobs[0]->launched_at;
    if (!batch->is_lengthy && age > executor->pace->slice * LENGTHY_SLICES) {
        batch->is_lengthy = true;
        executor->lengthy_batches++;
    }
    if (executor->allocator.statistics.used < executor->used_when_full)
        announce_room(executor);
}

static void record_slice(struct executor *executor, const struct batch *batch) {
    const struct slice *slice = &batch->slice;
    int64_t each = (slice->ended_at - slice->began_at) / batch->count;
    for (int i = 0; i < batch->count; i++) {
        for (struct usage *usage = batch->jobs[i]->turn->usage; usage; usage = usage->parent) {
            usage->served.jobs += slice->is_last;
            usage->served.time += each;
        }
    }
    if (executor->running == 1)
        executor->statistics.busy += slice->ended_at - executor->busy_since;
    struct scheduler *scheduler = batch->jobs[0]->account->scheduler;
    if (!LIST_EMPTY(&scheduler->traces))
        traces_note_slice(scheduler, batch);
}

/* The stream is free only afterwards, since replies are written from its staging. */
static void end_slice(struct executor *executor, struct stream *stream) {
    struct batch *batch = stream->batch;
    if (batch->task.outcome.status != GPUC_OK && fatal_error_has_come())
        return; /* Its jobs end with their sessions, and its memory is never used again. */
    record_slice(executor, batch);
    gpuc_status status = error_raise(&batch->task.outcome);
    batch->executable->running--;
    if (status == GPUC_OK)
        learn_from(executor, batch);
    if (status == GPUC_OK && !batch->is_express && slice_has_copied_tensors(batch))
        batch_deliver_tensors(batch, true);
    if (status != GPUC_OK || batch->slice.is_last || batch_is_unwanted(batch))
        end_batch(executor, batch, status);
    else
        pause_batch(executor, batch);
    stream->batch = NULL;
    executor->running--;
    executor->has_news = true;
}

static void abandon(struct task *task) {
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    end_batch(batch->executor, batch, GPUC_OK);
}

void executor_reconsider(struct executor *executor, struct batch *batch) {
    if (batch->stream || !batch_is_unwanted(batch))
        return;
    for (int i = 0; i < batch->count; i++)
        queue_remove(&executor->queue, batch->jobs[i]);
    batch->task.resume = abandon;
    loop_post(&batch->task);
}

/* ---- Starting a slice ---- */

static gpuc_status run_to_end(struct task *task) {
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    batch_issue(batch);
    gpuc_status status = stream_finish(batch->stream, NULL);
    batch->slice.ended_at = now_ns();
    return task->outcome.status != GPUC_OK ? error_raise(&task->outcome) : status;
}

static void ran_to_end(struct task *task) {
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    end_slice(batch->executor, batch->stream);
}

/* Some stream must be free. */
static struct stream *next_stream(struct executor *executor, const struct line *line) {
    if (line && line->last_stream >= 0 && line->last_stream < executor->stream_count &&
        !executor->streams[line->last_stream].batch)
        return &executor->streams[line->last_stream];
    for (;;) {
        struct stream *stream = &executor->streams[executor->next_stream];
        executor->next_stream = (executor->next_stream + 1) % executor->stream_count;
        if (!stream->batch)
            return stream;
    }
}

static void count_batch(struct executor *executor, const struct batch *batch) {
    executor->batches++;
    executor->statistics.batches++;
    executor->statistics.launches += (uint64_t)batch->executable->plan->step_count;
    batch->stream->jobs += (uint64_t)batch->count;
    for (int i = 0; i < batch->count; i++) {
        struct job *job = batch->jobs[i];
        job->stream = batch->stream->number;
        job->sequence = executor->statistics.jobs++;
        job->launched_at = executor->admission.now;
        if (job->policy.line)
            job->policy.line->last_stream = job->stream;
        executor->statistics.uploaded_bytes += job->uploaded_bytes;
        executor->statistics.downloaded_bytes += job->downloaded_bytes;
    }
}

static void occupy_stream(struct executor *executor, struct batch *batch) {
    stream_set_urgent(batch->stream, admission_is_urgent(executor, batch));
    for (int i = 0; i < executor->stream_count; i++) {
        struct batch *other = executor->streams[i].batch;
        if (other) {
            other->slice.beside += batch->slice.compute;
            batch->slice.beside += other->slice.compute;
        }
    }
    batch->stream->batch = batch;
    batch->executable->running++;
    if (executor->running++ == 0)
        executor->busy_since = executor->admission.now;
}

static void start_slice(struct executor *executor, struct batch *batch, bool is_long) {
    gpuc_status status = batch->is_express ? express_prepare(batch)
                                           : slice_prepare(batch, admission_slice_length(executor));
    if (status != GPUC_OK) {
        end_batch(executor, batch, status);
        return;
    }
    batch->slice.is_long = is_long;
    executor->statistics.slices++;
    executor->statistics.replays +=
        batch->is_express && batch->express.recording && batch->express.recording->routine;
    occupy_stream(executor, batch);
    admission_note_start(executor, batch);
    if (batch->slice.is_quick) {
        batch->stream->polled = true;
        batch_issue(batch);
        executor->polled++;
    } else {
        workers_submit(batch->stream->thread, &batch->task, run_to_end, ran_to_end);
    }
}

static void resume(struct executor *executor, struct batch *batch) {
    for (int i = 0; i < batch->count; i++)
        queue_take(&executor->queue, batch->jobs[i]);
    struct stream *own = &executor->streams[batch->jobs[0]->stream];
    batch->stream = own->batch ? next_stream(executor, NULL) : own;
    start_slice(executor, batch, true);
}

static void step_aside(struct executor *executor, struct job *job, struct promise *pending) {
    executor_withdraw(executor, job);
    job_requeue_after(job, pending);
}

static void wait_for_memory(struct executor *executor, struct job *job) {
    if (executor->batches > executor->lengthy_batches) {
        executor->admitting = job;
        return;
    }
    step_aside(executor, job, &executor->room);
    if (executor->used_when_full < executor->allocator.statistics.used)
        executor->used_when_full = executor->allocator.statistics.used;
}

/* It keeps its place, and only its own user's new jobs wait with it. */
static void wait_for_quota(struct executor *executor, struct job *job) {
    job_release(job);
    job_standing(job)->is_full = true;
    if (executor->admitting == job)
        executor->admitting = NULL;
}

static void admit(struct executor *executor, struct job *job) {
    const struct tensor *absent = job->is_reserved ? NULL : job_absent_tensor(job);
    if (absent && absent->in_transit) {
        step_aside(executor, job, absent->in_transit);
        return;
    }
    bool is_long = admission_is_long(executor, job);
    struct batch *batch;
    gpuc_status status = batch_new(executor, job, &batch);
    if (status == PENDING) {
        executor->admitting = job;
    } else if (status == GPUC_OUT_OF_MEMORY && executor->batches > 0 &&
               job_could_fit(job, executor->allocator.statistics.limit)) {
        wait_for_memory(executor, job);
    } else if (status == GPUC_OVER_LIMIT && job_standing(job)->started > 0 &&
               job_could_fit(job, job_quota(job)->limit)) {
        wait_for_quota(executor, job);
    } else if (status != GPUC_OK) {
        executor_take(executor, job);
        job_finish(job, status);
    } else {
        batch->stream = next_stream(executor, job->policy.line);
        count_batch(executor, batch);
        start_slice(executor, batch, is_long || job->brings_tensors);
    }
}

static bool may_start(struct queue *queue, struct job *job) {
    struct executor *executor = CONTAINER_OF(queue, struct executor, queue);
    return (job->batch || (!executor->admitting && !job_standing(job)->is_full)) &&
           admission_allows(executor, job);
}

static void dispatch(struct executor *executor) {
    executor->has_news = false;
    if (executor->admitting && executor->running < executor->stream_count)
        admit(executor, executor->admitting);
    for (struct job *job; executor->running < executor->stream_count &&
                          (job = queue_next(&executor->queue, may_start));) {
        if (job->batch)
            resume(executor, job->batch);
        else
            admit(executor, job);
    }
}

static gpuc_status look_for_end(struct stream *stream, int64_t now, bool *done) {
    const struct batch *batch = stream->batch;
    bool signals = batch->is_express && batch->express.signals;
    *done = signals && express_has_signalled(batch);
    if (*done || (signals && now - batch->slice.began_at < SIGNAL_OVERDUE))
        return GPUC_OK;
    return stream_finish(stream, done);
}

static void poll_stream(struct executor *executor, struct stream *stream, int64_t now) {
    bool done = false;
    gpuc_status status = look_for_end(stream, now, &done);
    if (status == GPUC_OK && !done)
        return;
    stream->batch->slice.ended_at = now_ns();
    if (stream->batch->task.outcome.status == GPUC_OK)
        error_save(&stream->batch->task.outcome, status);
    stream->polled = false;
    executor->polled--;
    end_slice(executor, stream);
}

bool executor_poll(struct executor *executor) {
    if (!executor->has_news && executor->polled == 0)
        return false;
    int64_t now = executor->admission.now = now_ns();
    if (executor->has_news)
        dispatch(executor);
    for (int i = 0; i < executor->stream_count && executor->polled > 0; i++)
        if (executor->streams[i].polled)
            poll_stream(executor, &executor->streams[i], now);
    return executor->polled > 0 || executor->has_news;
}
