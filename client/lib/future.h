/* What the caller holds of a job: the job itself, or the latest of a chain that callbacks extend.
 */
#pragma once

#include "client/lib/job.h"

struct gpuc_future {
    atomic_size_t references; /* the caller's, the client's for a chain, and passing ones */
    gpuc_client *client;      /* borrowed from the job */
    bool seen_ready;          /* so that a wait, even in a callback, is known not to block */

    /* While it is a chain, any thread may run its callbacks, so the client's mutex guards these. */
    struct job *job;
    bool is_chain; /* has a callback still to run, or running */
    bool calling;  /* a thread is in a callback */
    bool cancelled;
    STAILQ_HEAD(, callback) callbacks;
    TAILQ_ENTRY(gpuc_future) link; /* among the client's chains */
};

DEFINE_AUTO(gpuc_future *, gpuc_future_free)

/* A future whose job is still to be sent. */
MUST_CHECK gpuc_status future_new(gpuc_client *client, const struct result *results, size_t count,
                                  const gpuc_policy *policy, gpuc_future **future);

/* Waits until no callback is left that could replace the job, which itself may still be pending.
 * Without `may_wait`, fails with GPUC_BUSY instead. */
MUST_CHECK gpuc_status future_settle(gpuc_future *future, bool may_wait);
