#include "daemon/server/channel.h"

#include "daemon/server/run.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

/* How long a channel is polled after its last use. */
#define ACTIVE_TIME (300 * MICROSECOND)
#define ACTIVE_TIME_IF_BUSY (20 * MILLISECOND)
/* Beside a job of this length, waking its client costs little. */
#define LONG_ON_CORES (100 * MICROSECOND)
/* Requests of one session before the next has its turn. */
#define BURST 16
/* Channels whose records are fetched from other processors' caches side by side. */
#define PREFETCHED 16

static struct session *session_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct session, channel);
}

void switchboard_init(struct switchboard *board) {
    *board = (struct switchboard){.processors = workers_usable_cores()};
    TAILQ_INIT(&board->active);
    TAILQ_INIT(&board->answered);
}

/* ---- Activity ---- */

static void activate(struct switchboard *board, struct channel *channel) {
    channel->active_at = board->stirred_at = board->now;
    if (channel->is_active)
        return;
    channel->is_active = true;
    board->active_count++;
    TAILQ_INSERT_TAIL(&board->active, channel, among_active);
    atomic_store_explicit(&channel->rings->requests.wants_bell, false, memory_order_relaxed);
}

static void deactivate(struct switchboard *board, struct channel *channel) {
    channel->is_active = false;
    board->active_count--;
    TAILQ_REMOVE(&board->active, channel, among_active);
}

void channel_stir(struct session *session) {
    struct switchboard *board = &session->server->switchboard;
    board->now = now_ns();
    if (session->channel.rings)
        activate(board, &session->channel);
}

void channel_open(struct session *session, struct segment *segment) {
    struct channel *channel = &session->channel;
    channel->segment = segment_ref(segment);
    channel->rings = segment->data;
    /* The segment may have held something else. */
    memset(channel->rings, 0, offsetof(struct rings, places));
    channel->requests = (struct ring_end){.ring = &channel->rings->requests};
    channel->replies = (struct ring_end){.ring = &channel->rings->replies};
    channel->replies.ring->sent_by_socket = channel->told;
    channel_tell_names_epoch(session);
    channel_stir(session);
}

void channel_tell_names_epoch(struct session *session) {
    if (session->channel.rings)
        session->channel.rings->names_epoch = session->server->names.epoch + 1;
}

void channel_close(struct session *session) {
    struct switchboard *board = &session->server->switchboard;
    struct channel *channel = &session->channel;
    if (channel->is_active)
        deactivate(board, channel);
    if (channel->is_answered)
        TAILQ_REMOVE(&board->answered, channel, among_answered);
    channel->rings = NULL;
}

void channel_done(struct channel *channel) {
    segment_unref(channel->segment);
}

gpuc_status channel_locate(const struct channel *channel, const Gpuc__Place *place, void **bytes) {
    if (!channel->rings || place->offset % RING_PLACE_ALIGNMENT != 0 ||
        (uint64_t)place->offset + place->size > RING_PLACES_BYTES)
        return FAIL(GPUC_INVALID, "there is no place of %" PRIu32 " bytes at %" PRIu32, place->size,
                    place->offset);
    *bytes = channel->rings->places + place->offset;
    return GPUC_OK;
}

/* ---- Requests ---- */

static gpuc_status decode(struct request *request, const struct ring_request *record,
                          ProtobufCBinaryData message, ProtobufCBinaryData scalars) {
    void *unpacked;
    TRY(wire_unpack(&gpuc__request__descriptor, message.data, message.len, &request->arena,
                    &unpacked));
    request->arena.limit = 0;
    request->message = unpacked;
    request->message->id = record->id;
    if (!wire_may_use_ring(request->message))
        return FAIL(GPUC_INVALID, "the ring does not carry this kind of request");
    if (request->message->body_case != GPUC__REQUEST__BODY_RUN)
        return GPUC_OK;
    scalars.data = arena_copy(&request->arena, scalars.data, scalars.len);
    message.data = arena_copy(&request->arena, message.data, message.len);
    request->message->run->scalars = scalars;
    request->bytes = message;
    return scalars.data && message.data ? GPUC_OK : FAIL_NO_MEMORY();
}

static gpuc_status serve_record(struct session *session, struct ring_request *record, size_t size) {
    if (record->scalar_bytes > size - sizeof *record)
        return FAIL(GPUC_INVALID, "a request in the ring is shorter than its scalars");
    ProtobufCBinaryData message = {size - sizeof *record - record->scalar_bytes, record->bytes};
    ProtobufCBinaryData scalars = {record->scalar_bytes, record->bytes + message.len};
    session->server->statistics.ring_requests++;
    if (run_repeat(session, record->id, message, scalars))
        return GPUC_OK;
    struct request *request = calloc(1, sizeof *request);
    if (!request)
        return FAIL_NO_MEMORY();
    request->key = session->key;
    error_save(&request->task.outcome, decode(request, record, message, scalars));
    server_serve(session->server, request);
    return GPUC_OK;
}

static gpuc_status serve_records(struct session *session, size_t most) {
    struct channel *channel = &session->channel;
    server_check_names(session->server);
    for (; most > 0 && ring_has_record(&channel->requests); most--) {
        union ring_record record;
        size_t size;
        TRY(ring_peek(&channel->requests, sizeof record.request, &record, &size));
        if ((int32_t)(record.request.sent_before - channel->heard) > 0)
            break;
        ring_skip(&channel->requests, size);
        channel->is_started = channel->is_awaiting = true;
        activate(&session->server->switchboard, channel);
        TRY(serve_record(session, &record.request, size));
    }
    return GPUC_OK;
}

/* A request that is lost would leave its client waiting for ever, so the session ends. */
static bool serve_or_close(struct session *session, size_t most) {
    gpuc_status status = serve_records(session, most);
    if (status == GPUC_OK)
        return true;
    session->channel.is_started = false;
    session_send_failure(session, status);
    session_close(session);
    return false;
}

bool channel_catch_up(struct session *session) {
    channel_stir(session);
    /* More than a ringful was written later, and cannot come before that message. */
    return !session->channel.rings ||
           serve_or_close(session, RING_BYTES / sizeof(struct ring_request));
}

void channel_note_job(struct session *session, bool ran_on_cpu, uint64_t nanoseconds) {
    struct channel *channel = &session->channel;
    bool needs_cores = ran_on_cpu && nanoseconds > LONG_ON_CORES && !channel->knows_crowded;
    channel->uses_cpu = ran_on_cpu;
    if (channel->rings && channel->needs_cores != needs_cores)
        channel->rings->needs_cores = channel->needs_cores = needs_cores;
}

/* Whether polling the channel would hold up the job that its client waits for, or the client
 * itself. Yielding does not help: the system shares a core equally between two sessions. */
static bool is_in_the_way(const struct channel *channel) {
    bool shares_core = channel->uses_cpu && channel->requests.ring->processor == sched_getcpu();
    if (channel->needs_cores)
        return channel->is_awaiting || shares_core;
    return shares_core && !loop_change_core();
}

/* The engine needs a processor too. */
static bool is_crowded(const struct switchboard *board) {
    return board->active_count >= board->processors;
}

/* One of a crowd soon asks for more, so the engine stays awake for them. */
static void give_way(struct switchboard *board) {
    struct channel *channel = TAILQ_FIRST(&board->active);
    bool had_better_sleep = (board->active_count == 1 && is_in_the_way(channel)) ||
                            (!loop_spin(board->now, board->stirred_at) && !is_crowded(board));
    if (!had_better_sleep)
        return;
    while ((channel = TAILQ_FIRST(&board->active)) && ring_ask_for_bell(&channel->requests))
        deactivate(board, channel);
    loop_allow_sleep();
}

bool switchboard_poll(struct server *server, bool engine_is_busy) {
    struct switchboard *board = &server->switchboard;
    if (board->active_count == 0)
        return false;
    board->now = now_ns();
    bool is_lively = engine_is_busy || board->now - board->stirred_at < ACTIVE_TIME;
    int64_t idle_since = board->now - (is_lively ? ACTIVE_TIME_IF_BUSY : ACTIVE_TIME);
    bool found_any = false;
    for (struct channel *next = TAILQ_FIRST(&board->active); next;) {
        struct channel *ready[PREFETCHED];
        size_t count = 0;
        while (next && count < PREFETCHED) {
            struct channel *channel = next;
            next = TAILQ_NEXT(channel, among_active);
            if (ring_has_record(&channel->requests)) {
                ring_prefetch(&channel->requests);
                ready[count++] = channel;
            } else if (channel->active_at < idle_since && ring_ask_for_bell(&channel->requests)) {
                deactivate(board, channel);
            }
        }
        found_any |= count > 0;
        for (size_t i = 0; i < count; i++)
            if (serve_or_close(session_of(ready[i]), BURST) && ready[i]->active_at < idle_since)
                deactivate(board,
                           ready[i]); /* It waits for a ZeroMQ message, which will stir it. */
    }
    if (!found_any && !engine_is_busy)
        give_way(board);
    return board->active_count > 0;
}

/* ---- Replies ---- */

static bool write_reply(struct session *session, const void *record, size_t size) {
    struct switchboard *board = &session->server->switchboard;
    struct channel *channel = &session->channel;
    if (!channel->is_started || !channel->rings || !ring_write(&channel->replies, record, size))
        return false;
    if (!channel->is_answered)
        TAILQ_INSERT_TAIL(&board->answered, channel, among_answered);
    channel->is_answered = true;
    return true;
}

bool channel_send_done(struct session *session, const struct ring_reply *done) {
    return write_reply(session, done, sizeof *done);
}

bool channel_send(struct session *session, const Gpuc__Reply *reply) {
    struct channel *channel = &session->channel;
    union ring_record record;
    size_t size = sizeof record.reply + gpuc__reply__get_packed_size(reply);
    if (channel->is_started && size <= sizeof record) {
        record.reply = (struct ring_reply){0};
        gpuc__reply__pack(reply, record.bytes + sizeof record.reply);
        if (write_reply(session, &record, size))
            return true;
    }
    channel->told++;
    if (channel->rings)
        channel->replies.ring->sent_by_socket = channel->told;
    return false;
}

void switchboard_flush(struct server *server, bool engine_is_busy) {
    struct switchboard *board = &server->switchboard;
    if (TAILQ_EMPTY(&board->answered))
        return;
    board->now = now_ns();
    bool crowded = is_crowded(board);
    atomic_thread_fence(memory_order_seq_cst);
    for (struct channel *channel; (channel = TAILQ_FIRST(&board->answered));) {
        TAILQ_REMOVE(&board->answered, channel, among_answered);
        channel->is_answered = channel->is_awaiting = false;
        activate(board, channel); /* Its client is likely to ask for more. */
        if (channel->knows_crowded != crowded)
            channel->rings->is_crowded = channel->knows_crowded = crowded;
        if (ring_is_bell_due(&channel->replies))
            side_ring_bell(session_of(channel)->side, engine_is_busy || board->active_count > 1);
    }
}
