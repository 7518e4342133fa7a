#include "client/lib/link.h"

#include <sched.h>
#include <string.h>

/* Looks between two readings of the clock, and between two offers of the processor to others. */
#define LOOKS 64

void link_open(struct link *link, struct rings *rings) {
    link->rings = rings;
    link->requests = (struct ring_end){.ring = &rings->requests};
    link->replies = (struct ring_end){.ring = &rings->replies};
}

/* Measuring a message takes half as long as packing it, and most are plainly small enough: no field
 * takes more than a dozen bytes, but for data and text. */
static bool is_plainly_small(const Gpuc__Run *run) {
    enum { PER_ITEM = 96, FIXED = 256 };
    size_t items = run->n_arguments + run->n_outputs + run->n_after;
    size_t bytes = FIXED + PER_ITEM * items + strlen(run->device) + run->scalars.len;
    for (size_t i = 0; i < run->n_arguments; i++)
        if (run->arguments[i]->source_case == GPUC__ARGUMENT__SOURCE_DATA)
            bytes += run->arguments[i]->data.len;
    return bytes <= RING_MAX_RECORD / 2;
}

bool link_send(struct link *link, const Gpuc__Request *request, bool *must_ring) {
    if (!link->rings || !wire_may_use_ring(request))
        return false;
    Gpuc__Request bare = *request;
    Gpuc__Run run = GPUC__RUN__INIT;
    ProtobufCBinaryData scalars = {0};
    bare.id = 0;
    bool is_run = bare.body_case == GPUC__REQUEST__BODY_RUN;
    if (is_run) {
        run = *request->run;
        scalars = run.scalars;
        run.scalars.len = 0;
        bare.run = &run;
    }
    union ring_record record;
    if ((!is_run || !is_plainly_small(request->run)) &&
        gpuc__request__get_packed_size(&bare) + scalars.len > sizeof record - sizeof record.request)
        return false;
    record.request = (struct ring_request){request->id, link->sent, (uint32_t)scalars.len};
    uint8_t *bytes = record.bytes + sizeof record.request;
    size_t size = gpuc__request__pack(&bare, bytes);
    if (scalars.len > 0)
        memcpy(bytes + size, scalars.data, scalars.len);
    atomic_store_explicit(&link->requests.ring->processor, sched_getcpu(), memory_order_relaxed);
    if (!ring_write(&link->requests, &record, sizeof record.request + size + scalars.len))
        return false;
    atomic_thread_fence(memory_order_seq_cst);
    *must_ring = ring_is_bell_due(&link->requests);
    return true;
}

static gpuc_status expand(const struct ring_reply *brief, struct arena *arena, Gpuc__Reply **out) {
    Gpuc__Reply *reply = ARENA_NEW(arena, Gpuc__Reply, 1);
    Gpuc__Done *done = ARENA_NEW(arena, Gpuc__Done, 1);
    if (!reply || !done)
        return FAIL_NO_MEMORY();
    *done = ring_reply_expand(brief);
    *reply = (Gpuc__Reply){PROTOBUF_C_MESSAGE_INIT(&gpuc__reply__descriptor), .id = brief->id,
                           .body_case = GPUC__REPLY__BODY_DONE, .done = done};
    *out = reply;
    return GPUC_OK;
}

gpuc_status link_receive(struct link *link, struct arena *arena, Gpuc__Reply **reply) {
    *reply = NULL;
    if (!link->rings || !ring_has_record(&link->replies))
        return GPUC_OK;
    union ring_record record;
    size_t size;
    TRY(ring_peek(&link->replies, sizeof record.reply, &record, &size));
    ring_skip(&link->replies, size);
    if (record.reply.id != 0)
        return expand(&record.reply, arena, reply);
    void *unpacked;
    TRY(wire_unpack(&gpuc__reply__descriptor, record.bytes + sizeof record.reply,
                    size - sizeof record.reply, arena, &unpacked));
    *reply = unpacked;
    return GPUC_OK;
}

bool link_expects_socket(const struct link *link) {
    return !link->rings || link->replies.ring->sent_by_socket != link->received;
}

static void relax(void) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}

bool link_look(const struct link *seen) {
    int looks = atomic_load_explicit(&seen->rings->is_crowded, memory_order_relaxed) ? 1 : LOOKS;
    for (; looks > 0; looks--, relax())
        if (ring_has_record(&seen->replies) || link_expects_socket(seen))
            return true;
    return false;
}
