/* The one interface to CUDA, OpenCL and the host. Vendor types stay behind it. */
#pragma once

#include "daemon/device/step.h"
#include "daemon/device/target.h"

#define DEVICE_LIMIT 32
/* Every region starts at a multiple of this. */
#define DEVICE_ALIGNMENT 256
/* Kernels may read on from the end of a buffer to the next multiple of this. */
#define DEVICE_OVERREAD 16

/* A place in device memory. */
struct region {
    void *slab;    /* from `allocate`: an address or, on OpenCL, a cl_mem */
    size_t offset; /* bytes */
};

static inline struct region region_at(struct region start, size_t offset) {
    return (struct region){start.slab, start.offset + offset};
}

/* Not for a device with `opaque_slabs`. */
static inline char *region_address(struct region region) {
    return (char *)region.slab + region.offset;
}

struct launch {
    const struct step *step;
    void *routine;                /* from `load` */
    const struct region *buffers; /* all of the plan's; `step->buffers` picks from them */
    /* The argument table in device memory: `jobs` rows of `row_words` 64-bit words. An address in
     * it is slab + offset, or the offset alone on a device with `opaque_slabs`. */
    struct region table;
    uint32_t row_words;
    uint32_t jobs;                  /* 1 unless the step is a kernel */
    int64_t first_part, part_count; /* which of a kernel's groups, or of `count_parts` */
};

/* How many groups lie side by side for the jobs of a kernel's launch. */
static inline uint32_t launch_depth(const struct launch *launch) {
    return (uint32_t)ceil_div(launch->jobs, max64(launch->step->kernel.jobs_per_group, 1));
}

struct binary {
    void *bytes; /* malloc'ed */
    size_t size;
};

struct device;

/* Any thread may call these, several at once, but only one at a time uses a given stream. */
struct device_ops {
    void (*close)(struct device *device);

    /* Fails with GPUC_OUT_OF_MEMORY when the device is full. */
    gpuc_status (*allocate)(struct device *device, size_t size, void **slab);
    void (*release)(struct device *device, void *slab, size_t size);
    /* Optional. Lets every device of this back end copy to and from the range without blocking. */
    gpuc_status (*pin)(struct device *device, void *host, size_t size);
    void (*unpin)(struct device *device, void *host);

    /* With an `export_grain`, of which the size is a multiple: a slab that holds old bytes, and a
     * descriptor to close, by which another process can map it. */
    gpuc_status (*allocate_exported)(struct device *device, size_t size, void **slab, int *fd);
    void (*release_exported)(struct device *device, void *slab, size_t size);

    /* For a device that is `unified`: a slab that is this very range. Quick. */
    gpuc_status (*wrap)(struct device *device, void *host, size_t size, void **slab);
    void (*unwrap)(struct device *device, void *slab);

    /* Absent with DIALECT_NONE. `source` is whole, and its entry point is named "run". */
    gpuc_status (*compile)(struct device *device, const char *source, struct binary *binary);
    /* Optional. Readies a compiled kernel or, with a NULL binary, a prebuilt one or a matrix
     * product. A routine serves every kernel of the same source, or every equal product, and
     * outlives `step`. */
    gpuc_status (*load)(struct device *device, const struct step *step, const struct binary *binary,
                        void **routine);
    void (*unload)(struct device *device, void *routine);

    /* For a device without groups: into how many parts it cuts the step. They run in order. */
    int64_t (*count_parts)(const struct step *step);

    /* Optional: without them the stream is NULL. */
    gpuc_status (*open_stream)(struct device *device, bool urgent, void **stream);
    void (*close_stream)(struct device *device, void *stream);
    /* These three run in order on their stream, and may return before they are done. Host memory
     * stays valid until `finish` says so. No size is 0. */
    gpuc_status (*upload)(struct device *device, void *stream, struct region to, const void *from,
                          size_t size);
    gpuc_status (*download)(struct device *device, void *stream, void *to, struct region from,
                            size_t size);
    gpuc_status (*launch)(struct device *device, void *stream, const struct launch *launch);
    /* With an `export_grain`, two more of that kind. Clearing writes zeros. */
    gpuc_status (*copy)(struct device *device, void *stream, struct region to, struct region from,
                        size_t size);
    gpuc_status (*clear)(struct device *device, void *stream, struct region to, size_t size);
    /* With `reads_pinned`. Makes one routine, for `unload`, of launches that it does not run.
     * Replaying it runs them, with the same table and the same operands of matrix products. They
     * run in order or, given `awaited`, each after those in its list, which only the first's lacks.
     */
    gpuc_status (*record)(struct device *device, void *stream, const struct launch *launches,
                          const struct awaited *awaited, size_t count, void **routine);
    gpuc_status (*replay)(struct device *device, void *stream, void *routine);
    /* Optional: without it every command is done when it returns. With a NULL `done`, waits for the
     * stream. Otherwise only looks, which a device with no `engine_work_limit` is never asked to.
     */
    gpuc_status (*finish)(struct device *device, void *stream, bool *done);
};

/* The first member of each back end's own device. */
struct device {
    const struct device_ops *ops;
    struct device_info info;
    bool opaque_slabs;       /* slabs are not addresses, so kernels take them as arguments */
    bool unified;            /* it can work in the host's memory, in place */
    bool host_slabs;         /* slabs are addresses in the daemon's own memory */
    bool reads_pinned;       /* its kernels can use pinned memory, at the host's addresses */
    bool has_urgent_streams; /* whose groups start before those of ordinary ones */
    size_t export_grain;     /* bytes; 0 if its memory cannot be mapped by another process */
    char uuid[16];           /* with that: what the driver calls the device in every process */
    /* A job of up to this many element operations can be launched from the engine thread without
     * holding it up. Larger ones go to their stream's thread. */
    int64_t engine_work_limit;
    /* Everything besides the source that a binary depends on: compiler, options, device. */
    char toolchain[512];
};

static inline int64_t device_count_parts(const struct device *device, const struct step *step) {
    if (device->ops->count_parts)
        return device->ops->count_parts(step);
    return step->kind == STEP_KERNEL ? step->kernel.groups : 1;
}

struct device_list {
    struct device *devices[DEVICE_LIMIT];
    int count;
};

/* Each appends the devices it finds, while there is room. A back end that the machine lacks finds
 * none and succeeds; one that is present but unusable fails and says why. Call them with signals
 * blocked: drivers start threads. `cache_dir` exists, and is for the driver's own files. */
gpuc_status host_discover(const char *cache_dir, struct device_list *list);
gpuc_status cuda_discover(const char *cache_dir, struct device_list *list);
gpuc_status opencl_discover(const char *cache_dir, struct device_list *list);
