/* Which of a job's values lie or travel in segments.
 *
 * Large results travel in them on every device. A unified device also works in them: its large
 * arguments are read where they are, and its large results are made where the client can map them.
 * A tensor's segment is lent to the client only if that asked to share it.
 */
#include "daemon/scheduler/scheduler.h"

/* ---- Waiting for segments ---- */

void job_carry_segments(struct job *job) {
    if (!job->is_carrier)
        LIST_INSERT_HEAD(&job->account->user->carriers, job, among_carriers);
    job->is_carrier = true;
}

void job_go_ahead(struct job *job) {
    job->goes_ahead = true;
    if (job->state == JOB_PREPARING && job->lacks_segment_since)
        promise_interrupt(&job->task);
}

/* A job can be waiting for an earlier one in many ways, and for a later one through its pool. */
static bool ends_without(const struct job *carrier, const struct job *job) {
    if (!job || carrier->state != JOB_PREPARING)
        return true;
    return carrier->arrived_at < job->arrived_at && (!job->is_charged || carrier->is_charged) &&
           !job->goes_ahead;
}

gpuc_status account_await_segment(const struct account *account, size_t bytes, struct task *waiter,
                                  const struct job *job, int64_t *since) {
    enum scarcity scarcity = segment_scarcity(account->segments, bytes);
    if (scarcity == NO_SCARCITY)
        return GPUC_OK;
    *since = *since ?: now_ns();
    struct job *carrier, *oldest = NULL;
    LIST_FOREACH(carrier, &account->user->carriers, among_carriers)
        if ((scarcity == SCARCE_FOR_USER || carrier->account == account) &&
            carrier->arrived_at < *since && ends_without(carrier, job))
            oldest = carrier;
    return oldest ? promise_await(&oldest->ended, waiter) : GPUC_OK;
}

static gpuc_status acquire(struct job *job, size_t bytes, struct segment **segment) {
    TRY(account_await_segment(job->account, bytes, &job->task, job, &job->lacks_segment_since));
    TRY(segment_acquire(job->account->segments, bytes, &job->task, segment));
    job_carry_segments(job);
    return GPUC_OK;
}

/* ---- The stages ---- */

static bool is_unified(const struct job *job) {
    return job->account->segments && job_executor(job)->device->unified;
}

static gpuc_status find_result_home(struct job *job, size_t position) {
    const struct result *result = &job->results[position];
    struct holding *holding = job_result_holding(job, position);
    const struct argument *argument = job_argument(job, holding);
    size_t bytes = job_result_bytes(job, position);
    if (holding->home || bytes <= WIRE_INLINE_BYTES ||
        (argument && (argument->tensor || !result->tensor)))
        return GPUC_OK;
    if (argument && argument->segment && result->sharing == GPUC__SHARING__SHARE)
        holding->home = segment_ref(argument->segment);
    else if (segment_pool_is_roomy(job->account->segments, bytes))
        TRY(acquire(job, bytes, &holding->home));
    return GPUC_OK;
}

gpuc_status job_find_homes(struct job *job) {
    if (!is_unified(job))
        return GPUC_OK;
    for (; job->cursor < job->result_count; job->cursor++)
        TRY(find_result_home(job, job->cursor));
    for (size_t i = 0; i < job->argument_count; i++) {
        const struct argument *argument = &job->arguments[i];
        const struct tensor *tensor = argument->tensor;
        struct segment *home = tensor                     ? tensor->copies[tensor->home]->segment
                               : job->holdings[i].is_kept ? NULL
                                                          : argument->segment;
        if (home)
            job->holdings[i].home = segment_ref(home);
    }
    return GPUC_OK;
}

/* Whether nothing but this job, and the handle that the client is giving up, can see the tensor. */
static bool is_sole_user(const struct tensor *tensor) {
    const struct block *block = tensor->copies[tensor->home];
    enum { THE_BLOCK_AND_THE_JOB = 2 };
    return tensor->references == 1 + tensor->has_handle && block->references == 1 &&
           block->segment->references == THE_BLOCK_AND_THE_JOB;
}

static bool may_lend_home(const struct job *job, const struct result *result,
                          const struct holding *holding) {
    const struct argument *argument = job_argument(job, holding);
    if (result->sharing == GPUC__SHARING__SHARE)
        return true;
    if (holding->is_kept || holding->is_lent)
        return false;
    return !argument || (result->sharing == GPUC__SHARING__TAKE && argument->tensor &&
                         is_sole_user(argument->tensor));
}

static gpuc_status check_part(const struct job *job, size_t position) {
    const struct result *result = &job->results[position];
    const struct argument *argument = job_argument(job, job_result_holding(job, position));
    size_t bytes = job_result_bytes(job, position);
    if (result->byte_count == 0 && result->first_byte == 0)
        return GPUC_OK;
    if (!argument || !argument->tensor || result->first_byte % DEVICE_ALIGNMENT != 0 ||
        result->first_byte >= bytes || result->byte_count - 1 >= bytes - result->first_byte)
        return FAIL(GPUC_INVALID, "output %zu is not a tensor that has %zu bytes at %zu", position,
                    result->byte_count, result->first_byte);
    return GPUC_OK;
}

static gpuc_status find_result_segment(struct job *job, size_t position) {
    struct result *result = &job->results[position];
    struct holding *holding = job_result_holding(job, position);
    TRY(check_part(job, position));
    size_t bytes = result->byte_count ? result->byte_count : job_result_bytes(job, position);
    if (result->place && result->size != bytes)
        return FAIL(GPUC_INVALID, "output %zu takes %zu bytes, but its place has %zu", position,
                    bytes, result->size);
    result->size = bytes;
    if (!result->place && !result->byte_count && holding->home &&
        may_lend_home(job, result, holding)) {
        holding->is_lent = true;
        result->segment = segment_ref(holding->home);
        return GPUC_OK;
    }

    result->needs_copy = true;
    if (result->place)
        return GPUC_OK;
    bool fits_inline = job->inline_bytes + bytes <= WIRE_MAX_MESSAGE;
    if (job->account->segments && (bytes > WIRE_INLINE_BYTES || !fits_inline))
        return acquire(job, bytes, &result->segment);
    if (!fits_inline)
        return FAIL(GPUC_OVER_LIMIT, "output %zu: without a side socket, a job can read %zu bytes",
                    position, WIRE_MAX_MESSAGE);
    job->inline_bytes += bytes;
    return GPUC_OK;
}

gpuc_status job_find_result_segments(struct job *job) {
    for (; job->cursor < job->result_count; job->cursor++)
        if (job->results[job->cursor].read)
            TRY(find_result_segment(job, job->cursor));
    return GPUC_OK;
}

gpuc_status job_await_segments(struct job *job) {
    for (; job->cursor < job->result_count; job->cursor++) {
        struct segment *segments[] = {job->results[job->cursor].segment,
                                      job_result_holding(job, job->cursor)->home};
        for (size_t i = 0; i < COUNT_OF(segments); i++)
            if (segments[i])
                TRY(promise_await(&segments[i]->ready, &job->task));
    }
    return GPUC_OK;
}
