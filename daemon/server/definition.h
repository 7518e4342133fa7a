/* Define: a graph becomes a program, or a recipe if it reads names, at its user's expense. */
#pragma once

#include "daemon/server/session.h"

/* May take the request's arena. A Define has no reply, so one that is refused still makes a handle,
 * whose jobs fail with the reason. */
MUST_CHECK gpuc_status definition_take(struct session *session, struct request *request);
