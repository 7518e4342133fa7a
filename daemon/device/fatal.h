/* An error after which a device can do nothing more for this process, and may still be using the
 * memory of its jobs. The only cure is a new process. */
#pragma once

#include "daemon/engine/loop.h"

/* From now on the first such error is posted to the engine, as the task's outcome. One that comes
 * earlier only keeps its device from being opened. */
void fatal_error_watch(struct task *task);

/* Any thread may call these. The first takes this thread's message, and returns
 * GPUC_DEVICE_FAILED. */
gpuc_status fatal_error_report(void);
bool fatal_error_has_come(void);
