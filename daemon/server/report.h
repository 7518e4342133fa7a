/* The JSON reports, which docs/daemon.md describes. The text is to free(). */
#pragma once

#include "daemon/server/server.h"

MUST_CHECK gpuc_status report_status(const struct session *asker, char **json);
/* Those that the asker may see, and their users. */
MUST_CHECK gpuc_status report_sessions(const struct session *asker, char **json);
/* Plans a job that has been placed. Any thread may call it. */
MUST_CHECK gpuc_status report_plan(const struct job *job, char **json);
