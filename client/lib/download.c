#include "client/lib/download.h"

#include "client/lib/callback.h"
#include "client/lib/submit.h"
#include "client/lib/tensor.h"
#include "proto/shape.h"

/* While one piece is copied out of shared memory, the next ones are on their way. */
#define PIECE (32 * MIB)
#define PIECES_AT_ONCE 3

static gpuc_status submit_read(gpuc_tensor *tensor, struct result result, const gpuc_policy *policy,
                               gpuc_future **future) {
    AUTO(gpuc_graph_free) gpuc_graph *g = gpuc_graph_new(tensor->client);
    gpuc_output output = {gpuc_from_tensor(g, tensor), GPUC_READ};
    TRY(gpuc_graph_status(g));
    AUTO_ARENA arena = {0};
    struct encoded_graph encoded;
    TRY(graph_encode(g, &output, 1, false, &arena, &encoded));
    result.read = true;
    encoded.results[0] = result;

    /* Naming a device, even by $GPUC_DEVICE, would send the tensor through it on its way here. */
    gpuc_policy where_it_is = *policy;
    where_it_is.device = "";
    return run_send(tensor->client, &encoded, &(struct run_options){.policy = &where_it_is},
                    future);
}

gpuc_status submit_download(gpuc_tensor *tensor, Gpuc__Sharing sharing, const gpuc_policy *policy,
                            gpuc_future **future) {
    return submit_read(tensor, (struct result){tensor->type, .sharing = sharing}, policy, future);
}

/* What crosses a network is a copy in any case, so the daemon need not make one first. */
static gpuc_status submit_whole(gpuc_tensor *tensor, gpuc_future **future) {
    bool is_remote = tensor->client->address.is_remote;
    return submit_download(tensor, is_remote ? GPUC__SHARING__SHARE : GPUC__SHARING__COPY,
                           &(gpuc_policy){0}, future);
}

gpuc_status gpuc_download(gpuc_tensor *tensor, gpuc_buffer **buffer) {
    REQUIRE(tensor);
    TRY(callback_forbid_waiting());
    AUTO(gpuc_future_free) gpuc_future *future = NULL;
    TRY(submit_whole(tensor, &future));
    return gpuc_future_buffer(future, 0, buffer);
}

static gpuc_status ask_for_piece(gpuc_tensor *tensor, size_t piece, gpuc_future **future) {
    size_t first = piece * PIECE, left = type_bytes(&tensor->type) - first;
    size_t count = left < PIECE ? left : PIECE;
    struct result part = {
        {GPUC_UINT8, {1, {(int64_t)count}}}, .first_byte = first, .byte_count = count};
    return submit_read(tensor, part, &(gpuc_policy){0}, future);
}

static gpuc_status copy_piece(gpuc_future *taken, char *to) {
    AUTO(gpuc_future_free) gpuc_future *future = taken;
    return job_fetch_into(future->job, 0, to);
}

static gpuc_status copy_pieces(gpuc_tensor *tensor, char *data, size_t count,
                               gpuc_future *window[PIECES_AT_ONCE]) {
    for (size_t asked = 0, copied = 0; copied < count; copied++) {
        for (; asked < count && asked < copied + PIECES_AT_ONCE; asked++)
            TRY(ask_for_piece(tensor, asked, &window[asked % PIECES_AT_ONCE]));
        TRY(copy_piece(TAKE(window[copied % PIECES_AT_ONCE]), data + copied * PIECE));
    }
    return GPUC_OK;
}

gpuc_status gpuc_download_to(gpuc_tensor *tensor, void *data, size_t bytes) {
    REQUIRE(tensor);
    TRY(callback_forbid_waiting());
    if (bytes != type_bytes(&tensor->type))
        return FAIL(GPUC_INVALID, "the tensor has %zu bytes, not %zu", type_bytes(&tensor->type),
                    bytes);
    if (bytes > 0)
        REQUIRE(data);
    gpuc_future *window[PIECES_AT_ONCE] = {0};
    /* Beside a network the device takes no time, so there pieces only bound the daemon's memory. */
    if (tensor->client->address.is_remote && bytes <= PIECES_AT_ONCE * PIECE) {
        TRY(submit_whole(tensor, window));
        return copy_piece(*window, data);
    }
    /* Even an empty tensor is asked for, since its job may have failed. */
    size_t count = bytes > 0 ? round_up(bytes, PIECE) / PIECE : 1;
    gpuc_status status = copy_pieces(tensor, data, count, window);
    for (size_t i = 0; i < PIECES_AT_ONCE; i++)
        gpuc_future_free(window[i]);
    return status;
}
