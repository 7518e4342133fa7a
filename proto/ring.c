/* A record is its size, as a uint32_t, and then its bytes. Each starts a cache line. */
#include "proto/ring.h"

#include <string.h>

#define PREFIX sizeof(uint32_t)
#define RECORD_ALIGNMENT 64

bool ring_reply_is_enough(const Gpuc__Run *run) {
    for (size_t i = 0; i < run->n_outputs; i++)
        if (run->outputs[i]->describe || (run->outputs[i]->read && !run->outputs[i]->place))
            return false;
    return true;
}

Gpuc__Done ring_reply_expand(const struct ring_reply *brief) {
    return (Gpuc__Done){PROTOBUF_C_MESSAGE_INIT(&gpuc__done__descriptor),
                        .device = brief->device,
                        .stream = brief->stream,
                        .sequence = brief->sequence,
                        .queued_ns = brief->queued_ns,
                        .ran_ns = brief->ran_ns};
}

static uint32_t footprint(size_t size) {
    return (uint32_t)round_up(PREFIX + size, RECORD_ALIGNMENT);
}

/* How many of a record's bytes come before the ring wraps round. */
static size_t first_part(size_t start, size_t size) {
    size_t room = RING_BYTES - start - PREFIX;
    return size < room ? size : room;
}

bool ring_write(struct ring_end *end, const void *record, size_t size) {
    struct ring *ring = end->ring;
    uint32_t next = end->position + footprint(size);
    if (next - end->known_read > RING_BYTES)
        end->known_read = atomic_load_explicit(&ring->read, memory_order_acquire);
    if (next - end->known_read > RING_BYTES)
        return false;

    size_t start = end->position % RING_BYTES, first = first_part(start, size);
    memcpy(ring->bytes + start, &(uint32_t){(uint32_t)size}, PREFIX);
    memcpy(ring->bytes + start + PREFIX, record, first);
    if (first < size)
        memcpy(ring->bytes, (const uint8_t *)record + first, size - first);
    end->position = next;
    atomic_store_explicit(&ring->written, next, memory_order_release);
    return true;
}

gpuc_status ring_peek(const struct ring_end *end, size_t least, union ring_record *record,
                      size_t *size) {
    const struct ring *ring = end->ring;
    size_t start = end->position % RING_BYTES;
    size_t claimed = *(const volatile uint32_t *)(ring->bytes + start);
    uint32_t filled = atomic_load_explicit(&ring->written, memory_order_acquire) - end->position;
    if (claimed < least || claimed > RING_MAX_RECORD || footprint(claimed) > filled ||
        filled > RING_BYTES)
        return FAIL(GPUC_INVALID, "the session's ring has been overwritten");

    size_t first = first_part(start, claimed);
    memcpy(record->bytes, ring->bytes + start + PREFIX, first);
    if (first < claimed)
        memcpy(record->bytes + first, ring->bytes, claimed - first);
    *size = claimed;
    return GPUC_OK;
}

void ring_skip(struct ring_end *end, size_t size) {
    end->position += footprint(size);
    atomic_store_explicit(&end->ring->read, end->position, memory_order_release);
}

bool ring_ask_for_bell(struct ring_end *end) {
    atomic_store(&end->ring->wants_bell, true);
    atomic_thread_fence(memory_order_seq_cst);
    return !ring_has_record(end);
}
