/* Tokens, each of which hands one tensor or buffer to another process. */
#include "client/lib/buffer.h"
#include "client/lib/exchange.h"
#include "client/lib/tensor.h"

#include <stdio.h>

DEFINE_AUTO(gpuc_tensor *, gpuc_tensor_free)

/* ---- Sharing ---- */

/* Waits for the answer, so that the token is good however soon this process exits. */
static gpuc_status share(gpuc_client *client, const gpuc_type *type, Gpuc__Argument *value,
                         const gpuc_buffer *leased, const gpuc_sharing *options,
                         gpuc_token *token) {
    REQUIRE(token);
    Gpuc__Type described = wire_type(type);
    Gpuc__Share message = GPUC__SHARE__INIT;
    message.value = value;
    message.type = &described;
    if (options) {
        message.any_user = options->any_user;
        message.lifetime_ns = options->lifetime_ns;
    }
    LOCK_SCOPE(client);
    AUTO_REQUEST request = {0};
    TRY(exchange_wait_for_room(client, &MESSAGE(SHARE, .share = &message)));
    if (leased)
        TRY(buffer_check_lease(leased));
    TRY(request_send_now(&request, client, &MESSAGE(SHARE, .share = &message)));
    TRY(request_wait(&request, GPUC__REPLY__BODY_TOKEN, NO_DEADLINE));
    *token = (gpuc_token){0}; /* All of it may be sent. */
    snprintf(token->text, sizeof token->text, "%s", request.reply->token);
    return GPUC_OK;
}

gpuc_status gpuc_share_tensor(gpuc_tensor *tensor, const gpuc_sharing *options, gpuc_token *token) {
    REQUIRE(tensor);
    Gpuc__Argument value = GPUC__ARGUMENT__INIT;
    value.source_case = GPUC__ARGUMENT__SOURCE_TENSOR;
    value.tensor = tensor->handle;
    return share(tensor->client, &tensor->type, &value, NULL, options, token);
}

gpuc_status gpuc_share_buffer(gpuc_buffer *buffer, const gpuc_sharing *options, gpuc_token *token) {
    REQUIRE(buffer);
    AUTO(gpuc_buffer_free) gpuc_buffer *copy = NULL;
    if (buffer->bytes > WIRE_INLINE_BYTES && !buffer_is_leased(buffer)) {
        TRY(buffer_share(buffer->client, &buffer->type, buffer->data, &copy));
        buffer = copy;
    }
    Gpuc__Argument value = GPUC__ARGUMENT__INIT;
    const gpuc_buffer *leased = buffer->bytes > WIRE_INLINE_BYTES ? buffer : NULL;
    if (leased) {
        value.source_case = GPUC__ARGUMENT__SOURCE_SEGMENT;
        value.segment = buffer->segment;
    } else {
        value.source_case = GPUC__ARGUMENT__SOURCE_DATA;
        value.data = (ProtobufCBinaryData){buffer->bytes, buffer->data};
    }
    return share(buffer->client, &buffer->type, &value, leased, options, token);
}

/* ---- Claiming ---- */

/* Call after exchange_wait_for_room. */
static gpuc_status claim(gpuc_client *client, const char *token, uint64_t handle,
                         struct request *request) {
    Gpuc__Claim message = GPUC__CLAIM__INIT;
    message.token = (char *)token;
    message.tensor = handle;
    TRY(request_send_now(request, client, &MESSAGE(CLAIM, .claim = &message)));
    return request_wait(request, GPUC__REPLY__BODY_CLAIMED, NO_DEADLINE);
}

static gpuc_status claim_into(gpuc_tensor *tensor, const char *token) {
    gpuc_client *client = tensor->client;
    LOCK_SCOPE(client);
    TRY(exchange_wait_for_room(client, NULL));
    uint64_t handle;
    TRY(handle_new(client, &handle));
    AUTO_REQUEST request = {0};
    gpuc_status status = claim(client, token, handle, &request);
    if (status != GPUC_OK) {
        handle_drop(client);
        return status;
    }
    tensor->handle = handle;
    return wire_read_type(request.reply->claimed->type, &tensor->type);
}

gpuc_status gpuc_claim_tensor(gpuc_client *client, const char *token, gpuc_tensor **tensor) {
    REQUIRE(client);
    REQUIRE(token);
    REQUIRE(tensor);
    AUTO(gpuc_tensor_free) gpuc_tensor *made = tensor_new(client, &(gpuc_type){0});
    if (!made)
        return FAIL_NO_MEMORY();
    TRY(claim_into(made, token));
    *tensor = TAKE(made);
    return GPUC_OK;
}

gpuc_status gpuc_claim_buffer(gpuc_client *client, const char *token, gpuc_buffer **buffer) {
    REQUIRE(client);
    REQUIRE(token);
    REQUIRE(buffer);
    LOCK_SCOPE(client);
    AUTO_REQUEST request = {0};
    TRY(exchange_wait_for_room(client, NULL));
    TRY(claim(client, token, 0, &request));
    const Gpuc__Claimed *claimed = request.reply->claimed;
    gpuc_type type;
    TRY(wire_read_type(claimed->type, &type));
    if (!claimed->value)
        return FAIL(GPUC_UNAVAILABLE, "the daemon's reply does not match the token");
    return buffer_from_value(&request, &type, claimed->value, buffer);
}
