/* Which queued job may start now, how much of it, and how urgently. The queue knows whose claim is
 * best; this knows what a start would do to the work that is running. */
#pragma once

#include "daemon/scheduler/batch.h"

struct admission {
    int64_t now;                       /* while batches are being started */
    const struct account *last_served; /* only compared */
    int64_t shared_at;                 /* when that last changed */

    /* The claim of a session whose long job has just ended, kept while it may come straight back.
     * A copy, since it may also leave. */
    struct usage awaited_usage;
    struct turn awaited;
    int64_t awaited_until;
};

/* These fail with GPUC_OVER_LIMIT past the user's `job_time`: by the guess from a job's plan, or by
 * the nanoseconds that a batch has had. */
MUST_CHECK gpuc_status admission_check_guess(const struct job *job);
MUST_CHECK gpuc_status admission_check_spent(const struct batch *batch, int64_t spent);

bool admission_allows(struct executor *executor, const struct job *job);
/* Short work overtakes long work, and holds none back. */
bool admission_is_long(const struct executor *executor, const struct job *job);
/* For a prepared slice that is not yet on its stream. */
bool admission_is_urgent(const struct executor *executor, const struct batch *batch);
/* Nanoseconds. */
double admission_slice_length(const struct executor *executor);
bool admission_fits_one_slice(const struct executor *executor, const struct executable *executable,
                              int jobs);

/* Charges the slice to its sessions. */
void admission_note_start(struct executor *executor, const struct batch *batch);
/* Before the batch's jobs finish. */
void admission_note_end(struct executor *executor, const struct batch *batch);
