/* What the two sides agree on beyond the messages of gpuc.proto.
 *
 * Beside an endpoint ipc://PATH is the side socket PATH.side, a SOCK_SEQPACKET Unix socket. After
 * Welcome, a client sends its session key there and gets one byte back. From then on:
 *   - either side learns at once that the other has gone, from the socket closing;
 *   - the daemon sends a `wire_segment` with a memfd for each new segment. If the socket is
 *     full, it comes after the reply that first names the segment. A portal's descriptor comes in
 *     the same way;
 *   - a single byte, either way, is a bell: see ring.h.
 * A session without a side socket gets every value inline, unless it uses chunks.
 *
 * Before it forks, a client sends a `wire_fork` there, with the end to read of a new pipe, and then
 * a Fork request with the same number. Until the other end has been closed everywhere, the daemon
 * keeps the handles that the session had at that request, and any new session may Inherit them.
 * Over tcp:// there is only the request, and the handles are kept until the client says that the
 * fork is over, or its connection, which children inherit, has been closed everywhere.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "proto/gpuc.pb-c.h"

#include <stdbool.h>
#include <sys/un.h>

#define WIRE_VERSION 1
#define WIRE_KEY_SIZE 16
#define WIRE_SCALAR_SIZE 16
#define WIRE_TITLE_SIZE 200 /* the daemon keeps no more of a title */

#define WIRE_INLINE_BYTES (64 * KIB) /* larger values travel in segments */
#define WIRE_MAX_MESSAGE (64 * MIB)
#define WIRE_CHUNK_BYTES (512 * KIB) /* of one Write or Read */
/* Of a remote session's unfinished requests and unread replies. Beyond it, the session is ended. */
#define WIRE_MAX_HELD (256 * MIB)
#define WIRE_MAX_FORKS 4096         /* of a remote session, that are not over */
#define WIRE_MAX_NODES (1 << 20)    /* of a graph; and its outputs, and any list of a request */
#define WIRE_MAX_OPERANDS (1 << 22) /* of all its nodes together */
#define WIRE_MAX_HANDLES (1 << 20)  /* of one session */
#define WIRE_MAX_PENDING 1024       /* requests of one session whose replies it has not read */
#define WIRE_MAX_MEMBERS (1 << 16)  /* of a published group */
#define WIRE_MAX_TOKENS 4096        /* unclaimed, of one user */

struct wire_segment {
    uint64_t id;
    uint64_t size;      /* bytes */
    uint64_t is_portal; /* the descriptor is a device driver's, and not a memfd */
};

struct wire_fork {
    uint64_t number; /* from 1, and greater each time */
};

static inline bool wire_may_use_ring(const Gpuc__Request *request) {
    return request->body_case == GPUC__REQUEST__BODY_RUN ||
           request->body_case == GPUC__REQUEST__BODY_FREE ||
           request->body_case == GPUC__REQUEST__BODY_CANCEL ||
           request->body_case == GPUC__REQUEST__BODY_FORK;
}

/* One packet on the side socket. Neither blocks, and both fail as sendmsg and recvmsg do. Receiving
 * returns the packet's whole size, and sets `fd` to a descriptor to close, or -1. */
bool wire_send_descriptor(int socket, const void *bytes, size_t size, int fd);
ssize_t wire_receive(int socket, void *bytes, size_t size, int *fd);
/* Whether a process that has this many segments can spare a descriptor to keep one's memfd open. */
bool wire_may_keep_descriptor(size_t segments);

/* Fails unless `endpoint` is ipc://PATH with a path that is short enough. */
MUST_CHECK gpuc_status wire_side_address(const char *endpoint, struct sockaddr_un *address);

/* Unpacks into `arena`, which must be empty, and caps it in proportion to `size`: protobuf-c can
 * otherwise be made to spend quadratic time and memory. */
MUST_CHECK gpuc_status wire_unpack(const ProtobufCMessageDescriptor *descriptor, const void *bytes,
                                   size_t size, struct arena *arena, void **message);

/* Each fails with GPUC_OVER_LIMIT for too many: of some `items`, or of anything in the graph. */
MUST_CHECK gpuc_status wire_check_count(size_t count, const char *whole, const char *items);
MUST_CHECK gpuc_status wire_check_graph(const Gpuc__Graph *graph);

/* The message borrows the type's lengths. */
Gpuc__Type wire_type(const gpuc_type *type);
/* Each fails unless an array can have it. `message` may be NULL. */
MUST_CHECK gpuc_status wire_read_type(const Gpuc__Type *message, gpuc_type *type);
MUST_CHECK gpuc_status wire_read_shape(const int64_t *dims, size_t rank, gpuc_shape *shape);
