/* The new session is opened by a client of its own, and then taken over. So no thread waits for
 * another to connect, and each can be interrupted. */
#include "client/lib/reconnect.h"

#include "client/lib/exchange.h"

/* Both mutexes are held. */
static gpuc_status take_over(gpuc_client *client, gpuc_client *fresh) {
    TRY(error_raise(&fresh->session->failure));
    if (fresh->address.is_remote)
        TRY(keeper_start(client, fresh->keeper.lease));
    struct session *session = session_new(&client->sessions);
    if (!session)
        return FAIL_NO_MEMORY();
    gpuc_status status = connection_replace(&client->connection, &fresh->connection);
    if (status != GPUC_OK) {
        session_drop_reader(session);
        return status;
    }
    exchange_done(client);
    lineage_done(&client->lineage);
    client->is_dormant = false;
    client->accepted = true;

    struct roster *roster = atomic_exchange(&fresh->roster, NULL);
    roster->older = client->roster;
    client->roster = roster;
    session->roster = roster;
    session->number = client->session_number;
    session_drop_reader(client->session);
    client->session = session;
    return GPUC_OK;
}

static gpuc_status replace_session(gpuc_client *client, uint64_t old_number) {
    AUTO(gpuc_client_free) gpuc_client *fresh = NULL;
    TRY(connect_to(&client->address, &fresh));
    keeper_stop(fresh);
    client_lock(fresh); /* The newer first, as in a fork. */
    client_lock(client);
    bool is_first = client->session->number == old_number;
    gpuc_status status = is_first ? take_over(client, fresh) : GPUC_OK;
    client_unlock(client);
    client_unlock(fresh);
    return status;
}

gpuc_status reconnect(gpuc_client *client) {
    uint64_t old_number = client->session->number;
    /* Whoever is waiting in the old session must find that it is over. */
    while (client->waiters > 0 && client->session->number == old_number)
        client_sleep(client, NO_DEADLINE);
    if (client->session->number != old_number)
        return GPUC_OK;
    client_unlock(client);
    gpuc_status status = replace_session(client, old_number);
    client_lock(client);
    return status;
}

gpuc_status gpuc_reconnect(gpuc_client *client) {
    REQUIRE(client);
    LOCK_SCOPE(client);
    exchange_catch_up(client);
    return session_is_alive(client->session) ? GPUC_OK : reconnect(client);
}

uint64_t gpuc_session_number(gpuc_client *client) {
    if (client && exchange_is_check_due(client, now_ns())) {
        LOCK_SCOPE(client);
        exchange_check_alive(client);
    }
    return client ? client->session_number : 0;
}
