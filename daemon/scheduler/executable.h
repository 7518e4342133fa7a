/* A program made ready for one device: its plan, and a loaded routine for each step. Planning and
 * compiling run on workers, the kernels of one plan in parallel. */
#pragma once

#include "daemon/compiler/plan.h"
#include "daemon/scheduler/disk_cache.h"
#include "daemon/scheduler/program.h"
#include "daemon/scheduler/recording.h"
#include "daemon/scheduler/timing.h"

/* One device's caches. */
struct builder {
    struct device *device;
    struct workers *planners, *compilers;
    struct disk_cache *disk;
    struct cache executables; /* by their program's digest */
    struct cache routines;    /* by their source, or their matrix product */
    uint64_t compiled, from_disk;
};

struct routine {
    struct cached cached;
    void *loaded; /* the device's; once it is ready */

    struct builder *builder;
    struct task task;
    /* Both borrowed while it loads. */
    const struct step *step;
    struct executable *requester;
    size_t image_bytes;
    bool was_on_disk;
    bool is_counted; /* only within count_routines */
};

struct executable {
    struct cached cached;
    struct promise planned; /* `plan` and `timing` are set, though kernels may still be compiling */
    struct plan *plan;
    struct routine **routines; /* for each step; NULL where the device needs none */
    /* Whether it has run. The first time, a library may stop to load or compile its own kernels. */
    bool warm;
    struct timing timing;
    int64_t measured_at; /* when it last had the device to itself */
    struct table recordings;

    /* What the plan means for a batch. */
    int64_t *parts;     /* for each step, how many it can be cut into */
    int *common_inputs; /* those that all its jobs must share */
    int common_count;
    /* For each buffer: whether one kernel reads or writes it once, in order, and so loses nothing
     * if it is in the host's memory. */
    bool *is_streamed;

    TAILQ_HEAD(, job) waiting; /* queued, and not started */
    int waiting_count;
    int running; /* batches */
    /* How many jobs will wait once the last batch's clients are back, and until when to think so.
     */
    int expected;
    int64_t expected_by;

    struct builder *builder;
    struct task task;
    struct program *program; /* held while it is planned */
    struct digest *digests;  /* of each step */
    int requested, awaited;  /* steps whose routines have been asked for, and have settled */
    int may_request;         /* further new routines, before one has loaded */
};

/* The members up to `disk` are the caller's to set. */
void builder_init(struct builder *builder, size_t executables, size_t routines);
void builder_close(struct builder *builder);
/* A kernel outside the cache, for the caller to unload. It waits for the compiler. */
MUST_CHECK gpuc_status builder_load_now(struct builder *builder, const struct step *step,
                                        void **loaded);

static inline size_t plan_row_bytes(const struct plan *plan) {
    return round_up((size_t)plan->row_words, 2) * sizeof *plan->row; /* so each is aligned to 16 */
}

/* A kernel runs once for all the jobs of a batch, and any other step once for each. */
static inline int step_launch_count(const struct step *step, int jobs) {
    return step->kind == STEP_KERNEL ? 1 : jobs;
}

/* The most that an express batch has: its steps', the shuttle both ways, and the signal. */
static inline size_t plan_express_launches(const struct plan *plan, int jobs) {
    size_t launches = 3;
    for (int i = 0; i < plan->step_count; i++)
        launches += (size_t)step_launch_count(&plan->steps[i], jobs);
    return launches;
}

/* A reference to the executable of a program that is ready. It may not be ready itself. */
MUST_CHECK gpuc_status executable_get(struct builder *builder, struct program *program,
                                      struct executable **executable);
