#include "tests/support/names.h"

gpuc_tensor *copies_of(int64_t value, int64_t length) {
    AUTO(gpuc_graph_free) gpuc_graph *own = gpuc_graph_new(client);
    return keep_node(own, gpuc_full(own, GPUC_SHAPE(length), gpuc_int(own, value), GPUC_INT64));
}

void publish_copies(const char *name, int64_t value, int64_t length,
                    const gpuc_publishing *options) {
    AUTO_TENSOR tensor = copies_of(value, length);
    ASSERT_OK(gpuc_publish(client, name, tensor, options));
}

gpuc_status publish_pair(const char *name, int64_t value, int64_t length,
                         const gpuc_publishing *options) {
    AUTO(gpuc_graph_free) gpuc_graph *own = gpuc_graph_new(client);
    gpuc_node copies = gpuc_full(own, GPUC_SHAPE(length), gpuc_int(own, value), GPUC_INT64);
    AUTO_TENSOR tensor = NULL;
    return gpuc_eval(own, copies, &pinned, &tensor)
               ?: gpuc_publish_group(client, name, (gpuc_member[]){{"a", tensor}, {"b", tensor}}, 2,
                                     options);
}

int64_t sum_of(const char *name) {
    AUTO(gpuc_graph_free) gpuc_graph *own = gpuc_graph_new(client);
    return (int64_t)read_number(own, total(own, gpuc_from_name(own, name)));
}

gpuc_status try_reading(const char *name) {
    AUTO_TENSOR tensor = NULL;
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    return gpuc_snapshot(client, name, &tensor) ?: gpuc_download(tensor, &buffer);
}

const gpuc_listed_name *listed(const char *name) {
    static gpuc_listing *listing;
    gpuc_listing_free(TAKE(listing));
    ASSERT_OK(gpuc_list_names(client, &listing));
    for (size_t i = 0; i < listing->count; i++)
        if (strcmp(listing->names[i].name, name) == 0)
            return &listing->names[i];
    return NULL;
}

gpuc_program *prepare_one(gpuc_node x, unsigned flags) {
    gpuc_program *program;
    ASSERT_OK(gpuc_prepare(g, NULL, 0, &(gpuc_output){x, flags}, 1, &program));
    return program;
}

gpuc_future *run_once(gpuc_program *program) {
    gpuc_future *future;
    ASSERT_OK(gpuc_run(program, NULL, 0, &pinned, &future));
    return future;
}

gpuc_status run_status(gpuc_program *program) {
    AUTO_FUTURE future = run_once(program);
    return gpuc_wait(future);
}

long double run_number(gpuc_program *program) {
    AUTO_FUTURE future = run_once(program);
    return future_number(future);
}
