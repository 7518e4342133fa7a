#include "daemon/scheduler/program.h"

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

static void checked(struct task *task) {
    struct program *program = CONTAINER_OF(task, struct program, task);
    if (program->graph)
        program->cached.weight += program->graph->arena.size / BYTES_PER_WEIGHT;
    cached_settle(&program->cached, error_raise(&task->outcome));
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
        *message = (struct arena){0};
        workers_submit(workers, &program->task, check, checked);
    }
    return GPUC_OK;
}
