#include "daemon/server/server.h"

#include "daemon/engine/log.h"
#include "daemon/server/chunk.h"
#include "daemon/server/definition.h"
#include "daemon/server/descriptors.h"
#include "daemon/server/entangled.h"
#include "daemon/server/lending.h"
#include "daemon/server/listing.h"
#include "daemon/server/opening.h"
#include "daemon/server/publish.h"
#include "daemon/server/run.h"

#include <inttypes.h>

#define BELL_THREADS 2

DEFINE_AUTO(struct request *, request_free)

/* ---- Requests ---- */

static gpuc_status greet(struct server *server, const struct request *request) {
    if (request->message->hello->version != WIRE_VERSION)
        return FAIL(GPUC_INVALID,
                    "the client speaks protocol version %" PRIu32 ", and gpucd version %d",
                    request->message->hello->version, WIRE_VERSION);
    if (session_find(server, &request->key))
        return FAIL(GPUC_INVALID, "the session has already said hello");
    if (server->is_draining)
        return FAIL(GPUC_BUSY, "the daemon is stopping");
    if (!request->caller && request->peer.uid == NO_USER) /* It would escape its user's limits. */
        return FAIL(GPUC_INVALID, "the client's user is unknown: it needs ZeroMQ 4 or later");
    TRY(descriptors_check_session());
    struct session *session;
    TRY(request->caller ? remote_open_session(server, request, &session)
                        : session_open(server, &request->key, &request->peer, &session));
    if (session->tenancy || request->message->hello->chunks)
        session->account.segments = &session->segments;
    monitor_introduce(session, request->message->hello);

    Gpuc__Device devices[DEVICE_LIMIT], *pointers[DEVICE_LIMIT];
    Gpuc__Welcome welcome = GPUC__WELCOME__INIT;
    welcome.version = WIRE_VERSION;
    welcome.devices = pointers;
    welcome.lease = session->tenancy ? (uint32_t)session->tenancy->lease : 0;
    welcome.connection = session->key.connection;
    welcome.unusable = server->scheduler->placer.unusable;
    for (int i = 0; i < server->scheduler->executor_count; i++) {
        const struct executor *executor = &server->scheduler->executors[i];
        Gpuc__Device *device = pointers[welcome.n_devices++] = &devices[i];
        gpuc__device__init(device);
        device->name = executor->device->info.name;
        device->description = executor->device->info.description;
        device->device_class = executor->device->info.device_class;
        device->memory = executor->allocator.statistics.limit;
        device->streams = (uint32_t)executor->stream_count;
        if (executor->device->export_grain && !session->tenancy)
            device->uuid = (ProtobufCBinaryData){sizeof executor->device->uuid,
                                                 (uint8_t *)executor->device->uuid};
    }
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_WELCOME;
    reply.welcome = &welcome;
    server_answer(server, request, GPUC_OK, &reply);
    return GPUC_OK;
}

static gpuc_status new_stream(struct session *session, const Gpuc__NewStream *message) {
    struct line *line;
    TRY(line_new(&line));
    return session_add_handle(session, message->stream, HANDLE_STREAM, line);
}

static gpuc_status new_pool(struct session *session, const Gpuc__NewPool *message) {
    struct budget *budget;
    TRY(budget_new(message->capacity, &budget));
    return session_add_handle(session, message->pool, HANDLE_POOL, budget);
}

/* Frees all that it can, and reports the last that it could not. */
static gpuc_status free_all(struct session *session, const Gpuc__Free *message) {
    TRY(wire_check_count(message->n_handles, "a Free", "handles"));
    TRY(wire_check_count(message->n_segments, "a Free", "segments"));
    gpuc_status status = GPUC_OK;
    for (size_t i = 0; i < message->n_handles; i++)
        if (session_remove_handle(session, message->handles[i]) != GPUC_OK)
            status = GPUC_INVALID;
    for (size_t i = 0; i < message->n_segments; i++) {
        struct segment *segment;
        if (segment_find_leased(&session->segments, message->segments[i], &segment) != GPUC_OK) {
            status = GPUC_INVALID;
            continue;
        }
        if (message->exposed)
            segment_expose(segment);
        session->is_entangled |= message->exposed;
        segment_end_lease(segment);
    }
    return status;
}

/* Takes the request if it is answered later. */
static gpuc_status serve(struct server *server, struct request **request) {
    TRY(error_raise(&(*request)->task.outcome));
    const Gpuc__Request *message = (*request)->message;
    if (message->body_case == GPUC__REQUEST__BODY_HELLO)
        return greet(server, *request);
    struct session *session = session_find(server, &(*request)->key);
    if (!session)
        return FAIL(GPUC_UNAVAILABLE, "there is no such session: the first request must be Hello");

    switch (message->body_case) {
    case GPUC__REQUEST__BODY_DEFINE:
        return definition_take(session, *request);
    case GPUC__REQUEST__BODY_RUN:
        return session->is_entangled ? entangled_run_start(session, request)
                                     : run_start(session, request);
    case GPUC__REQUEST__BODY_LEASE:
        return lending_start(session, request);
    case GPUC__REQUEST__BODY_WRITE:
        return chunk_write(session, *request);
    case GPUC__REQUEST__BODY_READ:
        return chunk_read(session, *request);
    case GPUC__REQUEST__BODY_RENEW:
        return GPUC_OK;
    case GPUC__REQUEST__BODY_GOODBYE:
        session_close(session);
        return GPUC_OK;
    case GPUC__REQUEST__BODY_FREE:
        return free_all(session, message->free);
    case GPUC__REQUEST__BODY_STATUS:
        return monitor_status(session, *request);
    case GPUC__REQUEST__BODY_SESSIONS:
        return monitor_list(session, *request);
    case GPUC__REQUEST__BODY_KILL:
        return monitor_kill(session, *request);
    case GPUC__REQUEST__BODY_TRACE:
        return monitor_trace(session, *request);
    case GPUC__REQUEST__BODY_NEW_STREAM:
        return new_stream(session, message->new_stream);
    case GPUC__REQUEST__BODY_NEW_POOL:
        return new_pool(session, message->new_pool);
    case GPUC__REQUEST__BODY_NEW_PORTAL:
        return opening_start(session, request);
    case GPUC__REQUEST__BODY_CANCEL:
        account_cancel(&session->account, message->cancel->request);
        return GPUC_OK;
    case GPUC__REQUEST__BODY_PUBLISH:
        return publish_start(session, request);
    case GPUC__REQUEST__BODY_LOOKUP:
        return listing_look_up(session, *request);
    case GPUC__REQUEST__BODY_LIST:
        return listing_send_all(session, *request);
    case GPUC__REQUEST__BODY_FORK:
        bequest_reach(session, message->fork);
        return GPUC_OK;
    case GPUC__REQUEST__BODY_INHERIT:
        return bequest_inherit(session, request);
    case GPUC__REQUEST__BODY_SHARE:
        return token_share(session, *request);
    case GPUC__REQUEST__BODY_CLAIM:
        return token_claim(session, request);
    default:
        return FAIL(GPUC_INVALID, "the request is empty or of an unknown kind");
    }
}

void server_serve(struct server *server, struct request *taken) {
    AUTO(request_free) struct request *request = taken;
    gpuc_status status = serve(server, &request);
    if (status != GPUC_OK)
        server_answer(server, request, status, NULL);
}

/* One that has no reply is not kept, and could not be refused. */
static void count_in_backlog(struct session *session, struct request *request) {
    if (request->task.outcome.status != GPUC_OK || !request_has_reply(request->message))
        return;
    gpuc_status status = backlog_charge(session->backlog, UNFINISHED_REQUESTS, request->arena.size,
                                        &request->users_charge);
    error_save(&request->task.outcome, status);
    if (status != GPUC_OK && request->message->body_case == GPUC__REQUEST__BODY_RUN)
        session_fail_results(session, request->message->run, &request->task.outcome);
}

static void receive(struct task *task) {
    AUTO(request_free) struct request *request = CONTAINER_OF(task, struct request, task);
    struct server *server = request->receiver;
    struct transport *transport = server_transport(server, &request->key);
    if (!transport)
        return;
    transport_note_served(transport, request);
    server->visited_at = now_ns();
    struct session *session = session_find(server, &request->key);
    if (session && session->tenancy && request->peer_is_gone)
        tenancy_end(session->tenancy);
    else if (session && session->tenancy && !tenancy_take_request(session->tenancy, request))
        return;
    else if (session && request->peer_is_gone)
        session_hang_up(session);
    else if (session && channel_catch_up(session)) {
        session->channel.heard++;
        count_in_backlog(session, request);
    }
    if (!request->peer_is_gone)
        server_serve(server, TAKE(request));
}

void server_forget_runs(struct server *server) {
    for (struct table_entry *entry = server->sessions.first; entry; entry = table_next(entry))
        runs_forget(TABLE_OWNER(entry, struct session));
}

void server_check_names(struct server *server) {
    if (server->names_checked == server->names.epoch)
        return;
    server->names_checked = server->names.epoch;
    for (struct table_entry *entry = server->sessions.first; entry; entry = table_next(entry))
        channel_tell_names_epoch(TABLE_OWNER(entry, struct session));
    server_forget_runs(server);
}

void server_turn(struct server *server) {
    server_check_names(server);
    bool has_jobs = scheduler_poll(server->scheduler);
    switchboard_flush(server, has_jobs);
    bool has_rings = switchboard_poll(server, has_jobs);
    loop_turn(!has_jobs && !has_rings);
}

/* ---- Lifetime ---- */

gpuc_status server_init(struct server *server, const struct endpoint *endpoints, size_t count,
                        const struct key_pair *keys) {
    *server = (struct server){.remote.keys = *keys};
    for (size_t i = 0; i < count; i++) {
        if (endpoint_is_remote(endpoints[i].name))
            server->remote_endpoints[server->remote_endpoint_count++] = endpoints[i];
        else
            TRY(listener_claim(&server->listeners[server->listener_count++], &endpoints[i]));
    }
    return GPUC_OK;
}

gpuc_status server_start(struct server *server, struct scheduler *scheduler,
                         const char *state_dir) {
    server->scheduler = scheduler;
    server->started_at = server->visited_at = now_ns();
    switchboard_init(&server->switchboard);
    TRY(workers_new("bells", BELL_THREADS, &server->bells));
    TRY(names_init(&server->names, scheduler, state_dir));
    TRY(remote_start(server, receive));
    TRY(transport_new(receive, server, &server->transport));
    for (size_t i = 0; i < server->listener_count; i++) {
        struct listener *listener = &server->listeners[i];
        TRY(listener_open(listener, server, (gid_t)scheduler->config->group));
        TRY(transport_listen(server->transport, &listener->endpoint, (char[ENDPOINT_SIZE]){0}));
        log_event(LOG_INFO, "listening", "listening on %s", listener->endpoint.name);
    }
    return transport_start(server->transport);
}

void server_drain(struct server *server) {
    server->is_draining = true;
    server_forget_runs(server);
    for (size_t i = 0; i < server->listener_count; i++)
        listener_withdraw(&server->listeners[i]);
}

static void close_endpoints(struct server *server) {
    transport_free(TAKE(server->transport));
    transport_free(TAKE(server->remote.transport));
    for (size_t i = 0; i < server->listener_count; i++) {
        /* A client whose other connection has just been closed must not wait for the next daemon.
         */
        listener_accept(&server->listeners[i]);
        listener_done(&server->listeners[i]);
    }
}

void server_abandon(struct server *server, int64_t time) {
    if (!server->transport)
        return; /* It was stopping already. */
    for (size_t i = 0; i < server->listener_count; i++)
        listener_withdraw(&server->listeners[i]);
    struct error reason;
    error_save(&reason, GPUC_UNAVAILABLE);
    for (struct table_entry *entry = server->sessions.first; entry; entry = table_next(entry))
        session_send_failure(TABLE_OWNER(entry, struct session), error_raise(&reason));
    switchboard_flush(server, false);
    nanosleep(&(struct timespec){time / SECOND, time % SECOND}, NULL);
    close_endpoints(server);
}

void server_done(struct server *server) {
    close_endpoints(server);
    while (server->sessions.first)
        session_close(TABLE_OWNER(server->sessions.first, struct session));
    bequests_revoke(server);
    struct session *closed;
    LIST_FOREACH(closed, &server->closed_sessions, closed)
        account_close(&closed->account);
    while (!LIST_EMPTY(&server->sides))
        side_free(LIST_FIRST(&server->sides));
    while (server->statistics.pending > 0 || server->names.loading > 0 || !loop_is_quiet())
        loop_turn(!scheduler_poll(server->scheduler) && !loop_is_quiet());
    tokens_expire(&server->tokens, INT64_MAX);
    backlogs_done(&server->backlogs);
    names_done(&server->names);
    workers_free(server->bells);
}

void server_tick(struct server *server, int64_t idle_since) {
    for (size_t i = 0; i < server->listener_count; i++)
        listener_accept(&server->listeners[i]);
    for (struct table_entry *entry = server->sessions.first; entry; entry = table_next(entry)) {
        struct session *session = TABLE_OWNER(entry, struct session);
        segment_pool_trim(&session->segments, idle_since);
        /* ZeroMQ tells that a peer has gone only when something is sent to it, and a remote client
         * takes silence to mean that the daemon has. */
        if (!session->side)
            server_send(server, &session->key, &(Gpuc__Reply)GPUC__REPLY__INIT);
    }
    remote_tick(server);
    heap_tick(server, idle_since);
    tokens_expire(&server->tokens, now_ns());
    struct session *closed;
    LIST_FOREACH(closed, &server->closed_sessions, closed)
        entangled_stop_unwanted(closed);
    if (server_vacant_since(server) == INT64_MAX)
        server->visited_at = now_ns();
}

int64_t server_vacant_since(const struct server *server) {
    bool is_needed = server->sessions.first || !LIST_EMPTY(&server->sides) ||
                     server->bequests.first || server->tokens.by_text.first;
    return is_needed ? INT64_MAX : server->visited_at;
}
