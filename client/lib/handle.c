#include "client/lib/handle.h"

#include "client/lib/exchange.h"

#define NO_SESSION UINT64_MAX

struct definition {
    struct table_entry entry;
    uint64_t handle;
    uint64_t session; /* the number of the last that was sent it */
    bool is_doubted;  /* that one may hold only a refusal under the handle */
    size_t size;
    uint8_t message[]; /* a serialised Request */
};

static struct definition *find_definition(const gpuc_client *client, uint64_t handle) {
    return TABLE_OWNER(table_find(&client->definitions, &handle, sizeof handle), struct definition);
}

static void forget(gpuc_client *client, struct definition *definition) {
    table_remove(&client->definitions, &definition->entry);
    free(definition);
}

void handles_done(gpuc_client *client) {
    while (client->definitions.first)
        forget(client, TABLE_OWNER(client->definitions.first, struct definition));
}

/* ---- Making and freeing ---- */

gpuc_status handle_new(gpuc_client *client, uint64_t *handle) {
    if (client->handle_count == WIRE_MAX_HANDLES)
        return FAIL(GPUC_OVER_LIMIT, "a session holds at most %d tensors and programs",
                    WIRE_MAX_HANDLES);
    client->handle_count++;
    *handle = ++client->last_handle;
    return GPUC_OK;
}

static gpuc_status send_definition(gpuc_client *client, struct definition *definition,
                                   Gpuc__Request *message) {
    TRY(exchange_post(client, message));
    definition->session = client->session->number;
    return GPUC_OK;
}

/* If the session is over, the definition can wait for the next. */
static gpuc_status define(gpuc_client *client, uint64_t handle, Gpuc__Request *message) {
    size_t size = gpuc__request__get_packed_size(message);
    AUTO(free) struct definition *definition = malloc(sizeof *definition + size);
    if (!definition)
        return FAIL_NO_MEMORY();
    *definition = (struct definition){.handle = handle, .session = NO_SESSION, .size = size};
    gpuc__request__pack(message, definition->message);
    TRY(table_add(&client->definitions, &definition->entry, &definition->handle, sizeof handle));
    struct definition *added = TAKE(definition);
    gpuc_status status = send_definition(client, added, message);
    if (status == GPUC_OK || !session_is_alive(client->session))
        return GPUC_OK;
    forget(client, added);
    return status;
}

gpuc_status handle_announce(gpuc_client *client, Gpuc__Request *message, uint64_t *handle) {
    TRY(handle_new(client, handle));
    gpuc_status status = define(client, *handle, message);
    if (status != GPUC_OK)
        handle_drop(client);
    return status;
}

void handle_drop(gpuc_client *client) {
    client->handle_count--;
}

static Gpuc__Free release_of(uint64_t *handle) {
    Gpuc__Free release = GPUC__FREE__INIT;
    release.n_handles = 1;
    release.handles = handle;
    return release;
}

void handle_free(gpuc_client *client, uint64_t handle) {
    handle_drop(client);
    struct definition *definition = find_definition(client, handle);
    bool is_held = definition ? definition->session == client->session_number
                              : !handle_is_lost(client, handle);
    if (definition)
        forget(client, definition);
    if (!is_held)
        return;
    Gpuc__Free release = release_of(&handle);
    if (client->is_dormant)
        lineage_disclaim(&client->lineage, handle);
    else
        exchange_post_quietly(client, &MESSAGE(FREE, .free = &release));
}

/* ---- After the daemon has lacked memory ---- */

void handles_note_shortage(gpuc_client *client, uint64_t program) {
    struct definition *definition = find_definition(client, program);
    if (definition)
        definition->is_doubted = true;
    client->has_met_shortage = client->programs.is_stale = true;
}

static gpuc_status withdraw(gpuc_client *client, struct definition *definition) {
    Gpuc__Free release = release_of(&definition->handle);
    if (definition->session == client->session_number)
        TRY(exchange_post(client, &MESSAGE(FREE, .free = &release)));
    definition->session = NO_SESSION;
    definition->is_doubted = false;
    return GPUC_OK;
}

/* ---- After a session has been lost ---- */

static gpuc_status check_kept(const gpuc_client *client, uint64_t handle, const char *kind) {
    if (handle_is_lost(client, handle))
        return FAIL(GPUC_LOST, "the %s was lost with its session: %s", kind, client->loss.message);
    return GPUC_OK;
}

static gpuc_status check_argument(const gpuc_client *client, const Gpuc__Argument *argument) {
    if (argument->source_case == GPUC__ARGUMENT__SOURCE_TENSOR)
        return check_kept(client, argument->tensor, "tensor");
    if (argument->source_case == GPUC__ARGUMENT__SOURCE_PORTAL)
        return check_kept(client, argument->portal, "portal");
    return GPUC_OK;
}

gpuc_status handles_check(const gpuc_client *client, const Gpuc__Request *message) {
    switch (message->body_case) {
    case GPUC__REQUEST__BODY_RUN:
        for (size_t i = 0; i < message->run->n_arguments; i++)
            TRY(check_argument(client, message->run->arguments[i]));
        for (size_t i = 0; i < message->run->n_outputs; i++)
            TRY(check_kept(client, message->run->outputs[i]->portal, "portal"));
        return GPUC_OK;
    case GPUC__REQUEST__BODY_PUBLISH:
        for (size_t i = 0; i < message->publish->n_members; i++)
            TRY(check_kept(client, message->publish->members[i]->tensor, "tensor"));
        return GPUC_OK;
    case GPUC__REQUEST__BODY_SHARE:
        return check_argument(client, message->share->value);
    default:
        return GPUC_OK;
    }
}

static gpuc_status restore(gpuc_client *client, uint64_t handle) {
    struct definition *definition = handle ? find_definition(client, handle) : NULL;
    if (definition && definition->is_doubted)
        TRY(withdraw(client, definition));
    if (!definition || definition->session == client->session_number)
        return GPUC_OK;
    __attribute__((cleanup(arena_done))) struct arena arena = {0};
    void *message;
    TRY(wire_unpack(&gpuc__request__descriptor, definition->message, definition->size, &arena,
                    &message));
    return send_definition(client, definition, message);
}

gpuc_status handles_restore(gpuc_client *client, const Gpuc__Run *run) {
    TRY(restore(client, run->program));
    TRY(restore(client, run->stream));
    return restore(client, run->pool);
}
