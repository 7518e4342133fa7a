#include "client/lib/fork.h"

#include "client/lib/callback.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

/* Handles in one Free, so that the daemon attends to others in between. */
#define FREED_AT_A_TIME 512
/* The longest that a fork waits for a remote daemon. */
#define RECEIPT_TIME (2 * SECOND)

/* Every client of the process. This mutex is taken before a client's. */
static pthread_mutex_t clients_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gpuc_client) clients;

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static bool handlers_are_set;

/* ---- Bequests ---- */

static void bequest_done(struct bequest *bequest) {
    held_close(&bequest->pipe);
    held_close(&bequest->socket);
    *bequest = (struct bequest){0};
}

static void post_fork(gpuc_client *client, uint64_t number, bool is_over) {
    Gpuc__Fork message = {PROTOBUF_C_MESSAGE_INIT(&gpuc__fork__descriptor), number, is_over};
    exchange_post_quietly(client, &MESSAGE(FORK, .fork = &message));
}

/* Takes the descriptor, unless it returns false with errno. */
static bool watch_fork(struct lineage *lineage, uint64_t number, int *pipe) {
    struct watched_fork *fork = malloc(sizeof *fork);
    if (!fork)
        return false;
    *fork = (struct watched_fork){number, .pipe = held_from(take_fd(pipe))};
    SLIST_INSERT_HEAD(&lineage->watched, fork, link);
    return true;
}

/* Takes it out of the list. */
static void unwatch_fork(struct watched_fork **place) {
    struct watched_fork *fork = *place;
    *place = SLIST_NEXT(fork, link);
    held_close(&fork->pipe);
    free(fork);
}

static void unwatch_forks(struct lineage *lineage) {
    while (!SLIST_EMPTY(&lineage->watched))
        unwatch_fork(&SLIST_FIRST(&lineage->watched));
}

void lineage_review(gpuc_client *client) {
    for (struct watched_fork **place = &SLIST_FIRST(&client->lineage.watched); *place;) {
        if (poll(&(struct pollfd){.fd = (*place)->pipe.fd}, 1, 0) > 0) {
            post_fork(client, (*place)->number, true);
            unwatch_fork(place);
        } else {
            place = &SLIST_NEXT(*place, link);
        }
    }
}

/* Returns 0 or an errno. */
static int bequeath(gpuc_client *client) {
    struct lineage *lineage = &client->lineage;
    const struct connection *connection = &client->connection;
    lineage_review(client);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    AUTO(close) int daemons_end = ends[0], childs_end = ends[1];
    struct wire_fork fork = {lineage->forks + 1};
    if (client->address.is_remote
            ? !watch_fork(lineage, fork.number, &daemons_end)
            : !wire_send_descriptor(connection->side_fd, &fork, sizeof fork, daemons_end))
        return errno;
    lineage->bequest = (struct bequest){.number = ++lineage->forks,
                                        .connection = connection->number,
                                        .pipe = held_from(take_fd(&childs_end))};
    memcpy(lineage->bequest.parent, connection->key, WIRE_KEY_SIZE);

    connection_flush(connection);
    post_fork(client, fork.number, false);
    return 0;
}

/* If the parent exited with its last requests unsent, the child would wait for its lease to end. */
static void await_receipt(gpuc_client *client) {
    struct lineage *lineage = &client->lineage;
    struct error earlier;
    error_save(&earlier, GPUC_INVALID);
    for (int64_t end = now_ns() + RECEIPT_TIME; lineage->last_received < lineage->forks;)
        if (now_ns() >= end || exchange_wait_for_news(client, end) != GPUC_OK)
            break;
    lineage->awaits_receipt = false;
    pthread_cond_broadcast(&client->news);
    error_raise(&earlier);
}

void lineage_say_goodbye(gpuc_client *client) {
    while (client->lineage.awaits_receipt)
        client_sleep(client, NO_DEADLINE);
    lineage_review(client);
    if (SLIST_EMPTY(&client->lineage.watched))
        return;
    exchange_post_quietly(client,
                          &MESSAGE(GOODBYE, .goodbye = &(Gpuc__Goodbye)GPUC__GOODBYE__INIT));
    connection_flush(&client->connection);
}

void lineage_disclaim(struct lineage *lineage, uint64_t handle) {
    if (lineage->disclaimed_count == lineage->disclaimed_room) {
        size_t room = 2 * lineage->disclaimed_room + 16;
        uint64_t *grown = reallocarray(lineage->disclaimed, room, sizeof *grown);
        if (!grown)
            return; /* It is released with the session. */
        lineage->disclaimed = grown;
        lineage->disclaimed_room = room;
    }
    lineage->disclaimed[lineage->disclaimed_count++] = handle;
}

void lineage_done(struct lineage *lineage) {
    bequest_done(&lineage->bequest);
    unwatch_forks(lineage);
    free(lineage->disclaimed);
    *lineage = (struct lineage){0};
}

/* ---- Forking ---- */

/* A dormant client passes on the bequest that it has. */
static bool has_own_handles(const gpuc_client *client) {
    return client->session && client->accepted && !client->is_dormant &&
           session_is_alive(client->session) && client->handle_count > 0;
}

/* Leaves every client locked, so that the child finds each in one piece. */
static void before_fork(void) {
    int saved_errno = errno;
    pthread_mutex_lock(&clients_mutex);
    gpuc_client *client;
    LIST_FOREACH(client, &clients, link) {
        client_lock(client);
        if (client->session)
            segments_expose(&client->session->segments);
        client->lineage.failure = has_own_handles(client) ? bequeath(client) : 0;
    }
    errno = saved_errno;
}

static void in_parent(void) {
    int saved_errno = errno;
    gpuc_client *client;
    LIST_FOREACH(client, &clients, link) {
        if (!client->is_dormant && client->lineage.bequest.number) {
            bequest_done(&client->lineage.bequest);
            if (client->address.is_remote)
                client->lineage.awaits_receipt = true;
            else
                connection_flush(&client->connection);
        }
        client_unlock(client);
    }
    /* Waiting lets go of a client and takes it again, which must not be while an older is held. */
    LIST_FOREACH(client, &clients, link) {
        LOCK_SCOPE(client);
        if (client->lineage.awaits_receipt)
            await_receipt(client);
    }
    pthread_mutex_unlock(&clients_mutex);
    errno = saved_errno;
}

static void record_failure(gpuc_client *client, int number) {
    struct error earlier;
    error_save(&earlier, GPUC_INVALID);
    errno = number;
    error_set_errno("the daemon at %s could not be told of the fork", client->address.endpoint);
    exchange_fail(client);
    error_raise(&earlier);
}

/* Nothing of the parent's session may stay: an open side socket would hide the parent's death from
 * the daemon, and a mapped segment would show its later data to a child that changes its user. */
static void fall_dormant(gpuc_client *client) {
    if (client->lineage.bequest.number && !client->is_dormant)
        client->lineage.bequest.socket = client->connection.tunnel.socket;
    else
        held_close(&client->connection.tunnel.socket);
    unwatch_forks(&client->lineage);
    client->keeper = (struct keeper){0};
    connection_abandon(&client->connection);
    exchange_done(client);
    struct session *session;
    LIST_FOREACH(session, &client->sessions, link)
        segments_disown(&session->segments);
    client->generation++;
    client->is_dormant = true;
    client->accepted = client->polling = client->lineage.is_waking = false;
    pthread_cond_init(&client->news, NULL); /* its waiters stayed behind */
    client->waiters = 0;
    if (client->lineage.failure)
        record_failure(client, client->lineage.failure);
    if (client->session && !session_is_alive(client->session))
        connection_give_up(&client->connection);
}

static void in_child(void) {
    gpuc_client *client, *next;
    LIST_FOREACH(client, &clients, link) {
        fall_dormant(client);
        client_unlock(client);
    }
    pthread_mutex_unlock(&clients_mutex);

    for (client = LIST_FIRST(&clients); client; client = next) {
        next = LIST_NEXT(client, link);
        if (client->chain_count == 0)
            continue;
        callbacks_disown(client_ref(client));
        gpuc_client_free(client);
    }
}

static void set_handlers(void) {
    handlers_are_set = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool fork_enrol(gpuc_client *client) {
    pthread_once(&handlers_once, set_handlers);
    if (!handlers_are_set)
        return false;
    pthread_mutex_lock(&clients_mutex);
    LIST_INSERT_HEAD(&clients, client, link);
    pthread_mutex_unlock(&clients_mutex);
    return true;
}

void fork_withdraw(gpuc_client *client) {
    pthread_mutex_lock(&clients_mutex);
    LIST_REMOVE(client, link);
    pthread_mutex_unlock(&clients_mutex);
}

/* ---- Waking ---- */

static gpuc_status inherit(gpuc_client *client) {
    struct lineage *lineage = &client->lineage;
    TRY(client_shake_hands(client));
    if (!lineage->bequest.number)
        return GPUC_OK;
    Gpuc__Inherit message = GPUC__INHERIT__INIT;
    message.parent = (ProtobufCBinaryData){WIRE_KEY_SIZE, lineage->bequest.parent};
    message.fork = lineage->bequest.number;
    message.connection = lineage->bequest.connection;
    AUTO_REQUEST request = {0};
    TRY(request_send_now(&request, client, &MESSAGE(INHERIT, .inherit = &message)));
    TRY(request_wait(&request, GPUC__REPLY__BODY__NOT_SET, NO_DEADLINE));

    for (size_t done = 0; done < lineage->disclaimed_count; done += FREED_AT_A_TIME) {
        Gpuc__Free release = GPUC__FREE__INIT;
        release.handles = lineage->disclaimed + done;
        release.n_handles =
            (size_t)min64((int64_t)(lineage->disclaimed_count - done), FREED_AT_A_TIME);
        TRY(exchange_post(client, &MESSAGE(FREE, .free = &release)));
    }
    return GPUC_OK;
}

/* The thread that is opening the session comes here again with each of its requests. */
gpuc_status fork_wake(gpuc_client *client) {
    struct lineage *lineage = &client->lineage;
    while (lineage->is_waking && !pthread_equal(lineage->waker, pthread_self()))
        client_sleep(client, NO_DEADLINE);
    if (!client->is_dormant || lineage->is_waking || !session_is_alive(client->session))
        return error_raise(&client->session->failure);

    lineage->is_waking = true;
    lineage->waker = pthread_self();
    if (inherit(client) != GPUC_OK) {
        error_prefix("cannot open a session after fork");
        exchange_fail(client);
    }
    lineage_done(lineage);
    client->is_dormant = false;
    pthread_cond_broadcast(&client->news);
    return error_raise(&client->session->failure);
}
