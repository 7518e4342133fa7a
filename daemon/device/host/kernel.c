#include "daemon/device/host/kernel.h"

#include "daemon/device/host/simd.h"
#include "daemon/device/host/threads.h"
#include "daemon/device/host/worker.h"

/* Of a map, whose single band is cut up for threads to share. */
#define TILES_PER_TASK 8
/* A guess between an addition and a math function. */
#define NANOSECONDS_PER_OPERATION 0.08

/* Every so many tiles, which are of one band, make so many tasks. */
struct cutting {
    int64_t tiles, parts;
};

struct run {
    const struct launch *launch;
    struct program program;
    struct cutting cutting;
    struct worker **workers;
};

/* Parts are cut between tiles rather than every `span` points. What they yield together is the
 * same, as a part with no tile yields the reduction's starting value. */
static struct task task_at(const struct run *run, int64_t index) {
    const struct launch *launch = run->launch;
    const struct tiling *tiling = &run->program.tiling;
    uint64_t *table = (uint64_t *)region_address(launch->table);
    struct cutting cutting = run->cutting;
    int64_t part = index % cutting.parts, first = index / cutting.parts * cutting.tiles;
    int64_t share = cutting.tiles / cutting.parts, larger = cutting.tiles % cutting.parts;
    return (struct task){
        .whole_row = table,
        .row = table + launch->step->first_word,
        .band = first / tiling->band_tiles,
        .first_tile = first % tiling->band_tiles + part * share + min64(part, larger),
        .tile_count = share + (part < larger),
        .part = tiling->kernel->splits > 1 ? part : 0,
    };
}

static void run_tasks(void *context, int thread, int64_t first, int64_t end) {
    const struct run *run = context;
    for (int64_t index = first; index < end; index++) {
        struct task task = task_at(run, run->launch->first_part + index);
        worker_run(run->workers[thread], &task);
    }
    copy_settle();
}

/* A panel's tiles are neighbours along the last axis. */
static struct cutting choose_cutting(const struct tiling *tiling) {
    const struct kernel *kernel = tiling->kernel;
    int64_t tiles = tiling->panel_lines ? tiling->counts[kernel->rank - 1] : tiling->band_tiles;
    return (struct cutting){tiles, kernel->schedule == SCHEDULE_MAP
                                       ? ceil_div(tiles, tiling->panel_lines ?: TILES_PER_TASK)
                                       : kernel->splits};
}

static int64_t count_tasks(const struct tiling *tiling) {
    struct cutting cutting = choose_cutting(tiling);
    return tiling->bands * (tiling->band_tiles / cutting.tiles) * cutting.parts;
}

int64_t host_count_tasks(const struct kernel *kernel) {
    struct tiling tiling;
    tiling_init(&tiling, kernel);
    return count_tasks(&tiling);
}

static gpuc_status run_in_arena(const struct launch *launch, struct arena *arena) {
    const struct kernel *kernel = &launch->step->kernel;
    struct run run = {.launch = launch};
    TRY(program_init(&run.program, kernel, arena));
    const struct tiling *tiling = &run.program.tiling;
    run.cutting = choose_cutting(tiling);

    int64_t tasks = launch->part_count;
    double share = (double)tasks / (double)count_tasks(tiling);
    double points = share * (double)kernel->rows * (double)kernel->length;
    double nanoseconds = points * kernel->instruction_count * NANOSECONDS_PER_OPERATION;
    int threads = kernel_has(kernel, INSTR_SCATTER) ? 1 : threads_worth_using(tasks, nanoseconds);
    run.workers = ARENA_NEW(arena, struct worker *, (size_t)threads);

    /* Not from the arena, which would spend longer zeroing it than a small kernel runs. */
    size_t size = worker_size(&run.program);
    AUTO(free) char *memory = malloc((size_t)threads * size + CACHE_LINE);
    if (!memory)
        return FAIL_NO_MEMORY();
    char *aligned = (char *)round_up((uintptr_t)memory, CACHE_LINE);
    for (int i = 0; i < threads; i++)
        run.workers[i] = worker_init(aligned + (size_t)i * size, &run.program);
    threads_share(threads, tasks, run_tasks, &run);
    return GPUC_OK;
}

/* The arena belongs to the caller, since a jump leaves this function's own variables undefined. */
static gpuc_status run_or_fail(const struct launch *launch, struct arena *arena, jmp_buf *failure) {
    if (setjmp(*failure))
        return FAIL_NO_MEMORY();
    return run_in_arena(launch, arena);
}

gpuc_status host_run_kernel(const struct launch *launch) {
    jmp_buf failure;
    struct arena arena = {.on_failure = &failure};
    gpuc_status status = run_or_fail(launch, &arena, &failure);
    arena_done(&arena);
    return status;
}
