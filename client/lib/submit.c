/* Sends a job: builds its Run, and the blocking calls on top of that. */
#include "client/lib/buffer.h"
#include "client/lib/encode.h"
#include "client/lib/future.h"
#include "client/lib/policy.h"
#include "client/lib/tensor.h"

#include <string.h>

/* Bounds on the bytes of a Run that are not data: for each argument or output, and for the rest. */
#define FRAMING_PER_ITEM 16
#define FRAMING 64

/* A Run being put together. */
struct job {
    struct arena arena; /* all that `encoded` and `run` point to, but the arguments' data */
    struct encoded_graph encoded;
    Gpuc__Run run;
    gpuc_buffer **copies; /* arguments that had to be moved to shared memory */
    size_t copy_count;
};

static void job_done(struct job *job) {
    for (size_t i = 0; i < job->copy_count; i++)
        gpuc_buffer_free(job->copies[i]);
    arena_done(&job->arena);
}

/* `room` is the bytes of data that the message can still take. */
static gpuc_status pass_buffer(struct job *job, gpuc_client *client, const gpuc_buffer *buffer,
                               size_t *room, Gpuc__Argument *argument) {
    if (!buffer->segment && buffer->bytes <= *room) {
        *room -= buffer->bytes;
        argument->source_case = GPUC__ARGUMENT__SOURCE_DATA;
        argument->data = (ProtobufCBinaryData){buffer->bytes, buffer->data};
        return GPUC_OK;
    }
    if (!buffer->segment || buffer->client != client) {
        TRY(buffer_share(client, buffer, &job->copies[job->copy_count]));
        buffer = job->copies[job->copy_count++];
    }
    argument->source_case = GPUC__ARGUMENT__SOURCE_SEGMENT;
    argument->segment = buffer->segment;
    return GPUC_OK;
}

static gpuc_status add_arguments(struct job *job, gpuc_client *client) {
    Gpuc__Run *run = &job->run;
    size_t count = job->encoded.source_count;
    Gpuc__Argument *arguments = ARENA_NEW(&job->arena, Gpuc__Argument, count);
    run->arguments = ARENA_NEW(&job->arena, Gpuc__Argument *, count);
    job->copies = ARENA_NEW(&job->arena, gpuc_buffer *, count);
    if (!arguments || !run->arguments || !job->copies)
        return FAIL_NO_MEMORY();

    size_t taken = FRAMING + FRAMING_PER_ITEM * (count + run->n_outputs) + run->scalars.len +
                   strlen(run->device);
    size_t room = taken < WIRE_MAX_MESSAGE ? WIRE_MAX_MESSAGE - taken : 0;
    for (size_t i = 0; i < count; i++) {
        const struct source *source = job->encoded.sources[i];
        Gpuc__Argument *argument = run->arguments[run->n_arguments++] = &arguments[i];
        gpuc__argument__init(argument);
        if (source->of.tensor) {
            argument->source_case = GPUC__ARGUMENT__SOURCE_TENSOR;
            argument->tensor = source->of.tensor->handle;
        } else {
            TRY(pass_buffer(job, client, source->of.buffer, &room, argument));
        }
    }
    return GPUC_OK;
}

static gpuc_status add_outputs(struct job *job, const gpuc_future *future) {
    Gpuc__Run *run = &job->run;
    Gpuc__Output *outputs = ARENA_NEW(&job->arena, Gpuc__Output, future->count);
    run->outputs = ARENA_NEW(&job->arena, Gpuc__Output *, future->count);
    if (!outputs || !run->outputs)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < future->count; i++) {
        gpuc__output__init(&outputs[i]);
        outputs[i].read = future->outputs[i].read;
        run->outputs[run->n_outputs++] = &outputs[i];
    }
    return GPUC_OK;
}

static gpuc_status name_and_send(struct job *job, gpuc_future *future) {
    gpuc_client *client = future->client;
    /* Waiting later would let another thread evict the program before its Run is sent. */
    TRY(exchange_wait_for_room(client));
    const ProtobufCBinaryData *graph = &job->encoded.graph;
    TRY(program_handle(client, graph->data, graph->len, &job->run.program));
    for (size_t i = 0; i < future->count; i++)
        if (future->outputs[i].tensor)
            TRY(handle_new(client, &job->run.outputs[i]->tensor));
    return request_send(&future->request, client, &MESSAGE(RUN, .run = &job->run));
}

static gpuc_status send_job(struct job *job, gpuc_future *future) {
    LOCK_SCOPE(future->client);
    gpuc_status status = name_and_send(job, future);
    bool makes_tensors = status == GPUC_OK && !job->run.explain;
    for (size_t i = 0; i < future->count; i++) {
        uint64_t handle = job->run.outputs[i]->tensor;
        if (handle && makes_tensors)
            future->outputs[i].tensor->handle = handle;
        else if (handle)
            handle_drop(future->client);
    }
    return status;
}

static gpuc_status submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                          const gpuc_policy *policy, bool explain, gpuc_future **future) {
    AUTO(gpuc_future_free) gpuc_future *made = NULL;
    TRY(future_new(g, outputs, count, &made));
    __attribute__((cleanup(job_done))) struct job job = {.run = GPUC__RUN__INIT};
    TRY(graph_encode(g, outputs, count, &job.arena, &job.encoded));
    job.run.scalars = job.encoded.scalars;
    policy = policy ? policy : &g->policy;
    TRY(policy_check(policy, g->client));
    policy_apply(policy, &job.run);
    job.run.explain = explain;
    TRY(add_outputs(&job, made));
    TRY(add_arguments(&job, g->client));
    TRY(send_job(&job, made));
    *future = TAKE(made);
    return GPUC_OK;
}

gpuc_status gpuc_submit(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                        const gpuc_policy *policy, gpuc_future **future) {
    return submit(g, outputs, count, policy, false, future);
}

gpuc_status gpuc_explain(gpuc_graph *g, const gpuc_output *outputs, size_t count,
                         const gpuc_policy *policy, char **json) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(submit(g, outputs, count, policy, true, &future));
    LOCK_SCOPE(future->client);
    return request_wait_for_report(&future->request, json);
}

gpuc_status gpuc_read(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_buffer **buffer) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(gpuc_submit(g, &(gpuc_output){x, GPUC_READ}, 1, policy, &future));
    return gpuc_future_buffer(future, 0, buffer);
}

gpuc_status gpuc_eval(gpuc_graph *g, gpuc_node x, const gpuc_policy *policy, gpuc_tensor **tensor) {
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(gpuc_submit(g, &(gpuc_output){x, GPUC_KEEP}, 1, policy, &future));
    TRY(gpuc_wait(future));
    return gpuc_future_tensor(future, 0, tensor);
}

gpuc_status gpuc_upload(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape, const void *data,
                        const gpuc_policy *policy, gpuc_tensor **tensor) {
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(client);
    return gpuc_eval(g, gpuc_array(g, dtype, shape, data), policy, tensor);
}

gpuc_status gpuc_download(gpuc_tensor *tensor, gpuc_buffer **buffer) {
    REQUIRE(tensor);
    /* $GPUC_DEVICE would send the tensor through that device on its way here. */
    const gpuc_policy where_it_is = {.device = ""};
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(tensor->client);
    return gpuc_read(g, gpuc_from_tensor(g, tensor), &where_it_is, buffer);
}
