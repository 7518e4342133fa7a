/* The daemon's own memory. Once it has been idle for a while, it returns the free pages of its heap
 * to the system, and measures what is in use. Both hold up every thread that allocates. */
#pragma once

#include "daemon/engine/loop.h"

struct server;

/* Zero is one that has never been tidied. */
struct heap {
    uint64_t activity; /* changes with any job or session */
    int64_t quiet_since;
    uint64_t tidied_activity, tidied_caches; /* as they were when it was last tidied */
    size_t in_use;                           /* bytes, then */
    bool is_tidying;
    struct task task;
};

/* Tidies it if it has changed, but not since the time `idle_since`. */
void heap_tick(struct server *server, int64_t idle_since);
/* The bytes in use, or -1 if the daemon has been at work since they were measured. */
int64_t heap_at_rest(const struct server *server);
