#include "daemon/server/opening.h"

#include "daemon/scheduler/portal.h"

/* Lives in its request's arena. */
struct opening {
    struct task task;
    struct session *session;
    struct request *request;
    struct portal *portal; /* a reference */
};

static gpuc_status grant(struct opening *opening, uint64_t *id) {
    struct session *session = opening->session;
    struct portal *portal = opening->portal;
    uint64_t handle = opening->request->message->new_portal->portal;
    TRY(promise_await(&portal->ready, &opening->task));
    TRY(account_check_open(&session->account));
    TRY(session_add_handle(session, handle, HANDLE_PORTAL, portal_ref(portal)));
    *id = ++session->segments.last_id;
    return side_pass(session->side, (struct wire_segment){*id, portal->size, .is_portal = true},
                     take_fd(&portal->fd));
}

static void answer(struct task *task) {
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct session *session = opening->session;
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_PORTAL;
    gpuc_status status = grant(opening, &reply.portal);
    if (status == PENDING)
        return;
    session_answer(session, opening->request, status, &reply);
    portal_unref(opening->portal);
    request_free(opening->request);
    session_end_request(session);
}

gpuc_status opening_start(struct session *session, struct request **request) {
    struct scheduler *scheduler = session->server->scheduler;
    const Gpuc__NewPortal *message = (*request)->message->new_portal;
    if (!session->side)
        return FAIL(GPUC_INVALID, "a portal needs the side socket, and so a local client");
    struct placement place;
    TRY(place_by_name(&scheduler->placer, &(struct demand){0}, message->device, false, &place));
    struct opening *opening = ARENA_NEW(&(*request)->arena, struct opening, 1);
    if (!opening)
        return FAIL_NO_MEMORY();
    *opening = (struct opening){.task.resume = answer, .session = session};
    TRY(session_begin_request(session));
    gpuc_status status = portal_new(&scheduler->executors[place.device],
                                    &session->account.user->device_memory[place.device],
                                    message->size, &opening->portal);
    if (status != GPUC_OK) {
        session_end_request(session);
        return status;
    }
    opening->request = TAKE(*request);
    answer(&opening->task);
    return GPUC_OK;
}
