#include "daemon/scheduler/scheduler.h"

#include <inttypes.h>
#include <math.h>

/* Work of up to this fraction of a slice is short. */
#define SHORT_IN_SLICE 20
#define SHORT_BATCHES_PER_PLAN 3
/* A session that has had the device to itself for this long gets longer slices. */
#define SOLITUDE (100 * MILLISECOND)
#define SOLITARY_SLICES 8
/* A long plan whose time was measured longer ago stops overlapping itself, to be measured again. */
#define MEASUREMENT_LIFE (20 * MILLISECOND)
/* A batch waits at most this fraction of its own time for the jobs that are about to come. */
#define GATHERING_IN_BATCH 8
/* The device is kept for a session for half of its last job's time, and this fraction of a slice.
 */
#define AWAITING_IN_SLICE 10
/* Of work that cannot be interrupted, as guessed, for a user who has a `job_time`. */
#define LONGEST_PART_SECONDS 5

gpuc_status admission_check_guess(const struct job *job) {
    const struct timing *timing = &job->executable->timing;
    const char *device = job_executor(job)->device->info.name;
    const struct user *user = job->account->user;
    if (timing->guess / SECOND > (double)user->limits.job_time)
        return FAIL(
            GPUC_OVER_LIMIT,
            "over the limit job_time: the job would take about %.0f s on %s, and one of user "
            "%u may take %" PRId64 " s",
            timing->guess / SECOND, device, user->id, user->limits.job_time);
    if (timing->longest_part / SECOND > LONGEST_PART_SECONDS && user->limits.job_time != UNLIMITED)
        return FAIL(GPUC_OVER_LIMIT,
                    "a step of the job would hold %s for about %.0f s at a time, and may for %d s "
                    "unless job_time is unlimited: split its largest product or reduction",
                    device, timing->longest_part / SECOND, LONGEST_PART_SECONDS);
    return GPUC_OK;
}

/* A batch goes on while any of its jobs may. */
gpuc_status admission_check_spent(const struct batch *batch, int64_t spent) {
    for (int i = 0; i < batch->count; i++)
        if (spent / batch->count / SECOND < batch->jobs[i]->account->user->limits.job_time)
            return GPUC_OK;
    return FAIL(GPUC_OVER_LIMIT,
                "over the limit job_time: the job was stopped after %" PRId64 " s on %s",
                spent / batch->count / SECOND, batch->executor->device->info.name);
}

static bool is_shared(const struct admission *admission) {
    return admission->now - admission->shared_at < SOLITUDE;
}

double admission_slice_length(const struct executor *executor) {
    if (!executor->slices)
        return INFINITY;
    return (double)executor->pace->slice * (is_shared(&executor->admission) ? 1 : SOLITARY_SLICES);
}

bool admission_fits_one_slice(const struct executor *executor, const struct executable *executable,
                              int jobs) {
    const struct timing *timing = &executable->timing;
    return timing_of_plan(timing, jobs) <= 1.5 * admission_slice_length(executor) &&
           timing->risk * jobs <= (double)executor->pace->most_risk;
}

static bool is_long(const struct executor *executor, double nanoseconds) {
    return nanoseconds * SHORT_IN_SLICE > (double)executor->pace->slice;
}

bool admission_is_long(const struct executor *executor, const struct job *job) {
    return job->batch || is_long(executor, timing_of_plan(&job->executable->timing, 1) +
                                               (double)job->copied_bytes / COPY_RATE +
                                               (double)job->portal_bytes / PORTAL_RATE);
}

static bool fills_device(const struct executor *executor, const struct batch *batch) {
    return batch && batch->slice.is_long && is_long(executor, batch->slice.compute);
}

/* Whether a long kernel is running that the job, with `extra` nanoseconds, should not disturb. */
static bool would_disturb(const struct executor *executor, const struct job *job, int64_t extra) {
    for (int i = 0; i < executor->stream_count; i++) {
        const struct batch *batch = executor->streams[i].batch;
        if (fills_device(executor, batch) &&
            queue_must_yield(&executor->queue, job->turn, extra, batch->jobs[0]->turn))
            return true;
    }
    return false;
}

static int long_slices_running(const struct executor *executor) {
    int count = 0;
    for (int i = 0; i < executor->stream_count; i++)
        count += executor->streams[i].batch && executor->streams[i].batch->slice.is_long;
    return count;
}

/* Long work is urgent if, in a fair order, it would end well before the long work that is running.
 */
bool admission_is_urgent(const struct executor *executor, const struct batch *batch) {
    int64_t extra = (int64_t)batch->slice.compute + 2 * executor->queue.slack;
    return !batch->slice.is_long ||
           (long_slices_running(executor) > 0 && !would_disturb(executor, batch->jobs[0], extra));
}

/* Nothing announces the end of such a wait, so the engine must keep looking. */
static bool waits_until(struct executor *executor, int64_t time) {
    bool waits = executor->admission.now < time;
    executor->has_news |= waits;
    return waits;
}

/* Few batches of one plan run at once, so that they fill. Where a long one reads the same operand
 * for all, a second would only halve the speed of both; and the clients that the last has just
 * answered are worth a moment's wait. A plan that has ever been quick may look long only after a
 * stall, and such full batches would never show otherwise. */
static bool is_ripe(struct executor *executor, const struct job *job, bool is_long_job) {
    const struct executable *executable = job->executable;
    bool shares_reading = is_long_job && executable->common_count > 0 &&
                          is_long(executor, executable->timing.quickest);
    if (is_long_job && !shares_reading)
        return executable->running == 0 || !is_shared(&executor->admission) ||
               executable->plan->step_count == 0 ||
               executor->admission.now - executable->measured_at < MEASUREMENT_LIFE;
    if (executable->waiting_count >= executor->batch_limit)
        return true;
    if (executable->running >= (shares_reading ? 1 : SHORT_BATCHES_PER_PLAN))
        return false;
    bool gathers = shares_reading && is_shared(&executor->admission) &&
                   executable->waiting_count < executable->expected;
    return !gathers || !waits_until(executor, executable->expected_by);
}

/* A client that waits for each result is away for a moment after it. Were a whole slice of
 * another's to start in every such moment, it would never catch up. */
static bool would_forestall(struct executor *executor, const struct job *job) {
    const struct admission *admission = &executor->admission;
    return admission->now < admission->awaited_until &&
           queue_must_yield(&executor->queue, job->turn, 0, &admission->awaited) &&
           waits_until(executor, admission->awaited_until);
}

/* More would add nothing but a wait for everyone else. */
static bool has_enough_running(const struct executor *executor, const struct turn *turn) {
    double compute = 0;
    for (int i = 0; i < executor->stream_count; i++) {
        const struct batch *batch = executor->streams[i].batch;
        compute += batch && batch->jobs[0]->turn == turn ? batch->slice.compute : 0;
    }
    return is_shared(&executor->admission) && 2 * compute > (double)executor->pace->slice;
}

bool admission_allows(struct executor *executor, const struct job *job) {
    bool is_long_job = admission_is_long(executor, job);
    if (!job->batch && !is_ripe(executor, job, is_long_job))
        return false;
    /* One stream is always left for short jobs. */
    if (is_long_job && long_slices_running(executor) >= max64(executor->stream_count - 1, 1))
        return false;
    if (job->executable->plan->step_count == 0) /* It only copies. */
        return true;
    if (is_long_job && (has_enough_running(executor, job->turn) || would_forestall(executor, job)))
        return false;
    return !would_disturb(executor, job, 0);
}

void admission_note_start(struct executor *executor, const struct batch *batch) {
    struct admission *admission = &executor->admission;
    int64_t each = (int64_t)(batch->slice.compute + batch->slice.copying) / batch->count;
    for (int i = 0; i < batch->count; i++) {
        queue_charge(batch->jobs[i]->turn, each);
        if (admission->last_served && admission->last_served != batch->jobs[i]->account)
            admission->shared_at = admission->now;
        admission->last_served = batch->jobs[i]->account;
    }
}

void admission_note_end(struct executor *executor, const struct batch *batch) {
    struct admission *admission = &executor->admission;
    struct executable *executable = batch->executable;
    const struct turn *turn = batch->jobs[0]->turn;
    int64_t now = batch->slice.ended_at;
    int64_t time = (int64_t)fmin(timing_of_plan(&executable->timing, batch->count),
                                 GATHERING_IN_BATCH * (double)executor->pace->slice);
    executable->expected = executable->waiting_count + batch->count;
    executable->expected_by = now + time / GATHERING_IN_BATCH;

    if (!fills_device(executor, batch) ||
        (now < admission->awaited_until &&
         queue_must_yield(&executor->queue, turn, 0, &admission->awaited)))
        return;
    admission->awaited_usage = *turn->usage;
    admission->awaited = (struct turn){.usage = &admission->awaited_usage, .level = turn->level};
    admission->awaited_until = now + min64(time / 2, executor->pace->slice / AWAITING_IN_SLICE);
}
