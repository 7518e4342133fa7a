#include "daemon/memory/segment.h"

#include "daemon/config.h"
#include "proto/wire.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#define SMALLEST_SEGMENT (128 * KIB)
/* Each is a mapping, of which a process has some 65,000. */
#define MAX_SEGMENTS 16384
/* One that the client has never been lent also takes a descriptor. */
#define MAX_HOMES 512
#define HUGE_PAGE (2 * MIB)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* of Linux 6.1 */
#endif

/* Eight sizes to each doubling, so that similar values can share a segment and little is wasted. */
static size_t size_class(size_t size) {
    if (size <= SMALLEST_SEGMENT)
        return SMALLEST_SEGMENT;
    return round_up(size, (size_t)ceil_pow2((int64_t)size) / 16);
}

/* Huge pages are several times quicker to make and to pin. Systems seldom give them to shared
 * memory unasked, but will grow one from a single page of an aligned mapping. They are free to
 * decline. */
static void ask_for_huge_pages(int fd, size_t size) {
    size_t whole = size / HUGE_PAGE * HUGE_PAGE, room = whole + HUGE_PAGE;
    void *area =
        whole ? mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (area == MAP_FAILED)
        return;
    for (size_t page = 0; page < whole; page += HUGE_PAGE)
        fallocate(fd, 0, (off_t)(page + HUGE_PAGE - 1), 1);
    void *aligned = (void *)round_up((uintptr_t)area, HUGE_PAGE);
    if (mmap(aligned, whole, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED)
        madvise(aligned, whole, MADV_COLLAPSE);
    munmap(area, room);
}

/* Sealed, since a client that shrank it would crash the daemon. Allocated now, so that a lack of
 * memory is an error here and not a signal later. */
static gpuc_status allocate(struct segment *segment) {
    segment->fd = memfd_create("gpuc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (segment->fd >= 0)
        ask_for_huge_pages(segment->fd, segment->size);
    if (segment->fd < 0 || fallocate(segment->fd, 0, 0, (off_t)segment->size) != 0 ||
        fcntl(segment->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return FAIL_ERRNO(GPUC_OUT_OF_MEMORY, "cannot make %zu bytes of shared memory",
                          segment->size);
    return GPUC_OK;
}

static gpuc_status create(struct task *task) {
    struct segment *segment = CONTAINER_OF(task, struct segment, task);
    if (segment->fd < 0)
        TRY(allocate(segment));
    void *data = mmap(NULL, segment->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                      segment->fd, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO(GPUC_OUT_OF_MEMORY, "cannot map %zu bytes of shared memory",
                          segment->size);
    segment->data = data;
    /* Copies work without pinning, only more slowly. */
    struct device *pinner = segment->source->pinner;
    segment->pinned = pinner && pinner->ops->pin(pinner, data, segment->size) == GPUC_OK;
    return GPUC_OK;
}

static void created(struct task *task) {
    struct segment *segment = CONTAINER_OF(task, struct segment, task);
    if (segment->pool)
        segment->pool->in_making = NULL;
    promise_settle(&segment->ready, error_raise(&task->outcome));
    segment_unref(segment);
}

static gpuc_status destroy(struct task *task) {
    struct segment *segment = CONTAINER_OF(task, struct segment, task);
    struct device *pinner = segment->source->pinner;
    for (size_t i = 0; i < COUNT_OF(segment->wraps) && segment->wraps[i].device; i++)
        segment->wraps[i].device->ops->unwrap(segment->wraps[i].device, segment->wraps[i].slab);
    if (segment->pinned)
        pinner->ops->unpin(pinner, segment->data);
    /* A sleeping client still has it mapped. Otherwise it may hold a result, which must stay. */
    if (segment->data && segment->retired)
        madvise(segment->data, segment->size, MADV_REMOVE);
    if (segment->data)
        munmap(segment->data, segment->size);
    close_at_scope_end(&segment->fd);
    return GPUC_OK;
}

static void destroyed(struct task *task) {
    struct segment *segment = CONTAINER_OF(task, struct segment, task);
    segment->source->statistics.live--;
    segment->source->statistics.bytes -= segment->size;
    promise_done(&segment->ready);
    free(segment);
}

static void leave_pool(struct segment *segment) {
    struct segment_pool *pool = TAKE(segment->pool);
    table_remove(&pool->segments, &segment->entry);
    pool->bytes -= segment->size;
}

static struct segment *take_idle(struct segment_pool *pool, struct segment *segment) {
    TAILQ_REMOVE(&pool->idle, segment, link);
    pool->idle_bytes -= segment->size;
    pool->owner->idle_bytes -= segment->size;
    pool->idle_count--;
    return segment_ref(segment);
}

void segment_unref(struct segment *segment) {
    if (!segment || --segment->references > 0)
        return;
    if (segment->pool && segment->is_exposed) {
        segment->pool->retired(segment->pool, segment->id);
    } else if (segment->pool && segment->ready.status == GPUC_OK) {
        segment->idle_since = now_ns();
        TAILQ_INSERT_HEAD(&segment->pool->idle, segment, link);
        segment->pool->idle_bytes += segment->size;
        segment->owner->idle_bytes += segment->size;
        segment->pool->idle_count++;
        return;
    }
    if (segment->pool)
        leave_pool(segment);
    segment->owner->quota.used -= segment->size;
    segment->owner->count--;
    workers_submit(segment->source->workers, &segment->task, destroy, destroyed);
}

void segment_pool_init(struct segment_pool *pool, struct segment_source *source,
                       struct segment_owner *owner,
                       void (*retired)(struct segment_pool *pool, uint64_t id)) {
    *pool = (struct segment_pool){.source = source, .owner = owner, .retired = retired};
    LIST_INSERT_HEAD(&owner->pools, pool, link);
    TAILQ_INIT(&pool->idle);
}

void segment_pool_done(struct segment_pool *pool) {
    if (!pool->is_done)
        LIST_REMOVE(pool, link);
    pool->is_done = true;
    for (struct segment *segment; (segment = TABLE_OWNER(pool->segments.first, struct segment));) {
        if (segment->references == 0)
            take_idle(pool, segment);
        else
            segment->references += 1 - segment->leases;
        segment->leases = 0;
        leave_pool(segment);
        segment_unref(segment);
    }
}

void segment_pool_trim(struct segment_pool *pool, int64_t idle_since) {
    for (struct segment *segment = TAILQ_FIRST(&pool->idle), *next; segment; segment = next) {
        next = TAILQ_NEXT(segment, link);
        if (segment->idle_since > idle_since)
            continue;
        leave_pool(take_idle(pool, segment));
        segment->retired = true;
        pool->retired(pool, segment->id);
        segment_unref(segment);
    }
}

static bool has_room(const struct segment_pool *pool, size_t size) {
    struct quota own = {.limit = pool->source->pool_limit, .used = pool->bytes};
    return quota_has_room(&own, size) && table_count(&pool->segments) < MAX_SEGMENTS;
}

/* Mappings are as scarce as bytes, so a user who has a limit on the one has on the other too. */
static bool has_too_many(const struct segment_owner *owner) {
    return owner->count >= MAX_SEGMENTS && owner->quota.limit < UNLIMITED;
}

static gpuc_status make_room_for_owner(struct segment_owner *owner, size_t size) {
    struct segment_pool *pool;
    LIST_FOREACH(pool, &owner->pools, link)
        if (!quota_has_room(&owner->quota, size) || has_too_many(owner))
            segment_pool_trim(pool, INT64_MAX);
    if (has_too_many(owner))
        return FAIL(GPUC_OVER_LIMIT, "out of shared memory: user %u holds %zu buffers",
                    owner->quota.user, owner->count);
    return quota_has_room(&owner->quota, size)
               ? GPUC_OK
               : FAIL_OVER_QUOTA(&owner->quota, size, "shared_memory");
}

/* Takes over `memory`, a memfd of `size` bytes, on success; or makes one if that is -1. */
static gpuc_status add_segment(struct segment_pool *pool, size_t size, int *memory,
                               struct task *waiter, struct segment **out) {
    struct segment_source *source = pool->source;
    if (pool->in_making)
        return promise_await(&pool->in_making->ready, waiter);
    if (!has_room(pool, size))
        segment_pool_trim(pool, INT64_MAX);
    if (!has_room(pool, size))
        return FAIL(GPUC_OVER_LIMIT,
                    "out of shared memory: %zu bytes wanted, and the session holds %zu of its %zu "
                    "in %zu buffers",
                    size, pool->bytes, source->pool_limit, table_count(&pool->segments));
    TRY(make_room_for_owner(pool->owner, size));
    AUTO(free) struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return FAIL_NO_MEMORY();
    *segment = (struct segment){
        .id = ++pool->last_id, .size = size, .source = source, .owner = pool->owner, .pool = pool};
    promise_init(&segment->ready);
    TRY(table_add(&pool->segments, &segment->entry, &segment->id, sizeof segment->id));
    segment->fd = take_fd(memory);
    pool->in_making = segment;
    pool->bytes += size;
    pool->owner->quota.used += size;
    pool->owner->count++;
    source->statistics.live++;
    source->statistics.bytes += size;
    source->statistics.created += segment->fd < 0;
    workers_submit(source->workers, &segment_ref(segment)->task, create, created);
    *out = segment_ref(TAKE(segment));
    return GPUC_OK;
}

static size_t segment_size(const struct segment_pool *pool, size_t wanted) {
    return wanted <= pool->source->pool_limit ? size_class(wanted) : wanted;
}

static struct segment *find_idle(const struct segment_pool *pool, size_t size) {
    struct segment *idle = TAILQ_FIRST(&pool->idle);
    while (idle && (idle->size < size || idle->size / 2 >= size))
        idle = TAILQ_NEXT(idle, link);
    return idle;
}

gpuc_status segment_acquire(struct segment_pool *pool, size_t wanted, struct task *waiter,
                            struct segment **out) {
    size_t size = segment_size(pool, wanted);
    struct segment *idle = find_idle(pool, size);
    if (!idle)
        return add_segment(pool, size, &(int){-1}, waiter, out);
    pool->source->statistics.reused++;
    *out = take_idle(pool, idle);
    return GPUC_OK;
}

/* A segment has a descriptor at least until its client has been lent it. */
static bool has_descriptors(const struct segment_source *source) {
    return wire_may_keep_descriptor(source->statistics.live);
}

enum scarcity segment_scarcity(const struct segment_pool *pool, size_t wanted) {
    const struct segment_owner *owner = pool->owner;
    size_t size = segment_size(pool, wanted);
    if (size > pool->source->pool_limit || size > owner->quota.limit || find_idle(pool, size))
        return NO_SCARCITY;
    if (pool->bytes - pool->idle_bytes > pool->source->pool_limit - size)
        return SCARCE_IN_SESSION;
    bool fits = owner->quota.used - owner->idle_bytes <= owner->quota.limit - size;
    return fits && has_descriptors(pool->source) ? NO_SCARCITY : SCARCE_FOR_USER;
}

gpuc_status segment_adopt(struct segment_pool *pool, const struct segment *other,
                          struct task *waiter, struct segment **out) {
    AUTO(close) int memory = fcntl(other->fd, F_DUPFD_CLOEXEC, 0);
    if (memory < 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "the daemon cannot pass on shared memory");
    TRY(add_segment(pool, other->size, &memory, waiter, out));
    segment_expose(*out);
    return GPUC_OK;
}

gpuc_status segment_find_leased(const struct segment_pool *pool, uint64_t id,
                                struct segment **segment) {
    *segment = TABLE_OWNER(table_find(&pool->segments, &id, sizeof id), struct segment);
    if (!*segment || (*segment)->leases == 0)
        return FAIL(GPUC_INVALID, "unknown segment %" PRIu64, id);
    return GPUC_OK;
}

bool segment_pool_is_roomy(const struct segment_pool *pool, size_t size) {
    const struct segment_owner *owner = pool->owner;
    return pool->bytes - pool->idle_bytes + size <= pool->source->pool_limit / 2 &&
           owner->quota.used - owner->idle_bytes + size <= owner->quota.limit / 2 &&
           (owner->count < MAX_SEGMENTS / 2 || owner->quota.limit == UNLIMITED) &&
           table_count(&pool->segments) - pool->idle_count < MAX_HOMES &&
           has_descriptors(pool->source);
}

gpuc_status segment_wrap(struct segment *segment, struct device *device, void **slab) {
    size_t i = 0;
    while (segment->wraps[i].device && segment->wraps[i].device != device)
        i++;
    if (!segment->wraps[i].device)
        TRY(device->ops->wrap(device, segment->data, segment->size, &segment->wraps[i].slab));
    segment->wraps[i].device = device;
    *slab = segment->wraps[i].slab;
    return GPUC_OK;
}

void segment_lease(struct segment *segment) {
    segment_ref(segment)->leases++;
}

void segment_expose(struct segment *segment) {
    segment->is_exposed = segment->pool->has_exposed = true;
}

void segment_end_lease(struct segment *segment) {
    segment->leases--;
    segment_unref(segment);
}
