/* An endpoint's two listening sockets, made here or inherited from the service manager. */
#pragma once

#include "daemon/engine/loop.h"
#include "proto/endpoint.h"

#include <sys/types.h>
#include <sys/un.h>

struct server;

enum { ZEROMQ_SOCKET, SIDE_SOCKET, SOCKET_KINDS };

struct endpoint {
    char name[ENDPOINT_SIZE];
    int sockets[SOCKET_KINDS]; /* -1 for those that are not open yet */
};

struct listener {
    struct endpoint endpoint;
    struct sockaddr_un addresses[SOCKET_KINDS];
    ino_t files[SOCKET_KINDS]; /* of the paths that it has bound; 0 for the others */
    int lock;
    struct watch side; /* takes over the side socket */
    struct server *server;
};

/* Takes over the sockets. If it lacks any, takes the endpoint's lock, and fails with
 * GPUC_OVER_LIMIT if another daemon has the endpoint. listener_done is due in any case. */
MUST_CHECK gpuc_status listener_claim(struct listener *listener, const struct endpoint *endpoint);
/* Makes the missing sockets, for this user and the members of `group`, which may be NO_GROUP. */
MUST_CHECK gpuc_status listener_open(struct listener *listener, struct server *server, gid_t group);
/* Takes the waiting connections. It is called when they come, but may run out of descriptors or
 * memory. */
void listener_accept(struct listener *listener);
/* Removes the paths that it has bound, so that no more clients come by them. */
void listener_withdraw(struct listener *listener);
void listener_done(struct listener *listener);
