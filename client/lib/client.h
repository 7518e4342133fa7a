/* A session with a daemon, or one after another, shared by every object that was made from it. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/fork.h"
#include "client/lib/gpuc.h"
#include "client/lib/keeper.h"
#include "client/lib/places.h"
#include "client/lib/program.h"
#include "client/lib/session.h"

#include <pthread.h>
#include <stdatomic.h>

struct gpuc_client {
    atomic_size_t references;
    LIST_ENTRY(gpuc_client) link; /* among the process's clients */

    struct address address; /* constant */

    /* These change under the mutex, and may be read without. */
    _Atomic(struct roster *) roster;   /* the newest */
    _Atomic uint64_t session_number;   /* how many sessions have ended */
    _Atomic uint64_t last_lost_handle; /* the last that was made before then */
    _Atomic int64_t known_alive_at;    /* about when the daemon was last asked for anything */

    pthread_mutex_t mutex; /* guards all below; released while a thread waits for the daemon */
    pthread_cond_t news;   /* the daemon spoke, a callback returned, or the turn to poll is free */
    struct connection connection;
    struct session *session;  /* the newest, which may be over */
    struct sessions sessions; /* that, and those that results still need */
    struct error loss;        /* why the last one ended */
    bool is_dormant;          /* it was inherited, and this process has no session yet */
    uint32_t generation;      /* how many forks lie between gpuc_connect and this process */
    bool accepted;            /* the daemon has tied the side socket to the session */
    bool polling;             /* a thread is in connection_wait, and will receive for everyone */
    int waiters; /* threads in exchange_wait_for_news, for which the session must stay */

    struct table pending; /* the requests that are unanswered, by id, oldest first */
    size_t abandoned;     /* how many of them nobody wants */
    size_t pending_bytes; /* of their messages, both ways, if the daemon is remote */
    uint64_t last_request;
    TAILQ_HEAD(, gpuc_future) chains; /* references to the futures with callbacks to run */
    size_t chain_count;

    uint64_t last_handle;
    size_t handle_count; /* in use */
    struct program_cache programs;
    bool has_met_shortage;    /* of the daemon's memory, ever */
    struct table definitions; /* by handle */

    uint64_t runs;               /* sent so far */
    struct request *rings_lease; /* while it is being asked for */
    struct places places;

    struct lineage lineage;
    struct keeper keeper;
};

/* Connects and shakes hands. Sets `absent` if it fails because no daemon is there, or no longer. */
MUST_CHECK gpuc_status client_open(const struct address *address, bool *absent,
                                   gpuc_client **client);
/* The same, but starts the daemon if it is absent and the address allows that. */
MUST_CHECK gpuc_status connect_to(const struct address *address, gpuc_client **client);
/* Opens the session of a client that has none. Call with its mutex held. */
MUST_CHECK gpuc_status client_shake_hands(gpuc_client *client);
/* gpuc_client_free drops a reference. */
gpuc_client *client_ref(gpuc_client *client);
DEFINE_AUTO(gpuc_client *, gpuc_client_free)

static inline gpuc_client *client_lock(gpuc_client *client) {
    pthread_mutex_lock(&client->mutex);
    return client;
}

static inline void client_unlock(gpuc_client *client) {
    pthread_mutex_unlock(&client->mutex);
}

DEFINE_AUTO(gpuc_client *, client_unlock)

/* Releases the mutex until there is news or the deadline has passed. */
static inline void client_sleep(gpuc_client *client, int64_t deadline) {
    struct timespec until = {deadline / SECOND, deadline % SECOND};
    if (deadline == NO_DEADLINE)
        pthread_cond_wait(&client->news, &client->mutex);
    else
        pthread_cond_clockwait(&client->news, &client->mutex, CLOCK_MONOTONIC, &until);
}

/* Holds the client's mutex to the end of the scope. */
#define LOCK_SCOPE(client) AUTO(client_unlock) UNUSED gpuc_client *locked_ = client_lock(client)

/* For the public functions, whose callers may have ignored a failure to make the object. */
#define REQUIRE(pointer) TRY((pointer) ? GPUC_OK : FAIL(GPUC_INVALID, #pointer " is NULL"))
