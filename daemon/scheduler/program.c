#include "daemon/scheduler/program.h"

#include "daemon/memory/spare.h"

static void destroy(struct cached *item) {
    struct program *program = (struct program *)item;
    graph_free(program->graph);
    free(program);
}

void program_cache_init(struct cache *programs, size_t capacity) {
    cache_init(programs, capacity, destroy);
}

static gpuc_status check(struct task *task) {
    struct program *program = CONTAINER_OF(task, struct program, task);
    gpuc_status status = graph_new(program->bytes.data, program->bytes.len, &program->graph);
    arena_done(&program->message);
    return status;
}

gpuc_status program_check_room(const struct quota *quota, size_t bytes) {
    if (!quota_has_room(quota, bytes))
        spares_release_remembered();
    return quota_has_room(quota, bytes) ? GPUC_OK : FAIL_OVER_QUOTA(quota, bytes, "program_memory");
}

void program_settle(struct program *program, gpuc_status status) {
    struct cached *cached = &program->cached;
    size_t graph_bytes = program->graph ? program->graph->arena.size : 0;
    cached_resize(cached, sizeof *program);
    if (status == GPUC_OK && cached->payer)
        status = program_check_room(cached->payer, graph_bytes);
    if (status == GPUC_OK)
        cached_resize(cached, sizeof *program + graph_bytes);
    else
        graph_free(TAKE(program->graph));
    cached_settle(cached, status);
}

static void checked(struct task *task) {
    program_settle(CONTAINER_OF(task, struct program, task), error_raise(&task->outcome));
}

/* A failure leaves the table at once, so any digest that no graph has will do. */
gpuc_status program_new_failure(struct cache *programs, gpuc_status status, struct program **out) {
    void *item;
    TRY(cache_get(programs, &(struct digest){0}, sizeof **out, &item, &(bool){false}));
    program_settle(*out = item, status);
    return GPUC_OK;
}

gpuc_status program_get(struct cache *programs, struct workers *workers,
                        const struct digest *digest, ProtobufCBinaryData bytes,
                        struct arena *message, struct program **out) {
    void *item;
    bool is_new;
    TRY(cache_get(programs, digest, sizeof **out, &item, &is_new));
    struct program *program = *out = item;
    if (is_new) {
        program->bytes = bytes;
        program->message = *message;
        cached_resize(item, sizeof *program + message->size);
        *message = (struct arena){0};
        workers_submit(workers, &program->task, check, checked);
    }
    return GPUC_OK;
}
