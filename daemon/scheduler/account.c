#include "daemon/scheduler/scheduler.h"

void user_init(struct user *user, struct scheduler *scheduler, uid_t id) {
    *user = (struct user){.id = id};
    for (int device = 0; device < scheduler->executor_count; device++)
        user->usages[device].parent = &scheduler->executors[device].queue.everyone;
}

void account_init(struct account *account, struct scheduler *scheduler) {
    *account = (struct account){.scheduler = scheduler};
    for (int device = 0; device < scheduler->executor_count; device++) {
        struct usage *usage = &account->devices[device].usage;
        usage->parent = &scheduler->daemon.usages[device];
        for (int level = 0; level < PRIORITY_LEVELS; level++) {
            struct turn *turn = &account->devices[device].turns[level];
            *turn = (struct turn){.usage = usage, .level = level};
            TAILQ_INIT(&turn->jobs);
        }
    }
}

gpuc_status account_assign(struct account *account, uid_t id) {
    struct scheduler *scheduler = account->scheduler;
    struct user *user = SLIST_FIRST(&scheduler->users);
    while (user && user->id != id)
        user = SLIST_NEXT(user, link);
    if (!user) {
        if (!(user = malloc(sizeof *user)))
            return FAIL_NO_MEMORY();
        user_init(user, scheduler, id);
        SLIST_INSERT_HEAD(&scheduler->users, user, link);
    }
    for (int device = 0; device < scheduler->executor_count; device++)
        account->devices[device].usage.parent = &user->usages[device];
    return GPUC_OK;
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
