#include "daemon/scheduler/scheduler.h"

#include "daemon/engine/log.h"

#include <stdio.h>
#include <string.h>

#define CHORE_THREADS 4
#define MAX_COMPILE_THREADS 16

DEFINE_AUTO(struct scheduler *, scheduler_free)

static void note_unusable(struct placer *placer, const char *back_end) {
    size_t length = strlen(placer->unusable);
    error_prefix("%s is unusable", back_end);
    log_warning("%s", error_message());
    snprintf(placer->unusable + length, sizeof placer->unusable - length, "%s%s",
             length ? ". " : "", error_message());
}

/* The order is placement's preference. A broken driver costs only its own devices. */
static gpuc_status discover(struct scheduler *scheduler, const char *cache_dir,
                            struct device_list *found) {
    const struct config *config = scheduler->config;
    TRY(host_discover(cache_dir, found));
    if (config->backends & BACKEND_CUDA && cuda_discover(cache_dir, found) != GPUC_OK)
        note_unusable(&scheduler->placer, "CUDA");
    if (config->backends & BACKEND_OPENCL && opencl_discover(cache_dir, found) != GPUC_OK)
        note_unusable(&scheduler->placer, "OpenCL");
    return GPUC_OK;
}

static size_t memory_limit(const struct config *config, const struct device_info *info) {
    int64_t all = (int64_t)info->memory;
    bool has_own = info->target.dialect == DIALECT_NONE && config->host_limit;
    int64_t amount = has_own ? config->host_limit : config->device_limit;
    if (amount)
        return (size_t)min64(amount_of(amount, all), all);
    return info->device_class == GPUC_CPU ? info->memory / 2 : info->memory;
}

static gpuc_status add_device(struct scheduler *scheduler, struct device *device) {
    const struct config *config = scheduler->config;
    struct executor *executor = &scheduler->executors[scheduler->executor_count++];
    if (device->info.target.dialect == DIALECT_OPENCL && !config->opencl_float64)
        device->info.target.has_float64 = false;
    executor->allocator = (struct allocator){
        .workers = scheduler->chores,
        .slab_size = round_up((size_t)config->slab, DEVICE_ALIGNMENT),
        .statistics.limit = memory_limit(config, &device->info),
    };
    executor->builder = (struct builder){
        .planners = scheduler->chores, .compilers = scheduler->compilers, .disk = &scheduler->disk};
    builder_init(&executor->builder, (size_t)config->cached_programs,
                 (size_t)config->cached_kernels);
    executor->builder.executables.most_bytes = executor->builder.routines.most_bytes =
        (size_t)config->cache_memory;
    TRY(executor_init(executor, device, config));

    scheduler->placer.devices[scheduler->placer.device_count++] = &device->info;
    if (device->ops->pin && !scheduler->segments.pinner)
        scheduler->segments.pinner = device;
    log_tagged((struct log_tags){LOG_INFO, "device", .device = device->info.name},
               "%s: %s, %zu MiB", device->info.name, device->info.description,
               executor->allocator.statistics.limit / MIB);
    return GPUC_OK;
}

void scheduler_reconfigure(struct scheduler *scheduler) {
    const struct config *config = scheduler->config;
    scheduler->segments.pool_limit = (size_t)amount_of_ram(config->shared_limit);
    scheduler->placer.spares_host = !config->place_on_host;
    scheduler->placer.gpu_threshold = config->gpu_threshold;
    scheduler->placer.accelerator_threshold = config->accelerator_threshold;
    for (struct user *user = SLIST_FIRST(&scheduler->users); user; user = SLIST_NEXT(user, link))
        user_take_limits(user, scheduler);
}

gpuc_status scheduler_new(const struct config *config, const char *cache_dir,
                          struct scheduler **out) {
    AUTO(scheduler_free) struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return FAIL_NO_MEMORY();
    scheduler->config = config;
    program_cache_init(&scheduler->programs, (size_t)config->cached_programs);
    scheduler->programs.most_bytes = (size_t)config->cache_memory;
    disk_cache_init(&scheduler->disk, cache_dir, config->disk_cache);
    TRY(workers_new("chores", CHORE_THREADS, &scheduler->chores));
    TRY(workers_new("compiler", (int)min64(workers_usable_cores(), MAX_COMPILE_THREADS),
                    &scheduler->compilers));
    scheduler->segments.workers = scheduler->chores;

    struct device_list found = {0};
    gpuc_status status = discover(scheduler, cache_dir, &found);
    for (int i = 0; i < found.count; i++) {
        if (status == GPUC_OK)
            status = add_device(scheduler, found.devices[i]);
        else
            found.devices[i]->ops->close(found.devices[i]);
    }
    TRY(status);
    scheduler_reconfigure(scheduler);
    *out = TAKE(scheduler);
    return GPUC_OK;
}

static void run_until_quiet(void) {
    while (!loop_is_quiet())
        loop_turn(true);
}

void scheduler_free(struct scheduler *scheduler) {
    if (!scheduler)
        return;
    cache_close(&scheduler->programs);
    for (int i = 0; i < scheduler->executor_count; i++)
        builder_close(&scheduler->executors[i].builder);
    run_until_quiet();
    scheduler_trim(scheduler, INT64_MAX);
    run_until_quiet();

    workers_free(scheduler->chores);
    workers_free(scheduler->compilers);
    for (int i = 0; i < scheduler->executor_count; i++)
        executor_done(&scheduler->executors[i]);
    disk_cache_done(&scheduler->disk);
    for (struct user *user; (user = SLIST_FIRST(&scheduler->users)); free(user))
        SLIST_REMOVE_HEAD(&scheduler->users, link);
    free(scheduler);
}

bool scheduler_poll(struct scheduler *scheduler) {
    bool more = false;
    for (int i = 0; i < scheduler->executor_count; i++)
        more |= executor_poll(&scheduler->executors[i]);
    /* One device's jobs may have ended what another's were waiting for. */
    for (int i = 0; i < scheduler->executor_count; i++)
        more |= scheduler->executors[i].has_news;
    return more;
}

void scheduler_trim(struct scheduler *scheduler, int64_t idle_since) {
    for (int i = 0; i < scheduler->executor_count; i++)
        if (scheduler->executors[i].batches == 0)
            allocator_trim(&scheduler->executors[i].allocator, idle_since);
}
