#include "client/lib/buffer.h"

#include "client/lib/copy.h"
#include "client/lib/transfer.h"
#include "proto/shape.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

/* Faults on small pages would take a good part of a transfer's time. */
static void ask_for_huge_pages(char *memory, size_t size) {
    size_t skipped = round_up((uintptr_t)memory, HUGE_PAGE) - (uintptr_t)memory;
    if (size >= 2 * HUGE_PAGE)
        madvise(memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static gpuc_status allocate(gpuc_client *client, const gpuc_type *type, size_t own_bytes,
                            gpuc_buffer **buffer) {
    gpuc_buffer *made = malloc(sizeof *made + own_bytes);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (gpuc_buffer){
        .references = 1,
        .client = client_ref(client),
        .type = *type,
        .bytes = type_bytes(type),
        .generation = client->generation,
        .data = made->own,
    };
    ask_for_huge_pages(made->own, own_bytes);
    *buffer = made;
    return GPUC_OK;
}

/* Takes over the lease, and clears `segment`. Call with the client's mutex held. */
static gpuc_status adopt_segment(const struct request *request, const gpuc_type *type,
                                 uint64_t *segment, gpuc_buffer **buffer) {
    gpuc_client *client = request->client;
    struct segment *mapping = NULL;
    if (!client->address.is_remote)
        TRY(lease_locate(client, request->session, *segment, type_bytes(type), &mapping));
    TRY(allocate(client, type, 0, buffer));
    if (mapping)
        segment_add_buffer(mapping, *buffer);
    else
        (*buffer)->segment = *segment;
    *segment = 0;
    (*buffer)->session = request->session;
    request->session->buffers++;
    return GPUC_OK;
}

static gpuc_status lease_buffer(gpuc_client *client, const gpuc_type *type, gpuc_buffer **buffer) {
    LOCK_SCOPE(client);
    Gpuc__Lease lease = GPUC__LEASE__INIT;
    lease.size = type_bytes(type);
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(LEASE, .lease = &lease)));
    TRY(request_wait(&request, GPUC__REPLY__BODY_SEGMENT, NO_DEADLINE));
    return adopt_segment(&request, type, &request.reply->segment, buffer);
}

gpuc_status gpuc_buffer_new(gpuc_client *client, gpuc_dtype dtype, gpuc_shape shape,
                            gpuc_buffer **buffer) {
    REQUIRE(client);
    gpuc_type type = {dtype, shape};
    size_t bytes;
    TRY(gpuc_type_bytes(&type, &bytes));
    if (bytes > WIRE_INLINE_BYTES && !client->address.is_remote)
        return lease_buffer(client, &type, buffer);
    return allocate(client, &type, bytes, buffer);
}

static void fill_and_seal(gpuc_buffer *buffer, const void *data) {
    copy_bytes(buffer->data, data, buffer->bytes);
    buffer->sealed = true;
}

gpuc_status buffer_copy(gpuc_client *client, const gpuc_type *type, const void *data,
                        gpuc_buffer **copy) {
    AUTO(gpuc_buffer_free) gpuc_buffer *made = NULL;
    TRY(gpuc_buffer_new(client, type->dtype, type->shape, &made));
    if (made->bytes > 0)
        REQUIRE(data);
    fill_and_seal(made, data);
    *copy = TAKE(made);
    return GPUC_OK;
}

static gpuc_status send_and_seal(gpuc_buffer *stand_in, const void *data) {
    LOCK_SCOPE(stand_in->client);
    stand_in->sealed = true;
    return transfer_out(stand_in->client, stand_in->session, stand_in->segment, data,
                        stand_in->bytes);
}

gpuc_status buffer_share(gpuc_client *client, const gpuc_type *type, const void *data,
                         gpuc_buffer **copy) {
    AUTO(gpuc_buffer_free) gpuc_buffer *made = NULL;
    TRY(lease_buffer(client, type, &made));
    if (made->mapping)
        fill_and_seal(made, data);
    else
        TRY(send_and_seal(made, data));
    *copy = TAKE(made);
    return GPUC_OK;
}

/* A segment stays with the session that leased it, and so with the parent of a fork. */
static bool is_inherited(const gpuc_buffer *buffer) {
    return buffer->generation != buffer->client->generation;
}

static bool has_lease_in(const gpuc_buffer *buffer, uint64_t session_number) {
    return buffer->segment && !is_inherited(buffer) && buffer->session->number == session_number;
}

bool buffer_is_leased(const gpuc_buffer *buffer) {
    return buffer->segment && has_lease_in(buffer, gpuc_session_number(buffer->client));
}

gpuc_status buffer_check_lease(const gpuc_buffer *buffer) {
    return error_raise(&buffer->session->failure);
}

static gpuc_buffer *find_stand_in(gpuc_buffer *buffer) {
    uint64_t session_number = gpuc_session_number(buffer->client);
    LOCK_SCOPE(buffer->client);
    return buffer->stand_in && has_lease_in(buffer->stand_in, session_number)
               ? buffer_ref(buffer->stand_in)
               : NULL;
}

gpuc_status buffer_share_again(gpuc_client *client, gpuc_buffer *buffer, gpuc_buffer **copy) {
    bool is_kept = (client->address.is_remote || buffer->segment) && buffer->sealed &&
                   buffer->client == client;
    if (is_kept && (*copy = find_stand_in(buffer)))
        return GPUC_OK;
    TRY(buffer_share(client, &buffer->type, buffer->data, copy));
    if (!is_kept)
        return GPUC_OK;
    client_lock(client);
    AUTO(gpuc_buffer_free) UNUSED gpuc_buffer *former = buffer->stand_in;
    buffer->stand_in = buffer_ref(*copy);
    client_unlock(client);
    return GPUC_OK;
}

gpuc_status buffer_from_place(gpuc_client *client, const gpuc_type *type, const void *place,
                              gpuc_buffer **buffer) {
    size_t bytes = type_bytes(type);
    TRY(allocate(client, type, bytes, buffer));
    copy_bytes((*buffer)->data, place, bytes);
    return GPUC_OK;
}

gpuc_status value_fetch(const struct request *request, Gpuc__Value *value, void *data,
                        size_t bytes) {
    TRY(transfer_in(request->client, request->session, value->segment, data, bytes));
    lease_end(request->client, request->session, value->segment, false);
    value->segment = 0;
    return GPUC_OK;
}

static gpuc_status fetch_buffer(const struct request *request, const gpuc_type *type,
                                Gpuc__Value *value, gpuc_buffer **buffer) {
    AUTO(gpuc_buffer_free) gpuc_buffer *made = NULL; /* It has no segment, so this takes no lock. */
    TRY(allocate(request->client, type, type_bytes(type), &made));
    TRY(value_fetch(request, value, made->data, made->bytes));
    *buffer = TAKE(made);
    return GPUC_OK;
}

gpuc_status buffer_from_value(const struct request *request, const gpuc_type *type,
                              Gpuc__Value *value, gpuc_buffer **buffer) {
    gpuc_client *client = request->client;
    if (value->segment && client->address.is_remote)
        return fetch_buffer(request, type, value, buffer);
    if (value->segment)
        return adopt_segment(request, type, &value->segment, buffer);
    size_t bytes = type_bytes(type);
    if (value->data.len != bytes)
        return FAIL(GPUC_UNAVAILABLE, "the daemon sent %zu bytes for a result of %zu",
                    value->data.len, bytes);
    return buffer_from_place(client, type, value->data.data, buffer);
}

void *gpuc_buffer_data(const gpuc_buffer *buffer) {
    return buffer->data;
}

size_t gpuc_buffer_bytes(const gpuc_buffer *buffer) {
    return buffer->bytes;
}

const gpuc_type *gpuc_buffer_type(const gpuc_buffer *buffer) {
    return &buffer->type;
}

bool gpuc_buffer_is_shared(const gpuc_buffer *buffer) {
    return buffer_is_leased(buffer);
}

void gpuc_buffer_seal(gpuc_buffer *buffer) {
    buffer->sealed = true;
}

gpuc_buffer *buffer_ref(gpuc_buffer *buffer) {
    buffer->references++;
    return buffer;
}

static void give_segment_back(gpuc_buffer *buffer) {
    LOCK_SCOPE(buffer->client);
    /* One that was inherited is in no session's table. */
    const struct segment *listed = buffer->segment ? buffer->mapping : NULL;
    if (buffer->segment && !is_inherited(buffer))
        lease_end(buffer->client, buffer->session, buffer->segment, listed && listed->is_exposed);
    if (buffer->mapping)
        segment_remove_buffer(buffer);
    session_drop_buffer(buffer->session, listed);
}

void gpuc_buffer_free(gpuc_buffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    if (buffer->session)
        give_segment_back(buffer);
    gpuc_buffer_free(buffer->stand_in);
    gpuc_client_free(buffer->client);
    free(buffer);
}
