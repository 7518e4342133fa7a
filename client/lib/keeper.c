#include "client/lib/keeper.h"

#include "client/lib/exchange.h"
#include "client/lib/thread.h"

#include <errno.h>

/* Returns false when it is time to stop. */
static bool rest(gpuc_client *client) {
    int64_t end = now_ns() + SECOND;
    struct timespec until = {end / SECOND, end % SECOND};
    while (client->keeper.is_running &&
           pthread_cond_clockwait(&client->keeper.stop, &client->mutex, CLOCK_MONOTONIC, &until) !=
               ETIMEDOUT)
        continue;
    return client->keeper.is_running;
}

/* It counts rounds and not time, so that a process that was suspended does not blame the daemon. */
static void *keep(void *argument) {
    gpuc_client *client = argument;
    LOCK_SCOPE(client);
    const struct connection *connection = &client->connection;
    for (uint32_t heard = 0, silence = 0; rest(client); heard = connection->link.received) {
        exchange_catch_up(client);
        silence = session_is_alive(client->session) && connection->link.received == heard
                      ? silence + 1
                      : 0;
        if (silence >= client->keeper.lease) {
            error_set("the daemon at %s has not answered for %u s", client->address.endpoint,
                      silence);
            exchange_fail(client);
        }
        exchange_renew(client);
        lineage_review(client);
    }
    return NULL;
}

gpuc_status keeper_start(gpuc_client *client, uint32_t lease) {
    struct keeper *keeper = &client->keeper;
    keeper->lease = lease;
    if (keeper->is_running)
        return GPUC_OK;
    *keeper = (struct keeper){.lease = lease, .stop = PTHREAD_COND_INITIALIZER};
    keeper->is_running = thread_start(&keeper->thread, keep, client);
    return keeper->is_running ? GPUC_OK : FAIL(GPUC_OVER_LIMIT, "cannot start a thread");
}

void keeper_stop(gpuc_client *client) {
    struct keeper *keeper = &client->keeper;
    client_lock(client);
    bool was_running = keeper->is_running;
    keeper->is_running = false;
    client_unlock(client);
    if (!was_running)
        return;
    pthread_cond_signal(&keeper->stop);
    pthread_join(keeper->thread, NULL);
    pthread_cond_destroy(&keeper->stop);
}
