/* One client, and the handles that it holds. */
#pragma once

#include "daemon/server/bequest.h"
#include "daemon/server/monitor.h"
#include "daemon/server/server.h"

struct session {
    struct server *server;
    struct session_key key;
    struct peer peer;
    struct table_entry entry;
    struct side *side;       /* NULL for a client that has only ZeroMQ */
    struct tenancy *tenancy; /* NULL for a local client */
    struct backlog *backlog; /* its user's */
    struct account account;
    struct segment_pool segments;
    struct table handles; /* those in use, by id */
    struct estate estate;
    struct channel channel;
    struct table remembered; /* runs, by the bytes of their request */
    int pending; /* requests that are not answered yet; a closed session lives until none is */

    bool is_entangled;        /* see entangled.h */
    bool has_foreign_tensors; /* which may lie in another session's segments */
    bool is_heir;
    struct alarm closing; /* set while it waits for the last requests of a client that has gone */
    LIST_ENTRY(session) closed; /* among the server's */
    struct profile profile;
};

MUST_CHECK gpuc_status session_open(struct server *server, const struct session_key *key,
                                    const struct peer *peer, struct session **session);
/* NULL if there is none, or it has been closed. */
struct session *session_find(const struct server *server, const struct session_key *key);
void session_attach(struct session *session, struct side *side);
/* Lets go of everything that the client held. The session may be freed. */
void session_close(struct session *session);
/* Closes it, and tells the client why with this thread's message. */
void session_dismiss(struct session *session);
/* The same, even if it has been closed, and nothing stays for the client's children. */
void session_expel(struct session *session);
/* For a client that has gone: closes the session, once it has had all that a child may inherit. */
void session_hang_up(struct session *session);
/* For when its bequests have changed. A session that has been closed may be freed. */
void session_review(struct session *session);

/* Brackets a request that is answered later. The session may be freed at its end. */
MUST_CHECK gpuc_status session_begin_request(struct session *session);
void session_end_request(struct session *session);

/* reply.c. server_answer, unless the session has been closed. */
void session_answer(const struct session *session, const struct request *request,
                    gpuc_status status, Gpuc__Reply *reply);
/* Tells the client of a failure, with this thread's message, that answers no request. */
void session_send_failure(const struct session *session, gpuc_status status);

/* Fails unless the client can reach segments. */
MUST_CHECK gpuc_status session_check_segments(const struct session *session);
/* Leases the segment to the client, and sees that a local one has the descriptor. */
MUST_CHECK gpuc_status session_lease(struct session *session, struct segment *segment);

/* Takes over the handle, even on failure. */
MUST_CHECK gpuc_status session_take_handle(struct session *session, struct handle *handle);
/* NULL if there is none. */
struct handle *session_find_handle(const struct session *session, uint64_t id);
/* Takes over a reference to `object`, which is of the kind's type, even on failure. */
MUST_CHECK gpuc_status session_add_handle(struct session *session, uint64_t id,
                                          enum handle_kind kind, void *object);
/* Gives a new reference, through the address of a pointer of the kind's type. */
MUST_CHECK gpuc_status session_get_handle(const struct session *session, uint64_t id,
                                          enum handle_kind kind, void *object);
MUST_CHECK gpuc_status session_remove_handle(struct session *session, uint64_t id);
/* For a Run that is refused before it becomes a job. Its client will use and free the handles of
 * its results all the same, so they stand for the `failure`. */
void session_fail_results(struct session *session, const Gpuc__Run *run,
                          const struct error *failure);
