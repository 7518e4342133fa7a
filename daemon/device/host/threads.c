/* One set of helpers serves every stream. A caller offers them seats at its work and starts on it
 * at once. It then waits only for those that came, so a helper that gets no core costs it nothing.
 * OpenMP would wait for the whole team, which on a busy machine takes milliseconds. */
#include "daemon/device/host/threads.h"

#include "base/courtesy.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Several times what it takes to wake a thread. */
#define NANOSECONDS_PER_THREAD (50 * MICROSECOND)
/* How long a thread looks out for what it needs before it sleeps. */
#define PATIENCE (30 * MICROSECOND)
/* Threads take their items in this many helpings, so that a delayed one leaves the rest to others.
 */
#define HELPINGS 16
/* OpenBLAS has buffers for only so many callers at once. */
#define THREAD_LIMIT 64

struct offer {
    thread_work *work;
    void *context;
    int64_t items, helping;
    _Atomic int64_t next;
    int seats;           /* free ones; it is in the pool's list while there are any */
    _Atomic int helpers; /* now at work */
    TAILQ_ENTRY(offer) link;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t offered, left;
    TAILQ_HEAD(, offer) offers;
    _Atomic bool has_offers; /* for those without the lock */
} pool = {.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
          .offered = PTHREAD_COND_INITIALIZER,
          .left = PTHREAD_COND_INITIALIZER,
          .offers = TAILQ_HEAD_INITIALIZER(pool.offers)};

static int thread_count;

static void count_threads(void) {
    cpu_set_t cores;
    const char *setting = getenv("OMP_NUM_THREADS");
    int64_t count = setting ? strtol(setting, NULL, 10) : 0;
    if (count < 1)
        count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : THREAD_LIMIT;
    thread_count = (int)min64(count, THREAD_LIMIT);
}

int threads_available(void) {
    static pthread_once_t counted = PTHREAD_ONCE_INIT;
    pthread_once(&counted, count_threads);
    return thread_count;
}

int threads_worth_using(int64_t items, double nanoseconds) {
    int64_t most = min64(threads_available(), items);
    double paid_for = nanoseconds / (double)NANOSECONDS_PER_THREAD;
    return (int)(paid_for < (double)most ? max64(1, (int64_t)paid_for) : most);
}

static void take_helpings(struct offer *offer, int thread) {
    for (int64_t first; (first = atomic_fetch_add(&offer->next, offer->helping)) < offer->items;)
        offer->work(offer->context, thread, first, min64(first + offer->helping, offer->items));
}

/* With the lock. */
static void withdraw(struct offer *offer) {
    TAILQ_REMOVE(&pool.offers, offer, link);
    pool.has_offers = !TAILQ_EMPTY(&pool.offers);
}

/* Waking takes the waker's time too, so each thread wakes only two more. */
static void wake_helpers(int seats) {
    for (int i = 0; i < min64(seats, 2); i++)
        pthread_cond_signal(&pool.offered);
}

static struct offer *take_seat(struct courtesy *courtesy, int *seat) {
    int64_t now = now_ns(), end = now + PATIENCE;
    while (!pool.has_offers && now < end && !courtesy_is_shy(courtesy, now))
        now = courtesy_yield(courtesy, now);
    pthread_mutex_lock(&pool.lock);
    while (!pool.has_offers)
        pthread_cond_wait(&pool.offered, &pool.lock);
    struct offer *offer = TAILQ_FIRST(&pool.offers);
    offer->helpers++;
    *seat = offer->seats--;
    if (offer->seats == 0)
        withdraw(offer);
    pthread_mutex_unlock(&pool.lock);
    return offer;
}

static void *help(UNUSED void *nothing) {
    for (struct courtesy courtesy = {0};;) {
        int seat;
        struct offer *offer = take_seat(&courtesy, &seat);
        wake_helpers(seat - 1);
        take_helpings(offer, seat);
        if (--offer->helpers > 0) /* at 0, the offer may be gone */
            continue;
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.left);
        pthread_mutex_unlock(&pool.lock);
    }
    return NULL;
}

/* They last as long as the process. Callers do the share of any that cannot be started. */
static void start_helpers(void) {
    pthread_t helper;
    for (int i = 1; i < threads_available() && pthread_create(&helper, NULL, help, NULL) == 0; i++)
        pthread_setname_np(helper, "helper");
}

static void open_offer(struct offer *offer) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_helpers);
    int seats = offer->seats;
    pthread_mutex_lock(&pool.lock);
    TAILQ_INSERT_TAIL(&pool.offers, offer, link);
    pool.has_offers = true;
    pthread_mutex_unlock(&pool.lock);
    wake_helpers(seats);
}

/* The caller does not yield, since another process could then keep its core for a whole turn. */
static void close_offer(struct offer *offer) {
    for (int64_t end = now_ns() + PATIENCE; offer->helpers > 0 && now_ns() < end;)
        continue;
    pthread_mutex_lock(&pool.lock);
    if (offer->seats > 0)
        withdraw(offer);
    while (offer->helpers > 0)
        pthread_cond_wait(&pool.left, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

void threads_share(int threads, int64_t items, thread_work *work, void *context) {
    if (threads == 1) {
        work(context, 0, 0, items);
        return;
    }
    struct offer offer = {.work = work,
                          .context = context,
                          .items = items,
                          .helping = ceil_div(items, (int64_t)threads * HELPINGS),
                          .seats = threads - 1};
    open_offer(&offer);
    take_helpings(&offer, 0);
    close_offer(&offer);
}
