/* One session with the embedded daemon, by the protocol itself. While nothing that it sends is
 * damaged, each request that has a reply must get exactly one. */
#pragma once

#include "proto/ring.h"
#include "tests/fuzz/support/message.h"

#define MOST_REQUESTS 1000

enum reach { BY_SOCKET_ALONE, WITH_CHUNKS, WITH_SIDE_SOCKET, WITH_RINGS };

struct talk {
    void *socket;
    int side;            /* -1 without one */
    struct rings *rings; /* NULL without them */
    struct ring_end requests, replies;
    uint32_t sent_by_socket;
    struct knowledge known;

    bool is_owed[MOST_REQUESTS];
    int owed;
    bool is_garbled; /* nobody knows what the daemon has been asked, or has answered */
    bool is_over;
};

void talk_open(struct talk *talk, enum reach reach);
/* Waits until the daemon has let go of the session. */
void talk_close(struct talk *talk);
bool talk_can_go_on(const struct talk *talk);

/* The id for a request that is about to be sent. */
uint64_t talk_announce(struct talk *talk, const Gpuc__Request *request);
/* Serialised, and now and then damaged. */
ProtobufCBinaryData talk_pack(struct talk *talk, const Gpuc__Request *request);
/* Draws a request, and sends it by ZeroMQ. */
void talk_say_anything(struct talk *talk);
void talk_ring_bell(struct talk *talk);
/* Takes the replies that are owed or, in a garbled session, those that come soon. */
void talk_listen(struct talk *talk);
