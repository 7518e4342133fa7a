/* Where a job's inputs and outputs lie on its device.
 *
 * What outlasts the job, or is large, has a block. The rest lies after the plan's scratch, in the
 * job's *frame*, which is its share of one block for the whole batch. */
#include "daemon/scheduler/portal.h"
#include "daemon/scheduler/scheduler.h"

#define LARGEST_IN_FRAME (64 * KIB)

static bool lies_in_frame(const struct job *job, const struct holding *holding, size_t bytes) {
    const struct argument *argument = job_argument(job, holding);
    /* Without slabs, a checker is to see the bounds of every buffer. */
    return bytes <= LARGEST_IN_FRAME && !holding->is_kept && !holding->home &&
           !(argument && argument->tensor) && job_executor(job)->allocator.slab_size > 0;
}

static void lay_out_argument(struct job *job, size_t position) {
    struct argument *argument = &job->arguments[position];
    struct holding *holding = &job->holdings[position];
    job->portal_bytes += argument->portal ? argument->size : 0;
    if (argument->tensor || argument->portal)
        return;
    argument->needs_copy = !holding->home || holding->home != argument->segment;
    argument->pinned |= argument->segment && argument->segment->pinned;
    job->copied_bytes += argument->needs_copy ? argument->size : 0;
}

static void lay_out_result(struct job *job, size_t position) {
    struct result *result = &job->results[position];
    if (result->segment) {
        result->place = result->segment->data;
        result->pinned = result->segment->pinned;
    }
    job->portal_bytes += result->portal ? result->portal->size : 0;
    job->downloaded_bytes += result->needs_copy ? result->size : 0;
}

gpuc_status job_lay_out(struct job *job) {
    const struct executable *executable = job->executable;
    const struct plan *plan = executable->plan;
    job->regions = ARENA_NEW(job->arena, struct region, plan->buffer_count);
    job->addresses = ARENA_NEW(job->arena, uint64_t, plan->buffer_count);
    if (!job->regions || !job->addresses)
        return FAIL_NO_MEMORY();

    job->frame_bytes = plan->scratch_bytes;
    for (size_t i = 0; i < job->holding_count; i++) {
        struct holding *holding = &job->holdings[i];
        holding->may_stay_on_host = executable->is_streamed[i] && !holding->is_kept;
        holding->needs_block = !lies_in_frame(job, holding, plan->buffers[i].bytes);
        holding->in_frame = job->frame_bytes;
        if (!holding->needs_block)
            job->frame_bytes += round_up(plan->buffers[i].bytes, PLAN_ALIGNMENT);
    }
    for (size_t i = 0; i < job->argument_count; i++)
        lay_out_argument(job, i);
    for (size_t i = 0; i < job->result_count; i++)
        lay_out_result(job, i);
    job->copied_bytes += job->downloaded_bytes;
    job->express_share = express_share(job_executor(job), job);
    job->turn = &job->account->devices[job->placement.device].turns[job->policy.level];
    return GPUC_OK;
}

const struct tensor *job_absent_tensor(const struct job *job) {
    const struct tensor *absent = NULL;
    for (size_t i = 0; i < job->argument_count && !(absent && absent->in_transit); i++) {
        const struct tensor *tensor = job->arguments[i].tensor;
        if (tensor && !tensor->copies[job->placement.device])
            absent = tensor;
    }
    return absent;
}

/* Before anything is allocated, which could evict them. */
static void hold_copies(struct job *job) {
    int device = job->placement.device;
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct tensor *tensor = job->arguments[i].tensor;
        if (!tensor || !tensor->copies[device] || job->holdings[i].block)
            continue;
        job->holdings[i].block = block_ref(tensor->copies[device]);
        job->arguments[i].needs_copy = false;
        job->holds_more_than_homes |= device != tensor->home;
    }
}

static gpuc_status reserve_block(struct job *job, size_t buffer) {
    struct allocator *allocator = &job_executor(job)->allocator;
    struct holding *holding = &job->holdings[buffer];
    struct argument *argument = job_argument(job, holding);
    struct quota *quota = job_quota(job);
    if (argument && argument->tensor) {
        quota = &argument->tensor->quotas[job->placement.device];
        argument->needs_copy = !holding->home;
        job->brings_tensors = true;
    }
    job->holds_more_than_homes = true;
    size_t bytes = job->executable->plan->buffers[buffer].bytes;
    return allocator_take_for(allocator, quota, holding->home, bytes, &holding->block);
}

gpuc_status job_reserve(struct job *job) {
    if (job->is_reserved)
        return GPUC_OK;
    hold_copies(job);
    for (size_t i = 0; i < job->holding_count; i++)
        if (job->holdings[i].needs_block && !job->holdings[i].block)
            TRY(reserve_block(job, i));
    job->uploaded_bytes = 0;
    for (size_t i = 0; i < job->argument_count; i++)
        job->uploaded_bytes += job->arguments[i].needs_copy ? job->arguments[i].size : 0;
    job->is_reserved = true;
    return GPUC_OK;
}

void job_release(struct job *job) {
    for (size_t i = 0; i < job->holding_count; i++)
        block_unref(TAKE(job->holdings[i].block));
    job->is_reserved = job->brings_tensors = job->holds_more_than_homes = false;
}

bool job_could_fit(const struct job *job, size_t room) {
    const struct allocator *allocator = &job_executor(job)->allocator;
    size_t most = allocator->device->info.max_allocation;
    for (size_t i = 0; i < job->holding_count; i++) {
        const struct holding *holding = &job->holdings[i];
        const struct argument *argument = job_argument(job, holding);
        /* One tensor may be several arguments. */
        if (!holding->needs_block ||
            (argument && argument->tensor && argument->tensor->copies[job->placement.device]))
            continue;
        size_t bytes = job->executable->plan->buffers[i].bytes;
        if (bytes > room || (bytes > most && !holding->home))
            return false;
        room -= bytes;
    }
    return job->frame_bytes <= room && job->frame_bytes <= most;
}
