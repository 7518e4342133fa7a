#include "daemon/scheduler/portal.h"

static void refund(struct portal *portal) {
    if (portal->is_charged)
        allocator_refund(&portal->executor->allocator, portal->size);
    portal->is_charged = false;
}

/* ---- Opening ---- */

/* The driver may hand out what any process has freed. */
static gpuc_status create(struct task *task) {
    struct portal *portal = CONTAINER_OF(task, struct portal, task);
    struct device *device = portal->executor->device;
    TRY(device->ops->allocate_exported(device, portal->size, &portal->slab, &portal->fd));
    return ferry_clear(&portal->executor->ferry, portal_region(portal), portal->size);
}

static void settle(struct portal *portal, gpuc_status status) {
    promise_settle(&portal->ready, status);
    portal_unref(portal);
}

static void try_to_open(struct task *task);

/* The driver can be short of what the limit allows, while the cache holds slabs. */
static void created(struct task *task) {
    struct portal *portal = CONTAINER_OF(task, struct portal, task);
    if (task->outcome.status != GPUC_OUT_OF_MEMORY || portal->slab || portal->has_made_room) {
        settle(portal, error_raise(&task->outcome));
        return;
    }
    portal->has_made_room = true;
    refund(portal);
    allocator_yield(&portal->executor->allocator, portal->size);
    try_to_open(task);
}

static void try_to_open(struct task *task) {
    struct portal *portal = CONTAINER_OF(task, struct portal, task);
    struct allocator *allocator = &portal->executor->allocator;
    gpuc_status status = portal->has_made_room && allocator->busy
                             ? PENDING
                             : allocator_charge(allocator, portal->size);
    portal->is_charged = status == GPUC_OK;
    task->resume = try_to_open;
    if (status == PENDING || (status != GPUC_OK && portal->executor->closing_portals > 0))
        status = promise_await(&portal->executor->memory_change, task);
    if (portal->is_charged)
        workers_submit(allocator->workers, task, create, created);
    else if (status != PENDING)
        settle(portal, status);
}

gpuc_status portal_new(struct executor *executor, struct quota *quota, size_t size,
                       struct portal **out) {
    const struct device *device = executor->device;
    if (!device->export_grain)
        return FAIL(GPUC_INVALID, "%s cannot share its memory with a client", device->info.name);
    if (size > executor->allocator.statistics.limit)
        return FAIL(GPUC_OUT_OF_MEMORY, "out of memory on %s: %zu bytes wanted, of %zu",
                    device->info.name, size, executor->allocator.statistics.limit);
    size = round_up(size ? size : 1, device->export_grain);
    TRY(allocator_check_quota(&executor->allocator, quota, size));
    struct portal *portal = malloc(sizeof *portal);
    if (!portal)
        return FAIL_NO_MEMORY();
    *portal = (struct portal){.fd = -1,
                              .references = 1, /* until it is settled */
                              .executor = executor,
                              .quota = quota,
                              .size = size};
    quota->used += size;
    promise_init(&portal->ready);
    *out = portal_ref(portal);
    try_to_open(&portal->task);
    return GPUC_OK;
}

gpuc_status portal_check(const struct portal *portal, const struct executor *executor,
                         size_t bytes) {
    if (portal->executor != executor)
        return FAIL(GPUC_INVALID, "the portal is on %s, and the job on %s",
                    portal->executor->device->info.name, executor->device->info.name);
    if (bytes > portal->size)
        return FAIL(GPUC_INVALID, "the array takes %zu bytes, but the portal has %zu", bytes,
                    portal->size);
    return GPUC_OK;
}

/* ---- Closing ---- */

static gpuc_status destroy(struct task *task) {
    struct portal *portal = CONTAINER_OF(task, struct portal, task);
    struct device *device = portal->executor->device;
    close_at_scope_end(&portal->fd);
    if (portal->slab)
        device->ops->release_exported(device, portal->slab, portal->size);
    return GPUC_OK;
}

static void destroyed(struct task *task) {
    struct portal *portal = CONTAINER_OF(task, struct portal, task);
    portal->executor->closing_portals -= portal->is_charged;
    refund(portal);
    promise_done(&portal->ready);
    free(portal);
}

void portal_unref(struct portal *portal) {
    if (!portal || --portal->references > 0)
        return;
    portal->quota->used -= portal->size;
    portal->executor->closing_portals += portal->is_charged;
    workers_submit(portal->executor->allocator.workers, &portal->task, destroy, destroyed);
}
