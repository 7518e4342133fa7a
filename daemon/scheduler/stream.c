#include "daemon/scheduler/stream.h"

#include "daemon/scheduler/executor.h"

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
    return device->ops->open_stream ? device->ops->open_stream(device, &stream->handle) : GPUC_OK;
}

void stream_done(struct stream *stream) {
    workers_free(stream->thread);
    if (stream->handle)
        stream->device->ops->close_stream(stream->device, stream->handle);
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
            job->blocks[i]
                ? job->blocks[i]->region
                : region_at(job->scratch->region, scratch_start + plan->buffers[i].offset);
        addresses[i] = region.offset + (stream->device->opaque_slabs ? 0 : (uintptr_t)region.slab);
    }
    if (plan->row_words)
        plan_fill_row(plan, addresses, job->scalars.data, job->row);
    return GPUC_OK;
}

gpuc_status stream_bind(struct stream *stream, struct job *job) {
    size_t staged = 0;
    for (size_t i = 0; i < job->result_count; i++) {
        struct result *result = &job->results[i];
        size_t bytes = job_result_bytes(job, i);
        if (result->segment) {
            result->bytes = result->segment->data;
        } else if (result->read && bytes <= STAGING_BYTES - staged) {
            result->bytes = stream->staging + staged;
            staged += round_up(bytes, 16);
        } else if (result->read && !(result->bytes = arena_alloc(job->arena, bytes, 1))) {
            return FAIL_NO_MEMORY();
        }
    }
    return bind_buffers(stream, job);
}

static bool is_quick_copy(const struct stream *stream, const struct segment *segment, size_t size) {
    if (stream->device->host_slabs)
        return size <= QUICK_UPLOAD;
    return segment ? segment->pinned : size <= QUICK_UPLOAD;
}

bool stream_is_quick(const struct stream *stream, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    bool quick =
        job->executable->warm && job->size < stream->device->engine_work_limit &&
        job->argument_count + job->result_count + (size_t)plan->step_count <= QUICK_COMMANDS &&
        plan_table_bytes(plan) <= QUICK_UPLOAD;
    for (size_t i = 0; quick && i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        quick = argument->tensor ? !argument->elsewhere
                                 : is_quick_copy(stream, argument->segment, argument->size);
    }
    /* A download into ordinary memory waits for the whole job. */
    bool has_fast_staging = stream->pinned || stream->device->host_slabs;
    for (size_t i = 0; quick && i < job->result_count; i++) {
        const struct result *result = &job->results[i];
        bool staged = (uintptr_t)result->bytes - (uintptr_t)stream->staging < STAGING_BYTES;
        quick = !result->read || ((result->segment || (staged && has_fast_staging)) &&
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

static gpuc_status launch_steps(struct stream *stream, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    TRY(upload(stream, job->scratch->region, job->row, plan_table_bytes(plan)));
    for (int i = 0; i < plan->step_count; i++) {
        const struct routine *routine = job->executable->routines[i];
        struct launch launch = {
            .step = &plan->steps[i],
            .routine = routine ? routine->loaded : NULL,
            .buffers = job->regions,
            .table = job->scratch->region,
            .row_words = (uint32_t)plan->row_words,
            .jobs = 1,
        };
        TRY(stream->device->ops->launch(stream->device, stream->handle, &launch));
    }
    return GPUC_OK;
}

gpuc_status stream_issue(struct stream *stream, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        if (argument->elsewhere)
            TRY(bring(stream, job->regions[i], argument->elsewhere, argument->size));
        else if (!argument->tensor)
            TRY(upload(stream, job->regions[i], argument->bytes, argument->size));
    }
    if (plan->step_count)
        TRY(launch_steps(stream, job));
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].read)
            TRY(download(stream, job->results[i].bytes, job->regions[plan->outputs[i]],
                         job_result_bytes(job, i)));
    return GPUC_OK;
}
