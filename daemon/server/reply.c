/* The server's replies: by which way each goes, and what it is charged to. */
#include "daemon/engine/log.h"
#include "daemon/server/session.h"

/* The least time between two entries in the log about one user's limits. */
#define COMPLAINT_INTERVAL (60 * SECOND)

struct transport *server_transport(const struct server *server, const struct session_key *key) {
    return key->connection ? server->remote.transport : server->transport;
}

static void log_refusal(struct user *user) {
    if (!user || now_ns() < user->quiet_until)
        return;
    user->quiet_until = now_ns() + COMPLAINT_INTERVAL;
    log_tagged((struct log_tags){LOG_WARNING, "over-limit", .user = &user->id},
               "refused a request of user %u: %s", user->id, error_message());
}

/* `session` and `attachment` may be NULL. An attachment counts as shared memory already. */
static void send_by_socket(struct transport *transport, const struct session_key *key,
                           const struct session *session, const Gpuc__Reply *reply,
                           struct attachment *attachment) {
    Gpuc__Reply refusal = GPUC__REPLY__INIT;
    struct charge charge = {0};
    if (session)
        refusal.status = backlog_charge(session->backlog, UNREAD_REPLIES,
                                        gpuc__reply__get_packed_size(reply), &charge);
    if (refusal.status != GPUC_OK) {
        log_refusal(session->account.user);
        refusal.id = reply->id;
        refusal.error = (char *)error_message();
        reply = &refusal;
    }
    struct tally *tally = session && session->tenancy ? session->tenancy->own.tally : NULL;
    if (transport_send(transport, key, reply, attachment, tally, charge) != GPUC_OK)
        log_warning("a reply was lost: %s", error_message());
}

void server_send(struct server *server, const struct session_key *key, const Gpuc__Reply *reply) {
    struct session *session = session_find(server, key);
    if (session && channel_send(session, reply))
        return;
    /* Refusals are small, and tell nothing to a connection that has taken over the routing id. */
    bool is_dropped = key->connection && reply->status == GPUC_OK &&
                      (!session || !tenancy_has_room(session->tenancy));
    if (!is_dropped && server_transport(server, key))
        send_by_socket(server_transport(server, key), key, session, reply, NULL);
}

void server_send_attached(struct session *session, const Gpuc__Reply *reply,
                          struct attachment *attachment) {
    send_by_socket(server_transport(session->server, &session->key), &session->key, session, reply,
                   attachment);
}

bool request_has_reply(const Gpuc__Request *message) {
    switch (message->body_case) {
    case GPUC__REQUEST__BODY_DEFINE:
    case GPUC__REQUEST__BODY_FREE:
    case GPUC__REQUEST__BODY_NEW_STREAM:
    case GPUC__REQUEST__BODY_NEW_POOL:
    case GPUC__REQUEST__BODY_CANCEL:
    case GPUC__REQUEST__BODY_FORK:
    case GPUC__REQUEST__BODY_RENEW:
    case GPUC__REQUEST__BODY_GOODBYE:
        return false;
    default:
        return true;
    }
}

static struct user *sender_of(const struct server *server, const struct request *request) {
    const struct session *session = session_find(server, &request->key);
    if (session)
        return session->account.user;
    if (!request->message || request->message->body_case != GPUC__REQUEST__BODY_HELLO)
        return NULL;
    const struct grant *grant =
        request->caller ? config_find_grant(server->scheduler->config, &request->caller->key)
                        : NULL;
    return user_find(server->scheduler, grant ? grant->user : request->peer.uid);
}

static Gpuc__Reply refusal_of(gpuc_status status) {
    Gpuc__Reply refusal = GPUC__REPLY__INIT;
    refusal.status = status;
    refusal.error = (char *)error_message();
    return refusal;
}

void server_answer(struct server *server, const struct request *request, gpuc_status status,
                   Gpuc__Reply *reply) {
    Gpuc__Reply refusal;
    if (status != GPUC_OK) {
        refusal = refusal_of(status);
        reply = &refusal;
    }
    if (status == GPUC_OVER_LIMIT)
        log_refusal(sender_of(server, request));
    reply->id = request->message && request_has_reply(request->message) ? request->message->id : 0;
    server_send(server, &request->key, reply);
}

void session_answer(const struct session *session, const struct request *request,
                    gpuc_status status, Gpuc__Reply *reply) {
    if (!session->account.closed)
        server_answer(session->server, request, status, reply);
}

void session_send_failure(const struct session *session, gpuc_status status) {
    Gpuc__Reply refusal = refusal_of(status);
    server_send(session->server, &session->key, &refusal);
}
