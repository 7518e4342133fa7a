/* Going into the background, for a daemon that a client starts. */
#pragma once

#include "base/error.h"

/* Forks, and returns in the child, which logs to gpucd.log in `state_dir`. The parent waits for the
 * child's verdict, and exits with it. No thread may have been started. */
MUST_CHECK gpuc_status detach_begin(const char *state_dir);
/* Gives the verdict, with this thread's message. Does nothing unless one is awaited. */
void detach_end(gpuc_status status);
