#include "client/lib/exchange.h"

#include "client/lib/segment.h"

#include <string.h>

/* Ends the session with this thread's message. The sockets stay open until the client is freed, so
 * that the daemon does not reuse segments that buffers still point into. */
static void fail_session(gpuc_client *client) {
    if (client->failure.status != GPUC_OK)
        return;
    error_save(&client->failure, GPUC_UNAVAILABLE);
    if (client->polling)
        connection_wake(&client->connection);
    pthread_cond_broadcast(&client->news);
}

static bool is_alive(const gpuc_client *client) {
    return client->failure.status == GPUC_OK;
}

/* ---- Sending ---- */

static gpuc_status transmit(gpuc_client *client, const Gpuc__Request *message) {
    TRY(error_raise(&client->failure));
    gpuc_status status = connection_send(&client->connection, message);
    if (status == GPUC_UNAVAILABLE)
        fail_session(client);
    else if (client->polling && connection_has_reply(&client->connection))
        connection_wake(&client->connection);
    return status;
}

gpuc_status exchange_post(gpuc_client *client, Gpuc__Request *message) {
    message->id = ++client->last_request;
    return transmit(client, message);
}

/* Freeing cannot fail, so it leaves alone the message of the failure that is being cleaned up. What
 * a lost Free names is released with the session. */
static void post_free(gpuc_client *client, Gpuc__Free *release) {
    if (!is_alive(client))
        return;
    struct error earlier;
    error_save(&earlier, GPUC_INVALID);
    if (exchange_post(client, &MESSAGE(FREE, .free = release)) != GPUC_OK)
        error_raise(&earlier);
}

gpuc_status handle_new(gpuc_client *client, uint64_t *handle) {
    if (client->handle_count == WIRE_MAX_HANDLES)
        return FAIL(GPUC_OVER_LIMIT, "a session holds at most %d tensors and programs",
                    WIRE_MAX_HANDLES);
    client->handle_count++;
    *handle = ++client->last_handle;
    return GPUC_OK;
}

gpuc_status handle_announce(gpuc_client *client, Gpuc__Request *message, uint64_t *handle) {
    TRY(handle_new(client, handle));
    gpuc_status status = exchange_post(client, message);
    if (status != GPUC_OK)
        handle_drop(client);
    return status;
}

void handle_drop(gpuc_client *client) {
    client->handle_count--;
}

void handle_free(gpuc_client *client, uint64_t handle) {
    Gpuc__Free release = GPUC__FREE__INIT;
    release.n_handles = 1;
    release.handles = &handle;
    post_free(client, &release);
    handle_drop(client);
}

void lease_end(gpuc_client *client, uint64_t segment) {
    Gpuc__Free release = GPUC__FREE__INIT;
    release.n_segments = 1;
    release.segments = &segment;
    post_free(client, &release);
}

static void end_leases(gpuc_client *client, const Gpuc__Reply *reply) {
    if (reply->body_case == GPUC__REPLY__BODY_SEGMENT && reply->segment)
        lease_end(client, reply->segment);
    if (reply->body_case != GPUC__REPLY__BODY_DONE)
        return;
    for (size_t i = 0; i < reply->done->n_values; i++)
        if (reply->done->values[i]->segment)
            lease_end(client, reply->done->values[i]->segment);
}

/* ---- Receiving ---- */

/* Returns false once the daemon has closed the socket. */
static bool receive_side(gpuc_client *client) {
    for (;;) {
        struct side_message message = connection_receive_side(&client->connection);
        if (message.kind == SIDE_NOTHING || message.kind == SIDE_CLOSED)
            return message.kind == SIDE_NOTHING;
        if (message.kind == SIDE_ACCEPTED)
            client->accepted = true;
        else if (segments_add(&client->segments, &message.segment, message.fd) != GPUC_OK)
            fail_session(client);
        if (message.fd >= 0)
            close(message.fd);
    }
}

/* Empties `arena` if it hands the reply to a request. */
static gpuc_status deliver(gpuc_client *client, Gpuc__Reply *reply, struct arena *arena) {
    if (reply->n_retired_segments > 0)
        receive_side(client); /* or one that is announced there would be mapped for ever */
    for (size_t i = 0; i < reply->n_retired_segments; i++)
        segments_retire(&client->segments, reply->retired_segments[i]);
    if (reply->id == 0 && reply->status != GPUC_OK)
        return FAIL(GPUC_UNAVAILABLE, "the daemon refused a request: %s", reply->error);
    if (reply->id == 0)
        return GPUC_OK;

    client->unanswered--;
    struct request *request =
        TABLE_OWNER(table_find(&client->requests, &reply->id, sizeof reply->id), struct request);
    if (!request) {
        end_leases(client, reply);
        return GPUC_OK;
    }
    table_remove(&client->requests, &request->entry);
    request->answered = true;
    request->reply = reply;
    request->arena = *arena;
    *arena = (struct arena){0};
    return GPUC_OK;
}

/* Delivers one reply, or returns false if none is waiting. Not while a thread polls, since it could
 * be that thread's reply. */
static bool receive_reply(gpuc_client *client) {
    if (!is_alive(client))
        return false;
    struct arena arena = {0};
    Gpuc__Reply *reply = NULL;
    if (connection_receive(&client->connection, &arena, &reply) != GPUC_OK ||
        (reply && deliver(client, reply, &arena) != GPUC_OK))
        fail_session(client);
    arena_done(&arena);
    if (reply)
        pthread_cond_broadcast(&client->news);
    return reply != NULL;
}

static void receive_all_replies(gpuc_client *client) {
    while (receive_reply(client))
        continue;
}

static void attend_to_side(gpuc_client *client) {
    if (receive_side(client))
        return;
    receive_all_replies(client); /* its last words may say why */
    connection_lost(&client->connection);
    fail_session(client);
}

/* ---- Waiting ---- */

/* Returns when the client's state may have changed. Only the handshake has a deadline, and then no
 * other thread knows the client. */
static gpuc_status wait_for_news(gpuc_client *client, int64_t deadline) {
    TRY(error_raise(&client->failure));
    if (client->polling) {
        pthread_cond_wait(&client->news, &client->mutex);
        return GPUC_OK;
    }
    if (receive_reply(client) || !is_alive(client))
        return GPUC_OK;
    if (now_ns() >= deadline)
        return FAIL(GPUC_UNAVAILABLE, "the daemon at %s does not answer",
                    client->connection.endpoint);

    client->polling = true;
    client_unlock(client);
    bool on_side = connection_wait(&client->connection, deadline);
    client_lock(client);
    client->polling = false;
    if (on_side)
        attend_to_side(client);
    /* If this thread is now satisfied, another must take over. */
    pthread_cond_broadcast(&client->news);
    return GPUC_OK;
}

gpuc_status exchange_wait_until(gpuc_client *client, const bool *flag, int64_t deadline) {
    while (!*flag)
        TRY(wait_for_news(client, deadline));
    return GPUC_OK;
}

gpuc_status exchange_wait_for_room(gpuc_client *client) {
    /* A caller that never waits must still give back the leases of the replies it has discarded. */
    if (!client->polling && client->unanswered > table_count(&client->requests))
        receive_all_replies(client);
    while (client->unanswered >= WIRE_MAX_PENDING)
        TRY(wait_for_news(client, NO_DEADLINE));
    return error_raise(&client->failure);
}

/* The announcement of a segment comes by the other socket, so the reply may have overtaken it. */
gpuc_status lease_locate(gpuc_client *client, uint64_t segment, size_t bytes, void **data) {
    while (!segments_contain(&client->segments, segment))
        TRY(wait_for_news(client, NO_DEADLINE));
    return segments_find(&client->segments, segment, bytes, data);
}

/* ---- Requests ---- */

gpuc_status request_send(struct request *request, gpuc_client *client, Gpuc__Request *message) {
    TRY(exchange_wait_for_room(client));
    request->id = message->id = ++client->last_request;
    TRY(table_add(&client->requests, &request->entry, &request->id, sizeof request->id));
    request->client = client;
    TRY(transmit(client, message));
    client->unanswered++;
    return GPUC_OK;
}

bool request_is_ready(struct request *request) {
    gpuc_client *client = request->client;
    if (!request->answered && !client->polling) {
        receive_all_replies(client);
        if (!request->answered && is_alive(client))
            attend_to_side(client);
    }
    return request->answered || !is_alive(client);
}

gpuc_status request_wait(struct request *request, Gpuc__Reply__BodyCase expected,
                         int64_t deadline) {
    if (request->client->inherited)
        return error_raise(&request->client->failure);
    TRY(exchange_wait_until(request->client, &request->answered, deadline));
    const Gpuc__Reply *reply = request->reply;
    if (reply->status != GPUC_OK)
        return FAIL((gpuc_status)reply->status, "%s", reply->error);
    if (reply->body_case != expected)
        return FAIL(GPUC_UNAVAILABLE, "the daemon sent a reply of the wrong kind");
    return GPUC_OK;
}

gpuc_status request_wait_for_report(struct request *request, char **json) {
    TRY(request_wait(request, GPUC__REPLY__BODY_REPORT, NO_DEADLINE));
    char *copy = strdup(request->reply->report);
    if (!copy)
        return FAIL_NO_MEMORY();
    *json = copy;
    return GPUC_OK;
}

void request_done(struct request *request) {
    if (request->answered)
        end_leases(request->client, request->reply);
    else if (request->client)
        table_remove(&request->client->requests, &request->entry);
    arena_done(&request->arena);
}
