/* Requests and their replies, for any number of threads over one connection. No thread is
 * set aside for it: the first that waits receives for all, and the others sleep.
 *
 * Call everything here with the client's mutex held. What waits releases it meanwhile. A session is
 * replaced only in exchange_wait_for_room, and never under a thread that is waiting in it. */
#pragma once

#include "client/lib/handle.h"

/* A request that has a reply. Zero is one that has not been sent; a sent one must not move. */
struct request {
    gpuc_client *client;     /* borrowed */
    struct session *session; /* of which it is a reader */
    uint64_t id;
    uint32_t generation; /* the client's, when it was sent */
    bool answered;
    Gpuc__Reply *reply; /* holds the lease of each segment in it, until its id is set to 0 */
    struct arena arena; /* holds the reply */
    struct plot plot;   /* of a Run: may be taken before it is sent */
    struct chunk
        chunk;    /* likewise: what a Write sends, or where a Read's bytes go. Wait for those. */
    size_t bytes; /* likewise: about what it and its reply take of a remote daemon's memory */
};

/* A Gpuc__Request: `MESSAGE(LEASE, .lease = &lease)`. */
#define MESSAGE(kind, ...)                                                                         \
    ((Gpuc__Request){PROTOBUF_C_MESSAGE_INIT(&gpuc__request__descriptor),                          \
                     .body_case = GPUC__REQUEST__BODY_##kind, __VA_ARGS__})

/* Sends a message that has no reply. Never waits, except to wake a dormant client. */
MUST_CHECK gpuc_status exchange_post(gpuc_client *client, Gpuc__Request *message);
/* The same for a message whose failure nobody needs to know of. Leaves this thread's error. */
void exchange_post_quietly(gpuc_client *client, Gpuc__Request *message);
/* Renews a remote session's lease, even while the client is waking. */
void exchange_renew(gpuc_client *client);
/* Ends the session with this thread's message. */
void exchange_fail(gpuc_client *client);
/* Reconnects if the session is over, and waits until request_send_now may be called. Fails first if
 * `message`, which may be NULL or lack its new handles, uses what has been lost. */
MUST_CHECK gpuc_status exchange_wait_for_room(gpuc_client *client, const Gpuc__Request *message);
/* Finds out whether the daemon has died while this client was idle, so that no request is lost to
 * that. A busy client learns it by waiting. The first needs no mutex. */
bool exchange_is_check_due(const gpuc_client *client, int64_t now);
void exchange_check_alive(gpuc_client *client);
/* Before each Run. A session that has sent a few asks for rings, and takes them up when they have
 * come. Never waits; without them it is only slower. */
void exchange_count_run(gpuc_client *client);
/* Whether exchange_wait_for_room would return at once. */
bool exchange_has_room(gpuc_client *client);
/* Until every Run sent so far on the stream with this handle has been answered. */
MUST_CHECK gpuc_status exchange_wait_for_stream(gpuc_client *client, uint64_t stream);
/* Until the segment, or the portal, that a reply named has been announced. */
MUST_CHECK gpuc_status exchange_wait_for_segment(gpuc_client *client, uint64_t id);
/* Returns when the client's state may have changed, or at the deadline. */
MUST_CHECK gpuc_status exchange_wait_for_news(gpuc_client *client, int64_t deadline);
/* Fails if this thread's interrupter objects. */
MUST_CHECK gpuc_status exchange_check_interrupt(gpuc_client *client);
/* Takes in what has come, without waiting. */
void exchange_catch_up(gpuc_client *client);
/* Forgets every request: for a client that is being freed or reconnected, or has been inherited. */
void exchange_done(gpuc_client *client);
/* `flag` is one that something from the daemon sets. */
MUST_CHECK gpuc_status exchange_wait_until(gpuc_client *client, const bool *flag, int64_t deadline);

MUST_CHECK gpuc_status request_send(struct request *request, gpuc_client *client,
                                    Gpuc__Request *message);
/* After exchange_wait_for_room, or for a request that the daemon answers at once. */
MUST_CHECK gpuc_status request_send_now(struct request *request, gpuc_client *client,
                                        Gpuc__Request *message);
/* Whether it was sent by an ancestor of this process, which gets the reply. */
static inline bool request_is_inherited(const struct request *request) {
    return request->client && request->generation != request->client->generation;
}
/* Fails if it is. */
MUST_CHECK gpuc_status request_check_own(const struct request *request);
/* Whether request_wait would return at once. Receives nothing. */
bool request_has_ended(const struct request *request);
/* Asks the daemon not to start a Run. */
void request_cancel(const struct request *request);
/* Returns the reply's status. On success the reply has the expected body. */
MUST_CHECK gpuc_status request_wait(struct request *request, Gpuc__Reply__BodyCase expected,
                                    int64_t deadline);
/* Waits until request_wait would return at once, unless this thread's interrupter objects. */
MUST_CHECK gpuc_status request_allow_interrupt(struct request *request, int64_t deadline);
/* Gives a copy to free(). */
MUST_CHECK gpuc_status request_wait_for_report(struct request *request, char **json);
/* Does not wait: a reply that is still to come is discarded, with its leases. */
void request_done(struct request *request);

#define AUTO_REQUEST __attribute__((cleanup(request_done))) struct request

/* The mapping of a segment that a reply of that session named, which must have `bytes`. May wait.
 */
MUST_CHECK gpuc_status lease_locate(gpuc_client *client, struct session *session, uint64_t id,
                                    size_t bytes, struct segment **segment);
/* `exposed` if a forked child may have the segment mapped. */
void lease_end(gpuc_client *client, const struct session *session, uint64_t segment, bool exposed);
