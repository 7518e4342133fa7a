/* The daemon's end of a session's rings: see proto/ring.h. */
#pragma once

#include "daemon/memory/segment.h"
#include "proto/ring.h"
#include "proto/wire.h"

struct session;
struct server;

/* Zero is a channel that has not been opened. */
struct channel {
    struct rings *rings;
    struct ring_end requests, replies;
    uint32_t heard, told; /* messages by ZeroMQ */
    bool is_started;      /* the client has used it, and so looks for replies there */
    bool is_active, is_answered;
    bool is_awaiting; /* it has had no reply since its last request */
    bool uses_cpu;    /* its last job did */
    bool needs_cores; /* as `rings` has it */
    bool knows_crowded;
    int64_t active_at;
    TAILQ_ENTRY(channel) among_active, among_answered;
    struct segment *segment; /* a reference */
};

/* All channels. */
struct switchboard {
    TAILQ_HEAD(, channel) active;   /* polled; the others ring the bell */
    TAILQ_HEAD(, channel) answered; /* since the last flush */
    int active_count, processors;
    int64_t now, stirred_at;
};

void switchboard_init(struct switchboard *board);
/* Serves the requests that have come. Returns whether any channel is active, as all are for a while
 * after their last use; a long while if the engine has other reasons to stay awake. */
bool switchboard_poll(struct server *server, bool engine_is_busy);
/* Wakes the clients that have been answered and are asleep. */
void switchboard_flush(struct server *server, bool engine_is_busy);

/* Lays the rings out in a ready segment. */
void channel_open(struct session *session, struct segment *segment);
void channel_tell_names_epoch(struct session *session);
/* The memory stays, for the jobs that use it, until channel_done. */
void channel_close(struct session *session);
void channel_done(struct channel *channel);

/* Has the channel polled, if it is open. */
void channel_stir(struct session *session);
/* Serves the requests that come before the next ZeroMQ message. Returns false if that has closed
 * the session, which may then be gone. */
bool channel_catch_up(struct session *session);

/* Each returns whether the ring took it. A reply that it does not take must go by ZeroMQ. */
bool channel_send(struct session *session, const Gpuc__Reply *reply);
bool channel_send_done(struct session *session, const struct ring_reply *done);

/* The memory of a Place. */
MUST_CHECK gpuc_status channel_locate(const struct channel *channel, const Gpuc__Place *place,
                                      void **bytes);
/* The session's next job will probably be like its last, so this tells who may spin during that. */
void channel_note_job(struct session *session, bool ran_on_cpu, uint64_t nanoseconds);
