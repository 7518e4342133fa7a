#include "daemon/server/monitor.h"

#include "daemon/engine/log.h"
#include "daemon/scheduler/trace.h"
#include "daemon/server/report.h"
#include "daemon/server/session.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#define LONGEST_CHARACTER 4

/* ---- Titles ---- */

/* 0 if the bytes do not begin with a character of UTF-8. */
static size_t character_length(const uint8_t *bytes, size_t size) {
    if (*bytes < 0x80)
        return *bytes != 0;
    for (size_t length = 2; length <= LONGEST_CHARACTER && length <= size; length++) {
        json_auto_t *valid = json_stringn((const char *)bytes, length);
        if (valid)
            return length;
    }
    return 0;
}

void monitor_introduce(struct session *session, const Gpuc__Hello *hello) {
    char *title = session->profile.title;
    for (size_t at = 0, size = min64((int64_t)hello->title.len, WIRE_TITLE_SIZE); at < size;) {
        size_t length = character_length(hello->title.data + at, size - at);
        memcpy(title + at, length ? (const char *)hello->title.data + at : "?", length ?: 1);
        at += length ?: 1;
    }
    session->profile.opened_at = now_ns();
    session->account.number = ++session->server->statistics.sessions;
    session->account.title = title;
}

/* ---- Who sees what ---- */

bool monitor_sees_all(const struct session *asker) {
    const struct peer *peer = &asker->peer;
    return peer->uid == 0 || peer->uid == geteuid() ||
           peer_is_in_group(peer, (gid_t)asker->server->scheduler->config->admin_group);
}

static struct session *next_of_all(const struct server *server, const struct session *previous) {
    if (previous && previous->account.closed)
        return LIST_NEXT(previous, closed);
    struct table_entry *next = previous ? table_next(&previous->entry) : server->sessions.first;
    return next ? TABLE_OWNER(next, struct session) : LIST_FIRST(&server->closed_sessions);
}

struct session *monitor_next(const struct session *asker, const struct session *previous) {
    struct session *session = next_of_all(asker->server, previous);
    while (session && session->peer.uid != asker->peer.uid && !monitor_sees_all(asker))
        session = next_of_all(asker->server, session);
    return session;
}

/* ---- Requests ---- */

static gpuc_status send_report(const struct session *asker, const struct request *request,
                               gpuc_status (*make)(const struct session *asker, char **json)) {
    AUTO(free) char *json = NULL;
    TRY(make(asker, &json));
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_REPORT;
    reply.report = json;
    server_answer(asker->server, request, GPUC_OK, &reply);
    return GPUC_OK;
}

gpuc_status monitor_status(struct session *asker, const struct request *request) {
    return send_report(asker, request, report_status);
}

gpuc_status monitor_list(struct session *asker, const struct request *request) {
    return send_report(asker, request, report_sessions);
}

gpuc_status monitor_kill(struct session *asker, const struct request *request) {
    uint64_t number = request->message->kill->session;
    struct session *session = monitor_next(asker, NULL);
    while (session && session->account.number != number)
        session = monitor_next(asker, session);
    if (!session)
        return FAIL(GPUC_NOT_FOUND, "%s no session %" PRIu64,
                    monitor_sees_all(asker) ? "there is" : "you have", number);
    if (session == asker)
        return FAIL(GPUC_INVALID, "session %" PRIu64 " is the one that is asking", number);
    log_tagged((struct log_tags){LOG_INFO, "killed", .user = &session->peer.uid},
               "user %u killed session %" PRIu64 " of user %u, process %d: %s", asker->peer.uid,
               number, session->peer.uid, session->peer.pid, session->profile.title);
    error_set("session %" PRIu64 " was killed by user %u", number, asker->peer.uid);
    session_expel(session);
    server_answer(asker->server, request, GPUC_OK, &(Gpuc__Reply)GPUC__REPLY__INIT);
    return GPUC_OK;
}

gpuc_status monitor_trace(struct session *asker, const struct request *request) {
    if (!asker->profile.trace)
        TRY(trace_new(asker->server->scheduler, asker->account.user, &asker->profile.trace));
    struct trace *trace = asker->profile.trace;
    bool sees_all = monitor_sees_all(asker);
    if (trace->sees_all && !sees_all) /* since a reload */
        trace_clear(trace);
    trace->sees_all = sees_all;

    Gpuc__Timeline timeline = GPUC__TIMELINE__INIT;
    timeline.spans = (uint64_t *)trace->spans;
    timeline.n_spans = trace->span_count * WIRE_SPAN_WORDS;
    timeline.texts = trace->texts;
    timeline.n_texts = trace->text_count;
    timeline.dropped = trace->dropped;
    timeline.now_ns = now_ns();
    Gpuc__Reply reply = GPUC__REPLY__INIT;
    reply.body_case = GPUC__REPLY__BODY_TIMELINE;
    reply.timeline = &timeline;
    server_answer(asker->server, request, GPUC_OK, &reply);
    trace_clear(trace);
    if (request->message->trace->stop)
        trace_free(TAKE(asker->profile.trace));
    return GPUC_OK;
}
