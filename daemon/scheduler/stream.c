#include "daemon/scheduler/stream.h"

#include "daemon/scheduler/executor.h"

gpuc_status stream_init(struct stream *stream, struct device *device) {
    stream->device = device;
    stream->staging = aligned_alloc((size_t)sysconf(_SC_PAGESIZE), STAGING_BYTES);
    if (!stream->staging)
        return FAIL_NO_MEMORY();
    stream->pinned =
        device->ops->pin && device->ops->pin(device, stream->staging, STAGING_BYTES) == GPUC_OK;
    if (device->reads_pinned)
        TRY(device->ops->allocate(device, FIXED_TABLE_BYTES, &stream->table));
    for (int urgent = 0; device->ops->open_stream && urgent <= device->has_urgent_streams; urgent++)
        TRY(device->ops->open_stream(device, urgent, &stream->handles[urgent]));
    stream_set_urgent(stream, false);
    return GPUC_OK;
}

void stream_done(struct stream *stream) {
    workers_free(stream->thread);
    for (size_t i = 0; i < COUNT_OF(stream->handles) && stream->handles[i]; i++)
        stream->device->ops->close_stream(stream->device, stream->handles[i]);
    if (stream->table)
        stream->device->ops->release(stream->device, stream->table, FIXED_TABLE_BYTES);
    if (stream->pinned)
        stream->device->ops->unpin(stream->device, stream->staging);
    free(stream->staging);
}

void stream_set_urgent(struct stream *stream, bool urgent) {
    stream->handle = stream->handles[urgent && stream->device->has_urgent_streams];
}

gpuc_status stream_upload(struct stream *stream, struct region to, const void *from, size_t size) {
    return stream->device->ops->upload(stream->device, stream->handle, to, from, size);
}

gpuc_status stream_download(struct stream *stream, void *to, struct region from, size_t size) {
    return stream->device->ops->download(stream->device, stream->handle, to, from, size);
}

gpuc_status stream_finish(struct stream *stream, bool *done) {
    if (stream->device->ops->finish)
        return stream->device->ops->finish(stream->device, stream->handle, done);
    if (done)
        *done = true;
    return GPUC_OK;
}

static gpuc_status fetch(struct ferry *ferry, void *to, struct region from, size_t size) {
    pthread_mutex_lock(&ferry->lock);
    gpuc_status status = stream_download(&ferry->stream, to, from, size);
    if (status == GPUC_OK)
        status = stream_finish(&ferry->stream, NULL);
    pthread_mutex_unlock(&ferry->lock);
    return status;
}

gpuc_status ferry_clear(struct ferry *ferry, struct region to, size_t size) {
    struct stream *stream = &ferry->stream;
    pthread_mutex_lock(&ferry->lock);
    gpuc_status status = stream->device->ops->clear(stream->device, stream->handle, to, size);
    if (status == GPUC_OK)
        status = stream_finish(stream, NULL);
    pthread_mutex_unlock(&ferry->lock);
    return status;
}

/* Through staging, unless one of the two is host memory. */
gpuc_status stream_bring(struct stream *stream, struct region to, const struct block *block,
                         size_t offset, size_t size) {
    struct executor *source = CONTAINER_OF(block->allocator, struct executor, allocator);
    struct region from = region_at(block->region, offset);
    if (block->segment)
        return stream_upload(stream, to, (char *)block->segment->data + offset, size);
    if (source->device->host_slabs)
        return stream_upload(stream, to, region_address(from), size);
    if (stream->device->host_slabs)
        return fetch(&source->ferry, region_address(to), from, size);
    for (size_t done = 0; done < size; done += STAGING_BYTES) {
        size_t piece = size - done < STAGING_BYTES ? size - done : STAGING_BYTES;
        TRY(fetch(&source->ferry, stream->staging, region_at(from, done), piece));
        TRY(stream_upload(stream, region_at(to, done), stream->staging, piece));
        TRY(stream_finish(stream, NULL));
    }
    return GPUC_OK;
}
