#include "daemon/engine/promise.h"

#include <string.h>

void promise_init(struct promise *promise) {
    *promise = (struct promise){.status = PENDING};
    TAILQ_INIT(&promise->waiters);
}

void promise_done(struct promise *promise) {
    free(promise->message);
}

void promise_interrupt(struct task *waiter) {
    struct task_queue *waiters = TAKE(waiter->parked_in);
    if (waiters) {
        TAILQ_REMOVE(waiters, waiter, link);
        loop_post(waiter);
    }
}

void promise_settle(struct promise *promise, gpuc_status status) {
    promise->status = status;
    if (status != GPUC_OK)
        promise->message = strdup(error_message());
    for (struct task *waiter; (waiter = TAILQ_FIRST(&promise->waiters));)
        promise_interrupt(waiter);
}

void promise_renew(struct promise *promise) {
    promise_settle(promise, GPUC_OK);
    promise_init(promise);
}

gpuc_status promise_await(struct promise *promise, struct task *waiter) {
    if (promise->status == PENDING) {
        waiter->parked_in = &promise->waiters;
        TAILQ_INSERT_TAIL(&promise->waiters, waiter, link);
    } else if (promise->status != GPUC_OK) {
        error_set("%s", promise->message ? promise->message : "out of host memory");
    }
    return promise->status;
}
