#include "client/lib/places.h"

void plot_take(struct places *places, struct plot *plot, size_t size) {
    struct plot *before = NULL, *after;
    size_t offset = 0;
    LIST_FOREACH(after, places, link) {
        if (after->offset - offset >= size)
            break;
        offset = after->offset + after->size;
        before = after;
    }
    if (size == 0 || size > RING_PLACES_BYTES - offset)
        return;
    *plot = (struct plot){.offset = (uint32_t)offset, .size = (uint32_t)size};
    if (before)
        LIST_INSERT_AFTER(before, plot, link);
    else
        LIST_INSERT_HEAD(places, plot, link);
}

void plot_free(struct plot *plot) {
    if (plot->size > 0)
        LIST_REMOVE(plot, link);
    plot->size = 0;
}

void plot_move(struct plot *to, struct plot *from) {
    *to = (struct plot){.offset = from->offset, .size = from->size};
    if (from->size > 0)
        LIST_INSERT_AFTER(from, to, link);
    plot_free(from);
}
