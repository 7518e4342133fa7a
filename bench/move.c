/* Moving one array to the device and back: the `move` request of member.py. */
#include "bench/stored.h"

#include <string.h>

/* The array in the host's memory, which is ordinary unless `shared` is set. */
struct source_array {
    gpuc_type type;
    size_t bytes;
    void *data;
    gpuc_buffer *shared;
};

static outcome move_up(const struct driver *driver, const struct source_array *array,
                       gpuc_tensor **tensor) {
    if (!array->shared)
        return library(gpuc_upload(driver->client, array->type.dtype, array->type.shape,
                                   array->data, &driver->policy, tensor));
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(driver->client);
    return library(gpuc_eval(g, gpuc_from_buffer(g, array->shared), &driver->policy, tensor));
}

static void append_seconds(json_t *list, int64_t start) {
    json_array_append_new(list, json_real((double)(now_ns() - start) / SECOND));
}

/* Comes back into `ordinary` or, without that, into a shared buffer. */
static outcome round_trip(const struct driver *driver, const struct source_array *array,
                          void *ordinary, json_t *reply) {
    AUTO(gpuc_tensor_free) gpuc_tensor *tensor = NULL;
    AUTO(gpuc_buffer_free) gpuc_buffer *buffer = NULL;
    int64_t start = now_ns();
    TRY(move_up(driver, array, &tensor));
    append_seconds(json_object_get(reply, "up"), start);

    start = now_ns();
    TRY(library(ordinary ? gpuc_download_to(tensor, ordinary, array->bytes)
                         : gpuc_download(tensor, &buffer)));
    append_seconds(json_object_get(reply, "down"), start);

    if (memcmp(ordinary ? ordinary : gpuc_buffer_data(buffer), array->data, array->bytes) != 0)
        return FAIL(FAILED, "the array came back changed");
    return DONE;
}

outcome do_move(struct driver *driver, json_t *request, json_t *reply) {
    json_t *stored;
    int pinned, rounds;
    UNPACK(request, "{s:o, s:b, s:i}", "array", &stored, "pinned", &pinned, "rounds", &rounds);
    struct source_array array = {0};
    TRY(stored_type(stored, &array.type));
    TRY(library(gpuc_type_bytes(&array.type, &array.bytes)));

    AUTO(gpuc_buffer_free) gpuc_buffer *shared = NULL;
    AUTO(free) void *from = pinned ? NULL : malloc(array.bytes);
    AUTO(free) void *to = pinned ? NULL : malloc(array.bytes);
    if (pinned)
        TRY(library(gpuc_buffer_new(driver->client, array.type.dtype, array.type.shape, &shared)));
    else if (!from || !to)
        return FAIL(FAILED, "out of memory");
    array.shared = shared;
    array.data = pinned ? gpuc_buffer_data(shared) : from;
    TRY(stored_read_into(stored, array.data, array.bytes));

    json_object_set_new(reply, "up", json_array());
    json_object_set_new(reply, "down", json_array());
    for (int i = 0; i < rounds; i++)
        TRY(round_trip(driver, &array, to, reply));
    return DONE;
}
