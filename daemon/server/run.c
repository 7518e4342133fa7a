#include "daemon/server/run.h"

#include "daemon/server/recipe.h"
#include "daemon/server/report.h"

/* Lives in its request's arena. */
struct run {
    struct job job;
    struct session *session;
    struct request *request;
    char *explanation;
};

static void run_end(struct run *run, gpuc_status status, Gpuc__Reply *reply) {
    struct session *session = run->session;
    if (!session->account.closed)
        server_answer(session->server, run->request, status, reply);
    job_done(&run->job);
    free(run->explanation);
    request_free(run->request);
    session_end_request(session);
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
        run->session->server->statistics.shared_results++;
    } else if (result->read) {
        value->data = (ProtobufCBinaryData){job_result_bytes(&run->job, output), result->bytes};
        run->session->server->statistics.inline_results++;
    }
    return GPUC_OK;
}

static gpuc_status describe_outcome(struct run *run, Gpuc__Done *done) {
    const struct job *job = &run->job;
    TRY(account_check_open(job->account));
    Gpuc__Value *values = ARENA_NEW(job->arena, Gpuc__Value, job->result_count);
    done->values = ARENA_NEW(job->arena, Gpuc__Value *, job->result_count);
    if (!values || !done->values)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < job->result_count; i++)
        TRY(hand_over(run, i, done->values[done->n_values++] = &values[i]));
    done->device = (uint32_t)job->placement.device;
    done->stream = (uint32_t)job->stream;
    done->sequence = job->sequence;
    done->queued_ns = (uint64_t)(job->launched_at - job->arrived_at);
    done->ran_ns = (uint64_t)(now_ns() - job->launched_at);
    return GPUC_OK;
}

static void ran(struct job *job, gpuc_status status) {
    struct run *run = CONTAINER_OF(job, struct run, job);
    struct server *server = run->session->server;
    ++*(status == GPUC_OK ? &server->statistics.done : &server->statistics.failed);
    Gpuc__Done done = GPUC__DONE__INIT;
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_DONE;
    reply.done = &done;
    run_end(run, status == GPUC_OK ? describe_outcome(run, &done) : status, &reply);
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
    run_end(run, error_raise(&task->outcome), &reply);
}

static void placed(struct job *job, gpuc_status status) {
    if (status == GPUC_OK)
        workers_submit(job->account->scheduler->chores, &job->task, explain, explained);
    else
        run_end(CONTAINER_OF(job, struct run, job), status, NULL);
}

/* ---- Starting ---- */

static gpuc_status take_argument(struct session *session, const Gpuc__Argument *message,
                                 struct argument *argument) {
    struct segment *segment;
    switch (message->source_case) {
    case GPUC__ARGUMENT__SOURCE_TENSOR:
        return session_get_handle(session, message->tensor, HANDLE_TENSOR, &argument->tensor);
    case GPUC__ARGUMENT__SOURCE_SEGMENT:
        TRY(segment_find_leased(&session->segments, message->segment, &segment));
        *argument = (struct argument){
            .bytes = segment->data, .size = segment->size, .segment = segment_ref(segment)};
        return GPUC_OK;
    case GPUC__ARGUMENT__SOURCE_DATA:
        *argument = (struct argument){.bytes = message->data.data, .size = message->data.len};
        return GPUC_OK;
    default:
        return FAIL(GPUC_INVALID, "it is neither a tensor, data nor a segment");
    }
}

static gpuc_status take_policy(struct session *session, const Gpuc__Run *message,
                               struct policy *policy) {
    if (message->priority < -1 || message->priority > 1)
        return FAIL(GPUC_INVALID, "a priority is -1, 0 or 1, not %d", message->priority);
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
    struct recipe *recipe = session_peek_handle(session, message->program, HANDLE_RECIPE);
    if (recipe)
        TRY(recipe_resolve(recipe, &session->server->names, &session->peer, job));
    else
        TRY(session_get_handle(session, message->program, HANDLE_PROGRAM, &job->program));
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

static gpuc_status name_results(struct session *session, const Gpuc__Run *message,
                                struct job *job) {
    for (size_t i = 0; i < message->n_outputs && !message->explain; i++) {
        const Gpuc__Output *output = message->outputs[i];
        struct result *result = &job->results[i];
        *result = (struct result){.read = output->read, .sharing = output->sharing};
        if (output->tensor) {
            TRY(tensor_new(&result->tensor));
            result->tensor->has_handle = true;
            TRY(session_add_handle(session, output->tensor, HANDLE_TENSOR,
                                   tensor_ref(result->tensor)));
        }
    }
    return GPUC_OK;
}

gpuc_status run_start(struct session *session, struct request **request) {
    struct arena *arena = &(*request)->arena;
    const Gpuc__Run *message = (*request)->message->run;
    struct run *run = ARENA_NEW(arena, struct run, 1);
    struct argument *arguments = ARENA_NEW(arena, struct argument, message->n_arguments);
    struct result *results = ARENA_NEW(arena, struct result, message->n_outputs);
    if (!run || !arguments || !results)
        return FAIL_NO_MEMORY();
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
    gpuc_status status = name_results(session, message, job);
    if (job->task.outcome.status != GPUC_OK)
        status = error_raise(&job->task.outcome);
    if (status == GPUC_OK)
        job_submit(job);
    else
        job_finish(job, status);
    return GPUC_OK;
}
