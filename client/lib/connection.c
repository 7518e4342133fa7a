#include "client/lib/connection.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <zmq.h>

/* About one round trip of a small job, which then does not pay for waking this thread. */
#define SPIN_TIME (100 * MICROSECOND)
#define MOST_SKIPPED_SPINS 256
/* With rings, a thread whose waits are usually shorter than this spins for twice as long. */
#define SHORT_WAIT MILLISECOND
#define BRIEF_SPIN (20 * MICROSECOND)
#define SHY_SPIN (5 * MICROSECOND)
/* Only a daemon that has stopped reading, and a full socket, make a flush take this long. */
#define FLUSH_TIME (100 * MILLISECOND)
#define FLUSH_PAUSE (20 * MICROSECOND)
/* The dealer, and both ends of a tunnel's events. */
#define MOST_SOCKETS 3
#define ZEROMQ_DESCRIPTORS (6 + MOST_SOCKETS) /* of a context with those, and one connection */
#define BYTES_IN_FRAME 33                     /* that ZeroMQ holds without allocating */

static gpuc_status fail_to_connect(const struct connection *connection) {
    return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot connect to %s", connection->address->endpoint);
}

gpuc_status connection_lost(struct connection *connection) {
    if (connection->address->is_remote)
        return tunnel_explain(&connection->tunnel, connection->address->endpoint,
                              &connection->address->credentials);
    connection->deserted = true;
    return FAIL(GPUC_UNAVAILABLE, "the daemon at %s went away, or this session was killed",
                connection->address->endpoint);
}

static gpuc_status fail_to_send(struct connection *connection) {
    if (errno == EAGAIN || errno == EPIPE || errno == ECONNRESET)
        return connection_lost(connection);
    return FAIL_ERRNO(GPUC_UNAVAILABLE, "cannot send to the daemon at %s",
                      connection->address->endpoint);
}

static gpuc_status open_side(struct connection *connection, const struct sockaddr_un *address,
                             int64_t deadline) {
    /* The send timeout also bounds connect, which waits while the listener's backlog is full. */
    int64_t left = max64(deadline - now_ns(), MILLISECOND);
    struct timeval timeout = {left / SECOND, left % SECOND / MICROSECOND};
    int fd = connection->side_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0)
        return fail_to_connect(connection);
    if (TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address, sizeof *address)) == 0)
        return GPUC_OK;

    connection->deserted = errno == ENOENT || errno == ECONNREFUSED;
    if (connection->deserted)
        return FAIL(GPUC_UNAVAILABLE, "no daemon answers at %s", connection->address->endpoint);
    if (errno == EACCES)
        return FAIL_ERRNO(GPUC_UNAVAILABLE, "the daemon at %s refuses this user",
                          connection->address->endpoint);
    return fail_to_connect(connection);
}

static bool set_option(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool get_option(void *socket, int option, int *value) {
    size_t size = sizeof *value;
    return TEMP_FAILURE_RETRY(zmq_getsockopt(socket, option, value, &size)) == 0;
}

/* libzmq aborts if it cannot have the descriptors for its threads. */
static bool has_descriptors(int count) {
    AUTO(close) int probe = eventfd(0, EFD_CLOEXEC);
    return probe >= 0 && (count == 1 || has_descriptors(count - 1));
}

static bool open_dealer(struct connection *connection) {
    if (TEMP_FAILURE_RETRY(getrandom(connection->key, WIRE_KEY_SIZE, 0)) != WIRE_KEY_SIZE)
        return false;
    connection->key[0] |= 1; /* ZeroMQ reserves the ids that start with zero */

    connection->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    connection->context =
        connection->wake_fd >= 0 && has_descriptors(ZEROMQ_DESCRIPTORS) ? zmq_ctx_new() : NULL;
    if (!connection->context ||
        zmq_ctx_set(connection->context, ZMQ_MAX_SOCKETS, MOST_SOCKETS) != 0)
        return false;
    void *dealer = connection->dealer = zmq_socket(connection->context, ZMQ_DEALER);
    /* Reconnecting would hand our requests to a new daemon that knows none of our handles.
     * WIRE_MAX_PENDING bounds the queues, so they need no limit that could block a send. */
    return dealer && set_option(dealer, ZMQ_LINGER, 0) &&
           set_option(dealer, ZMQ_RECONNECT_IVL, -1) && set_option(dealer, ZMQ_SNDHWM, 0) &&
           set_option(dealer, ZMQ_RCVHWM, 0) &&
           zmq_setsockopt(dealer, ZMQ_ROUTING_ID, connection->key, WIRE_KEY_SIZE) == 0 &&
           get_option(dealer, ZMQ_FD, &connection->dealer_fd) &&
           (!connection->address->is_remote ||
            tunnel_open(&connection->tunnel, connection->context, dealer,
                        connection->address->endpoint, &connection->address->credentials)) &&
           TEMP_FAILURE_RETRY(zmq_connect(dealer, connection->address->endpoint)) == 0;
}

gpuc_status address_parse(const char *endpoint, struct address *address) {
    *address = (struct address){.is_remote = endpoint_is_remote(endpoint)};
    if (address->is_remote)
        return credentials_read(endpoint, &address->credentials, address->endpoint);
    TRY(wire_side_address(endpoint, &(struct sockaddr_un){0}));
    snprintf(address->endpoint, sizeof address->endpoint, "%s", endpoint);
    return GPUC_OK;
}

gpuc_status connection_open(struct connection *connection, int64_t deadline) {
    if (!connection->address->is_remote) {
        struct sockaddr_un side;
        TRY(wire_side_address(connection->address->endpoint, &side));
        /* This one first, because ZeroMQ does not say when nobody is there. */
        TRY(open_side(connection, &side, deadline));
    }
    return open_dealer(connection) ? GPUC_OK : fail_to_connect(connection);
}

void connection_abandon(struct connection *connection) {
    int *own[] = {&connection->side_fd, &connection->wake_fd, &connection->events_fd,
                  &connection->notice_fd};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (*own[i] >= 0)
            close(take_fd(own[i]));
    *connection = connection_closed(connection->address);
}

void connection_flush(const struct connection *connection) {
    for (int64_t end = now_ns() + FLUSH_TIME; connection->unsent > 0 && now_ns() < end;)
        nanosleep(&(struct timespec){.tv_nsec = FLUSH_PAUSE}, NULL);
}

void connection_done(struct connection *connection) {
    tunnel_done(&connection->tunnel, connection->dealer);
    if (connection->dealer)
        zmq_close(connection->dealer);
    if (connection->context)
        TEMP_FAILURE_RETRY(zmq_ctx_term(connection->context));
    connection_abandon(connection);
}

/* An event loop is asleep whenever it is not in the library, so it always wants the bell. */
static void keep_descriptor_informed(struct connection *connection) {
    if (connection->events_fd >= 0 && connection->link.rings &&
        !ring_ask_for_bell(&connection->link.replies))
        connection_set_notice(connection, true);
}

void connection_use_rings(struct connection *connection, struct rings *rings) {
    link_open(&connection->link, rings);
    keep_descriptor_informed(connection);
}

/* ZeroMQ calls this, on any thread, when it is done with a message. */
static void release_packed(void *packed, void *connection) {
    free(packed);
    ((struct connection *)connection)->unsent--;
}

static void release_chunk(UNUSED void *bytes, void *connection) {
    ((struct connection *)connection)->borrowed--;
}

/* Half a message cannot be taken back, so any failure ends the connection. */
static gpuc_status send_chunk(struct connection *connection, struct chunk chunk) {
    zmq_msg_t frame;
    if (zmq_msg_init_data(&frame, chunk.bytes, chunk.size, release_chunk, connection) != 0)
        return fail_to_send(connection);
    connection->borrowed++;
    gpuc_status status =
        TEMP_FAILURE_RETRY(zmq_msg_send(&frame, connection->dealer, ZMQ_DONTWAIT)) >= 0
            ? GPUC_OK
            : fail_to_send(connection);
    zmq_msg_close(&frame);
    return status;
}

/* Ending a connection takes steps on this side too, which ZeroMQ takes in any call on the socket.
 */
void connection_recall_chunks(struct connection *connection) {
    if (connection->borrowed > 0)
        TEMP_FAILURE_RETRY(zmq_disconnect(connection->dealer, connection->address->endpoint));
    for (; connection->borrowed > 0; nanosleep(&(struct timespec){.tv_nsec = FLUSH_PAUSE}, NULL))
        TEMP_FAILURE_RETRY(zmq_recv(connection->dealer, NULL, 0, ZMQ_DONTWAIT));
}

/* A Free fits in the frame itself, so memory can be given back even when there is none left. */
static gpuc_status pack(struct connection *connection, const Gpuc__Request *request, size_t size,
                        zmq_msg_t *frame) {
    void *packed = malloc(size);
    if (packed && zmq_msg_init_data(frame, packed, size, release_packed, connection) == 0) {
        connection->unsent++;
    } else {
        free(packed);
        if (size > BYTES_IN_FRAME || zmq_msg_init_size(frame, size) != 0)
            return FAIL_NO_MEMORY();
    }
    gpuc__request__pack(request, zmq_msg_data(frame));
    return GPUC_OK;
}

gpuc_status connection_send(struct connection *connection, const Gpuc__Request *request,
                            struct chunk chunk) {
    bool must_ring = false;
    if (link_send(&connection->link, request, &must_ring)) {
        bool failed =
            must_ring && send(connection->side_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0;
        return failed && errno != EAGAIN ? fail_to_send(connection) : GPUC_OK;
    }
    size_t size = gpuc__request__get_packed_size(request);
    if (size > WIRE_MAX_MESSAGE)
        return FAIL(GPUC_OVER_LIMIT, "a request of %zu bytes is over the limit of %zu", size,
                    WIRE_MAX_MESSAGE);
    zmq_msg_t frame;
    TRY(pack(connection, request, size, &frame));
    int flags = ZMQ_DONTWAIT | (chunk.bytes ? ZMQ_SNDMORE : 0);
    if (TEMP_FAILURE_RETRY(zmq_msg_send(&frame, connection->dealer, flags)) >= 0) {
        connection->link.sent++;
        return chunk.bytes ? send_chunk(connection, chunk) : GPUC_OK;
    }
    gpuc_status status = fail_to_send(connection);
    zmq_msg_close(&frame);
    return status;
}

gpuc_status connection_send_key(struct connection *connection) {
    if (send(connection->side_fd, connection->key, WIRE_KEY_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return fail_to_send(connection);
    return GPUC_OK;
}

bool connection_receive_chunk(struct connection *connection, struct chunk into) {
    int more;
    return get_option(connection->dealer, ZMQ_RCVMORE, &more) && more &&
           TEMP_FAILURE_RETRY(zmq_recv(connection->dealer, into.bytes, into.size, ZMQ_DONTWAIT)) ==
               (ssize_t)into.size;
}

static gpuc_status receive_from_dealer(struct connection *connection, struct arena *arena,
                                       Gpuc__Reply **reply) {
    gpuc_status status = GPUC_OK;
    void *unpacked = NULL;
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    connection->dealer_is_drained =
        TEMP_FAILURE_RETRY(zmq_msg_recv(&frame, connection->dealer, ZMQ_DONTWAIT)) < 0;
    connection->link.received += !connection->dealer_is_drained;
    if (!connection->dealer_is_drained)
        status = wire_unpack(&gpuc__reply__descriptor, zmq_msg_data(&frame), zmq_msg_size(&frame),
                             arena, &unpacked);
    else if (errno != EAGAIN)
        status = FAIL_ERRNO(GPUC_UNAVAILABLE, "receiving failed");
    zmq_msg_close(&frame);
    *reply = unpacked;
    return status;
}

gpuc_status connection_receive(struct connection *connection, struct arena *arena,
                               Gpuc__Reply **reply) {
    gpuc_status status = link_receive(&connection->link, arena, reply);
    if (status == GPUC_OK && !*reply &&
        (!connection->dealer_is_drained || link_expects_socket(&connection->link)))
        status = receive_from_dealer(connection, arena, reply);
    if (status != GPUC_OK)
        return FAIL_WITHIN(GPUC_UNAVAILABLE, "cannot read the daemon at %s",
                           connection->address->endpoint);
    return GPUC_OK;
}

struct side_message connection_receive_side(struct connection *connection) {
    struct side_message message = {.fd = -1};
    if (connection->address->is_remote) {
        message.kind = tunnel_is_alive(&connection->tunnel) ? SIDE_NOTHING : SIDE_CLOSED;
        return message;
    }
    ssize_t size =
        wire_receive(connection->side_fd, &message.segment, sizeof message.segment, &message.fd);
    if (size <= 0) {
        message.kind = size < 0 && errno == EAGAIN ? SIDE_NOTHING : SIDE_CLOSED;
        return message;
    }
    message.kind = size == sizeof message.segment ? SIDE_SEGMENT : SIDE_BELL;
    if (message.kind == SIDE_BELL)
        keep_descriptor_informed(connection);
    return message;
}

/* Returns whether something happened. A spin that fails has met a long job, or has kept from the
 * processor the very threads that it waits for; each one makes the next rarer. */
static bool spin(struct connection *connection, struct pollfd *events, nfds_t count) {
    if (connection->spins_to_skip > 0) {
        connection->spins_to_skip--;
        return false;
    }
    for (int64_t end = now_ns() + SPIN_TIME; now_ns() < end;) {
        if (poll(events, count, 0) != 0) {
            connection->spin_backoff /= 2;
            return true;
        }
    }
    connection->spin_backoff = (int)min64(4 * connection->spin_backoff + 1, MOST_SKIPPED_SPINS);
    connection->spins_to_skip = connection->spin_backoff;
    return false;
}

static int milliseconds_until(int64_t deadline) {
    if (deadline == NO_DEADLINE)
        return -1;
    return (int)min64(ceil_div(max64(deadline - now_ns(), 0), MILLISECOND), INT_MAX);
}

static int side_descriptor(const struct connection *connection) {
    return connection->address->is_remote ? connection->tunnel.events_fd : connection->side_fd;
}

static bool sleep_for_news(struct connection *connection, bool spins, int64_t deadline) {
    enum { DEALER, SIDE, WAKE };
    struct pollfd events[] = {
        [DEALER] = {.fd = connection->dealer_fd, .events = POLLIN},
        [SIDE] = {.fd = side_descriptor(connection), .events = POLLIN},
        [WAKE] = {.fd = connection->wake_fd, .events = POLLIN},
    };
    if (!spins || !spin(connection, events, COUNT_OF(events)))
        poll(events, COUNT_OF(events), milliseconds_until(deadline));
    if (events[WAKE].revents)
        eventfd_read(connection->wake_fd, &(eventfd_t){0});
    return events[SIDE].revents || events[DEALER].revents;
}

/* In a crowd, turns are lost to other clients, and waking each would take the engine's time. */
static bool spin_on_ring(struct connection *connection, const struct link *seen, int64_t now,
                         int64_t end) {
    bool is_shy = courtesy_is_shy(&connection->courtesy, now) && !seen->rings->is_crowded;
    end = is_shy ? min64(end, now + SHY_SPIN) : end;
    while (!link_look(seen)) {
        if (now >= end || seen->rings->needs_cores)
            return false;
        now = is_shy ? now_ns() : courtesy_yield(&connection->courtesy, now);
    }
    return true;
}

bool connection_wait(struct connection *connection, struct link *seen, int64_t deadline) {
    if (!seen->rings)
        return sleep_for_news(connection, true, deadline);
    if (link_expects_socket(seen))
        return ring_ask_for_bell(&seen->replies) && sleep_for_news(connection, true, deadline);

    int64_t start = now_ns();
    int64_t patience = connection->usual_wait < SHORT_WAIT ? 2 * SHORT_WAIT : BRIEF_SPIN;
    bool on_sockets = !spin_on_ring(connection, seen, start, min64(start + patience, deadline)) &&
                      ring_ask_for_bell(&seen->replies) &&
                      sleep_for_news(connection, false, deadline);
    int64_t waited = min64(now_ns() - start, 4 * SHORT_WAIT);
    connection->usual_wait += (waited - connection->usual_wait) / 4;
    return on_sockets;
}

void connection_wake(const struct connection *connection) {
    eventfd_write(connection->wake_fd, 1);
}

bool connection_has_reply(struct connection *connection) {
    int events;
    return !get_option(connection->dealer, ZMQ_EVENTS, &events) || events & ZMQ_POLLIN;
}

static bool watch(int events_fd, int fd) {
    return epoll_ctl(events_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static bool watch_sockets(int events_fd, const struct connection *connection) {
    return watch(events_fd, connection->dealer_fd) && watch(events_fd, side_descriptor(connection));
}

/* Closing them would not do, since a forked child has ZeroMQ's descriptors too. */
static void unwatch_sockets(int events_fd, const struct connection *connection) {
    epoll_ctl(events_fd, EPOLL_CTL_DEL, connection->dealer_fd, NULL);
    epoll_ctl(events_fd, EPOLL_CTL_DEL, side_descriptor(connection), NULL);
}

static gpuc_status fail_to_watch(void) {
    return FAIL_ERRNO(GPUC_OUT_OF_MEMORY, "cannot make a descriptor to poll");
}

void connection_give_up(struct connection *connection) {
    connection->is_given_up = true;
    if (connection->events_fd >= 0)
        unwatch_sockets(connection->events_fd, connection);
}

gpuc_status connection_replace(struct connection *connection, struct connection *fresh) {
    /* ZeroMQ must be done with the Hello, which it has sent, before its count can move. */
    while (fresh->unsent > 0)
        connection_flush(fresh);
    if (connection->events_fd >= 0 && !watch_sockets(connection->events_fd, fresh)) {
        gpuc_status status = fail_to_watch();
        unwatch_sockets(connection->events_fd, fresh);
        return status;
    }
    struct connection next = *fresh;
    *fresh = connection_closed(fresh->address);
    next.address = connection->address;
    next.events_fd = take_fd(&connection->events_fd);
    next.notice_fd = take_fd(&connection->notice_fd);
    next.noticed = connection->noticed;
    connection_done(connection);
    *connection = next;
    return GPUC_OK;
}

gpuc_status connection_descriptor(struct connection *connection, int *fd) {
    if (connection->events_fd < 0) {
        AUTO(close) int events = epoll_create1(EPOLL_CLOEXEC);
        AUTO(close) int notice = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (events < 0 || notice < 0 || !watch(events, notice) ||
            (!connection->is_given_up && !watch_sockets(events, connection)))
            return fail_to_watch();
        connection->events_fd = take_fd(&events);
        connection->notice_fd = take_fd(&notice);
        connection_set_notice(connection, true); /* for what has come already */
        keep_descriptor_informed(connection);
    }
    *fd = connection->events_fd;
    return GPUC_OK;
}

void connection_set_notice(struct connection *connection, bool notice) {
    if (connection->notice_fd < 0 || connection->noticed == notice)
        return;
    connection->noticed = notice;
    if (notice)
        eventfd_write(connection->notice_fd, 1);
    else
        eventfd_read(connection->notice_fd, &(eventfd_t){0});
}
