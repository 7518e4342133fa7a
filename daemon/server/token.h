/* Tokens, each of which hands one tensor or buffer to whoever claims it. For the engine thread
 * only.
 */
#pragma once

#include "base/table.h"
#include "daemon/server/transport.h"

struct session;

/* Zero is none. */
struct tokens {
    struct table by_text;
    struct table issuers; /* the users who have any, by uid */
};

/* The Share request. On success it has answered. */
MUST_CHECK gpuc_status token_share(struct session *session, const struct request *request);
/* The Claim request. On success it has taken the request, and has answered it or will. */
MUST_CHECK gpuc_status token_claim(struct session *session, struct request **request);

/* Drops those whose time is up at `now`, unless they are being claimed. */
void tokens_expire(struct tokens *tokens, int64_t now);
