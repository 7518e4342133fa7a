/* Forming a batch, and ending it. */
#include "daemon/scheduler/scheduler.h"

#include <math.h>

/* The frames of a batch take at most this fraction of the device's memory, beyond the first. */
#define FRAMES_SHARE_OF_MEMORY 64
/* A job that copies more has nothing to gain from company. */
#define MOST_COPIED_IN_COMPANY MIB
/* So many waiting jobs are looked at, for each that a batch can take. */
#define CANDIDATES_PER_PLACE 4

_Static_assert(PLAN_ALIGNMENT == DEVICE_ALIGNMENT, "kernels rely on the alignment of blocks");

/* ---- Company ---- */

struct party {
    struct job *jobs[MAX_BATCH];
    int count;
    int express_shares;
    size_t frame_bytes; /* the largest */
};

static void party_add(struct party *party, struct job *job) {
    party->jobs[party->count++] = job;
    party->express_shares += job->express_share;
    party->frame_bytes =
        job->frame_bytes > party->frame_bytes ? job->frame_bytes : party->frame_bytes;
}

static bool is_sociable(const struct job *job) {
    return !job->runs_alone && job->copied_bytes + job->portal_bytes <= MOST_COPIED_IN_COMPANY &&
           (job->is_reserved ? !job->brings_tensors : !job_absent_tensor(job));
}

/* The further jobs of a batch take about as long as the first, or as a slice. A job cannot
 * be stopped before its batch, so lengthy ones run alone. */
static int most_jobs(const struct executor *executor, const struct job *first) {
    const struct timing *timing = &first->executable->timing;
    double alone = timing_of_plan(timing, 1);
    if (!first->executable->plan->step_count || !is_sociable(first) ||
        alone > (double)executor->pace->slice * LENGTHY_SLICES)
        return 1;
    double by_time = fmax((double)executor->pace->slice, alone) / (alone * timing->marginal + 1);
    size_t by_memory =
        executor->allocator.statistics.limit / FRAMES_SHARE_OF_MEMORY / (first->frame_bytes + 1);
    return (int)fmin(executor->batch_limit, 1 + fmin(by_time, (double)by_memory));
}

static bool has_same_common_inputs(const struct job *job, const struct job *first) {
    const struct executable *executable = first->executable;
    for (int i = 0; i < executable->common_count; i++) {
        const struct tensor *tensor = job->arguments[executable->common_inputs[i]].tensor;
        if (!tensor || tensor != first->arguments[executable->common_inputs[i]].tensor)
            return false;
    }
    return true;
}

/* A session that is ahead of the first job's gets one place, so that flooding buys nothing. */
static bool may_join(const struct executor *executor, const struct party *party,
                     const struct job *job) {
    const struct job *first = party->jobs[0];
    bool has_place = job->turn->last_batch == executor->batches_considered;
    bool fits = first->express_share > EXPRESS_CAPACITY ||
                party->express_shares + job->express_share <= EXPRESS_CAPACITY;
    return job != first && fits && is_sociable(job) && has_same_common_inputs(job, first) &&
           !(has_place && queue_must_yield(&executor->queue, job->turn, 0, first->turn));
}

static void gather(struct executor *executor, struct job *first, struct party *party) {
    party->count = party->express_shares = 0;
    party->frame_bytes = 0;
    party_add(party, first);
    executor->batches_considered++;
    int most = most_jobs(executor, first), candidates = most * CANDIDATES_PER_PLACE;
    for (struct job *job = TAILQ_FIRST(&first->executable->waiting);
         job && party->count < most && candidates-- > 0; job = TAILQ_NEXT(job, in_plan)) {
        if (may_join(executor, party, job)) {
            party_add(party, job);
            job->turn->last_batch = executor->batches_considered;
        }
    }
}

/* Where kernels take slabs as arguments, one launch has only one set of them. */
static bool has_same_slabs(const struct job *job, const struct job *first) {
    for (size_t i = 0; i < job->holding_count; i++) {
        const struct block *mine = job->holdings[i].block, *theirs = first->holdings[i].block;
        if ((mine ? mine->region.slab : NULL) != (theirs ? theirs->region.slab : NULL))
            return false;
    }
    return true;
}

/* Making room for the batch may have evicted one of the job's tensors since it was chosen. */
static bool reserve_for_companion(struct executor *executor, struct job *job,
                                  const struct job *first) {
    if (job_reserve(job) == GPUC_OK && !job->brings_tensors &&
        (!executor->device->opaque_slabs || has_same_slabs(job, first)))
        return true;
    job_release(job);
    return false;
}

/* ---- The start ---- */

/* Room for a power of two of jobs, so that the allocator sees few sizes. */
static gpuc_status take_scratch(struct batch *batch, const struct party *party) {
    size_t places = (size_t)ceil_pow2(party->count);
    size_t table_bytes = batch->is_express ? 0 : places * plan_row_bytes(batch->executable->plan);
    batch->table_bytes = round_up(table_bytes, PLAN_ALIGNMENT);
    batch->frame_bytes = party->frame_bytes;
    size_t bytes = batch->table_bytes + places * batch->frame_bytes;
    if (bytes == 0 && (batch->is_express || !batch->executable->plan->buffer_count))
        return GPUC_OK;
    return allocator_take_for(&batch->executor->allocator, job_quota(party->jobs[0]), NULL, bytes,
                              &batch->scratch);
}

static void enlist(struct batch *batch, struct job *job) {
    executor_take(batch->executor, job);
    batch->jobs[batch->count++] = job;
    job->batch = batch;
    job->state = JOB_STARTED;
    job_standing(job)->started++;
}

static void claim_tensors(struct batch *batch) {
    const struct job *job = batch->jobs[0];
    for (size_t i = 0; job->brings_tensors && i < job->argument_count; i++)
        if (job->arguments[i].tensor && job->arguments[i].needs_copy)
            job->arguments[i].tensor->in_transit = &batch->tensors_arrived;
}

gpuc_status batch_new(struct executor *executor, struct job *first, struct batch **out) {
    TRY(job_reserve(first));
    struct party party;
    gather(executor, first, &party);

    AUTO(free) struct batch *batch = malloc(sizeof *batch + (size_t)party.count * sizeof first);
    if (!batch)
        return FAIL_NO_MEMORY();
    *batch = (struct batch){.executor = executor, .executable = first->executable};
    batch->is_express = first->express_share <= EXPRESS_CAPACITY && !first->brings_tensors &&
                        admission_fits_one_slice(executor, first->executable, party.count);
    gpuc_status status = take_scratch(batch, &party);
    if ((status == GPUC_OUT_OF_MEMORY || status == GPUC_OVER_LIMIT) && party.count > 1) {
        first->runs_alone = true;
        return batch_new(executor, first, out);
    }
    TRY(status);

    promise_init(&batch->tensors_arrived);
    enlist(batch, first);
    for (int i = 1; i < party.count; i++)
        if (reserve_for_companion(executor, party.jobs[i], first))
            enlist(batch, party.jobs[i]);
    claim_tensors(batch);
    *out = TAKE(batch);
    return GPUC_OK;
}

/* ---- What both ways of running need ---- */

void batch_issue(struct batch *batch) {
    batch->slice.began_at = now_ns();
    error_save(&batch->task.outcome, batch->is_express ? express_issue(batch) : slice_issue(batch));
}

void batch_locate(const struct batch *batch, int position) {
    struct job *job = batch->jobs[position];
    const struct plan *plan = batch->executable->plan;
    struct region frame = {0};
    if (batch->scratch)
        frame = region_at(batch->scratch->region,
                          batch->table_bytes + (size_t)position * batch->frame_bytes);
    bool opaque = batch->executor->device->opaque_slabs;
    for (size_t i = 0; i < (size_t)plan->buffer_count; i++) {
        const struct buffer *buffer = &plan->buffers[i];
        const struct holding *holding = i < job->holding_count ? &job->holdings[i] : NULL;
        struct region around = is_guest(plan, buffer) ? job->regions[buffer->home] : frame;
        struct region region = !holding         ? region_at(around, buffer->offset)
                               : holding->block ? holding->block->region
                                                : region_at(frame, holding->in_frame);
        job->regions[i] = region;
        job->addresses[i] = region.offset + (opaque ? 0 : (uintptr_t)region.slab);
    }
}

struct launch batch_launch(const struct batch *batch, int step, int position, struct region table) {
    const struct executable *executable = batch->executable;
    const struct plan *plan = executable->plan;
    const struct routine *routine = executable->routines[step];
    return (struct launch){
        .step = &plan->steps[step],
        .routine = routine ? routine->loaded : NULL,
        .buffers = batch->jobs[position]->regions,
        .table = table,
        .row_words = (uint32_t)(plan_row_bytes(plan) / sizeof(uint64_t)),
        .jobs = plan->steps[step].kind == STEP_KERNEL ? (uint32_t)batch->count : 1,
        .part_count = executable->parts[step],
    };
}

/* ---- The end ---- */

void batch_deliver_tensors(struct batch *batch, bool copied) {
    const struct job *job = batch->jobs[0];
    if (!job->brings_tensors || batch->tensors_arrived.status != PENDING)
        return;
    for (size_t i = 0; i < job->argument_count; i++) {
        struct tensor *tensor = job->arguments[i].tensor;
        if (tensor && tensor->in_transit == &batch->tensors_arrived)
            tensor->in_transit = NULL;
        if (tensor && copied && !tensor->copies[job->placement.device])
            tensor->copies[job->placement.device] = block_ref(job->holdings[i].block);
    }
    promise_settle(&batch->tensors_arrived, GPUC_OK);
}

bool batch_is_unwanted(const struct batch *batch) {
    for (int i = 0; i < batch->count; i++)
        if (batch->jobs[i]->stop == GPUC_OK)
            return false;
    return true;
}

gpuc_status batch_outcome(const struct batch *batch, const struct job *job) {
    TRY(error_raise(&batch->task.outcome));
    if (!batch->slice.is_last)
        return job_check_wanted(job);
    return plan_check_indices(batch->executable->plan, job->checks);
}

void batch_end(struct batch *batch, gpuc_status status) {
    error_save(&batch->task.outcome, status);
    batch_deliver_tensors(batch, false);
    block_unref(batch->scratch);
    /* The last job to finish may take the executable with it. */
    for (int i = 0; i < batch->count; i++) {
        batch->jobs[i]->ended_at = batch->slice.ended_at;
        job_finish(batch->jobs[i], batch_outcome(batch, batch->jobs[i]));
    }
    arena_done(&batch->arena);
    free(batch);
}
