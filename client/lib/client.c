/* The life of a session: the handshake and the end. */
#include "client/lib/client.h"

#include "client/lib/exchange.h"
#include "client/lib/interrupt.h"
#include "client/lib/monitor.h"
#include "client/lib/segment.h"

#include <string.h>

/* A service manager's socket connects at once, while its daemon may have yet to finish stopping and
 * to open the devices again. */
#define HANDSHAKE_TIME (60 * SECOND)
#define RESTART_PAUSE (50 * MILLISECOND)

static gpuc_client *client_new(const struct address *address) {
    AUTO(free) gpuc_client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (gpuc_client){
        .references = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .news = PTHREAD_COND_INITIALIZER,
        .address = *address,
        .connection = connection_closed(&client->address),
    };
    TAILQ_INIT(&client->chains);
    program_cache_init(&client->programs);
    client->session = session_new(&client->sessions);
    if (client->session && fork_enrol(client))
        return TAKE(client);
    free(client->session);
    return NULL;
}

gpuc_client *client_ref(gpuc_client *client) {
    client->references++;
    return client;
}

void gpuc_client_free(gpuc_client *client) {
    if (!client || --client->references > 0)
        return;
    keeper_stop(client);
    /* Closed while it is still enrolled, so that no fork inherits any of it unseen. */
    client_lock(client);
    lineage_say_goodbye(client);
    connection_done(&client->connection);
    lineage_done(&client->lineage);
    exchange_done(client);
    client->accepted = false;
    session_drop_reader(TAKE(client->session));
    client_unlock(client);
    fork_withdraw(client);

    program_cache_done(&client->programs);
    handles_done(client);
    rosters_free(client->roster);
    pthread_cond_destroy(&client->news);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

/* Takes over the memory of the reply, into which the devices' names point. */
static gpuc_status keep_devices(gpuc_client *client, struct request *hello) {
    const Gpuc__Welcome *welcome = hello->reply->welcome;
    if (welcome->version != WIRE_VERSION)
        return FAIL(GPUC_UNAVAILABLE, "the daemon at %s speaks protocol %u, and this library %d",
                    client->address.endpoint, welcome->version, WIRE_VERSION);
    struct roster *roster = ARENA_NEW(&hello->arena, struct roster, 1);
    gpuc_device *devices = ARENA_NEW(&hello->arena, gpuc_device, welcome->n_devices);
    if (!roster || !devices)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < welcome->n_devices; i++) {
        const Gpuc__Device *device = welcome->devices[i];
        devices[i] = (gpuc_device){
            .name = device->name,
            .description = device->description,
            .device_class = device->device_class,
            .memory = device->memory,
            .streams = (int)device->streams,
            .uuid = device->uuid.len == GPUC_UUID_SIZE ? device->uuid.data : NULL,
        };
    }
    *roster = (struct roster){
        .devices = devices,
        .count = welcome->n_devices,
        .unusable = *welcome->unusable ? welcome->unusable : NULL,
        .arena = hello->arena,
        .older = client->roster,
    };
    client->roster = roster;
    client->session->roster = roster;
    hello->arena = (struct arena){0};
    return GPUC_OK;
}

gpuc_status client_shake_hands(gpuc_client *client) {
    int64_t deadline = now_ns() + HANDSHAKE_TIME;
    TRY(connection_open(&client->connection, deadline));

    Gpuc__Hello hello = GPUC__HELLO__INIT;
    hello.version = WIRE_VERSION;
    char title[WIRE_TITLE_SIZE];
    hello.title = (ProtobufCBinaryData){process_title(title, sizeof title), (uint8_t *)title};
    AUTO_REQUEST request = {0};
    TRY(request_send_now(&request, client, &MESSAGE(HELLO, .hello = &hello)));
    TRY(request_allow_interrupt(&request, deadline));
    TRY(request_wait(&request, GPUC__REPLY__BODY_WELCOME, deadline));
    TRY(keep_devices(client, &request));

    if (client->address.is_remote) {
        client->connection.number = request.reply->welcome->connection;
        client->accepted = true;
        return keeper_start(client, request.reply->welcome->lease);
    }
    TRY(connection_send_key(&client->connection));
    return exchange_wait_until(client, &client->accepted, deadline);
}

/* Fails with GPUC_BUSY if a daemon was there, but on its way out. Once one `was_leaving`, so it
 * does at a remote port that is closed, since nothing need hold that open until the next has
 * started. */
static gpuc_status open_once(const struct address *address, bool was_leaving, bool *absent,
                             gpuc_client **client) {
    *absent = false;
    AUTO(gpuc_client_free) gpuc_client *opened = client_new(address);
    if (!opened)
        return FAIL_NO_MEMORY();
    client_lock(opened);
    gpuc_status status = client_shake_hands(opened);
    client_unlock(opened);
    *absent = status != GPUC_OK && opened->connection.deserted;
    if (status == GPUC_OK) {
        *client = TAKE(opened);
        return GPUC_OK;
    }
    const struct tunnel *tunnel = &opened->connection.tunnel;
    if (was_leaving && tunnel->is_closed && !tunnel->is_refused)
        return GPUC_BUSY;
    return *absent && opened->connection.dealer ? GPUC_BUSY : status;
}

gpuc_status client_open(const struct address *address, bool *absent, gpuc_client **client) {
    int64_t deadline = now_ns() + HANDSHAKE_TIME;
    for (bool was_leaving = false; now_ns() < deadline; was_leaving = true) {
        gpuc_status status = open_once(address, was_leaving, absent, client);
        if (status != GPUC_BUSY)
            return status;
        *absent = false;
        nanosleep(&(struct timespec){.tv_nsec = RESTART_PAUSE}, NULL);
        TRY(interrupt_check());
    }
    return GPUC_UNAVAILABLE;
}

const gpuc_device *gpuc_devices(const gpuc_client *client, size_t *count) {
    const struct roster *roster = client ? client->roster : NULL;
    *count = roster ? roster->count : 0;
    return roster ? roster->devices : NULL;
}

const char *gpuc_unusable_devices(const gpuc_client *client) {
    return client ? client->roster->unusable : NULL;
}

gpuc_status gpuc_daemon_status(gpuc_client *client, char **json) {
    REQUIRE(client);
    LOCK_SCOPE(client);
    Gpuc__Status status = GPUC__STATUS__INIT;
    AUTO_REQUEST request = {0};
    TRY(request_send(&request, client, &MESSAGE(STATUS, .status = &status)));
    return request_wait_for_report(&request, json);
}
