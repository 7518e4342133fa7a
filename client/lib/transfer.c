#include "client/lib/transfer.h"

#include "client/lib/exchange.h"
#include "client/lib/interrupt.h"

/* Chunks under way at once. They bound what a transfer adds to either side's memory, and let it
 * move 8 MiB in each round trip. */
#define WINDOW 16

struct transfer {
    gpuc_client *client;
    const struct session *session; /* of the segment */
    uint64_t segment;
    char *data;
    size_t size;
    bool is_inward;
    struct request window[WINDOW];
    size_t begun, ended; /* chunks */
};

static gpuc_status begin_chunk(struct transfer *transfer) {
    TRY(error_raise(&transfer->session->failure));
    struct request *request = &transfer->window[transfer->begun % WINDOW];
    size_t offset = transfer->begun * WIRE_CHUNK_BYTES;
    size_t size = (size_t)min64((int64_t)(transfer->size - offset), WIRE_CHUNK_BYTES);
    *request = (struct request){.chunk = {transfer->data + offset, size}};
    Gpuc__Read read = {PROTOBUF_C_MESSAGE_INIT(&gpuc__read__descriptor), transfer->segment, offset,
                       size};
    Gpuc__Write write = {PROTOBUF_C_MESSAGE_INIT(&gpuc__write__descriptor), transfer->segment,
                         offset};
    TRY(request_send_now(request, transfer->client,
                         transfer->is_inward ? &MESSAGE(READ, .read = &read)
                                             : &MESSAGE(WRITE, .write = &write)));
    transfer->begun++;
    return GPUC_OK;
}

static gpuc_status end_chunk(struct transfer *transfer) {
    struct request *request = &transfer->window[transfer->ended++ % WINDOW];
    gpuc_status status = request_wait(request, GPUC__REPLY__BODY__NOT_SET, NO_DEADLINE);
    request_done(request);
    return status;
}

static gpuc_status move_chunks(struct transfer *transfer) {
    size_t count = round_up(transfer->size, WIRE_CHUNK_BYTES) / WIRE_CHUNK_BYTES;
    for (int64_t check_at = interrupt_next_check(NO_DEADLINE); transfer->ended < count;) {
        while (transfer->begun < count && transfer->begun < transfer->ended + WINDOW)
            TRY(begin_chunk(transfer));
        TRY(end_chunk(transfer));
        if (now_ns() >= check_at) {
            TRY(exchange_check_interrupt(transfer->client));
            check_at = interrupt_next_check(NO_DEADLINE);
        }
    }
    return GPUC_OK;
}

/* Whatever happens, nothing may use the caller's memory afterwards. */
static gpuc_status move(struct transfer *transfer) {
    struct error first;
    error_save(&first, move_chunks(transfer));
    while (transfer->ended < transfer->begun)
        end_chunk(transfer);
    if (!session_is_alive(transfer->client->session))
        connection_recall_chunks(&transfer->client->connection);
    return error_raise(&first);
}

gpuc_status transfer_out(gpuc_client *client, const struct session *session, uint64_t segment,
                         const void *data, size_t size) {
    return move(
        &(struct transfer){client, session, segment, (char *)data, size, .is_inward = false});
}

gpuc_status transfer_in(gpuc_client *client, const struct session *session, uint64_t segment,
                        void *data, size_t size) {
    return move(&(struct transfer){client, session, segment, data, size, .is_inward = true});
}
