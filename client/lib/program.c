#include "client/lib/program.h"

#include "client/lib/exchange.h"

#include <string.h>

#define MOST_PROGRAMS 256
#define MOST_BYTES (32 * MIB)

struct program {
    struct table_entry entry;
    TAILQ_ENTRY(program) link;
    uint64_t handle;
    size_t size;
    uint8_t graph[]; /* the whole key: a hash that collided would run the wrong program */
};

void program_cache_init(struct program_cache *cache) {
    *cache = (struct program_cache){0};
    TAILQ_INIT(&cache->by_use);
}

static void forget(struct program_cache *cache, struct program *program) {
    table_remove(&cache->by_graph, &program->entry);
    TAILQ_REMOVE(&cache->by_use, program, link);
    cache->bytes -= program->size;
    free(program);
}

void program_cache_done(struct program_cache *cache) {
    while (!TAILQ_EMPTY(&cache->by_use))
        forget(cache, TAILQ_FIRST(&cache->by_use));
}

static void make_room(gpuc_client *client, size_t size) {
    struct program_cache *cache = &client->programs;
    while (!TAILQ_EMPTY(&cache->by_use) &&
           (table_count(&cache->by_graph) >= MOST_PROGRAMS || cache->bytes + size > MOST_BYTES)) {
        struct program *oldest = TAILQ_FIRST(&cache->by_use);
        handle_free(client, oldest->handle);
        forget(cache, oldest);
    }
}

void program_cache_review(gpuc_client *client) {
    if (client->programs.is_stale)
        make_room(client, MOST_BYTES);
    client->programs.is_stale = false;
}

gpuc_status program_define(gpuc_client *client, ProtobufCBinaryData graph, Gpuc__NamedInput **names,
                           size_t name_count, uint64_t *handle) {
    Gpuc__Define define = GPUC__DEFINE__INIT;
    define.graph = graph;
    define.names = names;
    define.n_names = name_count;
    TRY(handle_announce(client, &MESSAGE(DEFINE, .define = &define), &define.program));
    *handle = define.program;
    return GPUC_OK;
}

static gpuc_status define(gpuc_client *client, const uint8_t *graph, size_t size,
                          uint64_t *handle) {
    struct program_cache *cache = &client->programs;
    make_room(client, size);
    AUTO(free) struct program *program = malloc(sizeof *program + size);
    if (!program)
        return FAIL_NO_MEMORY();
    *program = (struct program){.size = size};
    memcpy(program->graph, graph, size);
    TRY(table_add(&cache->by_graph, &program->entry, program->graph, size));
    gpuc_status status = program_define(client, (ProtobufCBinaryData){size, program->graph}, NULL,
                                        0, &program->handle);
    if (status != GPUC_OK) {
        table_remove(&cache->by_graph, &program->entry);
        return status;
    }
    TAILQ_INSERT_TAIL(&cache->by_use, program, link);
    cache->bytes += size;
    *handle = TAKE(program)->handle;
    return GPUC_OK;
}

gpuc_status program_handle(gpuc_client *client, const uint8_t *graph, size_t size,
                           uint64_t *handle) {
    struct program_cache *cache = &client->programs;
    struct program *known = TABLE_OWNER(table_find(&cache->by_graph, graph, size), struct program);
    if (!known)
        return define(client, graph, size, handle);
    TAILQ_REMOVE(&cache->by_use, known, link);
    TAILQ_INSERT_TAIL(&cache->by_use, known, link);
    *handle = known->handle;
    return GPUC_OK;
}
