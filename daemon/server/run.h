/* The Run request: from its message to a job, and from the job's end to the reply. */
#pragma once

#include "daemon/server/session.h"

/* On success it has taken the request, and will answer it. */
MUST_CHECK gpuc_status run_start(struct session *session, struct request **request);

/* Runs a remembered job again, if one's request had these very bytes. Borrows them. */
bool run_repeat(struct session *session, uint64_t id, ProtobufCBinaryData message,
                ProtobufCBinaryData scalars);
/* For when those bytes may have come to mean something else, or their tensors should be let go. */
void runs_forget(struct session *session);
