/* Memory that holds a value which also exists elsewhere, and so can be evicted: a tensor's copies
 * away from its home, and the elements of a name that is on disk. A process has one list of them,
 * in the order of their last use. For the engine thread only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* The memory that is wanted. */
struct shortage {
    const struct allocator *allocator;
    const struct quota *quota; /* NULL if anyone's will do */
    bool can_wait;             /* until the jobs that use it have ended */
};

/* Embedded in what it is about. Zero is one that is not listed. */
struct spare {
    /* About how many of the wanted bytes evicting it would free; 0 if it is in use. */
    size_t (*measure)(struct spare *spare, const struct shortage *shortage);
    /* It may withdraw any spare, this one too. */
    void (*evict)(struct spare *spare, const struct shortage *shortage);
    bool is_listed;
    TAILQ_ENTRY(spare) link;
};

/* Lists it as the last to be evicted. */
void spare_note_use(struct spare *spare);
void spare_withdraw(struct spare *spare);

/* Evicts `wanted` bytes or as many as there are, the least recently used first; but nothing, if
 * there are fewer than `needed`. Returns whether it has evicted any. */
bool spares_evict(const struct shortage *shortage, size_t needed, size_t wanted);

/* Remembered jobs keep tensors and plans that nothing is using. They are the server's, so it says
 * how to let go of them. */
void spares_set_release(void (*release)(void *context), void *context);
void spares_release_remembered(void);
