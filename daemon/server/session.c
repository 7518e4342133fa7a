#include "daemon/server/session.h"

#include "daemon/server/recipe.h"
#include "daemon/server/run.h"

#include <inttypes.h>
#include <string.h>

struct handle {
    uint64_t id;
    enum handle_kind kind;
    void *object;
    struct table_entry entry;
};

/* ---- Handles ---- */

static void object_ref(enum handle_kind kind, void *object) {
    switch (kind) {
    case HANDLE_PROGRAM:
        cached_ref(object);
        break;
    case HANDLE_RECIPE:
        recipe_ref(object);
        break;
    case HANDLE_TENSOR:
        tensor_ref(object);
        break;
    case HANDLE_STREAM:
        line_ref(object);
        break;
    case HANDLE_POOL:
        budget_ref(object);
        break;
    }
}

static void object_unref(enum handle_kind kind, void *object) {
    switch (kind) {
    case HANDLE_PROGRAM:
        cached_unref(object);
        break;
    case HANDLE_RECIPE:
        recipe_unref(object);
        break;
    case HANDLE_TENSOR:
        ((struct tensor *)object)->has_handle = false;
        tensor_unref(object);
        break;
    case HANDLE_STREAM:
        line_unref(object);
        break;
    case HANDLE_POOL:
        budget_unref(object);
        break;
    }
}

static struct handle *find_handle(const struct session *session, uint64_t id) {
    return TABLE_OWNER(table_find(&session->handles, &id, sizeof id), struct handle);
}

static gpuc_status add_handle(struct session *session, struct handle contents) {
    if (contents.id == 0)
        return FAIL(GPUC_INVALID, "a handle cannot be 0");
    if (find_handle(session, contents.id))
        return FAIL(GPUC_INVALID, "handle %" PRIu64 " is already in use", contents.id);
    if (table_count(&session->handles) == WIRE_MAX_HANDLES)
        return FAIL(GPUC_OVER_LIMIT, "a session holds at most %d handles", WIRE_MAX_HANDLES);
    AUTO(free) struct handle *handle = malloc(sizeof *handle);
    if (!handle)
        return FAIL_NO_MEMORY();
    *handle = contents;
    TRY(table_add(&session->handles, &handle->entry, &handle->id, sizeof handle->id));
    (void)TAKE(handle);
    return GPUC_OK;
}

static void drop_handle(struct session *session, struct handle *handle) {
    table_remove(&session->handles, &handle->entry);
    object_unref(handle->kind, handle->object);
    free(handle);
}

gpuc_status session_add_handle(struct session *session, uint64_t id, enum handle_kind kind,
                               void *object) {
    gpuc_status status = add_handle(session, (struct handle){id, kind, .object = object});
    if (status != GPUC_OK)
        object_unref(kind, object);
    return status;
}

void *session_peek_handle(const struct session *session, uint64_t id, enum handle_kind kind) {
    const struct handle *handle = find_handle(session, id);
    return handle && handle->kind == kind ? handle->object : NULL;
}

gpuc_status session_get_handle(const struct session *session, uint64_t id, enum handle_kind kind,
                               void *object) {
    static const char *const names[] = {[HANDLE_PROGRAM] = "program",
                                        [HANDLE_RECIPE] = "program",
                                        [HANDLE_TENSOR] = "tensor",
                                        [HANDLE_STREAM] = "stream",
                                        [HANDLE_POOL] = "pool"};
    void *found = session_peek_handle(session, id, kind);
    if (!found)
        return FAIL(GPUC_INVALID, "unknown %s handle %" PRIu64, names[kind], id);
    object_ref(kind, found);
    memcpy(object, &found, sizeof found);
    return GPUC_OK;
}

gpuc_status session_remove_handle(struct session *session, uint64_t id) {
    struct handle *handle = find_handle(session, id);
    if (!handle)
        return FAIL(GPUC_INVALID, "unknown handle %" PRIu64, id);
    runs_forget(session);
    drop_handle(session, handle);
    return GPUC_OK;
}

/* ---- Segments ---- */

gpuc_status session_lease(struct session *session, struct segment *segment) {
    TRY(side_pass_segment(session->side, segment));
    segment_lease(segment);
    return GPUC_OK;
}

static void segment_retired(struct segment_pool *pool, uint64_t id) {
    struct session *session = CONTAINER_OF(pool, struct session, segments);
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.n_retired_segments = 1;
    reply.retired_segments = &id;
    server_send(session->server, &session->key, &reply);
}

/* ---- Lifetime ---- */

gpuc_status session_open(struct server *server, const struct session_key *key,
                         const struct peer *peer, struct session **out) {
    AUTO(free) struct session *session = malloc(sizeof *session);
    if (!session)
        return FAIL_NO_MEMORY();
    *session = (struct session){
        .server = server, .key = *key, .peer = *peer, .channel.heard = 1 /* Hello */};
    account_init(&session->account, server->scheduler);
    TRY(account_assign(&session->account, peer->uid));
    segment_pool_init(&session->segments, &server->scheduler->segments, segment_retired);
    TRY(table_add(&server->sessions, &session->entry, &session->key, sizeof session->key));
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
    channel_done(&session->channel);
    free(session);
}

void session_close(struct session *session) {
    table_remove(&session->server->sessions, &session->entry);
    account_close(&session->account);
    channel_close(session);
    runs_forget(session);
    side_free(TAKE(session->side));
    segment_pool_done(&session->segments);
    peer_done(&session->peer);
    while (session->handles.first)
        drop_handle(session, TABLE_OWNER(session->handles.first, struct handle));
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
