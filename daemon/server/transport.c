#include "daemon/server/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <zmq.h>

/* Messages of one peer that ZeroMQ holds for us. With the size limit, this bounds its memory. */
#define RECEIVE_BACKLOG 64
#define REMOTE_RECEIVE_BACKLOG 8
/* Room for every reply that a session may be owed, and for ZeroMQ's coarse count of them. */
#define SEND_BACKLOG (8 * WIRE_MAX_PENDING)
/* Requests read before the replies get their turn. */
#define RECEIVE_BURST 64
/* Requests that may wait for the engine. Beyond that they stay with ZeroMQ, which takes from its
 * peers in turn and makes one that floods wait. A large one counts as several. */
#define MOST_UNSERVED 256
#define BYTES_PER_WEIGHT (256 * KIB)
#define MOST_LOSERS 64

struct outgoing {
    struct outgoing *next;
    struct session_key key;
    struct attachment *attachment;
    struct charge charge, users_charge;
    bool is_awaited; /* and not a mere sign of life, or a hint */
    size_t size;
    uint8_t bytes[];
};

struct transport {
    void *context, *router;
    struct gate *gate; /* NULL for local clients */
    void (*receive)(struct task *task);
    void *receiver;
    pthread_t thread;
    bool has_thread;
    int wake;
    atomic_int unserved;

    pthread_mutex_t lock; /* over the rest */
    struct outgoing *outbox, **outbox_end;
    struct session_key losers[MOST_LOSERS]; /* of replies for which there was no memory */
    size_t loser_count;
    bool stopping;
};

DEFINE_AUTO(struct transport *, transport_free)

void request_free(struct request *request) {
    if (!request)
        return;
    if (request->chunk)
        zmq_msg_close(request->chunk);
    arena_done(&request->arena);
    charge_release(request->charge);
    charge_release(request->users_charge);
    free(request);
}

static struct request *request_new(const struct transport *transport, struct session_key key) {
    struct request *request = calloc(1, sizeof *request);
    if (request) {
        request->task.resume = transport->receive;
        request->receiver = transport->receiver;
        request->key = key;
    }
    return request;
}

static void post(struct transport *transport, struct request *request) {
    size_t bytes = request->arena.size + (request->chunk ? zmq_msg_size(request->chunk) : 0);
    request->weight = 1 + (int)(bytes / BYTES_PER_WEIGHT);
    transport->unserved += request->weight;
    loop_post(&request->task);
}

void transport_note_served(struct transport *transport, const struct request *request) {
    int before = atomic_fetch_sub(&transport->unserved, request->weight);
    if (before > MOST_UNSERVED / 2 && before - request->weight <= MOST_UNSERVED / 2)
        eventfd_write(transport->wake, 1);
}

/* ---- Requests ---- */

/* A message, as ZeroMQ gives it. */
struct frames {
    zmq_msg_t peer, body, last; /* `last` is empty unless there are more than those two */
    int count;                  /* after `peer` */
};

static gpuc_status take_chunk(struct request *request, struct frames *frames) {
    if (request->message->body_case != GPUC__REQUEST__BODY_WRITE)
        return frames->count == 1
                   ? GPUC_OK
                   : FAIL(GPUC_INVALID, "a request is one frame, not %d", frames->count);
    if (frames->count != 2)
        return FAIL(GPUC_INVALID, "a Write is two frames, not %d", frames->count);
    if (!(request->chunk = ARENA_NEW(&request->arena, zmq_msg_t, 1)))
        return FAIL_NO_MEMORY();
    zmq_msg_init(request->chunk);
    zmq_msg_move(request->chunk, &frames->last);
    return GPUC_OK;
}

static gpuc_status decode(struct request *request, struct frames *frames,
                          const struct caller *caller) {
    zmq_msg_t *body = &frames->body;
    void *message;
    TRY(wire_unpack(&gpuc__request__descriptor, zmq_msg_data(body), zmq_msg_size(body),
                    &request->arena, &message));
    request->arena.limit = 0;
    request->message = message;
    TRY(take_chunk(request, frames));
    if (request->message->body_case == GPUC__REQUEST__BODY_DEFINE) {
        const ProtobufCBinaryData *graph = &request->message->define->graph;
        request->digest = digest_of(graph->data, graph->len, NULL);
    } else if (request->message->body_case == GPUC__REQUEST__BODY_HELLO && caller->connection) {
        request->peer = peer_from_address(NULL);
        if (!(request->caller = arena_copy(&request->arena, caller, sizeof *caller)))
            return FAIL_NO_MEMORY();
    } else if (request->message->body_case == GPUC__REQUEST__BODY_HELLO) {
        request->peer = peer_from_address(zmq_msg_gets(body, "Peer-Address"));
    }
    return GPUC_OK;
}

/* Begins a message. Fails if the peer has left, or has let its replies pile up. */
static bool address(void *router, const void *peer, size_t size) {
    return zmq_send(router, peer, size, ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0;
}

/* It needs none of the daemon's own memory. */
static void refuse(struct transport *transport, const void *peer, size_t peer_size,
                   gpuc_status status, const char *why) {
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.status = status;
    reply.error = (char *)why;
    uint8_t bytes[128];
    if (address(transport->router, peer, peer_size))
        zmq_send(transport->router, bytes, gpuc__reply__pack(&reply, bytes), ZMQ_DONTWAIT);
}

/* The ids that ZeroMQ makes up can be guessed, so they cannot be session keys. */
static void refuse_peer(struct transport *transport, zmq_msg_t *peer) {
    refuse(transport, zmq_msg_data(peer), zmq_msg_size(peer), GPUC_INVALID,
           "set the socket's routing id to 16 random bytes: it is the session key");
}

/* Or the peer would wait for ever. */
static void report_loss(struct transport *transport, const struct session_key *key) {
    refuse(transport, key->bytes, WIRE_KEY_SIZE, GPUC_UNAVAILABLE,
           "the daemon ran out of memory and lost a message, so the session is over");
}

static bool receive_frames(void *router, struct frames *frames) {
    if (zmq_msg_recv(&frames->peer, router, ZMQ_DONTWAIT) < 0)
        return false;
    for (bool more = true; more; frames->count++) {
        zmq_msg_t *frame = frames->count == 0 ? &frames->body : &frames->last;
        more = zmq_msg_recv(frame, router, 0) >= 0 && zmq_msg_more(frame);
    }
    return true;
}

static void take_in(struct transport *transport, struct frames *frames) {
    struct caller caller = {0};
    if (zmq_msg_size(&frames->peer) != WIRE_KEY_SIZE) {
        refuse_peer(transport, &frames->peer);
    } else if (!transport->gate || gate_identify(&frames->body, &caller)) {
        struct session_key key = {.connection = caller.connection};
        memcpy(key.bytes, zmq_msg_data(&frames->peer), WIRE_KEY_SIZE);
        struct request *request = request_new(transport, key);
        if (request) {
            error_save(&request->task.outcome, decode(request, frames, &caller));
            post(transport, request);
        } else {
            report_loss(transport, &key);
        }
    }
}

static bool receive_one(struct transport *transport) {
    struct frames frames = {.count = 0};
    zmq_msg_t *each[] = {&frames.peer, &frames.body, &frames.last};
    for (size_t i = 0; i < COUNT_OF(each); i++)
        zmq_msg_init(each[i]);
    bool received = receive_frames(transport->router, &frames);
    if (received)
        take_in(transport, &frames);
    for (size_t i = 0; i < COUNT_OF(each); i++)
        zmq_msg_close(each[i]);
    return received;
}

/* ---- Replies ---- */

/* If the list is full, the thread is about to empty it. */
static void note_loser(struct transport *transport, const struct session_key *key) {
    for (bool is_noted = false; !is_noted; sched_yield()) {
        pthread_mutex_lock(&transport->lock);
        is_noted = transport->loser_count < MOST_LOSERS;
        if (is_noted)
            transport->losers[transport->loser_count++] = *key;
        pthread_mutex_unlock(&transport->lock);
        eventfd_write(transport->wake, 1);
    }
}

gpuc_status transport_send(struct transport *transport, const struct session_key *key,
                           const Gpuc__Reply *reply, struct attachment *attachment,
                           struct tally *tally, struct charge users_charge) {
    size_t size = gpuc__reply__get_packed_size(reply);
    bool is_awaited = reply->id || reply->status || reply->fork;
    struct outgoing *outgoing = malloc(sizeof *outgoing + size);
    if (!outgoing) {
        if (attachment)
            loop_post(&attachment->task);
        charge_release(users_charge);
        if (is_awaited)
            note_loser(transport, key);
        return FAIL_NO_MEMORY();
    }
    *outgoing = (struct outgoing){
        .key = *key,
        .attachment = attachment,
        .charge = tally_charge(tally, size + (attachment ? attachment->size : 0)),
        .users_charge = users_charge,
        .is_awaited = is_awaited,
        .size = size,
    };
    gpuc__reply__pack(reply, outgoing->bytes);

    pthread_mutex_lock(&transport->lock);
    bool was_empty = !transport->outbox;
    *transport->outbox_end = outgoing;
    transport->outbox_end = &outgoing->next;
    pthread_mutex_unlock(&transport->lock);
    if (was_empty)
        eventfd_write(transport->wake, 1);
    return GPUC_OK;
}

/* ZeroMQ calls this, on any thread, when it is done with a message. */
static void outgoing_free(UNUSED void *bytes, void *message) {
    struct outgoing *outgoing = message;
    charge_release(outgoing->charge);
    charge_release(outgoing->users_charge);
    free(outgoing);
}

static void give_back(UNUSED void *bytes, void *attachment) {
    loop_post(&((struct attachment *)attachment)->task);
}

/* Makes a frame that releases its bytes when it is closed. If it cannot, it releases them now. */
static bool wrap(zmq_msg_t *frame, void *bytes, size_t size, zmq_free_fn *release, void *owner) {
    if (zmq_msg_init_data(frame, bytes, size, release, owner) == 0)
        return true;
    release(bytes, owner);
    zmq_msg_init(frame);
    return false;
}

static bool send_outgoing(struct transport *transport, const struct session_key *key,
                          struct outgoing *taken) {
    void *router = transport->router;
    struct attachment *extra = taken->attachment;
    bool is_awaited = taken->is_awaited;
    zmq_msg_t body, second;
    bool is_whole = wrap(&body, taken->bytes, taken->size, outgoing_free, taken);
    if (extra)
        is_whole &= wrap(&second, extra->bytes, extra->size, give_back, extra);
    if (!is_whole && is_awaited)
        report_loss(transport, key);
    bool is_sent = is_whole && address(router, key->bytes, WIRE_KEY_SIZE) &&
                   zmq_msg_send(&body, router, ZMQ_DONTWAIT | (extra ? ZMQ_SNDMORE : 0)) >= 0 &&
                   (!extra || zmq_msg_send(&second, router, ZMQ_DONTWAIT) >= 0);
    zmq_msg_close(&body);
    if (extra)
        zmq_msg_close(&second);
    return is_sent || (!is_whole && !is_awaited);
}

/* A peer that misses a reply cannot be served any more. */
static void deliver(struct transport *transport, struct outgoing *taken) {
    struct session_key key = taken->key;
    if (send_outgoing(transport, &key, taken))
        return;
    struct request *notice = request_new(transport, key);
    if (notice) {
        notice->peer_is_gone = true;
        post(transport, notice);
    }
}

/* Returns whether to go on. */
static bool empty_outbox(struct transport *transport) {
    eventfd_read(transport->wake, &(eventfd_t){0});
    pthread_mutex_lock(&transport->lock);
    struct outgoing *outgoing = TAKE(transport->outbox);
    transport->outbox_end = &transport->outbox;
    struct session_key losers[MOST_LOSERS];
    size_t loser_count = transport->loser_count;
    memcpy(losers, transport->losers, loser_count * sizeof *losers);
    transport->loser_count = 0;
    bool stopping = transport->stopping;
    pthread_mutex_unlock(&transport->lock);

    for (struct outgoing *next; outgoing; outgoing = next) {
        next = outgoing->next;
        deliver(transport, outgoing);
    }
    for (size_t i = 0; i < loser_count; i++)
        report_loss(transport, &losers[i]);
    return !stopping;
}

/* ---- The thread ---- */

static void *serve(void *argument) {
    struct transport *transport = argument;
    enum { ROUTER, WAKE };
    zmq_pollitem_t items[] = {
        [ROUTER] = {.socket = transport->router, .events = ZMQ_POLLIN},
        [WAKE] = {.fd = transport->wake, .events = ZMQ_POLLIN},
    };
    do {
        items[ROUTER].events = transport->unserved < MOST_UNSERVED ? ZMQ_POLLIN : 0;
        zmq_poll(items, COUNT_OF(items), -1);
        for (int i = 0; items[ROUTER].revents && i < RECEIVE_BURST && receive_one(transport);)
            i++;
    } while (!items[WAKE].revents || empty_outbox(transport));
    return NULL;
}

static gpuc_status open_router(struct transport *transport) {
    static const struct {
        int option, value;
    } options[] = {
        {ZMQ_ROUTER_MANDATORY, 1},
        {ZMQ_LINGER, 0},
        {ZMQ_RCVHWM, RECEIVE_BACKLOG},
        {ZMQ_SNDHWM, SEND_BACKLOG},
    };
    /* libzmq numbers anonymous peers from rand(), and aborts if another has claimed the number. */
    srand(randombytes_random());
    transport->context = zmq_ctx_new();
    transport->router = transport->context ? zmq_socket(transport->context, ZMQ_ROUTER) : NULL;
    bool ok =
        transport->router && zmq_setsockopt(transport->router, ZMQ_MAXMSGSIZE,
                                            &(int64_t){WIRE_MAX_MESSAGE}, sizeof(int64_t)) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(options); i++)
        ok = zmq_setsockopt(transport->router, options[i].option, &options[i].value, sizeof(int)) ==
             0;
    return ok ? GPUC_OK : FAIL(GPUC_UNAVAILABLE, "cannot open a socket: %s", zmq_strerror(errno));
}

gpuc_status transport_new(void (*receive)(struct task *task), void *receiver,
                          struct transport **out) {
    AUTO(transport_free) struct transport *transport = malloc(sizeof *transport);
    if (!transport)
        return FAIL_NO_MEMORY();
    *transport = (struct transport){
        .receive = receive,
        .receiver = receiver,
        .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .outbox_end = &transport->outbox,
    };
    if (transport->wake < 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot make an eventfd");
    TRY(open_router(transport));
    *out = TAKE(transport);
    return GPUC_OK;
}

gpuc_status transport_guard(struct transport *transport, const struct key_pair *keys,
                            const struct config *config,
                            void (*closed)(void *receiver, int descriptor)) {
    zmq_setsockopt(transport->router, ZMQ_RCVHWM, &(int){REMOTE_RECEIVE_BACKLOG}, sizeof(int));
    return gate_new(transport->context, transport->router, keys, config, closed,
                    transport->receiver, &transport->gate);
}

/* ZeroMQ closes a descriptor that it is given, and leaves its path alone. */
gpuc_status transport_listen(struct transport *transport, const struct endpoint *endpoint,
                             char bound[ENDPOINT_SIZE]) {
    void *router = transport->router;
    int given = endpoint->sockets[ZEROMQ_SOCKET], is_ipv6 = strchr(endpoint->name, '[') != NULL;
    AUTO(close) int fd = given < 0 ? -1 : fcntl(given, F_DUPFD_CLOEXEC, 0);
    if ((given >= 0 && fd < 0) || zmq_setsockopt(router, ZMQ_USE_FD, &fd, sizeof fd) != 0 ||
        zmq_setsockopt(router, ZMQ_IPV6, &is_ipv6, sizeof is_ipv6) != 0 ||
        zmq_bind(router, endpoint->name) != 0)
        return FAIL(GPUC_UNAVAILABLE, "cannot listen on %s: %s", endpoint->name,
                    zmq_strerror(errno));
    take_fd(&fd);
    zmq_getsockopt(router, ZMQ_LAST_ENDPOINT, bound, &(size_t){ENDPOINT_SIZE});
    return GPUC_OK;
}

gpuc_status transport_start(struct transport *transport) {
    errno = pthread_create(&transport->thread, NULL, serve, transport);
    if (errno)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot start a thread");
    transport->has_thread = true;
    pthread_setname_np(transport->thread, transport->gate ? "remote" : "transport");
    return GPUC_OK;
}

void transport_free(struct transport *transport) {
    if (!transport)
        return;
    if (transport->has_thread) {
        pthread_mutex_lock(&transport->lock);
        transport->stopping = true;
        pthread_mutex_unlock(&transport->lock);
        eventfd_write(transport->wake, 1);
        pthread_join(transport->thread, NULL);
    }
    if (transport->router) {
        zmq_socket_monitor(transport->router, NULL, 0); /* Its events would wait for the gate. */
        zmq_close(transport->router);
    }
    gate_free(transport->gate);
    if (transport->context)
        zmq_ctx_term(transport->context);
    close_at_scope_end(&transport->wake);
    free(transport);
}
