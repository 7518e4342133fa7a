#include "daemon/memory/allocator.h"

/* The granularity of the drivers' own large pages. */
#define LARGE_PAGE (2 * MIB)
/* How far a bin is searched for the best fit, so that fragments cannot slow the engine. */
#define SEARCH_DEPTH 16

static int bin_of(size_t size) {
    return 63 - __builtin_clzll(size);
}

static bool is_whole_slab(const struct block *block) {
    return !block->before && !block->after;
}

static void add_free(struct allocator *allocator, struct block *block) {
    LIST_INSERT_HEAD(&allocator->free[bin_of(block->size)], block, link);
}

/* ---- The driver ---- */

static gpuc_status call_driver(struct task *task) {
    struct allocator *allocator = CONTAINER_OF(task, struct allocator, task);
    struct device *device = allocator->device;
    struct block *slab;
    LIST_FOREACH(slab, &allocator->outgoing, link)
        device->ops->release(device, slab->region.slab, slab->size);
    slab = allocator->incoming;
    return slab ? device->ops->allocate(device, slab->size, &slab->region.slab) : GPUC_OK;
}

static void start_driver(struct allocator *allocator);

static void driver_answered(struct task *task) {
    struct allocator *allocator = CONTAINER_OF(task, struct allocator, task);
    struct allocator_statistics *statistics = &allocator->statistics;
    for (struct block *slab = LIST_FIRST(&allocator->outgoing), *next; slab; slab = next) {
        next = LIST_NEXT(slab, link);
        statistics->reserved -= slab->size;
        statistics->driver_releases++;
        allocator->refused = 0;
        free(slab);
    }
    LIST_INIT(&allocator->outgoing);

    struct block *slab = TAKE(allocator->incoming);
    if (slab && task->outcome.status == GPUC_OK) {
        statistics->reserved += slab->size;
        statistics->driver_allocations++;
        add_free(allocator, slab);
    } else if (slab) {
        allocator->refused = slab->size;
        free(slab);
    }
    allocator->busy = false;
    allocator->changed(allocator);
    start_driver(allocator);
}

/* Has a worker release the surplus and allocate what is incoming, if there is either. */
static void start_driver(struct allocator *allocator) {
    if (allocator->busy || (LIST_EMPTY(&allocator->surplus) && !allocator->incoming))
        return;
    for (struct block *slab; (slab = LIST_FIRST(&allocator->surplus));) {
        LIST_REMOVE(slab, link);
        LIST_INSERT_HEAD(&allocator->outgoing, slab, link);
    }
    allocator->busy = true;
    workers_submit(allocator->workers, &allocator->task, call_driver, driver_answered);
}

void allocator_trim(struct allocator *allocator, int64_t idle_since) {
    if (allocator->used_at > idle_since)
        return;
    for (int bin = 0; bin < ALLOCATOR_BINS; bin++) {
        for (struct block *block = LIST_FIRST(&allocator->free[bin]), *next; block; block = next) {
            next = LIST_NEXT(block, link);
            if (is_whole_slab(block)) {
                LIST_REMOVE(block, link);
                LIST_INSERT_HEAD(&allocator->surplus, block, link);
            }
        }
    }
    start_driver(allocator);
}

static gpuc_status out_of_memory(const struct allocator *allocator, size_t size) {
    return FAIL(GPUC_OUT_OF_MEMORY, "out of memory on %s: %zu bytes wanted, %zu of %zu in use",
                allocator->device->info.name, size, allocator->statistics.used,
                allocator->statistics.limit);
}

/* Whether it has evicted any. `wanted` is what that should free if slabs were never cut. */
static bool evict(struct allocator *allocator, size_t size, size_t wanted) {
    struct quota all = allocator_as_quota(allocator);
    return spares_evict(&(struct shortage){.allocator = allocator}, quota_shortfall(&all, size),
                        wanted);
}

/* Succeeds if it has evicted something, which need not be enough. */
static gpuc_status make_room(struct allocator *allocator, size_t size) {
    const struct allocator_statistics *statistics = &allocator->statistics;
    size_t room = statistics->limit - statistics->reserved;
    allocator_trim(allocator, INT64_MAX);
    allocator->refused = 0;
    if (allocator->busy)
        return PENDING;
    size_t used = statistics->used;
    /* Dropping remembered jobs may free memory too. */
    bool has_freed =
        evict(allocator, size, size > room ? size - room : size) || statistics->used < used;
    return has_freed ? GPUC_OK : out_of_memory(allocator, size);
}

bool allocator_yield(struct allocator *allocator, size_t size) {
    allocator_trim(allocator, INT64_MAX);
    while (!allocator->busy && evict(allocator, 0, size))
        allocator_trim(allocator, INT64_MAX);
    return allocator->busy;
}

/* Asks the driver for a slab that holds `size`, or makes room for one. */
static gpuc_status grow(struct allocator *allocator, size_t size) {
    const struct allocator_statistics *statistics = &allocator->statistics;
    if (size > allocator->device->info.max_allocation)
        return FAIL(GPUC_OUT_OF_MEMORY,
                    "out of memory on %s: %zu bytes wanted, at most %zu at once",
                    allocator->device->info.name, size, allocator->device->info.max_allocation);
    if (size > statistics->limit)
        return out_of_memory(allocator, size);
    if (allocator->busy)
        return PENDING;

    size_t slab = size <= allocator->slab_size ? allocator->slab_size
                  : allocator->slab_size       ? round_up(size, LARGE_PAGE)
                                               : size;
    size_t room = (statistics->limit - statistics->reserved) / DEVICE_ALIGNMENT * DEVICE_ALIGNMENT;
    if (allocator->refused && room >= allocator->refused)
        room = allocator->refused - 1;
    if (slab > room || slab > allocator->device->info.max_allocation)
        slab = size;
    if (slab > room)
        return make_room(allocator, size);

    allocator->incoming = malloc(sizeof(struct block));
    if (!allocator->incoming)
        return FAIL_NO_MEMORY();
    *allocator->incoming = (struct block){.size = slab, .allocator = allocator};
    start_driver(allocator);
    return PENDING;
}

/* ---- Blocks ---- */

/* A slab of its own is never cut, so that a small tensor cannot keep a large slab from the driver.
 */
static size_t largest_fit(const struct allocator *allocator, size_t size) {
    if (size <= allocator->slab_size)
        return allocator->slab_size;
    return allocator->slab_size ? round_up(size + size / 4, LARGE_PAGE) : size;
}

static struct block *best_fit(const struct allocator *allocator, size_t size) {
    size_t most = largest_fit(allocator, size);
    struct block *best = NULL, *block;
    for (int bin = bin_of(size); bin <= bin_of(most) && !best; bin++) {
        int depth = 0;
        LIST_FOREACH(block, &allocator->free[bin], link) {
            if (block->size >= size && block->size <= most && (!best || block->size < best->size))
                best = block;
            if (++depth == SEARCH_DEPTH && size <= allocator->slab_size)
                break;
        }
    }
    return best;
}

/* Without the memory to describe the rest, the block simply stays whole. */
static void cut(struct allocator *allocator, struct block *block, size_t size) {
    struct block *rest = block->size > size ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (struct block){
        .region = {block->region.slab, block->region.offset + size},
        .size = block->size - size,
        .allocator = allocator,
        .before = block,
        .after = block->after,
    };
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    add_free(allocator, rest);
}

static void count_use(struct allocator *allocator, size_t size) {
    struct allocator_statistics *statistics = &allocator->statistics;
    statistics->allocations++;
    statistics->used += size;
    if (statistics->used > statistics->peak)
        statistics->peak = statistics->used;
}

gpuc_status allocator_take(struct allocator *allocator, size_t size, struct block **out) {
    size = round_up(size ? size : 1, allocator->slab_size ? DEVICE_ALIGNMENT : DEVICE_OVERREAD);
    allocator->used_at = now_ns();
    struct block *block;
    while (!(block = best_fit(allocator, size)))
        TRY(grow(allocator, size));
    LIST_REMOVE(block, link);
    if (size <= allocator->slab_size)
        cut(allocator, block, size);

    count_use(allocator, block->size);
    *out = block_ref(block);
    return GPUC_OK;
}

gpuc_status allocator_charge(struct allocator *allocator, size_t size) {
    struct allocator_statistics *statistics = &allocator->statistics;
    size_t incoming = allocator->incoming ? allocator->incoming->size : 0;
    while (size > statistics->limit - statistics->reserved - incoming)
        TRY(make_room(allocator, size));
    statistics->reserved += size;
    count_use(allocator, size);
    return GPUC_OK;
}

void allocator_refund(struct allocator *allocator, size_t size) {
    allocator->statistics.reserved -= size;
    allocator->statistics.used -= size;
    allocator->refused = 0;
    allocator->changed(allocator);
}

static gpuc_status adopt(struct allocator *allocator, struct segment *segment, size_t size,
                         struct block **out) {
    void *slab;
    TRY(segment_wrap(segment, allocator->device, &slab));
    AUTO(free) struct block *block = malloc(sizeof *block);
    if (!block)
        return FAIL_NO_MEMORY();
    TRY(allocator_charge(allocator, size));
    *block =
        (struct block){{slab, 0}, size, .allocator = allocator, .segment = segment_ref(segment)};
    *out = block_ref(TAKE(block));
    return GPUC_OK;
}

gpuc_status allocator_check_quota(const struct allocator *allocator, const struct quota *quota,
                                  size_t size) {
    for (size_t needed; (needed = quota_shortfall(quota, size)) > 0;)
        if (!spares_evict(&(struct shortage){allocator, quota, false}, needed, needed))
            break;
    if (quota_has_room(quota, size))
        return GPUC_OK;
    gpuc_status status = FAIL_OVER_QUOTA(quota, size, "device_memory");
    return FAIL_WITHIN(status, "%s", allocator->device->info.name);
}

gpuc_status allocator_take_for(struct allocator *allocator, struct quota *quota,
                               struct segment *home, size_t size, struct block **block) {
    TRY(allocator_check_quota(allocator, quota, size));
    TRY(home ? adopt(allocator, home, size, block) : allocator_take(allocator, size, block));
    (*block)->quota = quota;
    quota->used += (*block)->size;
    return GPUC_OK;
}

static void absorb_next(struct block *block) {
    struct block *next = block->after;
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

void block_unref(struct block *block) {
    if (!block || --block->references > 0)
        return;
    struct allocator *allocator = block->allocator;
    if (block->quota)
        TAKE(block->quota)->used -= block->size;
    allocator->statistics.used -= block->size;
    allocator->used_at = now_ns();
    if (block->segment) {
        allocator->statistics.reserved -= block->size;
        segment_unref(block->segment);
        free(block);
        return;
    }
    if (!allocator->slab_size) {
        LIST_INSERT_HEAD(&allocator->surplus, block, link);
        start_driver(allocator);
        return;
    }
    if (block->after && block->after->references == 0) {
        LIST_REMOVE(block->after, link);
        absorb_next(block);
    }
    if (block->before && block->before->references == 0) {
        block = block->before;
        LIST_REMOVE(block, link);
        absorb_next(block);
    }
    add_free(allocator, block);
}
