#include "daemon/scheduler/scheduler.h"

struct user *user_find(const struct scheduler *scheduler, uid_t id) {
    struct user *user = SLIST_FIRST(&scheduler->users);
    while (user && user->id != id)
        user = SLIST_NEXT(user, link);
    return user;
}

gpuc_status user_get(struct scheduler *scheduler, uid_t id, struct user **out) {
    if ((*out = user_find(scheduler, id)))
        return GPUC_OK;
    struct user *user = malloc(sizeof *user);
    if (!user)
        return FAIL_NO_MEMORY();
    *user = (struct user){.id = id, .program_memory.user = id, .segments.quota.user = id};
    for (int device = 0; device < scheduler->executor_count; device++) {
        user->devices[device].usage.parent = &scheduler->executors[device].queue.everyone;
        user->device_memory[device].user = id;
    }
    user_take_limits(user, scheduler);
    SLIST_INSERT_HEAD(&scheduler->users, user, link);
    *out = user;
    return GPUC_OK;
}

void user_take_limits(struct user *user, const struct scheduler *scheduler) {
    struct limits limits = user->limits = config_limits(scheduler->config, user->id);
    user->program_memory.limit = (size_t)amount_of_ram(limits.program_memory);
    user->segments.quota.limit = (size_t)amount_of_ram(limits.shared_memory);
    for (int device = 0; device < scheduler->executor_count; device++) {
        int64_t memory = (int64_t)scheduler->executors[device].allocator.statistics.limit;
        user->device_memory[device].limit = (size_t)amount_of(limits.device_memory, memory);
        user->devices[device].usage.weight = (int)limits.weight;
        usage_set_rank(&user->devices[device].usage, (int)limits.priority);
    }
}
