/* The thread that a remote client has beside ZeroMQ's. Once a second it renews the lease, whatever
 * the program is doing, and gives up a daemon that has been silent for as long as a lease lasts. */
#pragma once

#include "base/error.h"
#include "client/lib/gpuc.h"

#include <pthread.h>

/* Zero is one that is not running, as in a forked child. The client's mutex guards it. */
struct keeper {
    bool is_running;
    uint32_t lease; /* seconds */
    pthread_t thread;
    pthread_cond_t stop;
};

/* One keeps all of a client's sessions. Call the first with the client's mutex held, and the second
 * without. */
MUST_CHECK gpuc_status keeper_start(gpuc_client *client, uint32_t lease);
void keeper_stop(gpuc_client *client);
