/* The Run request: from its message to a job, and from the job's end to the reply. */
#pragma once

#include "daemon/server/session.h"

/* On success it has taken the request, and will answer it. */
MUST_CHECK gpuc_status run_start(struct session *session, struct request **request);
