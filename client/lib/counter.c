#include "client/lib/counter.h"

#include <pthread.h>

static uint64_t process_offset;
static bool forks_are_watched;

static void move_offset(void) {
    arc4random_buf(&process_offset, sizeof process_offset);
}

static void watch_forks(void) {
    forks_are_watched = pthread_atfork(NULL, NULL, move_offset) == 0;
}

bool counter_watch_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return forks_are_watched;
}

uint64_t counter_offset(const struct counter *counter) {
    return counter->parts_at_fork ? process_offset : 0;
}

struct counter *counter_new(uint64_t first) {
    struct counter *counter = malloc(sizeof *counter);
    if (counter)
        *counter = (struct counter){.references = 1, .next = first};
    return counter;
}

struct counter *counter_ref(struct counter *counter) {
    counter->references++;
    return counter;
}

void counter_unref(struct counter *counter) {
    if (counter && --counter->references == 0)
        free(counter);
}
