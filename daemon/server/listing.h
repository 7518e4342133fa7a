/* The Lookup and List requests. On success each has answered. */
#pragma once

#include "daemon/server/session.h"

MUST_CHECK gpuc_status listing_look_up(struct session *session, struct request *request);
MUST_CHECK gpuc_status listing_send_all(struct session *session, struct request *request);
