#include "client/lib/policy.h"

#include "client/lib/callback.h"
#include "client/lib/exchange.h"

#include <string.h>

/* ---- Streams and pools ---- */

/* Sends `message`, once `handle`, which is a field of it, has been given a new name. */
static gpuc_status resource_init(struct resource *resource, gpuc_client *client,
                                 Gpuc__Request *message, uint64_t *handle) {
    LOCK_SCOPE(client);
    TRY(handle_announce(client, message, handle));
    *resource = (struct resource){.references = 1, .client = client_ref(client), .handle = *handle};
    return GPUC_OK;
}

/* Returns whether that was the last reference. */
static bool resource_unref(struct resource *resource) {
    if (--resource->references > 0)
        return false;
    client_lock(resource->client);
    handle_free(resource->client, resource->handle);
    client_unlock(resource->client);
    gpuc_client_free(resource->client);
    return true;
}

gpuc_status gpuc_stream_new(gpuc_client *client, gpuc_stream **stream) {
    REQUIRE(client);
    AUTO(free) gpuc_stream *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    Gpuc__NewStream body = GPUC__NEW_STREAM__INIT;
    TRY(resource_init(&made->resource, client, &MESSAGE(NEW_STREAM, .new_stream = &body),
                      &body.stream));
    *stream = TAKE(made);
    return GPUC_OK;
}

gpuc_status gpuc_stream_wait(gpuc_stream *stream) {
    REQUIRE(stream);
    TRY(callback_forbid_waiting());
    LOCK_SCOPE(stream->resource.client);
    return exchange_wait_for_stream(stream->resource.client, stream->resource.handle);
}

void gpuc_stream_free(gpuc_stream *stream) {
    if (stream && resource_unref(&stream->resource))
        free(stream);
}

gpuc_status gpuc_pool_new(gpuc_client *client, uint64_t capacity, gpuc_pool **pool) {
    REQUIRE(client);
    AUTO(free) gpuc_pool *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    Gpuc__NewPool body = GPUC__NEW_POOL__INIT;
    body.capacity = capacity;
    TRY(resource_init(&made->resource, client, &MESSAGE(NEW_POOL, .new_pool = &body), &body.pool));
    *pool = TAKE(made);
    return GPUC_OK;
}

void gpuc_pool_free(gpuc_pool *pool) {
    if (pool && resource_unref(&pool->resource))
        free(pool);
}

/* ---- Policies ---- */

gpuc_status policy_check(const gpuc_policy *policy, const gpuc_client *client) {
    if (policy->stream && policy->stream->resource.client != client)
        return FAIL(GPUC_INVALID, "the stream belongs to another client");
    if (policy->pool && policy->pool->resource.client != client)
        return FAIL(GPUC_INVALID, "the pool belongs to another client");
    if (policy->priority < GPUC_PRIORITY_LOW || policy->priority > GPUC_PRIORITY_HIGH)
        return FAIL(GPUC_INVALID, "a priority is -1, 0 or 1, not %d", policy->priority);
    for (size_t i = 0; i < policy->after_count; i++)
        if (!policy->after || !policy->after[i] || policy->after[i]->client != client)
            return FAIL(GPUC_INVALID, "after[%zu] is not a future of this client", i);
    return GPUC_OK;
}

gpuc_status policy_copy(const gpuc_policy *policy, gpuc_policy *copy) {
    char *device = policy->device ? strdup(policy->device) : NULL;
    if (policy->device && !device)
        return FAIL_NO_MEMORY();
    *copy = *policy;
    copy->device = device;
    copy->after = NULL;
    copy->after_count = 0;
    if (copy->stream)
        copy->stream->resource.references++;
    if (copy->pool)
        copy->pool->resource.references++;
    return GPUC_OK;
}

void policy_done(gpuc_policy *copy) {
    free((char *)copy->device);
    gpuc_stream_free(copy->stream);
    gpuc_pool_free(copy->pool);
}

void policy_apply(const gpuc_policy *policy, Gpuc__Run *run) {
    const char *device = policy->device ? policy->device : secure_getenv("GPUC_DEVICE");
    run->device = (char *)(device ? device : "");
    run->stream = policy->stream ? policy->stream->resource.handle : 0;
    run->pool = policy->pool ? policy->pool->resource.handle : 0;
    run->priority = policy->priority;
    run->timeout_ns = policy->timeout_ns;
    run->forbid_fallback = policy->forbid_fallback;
}
