#include "tests/fuzz/support/talk.h"

#include "daemon/server/server.h"
#include "tests/fuzz/support/embedded.h"
#include "tests/fuzz/support/input.h"
#include "tests/unit/random_graph.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <zmq.h>

#define GARBLED_PATIENCE_MS 2

/* ---- Requests ---- */

bool talk_can_go_on(const struct talk *talk) {
    return !talk->is_over && talk->known.requests < MOST_REQUESTS;
}

uint64_t talk_announce(struct talk *talk, const Gpuc__Request *request) {
    talk->is_owed[talk->known.requests] = request_has_reply(request);
    talk->owed += request_has_reply(request);
    talk->is_over |= request->body_case == GPUC__REQUEST__BODY_GOODBYE;
    return FIRST_REQUEST_ID + talk->known.requests++;
}

static ProtobufCBinaryData pack(struct talk *talk, const Gpuc__Request *request) {
    uint8_t *data = arena_alloc(&talk->known.arena, gpuc__request__get_packed_size(request), 1);
    return (ProtobufCBinaryData){gpuc__request__pack(request, data), data};
}

ProtobufCBinaryData talk_pack(struct talk *talk, const Gpuc__Request *request) {
    ProtobufCBinaryData bytes = pack(talk, request);
    if (draw_rarely(32)) {
        bytes.len = draw_damage(bytes.data, bytes.len);
        talk->is_garbled = true;
    }
    return bytes;
}

static void send_frame(struct talk *talk, ProtobufCBinaryData frame, bool has_more) {
    ck_assert_int_ge(zmq_send(talk->socket, frame.data, frame.len, has_more ? ZMQ_SNDMORE : 0), 0);
    talk->sent_by_socket += !has_more;
}

void talk_say_anything(struct talk *talk) {
    Gpuc__Request *request = draw_request(&talk->known, false);
    request->id = talk_announce(talk, request);
    bool has_chunk = (request->body_case == GPUC__REQUEST__BODY_WRITE) != draw_rarely(64);
    talk->is_garbled |= has_chunk && !request_has_reply(request);
    send_frame(talk, talk_pack(talk, request), has_chunk);
    if (has_chunk) {
        size_t size = CHOICE_OF(draw, 16, 0, 72000, WIRE_CHUNK_BYTES + 1);
        send_frame(talk, (ProtobufCBinaryData){size, arena_alloc(&talk->known.arena, size, 1)},
                   false);
    }
}

void talk_ring_bell(struct talk *talk) {
    atomic_thread_fence(memory_order_seq_cst);
    if (ring_is_bell_due(&talk->requests) || talk->is_garbled)
        send(talk->side, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* ---- Replies ---- */

static void note_answer(struct talk *talk, uint64_t id) {
    uint64_t number = id - FIRST_REQUEST_ID;
    bool was_owed = number < MOST_REQUESTS && talk->is_owed[number];
    ck_assert_msg(was_owed || id == 0 || talk->is_garbled, "a reply that was not owed");
    if (was_owed)
        talk->is_owed[number] = false;
    talk->owed -= was_owed;
}

static void take_reply(struct talk *talk, const void *bytes, size_t size) {
    __attribute__((cleanup(arena_done))) struct arena arena = {0};
    Gpuc__Reply *reply;
    if (wire_unpack(&gpuc__reply__descriptor, bytes, size, &arena, (void **)&reply) != GPUC_OK) {
        ck_assert_msg(talk->is_garbled, "%s", error_message());
        return;
    }
    ck_assert(reply->status == GPUC_OK || *reply->error || talk->is_garbled);
    talk->is_over |= reply->id == 0 && reply->status == GPUC_UNAVAILABLE;
    note_answer(talk, reply->id);
    knowledge_learn(&talk->known, reply);
}

static void read_socket(struct talk *talk) {
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    for (bool is_chunk = false; zmq_msg_recv(&frame, talk->socket, ZMQ_DONTWAIT) >= 0;
         is_chunk = zmq_msg_more(&frame))
        if (!is_chunk)
            take_reply(talk, zmq_msg_data(&frame), zmq_msg_size(&frame));
    zmq_msg_close(&frame);
}

static void read_ring(struct talk *talk) {
    while (talk->rings && !talk->is_over && !ring_ask_for_bell(&talk->replies)) {
        union ring_record record;
        size_t size;
        if (ring_peek(&talk->replies, sizeof record.reply, &record, &size) != GPUC_OK) {
            ck_assert_msg(talk->is_garbled, "%s", error_message());
            return;
        }
        ring_skip(&talk->replies, size);
        if (record.reply.id)
            note_answer(talk, record.reply.id);
        else
            take_reply(talk, record.bytes + sizeof record.reply, size - sizeof record.reply);
    }
}

static void read_side(struct talk *talk) {
    for (ssize_t size = 1; talk->side >= 0 && size > 0;) {
        AUTO(close) int fd = -1;
        size =
            wire_receive(talk->side, &(struct wire_segment){0}, sizeof(struct wire_segment), &fd);
        talk->is_over |= size == 0;
    }
}

void talk_listen(struct talk *talk) {
    zmq_pollitem_t items[] = {{talk->socket, .events = ZMQ_POLLIN},
                              {.fd = talk->side, .events = ZMQ_POLLIN}};
    do {
        read_side(talk);
        read_socket(talk);
        read_ring(talk);
    } while (talk->owed > 0 && !talk->is_over &&
             zmq_poll(items, 1 + (talk->side >= 0), talk->is_garbled ? GARBLED_PATIENCE_MS : -1));
}

/* ---- Opening and closing ---- */

static void say(struct talk *talk, Gpuc__Request__BodyCase kind, void *body) {
    Gpuc__Request request = GPUC__REQUEST__INIT;
    request.body_case = kind;
    request.hello = body; /* every body is a pointer in one union */
    request.id = request_has_reply(&request) ? talk_announce(talk, &request) : 0;
    send_frame(talk, pack(talk, &request), false);
}

static void await_side(const struct talk *talk) {
    while (zmq_poll(&(zmq_pollitem_t){.fd = talk->side, .events = ZMQ_POLLIN}, 1, -1) < 0)
        continue;
}

static void open_side(struct talk *talk, const uint8_t *key) {
    struct sockaddr_un address;
    ASSERT_OK(wire_side_address(embedded_endpoint(), &address));
    talk->side = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(talk->side, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(write(talk->side, key, WIRE_KEY_SIZE), WIRE_KEY_SIZE);
    await_side(talk);
    read_side(talk);
}

static void open_rings(struct talk *talk) {
    Gpuc__Lease lease = GPUC__LEASE__INIT;
    lease.rings = true;
    say(talk, GPUC__REQUEST__BODY_LEASE, &lease);
    await_side(talk);
    AUTO(close) int fd = -1;
    wire_receive(talk->side, &(struct wire_segment){0}, sizeof(struct wire_segment), &fd);
    struct rings *rings = mmap(NULL, sizeof *rings, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert_ptr_ne(rings, MAP_FAILED);
    talk_listen(talk);
    talk->rings = rings;
    talk->requests.ring = &rings->requests;
    talk->replies.ring = &rings->replies;
    talk->known.has_rings = true;
}

void talk_open(struct talk *talk, enum reach reach) {
    static void *context;
    context = context ?: zmq_ctx_new();
    *talk = (struct talk){zmq_socket(context, ZMQ_DEALER), .side = -1};
    uint8_t key[WIRE_KEY_SIZE];
    ck_assert_int_eq(getrandom(key, sizeof key, 0), sizeof key);
    key[0] |= 1;
    zmq_setsockopt(talk->socket, ZMQ_ROUTING_ID, key, sizeof key);
    ck_assert_int_eq(zmq_connect(talk->socket, embedded_endpoint()), 0);

    Gpuc__Hello hello = GPUC__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.chunks = reach == WITH_CHUNKS;
    say(talk, GPUC__REQUEST__BODY_HELLO, &hello);
    talk_listen(talk);
    if (reach >= WITH_SIDE_SOCKET)
        open_side(talk, key);
    if (reach == WITH_RINGS)
        open_rings(talk);
}

void talk_close(struct talk *talk) {
    say(talk, GPUC__REQUEST__BODY_GOODBYE, &(Gpuc__Goodbye)GPUC__GOODBYE__INIT);
    close_at_scope_end(&talk->side);
    embedded_settle();
    zmq_close(talk->socket);
    if (talk->rings)
        munmap(talk->rings, sizeof *talk->rings);
    knowledge_done(&talk->known);
}
