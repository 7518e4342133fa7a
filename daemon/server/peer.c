#include "daemon/server/peer.h"

#include "base/util.h"

#include <string.h>
#include <sys/socket.h>

/* Over ipc the address is "localhost:UID:GID:PID". Over TCP it is numeric, so never like this. */
#define LOCAL_HOST "localhost"

struct peer peer_from_address(const char *address) {
    const struct peer unknown = {.uid = NO_USER, .gid = NO_GROUP};
    if (!address || strncmp(address, LOCAL_HOST, strlen(LOCAL_HOST)) != 0)
        return unknown;
    char *rest = (char *)address + strlen(LOCAL_HOST);
    unsigned long ids[3];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        if (*rest != ':')
            return unknown;
        ids[i] = strtoul(rest + 1, &rest, 10);
    }
    return (struct peer){.uid = (uid_t)ids[0], .gid = (gid_t)ids[1], .pid = (pid_t)ids[2]};
}

void peer_learn_groups(struct peer *peer, int socket) {
    struct ucred other;
    socklen_t size = sizeof other;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &size) != 0 || other.uid != peer->uid)
        return;
    size = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* fails, and gives the size */
    peer->groups = size ? malloc(size) : NULL;
    if (peer->groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer->groups, &size) == 0)
        peer->group_count = size / sizeof *peer->groups;
}

void peer_done(struct peer *peer) {
    free(TAKE(peer->groups));
    peer->group_count = 0;
}

bool peer_is_in_group(const struct peer *peer, gid_t group) {
    for (size_t i = 0; i < peer->group_count; i++)
        if (peer->groups[i] == group)
            return true;
    return group != NO_GROUP && peer->gid == group;
}
