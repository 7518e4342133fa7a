#include "client/lib/monitor.h"

#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "proto/timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

_Static_assert((int)GPUC_SPAN_PAUSED == WIRE_SPAN_PAUSED && (int)GPUC_SPAN_DONE == WIRE_SPAN_DONE &&
                   (int)GPUC_SPAN_FAILED == WIRE_SPAN_FAILED,
               "an outcome is passed on as it is");

size_t process_title(char *title, size_t size) {
    AUTO(close) int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, title, size);
    if (length <= 0)
        length = stpncpy(title, program_invocation_name, size) - title;
    while (length > 0 && title[length - 1] == '\0')
        length--;
    for (char *end = title; (end = memchr(end, '\0', title + length - end));)
        *end = ' ';
    return length;
}

gpuc_status gpuc_daemon_sessions(gpuc_client *client, char **json) {
    REQUIRE(client);
    REQUIRE(json);
    LOCK_SCOPE(client);
    Gpuc__Sessions sessions = GPUC__SESSIONS__INIT;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(SESSIONS, .sessions = &sessions)));
    return request_wait_for_report(&request, json);
}

gpuc_status gpuc_kill_session(gpuc_client *client, uint64_t id) {
    REQUIRE(client);
    LOCK_SCOPE(client);
    Gpuc__Kill kill = GPUC__KILL__INIT;
    kill.session = id;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(KILL, .kill = &kill)));
    return request_wait(&request, GPUC__REPLY__BODY__NOT_SET, NO_DEADLINE);
}

/* ---- Tracing ---- */

struct timeline {
    gpuc_timeline shown;
    gpuc_client *client; /* a reference, for its devices */
    struct arena reply;  /* holds the texts */
    gpuc_span spans[];
};

static gpuc_status read_span(const struct roster *roster, const Gpuc__Timeline *message,
                             size_t index, gpuc_span *span) {
    struct wire_span wire;
    memcpy(&wire, message->spans + index * WIRE_SPAN_WORDS, sizeof wire);
    if (wire.device >= roster->count || wire.outcome > WIRE_SPAN_FAILED ||
        wire.title >= message->n_texts || wire.operations >= message->n_texts)
        return FAIL(GPUC_UNAVAILABLE, "the daemon sent a timeline that makes no sense");
    *span = (gpuc_span){
        .device = &roster->devices[wire.device],
        .stream = (int)wire.stream,
        .batch = (int)wire.batch,
        .sequence = wire.sequence,
        .session = wire.session,
        .uid = (uint32_t)wire.uid,
        .outcome = (int)wire.outcome,
        .title = message->texts[wire.title],
        .operations = message->texts[wire.operations],
        .arrived_ns = (int64_t)wire.arrived_ns,
        .began_ns = (int64_t)wire.began_ns,
        .ended_ns = (int64_t)wire.ended_ns,
    };
    return GPUC_OK;
}

gpuc_status gpuc_trace(gpuc_client *client, bool stop, gpuc_timeline **timeline) {
    REQUIRE(client);
    REQUIRE(timeline);
    LOCK_SCOPE(client);
    Gpuc__Trace trace = GPUC__TRACE__INIT;
    trace.stop = stop;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(TRACE, .trace = &trace)));
    TRY(request_wait(&request, GPUC__REPLY__BODY_TIMELINE, NO_DEADLINE));

    const Gpuc__Timeline *message = request.reply->timeline;
    size_t count = message->n_spans / WIRE_SPAN_WORDS;
    AUTO(free) struct timeline *made = malloc(sizeof *made + count * sizeof(gpuc_span));
    if (!made)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        TRY(read_span(request.session->roster, message, i, &made->spans[i]));
    made->shown = (gpuc_timeline){made->spans, count, message->dropped, (int64_t)message->now_ns};
    made->client = client_ref(client);
    made->reply = request.arena;
    request.arena = (struct arena){0};
    *timeline = &TAKE(made)->shown;
    return GPUC_OK;
}

void gpuc_timeline_free(gpuc_timeline *timeline) {
    if (!timeline)
        return;
    struct timeline *made = CONTAINER_OF(timeline, struct timeline, shown);
    gpuc_client_free(made->client);
    arena_done(&made->reply);
    free(made);
}

/* ---- Plans ---- */

int64_t gpuc_explained_buffer(const gpuc_graph *g, gpuc_node x) {
    if (graph_check(g, x) != GPUC_OK)
        return -1;
    while (g->nodes[x.id].op == OP_slice || g->nodes[x.id].op == OP_permute_dims)
        x.id = node_operand(&g->nodes[x.id], 0);
    size_t slot;
    return g->nodes[x.id].op == OP_input && graph_slot(g, x, &slot) ? (int64_t)slot : -1;
}
