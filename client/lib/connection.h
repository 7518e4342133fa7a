/* The two sockets to a daemon, and the rings. Nothing here locks: the client's mutex guards every
 * call but connection_wait, which one thread may run while others use the connection. */
#pragma once

#include "base/courtesy.h"
#include "client/lib/link.h"
#include "client/lib/tunnel.h"

#include <stdatomic.h>
#include <stdbool.h>

#define NO_DEADLINE INT64_MAX

/* The second frame of a message. Zero is none. */
struct chunk {
    void *bytes;
    size_t size;
};

/* Where a daemon is. */
struct address {
    char endpoint[ENDPOINT_SIZE]; /* without a remote daemon's key */
    bool is_remote;
    struct credentials credentials; /* if it is */
    bool may_start;                 /* it is the user's own, which a client starts if need be */
};

MUST_CHECK gpuc_status address_parse(const char *endpoint, struct address *address);

struct connection {
    const struct address *address; /* borrowed */
    uint8_t key[WIRE_KEY_SIZE];
    void *context, *dealer; /* ZeroMQ's */
    int dealer_fd;          /* borrowed; readable only when the dealer's state changes */
    int side_fd;
    uint64_t number; /* the daemon's for a remote one, which has a tunnel and no side socket */
    struct tunnel tunnel;
    int wake_fd; /* an eventfd that ends connection_wait */
    /* An epoll descriptor for the caller's event loop, over both sockets and the eventfd
     * `notice_fd`. Both are -1 until it is asked for. */
    int events_fd, notice_fd;
    bool noticed;  /* `notice_fd` is readable */
    bool deserted; /* no daemon was there, or it has gone */
    bool is_given_up;

    struct link link;
    atomic_size_t unsent;   /* messages that ZeroMQ's thread has yet to take */
    atomic_size_t borrowed; /* chunks among them, which lie in their senders' memory */
    bool dealer_is_drained; /* its descriptor tells of new messages only once it has been */

    /* Of the thread in connection_wait. */
    int spins_to_skip, spin_backoff; /* both count waits without rings */
    struct courtesy courtesy;
    int64_t usual_wait; /* nanoseconds, with rings */
};

static inline struct connection connection_closed(const struct address *address) {
    return (struct connection){address,       .dealer_fd = -1, .side_fd = -1,
                               .wake_fd = -1, .events_fd = -1, .notice_fd = -1};
}

/* What came on the side socket. */
struct side_message {
    enum { SIDE_NOTHING, SIDE_BELL, SIDE_SEGMENT, SIDE_CLOSED } kind;
    struct wire_segment segment;
    int fd; /* the segment's, to close; -1 if this process had no room for a descriptor */
};

/* Starts from connection_closed. */
MUST_CHECK gpuc_status connection_open(struct connection *connection, int64_t deadline);
void connection_done(struct connection *connection);
/* Closes one that has been given up, and moves an open one into its place. Its descriptor for an
 * event loop stays. A failure changes neither. */
MUST_CHECK gpuc_status connection_replace(struct connection *connection, struct connection *fresh);
/* Stops the descriptor for an event loop from telling of the sockets, which may stay readable. */
void connection_give_up(struct connection *connection);
/* Records that the daemon has gone, and fails with that message. */
gpuc_status connection_lost(struct connection *connection);
/* For a forked child: closes what is ours and forgets ZeroMQ, whose threads were not inherited. */
void connection_abandon(struct connection *connection);
/* Gives ZeroMQ's thread a moment to send what it has, which would be lost if this process exited.
 */
void connection_flush(const struct connection *connection);

/* A chunk is borrowed until its request has been answered, or until this returns. It drops all that
 * is unsent, so the connection is of no further use. */
void connection_recall_chunks(struct connection *connection);

void connection_use_rings(struct connection *connection, struct rings *rings);

/* None of these four blocks. A connection that fails with GPUC_UNAVAILABLE is of no further use. */
MUST_CHECK gpuc_status connection_send(struct connection *connection, const Gpuc__Request *request,
                                       struct chunk chunk);
MUST_CHECK gpuc_status connection_send_key(struct connection *connection);
/* Unpacks into an empty arena. `reply` is NULL if there is none, and only then may one wait. */
MUST_CHECK gpuc_status connection_receive(struct connection *connection, struct arena *arena,
                                          Gpuc__Reply **reply);
/* Right after a reply that has a chunk: copies that, and returns whether it had this very size. */
bool connection_receive_chunk(struct connection *connection, struct chunk into);
struct side_message connection_receive_side(struct connection *connection);

/* Returns when there may be something to receive, or at the deadline; true if a socket has
 * something. `seen` is a copy of the link, made with the mutex held. */
bool connection_wait(struct connection *connection, struct link *seen, int64_t deadline);
void connection_wake(const struct connection *connection);
/* Whether a reply is waiting. A send can consume the event that connection_wait needs to see. */
bool connection_has_reply(struct connection *connection);

/* A descriptor that is readable when there may be something to receive, or the notice is set. */
MUST_CHECK gpuc_status connection_descriptor(struct connection *connection, int *fd);
/* Costs nothing if there is no such descriptor. */
void connection_set_notice(struct connection *connection, bool notice);
