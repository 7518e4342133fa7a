/* What each user has, and may have. For the engine thread only. */
#pragma once

#include "daemon/config.h"
#include "daemon/memory/segment.h"
#include "daemon/scheduler/queue.h"

struct scheduler;

/* A user at one device. */
struct standing {
    struct usage usage;
    int started;  /* jobs that have begun and not ended */
    bool is_full; /* the next job waits for those to give memory back */
};

/* Lasts as long as the scheduler, so that leaving and coming back clears no debt. */
struct user {
    uid_t id;
    int64_t jobs, sessions; /* that have not ended */
    struct limits limits;
    struct standing devices[DEVICE_LIMIT];
    struct quota device_memory[DEVICE_LIMIT];
    struct quota program_memory;
    struct segment_owner segments;
    LIST_HEAD(, job) carriers; /* the unfinished jobs that hold any of those, the latest first */
    int64_t quiet_until; /* the log has been told of a refusal, and wants no more until then */
    SLIST_ENTRY(user) link;
};

/* NULL if the user has not been seen. */
struct user *user_find(const struct scheduler *scheduler, uid_t id);
MUST_CHECK gpuc_status user_get(struct scheduler *scheduler, uid_t id, struct user **user);
/* From the scheduler's settings. What the user holds beyond a new limit stays. */
void user_take_limits(struct user *user, const struct scheduler *scheduler);
