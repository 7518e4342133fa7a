/* The host as a device. Every command is done when it returns, so it has no streams of its own. */
#include "daemon/device/device.h"
#include "daemon/device/host/blas.h"
#include "daemon/device/host/kernel.h"
#include "daemon/device/host/sort.h"
#include "daemon/device/host/threads.h"
#include "daemon/device/host/vectors.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* Some microseconds of vectorised work. */
#define ENGINE_WORK_LIMIT 16384

static void host_close(struct device *device) {
    free(device);
}

static gpuc_status host_allocate(UNUSED struct device *device, size_t size, void **slab) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return FAIL_ERRNO(GPUC_OUT_OF_MEMORY, "cannot allocate %zu bytes on the host", size);
    /* Spares page faults and, on strided access, TLB misses. The system is free to decline. */
    madvise(memory, size, MADV_HUGEPAGE);
    *slab = memory;
    return GPUC_OK;
}

static void host_release(UNUSED struct device *device, void *slab, size_t size) {
    munmap(slab, size);
}

static gpuc_status host_wrap(UNUSED struct device *device, void *host, UNUSED size_t size,
                             void **slab) {
    *slab = host;
    return GPUC_OK;
}

static void host_unwrap(UNUSED struct device *device, UNUSED void *slab) {
}

static gpuc_status host_upload(UNUSED struct device *device, UNUSED void *stream, struct region to,
                               const void *from, size_t size) {
    memcpy(region_address(to), from, size);
    return GPUC_OK;
}

static gpuc_status host_download(UNUSED struct device *device, UNUSED void *stream, void *to,
                                 struct region from, size_t size) {
    memcpy(to, region_address(from), size);
    return GPUC_OK;
}

static void *buffer_at(const struct launch *launch, int place) {
    return region_address(launch->buffers[launch->step->buffers[place]]);
}

static int64_t host_count_parts(const struct step *step) {
    if (step->kind == STEP_KERNEL)
        return host_count_tasks(&step->kernel);
    if (step->kind == STEP_SORT)
        return host_count_sort_parts(&step->sort);
    return is_vector_product(&step->matmul) ? host_vectors_count_parts(&step->matmul)
                                            : host_blas_count_parts(&step->matmul);
}

static gpuc_status host_launch(UNUSED struct device *device, UNUSED void *stream,
                               const struct launch *launch) {
    const struct step *step = launch->step;
    if (step->kind == STEP_KERNEL)
        return host_run_kernel(launch);
    int64_t first = launch->first_part, end = first + launch->part_count;
    if (step->kind == STEP_MATMUL)
        (is_vector_product(&step->matmul) ? host_vectors_multiply : host_blas_multiply)(
            &step->matmul, first, end, buffer_at(launch, MATMUL_A), buffer_at(launch, MATMUL_B),
            buffer_at(launch, MATMUL_C));
    else
        host_sort(&step->sort, first, end, buffer_at(launch, SORT_FROM), buffer_at(launch, SORT_TO),
                  buffer_at(launch, SORT_WORKSPACE));
    return GPUC_OK;
}

static const struct device_ops host_ops = {
    .close = host_close,
    .allocate = host_allocate,
    .release = host_release,
    .wrap = host_wrap,
    .unwrap = host_unwrap,
    .count_parts = host_count_parts,
    .upload = host_upload,
    .download = host_download,
    .launch = host_launch,
};

gpuc_status host_discover(UNUSED const char *cache_dir, struct device_list *list) {
    if (list->count == DEVICE_LIMIT)
        return GPUC_OK;
    struct device *device = malloc(sizeof *device);
    if (!device)
        return FAIL_NO_MEMORY();

    /* Without the library, the compiler makes kernels of matrix products. */
    bool has_blas = host_blas_load() == GPUC_OK;
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    *device = (struct device){
        .ops = &host_ops,
        .info = {.name = "host",
                 .device_class = GPUC_CPU,
                 .memory = memory,
                 .max_allocation = memory,
                 .target = {.dialect = DIALECT_NONE,
                            .units = threads_available(),
                            .max_group_size = 1,
                            .has_float64 = true,
                            .has_atomics = true,
                            .matmul_dtypes = has_blas ? HOST_BLAS_DTYPES : 0}},
        .unified = true,
        .host_slabs = true,
        .engine_work_limit = ENGINE_WORK_LIMIT,
    };
    snprintf(device->info.description, sizeof device->info.description, "%d threads, %s%s",
             device->info.target.units, has_blas ? "OpenBLAS for " : "no OpenBLAS",
             has_blas ? host_blas_core_name() : "");
    list->devices[list->count++] = device;
    return GPUC_OK;
}
