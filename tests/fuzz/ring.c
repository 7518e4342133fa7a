/* A session that sends requests through its ring, and scribbles over both rings meanwhile. */
#include "tests/fuzz/support/input.h"
#include "tests/fuzz/support/talk.h"

#include <string.h>

/* Kept to be sent again, which the daemon knows by its bytes. */
struct sent {
    Gpuc__Request *request;
    size_t size;
    union ring_record record;
};

static void compose(struct talk *talk, struct sent *sent) {
    Gpuc__Request *request = draw_request(&talk->known, true);
    ProtobufCBinaryData scalars = {0, (uint8_t *)""};
    if (request->body_case == GPUC__REQUEST__BODY_RUN && request->run->scalars.len > 0) {
        scalars = request->run->scalars;
        request->run->scalars.len = 0;
    }
    ProtobufCBinaryData message = talk_pack(talk, request);
    struct ring_request *record = &sent->record.request;
    size_t size = sizeof *record + message.len + scalars.len;
    if (size > sizeof sent->record)
        return;
    memcpy(mempcpy(record->bytes, message.data, message.len), scalars.data, scalars.len);
    record->scalar_bytes = (uint32_t)scalars.len;
    sent->request = request;
    sent->size = size;
    talk->is_garbled |= !wire_may_use_ring(request);
}

static void write_record(struct talk *talk, struct sent *sent, bool is_damaged) {
    if (!sent->request || !talk_can_go_on(talk))
        return;
    sent->record.request.id = talk_announce(talk, sent->request);
    sent->record.request.sent_before = talk->sent_by_socket;
    if (is_damaged)
        sent->size = draw_damage(sent->record.bytes, sent->size);
    bool has_room = ring_write(&talk->requests, &sent->record, sent->size);
    talk->is_garbled |= is_damaged || !has_room;
    talk_ring_bell(talk);
}

static void scribble(struct talk *talk) {
    struct ring_end *end = draw(2) ? &talk->replies : &talk->requests;
    struct ring *ring = end->ring;
    const uint32_t values[] = {0, 1, 64, 4096, RING_MAX_RECORD, RING_BYTES, INT32_MAX, UINT32_MAX};
    uint32_t value = DRAW_ITEM(values) + (uint32_t)draw(3) - 1 + (draw(2) ? end->position : 0);
    size_t at =
        (end->position + (uint32_t)draw(8) * sizeof value - 64 * (size_t)draw(3)) % RING_BYTES;
    void *places[] = {(void *)&ring->written, (void *)&ring->read, (void *)&ring->wants_bell,
                      (void *)&ring->sent_by_socket, ring->bytes + at};
    memcpy(DRAW_ITEM(places), &value, sizeof value);
    talk->is_garbled = true;
    talk_ring_bell(talk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    draw_from(data, size);
    struct talk talk;
    struct sent sent = {0};
    talk_open(&talk, WITH_RINGS);
    while (can_draw() && talk_can_go_on(&talk)) {
        int64_t move = draw(16);
        if (move < 4) {
            talk_say_anything(&talk);
        } else if (move < 9) {
            compose(&talk, &sent);
            write_record(&talk, &sent, draw_rarely(16));
        } else if (move < 11) {
            /* Enough of them go all round the rings, or fill them. */
            for (int64_t count = draw_rarely(16) ? 600 : 1 + draw(3); count > 0; count--)
                write_record(&talk, &sent, false);
        } else if (move < 15) {
            talk_listen(&talk);
        } else {
            scribble(&talk);
        }
    }
    talk_listen(&talk);
    talk_close(&talk);
    return 0;
}
