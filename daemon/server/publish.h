/* The Publish request: from its message to a new edition, first on disk and then in use. */
#pragma once

#include "daemon/server/session.h"

/* On success it has taken the request, and will answer it. */
MUST_CHECK gpuc_status publish_start(struct session *session, struct request **request);
