/* Starts the user's own daemon. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Runs `gpucd --on-demand`, which returns once a daemon listens or has found that another holds
 * the endpoint. Fails if it did not run, or said that it failed.
 *
 * A caller that ignores SIGCHLD or reaps all its children hides the exit status. Then whatever
 * gpucd wrote is left in `doubt`, to be reported if no daemon turns out to be there. */
MUST_CHECK gpuc_status autostart(const char *endpoint, int64_t deadline, struct error *doubt);
