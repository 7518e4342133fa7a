/* The care that a session needs once it has tensors, programs or memory in common with another
 * process. */
#pragma once

#include "daemon/server/session.h"

/* run_start, but it lends no segment that is another session's, and lets none be written to that
 * another process can see. */
MUST_CHECK gpuc_status entangled_run_start(struct session *session, struct request **request);

/* For a session that has been closed: stops the jobs whose results nobody else waits for. Returns
 * whether any goes on. */
bool entangled_stop_unwanted(struct session *session);
