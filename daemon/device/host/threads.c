/* OpenMP gives each calling thread a team of its own. Once two streams have one there are more
 * threads than cores, and it then puts idle ones to sleep without spinning. */
#include "daemon/device/host/threads.h"

#include "base/util.h"

#include <omp.h>
#include <stdatomic.h>

/* Several times what it takes to wake a thread. */
#define NANOSECONDS_PER_THREAD (50 * MICROSECOND)
/* Threads take their items in this many helpings, so that a delayed one leaves the rest to others.
 */
#define HELPINGS 16
/* OpenBLAS has buffers for only so many callers at once. */
#define THREAD_LIMIT 64

int threads_available(void) {
    return (int)min64(omp_get_max_threads(), THREAD_LIMIT);
}

int threads_worth_using(int64_t items, double nanoseconds) {
    int64_t most = min64(threads_available(), items);
    double paid_for = nanoseconds / (double)NANOSECONDS_PER_THREAD;
    return (int)(paid_for < (double)most ? max64(1, (int64_t)paid_for) : most);
}

void threads_share(int threads, int64_t items, thread_work *work, void *context) {
    if (threads == 1) {
        work(context, 0, 0, items);
        return;
    }
    int64_t helping = ceil_div(items, (int64_t)threads * HELPINGS);
    _Atomic int64_t next = 0;
    /* The whole team starts, since OpenMP would end the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(threads_available())
    {
        int thread = omp_get_thread_num();
        int64_t first;
        while (thread < threads && (first = atomic_fetch_add(&next, helping)) < items)
            work(context, thread, first, min64(first + helping, items));
    }
}
