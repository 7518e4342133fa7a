#include "daemon/scheduler/stream.h"

#include "daemon/engine/log.h"
#include "daemon/scheduler/executor.h"

#include <string.h>

/* A driver takes a copy of an upload this small at once, even from ordinary memory. */
#define QUICK_UPLOAD (64 * KIB)
/* A driver's queue holds many more commands than this before it makes the caller wait. */
#define QUICK_COMMANDS 64

_Static_assert(PLAN_ALIGNMENT == DEVICE_ALIGNMENT, "kernels rely on the alignment of blocks");

gpuc_status stream_init(struct stream *stream, struct device *device) {
    stream->device = device;
    stream->staging = aligned_alloc((size_t)sysconf(_SC_PAGESIZE), STAGING_BYTES);
    if (!stream->staging)
        return FAIL_NO_MEMORY();
    stream->pinned =
        device->ops->pin && device->ops->pin(device, stream->staging, STAGING_BYTES) == GPUC_OK;
    if (device->ops->record)
        TRY(device->ops->allocate(device, QUICK_UPLOAD, &stream->table));
    return device->ops->open_stream ? device->ops->open_stream(device, &stream->handle) : GPUC_OK;
}

void stream_done(struct stream *stream) {
    workers_free(stream->thread);
    if (stream->handle)
        stream->device->ops->close_stream(stream->device, stream->handle);
    if (stream->table)
        stream->device->ops->release(stream->device, stream->table, QUICK_UPLOAD);
    if (stream->pinned)
        stream->device->ops->unpin(stream->device, stream->staging);
    free(stream->staging);
}

gpuc_status stream_finish(struct stream *stream, bool *done) {
    if (stream->device->ops->finish)
        return stream->device->ops->finish(stream->device, stream->handle, done);
    if (done)
        *done = true;
    return GPUC_OK;
}

/* ---- Binding ---- */

static struct region region_at(struct region start, size_t offset) {
    return (struct region){start.slab, start.offset + offset};
}

static gpuc_status bind_buffers(const struct stream *stream, struct job *job) {
    const struct plan *plan = job->executable->plan;
    uint64_t *addresses = ARENA_NEW(job->arena, uint64_t, plan->buffer_count);
    job->regions = ARENA_NEW(job->arena, struct region, plan->buffer_count);
    job->row = ARENA_NEW(job->arena, uint64_t, plan->row_words);
    if (!addresses || !job->regions || !job->row)
        return FAIL_NO_MEMORY();
    if (!plan->buffer_count)
        return GPUC_OK;

    size_t scratch_start = round_up(plan_table_bytes(plan), PLAN_ALIGNMENT);
    for (int i = 0; i < plan->buffer_count; i++) {
        struct region region = job->regions[i] =
            (size_t)i < job->holding_count
                ? job->holdings[i].block->region
                : region_at(job->scratch->region, scratch_start + plan->buffers[i].offset);
        addresses[i] = region.offset + (stream->device->opaque_slabs ? 0 : (uintptr_t)region.slab);
    }
    if (plan->row_words)
        plan_fill_row(plan, addresses, job->scalars.data, job->row);
    return GPUC_OK;
}

/* The recording for the job's operands on this stream, or an unused one, or NULL. */
static struct recording *find_recording(const struct stream *stream, const struct job *job) {
    const struct executable *executable = job->executable;
    const struct plan *plan = executable->plan;
    if (!executable->recordings || !executable->warm || plan_table_bytes(plan) > QUICK_UPLOAD)
        return NULL;
    uint64_t operands = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (int i = 0; step->kind != STEP_KERNEL && i < step->buffer_count; i++)
            operands = XXH3_64bits_withSeed(&job->regions[step->buffers[i]], sizeof(struct region),
                                            operands);

    struct recording *recording =
        &executable->recordings[(size_t)stream->number * RECORDINGS_PER_STREAM];
    for (int i = 0; i < RECORDINGS_PER_STREAM; i++, recording++) {
        if (recording->state == RECORDING_UNUSED)
            *recording = (struct recording){RECORDING_WANTED, operands, NULL};
        if (recording->operands == operands)
            return recording;
    }
    return NULL;
}

/* A place for a small download: in staging while there is room. */
static void *landing(const struct stream *stream, struct job *job, size_t *staged, size_t bytes) {
    if (bytes > STAGING_BYTES - *staged)
        return arena_alloc(job->arena, bytes, 1);
    void *place = stream->staging + *staged;
    *staged += round_up(bytes, 16);
    return place;
}

static size_t check_bytes(const struct job *job) {
    return (size_t)job->executable->plan->check_count * sizeof *job->checks;
}

gpuc_status stream_bind(struct stream *stream, struct job *job) {
    size_t staged = 0;
    if (!(job->checks = landing(stream, job, &staged, check_bytes(job))))
        return FAIL_NO_MEMORY();
    memset(job->checks, 0, check_bytes(job)); /* A plan with no steps downloads none. */
    for (size_t i = 0; i < job->result_count; i++) {
        struct result *result = &job->results[i];
        if (result->segment)
            result->bytes = result->segment->data;
        else if (result->read &&
                 !(result->bytes = landing(stream, job, &staged, job_result_bytes(job, i))))
            return FAIL_NO_MEMORY();
    }
    TRY(bind_buffers(stream, job));
    job->recording = find_recording(stream, job);
    return GPUC_OK;
}

static bool is_quick_copy(const struct stream *stream, const struct segment *segment, size_t size) {
    if (stream->device->host_slabs)
        return size <= QUICK_UPLOAD;
    return segment ? segment->pinned : size <= QUICK_UPLOAD;
}

static bool has_quick_launches(const struct job *job) {
    const struct plan *plan = job->executable->plan;
    if (job->recording && job->recording->state == RECORDING_WANTED)
        return false;
    size_t launches = job->recording && job->recording->routine ? 1 : (size_t)plan->step_count;
    return job->executable->warm && plan_table_bytes(plan) <= QUICK_UPLOAD &&
           job->argument_count + launches + job->result_count <= QUICK_COMMANDS;
}

/* A download into ordinary memory would wait for the whole job. */
bool stream_is_quick(const struct stream *stream, const struct job *job) {
    bool quick = job->size < stream->device->engine_work_limit && has_quick_launches(job) &&
                 (stream->pinned || stream->device->host_slabs);
    for (size_t i = 0; quick && i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        quick = !argument->needs_copy ||
                (!argument->tensor && is_quick_copy(stream, argument->segment, argument->size));
    }
    for (size_t i = 0; quick && i < job->result_count; i++) {
        const struct result *result = &job->results[i];
        bool staged = (uintptr_t)result->bytes - (uintptr_t)stream->staging < STAGING_BYTES;
        quick = !result->needs_copy ||
                ((result->segment || staged) &&
                 is_quick_copy(stream, result->segment, job_result_bytes(job, i)));
    }
    return quick;
}

/* ---- Commands ---- */

static gpuc_status upload(struct stream *stream, struct region to, const void *from, size_t size) {
    return size ? stream->device->ops->upload(stream->device, stream->handle, to, from, size)
                : GPUC_OK;
}

static gpuc_status download(struct stream *stream, void *to, struct region from, size_t size) {
    return size ? stream->device->ops->download(stream->device, stream->handle, to, from, size)
                : GPUC_OK;
}

static gpuc_status fetch(struct ferry *ferry, void *to, struct region from, size_t size) {
    pthread_mutex_lock(&ferry->lock);
    gpuc_status status = download(&ferry->stream, to, from, size);
    if (status == GPUC_OK)
        status = stream_finish(&ferry->stream, NULL);
    pthread_mutex_unlock(&ferry->lock);
    return status;
}

static char *host_address(struct region region) {
    return (char *)region.slab + region.offset;
}

/* Copies a block of another device, through staging unless one of the two is host memory. */
static gpuc_status bring(struct stream *stream, struct region to, const struct block *from,
                         size_t size) {
    struct executor *source = CONTAINER_OF(from->allocator, struct executor, allocator);
    if (from->segment)
        return upload(stream, to, from->segment->data, size);
    if (source->device->host_slabs)
        return upload(stream, to, host_address(from->region), size);
    if (stream->device->host_slabs)
        return fetch(&source->ferry, host_address(to), from->region, size);
    for (size_t done = 0; done < size; done += STAGING_BYTES) {
        size_t piece = size - done < STAGING_BYTES ? size - done : STAGING_BYTES;
        TRY(fetch(&source->ferry, stream->staging, region_at(from->region, done), piece));
        TRY(upload(stream, region_at(to, done), stream->staging, piece));
        TRY(stream_finish(stream, NULL));
    }
    return GPUC_OK;
}

static struct launch launch_of(const struct job *job, int step, struct region table) {
    const struct plan *plan = job->executable->plan;
    const struct routine *routine = job->executable->routines[step];
    return (struct launch){
        .step = &plan->steps[step],
        .routine = routine ? routine->loaded : NULL,
        .buffers = job->regions,
        .table = table,
        .row_words = (uint32_t)plan->row_words,
        .jobs = 1,
    };
}

/* If it fails, the steps are simply launched one by one. */
static void record(struct stream *stream, const struct job *job, struct region table) {
    int count = job->executable->plan->step_count;
    struct launch *launches = ARENA_NEW(job->arena, struct launch, count);
    for (int i = 0; launches && i < count; i++)
        launches[i] = launch_of(job, i, table);
    if (launches && stream->device->ops->record(stream->device, stream->handle, launches,
                                                (size_t)count, &job->recording->routine) != GPUC_OK)
        log_line("a plan cannot be replayed: %s", error_message());
    job->recording->state = RECORDING_TRIED;
}

static gpuc_status launch_steps(struct stream *stream, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    const struct device_ops *device_ops = stream->device->ops;
    struct region table = job->recording ? (struct region){stream->table, 0} : job->scratch->region;
    if (job->recording && job->recording->state == RECORDING_WANTED)
        record(stream, job, table);
    void *replay = job->recording ? job->recording->routine : NULL;

    TRY(upload(stream, table, job->row, plan_table_bytes(plan)));
    if (replay)
        TRY(device_ops->replay(stream->device, stream->handle, replay));
    for (int i = 0; !replay && i < plan->step_count; i++) {
        struct launch launch = launch_of(job, i, table);
        TRY(device_ops->launch(stream->device, stream->handle, &launch));
    }
    return download(stream, job->checks, table, check_bytes(job));
}

gpuc_status stream_issue(struct stream *stream, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        const struct tensor *tensor = argument->tensor;
        if (argument->needs_copy && tensor)
            TRY(bring(stream, job->regions[i], tensor->copies[tensor->home], argument->size));
        else if (argument->needs_copy)
            TRY(upload(stream, job->regions[i], argument->bytes, argument->size));
    }
    if (plan->step_count)
        TRY(launch_steps(stream, job));
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].needs_copy)
            TRY(download(stream, job->results[i].bytes, job->regions[plan->outputs[i]],
                         job_result_bytes(job, i)));
    return GPUC_OK;
}
