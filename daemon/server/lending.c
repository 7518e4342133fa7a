#include "daemon/server/lending.h"

/* Lives in its request's arena. */
struct lease {
    struct task task;
    struct session *session;
    struct request *request;
    struct segment *segment;
    int64_t short_since;
};

static gpuc_status grant(struct lease *lease) {
    struct session *session = lease->session;
    TRY(account_check_open(&session->account));
    const Gpuc__Lease *message = lease->request->message->lease;
    size_t size = message->rings ? sizeof(struct rings) : message->size;
    if (!lease->segment) {
        TRY(account_await_segment(&session->account, size, &lease->task, NULL,
                                  &lease->short_since));
        TRY(segment_acquire(&session->segments, size, &lease->task, &lease->segment));
    }
    TRY(promise_await(&lease->segment->ready, &lease->task));
    if (message->rings && session->channel.rings)
        return FAIL(GPUC_INVALID, "the session already has rings");
    if (message->rings)
        channel_open(session, lease->segment);
    return session_lease(session, lease->segment);
}

static void answer_lease(struct task *task) {
    struct lease *lease = CONTAINER_OF(task, struct lease, task);
    struct session *session = lease->session;
    gpuc_status status = grant(lease);
    if (status == PENDING)
        return;
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_SEGMENT;
    reply.segment = status == GPUC_OK ? lease->segment->id : 0;
    session_answer(session, lease->request, status, &reply);
    segment_unref(lease->segment);
    request_free(lease->request);
    session_end_request(session);
}

gpuc_status lending_start(struct session *session, struct request **request) {
    TRY(session_check_segments(session));
    if (!session->side && (*request)->message->lease->rings)
        return FAIL(GPUC_INVALID, "rings need the side socket");
    struct lease *lease = ARENA_NEW(&(*request)->arena, struct lease, 1);
    if (!lease)
        return FAIL_NO_MEMORY();
    TRY(session_begin_request(session));
    *lease = (struct lease){{.resume = answer_lease}, session, TAKE(*request), NULL, 0};
    answer_lease(&lease->task);
    return GPUC_OK;
}
