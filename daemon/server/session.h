/* One client, and the handles that it holds. */
#pragma once

#include "daemon/server/server.h"

struct session {
    struct server *server;
    struct session_key key;
    struct table_entry entry;
    struct side *side; /* NULL for a client that has only ZeroMQ */
    struct account account;
    struct segment_pool segments;
    struct table handles;
    int pending; /* requests that are not answered yet; a closed session lives until none is */
};

MUST_CHECK gpuc_status session_open(struct server *server, const struct session_key *key,
                                    struct session **session);
/* NULL if there is none, or it has been closed. */
struct session *session_find(const struct server *server, const struct session_key *key);
void session_attach(struct session *session, struct side *side);
/* Lets go of everything that the client held. The session may be freed. */
void session_close(struct session *session);

/* Brackets a request that is answered later. The session may be freed at its end. */
MUST_CHECK gpuc_status session_begin_request(struct session *session);
void session_end_request(struct session *session);

/* Leases the segment to the client, and sees that it has the descriptor. */
MUST_CHECK gpuc_status session_lease(struct session *session, struct segment *segment);

/* Both take a reference of their own. */
MUST_CHECK gpuc_status session_add_program(struct session *session, uint64_t handle,
                                           struct program *program);
MUST_CHECK gpuc_status session_add_tensor(struct session *session, uint64_t handle,
                                          struct tensor *tensor);
/* Both give a new reference. */
MUST_CHECK gpuc_status session_get_program(const struct session *session, uint64_t handle,
                                           struct program **program);
MUST_CHECK gpuc_status session_get_tensor(const struct session *session, uint64_t handle,
                                          struct tensor **tensor);
MUST_CHECK gpuc_status session_remove_handle(struct session *session, uint64_t handle);
