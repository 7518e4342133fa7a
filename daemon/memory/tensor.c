#include "daemon/memory/tensor.h"

gpuc_status tensor_new(struct tensor **out) {
    struct tensor *tensor = calloc(1, sizeof *tensor);
    if (!tensor)
        return FAIL_NO_MEMORY();
    promise_init(&tensor->ready);
    *out = tensor_ref(tensor);
    return GPUC_OK;
}

void tensor_unref(struct tensor *tensor) {
    if (!tensor || --tensor->references > 0)
        return;
    for (int device = 0; device < DEVICE_LIMIT; device++)
        block_unref(tensor->copies[device]);
    if (tensor->budget)
        budget_refund(tensor->budget, tensor->charge);
    budget_unref(tensor->budget);
    promise_done(&tensor->ready);
    free(tensor);
}

void tensor_share_copies(struct tensor *tensor, const struct tensor *equal) {
    for (int device = 0; device < DEVICE_LIMIT; device++)
        if (!tensor->copies[device] && equal->copies[device] && !equal->copies[device]->segment)
            tensor->copies[device] = block_ref(equal->copies[device]);
}
