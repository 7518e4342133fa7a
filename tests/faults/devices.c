/* What gpucd-faulty has that gpucd lacks: a trigger for tests to set, and devices that obey it. */
#include "daemon/device/device.h"
#include "tests/faults/fault.h"

#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/mman.h>

static __attribute__((constructor)) void share_trigger(void) {
    AUTO(close) int fd = open(getenv(FAULT_FILE_VARIABLE) ?: "", O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *trigger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map $" FAULT_FILE_VARIABLE);
    trigger = shared;
    json_set_alloc_funcs(malloc, free); /* the wrapped one */
}

/* ---- Devices ---- */

struct faulty_ops {
    struct device_ops ops;
    const struct device_ops *real;
};

static const struct device_ops *real(const struct device *device) {
    return CONTAINER_OF(device->ops, const struct faulty_ops, ops)->real;
}

static gpuc_status inject(enum fault_kind kind) {
    if (!fault_strikes(kind))
        return GPUC_OK;
    return FAIL(kind == FAULT_ALLOCATION ? GPUC_OUT_OF_MEMORY : GPUC_DEVICE_FAILED,
                "an injected fault");
}

static gpuc_status allocate(struct device *device, size_t size, void **slab) {
    return inject(FAULT_ALLOCATION) ?: real(device)->allocate(device, size, slab);
}

static gpuc_status pin(struct device *device, void *host, size_t size) {
    return inject(FAULT_ALLOCATION) ?: real(device)->pin(device, host, size);
}

static gpuc_status wrap(struct device *device, void *host, size_t size, void **slab) {
    return inject(FAULT_ALLOCATION) ?: real(device)->wrap(device, host, size, slab);
}

static gpuc_status compile(struct device *device, const char *source, struct binary *binary) {
    return inject(FAULT_COMPILE) ?: real(device)->compile(device, source, binary);
}

static gpuc_status load(struct device *device, const struct step *step, const struct binary *binary,
                        void **routine) {
    return inject(FAULT_COMPILE) ?: real(device)->load(device, step, binary, routine);
}

static gpuc_status record(struct device *device, void *stream, const struct launch *launches,
                          const struct awaited *awaited, size_t count, void **routine) {
    return inject(FAULT_COMPILE)
               ?: real(device)->record(device, stream, launches, awaited, count, routine);
}

static gpuc_status upload(struct device *device, void *stream, struct region to, const void *from,
                          size_t size) {
    return inject(FAULT_LAUNCH) ?: real(device)->upload(device, stream, to, from, size);
}

static gpuc_status download(struct device *device, void *stream, void *to, struct region from,
                            size_t size) {
    return inject(FAULT_LAUNCH) ?: real(device)->download(device, stream, to, from, size);
}

static gpuc_status launch(struct device *device, void *stream, const struct launch *what) {
    return inject(FAULT_LAUNCH) ?: real(device)->launch(device, stream, what);
}

static gpuc_status replay(struct device *device, void *stream, void *routine) {
    return inject(FAULT_LAUNCH) ?: real(device)->replay(device, stream, routine);
}

#define REPLACE(operation) faulty->ops.operation = faulty->real->operation ? (operation) : NULL

static void take_over(struct device *device, struct faulty_ops *faulty) {
    *faulty = (struct faulty_ops){*device->ops, device->ops};
    REPLACE(allocate);
    REPLACE(pin);
    REPLACE(wrap);
    REPLACE(compile);
    REPLACE(load);
    REPLACE(record);
    REPLACE(upload);
    REPLACE(download);
    REPLACE(launch);
    REPLACE(replay);
    device->ops = &faulty->ops;
}

static gpuc_status discover(gpuc_status (*back_end)(const char *, struct device_list *),
                            const char *cache_dir, struct device_list *list) {
    static struct faulty_ops tables[DEVICE_LIMIT];
    int first = list->count;
    gpuc_status status = back_end(cache_dir, list);
    for (int i = first; i < list->count; i++)
        take_over(list->devices[i], &tables[i]);
    return status;
}

WRAP(gpuc_status, host_discover, const char *cache_dir, struct device_list *list) {
    return discover(real_host_discover, cache_dir, list);
}

WRAP(gpuc_status, cuda_discover, const char *cache_dir, struct device_list *list) {
    return discover(real_cuda_discover, cache_dir, list);
}

WRAP(gpuc_status, opencl_discover, const char *cache_dir, struct device_list *list) {
    return discover(real_opencl_discover, cache_dir, list);
}
