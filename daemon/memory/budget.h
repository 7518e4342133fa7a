/* What clients call a pool: a cap on the memory of some jobs and of the tensors kept from them. The
 * blocks still come from the device's cache. For the engine thread only. */
#pragma once

#include "daemon/engine/promise.h"

struct budget {
    int references;
    size_t capacity, spent; /* bytes */
    int jobs;               /* that have been charged, and will give some back */
    struct promise refund;  /* renewed each time */
};

MUST_CHECK gpuc_status budget_new(size_t capacity, struct budget **budget);

static inline struct budget *budget_ref(struct budget *budget) {
    budget->references++;
    return budget;
}

void budget_unref(struct budget *budget);

/* Charges a job. It is PENDING while the job does not fit and another may yet make room. */
MUST_CHECK gpuc_status budget_begin_job(struct budget *budget, size_t bytes, struct task *waiter);
/* `bytes` is the job's charge, less what its tensors have taken over. */
void budget_end_job(struct budget *budget, size_t bytes);
void budget_refund(struct budget *budget, size_t bytes);
