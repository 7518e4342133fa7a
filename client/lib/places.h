/* The room beside a session's rings in which small arguments and results lie. Call with the
 * client's mutex held. */
#pragma once

#include "proto/ring.h"

#include <sys/queue.h>

/* The values of one job, side by side. */
struct plot {
    uint32_t offset, size; /* bytes; a size of 0 is no plot */
    LIST_ENTRY(plot) link;
};

LIST_HEAD(places, plot); /* in use, by offset */

/* Takes the first gap, so that a loop gets the same plot each time and so sends the same Run.
 * Leaves `plot` empty if there is none. It must not move until it is freed. */
void plot_take(struct places *places, struct plot *plot, size_t size);
void plot_free(struct plot *plot);
/* `from` is left empty. */
void plot_move(struct plot *to, struct plot *from);
