/* Brings values into the host's own memory, where no client can write to them, with one job. */
#pragma once

#include "daemon/scheduler/job.h"

/* It borrows all but `result` until it has ended. */
struct delivery {
    const gpuc_type *type;
    struct tensor *tensor; /* a ready one, or NULL for `bytes` */
    const void *bytes;
    struct tensor *before; /* NULL, or a published tensor whose rows come first */
    struct tensor *result; /* a pending one; the job settles it */
};

/* Zero is one that has not started. */
struct intake {
    struct promise ended;
    struct arena arena;
    struct job job;
};

/* `account` must have no segments. After a failure here, no result has been settled. */
MUST_CHECK gpuc_status intake_start(struct intake *intake, struct account *account,
                                    const struct delivery *deliveries, size_t count);
/* Unless it has not started, it must have ended. */
void intake_done(struct intake *intake);
