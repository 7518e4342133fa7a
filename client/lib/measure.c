#include "client/lib/measure.h"

#include "client/lib/future.h"

#include <assert.h>
#include <string.h>

gpuc_status measure(gpuc_graph *g, gpuc_node sizes, int64_t *values, gpuc_node *kept,
                    size_t kept_count) {
    assert(kept_count <= MEASURE_MOST_KEPT);
    gpuc_output outputs[1 + MEASURE_MOST_KEPT] = {{sizes, GPUC_READ}};
    for (size_t i = 0; i < kept_count; i++)
        outputs[1 + i] = (gpuc_output){kept[i], GPUC_KEEP};

    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    gpuc_buffer *result;
    TRY(gpuc_submit(g, outputs, 1 + kept_count, NULL, &future));
    TRY(gpuc_future_buffer(future, 0, &result));
    memcpy(values, gpuc_buffer_data(result), gpuc_buffer_bytes(result));
    gpuc_buffer_free(result);

    for (size_t i = 0; i < kept_count; i++) {
        gpuc_tensor *tensor;
        TRY(gpuc_future_tensor(future, 1 + i, &tensor));
        kept[i] = graph_add_computed(g, kept[i], tensor);
        gpuc_tensor_free(tensor);
    }
    return gpuc_graph_status(g);
}
