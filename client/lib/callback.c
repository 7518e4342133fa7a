#include "client/lib/callback.h"

struct callback {
    STAILQ_ENTRY(callback) link;
    gpuc_callback *function;
    void *context;
};

static _Thread_local const gpuc_future *current;

const gpuc_future *callback_current(void) {
    return current;
}

gpuc_status callback_forbid_waiting(void) {
    if (current)
        return FAIL(GPUC_INVALID, "a callback cannot wait for a job: submit it as the next one");
    return GPUC_OK;
}

gpuc_status gpuc_fail(gpuc_status status, const char *message) {
    if (message != error_message())
        error_set("%s", message ? message : "");
    return status;
}

/* ---- The client's list of chains ---- */

static void begin_chain(gpuc_future *future) {
    future->references++;
    future->is_chain = true;
    future->seen_ready = false;
    TAILQ_INSERT_TAIL(&future->client->chains, future, link);
    future->client->chain_count++;
}

/* The caller has a reference of its own. */
static void end_chain(gpuc_future *future) {
    TAILQ_REMOVE(&future->client->chains, future, link);
    future->client->chain_count--;
    future->is_chain = false;
    future->references--;
}

gpuc_status gpuc_then(gpuc_future *future, gpuc_callback *callback, void *context) {
    REQUIRE(future);
    REQUIRE(callback);
    gpuc_client *client = future->client;
    LOCK_SCOPE(client);
    TRY(request_check_own(&future->job->request));
    struct callback *added = malloc(sizeof *added);
    if (!added)
        return FAIL_NO_MEMORY();
    *added = (struct callback){.function = callback, .context = context};
    STAILQ_INSERT_TAIL(&future->callbacks, added, link);
    if (!future->is_chain)
        begin_chain(future);
    if (job_has_ended(future->job))
        connection_set_notice(&client->connection, true);
    return GPUC_OK;
}

void callbacks_disown(gpuc_client *client) {
    for (gpuc_future *future = TAILQ_FIRST(&client->chains), *next; future; future = next) {
        next = TAILQ_NEXT(future, link);
        for (struct callback *callback; (callback = STAILQ_FIRST(&future->callbacks));) {
            STAILQ_REMOVE_HEAD(&future->callbacks, link);
            free(callback);
        }
        if (future == current)
            continue; /* callbacks_run will end it */
        future->references++;
        future->calling = false;
        end_chain(future);
        gpuc_future_free(future);
    }
}

/* ---- Calling ---- */

/* Gives `future` the job of `next`, and the callbacks of `next` ahead of its own. `next` is left
 * with the old job, to be freed. */
static void take_over(gpuc_future *future, gpuc_future *next) {
    LOCK_SCOPE(future->client);
    while (next->calling)
        client_sleep(future->client, NO_DEADLINE);
    struct job *old = future->job;
    future->job = next->job;
    next->job = old;
    STAILQ_CONCAT(&next->callbacks, &future->callbacks);
    STAILQ_CONCAT(&future->callbacks, &next->callbacks);
    if (next->is_chain)
        end_chain(next);
    if (future->cancelled) {
        /* Failed here too: if each job started before its Cancel came, a chain might never stop. */
        request_cancel(&future->job->request);
        job_fail(future->job, FAIL(GPUC_CANCELLED, "the chain of jobs was cancelled"));
    }
}

static void call(gpuc_future *future, const struct callback *callback) {
    gpuc_policy same = future->job->policy;
    gpuc_job_info info;
    if (job_info(future->job, &info) == GPUC_OK) {
        same.device = info.device;
        error_set("a callback failed"); /* in case it does, and does not say why */
    }

    gpuc_future *next = NULL;
    current = future;
    gpuc_status status = callback->function(future, &same, callback->context, &next);
    current = NULL;
    if (next == future)
        next = NULL;
    if (status == GPUC_OK && next && next->client != future->client)
        status = FAIL(GPUC_INVALID, "a callback's next job belongs to another client");

    if (status != GPUC_OK)
        job_fail(future->job, status);
    else if (next)
        take_over(future, next);
    gpuc_future_free(next);
}

static bool is_due(const gpuc_future *future) {
    return future->is_chain && !future->calling && job_has_ended(future->job) &&
           !request_is_inherited(&future->job->request);
}

void callbacks_run(gpuc_future *future) {
    gpuc_client *client = future->client;
    while (is_due(future) && !current) {
        AUTO(free) struct callback *callback = STAILQ_FIRST(&future->callbacks);
        STAILQ_REMOVE_HEAD(&future->callbacks, link);
        future->calling = true;
        client_unlock(client);
        call(future, callback);
        client_lock(client);
        future->calling = false;
        if (STAILQ_EMPTY(&future->callbacks))
            end_chain(future);
        pthread_cond_broadcast(&client->news);
    }
}

/* ---- Event loops ---- */

gpuc_status gpuc_descriptor(gpuc_client *client, int *fd) {
    REQUIRE(client);
    LOCK_SCOPE(client);
    if (client->is_dormant && session_is_alive(client->session))
        TRY(fork_wake(client));
    return connection_descriptor(&client->connection, fd);
}

/* The list changes while a callback runs, so there is no place in it to hold. Turning it round
 * visits each chain once all the same. Returns how many were due. */
static size_t visit_chains(gpuc_client *client) {
    size_t due = 0;
    for (size_t left = client->chain_count; left > 0 && client->chain_count > 0; left--) {
        gpuc_future *future = TAILQ_FIRST(&client->chains);
        TAILQ_REMOVE(&client->chains, future, link);
        TAILQ_INSERT_TAIL(&client->chains, future, link);
        if (!is_due(future))
            continue;
        due++;
        future->references++;
        callbacks_run(future);
        client_unlock(client);
        gpuc_future_free(future);
        client_lock(client);
    }
    return due;
}

gpuc_status gpuc_dispatch(gpuc_client *client) {
    REQUIRE(client);
    TRY(callback_forbid_waiting());
    /* A callback may free the caller's reference. */
    AUTO(gpuc_client_free) UNUSED gpuc_client *held = client_ref(client);
    LOCK_SCOPE(client);
    exchange_catch_up(client);
    connection_set_notice(&client->connection, false);
    /* A caller that is told the session is over will not call again, so nothing may be left. */
    while (visit_chains(client) > 0 && !session_is_alive(client->session))
        continue;
    return error_raise(&client->session->failure);
}
