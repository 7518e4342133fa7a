#include "daemon/device/fatal.h"

#include <stdatomic.h>

static _Atomic(struct task *) watcher;
static atomic_bool has_come;

void fatal_error_watch(struct task *task) {
    watcher = task;
}

gpuc_status fatal_error_report(void) {
    struct task *task = watcher;
    if (task && !atomic_exchange(&has_come, true)) {
        error_save(&task->outcome, GPUC_DEVICE_FAILED);
        loop_post(task);
    }
    return GPUC_DEVICE_FAILED;
}

bool fatal_error_has_come(void) {
    return has_come;
}
