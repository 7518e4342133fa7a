#include "daemon/server/heap.h"

#include "daemon/server/server.h"

#include <malloc.h>

static uint64_t activity_of(const struct server *server) {
    uint64_t closed = server->statistics.sessions - table_count(&server->sessions);
    return server->statistics.sessions + closed + server->statistics.done +
           server->statistics.failed;
}

/* An idle daemon's caches only shrink. */
static uint64_t cached_bytes(const struct scheduler *scheduler) {
    uint64_t bytes = scheduler->segments.statistics.bytes;
    for (int i = 0; i < scheduler->executor_count; i++)
        bytes += scheduler->executors[i].allocator.statistics.reserved;
    return bytes;
}

static bool is_tidy(const struct server *server) {
    return server->heap.tidied_activity == activity_of(server) &&
           server->heap.tidied_caches == cached_bytes(server->scheduler);
}

static gpuc_status tidy(struct task *task) {
    malloc_trim(0);
    struct mallinfo2 usage = mallinfo2();
    CONTAINER_OF(task, struct heap, task)->in_use = usage.uordblks + usage.hblkhd;
    return GPUC_OK;
}

static void tidied(struct task *task) {
    CONTAINER_OF(task, struct heap, task)->is_tidying = false;
}

void heap_tick(struct server *server, int64_t idle_since) {
    struct heap *heap = &server->heap;
    if (heap->activity != activity_of(server) || server->statistics.pending > 0) {
        heap->activity = activity_of(server);
        heap->quiet_since = now_ns();
    }
    if (heap->quiet_since > idle_since || heap->is_tidying || is_tidy(server))
        return;
    heap->tidied_activity = heap->activity;
    heap->tidied_caches = cached_bytes(server->scheduler);
    heap->is_tidying = true;
    workers_submit(server->scheduler->chores, &heap->task, tidy, tidied);
}

int64_t heap_at_rest(const struct server *server) {
    return is_tidy(server) && !server->heap.is_tidying ? (int64_t)server->heap.in_use : -1;
}
