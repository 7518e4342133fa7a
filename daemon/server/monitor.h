/* The requests that watch the daemon, and watch and end sessions. A user sees only their own
 * sessions, and an administrator all. */
#pragma once

#include "daemon/server/transport.h"

struct session;

/* What a session has for this. */
struct profile {
    char title[WIRE_TITLE_SIZE + 1]; /* UTF-8, but otherwise whatever the client said */
    int64_t opened_at;
    struct trace *trace; /* that it is recording, or NULL */
    struct holdings {
        uint64_t tensors, bytes;
        int64_t good_until; /* they are not counted again before then */
    } holdings;
};

/* Gives a new session its number and title. */
void monitor_introduce(struct session *session, const Gpuc__Hello *hello);

/* On success each has answered. */
MUST_CHECK gpuc_status monitor_status(struct session *asker, const struct request *request);
MUST_CHECK gpuc_status monitor_list(struct session *asker, const struct request *request);
MUST_CHECK gpuc_status monitor_kill(struct session *asker, const struct request *request);
MUST_CHECK gpuc_status monitor_trace(struct session *asker, const struct request *request);

/* Whether the asker is an administrator: root, the daemon's own user, or a member of `admin_group`.
 * A reload may change the answer. Not even they may read another's data. */
bool monitor_sees_all(const struct session *asker);
/* The session after `previous`, or after NULL the first, that the asker may see; NULL at the end.
 * The open ones come first, and then those that have closed but still hold something. */
struct session *monitor_next(const struct session *asker, const struct session *previous);
