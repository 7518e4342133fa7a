/* A batch as a list of commands: uploads, launches and downloads. A slice is a stretch of that
 * list, which may begin and end within a copy or a kernel. */
#include "daemon/scheduler/portal.h"

#include <math.h>
#include <string.h>

/* A driver takes a copy of an upload this small at once, even from ordinary memory. */
#define QUICK_COPY (64 * KIB)
/* A copy is cut only at multiples of this. */
#define COPY_GRAIN ((int64_t)MIB)

struct command {
    enum {
        COMMAND_BRING,
        COMMAND_UPLOAD,
        COMMAND_LAUNCH,
        COMMAND_DOWNLOAD,
        COMMAND_COPY,
        COMMAND_CLEAR
    } kind;
    int64_t parts; /* bytes, groups or tasks */
    int step, job; /* of a launch */
    struct region device;
    const struct block *source; /* of a tensor on another device */
    struct region from;         /* of a copy within the device */
    void *host;
    bool pinned;
    /* Of a small download with no place of its own. It lands in the staging of the last slice's
     * stream, and this is told where. */
    void *landing;
};

/* ---- The list ---- */

static void add(struct sliced_run *run, struct command command) {
    if (command.parts > 0)
        run->commands[run->command_count++] = command;
}

static void add_uploads(struct sliced_run *run, const struct job *job, bool of_tensors) {
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        const struct tensor *tensor = argument->tensor;
        if (argument->needs_copy && (tensor != NULL) == of_tensors)
            add(run, (struct command){tensor ? COMMAND_BRING : COMMAND_UPLOAD,
                                      (int64_t)argument->size, .device = job->regions[i],
                                      .source = tensor ? tensor->copies[tensor->home] : NULL,
                                      .host = (void *)argument->bytes, .pinned = argument->pinned});
    }
}

static void add_imports(struct sliced_run *run, const struct job *job) {
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        if (argument->portal)
            add(run,
                (struct command){COMMAND_COPY, (int64_t)argument->size, .device = job->regions[i],
                                 .from = portal_region(argument->portal)});
    }
}

static void add_exports(struct sliced_run *run, const struct job *job) {
    for (size_t i = 0; i < job->result_count; i++) {
        const struct portal *portal = job->results[i].portal;
        if (!portal)
            continue;
        size_t bytes = job_result_bytes(job, i);
        add(run, (struct command){COMMAND_COPY, (int64_t)bytes, .device = portal_region(portal),
                                  .from = job->regions[job->executable->plan->outputs[i]]});
        add(run, (struct command){COMMAND_CLEAR, (int64_t)(portal->size - bytes),
                                  .device = region_at(portal_region(portal), bytes)});
    }
}

static gpuc_status add_downloads(struct batch *batch, struct job *job, bool of_small) {
    for (size_t i = 0; i < job->result_count; i++) {
        struct result *result = &job->results[i];
        if (!result->needs_copy || (result->size <= QUICK_COPY) != of_small)
            continue;
        result->bytes = result->place;
        if (!result->place && !of_small &&
            !(result->bytes = arena_alloc(&batch->arena, result->size, 1)))
            return FAIL_NO_MEMORY();
        add(&batch->sliced,
            (struct command){COMMAND_DOWNLOAD, (int64_t)result->size,
                             .device = region_at(job->regions[batch->executable->plan->outputs[i]],
                                                 result->first_byte),
                             .host = result->bytes, .pinned = result->pinned,
                             .landing = result->bytes ? NULL : &result->bytes});
    }
    return GPUC_OK;
}

static struct region table_of(const struct batch *batch) {
    return batch->scratch->region;
}

static gpuc_status add_launches(struct batch *batch) {
    const struct plan *plan = batch->executable->plan;
    size_t row_bytes = plan_row_bytes(plan);
    char *rows = arena_alloc(&batch->arena, (size_t)batch->count, row_bytes);
    if (!rows)
        return FAIL_NO_MEMORY();
    for (int i = 0; i < batch->count; i++) {
        struct job *job = batch->jobs[i];
        job->checks = (uint64_t *)(rows + (size_t)i * row_bytes);
        if (plan->row_words)
            plan_fill_row(plan, job->addresses, job->scalars.data, job->checks);
    }
    if (plan->step_count)
        add(&batch->sliced, (struct command){COMMAND_UPLOAD, batch->count * (int64_t)row_bytes,
                                             .device = table_of(batch), .host = rows});
    for (int step = 0; step < plan->step_count; step++)
        for (int job = 0; job < batch_launch_count(batch, &plan->steps[step]); job++)
            add(&batch->sliced, (struct command){COMMAND_LAUNCH, batch->executable->parts[step],
                                                 .step = step, .job = job});
    return GPUC_OK;
}

static void add_checks(struct batch *batch, int position) {
    const struct plan *plan = batch->executable->plan;
    if (plan->step_count)
        add(&batch->sliced,
            (struct command){
                COMMAND_DOWNLOAD, plan->check_count * (int64_t)sizeof(uint64_t),
                .device = region_at(table_of(batch), (size_t)position * plan_row_bytes(plan)),
                .landing = &batch->jobs[position]->checks});
}

static gpuc_status list_commands(struct batch *batch) {
    struct sliced_run *run = &batch->sliced;
    const struct job *first = batch->jobs[0];
    enum { MOST_FOR_RESULT = 3 };
    size_t most = first->argument_count + (size_t)batch->executable->plan->step_count +
                  MOST_FOR_RESULT * first->result_count + 2;
    if (!(run->commands = ARENA_NEW(&batch->arena, struct command, most * (size_t)batch->count)))
        return FAIL_NO_MEMORY();
    for (int i = 0; i < batch->count; i++)
        batch_locate(batch, i);
    add_uploads(run, first, true);
    run->tensor_count = run->command_count;
    for (int i = 0; i < batch->count; i++) {
        add_uploads(run, batch->jobs[i], false);
        add_imports(run, batch->jobs[i]);
    }
    TRY(add_launches(batch));
    for (int i = 0; i < batch->count; i++) {
        add_exports(run, batch->jobs[i]);
        TRY(add_downloads(batch, batch->jobs[i], false));
    }
    for (int i = 0; i < batch->count; i++) {
        TRY(add_downloads(batch, batch->jobs[i], true));
        add_checks(batch, i);
    }
    return GPUC_OK;
}

/* ---- Cutting ---- */

static bool stays_on_device(const struct command *command) {
    return command->kind == COMMAND_COPY || command->kind == COMMAND_CLEAR;
}

/* Small copies count as nothing, so no cut falls among those that land in one staging. */
static double time_of_part(const struct batch *batch, const struct command *command) {
    if (stays_on_device(command))
        return 1 / PORTAL_RATE;
    if (command->kind != COMMAND_LAUNCH)
        return command->parts <= (int64_t)QUICK_COPY || command->landing ? 0 : 1 / COPY_RATE;
    const struct executable *executable = batch->executable;
    return timing_of_step(&executable->timing, command->step, batch->count) /
           batch_launch_count(batch, &executable->plan->steps[command->step]) /
           (double)command->parts;
}

static int64_t grain_of(const struct batch *batch, const struct command *command) {
    if (command->kind != COMMAND_LAUNCH)
        return COPY_GRAIN;
    return timing_grain(&batch->executable->plan->steps[command->step],
                        &batch->executor->device->info);
}

/* How much of a slice of this length a part takes. That is more than its time if the worst data
 * would make the slice too long, since earlier runs say nothing about this one's data. */
static double size_of_part(const struct batch *batch, const struct command *command,
                           double length) {
    double time = time_of_part(batch, command);
    if (command->kind != COMMAND_LAUNCH || isinf(length))
        return time;
    double risk =
        batch->executable->timing.risks[command->step] * batch->count / (double)command->parts;
    return fmax(time, length * risk / (double)batch->executor->pace->most_risk);
}

/* How many more parts of the command belong to a slice that has `room` nanoseconds left. A command
 * is cut only if it is longer than a slice, and leaves no crumb for the next. */
static int64_t parts_that_fit(const struct batch *batch, const struct command *command,
                              int64_t left, double room, double length) {
    double each = size_of_part(batch, command, length), all = each * (double)left;
    int64_t grain = grain_of(batch, command);
    if (all == 0 || all <= room + length / 2)
        return left;
    if (room < length)
        return 0;
    int64_t parts = max64((int64_t)(length / each) / grain, 1) * grain;
    return left - parts < grain ? left : parts;
}

static bool is_quick(const struct stream *stream, const struct command *command) {
    if (command->kind == COMMAND_LAUNCH || stays_on_device(command))
        return true;
    bool is_small = command->parts <= (int64_t)QUICK_COPY;
    if (command->kind == COMMAND_BRING || stream->device->host_slabs)
        return command->kind != COMMAND_BRING && is_small;
    /* A download into ordinary memory would wait for all that comes before it. */
    return command->pinned || (command->kind == COMMAND_UPLOAD && is_small);
}

static gpuc_status land(struct batch *batch, struct command *command, size_t *staged) {
    size_t bytes = round_up((size_t)command->parts, DEVICE_ALIGNMENT);
    bool fits = bytes <= STAGING_BYTES - *staged;
    command->host = fits ? batch->stream->staging + *staged : arena_alloc(&batch->arena, bytes, 1);
    command->pinned = fits && batch->stream->pinned;
    *staged += fits ? bytes : 0;
    memcpy(command->landing, &command->host, sizeof command->host);
    return command->host ? GPUC_OK : FAIL_NO_MEMORY();
}

static void count_in(struct batch *batch, const struct command *command, int64_t parts) {
    struct slice *slice = &batch->slice;
    double time = time_of_part(batch, command) * (double)parts;
    slice->is_quick &= is_quick(batch->stream, command);
    if (command->kind != COMMAND_LAUNCH) {
        slice->copying += time;
        return;
    }
    if (slice->compute == 0)
        slice->first_step = command->step;
    slice->end_step = command->step + 1;
    slice->compute += time;
    slice->is_usual &= batch->executable->warm || batch->sliced.to.part > 0;
}

bool slice_has_copied_tensors(const struct batch *batch) {
    return batch->sliced.to.command >= batch->sliced.tensor_count;
}

gpuc_status slice_prepare(struct batch *batch, double length) {
    struct sliced_run *run = &batch->sliced;
    if (!run->commands)
        TRY(list_commands(batch));
    struct slice *slice = &batch->slice;
    run->spent += slice->ended_at - slice->began_at;
    TRY(admission_check_spent(batch, run->spent));
    *slice = (struct slice){.is_quick = true, .is_usual = true};
    run->from = run->to;
    size_t staged = 0;
    double room = length;
    for (struct mark *to = &run->to; to->command < run->command_count;
         *to = (struct mark){to->command + 1, 0}) {
        struct command *command = &run->commands[to->command];
        int64_t parts = parts_that_fit(batch, command, command->parts - to->part, room, length);
        if (parts == 0)
            break;
        if (command->landing)
            TRY(land(batch, command, &staged));
        count_in(batch, command, parts);
        room -= size_of_part(batch, command, length) * (double)parts;
        if ((to->part += parts) < command->parts)
            break;
    }
    slice->is_last = run->to.command == run->command_count;
    slice->is_quick &= slice->is_usual && run->to.command - run->from.command <= QUICK_COMMANDS &&
                       batch->jobs[0]->size < batch->stream->device->engine_work_limit;
    return GPUC_OK;
}

/* ---- Issuing ---- */

static gpuc_status issue(struct batch *batch, const struct command *command, int64_t first,
                         int64_t count) {
    struct stream *stream = batch->stream;
    if (command->kind == COMMAND_LAUNCH) {
        struct launch launch = batch_launch(batch, command->step, command->job, table_of(batch));
        launch.first_part = first;
        launch.part_count = count;
        return stream->device->ops->launch(stream->device, stream->handle, &launch);
    }
    struct region device = region_at(command->device, (size_t)first);
    if (command->kind == COMMAND_BRING)
        return stream_bring(stream, device, command->source, (size_t)first, (size_t)count);
    if (command->kind == COMMAND_COPY)
        return stream->device->ops->copy(stream->device, stream->handle, device,
                                         region_at(command->from, (size_t)first), (size_t)count);
    if (command->kind == COMMAND_CLEAR)
        return stream->device->ops->clear(stream->device, stream->handle, device, (size_t)count);
    char *host = (char *)command->host + first;
    return command->kind == COMMAND_UPLOAD ? stream_upload(stream, device, host, (size_t)count)
                                           : stream_download(stream, host, device, (size_t)count);
}

gpuc_status slice_issue(struct batch *batch) {
    const struct sliced_run *run = &batch->sliced;
    for (struct mark at = run->from; at.command < run->to.command + (run->to.part > 0);
         at = (struct mark){at.command + 1, 0}) {
        const struct command *command = &run->commands[at.command];
        int64_t end = at.command == run->to.command ? run->to.part : command->parts;
        TRY(issue(batch, command, at.part, end - at.part));
    }
    return GPUC_OK;
}
