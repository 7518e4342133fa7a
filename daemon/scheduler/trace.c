#include "daemon/scheduler/trace.h"

#include "daemon/scheduler/scheduler.h"

#include <string.h>

#define TRACES_PER_USER 4
/* A job is named after the first few operations among its first nodes. */
#define NODES_NAMED 64
#define OPERATIONS_NAMED 6

gpuc_status trace_new(struct scheduler *scheduler, const struct user *owner, struct trace **out) {
    int count = 0;
    struct trace *trace;
    LIST_FOREACH(trace, &scheduler->traces, link)
        count += trace->owner == owner;
    if (count == TRACES_PER_USER)
        return FAIL(GPUC_OVER_LIMIT, "a user records at most %d traces at once", TRACES_PER_USER);
    if (!(trace = calloc(1, sizeof *trace)))
        return FAIL_NO_MEMORY();
    trace->owner = owner;
    LIST_INSERT_HEAD(&scheduler->traces, trace, link);
    *out = trace;
    return GPUC_OK;
}

void trace_clear(struct trace *trace) {
    arena_done(&trace->arena);
    trace->span_count = trace->text_count = trace->dropped = 0;
    memset(trace->recent, 0, sizeof trace->recent);
}

void trace_free(struct trace *trace) {
    if (!trace)
        return;
    LIST_REMOVE(trace, link);
    arena_done(&trace->arena);
    free(trace);
}

/* ---- Texts, which are copied, since a session may be gone before its spans are collected ---- */

static bool is_worth_naming(enum op op) {
    return op != OP_input && op != OP_scalar && op != OP_reshape && op != OP_broadcast_to;
}

static void name_operations(const Gpuc__Graph *graph, char *text, size_t size) {
    bool is_named[OP_LIMIT] = {0};
    size_t length = 0, node = 0;
    snprintf(text, size, "copy");
    for (int count = 0; node < graph->n_nodes && node < NODES_NAMED && length < size; node++) {
        enum op op = graph->nodes[node]->op;
        if (!is_worth_naming(op) || is_named[op])
            continue;
        if (count++ == OPERATIONS_NAMED)
            break;
        is_named[op] = true;
        length += snprintf(text + length, size - length, "%s%s", length ? ", " : "", ops[op].name);
    }
    if (node < graph->n_nodes && length < size)
        snprintf(text + length, size - length, "%s...", length ? ", " : "");
}

static struct recent_text *recent_text(struct trace *trace, uint64_t key) {
    return &trace->recent[key % TRACE_RECENT_TEXTS];
}

/* Each of these returns false if there is no room. */
static bool add_text(struct trace *trace, uint64_t key, const char *text) {
    if (trace->text_count == TRACE_TEXTS ||
        !(trace->texts[trace->text_count] = arena_copy(&trace->arena, text, strlen(text) + 1)))
        return false;
    *recent_text(trace, key) = (struct recent_text){key, trace->text_count++};
    return true;
}

/* The keys of titles are odd, and those of programs even. */
static bool find_title(struct trace *trace, const struct account *account, uint64_t *position) {
    uint64_t key = 2 * account->number + 1;
    if (recent_text(trace, key)->key != key && !add_text(trace, key, account->title ?: ""))
        return false;
    *position = recent_text(trace, key)->position;
    return true;
}

static bool find_operations(struct trace *trace, const struct program *program,
                            uint64_t *position) {
    uint64_t key;
    memcpy(&key, program->cached.digest.bytes, sizeof key);
    key = key << 1 | 1ULL << 63;
    if (recent_text(trace, key)->key != key) {
        char text[160];
        name_operations(program->graph->wire, text, sizeof text);
        if (!add_text(trace, key, text))
            return false;
    }
    *position = recent_text(trace, key)->position;
    return true;
}

/* ---- Spans ---- */

static uint64_t outcome_of(const struct batch *batch, const struct job *job) {
    if (batch->task.outcome.status == GPUC_OK && !batch->slice.is_last && !batch_is_unwanted(batch))
        return WIRE_SPAN_PAUSED;
    return batch_outcome(batch, job) == GPUC_OK ? WIRE_SPAN_DONE : WIRE_SPAN_FAILED;
}

static bool add_span(struct trace *trace, const struct batch *batch, const struct job *job) {
    if (trace->span_count == TRACE_SPANS)
        return false;
    struct wire_span span = {
        .device = job->placement.device,
        .stream = batch->stream->number,
        .session = job->account->number,
        .uid = job->account->user->id,
        .sequence = job->sequence,
        .batch = batch->count,
        .arrived_ns = job->arrived_at,
        .began_ns = batch->slice.began_at,
        .ended_ns = batch->slice.ended_at,
        .outcome = outcome_of(batch, job),
    };
    if (!find_title(trace, job->account, &span.title) ||
        !find_operations(trace, job->program, &span.operations))
        return false;
    trace->spans[trace->span_count++] = span;
    return true;
}

void traces_note_slice(struct scheduler *scheduler, const struct batch *batch) {
    struct trace *trace;
    LIST_FOREACH(trace, &scheduler->traces, link)
        for (int i = 0; i < batch->count; i++)
            if (trace->sees_all || batch->jobs[i]->account->user == trace->owner)
                trace->dropped += !add_span(trace, batch, batch->jobs[i]);
}
