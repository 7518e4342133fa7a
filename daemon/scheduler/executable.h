/* A program made ready for one device: its plan, and a loaded routine for each step. Planning and
 * compiling run on workers, the kernels of one plan in parallel. */
#pragma once

#include "daemon/compiler/plan.h"
#include "daemon/scheduler/disk_cache.h"
#include "daemon/scheduler/program.h"

/* One device's caches. */
struct builder {
    struct device *device;
    struct workers *planners, *compilers;
    struct disk_cache *disk;
    int streams;
    struct cache executables; /* by their program's digest */
    struct cache routines;    /* by their source, or their matrix product */
    uint64_t compiled, from_disk;
};

struct routine {
    struct cached cached;
    void *loaded; /* the device's; once it is ready */

    struct builder *builder;
    struct task task;
    const struct step *step; /* borrowed while it loads */
    bool was_on_disk;
};

/* A plan's steps as one command, for one stream and one set of operands of its matrix products. The
 * allocator tends to repeat itself, so a few serve most runs. */
struct recording {
    enum { RECORDING_UNUSED, RECORDING_WANTED, RECORDING_TRIED } state;
    uint64_t operands; /* a hash of their addresses */
    void *routine;     /* NULL if recording failed */
};

#define RECORDINGS_PER_STREAM 8

struct executable {
    struct cached cached;
    struct plan *plan;         /* once it is ready */
    struct routine **routines; /* for each step; NULL where the device needs none */
    /* Whether it has run. The first time, a library may stop to load or compile its own kernels. */
    bool warm;
    struct recording *recordings; /* by stream; NULL if replaying would gain nothing */

    struct builder *builder;
    struct task task;
    struct program *program; /* held while it is planned */
    struct digest *digests;  /* of each step */
    int awaited;             /* how many routines have settled */
};

/* The members up to `streams` are the caller's to set. */
void builder_init(struct builder *builder, size_t executables, size_t routines);
void builder_close(struct builder *builder);

/* A reference to the executable of a program that is ready. It may not be ready itself. */
MUST_CHECK gpuc_status executable_get(struct builder *builder, struct program *program,
                                      struct executable **executable);
