/* The engine thread's event loop. The engine owns every session, handle, allocator and queue, so
 * none of them has a lock. It never blocks on work: whatever may take long is a task for workers.h.
 *
 * A process has one loop. Only loop_post may be called from other threads.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/queue.h>

/* Embedded in the object that it is about. It is in at most one queue at a time. */
struct task {
    gpuc_status (*work)(struct task *task); /* on a worker; only for workers_submit */
    void (*resume)(struct task *task);      /* on the engine */
    struct error outcome;                   /* of `work` */
    bool from_worker;
    struct task_queue *parked_in; /* the waiters of a promise */
    TAILQ_ENTRY(task) link;
};

TAILQ_HEAD(task_queue, task);

/* Zero is an alarm that is not set. */
struct alarm {
    int64_t at; /* as now_ns() */
    void (*ring)(struct alarm *alarm);
    TAILQ_ENTRY(alarm) link;
};

struct watch {
    int fd;
    void (*ready)(struct watch *watch);
};

MUST_CHECK gpuc_status loop_init(void);
void loop_done(void);

/* Has the engine call `resume`, after the tasks posted before. */
void loop_post(struct task *task);
/* Counts a task as under way until a worker has posted it back. */
void loop_expect(struct task *task);
/* Whether no task is posted or under way. */
bool loop_is_quiet(void);

/* Calls `ready` when the descriptor's state changes (`events` are epoll's, edge-triggered). A
 * callback may remove its own watch, but no other. */
MUST_CHECK gpuc_status loop_watch(struct watch *watch, uint32_t events);
/* Removes the watch and closes its descriptor, if it has one. */
void loop_unwatch(struct watch *watch);

/* Calls `ring` once, at the time `at` or within about a millisecond of it. */
void loop_set_alarm(struct alarm *alarm, int64_t at, void (*ring)(struct alarm *alarm));
void loop_clear_alarm(struct alarm *alarm);

/* For a task whose successor is not urgent: the engine does not stay awake on its account. */
void loop_allow_sleep(void);
/* Has the system move the engine to another core, unless there is none or it moved a moment ago. */
bool loop_change_core(void);
/* One idle moment, in which other threads may have the core. Returns false if they have lately kept
 * it so long that the engine had better sleep. */
bool loop_spin(int64_t now, int64_t idle_since);
/* Runs what is ready. If nothing is, and `may_sleep`, waits for something. */
void loop_turn(bool may_sleep);
