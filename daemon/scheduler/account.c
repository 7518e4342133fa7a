#include "daemon/scheduler/job.h"

void account_init(struct account *account, struct scheduler *scheduler) {
    *account = (struct account){.scheduler = scheduler};
    for (int device = 0; device < DEVICE_LIMIT; device++)
        for (int level = 0; level < PRIORITY_LEVELS; level++)
            TAILQ_INIT(&account->turns[device][level].jobs);
}

void account_cancel(struct account *account, uint64_t id) {
    struct job *job = TABLE_OWNER(table_find(&account->jobs, &id, sizeof id), struct job);
    if (job)
        job_stop(job, GPUC_CANCELLED);
}

void account_close(struct account *account) {
    account->closed = true;
    for (struct table_entry *entry = account->jobs.first; entry; entry = table_next(entry))
        job_stop(TABLE_OWNER(entry, struct job), GPUC_CANCELLED);
}

gpuc_status line_new(struct line **out) {
    struct line *line = malloc(sizeof *line);
    if (!line)
        return FAIL_NO_MEMORY();
    *line = (struct line){.references = 1, .last_stream = -1};
    TAILQ_INIT(&line->jobs);
    *out = line;
    return GPUC_OK;
}

void line_unref(struct line *line) {
    if (line && --line->references == 0)
        free(line);
}
