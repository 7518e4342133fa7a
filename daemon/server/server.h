/* Endpoints and sessions: turns requests into jobs, and their outcomes into replies. */
#pragma once

#include "daemon/scheduler/scheduler.h"
#include "daemon/server/backlog.h"
#include "daemon/server/channel.h"
#include "daemon/server/heap.h"
#include "daemon/server/names.h"
#include "daemon/server/remote.h"
#include "daemon/server/side.h"
#include "daemon/server/token.h"

#define SERVER_MAX_ENDPOINTS 8

struct server {
    struct scheduler *scheduler;
    struct transport *transport; /* NULL unless it is serving */
    struct listener listeners[SERVER_MAX_ENDPOINTS];
    struct endpoint remote_endpoints[SERVER_MAX_ENDPOINTS];
    size_t listener_count, remote_endpoint_count;
    struct remote remote;
    struct table sessions;                /* by key */
    LIST_HEAD(, session) closed_sessions; /* that still have requests pending, or bequests */
    struct table bequests;
    struct backlogs backlogs;
    struct tokens tokens;
    LIST_HEAD(, side) sides;
    struct workers *bells;
    struct switchboard switchboard;
    struct names names;
    struct heap heap;
    uint64_t names_checked; /* their epoch, when sessions last forgot their jobs */
    bool is_draining;
    int64_t started_at, visited_at;
    struct {
        uint64_t sessions; /* ever opened */
        uint64_t chunks;
        uint64_t pending, done, failed, repeated, inline_results, shared_results, ring_requests;
    } statistics;
};

/* Claims the endpoints, as listener_claim does. `keys` are for those of tcp://. server_done is due
 * in any case. */
MUST_CHECK gpuc_status server_init(struct server *server, const struct endpoint *endpoints,
                                   size_t count, const struct key_pair *keys);
/* Borrows `state_dir`. */
MUST_CHECK gpuc_status server_start(struct server *server, struct scheduler *scheduler,
                                    const char *state_dir);
/* Refuses new sessions and jobs from now on. */
void server_drain(struct server *server);
/* Ends every session, and runs the loop until their jobs have left the devices. */
void server_done(struct server *server);

/* Tells every client this thread's message as the reason that its session is over, and closes the
 * endpoints after `time` nanoseconds. Touches no device. The process must then exit. */
void server_abandon(struct server *server, int64_t time);

/* One turn of the engine: takes requests, starts and ends jobs, and answers. May sleep. */
void server_turn(struct server *server);
/* Housekeeping, about once a second. Trims the segments unused since the time `idle_since`. */
void server_tick(struct server *server, int64_t idle_since);
/* Since when there has been no client, nor anything kept for one; INT64_MAX while there is. */
int64_t server_vacant_since(const struct server *server);

/* Takes the request. */
void server_serve(struct server *server, struct request *taken);
void server_forget_runs(struct server *server);
/* If any name has changed, has the sessions forget their jobs, and tells their clients. */
void server_check_names(struct server *server);

/* ---- reply.c ---- */

/* The session's, local or remote. NULL once the server has stopped. */
struct transport *server_transport(const struct server *server, const struct session_key *key);
bool request_has_reply(const Gpuc__Request *message);
void server_send(struct server *server, const struct session_key *key, const Gpuc__Reply *reply);
/* For a session that is open. */
void server_send_attached(struct session *session, const Gpuc__Reply *reply,
                          struct attachment *attachment);
/* Answers a request with `status` and this thread's message or, if that is GPUC_OK, with `reply`.
 */
void server_answer(struct server *server, const struct request *request, gpuc_status status,
                   Gpuc__Reply *reply);
