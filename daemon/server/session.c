#include "daemon/server/session.h"

#include "daemon/scheduler/trace.h"
#include "daemon/server/entangled.h"
#include "daemon/server/run.h"

#include <inttypes.h>
#include <string.h>

/* How long a dead client's requests may take to come. If it died before they left, they never do.
 */
#define LAST_REQUESTS_TIME (3 * SECOND)

/* ---- Handles ---- */

struct handle *session_find_handle(const struct session *session, uint64_t id) {
    return TABLE_OWNER(table_find(&session->handles, &id, sizeof id), struct handle);
}

gpuc_status session_take_handle(struct session *session, struct handle *taken) {
    AUTO(handle_free) struct handle *handle = taken;
    if (handle->id == 0)
        return FAIL(GPUC_INVALID, "a handle cannot be 0");
    if (session_find_handle(session, handle->id))
        return FAIL(GPUC_INVALID, "handle %" PRIu64 " is already in use", handle->id);
    if (table_count(&session->handles) == WIRE_MAX_HANDLES)
        return FAIL(GPUC_OVER_LIMIT, "a session holds at most %d handles", WIRE_MAX_HANDLES);
    TRY(table_add(&session->handles, &handle->entry, &handle->id, sizeof handle->id));
    estate_add(&session->estate, TAKE(handle));
    return GPUC_OK;
}

static void drop_handle(struct session *session, struct handle *handle) {
    table_remove(&session->handles, &handle->entry);
    estate_release(&session->estate, handle);
}

gpuc_status session_add_handle(struct session *session, uint64_t id, enum handle_kind kind,
                               void *object) {
    struct handle *handle;
    TRY(handle_new(id, kind, object, &handle));
    return session_take_handle(session, handle);
}

gpuc_status session_get_handle(const struct session *session, uint64_t id, enum handle_kind kind,
                               void *object) {
    static const char *const names[] = {
        [HANDLE_PROGRAM] = "program", [HANDLE_RECIPE] = "program", [HANDLE_TENSOR] = "tensor",
        [HANDLE_STREAM] = "stream",   [HANDLE_POOL] = "pool",      [HANDLE_PORTAL] = "portal"};
    const struct handle *handle = session_find_handle(session, id);
    if (!handle || handle->kind != kind)
        return FAIL(GPUC_INVALID, "unknown %s handle %" PRIu64, names[kind], id);
    void *found = handle_object(handle);
    memcpy(object, &found, sizeof found);
    return GPUC_OK;
}

gpuc_status session_remove_handle(struct session *session, uint64_t id) {
    struct handle *handle = session_find_handle(session, id);
    if (!handle && session->is_heir)
        return GPUC_OK; /* Its parent may have died before it could ask for that one. */
    if (!handle)
        return FAIL(GPUC_INVALID, "unknown handle %" PRIu64, id);
    runs_forget(session);
    drop_handle(session, handle);
    return GPUC_OK;
}

static gpuc_status add_failure(struct session *session, uint64_t id, const struct error *failure) {
    struct tensor *tensor;
    TRY(tensor_new(&tensor));
    promise_settle(&tensor->ready, error_raise(failure));
    return session_add_handle(session, id, HANDLE_TENSOR, tensor);
}

void session_fail_results(struct session *session, const Gpuc__Run *run,
                          const struct error *failure) {
    gpuc_status status = GPUC_OK;
    for (size_t i = 0; i < run->n_outputs && !run->explain && status == GPUC_OK; i++)
        if (run->outputs[i]->tensor && !session_find_handle(session, run->outputs[i]->tensor))
            status = add_failure(session, run->outputs[i]->tensor, failure);
    if (status == GPUC_OUT_OF_MEMORY) /* as for any other handle that could not be made */
        session_send_failure(session, status);
}

/* ---- Segments ---- */

gpuc_status session_check_segments(const struct session *session) {
    return session->account.segments
               ? GPUC_OK
               : FAIL(GPUC_INVALID, "shared memory needs the side socket, or chunks");
}

gpuc_status session_lease(struct session *session, struct segment *segment) {
    if (session->side)
        TRY(side_pass_segment(session->side, segment));
    else if (segment->fd >= 0 && !wire_may_keep_descriptor(segment->source->statistics.live))
        close(take_fd(&segment->fd));
    segment_lease(segment);
    return GPUC_OK;
}

static void segment_retired(struct segment_pool *pool, uint64_t id) {
    struct session *session = CONTAINER_OF(pool, struct session, segments);
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.n_retired_segments = 1;
    reply.retired_segments = &id;
    if (!session->account.closed)
        server_send(session->server, &session->key, &reply);
}

/* ---- Lifetime ---- */

gpuc_status session_open(struct server *server, const struct session_key *key,
                         const struct peer *peer, struct session **out) {
    struct user *user;
    TRY(user_get(server->scheduler, peer->uid, &user));
    if (user->sessions >= user->limits.sessions)
        return FAIL(GPUC_OVER_LIMIT, "over the limit sessions: user %u has %" PRId64 " open",
                    user->id, user->sessions);
    struct backlog *backlog;
    TRY(backlog_get(&server->backlogs, user, &backlog));
    AUTO(free) struct session *session = malloc(sizeof *session);
    if (!session)
        return FAIL_NO_MEMORY();
    *session = (struct session){.server = server,
                                .key = *key,
                                .peer = *peer,
                                .backlog = backlog,
                                .channel.heard = 1 /* Hello */};
    estate_init(&session->estate);
    account_init(&session->account, server->scheduler, user);
    TRY(table_add(&server->sessions, &session->entry, &session->key, sizeof session->key));
    segment_pool_init(&session->segments, &server->scheduler->segments, &user->segments,
                      segment_retired);
    user->sessions++;
    *out = TAKE(session);
    return GPUC_OK;
}

struct session *session_find(const struct server *server, const struct session_key *key) {
    return TABLE_OWNER(table_find(&server->sessions, key, sizeof *key), struct session);
}

void session_attach(struct session *session, struct side *side) {
    side->session = session;
    session->side = side;
    peer_learn_groups(&session->peer, side->watch.fd);
    session->account.segments = &session->segments;
}

static void free_if_finished(struct session *session) {
    if (!session->account.closed || session->pending > 0)
        return;
    segment_pool_done(&session->segments);
    channel_done(&session->channel);
    session->channel.segment = NULL;
    if (!TAILQ_EMPTY(&session->estate.bequests))
        return;
    LIST_REMOVE(session, closed);
    tenancy_free(session->tenancy);
    peer_done(&session->peer);
    free(session);
}

void session_close(struct session *session) {
    table_remove(&session->server->sessions, &session->entry);
    LIST_INSERT_HEAD(&session->server->closed_sessions, session, closed);
    session->account.user->sessions--;
    session->account.closed = true;
    loop_clear_alarm(&session->closing);
    trace_free(TAKE(session->profile.trace));
    channel_close(session);
    runs_forget(session);
    side_free(TAKE(session->side));
    estate_close(&session->estate);
    while (session->handles.first)
        drop_handle(session, TABLE_OWNER(session->handles.first, struct handle));
    if (!session->is_entangled || !entangled_stop_unwanted(session)) {
        account_close(&session->account);
        segment_pool_done(&session->segments);
    }
    free_if_finished(session);
}

void session_dismiss(struct session *session) {
    session_send_failure(session, GPUC_UNAVAILABLE);
    session_close(session);
}

/* A client that dies may leave jobs and tensors to its children, but one that is expelled must not,
 * or there would be no way to get those back. */
void session_expel(struct session *session) {
    session->pending++; /* keeps it in memory */
    if (!session->account.closed)
        session_dismiss(session);
    account_close(&session->account);
    estate_revoke(&session->estate);
    session->pending--;
    session_review(session);
}

static void close_now(struct alarm *closing) {
    session_close(CONTAINER_OF(closing, struct session, closing));
}

void session_hang_up(struct session *session) {
    if (session->closing.ring)
        return;
    if (session->side)
        side_catch_up(session->side);
    if (!estate_awaits_fork(&session->estate)) {
        session_close(session);
        return;
    }
    channel_stir(session);
    loop_set_alarm(&session->closing, now_ns() + LAST_REQUESTS_TIME, close_now);
}

void session_review(struct session *session) {
    /* By the alarm, since the caller may be serving its ring, or be another descriptor's watch. */
    if (session->closing.ring && !estate_awaits_fork(&session->estate)) {
        loop_clear_alarm(&session->closing);
        loop_set_alarm(&session->closing, 0, close_now);
    }
    free_if_finished(session);
}

gpuc_status session_begin_request(struct session *session) {
    if (session->pending > WIRE_MAX_PENDING) /* One more may be asking for rings. */
        return FAIL(GPUC_OVER_LIMIT, "a session has at most %d requests pending", WIRE_MAX_PENDING);
    session->pending++;
    session->server->statistics.pending++;
    return GPUC_OK;
}

void session_end_request(struct session *session) {
    session->pending--;
    session->server->statistics.pending--;
    free_if_finished(session);
}
