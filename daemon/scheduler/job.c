#include "daemon/scheduler/job.h"

#include "daemon/scheduler/scheduler.h"

void account_init(struct account *account, struct scheduler *scheduler) {
    *account = (struct account){.scheduler = scheduler};
    for (int device = 0; device < DEVICE_LIMIT; device++)
        TAILQ_INIT(&account->turns[device].jobs);
}

/* ---- The stages before the queue. One that is PENDING runs again, from `job->cursor`. ---- */

static gpuc_status await_program(struct job *job) {
    TRY(promise_await(&job->program->cached.ready, &job->task));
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
    } else if (argument->segment ? argument->size < bytes : argument->size != bytes) {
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
    struct demand demand = {.size = graph->work, .needs_float64 = graph->uses_float64};
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct tensor *tensor = job->arguments[i].tensor;
        /* So that a large upload goes where large jobs will want it. */
        if (!tensor)
            demand.size = max64(demand.size, shape_size(&graph_input_type(graph, i)->shape));
        for (int device = 0; tensor && device < placer->device_count; device++)
            demand.resident[device] += tensor->copies[device] ? job->arguments[i].size : 0;
    }
    job->size = demand.size;
    if (*job->device_name)
        return place_by_name(placer, &demand, job->device_name, &job->placement);
    job->placement = place_by_demand(placer, &demand);
    return GPUC_OK;
}

static gpuc_status find_executable(struct job *job) {
    return executable_get(&job_executor(job)->builder, job->program, &job->executable);
}

/* Before the wait for the executable, so that the two overlap. */
static gpuc_status find_segments(struct job *job) {
    for (size_t i; (i = job->cursor) < job->result_count; job->cursor++) {
        struct result *result = &job->results[i];
        size_t bytes = result->read ? job_result_bytes(job, i) : 0;
        bool fits_inline = job->inline_bytes + bytes <= WIRE_MAX_MESSAGE;
        if (job->account->segments && (bytes > WIRE_INLINE_BYTES || !fits_inline))
            TRY(segment_acquire(job->account->segments, bytes, &job->task, &result->segment));
        else if (fits_inline)
            job->inline_bytes += bytes;
        else
            return FAIL(GPUC_OVER_LIMIT,
                        "output %zu: without a side socket, a job can read %zu bytes", i,
                        WIRE_MAX_MESSAGE);
    }
    return GPUC_OK;
}

static gpuc_status await_executable(struct job *job) {
    return promise_await(&job->executable->cached.ready, &job->task);
}

static gpuc_status await_segments(struct job *job) {
    for (; job->cursor < job->result_count; job->cursor++)
        if (job->results[job->cursor].segment)
            TRY(promise_await(&job->results[job->cursor].segment->ready, &job->task));
    return GPUC_OK;
}

static gpuc_status (*const stages[])(struct job *) = {
    await_program, await_arguments,  place,          find_executable,
    find_segments, await_executable, await_segments,
};

static gpuc_status run_stages(struct job *job) {
    TRY(account_check_open(job->account));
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

void job_submit(struct job *job) {
    job->arrived_at = now_ns();
    job->task.resume = advance;
    advance(&job->task);
}

/* ---- The end ---- */

static void keep_values(struct job *job) {
    int device = job->placement.device;
    for (size_t i = 0; i < job->argument_count; i++) {
        struct tensor *tensor = job->arguments[i].tensor;
        if (tensor && !tensor->copies[device])
            tensor->copies[device] = block_ref(job->blocks[i]);
    }
    for (size_t i = 0; i < job->result_count; i++) {
        struct tensor *tensor = job->results[i].tensor;
        if (!tensor)
            continue;
        tensor->type = *graph_output_type(job->program->graph, i);
        tensor->home = device;
        tensor->copies[device] = block_ref(job->blocks[job->executable->plan->outputs[i]]);
    }
}

void job_finish(struct job *job, gpuc_status status) {
    if (status == GPUC_OK && !job->place_only)
        keep_values(job);
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].tensor)
            promise_settle(&job->results[i].tensor->ready, status);
    job->finished(job, status);
}

void job_done(struct job *job) {
    for (size_t i = 0; i < job->argument_count; i++) {
        tensor_unref(job->arguments[i].tensor);
        segment_unref(job->arguments[i].segment);
    }
    for (size_t i = 0; i < job->result_count; i++) {
        tensor_unref(job->results[i].tensor);
        segment_unref(job->results[i].segment);
    }
    for (int i = 0; job->blocks && i < job->executable->plan->buffer_count; i++)
        block_unref(job->blocks[i]);
    block_unref(job->scratch);
    cached_unref((struct cached *)job->executable);
    cached_unref((struct cached *)job->program);
}
