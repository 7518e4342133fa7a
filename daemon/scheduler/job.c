#include "daemon/scheduler/job.h"

#include "daemon/scheduler/portal.h"
#include "daemon/scheduler/scheduler.h"

#include <inttypes.h>

#define ROOM_FOR_KERNELS (256 * MIB)

/* ---- The stages before the queue. One that is PENDING runs again, from `job->cursor`. ---- */

/* For a graph or plan that nobody else is paying for. */
static gpuc_status pay_for(struct job *job, struct cached *item) {
    struct quota *quota = &job->account->user->program_memory;
    if (!item->payer)
        TRY(program_check_room(quota, item->bytes));
    cached_charge(item, quota);
    return GPUC_OK;
}

static gpuc_status await_program(struct job *job) {
    TRY(promise_await(&job->program->cached.ready, &job->task));
    TRY(pay_for(job, &job->program->cached));
    const struct graph *graph = job->program->graph;
    if (job->argument_count != graph->input_count)
        return FAIL(GPUC_INVALID, "the program takes %zu arguments, not %zu", graph->input_count,
                    job->argument_count);
    if (job->result_count != graph->wire->n_outputs)
        return FAIL(GPUC_INVALID, "the program has %zu outputs, not %zu", graph->wire->n_outputs,
                    job->result_count);
    if (job->scalars.len != graph->scalar_count * WIRE_SCALAR_SIZE)
        return FAIL(GPUC_INVALID, "the program takes %zu bytes of scalars, not %zu",
                    graph->scalar_count * WIRE_SCALAR_SIZE, job->scalars.len);
    return GPUC_OK;
}

static gpuc_status check_argument(const struct argument *argument, const gpuc_type *wanted) {
    const char *dtype = dtypes[wanted->dtype].name;
    size_t bytes = type_bytes(wanted);
    if (argument->tensor) {
        const gpuc_type *given = &argument->tensor->type;
        if (given->dtype != wanted->dtype || !shape_equal(&given->shape, &wanted->shape))
            return FAIL(given->dtype != wanted->dtype ? GPUC_BAD_TYPE : GPUC_INVALID,
                        "expected %s%s, but the tensor is %s%s", dtype,
                        shape_text(&wanted->shape).text, dtypes[given->dtype].name,
                        shape_text(&given->shape).text);
    } else if (!argument->portal &&
               (argument->segment ? argument->size < bytes : argument->size != bytes)) {
        return FAIL(GPUC_INVALID, "%s%s takes %zu bytes, but the argument has %zu", dtype,
                    shape_text(&wanted->shape).text, bytes, argument->size);
    }
    return GPUC_OK;
}

static gpuc_status await_arguments(struct job *job) {
    const struct graph *graph = job->program->graph;
    for (; job->cursor < job->argument_count; job->cursor++) {
        struct argument *argument = &job->arguments[job->cursor];
        if (argument->tensor)
            TRY(promise_await(&argument->tensor->ready, &job->task));
        gpuc_status status = check_argument(argument, graph_input_type(graph, job->cursor));
        if (status != GPUC_OK)
            return FAIL_WITHIN(status, "node %u (input), argument %zu", graph->inputs[job->cursor],
                               job->cursor);
        argument->size = type_bytes(graph_input_type(graph, job->cursor));
    }
    return GPUC_OK;
}

static gpuc_status place(struct job *job) {
    const struct graph *graph = job->program->graph;
    struct placer *placer = &job->account->scheduler->placer;
    struct demand demand = {.size = graph->work,
                            .needs_float64 = graph->uses_float64,
                            .needs_atomics = graph->uses_atomics,
                            .is_untied = true};
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct tensor *tensor = job->arguments[i].tensor;
        /* So that a large upload goes where large jobs will want it. */
        if (!tensor)
            demand.size = max64(demand.size, shape_size(&graph_input_type(graph, i)->shape));
        demand.is_untied &= !tensor || tensor->home == 0;
        for (int device = 0; tensor && device < placer->device_count; device++)
            demand.resident[device] += tensor->copies[device] ? job->arguments[i].size : 0;
    }
    job->size = demand.size;
    if (*job->policy.device)
        return place_by_name(placer, &demand, job->policy.device, job->policy.may_fall_back,
                             &job->placement);
    job->placement = place_by_demand(placer, &demand);
    return GPUC_OK;
}

static gpuc_status check_portals(struct job *job) {
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].portal)
            TRY(portal_check(job->arguments[i].portal, job_executor(job), job->arguments[i].size));
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].portal)
            TRY(portal_check(job->results[i].portal, job_executor(job), job_result_bytes(job, i)));
    return GPUC_OK;
}

static gpuc_status find_executable(struct job *job) {
    return executable_get(&job_executor(job)->builder, job->program, &job->executable);
}

/* A job that is refused here has had nothing compiled. */
static gpuc_status await_plan(struct job *job) {
    TRY(promise_await(&job->executable->planned, &job->task));
    TRY(pay_for(job, &job->executable->cached));
    return admission_check_guess(job);
}

/* A driver loads kernels into the same memory that cached slabs and replicas may have filled. */
static gpuc_status await_kernels(struct job *job) {
    struct executor *executor = job_executor(job);
    if (!job->executable)
        TRY(find_executable(job));
    gpuc_status status = promise_await(&job->executable->cached.ready, &job->task);
    if (status != GPUC_OUT_OF_MEMORY || !job->executable->plan || job->has_asked_for_room ||
        !allocator_yield(&executor->allocator, ROOM_FOR_KERNELS))
        return status;
    job->has_asked_for_room = true;
    cached_unref(&TAKE(job->executable)->cached);
    return promise_await(&executor->memory_change, &job->task);
}

static gpuc_status await_executable(struct job *job) {
    TRY(await_kernels(job));
    TRY(pay_for(job, &job->executable->cached));
    const struct plan *plan = job->executable->plan;
    size_t count = job->argument_count;
    while (count < (size_t)plan->buffer_count && plan->buffers[count].role == BUFFER_OUTPUT)
        count++;
    job->holdings = ARENA_NEW(job->arena, struct holding, count);
    if (!job->holdings)
        return FAIL_NO_MEMORY();
    job->holding_count = count;
    for (size_t i = 0; i < job->result_count; i++)
        job_result_holding(job, i)->is_kept |= job->results[i].tensor != NULL;
    return GPUC_OK;
}

/* Only earlier jobs count, so there can be no cycle. */
static gpuc_status await_predecessors(struct job *job) {
    for (; job->cursor < job->policy.after_count; job->cursor++) {
        const uint64_t *id = &job->policy.after[job->cursor];
        struct job *other =
            TABLE_OWNER(table_find(&job->account->jobs, id, sizeof *id), struct job);
        if (other && other->arrival < job->arrival)
            return promise_await(&other->ended, &job->task);
    }
    struct job *ahead = job->policy.line ? TAILQ_PREV(job, line_jobs, in_line) : NULL;
    return ahead ? promise_await(&ahead->ended, &job->task) : GPUC_OK;
}

/* The bytes that a pool is charged for an input or output: none unless the job makes it a value. */
static size_t cost_of(const struct job *job, const struct holding *holding) {
    const struct argument *argument = job_argument(job, holding);
    bool is_new = !argument || (!argument->tensor && holding->is_kept);
    return is_new ? job->executable->plan->buffers[holding - job->holdings].bytes : 0;
}

static gpuc_status await_budget(struct job *job) {
    if (!job->policy.budget)
        return GPUC_OK;
    job->charge = job->executable->plan->scratch_bytes;
    for (size_t i = 0; i < job->holding_count; i++)
        job->charge += cost_of(job, &job->holdings[i]);
    TRY(budget_begin_job(job->policy.budget, job->charge, &job->task));
    job->is_charged = true;
    return GPUC_OK;
}

static gpuc_status (*const stages[])(struct job *) = {
    await_program,    await_arguments,          place,
    check_portals,    find_executable,          await_plan,
    await_executable, await_predecessors,       await_budget,
    job_find_homes,   job_find_result_segments, job_await_segments,
    job_lay_out,
};

gpuc_status job_check_wanted(const struct job *job) {
    if (job->stop == GPUC_TIMED_OUT)
        return FAIL(job->stop, "the job had not finished after its timeout of %g s",
                    (double)job->policy.timeout / SECOND);
    return job->stop == GPUC_OK ? GPUC_OK : FAIL(job->stop, "the job was cancelled");
}

static gpuc_status run_stages(struct job *job) {
    TRY(job_check_wanted(job));
    for (; job->stage < COUNT_OF(stages); job->stage++, job->cursor = 0) {
        TRY(stages[job->stage](job));
        if (job->place_only && stages[job->stage] == place)
            break;
    }
    return GPUC_OK;
}

static void advance(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    gpuc_status status = run_stages(job);
    if (status == GPUC_OK && !job->place_only)
        executor_enqueue(job_executor(job), job);
    else if (status != PENDING)
        job_finish(job, status);
}

bool job_needs_only_device(const struct job *job) {
    if (job->state != JOB_PREPARING)
        return true;
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].tensor && job->arguments[i].tensor->ready.status == PENDING)
            return false;
    return !job->policy.line && !job->policy.after_count;
}

void job_requeue_after(struct job *job, struct promise *pending) {
    if (promise_await(pending, &job->task) != PENDING)
        loop_post(&job->task);
}

/* A job that is preparing but waits for no promise has been posted, and will see `stop`. */
void job_stop(struct job *job, gpuc_status why) {
    if (job->stop != GPUC_OK)
        return;
    job->stop = why;
    if (job->state == JOB_STARTED) {
        executor_reconsider(job_executor(job), job->batch);
    } else if (job->state == JOB_QUEUED) {
        executor_withdraw(job_executor(job), job);
        loop_post(&job->task);
    } else {
        promise_interrupt(&job->task);
    }
}

static void time_out(struct alarm *deadline) {
    job_stop(CONTAINER_OF(deadline, struct job, deadline), GPUC_TIMED_OUT);
}

static gpuc_status enrol(struct job *job) {
    struct account *account = job->account;
    if (table_find(&account->jobs, &job->id, sizeof job->id))
        return FAIL(GPUC_INVALID, "request %" PRIu64 " is still pending", job->id);
    struct user *user = account->user;
    if (user->jobs >= user->limits.jobs)
        return FAIL(GPUC_OVER_LIMIT, "over the limit jobs: user %u has %" PRId64 " unfinished",
                    user->id, user->jobs);
    TRY(table_add(&account->jobs, &job->entry, &job->id, sizeof job->id));
    user->jobs++;
    job->state = JOB_PREPARING;
    job->arrival = account->arrivals++;
    job->arrived_at = now_ns();
    promise_init(&job->ended);
    for (size_t i = 0; i < job->argument_count && !job->has_rested; i++)
        if (job->arguments[i].segment)
            job_carry_segments(job);
    if (job->policy.line)
        TAILQ_INSERT_TAIL(&job->policy.line->jobs, job, in_line);
    if (job->policy.timeout)
        loop_set_alarm(&job->deadline, job->arrived_at + job->policy.timeout, time_out);
    return GPUC_OK;
}

void job_submit(struct job *job) {
    gpuc_status status = enrol(job);
    job->task.resume = advance;
    if (status == GPUC_OK)
        advance(&job->task);
    else
        job_finish(job, status);
}

static bool is_repeatable(const struct job *job) {
    const struct policy *policy = &job->policy;
    bool repeatable = !policy->line && !policy->budget && !policy->after_count &&
                      !job->placement.rotates && !job->brings_tensors;
    for (size_t i = 0; i < job->argument_count; i++)
        repeatable &= !job->arguments[i].segment;
    for (size_t i = 0; i < job->result_count; i++)
        repeatable &= !job->results[i].tensor && !job->results[i].segment;
    for (size_t i = job->argument_count; i < job->holding_count; i++)
        repeatable &= !job->holdings[i].home;
    return repeatable;
}

bool job_rest(struct job *job) {
    job->has_rested = job->has_rested || is_repeatable(job);
    if (job->has_rested && job->holds_more_than_homes)
        job_release(job);
    return job->has_rested;
}

void job_repeat(struct job *job) {
    job->state = JOB_UNKNOWN;
    job->stop = GPUC_OK;
    job->batch = NULL;
    job->runs_alone = false;
    job_submit(job);
}

/* ---- The end ---- */

static void withdraw(struct job *job) {
    table_remove(&job->account->jobs, &job->entry);
    job->account->user->jobs--;
    if (job->state == JOB_STARTED) {
        job_standing(job)->started--;
        job_standing(job)->is_full = false;
        for (size_t i = 0; i < job->argument_count; i++)
            if (job->arguments[i].tensor)
                tensor_note_use(job->arguments[i].tensor, job->placement.device);
    }
    if (job->policy.line)
        TAILQ_REMOVE(&job->policy.line->jobs, job, in_line);
    if (job->is_carrier)
        LIST_REMOVE(job, among_carriers);
    job->is_carrier = false;
    loop_clear_alarm(&job->deadline);
    promise_settle(&job->ended, GPUC_OK);
}

static void keep_result(struct job *job, size_t result) {
    struct tensor *tensor = job->results[result].tensor;
    struct holding *holding = job_result_holding(job, result);
    tensor->type = *graph_output_type(job->program->graph, result);
    tensor->home = job->placement.device;
    tensor->quotas = job->account->user->device_memory;
    tensor->copies[tensor->home] = block_ref(holding->block);
    if (job->is_charged && holding->is_kept) {
        tensor->budget = budget_ref(job->policy.budget);
        tensor->charge = cost_of(job, holding);
        job->charge -= tensor->charge;
        holding->is_kept = false; /* A second tensor of the same block costs nothing. */
    }
}

void job_finish(struct job *job, gpuc_status status) {
    if (job->state != JOB_UNKNOWN)
        withdraw(job);
    for (size_t i = 0; i < job->result_count; i++) {
        if (job->results[i].tensor && status == GPUC_OK)
            keep_result(job, i);
        if (job->results[i].tensor)
            promise_settle(&job->results[i].tensor->ready, status);
    }
    job->finished(job, status);
}

void job_done(struct job *job) {
    for (size_t i = 0; i < job->argument_count; i++) {
        tensor_unref(job->arguments[i].tensor);
        portal_unref(job->arguments[i].portal);
        segment_unref(job->arguments[i].segment);
    }
    for (size_t i = 0; i < job->result_count; i++) {
        tensor_unref(job->results[i].tensor);
        portal_unref(job->results[i].portal);
        segment_unref(job->results[i].segment);
    }
    for (size_t i = 0; i < job->holding_count; i++) {
        block_unref(job->holdings[i].block);
        segment_unref(job->holdings[i].home);
    }
    if (job->is_charged)
        budget_end_job(job->policy.budget, job->charge);
    budget_unref(job->policy.budget);
    line_unref(job->policy.line);
    cached_unref((struct cached *)job->executable);
    cached_unref((struct cached *)job->program);
}
