#include "daemon/engine/workers.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task_queue queue;
    bool stopping;
    int count;
    pthread_t threads[];
};

DEFINE_AUTO(struct workers *, workers_free)

int workers_usable_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/* NULL when it is time to stop. */
static struct task *next_task(struct workers *workers) {
    pthread_mutex_lock(&workers->lock);
    while (TAILQ_EMPTY(&workers->queue) && !workers->stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    struct task *task = TAILQ_FIRST(&workers->queue);
    if (task)
        TAILQ_REMOVE(&workers->queue, task, link);
    pthread_mutex_unlock(&workers->lock);
    return task;
}

static void *serve(void *workers) {
    for (struct task *task; (task = next_task(workers));) {
        error_save(&task->outcome, task->work(task));
        loop_post(task);
    }
    return NULL;
}

gpuc_status workers_new(const char *name, int threads, struct workers **out) {
    AUTO(workers_free)
    struct workers *workers = calloc(1, sizeof *workers + (size_t)threads * sizeof(pthread_t));
    if (!workers)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    TAILQ_INIT(&workers->queue);
    for (; workers->count < threads; workers->count++) {
        errno = pthread_create(&workers->threads[workers->count], NULL, serve, workers);
        if (errno)
            return FAIL_ERRNO(GPUC_OVER_LIMIT, "cannot start a thread");
        pthread_setname_np(workers->threads[workers->count], name);
    }
    *out = TAKE(workers);
    return GPUC_OK;
}

void workers_free(struct workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers);
}

void workers_submit(struct workers *workers, struct task *task, gpuc_status (*work)(struct task *),
                    void (*resume)(struct task *)) {
    task->work = work;
    task->resume = resume;
    loop_expect(task);
    pthread_mutex_lock(&workers->lock);
    TAILQ_INSERT_TAIL(&workers->queue, task, link);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->changed);
}
