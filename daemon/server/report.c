#include "daemon/server/report.h"

#include "daemon/server/session.h"
#include "proto/shape.h"

#include <jansson.h>

/* jansson passes a failed allocation up as NULL, so only the finished report is checked. */
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

/* In ASCII, so that no title can have a terminal that shows it do anything else. */
static gpuc_status to_text(json_t *report, char **json) {
    *json = report ? json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    json_decref(report);
    return *json ? GPUC_OK : FAIL_NO_MEMORY();
}

/* A key and its value, for the format "sI". */
#define NUMBER(key, value) key, (json_int_t)(value)

/* ---- Status ---- */

static json_t *memory_status(const struct allocator_statistics *memory) {
    return json_pack("{sI sI sI sI sI sI sI}", NUMBER("limit", memory->limit),
                     NUMBER("reserved", memory->reserved), NUMBER("used", memory->used),
                     NUMBER("peak", memory->peak), NUMBER("allocations", memory->allocations),
                     NUMBER("driver_allocations", memory->driver_allocations),
                     NUMBER("driver_releases", memory->driver_releases));
}

/* Those that are ready, or paused, and wait for a stream. */
static size_t count_queued(const struct queue *queue) {
    size_t count = 0;
    const struct turn *turn;
    const struct job *job;
    TAILQ_FOREACH(turn, &queue->rota, link)
        TAILQ_FOREACH(job, &turn->jobs, in_turn)
            count++;
    return count;
}

static json_t *activity_status(const struct executor *executor) {
    int running = 0;
    for (int i = 0; i < executor->stream_count; i++)
        running += executor->streams[i].batch ? executor->streams[i].batch->count : 0;
    int64_t busy =
        executor->statistics.busy + (executor->running ? now_ns() - executor->busy_since : 0);
    return json_pack("{sI sI sI sI}", NUMBER("queued", count_queued(&executor->queue)),
                     NUMBER("running", running), NUMBER("busy_ns", busy),
                     NUMBER("device_ns", executor->queue.everyone.served.time));
}

static json_t *device_status(const struct executor *executor) {
    const struct builder *builder = &executor->builder;
    json_t *streams = json_array();
    for (int i = 0; i < executor->stream_count; i++)
        streams = append(streams, json_integer((json_int_t)executor->streams[i].jobs));
    json_t *kernels =
        json_pack("{sI sI sI sI}", NUMBER("idle_bytes", builder->routines.unused_bytes),
                  NUMBER("loaded", table_count(&builder->routines.entries)),
                  NUMBER("compiled", builder->compiled), NUMBER("from_disk", builder->from_disk));
    return json_pack("{ss so sI so sI sI sI sI sI sI sI sI so so}", "name",
                     executor->device->info.name, "activity", activity_status(executor),
                     NUMBER("jobs", executor->statistics.jobs), "stream_jobs", streams,
                     NUMBER("batches", executor->statistics.batches),
                     NUMBER("slices", executor->statistics.slices),
                     NUMBER("launches", executor->statistics.launches),
                     NUMBER("replays", executor->statistics.replays),
                     NUMBER("uploaded_bytes", executor->statistics.uploaded_bytes),
                     NUMBER("downloaded_bytes", executor->statistics.downloaded_bytes),
                     NUMBER("plans", builder->executables.misses),
                     NUMBER("idle_plan_bytes", builder->executables.unused_bytes), "kernels",
                     kernels, "memory", memory_status(&executor->allocator.statistics));
}

gpuc_status report_status(const struct session *asker, char **json) {
    const struct server *server = asker->server;
    const struct scheduler *scheduler = server->scheduler;
    size_t handles = 0;
    for (struct table_entry *entry = server->sessions.first; entry; entry = table_next(entry))
        handles += table_count(&TABLE_OWNER(entry, struct session)->handles);
    json_t *devices = json_array();
    for (int i = 0; i < scheduler->executor_count; i++)
        devices = append(devices, device_status(&scheduler->executors[i]));

    json_t *jobs = json_pack("{sI sI sI sI}", NUMBER("pending", server->statistics.pending),
                             NUMBER("done", server->statistics.done),
                             NUMBER("failed", server->statistics.failed),
                             NUMBER("repeated", server->statistics.repeated));
    json_t *rings = json_pack("{sI sI}", NUMBER("active", server->switchboard.active_count),
                              NUMBER("requests", server->statistics.ring_requests));
    json_t *programs = json_pack(
        "{sI sI sI sI}", NUMBER("cached", table_count(&scheduler->programs.entries)),
        NUMBER("idle_bytes", scheduler->programs.unused_bytes),
        NUMBER("hits", scheduler->programs.hits), NUMBER("misses", scheduler->programs.misses));
    json_t *results = json_pack("{sI sI}", NUMBER("inline", server->statistics.inline_results),
                                NUMBER("shared", server->statistics.shared_results));
    json_t *segments =
        json_pack("{sI sI sI sI}", NUMBER("live", scheduler->segments.statistics.live),
                  NUMBER("bytes", scheduler->segments.statistics.bytes),
                  NUMBER("created", scheduler->segments.statistics.created),
                  NUMBER("reused", scheduler->segments.statistics.reused));
    return to_text(
        json_pack(
            "{ss sI sI sI sI sI sI sI sI so so so so so so}", "version", GPUC_VERSION,
            NUMBER("pid", getpid()), NUMBER("uptime_s", (now_ns() - server->started_at) / SECOND),
            NUMBER("sessions", table_count(&server->sessions)), NUMBER("handles", handles),
            NUMBER("forks", table_count(&server->bequests)),
            NUMBER("chunks", server->statistics.chunks),
            NUMBER("heap_at_rest", heap_at_rest(server)),
            NUMBER("tokens", table_count(&server->tokens.by_text)), "jobs", jobs, "rings", rings,
            "programs", programs, "results", results, "segments", segments, "devices", devices),
        json);
}

/* ---- Sessions ---- */

/* Counting a session's handles takes some 20 ns for each. Once in this long for each keeps that to
 * a hundredth of the engine's time, however often it is asked for. */
#define RECOUNT_PER_HANDLE (2 * MICROSECOND)

static const struct holdings *holdings_of(struct session *session) {
    struct holdings *holdings = &session->profile.holdings;
    int64_t now = now_ns();
    if (now < holdings->good_until)
        return holdings;
    *holdings = (struct holdings){.good_until = now};
    const struct handle *handle;
    TAILQ_FOREACH(handle, &session->estate.handles, by_age) {
        const struct tensor *tensor = handle->kind == HANDLE_TENSOR ? handle->object : NULL;
        holdings->good_until += RECOUNT_PER_HANDLE;
        holdings->tensors += tensor != NULL;
        holdings->bytes +=
            tensor && tensor->ready.status == GPUC_OK ? type_bytes(&tensor->type) : 0;
    }
    return holdings;
}

static json_t *describe_session(struct session *session, const struct session *asker) {
    const struct account *account = &session->account;
    const struct holdings *holdings = holdings_of(session);
    size_t running = 0;
    for (struct table_entry *entry = account->jobs.first; entry; entry = table_next(entry))
        running += TABLE_OWNER(entry, struct job)->state == JOB_STARTED;
    struct served served = {0};
    for (int device = 0; device < account->scheduler->executor_count; device++) {
        served.jobs += account->devices[device].usage.served.jobs;
        served.time += account->devices[device].usage.served.time;
    }
    return json_pack(
        "{sI sI sI ss* ss sb sb sI sI sI sI sI sI sI sI}", NUMBER("id", account->number),
        NUMBER("uid", session->peer.uid), NUMBER("pid", session->peer.pid), "address",
        session->tenancy ? session->tenancy->caller.address : NULL, "title", session->profile.title,
        "is_asking", session == asker, "is_open", !account->closed,
        NUMBER("age_s", (now_ns() - session->profile.opened_at) / SECOND),
        NUMBER("waiting", table_count(&account->jobs) - running), NUMBER("running", running),
        NUMBER("jobs", served.jobs), NUMBER("device_ns", served.time),
        NUMBER("tensors", holdings->tensors), NUMBER("tensor_bytes", holdings->bytes),
        NUMBER("shared_bytes", session->segments.bytes));
}

static json_t *describe_user(const struct user *user, const struct scheduler *scheduler) {
    json_t *devices = json_array();
    for (int i = 0; i < scheduler->executor_count; i++) {
        const struct served *served = &user->devices[i].usage.served;
        int64_t limit = min64((int64_t)user->device_memory[i].limit,
                              (int64_t)scheduler->executors[i].allocator.statistics.limit);
        devices =
            append(devices,
                   json_pack("{ss sI sI sI sI}", "name", scheduler->executors[i].device->info.name,
                             NUMBER("jobs", served->jobs), NUMBER("device_ns", served->time),
                             NUMBER("used", user->device_memory[i].used), NUMBER("limit", limit)));
    }
    return json_pack("{sI sI sI sI so}", NUMBER("uid", user->id),
                     NUMBER("sessions", user->sessions), NUMBER("pending", user->jobs),
                     NUMBER("shared_bytes", user->segments.quota.used), "devices", devices);
}

gpuc_status report_sessions(const struct session *asker, char **json) {
    const struct scheduler *scheduler = asker->server->scheduler;
    bool sees_all = monitor_sees_all(asker);
    json_t *sessions = json_array(), *users = json_array();
    for (struct session *session = NULL; (session = monitor_next(asker, session));)
        sessions = append(sessions, describe_session(session, asker));
    const struct user *user;
    SLIST_FOREACH(user, &scheduler->users, link)
    if (sees_all || user == asker->account.user)
        users = append(users, describe_user(user, scheduler));
    return to_text(
        json_pack("{sb so so}", "administrator", sees_all, "sessions", sessions, "users", users),
        json);
}

/* ---- Plans ---- */

static json_t *describe_buffer(const struct buffer *buffer) {
    static const char *const roles[] = {
        [BUFFER_INPUT] = "input", [BUFFER_OUTPUT] = "output", [BUFFER_SCRATCH] = "scratch"};
    return json_pack("{ss ss sI}", "role", roles[buffer->role], "dtype", dtypes[buffer->dtype].name,
                     NUMBER("bytes", buffer->bytes));
}

/* For the buffers that are a whole input or output. */
static void add_shape(json_t *buffer, const gpuc_type *type) {
    json_t *shape = json_array();
    for (int axis = 0; axis < type->shape.rank; axis++)
        shape = append(shape, json_integer(type->shape.dims[axis]));
    json_object_set_new(buffer, "shape", shape);
}

static json_t *describe_kernel(const struct kernel *kernel) {
    static const char *const schedules[] = {
        [SCHEDULE_MAP] = "map",   [SCHEDULE_ROW] = "row",       [SCHEDULE_COLUMN] = "column",
        [SCHEDULE_SORT] = "sort", [SCHEDULE_SKINNY] = "skinny", [SCHEDULE_SELECT] = "select",
        [SCHEDULE_TILE] = "tile", [SCHEDULE_BAND] = "band"};
    static const char *const verbs[] = {
        [INSTR_CAST] = "astype",        [INSTR_REDUCE] = "reduce",   [INSTR_SCAN] = "scan",
        [INSTR_GATHER] = "gather",      [INSTR_SCATTER] = "scatter", [INSTR_PRODUCT] = "matmul",
        [INSTR_LAST_PRODUCT] = "matmul"};
    json_t *operations = json_array(), *reads = json_array(), *writes = json_array();
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        enum instruction_kind kind = instruction->kind;
        if (kind == INSTR_LOAD || kind == INSTR_GATHER || kind == INSTR_PRODUCT)
            reads = append(reads, json_integer(instruction->buffer));
        if (kind == INSTR_PRODUCT || kind == INSTR_LAST_PRODUCT)
            reads = append(reads, json_integer(instruction->matrix_buffer));
        if (kind == INSTR_STORE || kind == INSTR_SCATTER || kind == INSTR_LAST_PRODUCT)
            writes = append(writes, json_integer(instruction->buffer));
        if (kind == INSTR_APPLY)
            operations = append(operations, json_string(ops[instruction->op].name));
        else if (verbs[kind] && instruction->op)
            operations =
                append(operations, json_sprintf("%s(%s)", verbs[kind], ops[instruction->op].name));
        else if (verbs[kind])
            operations = append(operations, json_string(verbs[kind]));
    }
    json_t *groups = kernel->source ? json_integer(kernel->groups) : NULL;
    json_t *group_size = kernel->source ? json_integer(kernel->group_size) : NULL;
    return json_pack("{ss sI sI sI so so so so* so* ss*}", "kind", schedules[kernel->schedule],
                     NUMBER("rows", kernel->rows), NUMBER("length", kernel->length),
                     NUMBER("splits", kernel->splits), "ops", operations, "reads", reads, "writes",
                     writes, "groups", groups, "group_size", group_size, "source", kernel->source);
}

static json_t *describe_step(const struct step *step) {
    if (step->kind == STEP_KERNEL)
        return describe_kernel(&step->kernel);
    if (step->kind == STEP_SORT)
        return json_pack("{ss sI sI sI s[] s[i] s[i]}", "kind",
                         sort_lists_nonzero(&step->sort) ? "nonzero" : "sort",
                         NUMBER("rows", step->sort.rows), NUMBER("length", step->sort.length),
                         NUMBER("splits", 1), "ops", "reads", step->buffers[SORT_FROM], "writes",
                         step->buffers[SORT_TO]);
    const struct matmul *matmul = &step->matmul;
    return json_pack("{ss ss sI sI sI sI s[ii] s[i]}", "kind", "matmul", "dtype",
                     dtypes[matmul->dtype].name, NUMBER("batch", matmul->batch),
                     NUMBER("m", matmul->m), NUMBER("n", matmul->n), NUMBER("k", matmul->k),
                     "reads", step->buffers[MATMUL_A], step->buffers[MATMUL_B], "writes",
                     step->buffers[MATMUL_C]);
}

gpuc_status report_plan(const struct job *job, char **json) {
    const struct device_info *device = &job_executor(job)->device->info;
    const struct graph *graph = job->program->graph;
    struct plan *plan;
    TRY(plan_new(graph, &device->target, &plan));
    json_t *buffers = json_array(), *outputs = json_array(), *steps = json_array();
    for (int i = 0; i < plan->buffer_count; i++)
        buffers = append(buffers, describe_buffer(&plan->buffers[i]));
    for (size_t i = 0; i < job->result_count; i++) {
        outputs = append(outputs, json_integer(plan->outputs[i]));
        add_shape(json_array_get(buffers, plan->outputs[i]), graph_output_type(graph, i));
    }
    for (size_t i = 0; i < graph->input_count; i++)
        add_shape(json_array_get(buffers, i), graph_input_type(graph, i));
    for (int i = 0; i < plan->step_count; i++)
        steps = append(steps, describe_step(&plan->steps[i]));
    json_t *report = json_pack("{ss ss sI sI so so so}", "device", device->name, "placement",
                               job->placement.reason, NUMBER("size", job->size),
                               NUMBER("scratch_bytes", plan->scratch_bytes), "buffers", buffers,
                               "outputs", outputs, "steps", steps);
    plan_free(plan);
    return to_text(report, json);
}
