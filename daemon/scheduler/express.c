/* Express batches. The rows and the small values lie in pinned host memory, from where kernels read
 * them: the plan's own where that costs nothing more, and otherwise the shuttle, which runs before
 * and after the plan. With no copy command among them, the launches can be replayed as one. */
#include "daemon/engine/log.h"
#include "daemon/scheduler/executor.h"

#include <stdatomic.h>
#include <string.h>

#define LARGEST_PIECE (16 * KIB)
#define LARGEST_VALUE (64 * KIB)
/* Each group reads its row, which over the bus is quick only if they are few. */
#define MOST_GROUPS_READING_HOST 8

/* A row of the shuttle's table. */
struct piece {
    uint64_t to, from, bytes;
};

/* A stream's staging. Recordings hold the addresses of its first four members. */
struct staging {
    _Atomic uint64_t has_ended;
    _Alignas(DEVICE_ALIGNMENT) struct piece inbound[1024], outbound[1024];
    _Alignas(DEVICE_ALIGNMENT) uint64_t rows[FIXED_TABLE_BYTES / sizeof(uint64_t)];
    char values[640 * KIB];
};

_Static_assert(sizeof(struct staging) <= STAGING_BYTES, "it must fit");
_Static_assert(EXPRESS_CAPACITY + FIXED_TABLE_BYTES / LARGEST_PIECE <= 1024, "so must the pieces");

#define FIXED_KERNEL(file, threads)                                                                \
    {                                                                                              \
        .kind = STEP_KERNEL, .kernel.group_size = (threads),                                       \
        .kernel.source = "#include \"dialect/cuda.h\"\n#include \"dialect/cuda_group.h\"\n"        \
                         "#define GROUP_SIZE " #threads "\n#include \"transfer/" file "\"\n",      \
    }

static const struct step shuttle = FIXED_KERNEL("shuttle.h", 256);
static const struct step end_signal = FIXED_KERNEL("signal.h", 1);

gpuc_status express_load_kernels(struct executor *executor) {
    for (int i = 0; i < executor->stream_count; i++)
        if (!executor->streams[i].table || !executor->streams[i].pinned)
            return GPUC_OK;
    TRY(builder_load_now(&executor->builder, &end_signal, &executor->end_signal));
    return builder_load_now(&executor->builder, &shuttle, &executor->shuttle);
}

/* ---- What a job needs ---- */

struct needs {
    size_t pieces, staged; /* both ways together; bytes */
    bool is_unfit;
};

static void need_copy(struct needs *needs, size_t bytes, bool pinned) {
    needs->is_unfit |= bytes > LARGEST_VALUE;
    needs->pieces += (bytes + LARGEST_PIECE - 1) / LARGEST_PIECE;
    needs->staged += pinned ? 0 : round_up(bytes, DEVICE_ALIGNMENT);
}

static size_t check_bytes(const struct plan *plan) {
    return (size_t)plan->check_count * sizeof(uint64_t);
}

static int64_t share_of(size_t bytes, size_t room) {
    return ceil_div((int64_t)bytes * EXPRESS_CAPACITY, (int64_t)room);
}

int express_share(const struct executor *executor, const struct job *job) {
    const struct plan *plan = job->executable->plan;
    const struct staging *staging = NULL;
    struct needs needs = {.is_unfit = job->portal_bytes > 0};
    need_copy(&needs, check_bytes(plan), true);
    for (size_t i = 0; i < job->argument_count; i++)
        if (!job->arguments[i].tensor)
            need_copy(&needs, job->arguments[i].size, job->arguments[i].pinned);
    for (const struct result *result = job->results; result < job->results + job->result_count;
         result++) {
        if (result->needs_copy)
            need_copy(&needs, result->size, result->pinned);
        needs.is_unfit |= result->place && !result->pinned; /* No kernel can write there. */
    }
    int64_t share = max64(share_of(plan_row_bytes(plan), sizeof staging->rows),
                          share_of(needs.staged, sizeof staging->values));
    if (!executor->shuttle || needs.is_unfit)
        return EXPRESS_CAPACITY + 1;
    return (int)min64(max64(share, (int64_t)needs.pieces), EXPRESS_CAPACITY + 1);
}

/* ---- Filling the staging ---- */

struct loader {
    struct staging *staging;
    size_t staged;
    uint32_t inbound, outbound; /* pieces */
};

static void add_pieces(struct piece *pieces, uint32_t *count, uint64_t to, uint64_t from,
                       size_t bytes) {
    for (size_t done = 0; done < bytes; done += LARGEST_PIECE)
        pieces[(*count)++] = (struct piece){
            to + done, from + done, bytes - done < LARGEST_PIECE ? bytes - done : LARGEST_PIECE};
}

static void *stage(struct loader *loader, size_t bytes) {
    void *place = loader->staging->values + loader->staged;
    loader->staged += round_up(bytes, DEVICE_ALIGNMENT);
    return place;
}

static void load_argument(struct loader *loader, struct job *job, size_t position) {
    const struct argument *argument = &job->arguments[position];
    const void *host = argument->bytes;
    if (!argument->pinned && argument->size > 0)
        host = memcpy(stage(loader, argument->size), host, argument->size);
    if (job->holdings[position].may_stay_on_host)
        job->addresses[position] = (uintptr_t)host;
    else
        add_pieces(loader->staging->inbound, &loader->inbound, job->addresses[position],
                   (uintptr_t)host, argument->size);
}

static void load_result(struct loader *loader, struct job *job, size_t position) {
    struct result *result = &job->results[position];
    int buffer = job->executable->plan->outputs[position];
    result->bytes = result->pinned ? result->place : stage(loader, result->size);
    if (job->holdings[buffer].may_stay_on_host)
        job->addresses[buffer] = (uintptr_t)result->bytes;
    else
        add_pieces(loader->staging->outbound, &loader->outbound, (uintptr_t)result->bytes,
                   job->addresses[buffer] + result->first_byte, result->size);
}

static void load_job(struct loader *loader, struct batch *batch, int position) {
    struct job *job = batch->jobs[position];
    const struct plan *plan = batch->executable->plan;
    batch_locate(batch, position);
    for (size_t i = 0; i < job->argument_count; i++)
        if (job->arguments[i].needs_copy)
            load_argument(loader, job, i);
    for (size_t i = 0; i < job->result_count; i++)
        if (job->results[i].needs_copy)
            load_result(loader, job, i);
    job->checks =
        loader->staging->rows + (size_t)position * plan_row_bytes(plan) / sizeof(uint64_t);
    if (plan->row_words)
        plan_fill_row(plan, job->addresses, job->scalars.data, job->checks);
}

static struct region host_region(void *pinned) {
    return (struct region){pinned, 0};
}

/* Returns where the kernels find the rows. */
static struct region load_table(struct loader *loader, const struct batch *batch) {
    const struct plan *plan = batch->executable->plan;
    struct staging *staging = loader->staging;
    if (plan->step_count == 0 || (plan->step_count == 1 && loader->inbound == 0 &&
                                  batch->executable->parts[0] <= MOST_GROUPS_READING_HOST))
        return host_region(staging->rows);
    uintptr_t table = (uintptr_t)batch->stream->table;
    add_pieces(staging->inbound, &loader->inbound, table, (uintptr_t)staging->rows,
               (size_t)batch->count * plan_row_bytes(plan));
    for (int i = 0; i < batch->count; i++)
        add_pieces(staging->outbound, &loader->outbound, (uintptr_t)batch->jobs[i]->checks,
                   table + (size_t)i * plan_row_bytes(plan), check_bytes(plan));
    return (struct region){batch->stream->table, 0};
}

/* ---- Launching ---- */

static void add_shuttle(struct batch *batch, struct piece *pieces, uint32_t count) {
    if (count > 0)
        batch->express.launches[batch->express.launch_count++] = (struct launch){
            .step = &shuttle,
            .routine = batch->executor->shuttle,
            .table = host_region(pieces),
            .row_words = sizeof *pieces / sizeof(uint64_t),
            .jobs = count,
            .part_count = 1,
        };
}

static gpuc_status list_launches(struct batch *batch, const struct loader *loader,
                                 struct region table) {
    const struct plan *plan = batch->executable->plan;
    struct express_run *run = &batch->express;
    size_t most = plan_express_launches(plan, batch->count);
    if (!(run->launches = ARENA_NEW(&batch->arena, struct launch, most)))
        return FAIL_NO_MEMORY();
    add_shuttle(batch, loader->staging->inbound, loader->inbound);
    for (int step = 0; step < plan->step_count; step++)
        for (int i = 0; i < batch_launch_count(batch, &plan->steps[step]); i++)
            run->launches[run->launch_count++] = batch_launch(batch, step, i, table);
    add_shuttle(batch, loader->staging->outbound, loader->outbound);
    if (run->signals)
        run->launches[run->launch_count++] = (struct launch){
            &end_signal, batch->executor->end_signal,
            .table = host_region(&loader->staging->has_ended), .jobs = 1, .part_count = 1};
    return GPUC_OK;
}

/* A library's launches hold their addresses, where a kernel's hold only the table's. */
static uint64_t hash_library_operands(const struct batch *batch) {
    const struct plan *plan = batch->executable->plan;
    uint64_t hash = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (int job = 0; step->kind != STEP_KERNEL && job < batch->count; job++)
            for (int i = 0; i < step->buffer_count; i++)
                hash = XXH3_64bits_withSeed(&batch->jobs[job]->addresses[step->buffers[i]],
                                            sizeof(uint64_t), hash);
    return hash;
}

gpuc_status express_prepare(struct batch *batch) {
    struct executable *executable = batch->executable;
    struct loader loader = {.staging = (struct staging *)batch->stream->staging};
    for (int i = 0; i < batch->count; i++)
        load_job(&loader, batch, i);
    struct region table = load_table(&loader, batch);

    struct recording_key key = {(uint32_t)batch->stream->number, (uint32_t)batch->count,
                                loader.inbound, loader.outbound, hash_library_operands(batch)};
    struct recording *recording = batch->express.recording =
        executable->warm && executable->plan->step_count
            ? recording_find(&executable->recordings, &key)
            : NULL;
    batch->express.signals = recording != NULL;
    atomic_store_explicit(&loader.staging->has_ended, false, memory_order_relaxed);
    if (!recording || !recording->routine)
        TRY(list_launches(batch, &loader, table));
    bool is_usual = executable->warm && (!recording || recording->state != RECORDING_WANTED);
    batch->slice = (struct slice){
        .compute = timing_of_plan(&executable->timing, batch->count),
        .end_step = executable->plan->step_count,
        .is_last = true,
        .is_quick = is_usual && batch->express.launch_count <= QUICK_COMMANDS,
        .is_usual = is_usual,
    };
    return GPUC_OK;
}

/* Turns the plan's lists of steps into lists of launches. The shuttle that brings the table comes
 * first, and so before every strand, and the strands meet again in the launch that follows the
 * steps.
 */
static gpuc_status list_awaited(struct batch *batch, struct awaited **out) {
    const struct plan *plan = batch->executable->plan;
    struct awaited *awaited = ARENA_NEW(&batch->arena, struct awaited, batch->express.launch_count);
    int *last_launches = ARENA_NEW(&batch->arena, int, plan->step_count);
    if (!awaited || !last_launches)
        return FAIL_NO_MEMORY();
    for (int i = 1; i < (int)batch->express.launch_count; i++)
        awaited[i] = (struct awaited){1, {i - 1}};
    for (int step = 0, first = 1; step <= plan->step_count; step++) {
        const struct awaited *steps = &plan->awaited[step];
        awaited[first] = (struct awaited){steps->count ? steps->count : 1, {0}};
        for (int i = 0; i < steps->count; i++)
            awaited[first].positions[i] = last_launches[steps->positions[i]];
        if (step < plan->step_count) {
            first += batch_launch_count(batch, &plan->steps[step]);
            last_launches[step] = first - 1;
        }
    }
    *out = awaited;
    return GPUC_OK;
}

static gpuc_status record(struct batch *batch) {
    const struct express_run *run = &batch->express;
    struct device *device = batch->stream->device;
    struct awaited *awaited = NULL;
    if (batch->executable->plan->awaited)
        TRY(list_awaited(batch, &awaited));
    return device->ops->record(device, batch->stream->handle, run->launches, awaited,
                               run->launch_count, &run->recording->routine);
}

gpuc_status express_issue(struct batch *batch) {
    const struct express_run *run = &batch->express;
    struct device *device = batch->stream->device;
    void *stream = batch->stream->handle;
    struct recording *recording = run->recording;
    if (recording && recording->state == RECORDING_WANTED && record(batch) != GPUC_OK)
        log_warning("a plan cannot be replayed: %s", error_message());
    if (recording && recording->routine)
        return device->ops->replay(device, stream, recording->routine);
    for (size_t i = 0; i < run->launch_count; i++)
        TRY(device->ops->launch(device, stream, &run->launches[i]));
    return GPUC_OK;
}

bool express_has_signalled(const struct batch *batch) {
    const struct staging *staging = (const struct staging *)batch->stream->staging;
    return atomic_load_explicit(&staging->has_ended, memory_order_acquire);
}
