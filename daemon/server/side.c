#include "daemon/server/side.h"

#include "daemon/server/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* More than a socket can hold: only a client that floods it could have sent so many. */
#define MOST_BELLS 4096

/* A descriptor that waits for room in the socket. */
struct parcel {
    struct wire_segment segment;
    int fd;
    STAILQ_ENTRY(parcel) link;
};

static bool send_parcel(int socket, const struct parcel *parcel) {
    return wire_send_descriptor(socket, &parcel->segment, sizeof parcel->segment, parcel->fd);
}

static void drop_first_parcel(struct side *side) {
    struct parcel *parcel = STAILQ_FIRST(&side->unsent);
    STAILQ_REMOVE_HEAD(&side->unsent, link);
    close(parcel->fd);
    free(parcel);
}

static void send_parcels(struct side *side) {
    while (!STAILQ_EMPTY(&side->unsent) && send_parcel(side->watch.fd, STAILQ_FIRST(&side->unsent)))
        drop_first_parcel(side);
}

gpuc_status side_pass(struct side *side, struct wire_segment label, int fd) {
    struct parcel *parcel = malloc(sizeof *parcel);
    if (!parcel) {
        close(fd);
        return FAIL_NO_MEMORY();
    }
    *parcel = (struct parcel){label, fd, {NULL}};
    STAILQ_INSERT_TAIL(&side->unsent, parcel, link);
    send_parcels(side);
    return GPUC_OK;
}

gpuc_status side_pass_segment(struct side *side, struct segment *segment) {
    if (segment->is_passed)
        return GPUC_OK;
    /* Without its descriptor, a segment can reach the claimer of a token only as a copy. */
    int fd = wire_may_keep_descriptor(segment->source->statistics.live)
                 ? fcntl(segment->fd, F_DUPFD_CLOEXEC, 0)
                 : -1;
    if (fd < 0)
        fd = take_fd(&segment->fd);
    if (fd < 0)
        return FAIL_NO_MEMORY(); /* It went with an earlier attempt. */
    TRY(side_pass(side, (struct wire_segment){.id = segment->id, .size = segment->size}, fd));
    segment->is_passed = true;
    return GPUC_OK;
}

/* If the socket is full, the client has something to wake up for already. */
static gpuc_status send_bell(struct task *bell) {
    send(CONTAINER_OF(bell, struct side, bell)->watch.fd, "", 1, MSG_NOSIGNAL);
    return GPUC_OK;
}

static void close_side(struct side *side) {
    loop_unwatch(&side->watch);
    free(side);
}

static void bell_sent(struct task *bell) {
    struct side *side = CONTAINER_OF(bell, struct side, bell);
    side->is_ringing = false;
    if (side->is_freed)
        close_side(side);
    else if (side->must_ring_again)
        side_ring_bell(side, true);
}

void side_ring_bell(struct side *side, bool is_busy) {
    side->must_ring_again = side->is_ringing;
    if (side->is_ringing)
        return;
    side->is_ringing = is_busy;
    if (is_busy)
        workers_submit(side->server->bells, &side->bell, send_bell, bell_sent);
    else
        send_bell(&side->bell);
}

void side_free(struct side *side) {
    if (!side)
        return;
    while (!STAILQ_EMPTY(&side->unsent))
        drop_first_parcel(side);
    LIST_REMOVE(side, link);
    side->is_freed = true;
    if (!side->is_ringing)
        close_side(side);
}

static bool take_key(struct side *side, const uint8_t *bytes) {
    struct session_key key = {0};
    memcpy(key.bytes, bytes, WIRE_KEY_SIZE);
    struct session *session = side->session ? NULL : session_find(side->server, &key);
    if (!session || session->account.segments)
        return false;
    session_attach(session, side);
    return send(side->watch.fd, "", 1, MSG_NOSIGNAL) == 1;
}

union packet {
    uint8_t key[WIRE_KEY_SIZE];
    struct wire_fork fork;
};

/* A client may send its key, and after that bells and forks. */
static bool take_packet(struct side *side, const union packet *packet, size_t size, int *fd) {
    if (!side->session)
        return size == sizeof packet->key && take_key(side, packet->key);
    if (size == sizeof packet->fork)
        bequest_announce(side->session, packet->fork.number, take_fd(fd));
    else if (size == 1)
        channel_stir(side->session);
    else
        return false;
    return true;
}

/* Reads what has come. */
static bool is_alive(struct side *side) {
    for (int i = 0; i < MOST_BELLS; i++) {
        union packet packet;
        AUTO(close) int fd = -1;
        ssize_t size = wire_receive(side->watch.fd, &packet, sizeof packet, &fd);
        /* A client that died with packets unread is reported before what it had sent. */
        if (size < 0 && errno != ECONNRESET)
            return errno == EAGAIN;
        if (size >= 0 && !take_packet(side, &packet, (size_t)size, &fd))
            return false;
    }
    return false;
}

void side_catch_up(struct side *side) {
    if (!is_alive(side))
        shutdown(side->watch.fd, SHUT_RD); /* so that side_ready finds the same */
}

static void side_ready(struct watch *watch) {
    struct side *side = CONTAINER_OF(watch, struct side, watch);
    if (side->is_freed)
        return;
    if (is_alive(side))
        send_parcels(side);
    else if (side->session)
        session_hang_up(side->session);
    else
        side_free(side);
}

bool side_accept(struct server *server, int listener) {
    struct side *side = malloc(sizeof *side);
    int fd = side ? accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
    if (fd < 0) {
        free(side);
        return false;
    }
    *side = (struct side){.watch = {fd, side_ready}, .server = server};
    STAILQ_INIT(&side->unsent);
    LIST_INSERT_HEAD(&server->sides, side, link);
    if (loop_watch(&side->watch, EPOLLIN | EPOLLOUT) != GPUC_OK)
        side_free(side);
    return true;
}
