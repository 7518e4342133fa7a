#include "daemon/memory/tensor.h"

/* ---- Replicas ---- */

static bool has_replica(const struct tensor *tensor, int device) {
    return tensor->replicas >> device & 1;
}

static void drop_copy(struct tensor *tensor, int device) {
    if (has_replica(tensor, device))
        tensor->copies[device]->replicas--;
    tensor->replicas &= ~(1U << device);
    block_unref(TAKE(tensor->copies[device]));
}

/* The device of a replica that nothing uses and that would help, or -1. */
static int find_idle_replica(const struct tensor *tensor, const struct shortage *shortage) {
    for (uint32_t rest = tensor->replicas; rest; rest &= rest - 1) {
        const struct block *block = tensor->copies[__builtin_ctz(rest)];
        if (block_relieves(block, shortage) && block->references == block->replicas)
            return __builtin_ctz(rest);
    }
    return -1;
}

static size_t measure(struct spare *spare, const struct shortage *shortage) {
    const struct tensor *tensor = CONTAINER_OF(spare, struct tensor, spare);
    int device = find_idle_replica(tensor, shortage);
    if (device < 0)
        return 0;
    return (size_t)ceil_div((int64_t)tensor->copies[device]->size,
                            tensor->copies[device]->replicas);
}

static void evict(struct spare *spare, const struct shortage *shortage) {
    struct tensor *tensor = CONTAINER_OF(spare, struct tensor, spare);
    int device = find_idle_replica(tensor, shortage);
    if (device >= 0)
        drop_copy(tensor, device);
    if (!tensor->replicas)
        spare_withdraw(spare);
}

void tensor_note_use(struct tensor *tensor, int device) {
    if (tensor->origin)
        spare_note_use(tensor->origin);
    if (device == tensor->home || !tensor->copies[device])
        return;
    if (!has_replica(tensor, device)) {
        tensor->replicas |= 1U << device;
        tensor->copies[device]->replicas++;
    }
    spare_note_use(&tensor->spare);
}

/* ---- Tensors ---- */

gpuc_status tensor_new(struct tensor **out) {
    struct tensor *tensor = calloc(1, sizeof *tensor);
    if (!tensor)
        return FAIL_NO_MEMORY();
    promise_init(&tensor->ready);
    tensor->spare = (struct spare){.measure = measure, .evict = evict};
    *out = tensor_ref(tensor);
    return GPUC_OK;
}

void tensor_unref(struct tensor *tensor) {
    if (!tensor || --tensor->references > 0)
        return;
    spare_withdraw(&tensor->spare);
    for (int device = 0; device < DEVICE_LIMIT; device++)
        if (tensor->copies[device])
            drop_copy(tensor, device);
    if (tensor->budget)
        budget_refund(tensor->budget, tensor->charge);
    budget_unref(tensor->budget);
    promise_done(&tensor->ready);
    free(tensor);
}

void tensor_settle_as(struct tensor *tensor, const struct tensor *equal) {
    tensor->type = equal->type;
    tensor->home = equal->home;
    tensor->quotas = equal->quotas;
    tensor->copies[tensor->home] = block_ref(equal->copies[equal->home]);
    promise_settle(&tensor->ready, GPUC_OK);
}

void tensor_share_copies(struct tensor *tensor, const struct tensor *equal) {
    for (int device = 0; device < DEVICE_LIMIT; device++) {
        if (tensor->copies[device] || !equal->copies[device] || equal->copies[device]->segment)
            continue;
        tensor->copies[device] = block_ref(equal->copies[device]);
        tensor_note_use(tensor, device);
    }
}
