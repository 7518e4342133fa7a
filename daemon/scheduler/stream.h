/* One of a device's ordered queues. */
#pragma once

#include "daemon/memory/allocator.h"

#include <pthread.h>

/* Pinned memory for small values on their way, and for copies between devices. */
#define STAGING_BYTES MIB
/* Device memory for the argument table of a batch that replays: that must not move. */
#define FIXED_TABLE_BYTES (256 * KIB)

struct stream {
    struct device *device;
    void *handle;     /* the one of these two that is in use */
    void *handles[2]; /* ordinary, then urgent if the device has that */
    void *table;      /* a slab, on a device that reads pinned memory */
    char *staging;
    struct workers *thread; /* issues what would hold the engine up */
    int number;
    bool pinned; /* its staging memory */

    bool polled;         /* the engine issued the batch, and must look for its end */
    struct batch *batch; /* at most one is on the device, so that order is decided in the daemon */
    uint64_t jobs;
};

/* A stream on which any thread can fetch a device's memory for another device, or clear it. */
struct ferry {
    pthread_mutex_t lock;
    struct stream stream;
};

/* On failure, stream_done is still due. */
MUST_CHECK gpuc_status stream_init(struct stream *stream, struct device *device);
void stream_done(struct stream *stream);

/* For an idle stream: whether what comes next overtakes the work of ordinary streams. */
void stream_set_urgent(struct stream *stream, bool urgent);

/* As the device's calls. Even after a failure, commands may be running. */
MUST_CHECK gpuc_status stream_upload(struct stream *stream, struct region to, const void *from,
                                     size_t size);
MUST_CHECK gpuc_status stream_download(struct stream *stream, void *to, struct region from,
                                       size_t size);
MUST_CHECK gpuc_status stream_finish(struct stream *stream, bool *done);
/* Copies part of another device's block. May wait. */
MUST_CHECK gpuc_status stream_bring(struct stream *stream, struct region to,
                                    const struct block *from, size_t offset, size_t size);

/* Waits. For a device with an `export_grain`. */
MUST_CHECK gpuc_status ferry_clear(struct ferry *ferry, struct region to, size_t size);
