/* The life of a session: the handshake, fork, and the end. */
#include "client/lib/client.h"

#include "client/lib/exchange.h"
#include "client/lib/segment.h"

#include <string.h>

#define HANDSHAKE_TIME (10 * SECOND)

/* Every client of the process. This mutex is taken before a client's. */
static pthread_mutex_t clients_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gpuc_client) clients;

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static bool fork_handlers_set;

/* The child must find every client in one piece, to be able to free it. */
static void lock_all(void) {
    pthread_mutex_lock(&clients_mutex);
    gpuc_client *client;
    LIST_FOREACH(client, &clients, link)
        client_lock(client);
}

static void unlock_all(void) {
    gpuc_client *client;
    LIST_FOREACH(client, &clients, link)
        client_unlock(client);
    pthread_mutex_unlock(&clients_mutex);
}

/* A child that kept the side socket open would hide its parent's death from the daemon. */
static void disown_all(void) {
    static const struct error forked = {
        GPUC_UNAVAILABLE, "this session belongs to the parent process: connect again after fork"};
    gpuc_client *client;
    LIST_FOREACH(client, &clients, link) {
        connection_abandon(&client->connection);
        client->failure = forked;
        client->inherited = true;
        client->polling = false;
        pthread_cond_init(&client->news, NULL); /* its waiters stayed behind */
    }
    unlock_all();
}

static void set_fork_handlers(void) {
    fork_handlers_set = pthread_atfork(lock_all, unlock_all, disown_all) == 0;
}

static gpuc_client *client_new(void) {
    pthread_once(&fork_handlers_once, set_fork_handlers);
    gpuc_client *client = fork_handlers_set ? malloc(sizeof *client) : NULL;
    if (!client)
        return NULL;
    *client = (gpuc_client){
        .references = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .news = PTHREAD_COND_INITIALIZER,
        .connection = CONNECTION_CLOSED,
    };
    TAILQ_INIT(&client->chains);
    program_cache_init(&client->programs);
    pthread_mutex_lock(&clients_mutex);
    LIST_INSERT_HEAD(&clients, client, link);
    pthread_mutex_unlock(&clients_mutex);
    return client;
}

gpuc_client *client_ref(gpuc_client *client) {
    client->references++;
    return client;
}

void gpuc_client_free(gpuc_client *client) {
    if (!client || --client->references > 0)
        return;
    /* Closed while it is still listed, so that no fork inherits the side socket unseen. */
    client_lock(client);
    connection_done(&client->connection);
    client_unlock(client);
    pthread_mutex_lock(&clients_mutex);
    LIST_REMOVE(client, link);
    pthread_mutex_unlock(&clients_mutex);

    exchange_done(client);
    segments_done(&client->segments);
    program_cache_done(&client->programs);
    arena_done(&client->welcome);
    pthread_cond_destroy(&client->news);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

/* Takes over the memory of the reply, into which the devices' names point. */
static gpuc_status keep_devices(gpuc_client *client, struct request *hello) {
    const Gpuc__Welcome *welcome = hello->reply->welcome;
    if (welcome->version != WIRE_VERSION)
        return FAIL(GPUC_UNAVAILABLE, "the daemon at %s speaks protocol %u, and this library %d",
                    client->connection.endpoint, welcome->version, WIRE_VERSION);
    client->devices = ARENA_NEW(&hello->arena, gpuc_device, welcome->n_devices);
    if (!client->devices)
        return FAIL_NO_MEMORY();
    client->device_count = welcome->n_devices;
    for (size_t i = 0; i < welcome->n_devices; i++) {
        const Gpuc__Device *device = welcome->devices[i];
        client->devices[i] = (gpuc_device){
            .name = device->name,
            .description = device->description,
            .device_class = device->device_class,
            .memory = device->memory,
            .streams = (int)device->streams,
        };
    }
    client->welcome = hello->arena;
    hello->arena = (struct arena){0};
    return GPUC_OK;
}

static gpuc_status shake_hands(gpuc_client *client, const char *endpoint) {
    LOCK_SCOPE(client);
    int64_t deadline = now_ns() + HANDSHAKE_TIME;
    TRY(connection_open(&client->connection, endpoint, deadline));

    Gpuc__Hello hello = GPUC__HELLO__INIT;
    hello.version = WIRE_VERSION;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(HELLO, .hello = &hello)));
    TRY(request_wait(&request, GPUC__REPLY__BODY_WELCOME, deadline));
    TRY(keep_devices(client, &request));

    TRY(connection_send_key(&client->connection));
    return exchange_wait_until(client, &client->accepted, deadline);
}

gpuc_status client_open(const char *endpoint, bool *absent, gpuc_client **client) {
    *absent = false;
    AUTO(gpuc_client_free) gpuc_client *opened = client_new();
    if (!opened)
        return FAIL_NO_MEMORY();
    gpuc_status status = shake_hands(opened, endpoint);
    *absent = status != GPUC_OK && opened->connection.deserted;
    if (status == GPUC_OK)
        *client = TAKE(opened);
    return status;
}

const gpuc_device *gpuc_devices(const gpuc_client *client, size_t *count) {
    *count = client ? client->device_count : 0;
    return client ? client->devices : NULL;
}

gpuc_status gpuc_daemon_status(gpuc_client *client, char **json) {
    REQUIRE(client);
    LOCK_SCOPE(client);
    Gpuc__Status status = GPUC__STATUS__INIT;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(STATUS, .status = &status)));
    return request_wait_for_report(&request, json);
}
