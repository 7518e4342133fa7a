#include "daemon/server/run.h"

#include "daemon/server/recipe.h"
#include "daemon/server/report.h"

#include <string.h>

#define MOST_REMEMBERED 64

/* Lives in its request's arena. */
struct run {
    struct session *session;
    struct request *request;
    char *explanation;
    bool is_remembered, is_resting;
    bool has_brief_reply; /* its values are all empty */
    struct table_entry entry;
    struct job job;
};

static void run_free(struct run *run) {
    job_done(&run->job);
    free(run->explanation);
    request_free(run->request);
}

/* ---- Repeating ---- */

static void forget(struct run *run) {
    table_remove(&run->session->remembered, &run->entry);
    run->is_remembered = false;
    if (run->is_resting)
        run_free(run);
}

void runs_forget(struct session *session) {
    while (session->remembered.first)
        forget(CONTAINER_OF(session->remembered.first, struct run, entry));
}

static void remember(struct run *run) {
    struct table *remembered = &run->session->remembered;
    ProtobufCBinaryData bytes = run->request->bytes;
    if (bytes.len == 0 || table_find(remembered, bytes.data, bytes.len))
        return;
    if (table_count(remembered) == MOST_REMEMBERED)
        forget(CONTAINER_OF(remembered->first, struct run, entry));
    run->is_remembered = table_add(remembered, &run->entry, bytes.data, bytes.len) == GPUC_OK;
}

bool run_repeat(struct session *session, uint64_t id, ProtobufCBinaryData message,
                ProtobufCBinaryData scalars) {
    struct run *run =
        TABLE_OWNER(table_find(&session->remembered, message.data, message.len), struct run);
    if (!run || !run->is_resting || run->job.scalars.len != scalars.len ||
        session_begin_request(session) != GPUC_OK)
        return false;
    session->server->statistics.repeated++;
    run->is_resting = false;
    run->job.id = id;
    memcpy(run->job.scalars.data, scalars.data, scalars.len);
    job_repeat(&run->job);
    return true;
}

static void run_end(struct run *run, gpuc_status status) {
    struct session *session = run->session;
    run->is_resting = run->is_remembered && status == GPUC_OK && job_rest(&run->job);
    if (run->is_remembered && !run->is_resting)
        forget(run);
    if (!run->is_resting)
        run_free(run);
    session_end_request(session);
}

static void answer(struct run *run, gpuc_status status, Gpuc__Reply *reply) {
    run->request->message->id = run->job.id;
    session_answer(run->session, run->request, status, reply);
}

/* ---- Results ---- */

static gpuc_status hand_over(struct run *run, size_t output, Gpuc__Value *value) {
    const struct result *result = &run->job.results[output];
    gpuc__value__init(value);
    if (run->request->message->run->outputs[output]->describe) {
        const gpuc_shape *shape = &graph_output_type(run->job.program->graph, output)->shape;
        value->shape = (int64_t *)shape->dims;
        value->n_shape = (size_t)shape->rank;
    }
    if (result->segment) {
        TRY(session_lease(run->session, result->segment));
        value->segment = result->segment->id;
    } else if (result->read && !result->place) {
        value->data = (ProtobufCBinaryData){result->size, result->bytes};
    }
    return GPUC_OK;
}

static gpuc_status list_values(struct run *run, struct arena *arena, Gpuc__Done *done) {
    const struct job *job = &run->job;
    TRY(account_check_open(job->account));
    Gpuc__Value *values = ARENA_NEW(arena, Gpuc__Value, job->result_count);
    done->values = ARENA_NEW(arena, Gpuc__Value *, job->result_count);
    if (!values || !done->values)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < job->result_count; i++)
        TRY(hand_over(run, i, done->values[done->n_values++] = &values[i]));
    return GPUC_OK;
}

static void send_done(struct run *run) {
    const struct job *job = &run->job;
    struct ring_reply brief = {
        .id = job->id,
        .device = (uint32_t)job->placement.device,
        .stream = (uint32_t)job->stream,
        .sequence = job->sequence,
        .queued_ns = (uint64_t)(job->launched_at - job->arrived_at),
        .ran_ns = (uint64_t)(job->ended_at - job->launched_at),
    };
    channel_note_job(run->session, job_executor(job)->device->info.device_class == GPUC_CPU,
                     brief.ran_ns);
    if (run->has_brief_reply && brief.id != 0 && channel_send_done(run->session, &brief))
        return;
    struct arena arena = {0};
    Gpuc__Done done = ring_reply_expand(&brief);
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_DONE;
    reply.done = &done;
    answer(run, list_values(run, &arena, &done), &reply);
    arena_done(&arena);
}

static void ran(struct job *job, gpuc_status status) {
    struct run *run = CONTAINER_OF(job, struct run, job);
    struct server *server = run->session->server;
    ++*(status == GPUC_OK ? &server->statistics.done : &server->statistics.failed);
    for (size_t i = 0; i < job->result_count && status == GPUC_OK; i++)
        *(job->results[i].segment ? &server->statistics.shared_results
                                  : &server->statistics.inline_results) += job->results[i].read;
    if (status == GPUC_OK)
        send_done(run);
    else
        answer(run, status, NULL);
    run_end(run, status);
}

/* ---- Explaining ---- */

static gpuc_status explain(struct task *task) {
    struct run *run = CONTAINER_OF(task, struct run, job.task);
    return report_plan(&run->job, &run->explanation);
}

static void explained(struct task *task) {
    struct run *run = CONTAINER_OF(task, struct run, job.task);
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_REPORT;
    reply.report = run->explanation;
    answer(run, error_raise(&task->outcome), &reply);
    run_end(run, task->outcome.status);
}

static void placed(struct job *job, gpuc_status status) {
    error_save(&job->task.outcome, status);
    if (status == GPUC_OK)
        workers_submit(job->account->scheduler->chores, &job->task, explain, explained);
    else
        explained(&job->task);
}

/* ---- Starting ---- */

static gpuc_status take_argument(struct session *session, const Gpuc__Argument *message,
                                 struct argument *argument) {
    struct segment *segment;
    void *place;
    switch (message->source_case) {
    case GPUC__ARGUMENT__SOURCE_TENSOR:
        return session_get_handle(session, message->tensor, HANDLE_TENSOR, &argument->tensor);
    case GPUC__ARGUMENT__SOURCE_PORTAL:
        return session_get_handle(session, message->portal, HANDLE_PORTAL, &argument->portal);
    case GPUC__ARGUMENT__SOURCE_SEGMENT:
        TRY(segment_find_leased(&session->segments, message->segment, &segment));
        *argument = (struct argument){
            .bytes = segment->data, .size = segment->size, .segment = segment_ref(segment)};
        return GPUC_OK;
    case GPUC__ARGUMENT__SOURCE_DATA:
        *argument = (struct argument){.bytes = message->data.data, .size = message->data.len};
        return GPUC_OK;
    case GPUC__ARGUMENT__SOURCE_PLACE:
        TRY(channel_locate(&session->channel, message->place, &place));
        *argument = (struct argument){.bytes = place,
                                      .size = message->place->size,
                                      .pinned = session->channel.segment->pinned};
        return GPUC_OK;
    default:
        return FAIL(GPUC_INVALID, "it is neither a tensor, data, a segment, a place nor a portal");
    }
}

static gpuc_status take_policy(struct session *session, const Gpuc__Run *message,
                               struct policy *policy) {
    if (message->priority < -1 || message->priority > 1)
        return FAIL(GPUC_INVALID, "a priority is -1, 0 or 1, not %d", message->priority);
    TRY(wire_check_count(message->n_after, "a job", "others to come after"));
    *policy = (struct policy){
        .device = message->device,
        .may_fall_back = !message->forbid_fallback,
        .level = 1 - message->priority,
        .timeout = message->timeout_ns < INT64_MAX / 2 ? (int64_t)message->timeout_ns : 0,
        .after = message->after,
        .after_count = message->n_after,
    };
    if (message->stream)
        TRY(session_get_handle(session, message->stream, HANDLE_STREAM, &policy->line));
    if (message->pool)
        TRY(session_get_handle(session, message->pool, HANDLE_POOL, &policy->budget));
    return GPUC_OK;
}

static gpuc_status take_inputs(struct session *session, const Gpuc__Run *message, struct job *job) {
    if (session->server->is_draining)
        return FAIL(GPUC_UNAVAILABLE, "the daemon is stopping, and takes no more jobs");
    const struct handle *program = session_find_handle(session, message->program);
    /* An inherited program reads the names of whoever prepared it. */
    if (program && program->kind == HANDLE_RECIPE)
        TRY(recipe_resolve(program->object, &session->server->names,
                           program->author ? program->author : &session->peer, job));
    else
        TRY(session_get_handle(session, message->program, HANDLE_PROGRAM, &job->program));
    /* A recipe that was refused has become a program that failed, and gives no arguments. */
    if (job->program->cached.ready.status != PENDING)
        TRY(promise_await(&job->program->cached.ready, &job->task));
    TRY(take_policy(session, message, &job->policy));
    for (size_t i = 0; i < message->n_arguments; i++) {
        if (job->arguments[i].tensor)
            continue; /* a name's */
        gpuc_status status = take_argument(session, message->arguments[i], &job->arguments[i]);
        if (status != GPUC_OK)
            return FAIL_WITHIN(status, "argument %zu", i);
    }
    return GPUC_OK;
}

static gpuc_status take_output(struct run *run, const Gpuc__Output *output, struct result *result) {
    struct session *session = run->session;
    *result = (struct result){.read = output->read,
                              .sharing = output->sharing,
                              .first_byte = output->first_byte,
                              .byte_count = output->byte_count};
    if (output->sharing == GPUC__SHARING__TAKE)
        runs_forget(session); /* They would count as users of the tensor. */
    if (output->tensor) {
        TRY(tensor_new(&result->tensor));
        result->tensor->has_handle = true;
        TRY(session_add_handle(session, output->tensor, HANDLE_TENSOR, tensor_ref(result->tensor)));
    }
    if (output->portal)
        TRY(session_get_handle(session, output->portal, HANDLE_PORTAL, &result->portal));
    if (!output->read || !output->place)
        return GPUC_OK;
    TRY(channel_locate(&session->channel, output->place, &result->place));
    result->size = output->place->size;
    result->pinned = session->channel.segment->pinned;
    return GPUC_OK;
}

static gpuc_status take_outputs(struct run *run, const Gpuc__Run *message) {
    run->has_brief_reply = ring_reply_is_enough(message);
    for (size_t i = 0; i < message->n_outputs && !message->explain; i++)
        TRY(take_output(run, message->outputs[i], &run->job.results[i]));
    return GPUC_OK;
}

static gpuc_status fail_for_memory(struct session *session, const Gpuc__Run *message) {
    struct error failure;
    error_save(&failure, FAIL_NO_MEMORY());
    session_fail_results(session, message, &failure);
    return error_raise(&failure);
}

gpuc_status run_start(struct session *session, struct request **request) {
    struct arena *arena = &(*request)->arena;
    const Gpuc__Run *message = (*request)->message->run;
    TRY(wire_check_count(message->n_arguments, "a job", "arguments"));
    TRY(wire_check_count(message->n_outputs, "a job", "outputs"));
    struct run *run = ARENA_NEW(arena, struct run, 1);
    struct argument *arguments = ARENA_NEW(arena, struct argument, message->n_arguments);
    struct result *results = ARENA_NEW(arena, struct result, message->n_outputs);
    if (!run || !arguments || !results)
        return fail_for_memory(session, message);
    TRY(session_begin_request(session));
    run->session = session;
    run->request = TAKE(*request);
    struct job *job = &run->job;
    *job = (struct job){
        .id = run->request->message->id,
        .account = &session->account,
        .arena = arena,
        .arguments = arguments,
        .results = results,
        .argument_count = message->n_arguments,
        .result_count = message->n_outputs,
        .scalars = message->scalars,
        .place_only = message->explain,
        .finished = message->explain ? placed : ran,
    };

    /* Inputs first, so that a job cannot wait for itself. Results are named even if an input is
     * wrong, so that jobs which use them get the real cause. */
    error_save(&job->task.outcome, take_inputs(session, message, job));
    gpuc_status status = take_outputs(run, message);
    if (status == GPUC_OUT_OF_MEMORY)
        status = fail_for_memory(session, message);
    if (job->task.outcome.status != GPUC_OK)
        status = error_raise(&job->task.outcome);
    if (status == GPUC_OK && !message->explain)
        remember(run);
    if (status == GPUC_OK)
        job_submit(job);
    else
        job_finish(job, status);
    return GPUC_OK;
}
