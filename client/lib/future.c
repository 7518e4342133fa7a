#include "client/lib/future.h"

#include "client/lib/buffer.h"
#include "client/lib/callback.h"
#include "client/lib/tensor.h"

gpuc_status future_new(gpuc_client *client, const struct result *results, size_t count,
                       const gpuc_policy *policy, gpuc_future **future) {
    AUTO(free) gpuc_future *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (gpuc_future){.references = 1, .client = client};
    STAILQ_INIT(&made->callbacks);
    TRY(job_new(client, results, count, policy, &made->job));
    *future = TAKE(made);
    return GPUC_OK;
}

void gpuc_future_free(gpuc_future *future) {
    if (!future || --future->references > 0)
        return;
    job_free(future->job);
    free(future);
}

/* ---- Waiting ---- */

static bool has_ended(const gpuc_future *future) {
    return request_is_inherited(&future->job->request) ||
           (!future->is_chain && job_has_ended(future->job));
}

/* Returns false at the deadline. Call with the client's mutex held. */
static bool wait_until(gpuc_future *future, int64_t deadline) {
    gpuc_client *client = future->client;
    for (;;) {
        callbacks_run(future);
        if (has_ended(future))
            return true;
        if (deadline != NO_DEADLINE && now_ns() >= deadline)
            break;
        if (future->calling)
            client_sleep(client, deadline);
        else if (exchange_wait_for_news(client, deadline) != GPUC_OK)
            continue; /* the end of the session is the end of the job */
    }
    exchange_catch_up(client);
    callbacks_run(future);
    return has_ended(future);
}

bool gpuc_ready_within(gpuc_future *future, uint64_t timeout_ns) {
    if (!future || future == callback_current())
        return true;
    int64_t deadline = NO_DEADLINE;
    if (callback_current())
        deadline = 0;
    else if (timeout_ns < NO_DEADLINE / 2)
        deadline = now_ns() + (int64_t)timeout_ns;
    LOCK_SCOPE(future->client);
    future->seen_ready = wait_until(future, deadline);
    return future->seen_ready;
}

bool gpuc_ready(gpuc_future *future) {
    return gpuc_ready_within(future, 0);
}

/* In a callback this fails whether or not the job happens to have ended, so that the mistake does
 * not come and go with timing. */
static gpuc_status finish(gpuc_future *future) {
    REQUIRE(future);
    if (future == callback_current() || future->seen_ready)
        return GPUC_OK;
    TRY(callback_forbid_waiting());
    gpuc_ready_within(future, UINT64_MAX);
    return GPUC_OK;
}

static bool is_chain(const gpuc_future *future) {
    LOCK_SCOPE(future->client);
    return future->is_chain;
}

gpuc_status future_settle(gpuc_future *future, bool may_wait) {
    if (!is_chain(future))
        return GPUC_OK;
    if (!may_wait && !gpuc_ready(future))
        return FAIL(GPUC_BUSY, "a future to run after has callbacks still to run");
    return finish(future);
}

gpuc_status gpuc_wait(gpuc_future *future) {
    TRY(finish(future));
    return job_status(future->job);
}

void gpuc_cancel(gpuc_future *future) {
    if (!future)
        return;
    LOCK_SCOPE(future->client);
    future->cancelled = true;
    request_cancel(&future->job->request);
}

/* ---- Results ---- */

static gpuc_status find_output(gpuc_future *future, size_t index, struct job_output **output) {
    REQUIRE(future);
    TRY(future_settle(future, true));
    struct job *job = future->job;
    TRY(job_check_failure(job));
    if (index >= job->count)
        return FAIL(GPUC_BAD_INDEX, "there is no output %zu in a job of %zu", index, job->count);
    *output = &job->outputs[index];
    return GPUC_OK;
}

static gpuc_status fetch_output(gpuc_future *future, size_t index, struct job_output **output) {
    TRY(find_output(future, index, output));
    if (!(*output)->read)
        return FAIL(GPUC_INVALID, "output %zu was not submitted with GPUC_READ", index);
    TRY(finish(future));
    return job_fetch(future->job, index);
}

gpuc_status gpuc_future_tensor(gpuc_future *future, size_t output, gpuc_tensor **tensor) {
    struct job_output *found;
    TRY(find_output(future, output, &found));
    if (!found->tensor)
        return FAIL(GPUC_INVALID, "output %zu was not submitted with GPUC_KEEP", output);
    if (found->varies)
        TRY(finish(future));
    TRY(job_learn_shape(future->job, output));
    *tensor = tensor_ref(found->tensor);
    return GPUC_OK;
}

gpuc_status gpuc_future_buffer(gpuc_future *future, size_t output, gpuc_buffer **buffer) {
    struct job_output *found;
    TRY(fetch_output(future, output, &found));
    *buffer = buffer_ref(found->buffer);
    return GPUC_OK;
}

gpuc_status gpuc_future_replace(gpuc_future *future, size_t output, gpuc_buffer *buffer) {
    REQUIRE(buffer);
    struct job_output *found;
    TRY(fetch_output(future, output, &found));
    gpuc_buffer *old = found->buffer;
    found->buffer = buffer_ref(buffer);
    gpuc_buffer_free(old);
    return GPUC_OK;
}

gpuc_status gpuc_future_info(gpuc_future *future, gpuc_job_info *info) {
    TRY(finish(future));
    return job_info(future->job, info);
}
