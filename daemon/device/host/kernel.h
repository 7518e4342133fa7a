/* Fused kernels on the host. */
#pragma once

#include "daemon/device/device.h"

/* Runs a kernel for every job of the launch, and returns when it is done. */
MUST_CHECK gpuc_status host_run_kernel(const struct launch *launch);
int64_t host_count_tasks(const struct kernel *kernel);
