#include "client/lib/tensor.h"

#include "client/lib/exchange.h"

gpuc_tensor *tensor_new(gpuc_client *client, const gpuc_type *type) {
    gpuc_tensor *tensor = malloc(sizeof *tensor);
    if (tensor)
        *tensor = (gpuc_tensor){.references = 1, .client = client_ref(client), .type = *type};
    return tensor;
}

gpuc_tensor *tensor_ref(gpuc_tensor *tensor) {
    tensor->references++;
    return tensor;
}

gpuc_tensor *gpuc_tensor_ref(gpuc_tensor *tensor) {
    return tensor ? tensor_ref(tensor) : NULL;
}

const gpuc_type *gpuc_tensor_type(const gpuc_tensor *tensor) {
    return &tensor->type;
}

bool gpuc_tensor_is_lost(const gpuc_tensor *tensor) {
    return tensor && handle_is_lost(tensor->client, tensor->handle);
}

void gpuc_tensor_free(gpuc_tensor *tensor) {
    if (!tensor || --tensor->references > 0)
        return;
    if (tensor->handle) {
        LOCK_SCOPE(tensor->client);
        handle_free(tensor->client, tensor->handle);
    }
    gpuc_client_free(tensor->client);
    free(tensor);
}
