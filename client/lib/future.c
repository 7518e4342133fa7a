#include "client/lib/future.h"

#include "client/lib/buffer.h"
#include "client/lib/tensor.h"

static gpuc_status prepare_output(const gpuc_graph *g, const gpuc_output *wanted,
                                  struct future_output *output) {
    if (wanted->flags == 0 || wanted->flags & ~(unsigned)(GPUC_READ | GPUC_KEEP))
        return FAIL(GPUC_INVALID, "the flags of an output are GPUC_READ, GPUC_KEEP or both, not %u",
                    wanted->flags);
    TRY(gpuc_node_type(g, wanted->node, &output->type));
    output->read = wanted->flags & GPUC_READ;
    if (!(wanted->flags & GPUC_KEEP))
        return GPUC_OK;
    output->tensor = tensor_new(g->client, &output->type);
    return output->tensor ? GPUC_OK : FAIL_NO_MEMORY();
}

gpuc_status future_new(const gpuc_graph *g, const gpuc_output *outputs, size_t count,
                       gpuc_future **future) {
    TRY(gpuc_graph_status(g));
    if (count == 0 || !outputs)
        return FAIL(GPUC_INVALID, "a job needs at least one output");
    if (count > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "a job has at most %d outputs, not %zu", WIRE_MAX_NODES,
                    count);
    AUTO(gpuc_future_free)
    gpuc_future *made = calloc(1, sizeof *made + count * sizeof *made->outputs);
    if (!made)
        return FAIL_NO_MEMORY();
    made->client = client_ref(g->client);
    made->count = count;
    for (size_t i = 0; i < count; i++)
        TRY(prepare_output(g, &outputs[i], &made->outputs[i]));
    *future = TAKE(made);
    return GPUC_OK;
}

void gpuc_future_free(gpuc_future *future) {
    if (!future)
        return;
    client_lock(future->client);
    request_done(&future->request);
    client_unlock(future->client);
    for (size_t i = 0; i < future->count; i++) {
        gpuc_tensor_free(future->outputs[i].tensor);
        gpuc_buffer_free(future->outputs[i].buffer);
    }
    gpuc_client_free(future->client);
    free(future);
}

bool gpuc_ready(gpuc_future *future) {
    if (!future)
        return true;
    LOCK_SCOPE(future->client);
    return request_is_ready(&future->request);
}

gpuc_status gpuc_wait(gpuc_future *future) {
    REQUIRE(future);
    LOCK_SCOPE(future->client);
    TRY(request_wait(&future->request, GPUC__REPLY__BODY_DONE, NO_DEADLINE));
    const Gpuc__Done *done = future->request.reply->done;
    if (done->n_values != future->count || done->device >= future->client->device_count)
        return FAIL(GPUC_UNAVAILABLE, "the daemon's reply does not match the job");
    return GPUC_OK;
}

static gpuc_status check_output(const gpuc_future *future, size_t output) {
    REQUIRE(future);
    if (output >= future->count)
        return FAIL(GPUC_BAD_INDEX, "there is no output %zu in a job of %zu", output,
                    future->count);
    return GPUC_OK;
}

gpuc_status gpuc_future_tensor(gpuc_future *future, size_t output, gpuc_tensor **tensor) {
    TRY(check_output(future, output));
    if (!future->outputs[output].tensor)
        return FAIL(GPUC_INVALID, "output %zu was not submitted with GPUC_KEEP", output);
    *tensor = tensor_ref(future->outputs[output].tensor);
    return GPUC_OK;
}

gpuc_status gpuc_future_buffer(gpuc_future *future, size_t output, gpuc_buffer **buffer) {
    TRY(check_output(future, output));
    struct future_output *result = &future->outputs[output];
    if (!result->read)
        return FAIL(GPUC_INVALID, "output %zu was not submitted with GPUC_READ", output);
    TRY(gpuc_wait(future));
    if (!result->buffer) {
        LOCK_SCOPE(future->client);
        Gpuc__Value *value = future->request.reply->done->values[output];
        TRY(buffer_from_value(future->client, &result->type, value, &result->buffer));
    }
    *buffer = buffer_ref(result->buffer);
    return GPUC_OK;
}

gpuc_status gpuc_future_info(gpuc_future *future, gpuc_job_info *info) {
    TRY(gpuc_wait(future));
    const Gpuc__Done *done = future->request.reply->done;
    *info = (gpuc_job_info){
        .device = future->client->devices[done->device].name,
        .stream = (int)done->stream,
        .sequence = done->sequence,
        .queued_ns = done->queued_ns,
        .ran_ns = done->ran_ns,
    };
    return GPUC_OK;
}
