/* The interpreter: one thread's run of a program, tile by tile. */
#pragma once

#include "daemon/device/host/program.h"

/* Some consecutive tiles of one band, for one job. It may have none. */
struct task {
    uint64_t *whole_row; /* the job's, in the argument table */
    const uint64_t *row; /* the step's part of that */
    int64_t band, first_tile, tile_count;
    int64_t part; /* which of the kernel's partial results it yields */
};

struct worker;

/* Bytes; a multiple of CACHE_LINE. */
size_t worker_size(const struct program *program);
/* Makes a worker in `memory`, which has that size and alignment. It needs no clean-up. */
struct worker *worker_init(void *memory, const struct program *program);
void worker_run(struct worker *worker, const struct task *task);
