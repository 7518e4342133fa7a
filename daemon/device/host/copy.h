/* Moving elements between strided memory and consecutive lanes. */
#pragma once

#include "daemon/device/step.h"

/* Where consecutive lanes lie in memory: a loop nest, innermost axis first, of one axis or more. */
struct pattern {
    int rank;
    struct pattern_axis {
        int64_t extent;
        int64_t stride; /* elements */
    } axes[DOMAIN_MAX_RANK];
};

/* Adds an outermost axis, merged with the one before where that visits the same places. */
static inline void pattern_extend(struct pattern *pattern, int64_t extent, int64_t stride) {
    struct pattern_axis *last = &pattern->axes[pattern->rank - 1];
    if (extent == 1)
        return;
    if (last->extent == 1)
        *last = (struct pattern_axis){extent, stride};
    else if (stride == last->extent * last->stride)
        last->extent *= extent;
    else
        pattern->axes[pattern->rank++] = (struct pattern_axis){extent, stride};
}

static inline void pattern_init(struct pattern *pattern, int64_t extent, int64_t stride) {
    pattern->rank = 1;
    pattern->axes[0] = (struct pattern_axis){extent, stride};
}

static inline int64_t pattern_volume(const struct pattern *pattern) {
    int64_t lanes = 1;
    for (int axis = 0; axis < pattern->rank; axis++)
        lanes *= pattern->axes[axis].extent;
    return lanes;
}

/* `size` is an element's, in bytes. Nothing need be aligned. */
void copy_gather(void *lanes, const void *memory, const struct pattern *pattern, size_t size);

enum scatter_manner {
    SCATTER_EACH,
    SCATTER_FIRST,    /* the first lane stands for all */
    SCATTER_UNCACHED, /* long lines go straight to memory, without being read first */
};

void copy_scatter(void *memory, const void *lanes, enum scatter_manner manner,
                  const struct pattern *pattern, size_t size);
/* Comes between a thread's uncached copies and telling another thread of them. */
void copy_settle(void);

/* Bytes: the most that a panel has across its lines. */
#define PANEL_DEPTH 256

/* Transposes `lines` that are in the cache. Each of the `rows` gets an element of each line. */
void copy_panel(void *memory, struct pattern_axis rows, const void *panel,
                struct pattern_axis lines, bool skips_cache, size_t size);

void copy_repeat(void *lanes, const void *element, int64_t count, size_t size);
/* Gives each lane its own position in the pattern, counted from `first`. */
void copy_positions(int64_t *lanes, int64_t first, const struct pattern *pattern);
