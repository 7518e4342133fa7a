#include "daemon/server/token.h"

#include "daemon/memory/tensor.h"
#include "daemon/server/session.h"
#include "proto/shape.h"

#include <sodium.h>
#include <string.h>

#define DEFAULT_LIFETIME (600 * SECOND)
#define LONGEST_LIFETIME (SECOND * 24 * 3600)

#define TENSOR_PREFIX "gpuc-tensor-"
#define BUFFER_PREFIX "gpuc-buffer-"
#define PREFIX_LENGTH (sizeof TENSOR_PREFIX - 1)
#define SECRET_BYTES ((size_t)16)
#define TEXT_LENGTH (PREFIX_LENGTH + 2 * SECRET_BYTES)

struct issuer {
    struct table_entry entry;
    uid_t uid;
    size_t token_count;
};

struct token {
    struct table_entry entry;
    char text[TEXT_LENGTH + 1];
    struct issuer *issuer;
    bool is_for_any_user;
    bool is_being_claimed;
    int64_t expires_at;

    /* A reference to a tensor or to a segment, or else the elements themselves. */
    gpuc_type type;
    struct tensor *tensor;
    struct segment *segment;
    uint8_t bytes[];
};

static void token_free(struct token *token) {
    tensor_unref(token->tensor);
    segment_unref(token->segment);
    free(token);
}

DEFINE_AUTO(struct token *, token_free)

/* ---- The table ---- */

static void drop_if_unused(struct tokens *tokens, struct issuer *issuer) {
    if (issuer->token_count > 0)
        return;
    table_remove(&tokens->issuers, &issuer->entry);
    free(issuer);
}

static gpuc_status find_issuer(struct tokens *tokens, uid_t uid, struct issuer **out) {
    if ((*out = TABLE_OWNER(table_find(&tokens->issuers, &uid, sizeof uid), struct issuer)))
        return GPUC_OK;
    AUTO(free) struct issuer *issuer = malloc(sizeof *issuer);
    if (!issuer)
        return FAIL_NO_MEMORY();
    *issuer = (struct issuer){.uid = uid};
    TRY(table_add(&tokens->issuers, &issuer->entry, &issuer->uid, sizeof uid));
    *out = TAKE(issuer);
    return GPUC_OK;
}

static gpuc_status issue(struct tokens *tokens, struct token *token, uid_t user) {
    uint8_t secret[SECRET_BYTES];
    randombytes_buf(secret, sizeof secret);
    memcpy(token->text, token->tensor ? TENSOR_PREFIX : BUFFER_PREFIX, PREFIX_LENGTH);
    sodium_bin2hex(token->text + PREFIX_LENGTH, 2 * sizeof secret + 1, secret, sizeof secret);

    TRY(find_issuer(tokens, user, &token->issuer));
    if (token->issuer->token_count == WIRE_MAX_TOKENS)
        return FAIL(GPUC_OVER_LIMIT, "a user has at most %d tokens that nobody has claimed",
                    WIRE_MAX_TOKENS);
    gpuc_status status = table_add(&tokens->by_text, &token->entry, token->text, TEXT_LENGTH);
    token->issuer->token_count += status == GPUC_OK;
    drop_if_unused(tokens, token->issuer);
    return status;
}

static void withdraw(struct tokens *tokens, struct token *token) {
    table_remove(&tokens->by_text, &token->entry);
    token->issuer->token_count--;
    drop_if_unused(tokens, token->issuer);
    token_free(token);
}

void tokens_expire(struct tokens *tokens, int64_t now) {
    for (struct table_entry *entry = tokens->by_text.first, *next; entry; entry = next) {
        next = table_next(entry);
        struct token *token = CONTAINER_OF(entry, struct token, entry);
        if (token->expires_at <= now && !token->is_being_claimed)
            withdraw(tokens, token);
    }
}

/* ---- Sharing ---- */

static gpuc_status take_value(struct session *session, const Gpuc__Argument *value,
                              struct token *token) {
    size_t bytes = type_bytes(&token->type);
    struct segment *segment;
    switch (value->source_case) {
    case GPUC__ARGUMENT__SOURCE_TENSOR: /* Its type is checked by each job that uses it. */
        return session_get_handle(session, value->tensor, HANDLE_TENSOR, &token->tensor);
    case GPUC__ARGUMENT__SOURCE_SEGMENT:
        TRY(segment_find_leased(&session->segments, value->segment, &segment));
        if (segment->size < bytes)
            return FAIL(GPUC_INVALID, "the segment has fewer than the type's %zu bytes", bytes);
        token->segment = segment_ref(segment);
        return GPUC_OK;
    case GPUC__ARGUMENT__SOURCE_DATA:
        if (value->data.len != bytes)
            return FAIL(GPUC_INVALID, "the type takes %zu bytes, not %zu", bytes, value->data.len);
        if (bytes > 0)
            memcpy(token->bytes, value->data.data, bytes);
        return GPUC_OK;
    default:
        return FAIL(GPUC_INVALID, "what is shared must be a tensor, data or a segment");
    }
}

gpuc_status token_share(struct session *session, const struct request *request) {
    const Gpuc__Share *message = request->message->share;
    const Gpuc__Argument *value = message->value ?: &(Gpuc__Argument)GPUC__ARGUMENT__INIT;
    size_t own_bytes = value->source_case == GPUC__ARGUMENT__SOURCE_DATA ? value->data.len : 0;
    if (own_bytes > WIRE_INLINE_BYTES)
        return FAIL(GPUC_OVER_LIMIT, "more than %zu bytes must be shared as a segment",
                    WIRE_INLINE_BYTES);
    if (message->lifetime_ns > LONGEST_LIFETIME)
        return FAIL(GPUC_INVALID, "a token's lifetime is at most a day");
    AUTO(token_free) struct token *token = calloc(1, sizeof *token + own_bytes);
    if (!token)
        return FAIL_NO_MEMORY();
    token->is_for_any_user = message->any_user;
    token->expires_at = now_ns() + ((int64_t)message->lifetime_ns ?: DEFAULT_LIFETIME);
    TRY(wire_read_type(message->type, &token->type));
    TRY(take_value(session, value, token));
    TRY(issue(&session->server->tokens, token, session->peer.uid));
    if (token->segment)
        segment_expose(token->segment);
    session->is_entangled = true;

    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_TOKEN;
    reply.token = TAKE(token)->text;
    server_answer(session->server, request, GPUC_OK, &reply);
    return GPUC_OK;
}

/* ---- Claiming ---- */

/* Lives in its request's arena. */
struct claim {
    struct task task;
    struct session *session;
    struct request *request;
    struct token *token;
    struct segment *segment; /* a reference to the claimer's, if the token has one */
    bool needs_copy;
};

static bool is_issuer(const struct token *token, const struct session *session) {
    return session->peer.uid == token->issuer->uid;
}

static gpuc_status copy_segment(struct task *task) {
    const struct claim *claim = CONTAINER_OF(task, struct claim, task);
    memcpy(claim->segment->data, claim->token->segment->data, type_bytes(&claim->token->type));
    return GPUC_OK;
}

static gpuc_status lend_segment(struct claim *claim) {
    struct session *session = claim->session;
    const struct token *token = claim->token;
    TRY(session_check_segments(session));
    if (!claim->segment) {
        claim->needs_copy = !is_issuer(token, session) || token->segment->fd < 0;
        TRY(claim->needs_copy
                ? segment_acquire(&session->segments, type_bytes(&token->type), &claim->task,
                                  &claim->segment)
                : segment_adopt(&session->segments, token->segment, &claim->task, &claim->segment));
    }
    TRY(promise_await(&claim->segment->ready, &claim->task));
    if (!claim->needs_copy)
        return session_lease(session, claim->segment);
    claim->needs_copy = false;
    workers_submit(session->server->scheduler->chores, &claim->task, copy_segment,
                   claim->task.resume);
    return PENDING;
}

static gpuc_status hand_over(struct claim *claim, Gpuc__Value *value) {
    struct session *session = claim->session;
    struct token *token = claim->token;
    TRY(account_check_open(&session->account));
    session->is_entangled = true;
    if (token->tensor) {
        session->has_foreign_tensors = true;
        return session_add_handle(session, claim->request->message->claim->tensor, HANDLE_TENSOR,
                                  tensor_ref(token->tensor));
    }
    if (token->segment) {
        TRY(lend_segment(claim));
        value->segment = claim->segment->id;
    } else {
        value->data = (ProtobufCBinaryData){type_bytes(&token->type), token->bytes};
    }
    return GPUC_OK;
}

static void answer_claim(struct task *task) {
    struct claim *claim = CONTAINER_OF(task, struct claim, task);
    struct session *session = claim->session;
    Gpuc__Value value = GPUC__VALUE__INIT;
    gpuc_status status = hand_over(claim, &value);
    if (status == PENDING)
        return;
    Gpuc__Type type = wire_type(&claim->token->type);
    Gpuc__Claimed claimed = {PROTOBUF_C_MESSAGE_INIT(&gpuc__claimed__descriptor), &type, &value};
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_CLAIMED;
    reply.claimed = &claimed;
    session_answer(session, claim->request, status, &reply);

    claim->token->is_being_claimed = false;
    if (status == GPUC_OK)
        withdraw(&session->server->tokens, claim->token);
    segment_unref(claim->segment);
    request_free(claim->request);
    session_end_request(session);
}

static bool looks_like_token(const char *text) {
    return strlen(text) == TEXT_LENGTH && (strncmp(text, TENSOR_PREFIX, PREFIX_LENGTH) == 0 ||
                                           strncmp(text, BUFFER_PREFIX, PREFIX_LENGTH) == 0);
}

static gpuc_status find_claimable(const struct session *session, const Gpuc__Claim *message,
                                  struct token **out) {
    if (!looks_like_token(message->token))
        return FAIL(GPUC_INVALID,
                    "that is not a token, which has %zu characters and starts with " TENSOR_PREFIX
                    " or " BUFFER_PREFIX,
                    TEXT_LENGTH);
    struct token *token = TABLE_OWNER(
        table_find(&session->server->tokens.by_text, message->token, TEXT_LENGTH), struct token);
    if (!token || token->is_being_claimed || token->expires_at <= now_ns())
        return FAIL(GPUC_NOT_FOUND,
                    "the token has been claimed, has expired, or is not this daemon's");
    if (!token->is_for_any_user && !is_issuer(token, session))
        return FAIL(GPUC_DENIED, "the token is another user's, who did not share it with any_user");
    if (!token->tensor != !message->tensor)
        return FAIL(GPUC_INVALID, "the token is for a %s", token->tensor ? "tensor" : "buffer");
    *out = token;
    return GPUC_OK;
}

gpuc_status token_claim(struct session *session, struct request **request) {
    struct token *token;
    TRY(find_claimable(session, (*request)->message->claim, &token));
    struct claim *claim = ARENA_NEW(&(*request)->arena, struct claim, 1);
    if (!claim)
        return FAIL_NO_MEMORY();
    TRY(session_begin_request(session));
    token->is_being_claimed = true;
    *claim = (struct claim){
        .task.resume = answer_claim, .session = session, .request = TAKE(*request), .token = token};
    answer_claim(&claim->task);
    return GPUC_OK;
}
