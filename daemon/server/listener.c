#include "daemon/server/listener.h"

#include "daemon/server/descriptors.h"
#include "daemon/server/side.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

static int new_socket(int kind) {
    int type = kind == SIDE_SOCKET ? SOCK_SEQPACKET : SOCK_STREAM;
    return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* ---- Claiming ---- */

static gpuc_status fail_as_taken(const struct listener *listener) {
    return FAIL(GPUC_OVER_LIMIT, "another gpucd is already listening on %s",
                listener->endpoint.name);
}

/* Binding replaces whatever is there, which must not be somebody's file, nor a socket that the
 * service manager holds: that takes no lock. */
static gpuc_status check_vacant(const struct listener *listener, int kind) {
    const struct sockaddr_un *address = &listener->addresses[kind];
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return GPUC_OK;
    if (!S_ISSOCK(status.st_mode))
        return FAIL(GPUC_INVALID, "cannot listen on %s: %s exists and is not a socket",
                    listener->endpoint.name, address->sun_path);
    AUTO(close) int probe = new_socket(kind);
    bool answers =
        connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN;
    return answers ? fail_as_taken(listener) : GPUC_OK;
}

static gpuc_status take_lock(struct listener *listener) {
    char path[ENDPOINT_SIZE];
    snprintf(path, sizeof path, "%s.lock", listener->addresses[ZEROMQ_SOCKET].sun_path);
    listener->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock < 0)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot listen on %s: %s", listener->endpoint.name,
                          path);
    return flock(listener->lock, LOCK_EX | LOCK_NB) == 0 ? GPUC_OK : fail_as_taken(listener);
}

gpuc_status listener_claim(struct listener *listener, const struct endpoint *endpoint) {
    *listener = (struct listener){.endpoint = *endpoint, .lock = -1, .side.fd = -1};
    TRY(wire_side_address(endpoint->name, &listener->addresses[SIDE_SOCKET]));
    listener->addresses[ZEROMQ_SOCKET] = listener->addresses[SIDE_SOCKET];
    *strrchr(listener->addresses[ZEROMQ_SOCKET].sun_path, '.') = '\0';
    for (int kind = 0; kind < SOCKET_KINDS; kind++) {
        if (endpoint->sockets[kind] >= 0)
            continue;
        if (listener->lock < 0)
            TRY(take_lock(listener));
        TRY(check_vacant(listener, kind));
    }
    return GPUC_OK;
}

/* ---- Listening ---- */

static gpuc_status open_socket(struct listener *listener, int kind, gid_t group) {
    const struct sockaddr_un *address = &listener->addresses[kind];
    const char *path = address->sun_path;
    struct stat status;
    unlink(path);
    int fd = listener->endpoint.sockets[kind] = new_socket(kind);
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof *address) != 0 ||
        lstat(path, &status) != 0)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot listen on %s", path);
    listener->files[kind] = status.st_ino;
    if (group != NO_GROUP && (lchown(path, (uid_t)-1, group) != 0 || chmod(path, 0660) != 0))
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot give %s to group %u", path, group);
    if (listen(fd, SOMAXCONN) != 0)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot listen on %s", path);
    return GPUC_OK;
}

void listener_accept(struct listener *listener) {
    while (descriptors_allow_session() && side_accept(listener->server, listener->side.fd))
        continue;
}

static void side_is_wanted(struct watch *side) {
    listener_accept(CONTAINER_OF(side, struct listener, side));
}

/* Clients take the side socket as the sign that the daemon is up, so it opens last. */
gpuc_status listener_open(struct listener *listener, struct server *server, gid_t group) {
    int *sockets = listener->endpoint.sockets;
    for (int kind = 0; kind < SOCKET_KINDS; kind++)
        if (sockets[kind] < 0)
            TRY(open_socket(listener, kind, group));
    listener->server = server;
    listener->side = (struct watch){take_fd(&sockets[SIDE_SOCKET]), side_is_wanted};
    return loop_watch(&listener->side, EPOLLIN);
}

/* A service manager may have put sockets of its own there since. */
void listener_withdraw(struct listener *listener) {
    for (int kind = SOCKET_KINDS; kind-- > 0;) {
        const char *path = listener->addresses[kind].sun_path;
        struct stat status;
        if (lstat(path, &status) == 0 && status.st_ino == listener->files[kind])
            unlink(path);
        listener->files[kind] = 0;
    }
}

void listener_done(struct listener *listener) {
    listener_withdraw(listener);
    loop_unwatch(&listener->side);
    for (int kind = 0; kind < SOCKET_KINDS; kind++)
        close_at_scope_end(&listener->endpoint.sockets[kind]);
    close_at_scope_end(&listener->lock);
}
