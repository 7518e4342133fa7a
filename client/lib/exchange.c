#include "client/lib/exchange.h"

#include "client/lib/interrupt.h"
#include "client/lib/reconnect.h"

#include <string.h>

/* Rings take about a millisecond to make, which a process that runs one job should not pay. */
#define RUNS_BEFORE_RINGS 4
/* With room for the request that crosses it, and for what the daemon adds. */
#define MOST_PENDING_BYTES (WIRE_MAX_HELD / 4)
/* No daemon can die and be replaced in less. */
#define BRIEF_PAUSE MILLISECOND

/* A request that has been sent and not answered. It outlasts a caller that loses interest. */
struct pending {
    struct table_entry entry;
    uint64_t id;
    uint64_t program, stream; /* handles, or 0 */
    struct request *request;  /* NULL once abandoned */
    struct plot plot;         /* of an abandoned one: the daemon may still write there */
    size_t bytes;
    bool is_read;
};

static struct pending *find_pending(const gpuc_client *client, uint64_t id) {
    return TABLE_OWNER(table_find(&client->pending, &id, sizeof id), struct pending);
}

static void forget_pending(gpuc_client *client, struct pending *pending) {
    client->abandoned -= !pending->request;
    client->pending_bytes -= pending->bytes;
    plot_free(&pending->plot);
    table_remove(&client->pending, &pending->entry);
    free(pending);
}

static void forget_rings_lease(gpuc_client *client) {
    arena_done(&client->rings_lease->arena);
    session_drop_reader(client->rings_lease->session);
    free(TAKE(client->rings_lease));
}

void exchange_done(gpuc_client *client) {
    while (client->pending.first)
        forget_pending(client, TABLE_OWNER(client->pending.first, struct pending));
    if (client->rings_lease)
        forget_rings_lease(client);
    LIST_INIT(&client->places);
    client->runs = 0;
}

/* Tells the threads that sleep, and the caller's event loop, that something has changed. */
static void spread_news(gpuc_client *client) {
    pthread_cond_broadcast(&client->news);
    connection_set_notice(&client->connection, true);
}

static bool is_alive(const gpuc_client *client) {
    return session_is_alive(client->session);
}

void exchange_fail(gpuc_client *client) {
    if (!is_alive(client))
        return;
    error_save(&client->session->failure, GPUC_UNAVAILABLE);
    client->loss = client->session->failure;
    client->last_lost_handle = client->last_handle;
    client->session_number++;
    connection_give_up(&client->connection);
    if (client->polling)
        connection_wake(&client->connection);
    spread_news(client);
}

/* ---- Sending ---- */

/* A send can consume the event that announces a reply. */
static void announce_again(gpuc_client *client) {
    struct connection *connection = &client->connection;
    bool watched = client->polling || connection->events_fd >= 0;
    if (!watched || !connection_has_reply(connection))
        return;
    if (client->polling)
        connection_wake(connection);
    connection_set_notice(connection, true);
}

static gpuc_status transmit(gpuc_client *client, const Gpuc__Request *message, struct chunk chunk) {
    TRY(error_raise(&client->session->failure));
    gpuc_status status = connection_send(&client->connection, message, chunk);
    if (status == GPUC_UNAVAILABLE)
        exchange_fail(client);
    else
        announce_again(client);
    return status;
}

gpuc_status exchange_post(gpuc_client *client, Gpuc__Request *message) {
    if (client->is_dormant)
        TRY(fork_wake(client));
    message->id = ++client->last_request;
    return transmit(client, message, (struct chunk){0});
}

void exchange_renew(gpuc_client *client) {
    transmit(client, &MESSAGE(RENEW, .renew = &(Gpuc__Renew)GPUC__RENEW__INIT), (struct chunk){0});
}

/* Freeing and cancelling cannot fail, so they leave alone the message of the failure that is being
 * cleaned up. What a lost Free names is released with the session. */
void exchange_post_quietly(gpuc_client *client, Gpuc__Request *message) {
    if (!is_alive(client))
        return;
    struct error earlier;
    error_save(&earlier, GPUC_INVALID);
    if (exchange_post(client, message) != GPUC_OK)
        error_raise(&earlier);
}

void lease_end(gpuc_client *client, const struct session *session, uint64_t segment, bool exposed) {
    Gpuc__Free release = GPUC__FREE__INIT;
    /* The daemon never lends an exposed segment again. */
    release.exposed = exposed || segments_could_not_map(&session->segments, segment);
    release.n_segments = 1;
    release.segments = &segment;
    if (session == client->session)
        exchange_post_quietly(client, &MESSAGE(FREE, .free = &release));
}

static void end_leases(gpuc_client *client, const struct session *session,
                       const Gpuc__Reply *reply) {
    if (reply->body_case == GPUC__REPLY__BODY_SEGMENT && reply->segment)
        lease_end(client, session, reply->segment, false);
    const Gpuc__Value *claimed =
        reply->body_case == GPUC__REPLY__BODY_CLAIMED ? reply->claimed->value : NULL;
    if (claimed && claimed->segment)
        lease_end(client, session, claimed->segment, false);
    if (reply->body_case != GPUC__REPLY__BODY_DONE)
        return;
    for (size_t i = 0; i < reply->done->n_values; i++)
        if (reply->done->values[i]->segment)
            lease_end(client, session, reply->done->values[i]->segment, false);
}

/* ---- Receiving ---- */

/* Returns false once the daemon has closed the socket. */
static bool receive_side(gpuc_client *client) {
    for (;;) {
        struct side_message message = connection_receive_side(&client->connection);
        if (message.kind == SIDE_NOTHING || message.kind == SIDE_CLOSED)
            return message.kind == SIDE_NOTHING;
        if (message.kind == SIDE_BELL)
            client->accepted = true; /* the first answers our key */
        else if (segments_add(&client->session->segments, &message.segment, &message.fd) != GPUC_OK)
            exchange_fail(client);
        if (message.fd >= 0)
            close(message.fd);
    }
}

/* Empties `arena` if it hands the reply to a request. */
static gpuc_status deliver(gpuc_client *client, Gpuc__Reply *reply, struct arena *arena) {
    if (reply->n_retired_segments > 0)
        receive_side(client); /* or one that is announced there would be mapped for ever */
    for (size_t i = 0; i < reply->n_retired_segments; i++)
        segments_retire(&client->session->segments, reply->retired_segments[i]);
    if (reply->id == 0 && reply->status == GPUC_UNAVAILABLE)
        return FAIL(GPUC_UNAVAILABLE, "%s", reply->error);
    if (reply->fork)
        client->lineage.last_received = reply->fork;
    if (reply->programs_are_scarce)
        client->programs.is_stale = true;
    if (reply->id == 0 && reply->status != GPUC_OK)
        return FAIL(GPUC_UNAVAILABLE, "the daemon refused a request: %s", reply->error);
    if (reply->id == 0)
        return GPUC_OK;

    struct pending *pending = find_pending(client, reply->id);
    if (!pending)
        return FAIL(GPUC_UNAVAILABLE, "the daemon answered a request that was not made");
    struct request *request = pending->request;
    if (pending->is_read && reply->status == GPUC_OK &&
        !(request && connection_receive_chunk(&client->connection, request->chunk)))
        return FAIL(GPUC_UNAVAILABLE, "the daemon sent a chunk that was not wanted");
    if (reply->status == GPUC_OUT_OF_MEMORY || reply->status == GPUC_OVER_LIMIT)
        handles_note_shortage(client, pending->program);
    forget_pending(client, pending);
    if (!request) {
        end_leases(client, client->session, reply);
        return GPUC_OK;
    }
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
        exchange_fail(client);
    arena_done(&arena);
    if (reply)
        spread_news(client);
    return reply != NULL;
}

static void receive_all_replies(gpuc_client *client) {
    while (receive_reply(client))
        continue;
}

static void attend_to_sockets(gpuc_client *client) {
    client->connection.dealer_is_drained = false;
    if (receive_side(client))
        return;
    receive_all_replies(client); /* its last words may say why */
    connection_lost(&client->connection);
    exchange_fail(client);
}

void exchange_catch_up(gpuc_client *client) {
    if (client->polling || client->is_dormant || !is_alive(client))
        return;
    attend_to_sockets(client);
    receive_all_replies(client);
}

bool exchange_is_check_due(const gpuc_client *client, int64_t now) {
    return now - atomic_load_explicit(&client->known_alive_at, memory_order_relaxed) > BRIEF_PAUSE;
}

void exchange_check_alive(gpuc_client *client) {
    int64_t now = now_ns();
    if (exchange_is_check_due(client, now))
        exchange_catch_up(client);
    atomic_store_explicit(&client->known_alive_at, now, memory_order_relaxed);
}

/* Not while a thread polls, since the bell that it waits for could be taken. */
static bool has_segment(gpuc_client *client, uint64_t segment) {
    if (!segments_contain(&client->session->segments, segment) && !client->polling &&
        is_alive(client))
        receive_side(client);
    return segments_contain(&client->session->segments, segment);
}

/* ---- Rings ---- */

static bool is_full(const gpuc_client *client) {
    bool awaits_rings = client->rings_lease && !client->rings_lease->answered;
    return table_count(&client->pending) - awaits_rings >= WIRE_MAX_PENDING ||
           client->pending_bytes >= MOST_PENDING_BYTES;
}

static void ask_for_rings(gpuc_client *client) {
    const char *setting = secure_getenv("GPUC_RING");
    if (client->address.is_remote || (setting && strcmp(setting, "0") == 0))
        return;
    Gpuc__Lease lease = GPUC__LEASE__INIT;
    lease.rings = true;
    AUTO(free) struct request *request = calloc(1, sizeof *request);
    if (request && request_send_now(request, client, &MESSAGE(LEASE, .lease = &lease)) == GPUC_OK)
        client->rings_lease = TAKE(request);
}

/* The lease lasts as long as the session. */
static void take_up_rings(gpuc_client *client) {
    const Gpuc__Reply *reply = client->rings_lease->reply;
    struct segment *rings;
    if (reply->body_case == GPUC__REPLY__BODY_SEGMENT) {
        if (!has_segment(client, reply->segment))
            return;
        if (segments_find(&client->session->segments, reply->segment, sizeof(struct rings),
                          &rings) == GPUC_OK)
            connection_use_rings(&client->connection, rings->data);
    }
    forget_rings_lease(client);
}

void exchange_count_run(gpuc_client *client) {
    if (client->is_dormant)
        return;
    if (++client->runs == RUNS_BEFORE_RINGS && !is_full(client))
        ask_for_rings(client);
    if (!client->rings_lease || !is_alive(client) || client->polling)
        return;
    receive_all_replies(client);
    if (client->rings_lease->answered)
        take_up_rings(client);
}

/* ---- Waiting ---- */

static void poll_for_all(gpuc_client *client, int64_t deadline) {
    client->polling = true;
    struct link seen = client->connection.link;
    client_unlock(client);
    bool on_sockets = connection_wait(&client->connection, &seen, deadline);
    client_lock(client);
    client->polling = false;
    if (on_sockets)
        attend_to_sockets(client);
    /* If this thread is now satisfied, another must take over. */
    pthread_cond_broadcast(&client->news);
}

gpuc_status exchange_wait_for_news(gpuc_client *client, int64_t deadline) {
    TRY(error_raise(&client->session->failure));
    client->waiters++;
    if (client->polling)
        client_sleep(client, deadline);
    else if (!receive_reply(client) && is_alive(client))
        poll_for_all(client, deadline);
    if (--client->waiters == 0 && !is_alive(client))
        pthread_cond_broadcast(&client->news); /* for a thread that would reconnect */
    return GPUC_OK;
}

/* Returns at the time `until` even if the flag is not set. */
static gpuc_status wait_a_while(gpuc_client *client, const bool *flag, int64_t until) {
    while (!*flag && (until == NO_DEADLINE || now_ns() < until))
        TRY(exchange_wait_for_news(client, until));
    return GPUC_OK;
}

gpuc_status exchange_wait_until(gpuc_client *client, const bool *flag, int64_t deadline) {
    TRY(wait_a_while(client, flag, deadline));
    return *flag ? GPUC_OK
                 : FAIL(GPUC_UNAVAILABLE, "the daemon at %s does not answer",
                        client->address.endpoint);
}

gpuc_status exchange_check_interrupt(gpuc_client *client) {
    client_unlock(client);
    gpuc_status status = interrupt_check();
    client_lock(client);
    return status;
}

bool exchange_has_room(gpuc_client *client) {
    if (is_full(client))
        exchange_catch_up(client);
    return !is_full(client) || !is_alive(client);
}

gpuc_status exchange_wait_for_room(gpuc_client *client, const Gpuc__Request *message) {
    if (!client->is_dormant || fork_wake(client) == GPUC_OK)
        exchange_check_alive(client);
    if (message && client->last_lost_handle)
        TRY(handles_check(client, message));
    if (!is_alive(client))
        TRY(reconnect(client));
    /* A caller that never waits must still give back the leases of the replies it has discarded. */
    if (!client->polling && client->abandoned > 0)
        receive_all_replies(client);
    while (is_full(client))
        TRY(exchange_wait_for_news(client, NO_DEADLINE));
    return error_raise(&client->session->failure);
}

/* The id of the stream's latest pending Run that is older than `limit`, or 0. */
static uint64_t latest_of_stream(const gpuc_client *client, uint64_t stream, uint64_t limit) {
    uint64_t latest = 0;
    for (struct table_entry *entry = client->pending.first; entry; entry = table_next(entry)) {
        const struct pending *pending = CONTAINER_OF(entry, struct pending, entry);
        if (pending->stream == stream && pending->id < limit)
            latest = pending->id;
    }
    return latest;
}

/* Its last job is not enough to wait for: one that is cancelled ends before its turn. */
gpuc_status exchange_wait_for_stream(gpuc_client *client, uint64_t stream) {
    for (uint64_t id = UINT64_MAX; (id = latest_of_stream(client, stream, id));)
        while (find_pending(client, id))
            TRY(exchange_wait_for_news(client, NO_DEADLINE));
    return error_raise(&client->session->failure);
}

/* The announcement of a segment comes by the other socket, so the reply may have overtaken it. */
gpuc_status exchange_wait_for_segment(gpuc_client *client, uint64_t id) {
    while (!has_segment(client, id))
        TRY(exchange_wait_for_news(client, NO_DEADLINE));
    return GPUC_OK;
}

gpuc_status lease_locate(gpuc_client *client, struct session *session, uint64_t id, size_t bytes,
                         struct segment **segment) {
    if (session == client->session)
        TRY(exchange_wait_for_segment(client, id));
    else if (!segments_contain(&session->segments, id))
        return error_raise(&session->failure);
    return segments_find(&session->segments, id, bytes, segment);
}

/* ---- Requests ---- */

gpuc_status request_send(struct request *request, gpuc_client *client, Gpuc__Request *message) {
    TRY(exchange_wait_for_room(client, message));
    return request_send_now(request, client, message);
}

gpuc_status request_send_now(struct request *request, gpuc_client *client, Gpuc__Request *message) {
    if ((client->session_number || client->has_met_shortage) &&
        message->body_case == GPUC__REQUEST__BODY_RUN)
        TRY(handles_restore(client, message->run));
    struct pending *pending = malloc(sizeof *pending);
    if (!pending)
        return FAIL_NO_MEMORY();
    *pending = (struct pending){.id = ++client->last_request, .request = request};
    if (message->body_case == GPUC__REQUEST__BODY_RUN) {
        pending->program = message->run->program;
        pending->stream = message->run->stream;
    }
    gpuc_status status =
        table_add(&client->pending, &pending->entry, &pending->id, sizeof pending->id);
    if (status != GPUC_OK) {
        free(pending);
        return status;
    }
    client->pending_bytes += pending->bytes = request->bytes;
    message->id = pending->id;
    pending->is_read = message->body_case == GPUC__REQUEST__BODY_READ;
    status = transmit(client, message, pending->is_read ? (struct chunk){0} : request->chunk);
    if (status != GPUC_OK) {
        forget_pending(client, pending);
        return status;
    }
    request->client = client;
    request->session = client->session;
    request->session->readers++;
    request->id = pending->id;
    request->generation = client->generation;
    return GPUC_OK;
}

gpuc_status request_check_own(const struct request *request) {
    if (request_is_inherited(request))
        return FAIL(GPUC_INVALID, "the future was made before a fork, and only the parent can "
                                  "wait for it; its kept tensors can be used here");
    return GPUC_OK;
}

bool request_has_ended(const struct request *request) {
    return request->answered || request_is_inherited(request) ||
           !session_is_alive(request->session);
}

void request_cancel(const struct request *request) {
    Gpuc__Cancel cancel = GPUC__CANCEL__INIT;
    cancel.request = request->id;
    if (!request_has_ended(request))
        exchange_post_quietly(request->client, &MESSAGE(CANCEL, .cancel = &cancel));
}

gpuc_status request_wait(struct request *request, Gpuc__Reply__BodyCase expected,
                         int64_t deadline) {
    TRY(request_check_own(request));
    if (!request->answered)
        TRY(error_raise(&request->session->failure));
    TRY(exchange_wait_until(request->client, &request->answered, deadline));
    const Gpuc__Reply *reply = request->reply;
    if (reply->status != GPUC_OK)
        return FAIL((gpuc_status)reply->status, "%s", reply->error);
    if (reply->body_case != expected)
        return FAIL(GPUC_UNAVAILABLE, "the daemon sent a reply of the wrong kind");
    return GPUC_OK;
}

gpuc_status request_allow_interrupt(struct request *request, int64_t deadline) {
    gpuc_client *client = request->client;
    /* A child that gave up waking would lose all that it inherited. */
    while (!client->is_dormant && !request_has_ended(request) && now_ns() < deadline) {
        TRY(wait_a_while(client, &request->answered, interrupt_next_check(deadline)));
        if (request->answered)
            break;
        TRY(exchange_check_interrupt(client));
    }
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
    if (!request->client)
        return; /* It was not sent, and has nothing. */
    if (request_is_inherited(request) || request->session != request->client->session) {
        request->plot.size = 0; /* The list that it was in is gone. */
    } else if (request->answered) {
        end_leases(request->client, request->session, request->reply);
    } else {
        struct pending *pending = find_pending(request->client, request->id);
        pending->request = NULL;
        plot_move(&pending->plot, &request->plot);
        request->client->abandoned++;
    }
    plot_free(&request->plot);
    arena_done(&request->arena);
    session_drop_reader(request->session);
}
