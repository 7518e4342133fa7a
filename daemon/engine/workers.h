/* Threads that do what the engine must not wait for. */
#pragma once

#include "daemon/engine/loop.h"

struct workers;

int workers_usable_cores(void);

/* `name` shows in top and in debuggers; at most 15 characters. */
MUST_CHECK gpuc_status workers_new(const char *name, int threads, struct workers **workers);
/* Waits for the tasks that were submitted. */
void workers_free(struct workers *workers);

/* Calls `work` on some thread, in order of submission, and then `resume` on the engine. */
void workers_submit(struct workers *workers, struct task *task, gpuc_status (*work)(struct task *),
                    void (*resume)(struct task *));
