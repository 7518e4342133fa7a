#include "daemon/scheduler/executable.h"

#include "daemon/compiler/source.h"

#include <string.h>

/* Each is a transaction of its own on the bus. */
#define MOST_SCATTERED_WRITES 256
/* Different ones, of one plan. Each takes a compiler's time, and a driver's memory. */
#define MOST_KERNELS 4096
/* A plan has only so many routines with the compilers at once, so that other plans get turns. */
#define LOADING_PER_CORE 2

/* ---- Routines ---- */

static gpuc_status load_binary(struct routine *routine, struct binary *binary) {
    struct device *device = routine->builder->device;
    gpuc_status status = device->ops->load(device, routine->step, binary, &routine->loaded);
    routine->image_bytes = binary->size;
    free(binary->bytes);
    return status;
}

static bool needs_compiling(const struct step *step) {
    return step->kind == STEP_KERNEL && !step->kernel.is_prebuilt;
}

static gpuc_status load(struct task *task) {
    struct routine *routine = CONTAINER_OF(task, struct routine, task);
    struct device *device = routine->builder->device;
    if (!needs_compiling(routine->step))
        return device->ops->load(device, routine->step, NULL, &routine->loaded);

    AUTO(free) char *source = NULL;
    TRY(source_expand(routine->step->kernel.source, &source));
    struct digest toolchain = digest_of(device->toolchain, strlen(device->toolchain), NULL);
    struct digest key = digest_of(source, strlen(source), &toolchain);
    struct binary binary;
    routine->was_on_disk = disk_cache_read(routine->builder->disk, &key, &binary) &&
                           load_binary(routine, &binary) == GPUC_OK;
    if (routine->was_on_disk)
        return GPUC_OK;
    TRY(device->ops->compile(device, source, &binary));
    disk_cache_write(routine->builder->disk, &key, &binary);
    return load_binary(routine, &binary);
}

gpuc_status builder_load_now(struct builder *builder, const struct step *step, void **loaded) {
    struct routine routine = {.builder = builder, .step = step};
    TRY(load(&routine.task));
    *loaded = routine.loaded;
    return GPUC_OK;
}

static void loaded(struct task *task) {
    struct routine *routine = CONTAINER_OF(task, struct routine, task);
    routine->requester->may_request++;
    if (task->outcome.status == GPUC_OK && needs_compiling(routine->step))
        ++*(routine->was_on_disk ? &routine->builder->from_disk : &routine->builder->compiled);
    cached_resize(&routine->cached, sizeof *routine + routine->image_bytes);
    cached_settle(&routine->cached, error_raise(&task->outcome));
}

static gpuc_status unload(struct task *task) {
    struct routine *routine = CONTAINER_OF(task, struct routine, task);
    struct device *device = routine->builder->device;
    if (routine->loaded)
        device->ops->unload(device, routine->loaded);
    return GPUC_OK;
}

static void unloaded(struct task *task) {
    free(CONTAINER_OF(task, struct routine, task));
}

static void destroy_routine(struct cached *item) {
    struct routine *routine = (struct routine *)item;
    workers_submit(routine->builder->compilers, &routine->task, unload, unloaded);
}

static gpuc_status request_routine(struct executable *executable, int step) {
    struct builder *builder = executable->builder;
    void *item;
    bool is_new;
    TRY(cache_get(&builder->routines, &executable->digests[step], sizeof(struct routine), &item,
                  &is_new));
    struct routine *routine = executable->routines[step] = item;
    if (is_new) {
        routine->builder = builder;
        routine->step = &executable->plan->steps[step];
        routine->requester = executable;
        executable->may_request--;
        workers_submit(builder->compilers, &routine->task, load, loaded);
    }
    return GPUC_OK;
}

/* ---- Executables ---- */

static bool needs_routine(const struct device *device, const struct step *step) {
    return step->kind == STEP_KERNEL ? step->kernel.source != NULL : device->ops->load != NULL;
}

static bool streams_through(const struct kernel *kernel, const struct instruction *instruction,
                            const struct buffer *buffer) {
    const struct access *access = instruction->access;
    /* The client can still write to it, and an index must not change once it has been checked. */
    for (int i = 0; i < kernel->instruction_count && instruction->kind == INSTR_LOAD; i++)
        if (kernel->instructions[i].kind == INSTR_GATHER ||
            kernel->instructions[i].kind == INSTR_SCATTER)
            return false;
    if (instruction->kind == INSTR_STORE && !instruction->inner)
        return kernel->rows <= MOST_SCATTERED_WRITES;
    return (instruction->kind == INSTR_LOAD || instruction->kind == INSTR_STORE) &&
           instruction->inner && kernel->rank > 0 && access->strides[kernel->rank - 1] == 1 &&
           kernel->rows * kernel->length <= (int64_t)(buffer->bytes / dtypes[buffer->dtype].size);
}

static gpuc_status find_streamed(struct executable *executable) {
    const struct plan *plan = executable->plan;
    AUTO(free) int *uses = calloc((size_t)plan->buffer_count + 1, sizeof *uses);
    if (!uses)
        return FAIL_NO_MEMORY();
    for (int s = 0; s < plan->step_count; s++) {
        const struct step *step = &plan->steps[s];
        for (int i = 0; i < step->buffer_count; i++)
            uses[step->buffers[i]]++;
        for (int i = 0; step->kind == STEP_KERNEL && i < step->kernel.instruction_count; i++) {
            const struct instruction *instruction = &step->kernel.instructions[i];
            if (instruction->kind == INSTR_LOAD || instruction->kind == INSTR_STORE)
                executable->is_streamed[instruction->buffer] = streams_through(
                    &step->kernel, instruction, &plan->buffers[instruction->buffer]);
        }
    }
    /* Giving an input back, or one value as two outputs, is a further use. */
    for (size_t i = 0; i < executable->program->graph->wire->n_outputs; i++)
        uses[plan->outputs[i]]++;
    for (int i = 0; i < plan->buffer_count; i++)
        executable->is_streamed[i] &= uses[i] == 1 + (plan->buffers[i].role == BUFFER_OUTPUT);
    return GPUC_OK;
}

static gpuc_status study_plan(struct executable *executable) {
    const struct device *device = executable->builder->device;
    struct plan *plan = executable->plan;
    executable->parts = ARENA_NEW(&plan->arena, int64_t, plan->step_count);
    executable->common_inputs = ARENA_NEW(&plan->arena, int, plan->buffer_count);
    executable->is_streamed = ARENA_NEW(&plan->arena, bool, plan->buffer_count);
    if (!executable->parts || !executable->common_inputs || !executable->is_streamed)
        return FAIL_NO_MEMORY();
    for (int i = 0; i < plan->step_count; i++)
        executable->parts[i] = device_count_parts(device, &plan->steps[i]);
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].is_common)
            executable->common_inputs[executable->common_count++] = i;
    TRY(find_streamed(executable));
    return timing_init(&executable->timing, plan, executable->parts, &device->info);
}

static int compare_digests(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct digest));
}

static gpuc_status check_kernel_count(const struct executable *executable) {
    const struct plan *plan = executable->plan;
    if (plan->step_count <= MOST_KERNELS)
        return GPUC_OK;
    AUTO(free) struct digest *digests = calloc((size_t)plan->step_count, sizeof *digests);
    if (!digests)
        return FAIL_NO_MEMORY();
    size_t count = 0, kernels = 0;
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kind == STEP_KERNEL && plan->steps[i].kernel.source)
            digests[count++] = executable->digests[i];
    qsort(digests, count, sizeof *digests, compare_digests);
    for (size_t i = 0; i < count; i++)
        kernels += i == 0 || compare_digests(&digests[i - 1], &digests[i]) != 0;
    if (kernels > MOST_KERNELS)
        return FAIL(GPUC_OVER_LIMIT,
                    "a job has at most %d different kernels to compile, not %zu: split the graph",
                    MOST_KERNELS, kernels);
    return GPUC_OK;
}

static gpuc_status plan(struct task *task) {
    struct executable *executable = CONTAINER_OF(task, struct executable, task);
    const struct device *device = executable->builder->device;
    TRY(plan_new(executable->program->graph, &device->info.target, &executable->plan));

    struct plan *plan = executable->plan;
    executable->digests = ARENA_NEW(&plan->arena, struct digest, plan->step_count);
    executable->routines = ARENA_NEW(&plan->arena, struct routine *, plan->step_count);
    if (!executable->digests || !executable->routines)
        return FAIL_NO_MEMORY();
    for (int i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        if (step->kind == STEP_MATMUL)
            executable->digests[i] = digest_of(&step->matmul, sizeof step->matmul, NULL);
        else if (step->kind == STEP_KERNEL && step->kernel.source)
            executable->digests[i] =
                digest_of(step->kernel.source, strlen(step->kernel.source), NULL);
    }
    TRY(check_kernel_count(executable));
    executable->may_request = LOADING_PER_CORE * workers_usable_cores();
    return study_plan(executable);
}

/* It stops once no job waits, which leaves only the reference that keeps it until it is settled. */
static gpuc_status request_routines(struct executable *executable) {
    const struct plan *plan = executable->plan;
    for (; executable->requested < plan->step_count; executable->requested++) {
        if (!needs_routine(executable->builder->device, &plan->steps[executable->requested]))
            continue;
        if (executable->may_request == 0 || executable->cached.references == 1)
            break;
        TRY(request_routine(executable, executable->requested));
    }
    return GPUC_OK;
}

/* A plan keeps its routines loaded, so each counts as a part of it, once. */
static void count_routines(struct executable *executable) {
    struct routine **end = executable->routines + executable->requested;
    size_t bytes = executable->cached.bytes;
    for (struct routine **each = executable->routines; each < end; each++) {
        if (*each && !(*each)->is_counted) {
            bytes += (*each)->cached.bytes;
            (*each)->is_counted = true;
        }
    }
    for (struct routine **each = executable->routines; each < end; each++)
        if (*each)
            (*each)->is_counted = false;
    cached_resize(&executable->cached, bytes);
}

/* Waits for every routine that it has asked for, even after one has failed, since they borrow the
 * plan's steps. */
static void load_routines(struct task *task) {
    struct executable *executable = CONTAINER_OF(task, struct executable, task);
    for (;; executable->awaited++) {
        if (task->outcome.status == GPUC_OK)
            error_save(&task->outcome, request_routines(executable));
        if (executable->awaited == executable->requested)
            break;
        struct routine *routine = executable->routines[executable->awaited];
        gpuc_status status = routine ? promise_await(&routine->cached.ready, task) : GPUC_OK;
        if (status == PENDING)
            return;
        if (task->outcome.status == GPUC_OK)
            error_save(&task->outcome, status);
    }
    if (task->outcome.status == GPUC_OK && executable->requested < executable->plan->step_count)
        error_save(&task->outcome, FAIL(GPUC_CANCELLED, "no job wants the plan any more"));
    count_routines(executable);
    cached_settle(&executable->cached, error_raise(&task->outcome));
}

static void planned(struct task *task) {
    struct executable *executable = CONTAINER_OF(task, struct executable, task);
    cached_unref(&TAKE(executable->program)->cached);
    promise_settle(&executable->planned, error_raise(&task->outcome));
    if (task->outcome.status != GPUC_OK) {
        cached_settle(&executable->cached, error_raise(&task->outcome));
        return;
    }
    cached_resize(&executable->cached, sizeof *executable + executable->plan->arena.size);
    task->resume = load_routines;
    loop_post(task); /* behind the jobs, which may be refused */
}

static gpuc_status unload_recordings(struct task *task) {
    struct executable *executable = CONTAINER_OF(task, struct executable, task);
    recordings_done(&executable->recordings, executable->builder->device);
    return GPUC_OK;
}

static void free_executable(struct task *task) {
    struct executable *executable = CONTAINER_OF(task, struct executable, task);
    for (int i = 0; executable->routines && i < executable->plan->step_count; i++)
        cached_unref((struct cached *)executable->routines[i]);
    plan_free(executable->plan);
    promise_done(&executable->planned);
    free(executable);
}

static void destroy_executable(struct cached *item) {
    struct executable *executable = (struct executable *)item;
    workers_submit(executable->builder->planners, &executable->task, unload_recordings,
                   free_executable);
}

gpuc_status executable_get(struct builder *builder, struct program *program,
                           struct executable **out) {
    void *item;
    bool is_new;
    TRY(cache_get(&builder->executables, &program->cached.digest, sizeof **out, &item, &is_new));
    struct executable *executable = *out = item;
    if (is_new) {
        cached_ref(&program->cached);
        executable->builder = builder;
        executable->program = program;
        promise_init(&executable->planned);
        TAILQ_INIT(&executable->waiting);
        workers_submit(builder->planners, &executable->task, plan, planned);
    }
    return GPUC_OK;
}

void builder_init(struct builder *builder, size_t executables, size_t routines) {
    cache_init(&builder->executables, executables, destroy_executable);
    cache_init(&builder->routines, routines, destroy_routine);
}

void builder_close(struct builder *builder) {
    cache_close(&builder->executables);
    cache_close(&builder->routines);
}
