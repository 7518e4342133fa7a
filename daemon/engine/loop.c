#include "daemon/engine/loop.h"

#include "base/courtesy.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* After work the engine stays awake this long, since waking it costs a good part of a round trip.
 */
#define LINGER (100 * MICROSECOND)
#define SHY_LINGER (50 * MICROSECOND)
/* While busy, it looks at descriptors only this often. */
#define WATCH_INTERVAL (100 * MICROSECOND)
#define MOVE_INTERVAL MILLISECOND

static struct {
    int epoll;
    struct watch wake;
    TAILQ_HEAD(alarms, alarm) alarms; /* the earliest first */
    int under_way;
    int64_t worked_at, moved_at, watched_at;
    struct courtesy courtesy;

    pthread_mutex_t lock; /* over `posted` and `asleep` */
    struct task_queue posted;
    bool asleep;
    atomic_bool has_posts; /* to look without the lock */
} loop = {
    .epoll = -1,
    .wake.fd = -1,
    .alarms = TAILQ_HEAD_INITIALIZER(loop.alarms),
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .posted = TAILQ_HEAD_INITIALIZER(loop.posted),
};

static void clear_wake(struct watch *wake) {
    eventfd_read(wake->fd, &(eventfd_t){0});
}

gpuc_status loop_init(void) {
    loop.epoll = epoll_create1(EPOLL_CLOEXEC);
    loop.wake = (struct watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), clear_wake};
    if (loop.epoll < 0 || loop.wake.fd < 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot make the event loop");
    return loop_watch(&loop.wake, EPOLLIN);
}

void loop_done(void) {
    loop_unwatch(&loop.wake);
    close_at_scope_end(&loop.epoll);
}

void loop_post(struct task *task) {
    pthread_mutex_lock(&loop.lock);
    TAILQ_INSERT_TAIL(&loop.posted, task, link);
    atomic_store(&loop.has_posts, true);
    bool must_wake = loop.asleep;
    loop.asleep = false;
    pthread_mutex_unlock(&loop.lock);
    if (must_wake)
        eventfd_write(loop.wake.fd, 1);
}

void loop_expect(struct task *task) {
    task->from_worker = true;
    loop.under_way++;
}

bool loop_is_quiet(void) {
    return loop.under_way == 0 && !atomic_load(&loop.has_posts);
}

gpuc_status loop_watch(struct watch *watch, uint32_t events) {
    struct epoll_event event = {.events = events | EPOLLET, .data.ptr = watch};
    if (epoll_ctl(loop.epoll, EPOLL_CTL_ADD, watch->fd, &event) != 0)
        return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot watch a descriptor");
    return GPUC_OK;
}

void loop_unwatch(struct watch *watch) {
    if (watch->fd < 0)
        return;
    /* Closing is not enough: a compiler that a driver has just forked shares the descriptor. */
    epoll_ctl(loop.epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    close(take_fd(&watch->fd));
}

void loop_set_alarm(struct alarm *alarm, int64_t at, void (*ring)(struct alarm *alarm)) {
    *alarm = (struct alarm){at, ring, {0}};
    struct alarm *earlier = TAILQ_LAST(&loop.alarms, alarms);
    while (earlier && earlier->at > at)
        earlier = TAILQ_PREV(earlier, alarms, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&loop.alarms, earlier, alarm, link);
    else
        TAILQ_INSERT_HEAD(&loop.alarms, alarm, link);
}

void loop_clear_alarm(struct alarm *alarm) {
    if (TAKE(alarm->ring))
        TAILQ_REMOVE(&loop.alarms, alarm, link);
}

static void ring_alarms(int64_t now) {
    for (struct alarm *alarm; (alarm = TAILQ_FIRST(&loop.alarms)) && alarm->at <= now;) {
        TAILQ_REMOVE(&loop.alarms, alarm, link);
        TAKE(alarm->ring)(alarm);
    }
}

static int milliseconds_to_alarm(int64_t now) {
    const struct alarm *first = TAILQ_FIRST(&loop.alarms);
    return first ? (int)min64(ceil_div(max64(first->at - now, 0), MILLISECOND), INT32_MAX) : -1;
}

static void run_posted(void) {
    struct task_queue batch = TAILQ_HEAD_INITIALIZER(batch);
    pthread_mutex_lock(&loop.lock);
    TAILQ_CONCAT(&batch, &loop.posted, link);
    atomic_store(&loop.has_posts, false);
    pthread_mutex_unlock(&loop.lock);

    for (struct task *task; (task = TAILQ_FIRST(&batch));) {
        TAILQ_REMOVE(&batch, task, link);
        loop.under_way -= task->from_worker;
        task->from_worker = false;
        task->resume(task);
    }
}

/* Returns the state that it set: the engine cannot sleep while a task is posted. */
static bool set_asleep(bool asleep) {
    pthread_mutex_lock(&loop.lock);
    asleep = loop.asleep = asleep && TAILQ_EMPTY(&loop.posted);
    pthread_mutex_unlock(&loop.lock);
    return asleep;
}

static void run_watches(bool may_sleep) {
    struct epoll_event events[64];
    int count = epoll_wait(loop.epoll, events, COUNT_OF(events),
                           set_asleep(may_sleep) ? milliseconds_to_alarm(now_ns()) : 0);
    set_asleep(false);
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        watch->ready(watch);
    }
}

void loop_allow_sleep(void) {
    loop.worked_at = 0;
}

bool loop_change_core(void) {
    cpu_set_t allowed, others;
    int64_t now = now_ns();
    if (now - loop.moved_at < MOVE_INTERVAL || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    loop.moved_at = now;
    others = allowed;
    CPU_CLR((size_t)sched_getcpu(), &others);
    return sched_setaffinity(0, sizeof others, &others) == 0 &&
           sched_setaffinity(0, sizeof allowed, &allowed) == 0;
}

bool loop_spin(int64_t now, int64_t idle_since) {
    if (courtesy_is_shy(&loop.courtesy, now))
        return now - idle_since < SHY_LINGER;
    courtesy_yield(&loop.courtesy, now);
    return true;
}

void loop_turn(bool may_sleep) {
    int64_t now = now_ns();
    if (atomic_load(&loop.has_posts)) {
        loop.worked_at = now;
        run_posted();
        may_sleep = false; /* The caller has yet to see what they did, such as ending a job. */
    } else if (may_sleep) {
        may_sleep = !loop_spin(now, loop.worked_at) || now - loop.worked_at > LINGER;
    } else {
        loop.worked_at = now;
    }

    if (may_sleep || now - loop.watched_at > WATCH_INTERVAL) {
        run_watches(may_sleep);
        loop.watched_at = now;
        ring_alarms(now_ns());
    }
}
