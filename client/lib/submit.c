#include "client/lib/submit.h"

#include "client/lib/callback.h"
#include "client/lib/once.h"
#include "client/lib/tensor.h"

/* If the graph cannot record a stand-in it fails, and so computes nothing twice. */
static void record_stand_ins(gpuc_graph *g, const gpuc_output *outputs, const struct job *job) {
    for (size_t i = 0; i < job->count; i++) {
        uint32_t id = outputs[i].node.id;
        if (!(outputs[i].flags & GPUC_REUSE) || g->nodes[id].stand_in)
            continue;
        gpuc_node input = graph_add_computed(g, outputs[i].node, job->outputs[i].tensor);
        g->nodes[id].stand_in = input.id;
        g->nodes[id].group = NULL;
    }
}

gpuc_status submit_one(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                       const struct run_options *options, gpuc_future **future) {
    TRY(gpuc_graph_status(g));
    AUTO_ARENA arena = {0};
    struct encoded_graph encoded;
    TRY(graph_encode(g, outputs, count, false, &arena, &encoded));
    TRY(run_send(g->client, &encoded, options, future));
    if (!options->explain)
        record_stand_ins(g, outputs, (*future)->job);
    return GPUC_OK;
}

static gpuc_status submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                          struct run_options options, gpuc_future **future) {
    TRY(graph_check_outputs(g, outputs, count));
    if (!options.policy)
        options.policy = &g->policy;
    TRY(run_check(g->client, &options));
    if (!options.explain)
        TRY(once_send_needed(g, outputs, count, &options));
    return submit_one(g, outputs, count, &options, future);
}

gpuc_status gpuc_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                        const gpuc_policy *policy, gpuc_future **future) {
    return submit(g, outputs, count, (struct run_options){.policy = policy}, future);
}

gpuc_status gpuc_try_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                            const gpuc_policy *policy, gpuc_future **future) {
    struct run_options options = {.policy = policy, .never_wait = true};
    return submit(g, outputs, count, options, future);
}

gpuc_status gpuc_explain(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         const gpuc_policy *policy, char **json) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(submit(g, outputs, count, (struct run_options){.policy = policy, .explain = true},
               &future));
    LOCK_SCOPE(future->client);
    return request_wait_for_report(&future->job->request, json);
}

/* ---- Calls that wait ---- */

static gpuc_status submit_and_wait(gpuc_graph *g, gpuc_output output, const gpuc_policy *policy,
                                   gpuc_future **future) {
    TRY(callback_forbid_waiting());
    TRY(gpuc_submit(g, &output, 1, policy, future));
    return gpuc_wait(*future);
}

gpuc_status gpuc_read(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_buffer **buffer) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(submit_and_wait(g, (gpuc_output){x, GPUC_READ}, policy, &future));
    return gpuc_future_buffer(future, 0, buffer);
}

gpuc_status gpuc_eval(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_tensor **tensor) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(submit_and_wait(g, (gpuc_output){x, GPUC_KEEP}, policy, &future));
    return gpuc_future_tensor(future, 0, tensor);
}

/* Sends the caller's memory as it is, where gpuc_array would copy it first. */
static gpuc_status upload_remotely(gpuc_graph *g, gpuc_node parameter, const void *data,
                                   const gpuc_policy *policy, gpuc_tensor **tensor) {
    TRY(callback_forbid_waiting());
    TRY(gpuc_graph_status(g));
    struct run_options options = {.policy = policy ? policy : &g->policy};
    TRY(run_check(g->client, &options));
    AUTO_ARENA arena = {0};
    struct encoded_graph encoded;
    TRY(graph_encode(g, &(gpuc_output){parameter, GPUC_KEEP}, 1, false, &arena, &encoded));
    encoded.arguments[0].input.data = data;
    encoded.parameter_count = 0;
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(run_send(g->client, &encoded, &options, &future));
    TRY(gpuc_wait(future));
    return gpuc_future_tensor(future, 0, tensor);
}

gpuc_status gpuc_upload(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape, const void *data,
                        const gpuc_policy *policy, gpuc_tensor **tensor) {
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(client);
    if (client && client->address.is_remote && data)
        return upload_remotely(g, gpuc_parameter(g, dtype, shape), data, policy, tensor);
    return gpuc_eval(g, gpuc_array(g, dtype, shape, data), policy, tensor);
}
