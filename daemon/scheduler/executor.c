#include "daemon/scheduler/executor.h"

#include "daemon/scheduler/scheduler.h"

static void dispatch(struct executor *executor);

static void memory_changed(struct allocator *allocator) {
    dispatch(CONTAINER_OF(allocator, struct executor, allocator));
}

gpuc_status executor_init(struct executor *executor, struct device *device, int streams) {
    executor->device = executor->builder.device = executor->allocator.device = device;
    executor->allocator.changed = memory_changed;
    for (int level = 0; level < PRIORITY_LEVELS; level++)
        TAILQ_INIT(&executor->rotas[level]);
    pthread_mutex_init(&executor->ferry.lock, NULL);
    TRY(stream_init(&executor->ferry.stream, device));

    executor->streams = calloc((size_t)streams, sizeof *executor->streams);
    if (!executor->streams)
        return FAIL_NO_MEMORY();
    executor->stream_count = streams;
    for (struct stream *stream = executor->streams; stream < executor->streams + streams;
         stream++) {
        TRY(stream_init(stream, device));
        stream->number = (int)(stream - executor->streams);
        TRY(workers_new(device->info.name, 1, &stream->thread));
    }
    return GPUC_OK;
}

void executor_done(struct executor *executor) {
    for (int i = 0; i < executor->stream_count; i++)
        stream_done(&executor->streams[i]);
    free(executor->streams);
    stream_done(&executor->ferry.stream);
    executor->device->ops->close(executor->device);
}

/* ---- Turns ---- */

static struct turn *turn_of(const struct job *job) {
    return &job->account->turns[job->placement.device][job->policy.level];
}

void executor_enqueue(struct executor *executor, struct job *job) {
    struct turn *turn = turn_of(job);
    if (TAILQ_EMPTY(&turn->jobs))
        TAILQ_INSERT_TAIL(&executor->rotas[job->policy.level], turn, link);
    TAILQ_INSERT_TAIL(&turn->jobs, job, in_turn);
    job->state = JOB_QUEUED;
    dispatch(executor);
}

static void woken(struct task *task) {
    task->resume = NULL;
    dispatch(CONTAINER_OF(task, struct executor, wake));
}

void executor_withdraw(struct executor *executor, struct job *job) {
    struct turn *turn = turn_of(job);
    if (job != executor->admitting) {
        TAILQ_REMOVE(&turn->jobs, job, in_turn);
        if (TAILQ_EMPTY(&turn->jobs))
            TAILQ_REMOVE(&executor->rotas[job->policy.level], turn, link);
        return;
    }
    executor->admitting = NULL;
    if (!executor->wake.resume) {
        executor->wake.resume = woken;
        loop_post(&executor->wake);
    }
}

static struct job *next_job(struct executor *executor) {
    for (struct rota *rota = executor->rotas; rota < executor->rotas + PRIORITY_LEVELS; rota++) {
        struct turn *turn = TAILQ_FIRST(rota);
        if (!turn)
            continue;
        struct job *job = TAILQ_FIRST(&turn->jobs);
        TAILQ_REMOVE(&turn->jobs, job, in_turn);
        TAILQ_REMOVE(rota, turn, link);
        if (!TAILQ_EMPTY(&turn->jobs))
            TAILQ_INSERT_TAIL(rota, turn, link);
        return job;
    }
    return NULL;
}

/* Some stream must be free. */
static struct stream *next_stream(struct executor *executor, const struct line *line) {
    if (line && line->last_stream >= 0 && !executor->streams[line->last_stream].job)
        return &executor->streams[line->last_stream];
    for (;;) {
        struct stream *stream = &executor->streams[executor->next_stream];
        executor->next_stream = (executor->next_stream + 1) % executor->stream_count;
        if (!stream->job)
            return stream;
    }
}

/* ---- Memory ---- */

static gpuc_status reserve_buffer(struct executor *executor, struct job *job, size_t buffer) {
    struct holding *holding = &job->holdings[buffer];
    struct argument *argument = job_argument(job, holding);
    struct tensor *tensor = argument ? argument->tensor : NULL;
    size_t bytes = job->executable->plan->buffers[buffer].bytes;
    if (tensor && tensor->copies[job->placement.device]) {
        holding->block = block_ref(tensor->copies[job->placement.device]);
        return GPUC_OK;
    }
    if (argument)
        argument->needs_copy = !holding->home || (!tensor && holding->home != argument->segment);
    if (holding->home)
        return allocator_adopt(&executor->allocator, holding->home, bytes, &holding->block);
    return allocator_take(&executor->allocator, bytes, &holding->block);
}

/* Takes all the memory that the job will need, going on from `job->cursor`. */
static gpuc_status reserve(struct executor *executor, struct job *job) {
    const struct plan *plan = job->executable->plan;
    for (; job->cursor < job->holding_count; job->cursor++)
        TRY(reserve_buffer(executor, job, job->cursor));
    if (!plan->step_count)
        return GPUC_OK;
    return allocator_take(&executor->allocator,
                          round_up(plan_table_bytes(plan), PLAN_ALIGNMENT) + plan->scratch_bytes,
                          &job->scratch);
}

/* ---- Running ---- */

static void count_job(struct executor *executor, struct stream *stream, struct job *job) {
    job->stream = stream->number;
    executor->statistics.replays += job->recording && job->recording->routine;
    job->sequence = executor->statistics.jobs++;
    job->launched_at = now_ns();
    stream->jobs++;
    executor->statistics.launches += (uint64_t)job->executable->plan->step_count;
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].needs_copy)
            executor->statistics.uploaded_bytes += job->arguments[i].size;
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].needs_copy)
            executor->statistics.downloaded_bytes += job_result_bytes(job, i);
}

/* The stream is free only afterwards, since the reply is written from its staging. */
static void complete(struct executor *executor, struct stream *stream) {
    struct job *job = stream->job;
    gpuc_status status = error_raise(&job->task.outcome);
    job->executable->warm |= status == GPUC_OK;
    job_finish(job,
               status == GPUC_OK ? plan_check_indices(job->executable->plan, job->checks) : status);
    stream->job = NULL;
    executor->running--;
}

static gpuc_status run_to_end(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct stream *stream = &job_executor(job)->streams[job->stream];
    error_save(&task->outcome, stream_issue(stream, job));
    gpuc_status status = stream_finish(stream, NULL);
    return task->outcome.status != GPUC_OK ? error_raise(&task->outcome) : status;
}

static void ran_to_end(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct executor *executor = job_executor(job);
    complete(executor, &executor->streams[job->stream]);
    dispatch(executor);
}

static gpuc_status launch(struct executor *executor, struct job *job) {
    struct stream *stream = next_stream(executor, job->policy.line);
    TRY(stream_bind(stream, job));
    count_job(executor, stream, job);
    if (job->policy.line)
        job->policy.line->last_stream = stream->number;
    job->state = JOB_STARTED;
    stream->job = job;
    executor->running++;
    if (stream_is_quick(stream, job)) {
        error_save(&job->task.outcome, stream_issue(stream, job));
        stream->polled = true;
        executor->polled++;
    } else {
        workers_submit(stream->thread, &job->task, run_to_end, ran_to_end);
    }
    return GPUC_OK;
}

static void dispatch(struct executor *executor) {
    while (executor->running < executor->stream_count) {
        struct job *job = executor->admitting ? TAKE(executor->admitting) : next_job(executor);
        if (!job)
            return;
        gpuc_status status = reserve(executor, job);
        if (status == PENDING || (status == GPUC_OUT_OF_MEMORY && executor->running > 0)) {
            executor->admitting = job;
            return;
        }
        if (status == GPUC_OK)
            status = launch(executor, job);
        if (status != GPUC_OK)
            job_finish(job, status);
    }
}

void executor_poll(struct executor *executor) {
    for (int i = 0; i < executor->stream_count && executor->polled > 0; i++) {
        struct stream *stream = &executor->streams[i];
        bool done = false;
        gpuc_status status = stream->polled ? stream_finish(stream, &done) : GPUC_OK;
        if (status == GPUC_OK && !done)
            continue;
        if (stream->job->task.outcome.status == GPUC_OK)
            error_save(&stream->job->task.outcome, status);
        stream->polled = false;
        executor->polled--;
        complete(executor, stream);
        dispatch(executor);
    }
}
