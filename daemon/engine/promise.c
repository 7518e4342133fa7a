#include "daemon/engine/promise.h"

#include <string.h>

void promise_init(struct promise *promise) {
    *promise = (struct promise){.status = PENDING};
    TAILQ_INIT(&promise->waiters);
}

void promise_done(struct promise *promise) {
    free(promise->message);
}

void promise_settle(struct promise *promise, gpuc_status status) {
    promise->status = status;
    if (status != GPUC_OK)
        promise->message = strdup(error_message());
    for (struct task *waiter; (waiter = TAILQ_FIRST(&promise->waiters));) {
        TAILQ_REMOVE(&promise->waiters, waiter, link);
        loop_post(waiter);
    }
}

gpuc_status promise_await(struct promise *promise, struct task *waiter) {
    if (promise->status == PENDING)
        TAILQ_INSERT_TAIL(&promise->waiters, waiter, link);
    else if (promise->status != GPUC_OK)
        error_set("%s", promise->message ? promise->message : "out of host memory");
    return promise->status;
}
