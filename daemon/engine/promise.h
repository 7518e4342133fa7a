/* Something that will be ready, or will have failed, later. For the engine thread only. */
#pragma once

#include "daemon/engine/loop.h"

/* Not a failure, but TRY passes it up like one: the caller will be resumed, and should ask again.
 */
#define PENDING ((gpuc_status)255)

struct promise {
    gpuc_status status; /* PENDING until it is settled */
    char *message;
    struct task_queue waiters;
};

void promise_init(struct promise *promise);
void promise_done(struct promise *promise);

/* Takes this thread's error message if `status` is a failure, and resumes the waiters. */
void promise_settle(struct promise *promise, gpuc_status status);

/* For news that comes again and again: resumes the waiters, and is then pending once more. */
void promise_renew(struct promise *promise);
/* The outcome, with its message; or PENDING, and `waiter` is resumed once there is one. */
MUST_CHECK gpuc_status promise_await(struct promise *promise, struct task *waiter);
/* Resumes a task early, if it is waiting for a promise. */
void promise_interrupt(struct task *waiter);
