#include "daemon/memory/budget.h"

gpuc_status budget_new(size_t capacity, struct budget **out) {
    struct budget *budget = malloc(sizeof *budget);
    if (!budget)
        return FAIL_NO_MEMORY();
    *budget = (struct budget){.references = 1, .capacity = capacity};
    promise_init(&budget->refund);
    *out = budget;
    return GPUC_OK;
}

void budget_unref(struct budget *budget) {
    if (budget && --budget->references == 0)
        free(budget);
}

gpuc_status budget_begin_job(struct budget *budget, size_t bytes, struct task *waiter) {
    if (bytes <= budget->capacity - budget->spent) {
        budget->spent += bytes;
        budget->jobs++;
        return GPUC_OK;
    }
    if (budget->jobs > 0 && bytes <= budget->capacity)
        return promise_await(&budget->refund, waiter);
    return FAIL(GPUC_OUT_OF_MEMORY, "the pool is full: %zu bytes wanted, %zu of %zu in use", bytes,
                budget->spent, budget->capacity);
}

void budget_end_job(struct budget *budget, size_t bytes) {
    budget->jobs--;
    budget_refund(budget, bytes);
}

void budget_refund(struct budget *budget, size_t bytes) {
    budget->spent -= bytes;
    promise_renew(&budget->refund);
}
