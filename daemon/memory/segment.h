/* Shared memory, in which large values travel between a client and a device.
 *
 * Making a segment and pinning it costs about 1 ms for each MiB, so each session has a pool of
 * them. A segment never serves another session: its client can map it for ever. Its memory may
 * become a segment of a second session of the same user, and is then used only that once. For the
 * engine thread only. */
#pragma once

#include "base/table.h"
#include "daemon/device/device.h"
#include "daemon/engine/promise.h"
#include "daemon/engine/quota.h"
#include "daemon/engine/workers.h"

/* What all pools have in common. */
struct segment_source {
    struct workers *workers;
    struct device *pinner; /* a device that can pin, or NULL */
    size_t pool_limit;     /* bytes */
    struct {
        uint64_t live, bytes, created, reused;
    } statistics;
};

/* What the pools of one user have in common. A segment counts even after it has left its pool. */
struct segment_owner {
    struct quota quota;
    size_t count, idle_bytes;
    LIST_HEAD(, segment_pool) pools;
};

struct segment {
    struct promise ready; /* the members up to `pinned` are set once it is */
    void *data;
    int fd; /* -1 once it has been passed on, if descriptors are scarce */
    bool pinned;
    struct {
        struct device *device;
        void *slab;
    } wraps[DEVICE_LIMIT]; /* for the unified devices that have worked in it */

    uint64_t id;
    size_t size;
    int references;
    int leases;     /* how many of the references are the client's */
    bool is_passed; /* its client has been sent the descriptor */
    bool retired;
    bool is_exposed; /* another process may have it mapped, so it is neither reused nor emptied */
    int64_t idle_since;
    struct segment_source *source;
    struct segment_owner *owner;
    struct segment_pool *pool; /* NULL once it has left it */
    struct table_entry entry;
    TAILQ_ENTRY(segment) link;
    struct task task;
};

struct segment_pool {
    struct segment_source *source;
    struct segment_owner *owner;
    LIST_ENTRY(segment_pool) link; /* among the owner's, until it is done */
    struct table segments;         /* by id */
    TAILQ_HEAD(, segment) idle;    /* the latest first */
    struct segment *in_making;
    size_t bytes, idle_bytes, idle_count;
    uint64_t last_id;
    bool is_done;
    bool has_exposed; /* or has had */
    /* Tells the client that it can unmap a segment. */
    void (*retired)(struct segment_pool *pool, uint64_t id);
};

void segment_pool_init(struct segment_pool *pool, struct segment_source *source,
                       struct segment_owner *owner,
                       void (*retired)(struct segment_pool *pool, uint64_t id));
/* Ends every lease. Segments that jobs still hold go when those let go. */
void segment_pool_done(struct segment_pool *pool);
/* Retires the segments that have not been used since the time `idle_since`. */
void segment_pool_trim(struct segment_pool *pool, int64_t idle_since);

/* A reference to a segment of at least `size` bytes, which may not be ready yet. A pool makes one
 * at a time, so that no session fills the workers' queue: PENDING resumes `waiter` to ask again. */
MUST_CHECK gpuc_status segment_acquire(struct segment_pool *pool, size_t size, struct task *waiter,
                                       struct segment **segment);
/* The same for a new segment with the very memory of `other`, which must be exposed and still have
 * its descriptor. */
MUST_CHECK gpuc_status segment_adopt(struct segment_pool *pool, const struct segment *other,
                                     struct task *waiter, struct segment **segment);
/* What a new segment for these bytes lacks that the end of some job could give it. */
enum scarcity { NO_SCARCITY, SCARCE_IN_SESSION, SCARCE_FOR_USER };
enum scarcity segment_scarcity(const struct segment_pool *pool, size_t wanted);
/* Borrows the segment that the client holds under this id. */
MUST_CHECK gpuc_status segment_find_leased(const struct segment_pool *pool, uint64_t id,
                                           struct segment **segment);
/* Whether the pool can spare a segment to be a tensor's home, and still serve for transport. */
bool segment_pool_is_roomy(const struct segment_pool *pool, size_t size);
/* The ready segment as a slab of a unified device. */
MUST_CHECK gpuc_status segment_wrap(struct segment *segment, struct device *device, void **slab);
void segment_lease(struct segment *segment);
void segment_end_lease(struct segment *segment);
/* The segment must be in a pool. */
void segment_expose(struct segment *segment);

static inline struct segment *segment_ref(struct segment *segment) {
    segment->references++;
    return segment;
}

void segment_unref(struct segment *segment);
