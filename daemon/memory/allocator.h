/* A device's memory cache. It takes slabs from the driver, on a worker, and hands out blocks of
 * them. A block is freed only after the device has finished with it, so any stream may have it
 * next. For the engine thread only. */
#pragma once

#include "daemon/memory/segment.h"
#include "daemon/memory/spare.h"

#define ALLOCATOR_BINS 64

struct block {
    struct region region;
    size_t size;
    int references; /* 0 while it is free */
    int replicas;   /* how many of the references are of tensors whose home is elsewhere */
    struct allocator *allocator;
    struct segment *segment;      /* a reference, if the block is that and not part of a slab */
    struct quota *quota;          /* that it counts towards, or NULL */
    struct block *before, *after; /* in its slab */
    LIST_ENTRY(block) link;
};

LIST_HEAD(block_list, block);

struct allocator_statistics {
    size_t limit, reserved, used, peak; /* bytes; `reserved` is what the driver has given */
    uint64_t allocations, driver_allocations, driver_releases;
};

struct allocator {
    struct device *device;
    struct workers *workers;
    /* Called when the driver has answered, or after a refund: what was PENDING can be asked for
     * again. */
    void (*changed)(struct allocator *allocator);
    /* Smaller blocks are cut from slabs of this size; a larger one is a slab of its own. */
    size_t slab_size;
    struct allocator_statistics statistics;

    struct block_list free[ALLOCATOR_BINS]; /* by the logarithm of their size */
    struct block_list surplus;              /* whole slabs, to be given back */
    int64_t used_at;

    /* The one call of the driver that may be under way. */
    bool busy;
    struct task task;
    struct block *incoming;
    struct block_list outgoing;
    size_t refused; /* the size of a slab that the driver would not give, or 0 */
};

/* If need be, gives unused slabs back and then evicts spares. Fails with GPUC_OUT_OF_MEMORY only if
 * nothing short of freeing blocks that are in use would help. */
MUST_CHECK gpuc_status allocator_take(struct allocator *allocator, size_t size,
                                      struct block **block);
/* The same for memory that the caller will get from the driver itself, until it is refunded. */
MUST_CHECK gpuc_status allocator_charge(struct allocator *allocator, size_t size);
void allocator_refund(struct allocator *allocator, size_t size);
/* Fails with GPUC_OVER_LIMIT unless a user's quota of this device has room for `size` bytes, after
 * evicting that user's spares if need be. */
MUST_CHECK gpuc_status allocator_check_quota(const struct allocator *allocator,
                                             const struct quota *quota, size_t size);
/* allocator_take, for a block that counts towards `quota` until it is freed. Unless `home` is NULL,
 * the block is the start of that ready segment, on a unified device, and still counts towards the
 * limit. */
MUST_CHECK gpuc_status allocator_take_for(struct allocator *allocator, struct quota *quota,
                                          struct segment *home, size_t size, struct block **block);
/* Gives the unused slabs back, if no block has been taken or freed since the time `idle_since`. */
void allocator_trim(struct allocator *allocator, int64_t idle_since);

/* For a driver that has run out of the memory that it takes for itself: gives it the unused slabs,
 * or else about `size` bytes of spares. Returns whether `changed` will be called. */
bool allocator_yield(struct allocator *allocator, size_t size);

static inline struct quota allocator_as_quota(const struct allocator *allocator) {
    return (struct quota){.limit = allocator->statistics.limit, .used = allocator->statistics.used};
}

static inline bool block_relieves(const struct block *block, const struct shortage *shortage) {
    return block->allocator == shortage->allocator &&
           (!shortage->quota || block->quota == shortage->quota);
}

static inline struct block *block_ref(struct block *block) {
    block->references++;
    return block;
}

void block_unref(struct block *block);
