#include "client/lib/counter.h"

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
