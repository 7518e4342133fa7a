#include "client/lib/run.h"

#include "client/lib/buffer.h"
#include "client/lib/policy.h"
#include "client/lib/tensor.h"
#include "proto/shape.h"

#include <inttypes.h>
#include <string.h>

/* Bounds on the bytes of a Run that are not data: for each item of a list, and for the rest. */
#define FRAMING_PER_ITEM 20
#define FRAMING 128
/* About what the daemon holds for each argument and output of a job that has not ended. */
#define HELD_PER_ITEM 256

/* A Run being put together. */
struct draft {
    gpuc_client *client;
    const struct encoded_graph *encoded;
    const struct run_options *options;
    struct arena arena; /* the lists of `run` */
    Gpuc__Run run;
    size_t room;          /* bytes of data that the message can still take */
    gpuc_buffer **copies; /* arguments that had to be moved to shared memory */
    size_t copy_count;
    const gpuc_buffer *eldest; /* of the arguments in shared memory, one of the earliest session */
    bool has_sealed, has_unsealed; /* among the arguments in shared memory */
};

static void draft_done(struct draft *draft) {
    for (size_t i = 0; i < draft->copy_count; i++)
        gpuc_buffer_free(draft->copies[i]);
    arena_done(&draft->arena);
}

/* Call with the client's mutex held. */
static gpuc_status check_room(gpuc_client *client, const struct run_options *options) {
    if (options->never_wait && !exchange_has_room(client))
        return FAIL(GPUC_BUSY, "%" PRId64 " jobs are unfinished",
                    min64((int64_t)table_count(&client->pending), WIRE_MAX_PENDING));
    return GPUC_OK;
}

gpuc_status run_check(gpuc_client *client, const struct run_options *options) {
    const gpuc_policy *policy = options->policy;
    TRY(policy_check(policy, client));
    for (size_t i = 0; i < policy->after_count && !options->explain; i++)
        TRY(future_settle(policy->after[i], !options->never_wait));
    if (!options->never_wait)
        return GPUC_OK;
    LOCK_SCOPE(client);
    return check_room(client, options);
}

static gpuc_status add_after(struct draft *draft) {
    const gpuc_policy *policy = draft->options->policy;
    if (policy->after_count == 0 || draft->options->explain)
        return GPUC_OK;
    Gpuc__Run *run = &draft->run;
    run->after = ARENA_NEW(&draft->arena, uint64_t, policy->after_count);
    if (!run->after)
        return FAIL_NO_MEMORY();
    LOCK_SCOPE(draft->client);
    for (size_t i = 0; i < policy->after_count; i++) {
        const struct job *earlier = policy->after[i]->job;
        if (!job_has_ended(earlier))
            run->after[run->n_after++] = earlier->request.id;
    }
    return GPUC_OK;
}

static gpuc_status pass_memory(struct draft *draft, const struct argument *argument,
                               Gpuc__Argument *message) {
    gpuc_buffer *buffer = argument->input.buffer;
    if (!buffer || buffer->client != draft->client || !buffer_is_leased(buffer)) {
        const void *data = buffer ? buffer->data : argument->input.data;
        size_t bytes = type_bytes(argument->type);
        if (bytes <= buffer_most_inline(draft->client) && bytes <= draft->room) {
            draft->room -= bytes;
            message->source_case = GPUC__ARGUMENT__SOURCE_DATA;
            message->data = (ProtobufCBinaryData){bytes, (uint8_t *)data};
            return GPUC_OK;
        }
        gpuc_buffer **copy = &draft->copies[draft->copy_count];
        TRY(buffer ? buffer_share_again(draft->client, buffer, copy)
                   : buffer_share(draft->client, argument->type, data, copy));
        buffer = draft->copies[draft->copy_count++];
    }
    if (!draft->eldest || buffer->session->number < draft->eldest->session->number)
        draft->eldest = buffer;
    draft->has_sealed |= buffer->sealed;
    draft->has_unsealed |= !buffer->sealed;
    message->source_case = GPUC__ARGUMENT__SOURCE_SEGMENT;
    message->segment = buffer->segment;
    return GPUC_OK;
}

static gpuc_status add_arguments(struct draft *draft) {
    Gpuc__Run *run = &draft->run;
    size_t count = draft->encoded->argument_count;
    Gpuc__Argument *messages = ARENA_NEW(&draft->arena, Gpuc__Argument, count);
    run->arguments = ARENA_NEW(&draft->arena, Gpuc__Argument *, count);
    draft->copies = ARENA_NEW(&draft->arena, gpuc_buffer *, count);
    if (!messages || !run->arguments || !draft->copies)
        return FAIL_NO_MEMORY();

    size_t items = count + draft->encoded->result_count + run->n_after;
    size_t taken = FRAMING + FRAMING_PER_ITEM * items + run->scalars.len + strlen(run->device);
    draft->room = taken < WIRE_MAX_MESSAGE ? WIRE_MAX_MESSAGE - taken : 0;
    for (size_t i = 0; i < count; i++) {
        const struct argument *argument = &draft->encoded->arguments[i];
        Gpuc__Argument *message = run->arguments[run->n_arguments++] = &messages[i];
        gpuc__argument__init(message);
        if (argument->input.tensor) {
            message->source_case = GPUC__ARGUMENT__SOURCE_TENSOR;
            message->tensor = argument->input.tensor->handle;
        } else if (argument->portal) {
            message->source_case = GPUC__ARGUMENT__SOURCE_PORTAL;
            message->portal = argument->portal;
        } else if (!argument->is_named) {
            TRY(pass_memory(draft, argument, message));
        }
    }
    return GPUC_OK;
}

/* Sharing a kept output lets an argument's segment become the tensor, so nobody may be left who
 * could write to one. */
static Gpuc__Sharing choose_sharing(const struct draft *draft, const struct result *result) {
    if (result->keep && draft->has_unsealed)
        return GPUC__SHARING__COPY;
    return !result->read && draft->has_sealed ? GPUC__SHARING__SHARE : result->sharing;
}

static gpuc_status add_outputs(struct draft *draft) {
    Gpuc__Run *run = &draft->run;
    size_t count = draft->encoded->result_count;
    Gpuc__Output *outputs = ARENA_NEW(&draft->arena, Gpuc__Output, count);
    run->outputs = ARENA_NEW(&draft->arena, Gpuc__Output *, count);
    if (!outputs || !run->outputs)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++) {
        gpuc__output__init(&outputs[i]);
        outputs[i].read = draft->encoded->results[i].read;
        outputs[i].first_byte = draft->encoded->results[i].first_byte;
        outputs[i].byte_count = draft->encoded->results[i].byte_count;
        outputs[i].portal = draft->encoded->results[i].portal;
        outputs[i].describe = draft->encoded->results[i].varies;
        outputs[i].sharing = choose_sharing(draft, &draft->encoded->results[i]);
        run->outputs[run->n_outputs++] = &outputs[i];
    }
    return GPUC_OK;
}

/* ---- Small values, beside the rings ---- */

/* The bytes of an output that can have a place, or 0. */
static size_t placeable_bytes(const struct job_output *output) {
    size_t bytes = output->read && !output->varies ? type_bytes(&output->type) : 0;
    return bytes <= WIRE_INLINE_BYTES ? bytes : 0;
}

static size_t plot_bytes(const Gpuc__Run *run, const struct job *job) {
    size_t bytes = 0;
    for (size_t i = 0; i < run->n_arguments; i++)
        if (run->arguments[i]->source_case == GPUC__ARGUMENT__SOURCE_DATA)
            bytes += round_up(run->arguments[i]->data.len, RING_PLACE_ALIGNMENT);
    for (size_t i = 0; i < job->count; i++)
        bytes += round_up(placeable_bytes(&job->outputs[i]), RING_PLACE_ALIGNMENT);
    return bytes;
}

static Gpuc__Place *next_place(Gpuc__Place *place, uint32_t *offset, size_t size) {
    *place =
        (Gpuc__Place){PROTOBUF_C_MESSAGE_INIT(&gpuc__place__descriptor), *offset, (uint32_t)size};
    *offset += (uint32_t)round_up(size, RING_PLACE_ALIGNMENT);
    return place;
}

/* If there is no room for all, they all travel in the messages. */
static void place_values(struct draft *draft, struct job *job) {
    Gpuc__Run *run = &draft->run;
    struct rings *rings = draft->client->connection.link.rings;
    Gpuc__Place *places = rings && !run->explain
                              ? ARENA_NEW(&draft->arena, Gpuc__Place, run->n_arguments + job->count)
                              : NULL;
    if (places)
        plot_take(&draft->client->places, &job->request.plot, plot_bytes(run, job));
    if (!places || job->request.plot.size == 0)
        return;
    uint32_t offset = job->request.plot.offset;
    for (size_t i = 0; i < run->n_arguments; i++) {
        Gpuc__Argument *argument = run->arguments[i];
        if (argument->source_case != GPUC__ARGUMENT__SOURCE_DATA || argument->data.len == 0)
            continue;
        memcpy(rings->places + offset, argument->data.data, argument->data.len);
        argument->source_case = GPUC__ARGUMENT__SOURCE_PLACE;
        argument->place = next_place(places++, &offset, argument->data.len);
    }
    for (size_t i = 0; i < job->count; i++) {
        size_t bytes = placeable_bytes(&job->outputs[i]);
        if (bytes == 0)
            continue;
        job->outputs[i].place = rings->places + offset;
        run->outputs[i]->place = next_place(places++, &offset, bytes);
    }
}

/* ---- Sending ---- */

/* At most. A result whose shape varies may be small enough to come in the reply. */
static size_t held_bytes(const Gpuc__Run *run, const struct job *job) {
    size_t bytes =
        plot_bytes(run, job) + run->scalars.len + HELD_PER_ITEM * (run->n_arguments + job->count);
    for (size_t i = 0; i < job->count; i++)
        bytes += job->outputs[i].varies && job->outputs[i].read ? WIRE_INLINE_BYTES : 0;
    return bytes;
}

static gpuc_status name_and_send(struct draft *draft, struct job *job) {
    gpuc_client *client = draft->client;
    Gpuc__Request *message = &MESSAGE(RUN, .run = &draft->run);
    exchange_count_run(client);
    TRY(check_room(client, draft->options)); /* another thread may have taken it */
    /* Waiting later would let another thread evict the program before its Run is sent. */
    TRY(exchange_wait_for_room(client, message));
    if (draft->eldest)
        TRY(buffer_check_lease(draft->eldest));
    const ProtobufCBinaryData *graph = &draft->encoded->graph;
    program_cache_review(client);
    if (!draft->run.program)
        TRY(program_handle(client, graph->data, graph->len, &draft->run.program));
    for (size_t i = 0; i < job->count; i++)
        if (job->outputs[i].tensor)
            TRY(handle_new(client, &draft->run.outputs[i]->tensor));
    place_values(draft, job);
    if (client->address.is_remote)
        job->request.bytes = held_bytes(&draft->run, job);
    job->has_brief_reply = ring_reply_is_enough(&draft->run);
    return request_send_now(&job->request, client, message);
}

static gpuc_status send_draft(struct draft *draft, struct job *job) {
    LOCK_SCOPE(draft->client);
    gpuc_status status = name_and_send(draft, job);
    if (status != GPUC_OK)
        plot_free(&job->request.plot); /* while it is still among this session's */
    bool makes_tensors = status == GPUC_OK && !draft->run.explain;
    for (size_t i = 0; i < job->count; i++) {
        uint64_t handle = draft->run.outputs[i]->tensor;
        if (handle && makes_tensors)
            job->outputs[i].tensor->handle = handle;
        else if (handle)
            handle_drop(draft->client);
    }
    return status;
}

gpuc_status run_send(gpuc_client *client, const struct encoded_graph *encoded,
                     const struct run_options *options, gpuc_future **future) {
    if (encoded->parameter_count > 0)
        return FAIL(GPUC_INVALID, "the job depends on a parameter, which only gpuc_run can give");
    __attribute__((cleanup(draft_done))) struct draft draft = {
        .client = client, .encoded = encoded, .options = options, .run = GPUC__RUN__INIT};
    draft.run.program = options->program;
    draft.run.explain = options->explain;
    draft.run.scalars = (ProtobufCBinaryData){encoded->scalar_count * sizeof *encoded->scalars,
                                              (uint8_t *)encoded->scalars};
    policy_apply(options->policy, &draft.run);
    TRY(add_after(&draft));
    TRY(add_arguments(&draft));
    TRY(add_outputs(&draft));

    AUTO(gpuc_future_free) gpuc_future *made = NULL;
    TRY(future_new(client, encoded->results, encoded->result_count, options->policy, &made));
    TRY(send_draft(&draft, made->job));
    *future = TAKE(made);
    return GPUC_OK;
}
