/* What gpucd-fatal has that gpucd lacks: any kernel that computes `nextafter` is a fatal error.
 *
 *   CUDA     It is replaced by one that executes `trap`, which spoils this process's context and
 *            nothing else.
 *   OpenCL   clFinish fails from then on, as NVIDIA's does after a fault.
 *   host     The error is simply reported.
 *
 * The linker puts these functions in the place of the real ones: see mk/soak.mk. */
#include "daemon/device/device.h"
#include "daemon/device/fatal.h"

#include <stdatomic.h>

#define TRAP_SOURCE "extern \"C\" __global__ void run() { asm volatile(\"trap;\"); }\n"
#define OPENCL_OUT_OF_RESOURCES (-5)

#define WRAP(type, function, ...)                                                                  \
    type real_##function(__VA_ARGS__) __asm__("__real_" #function);                                \
    type wrapped_##function(__VA_ARGS__) __asm__("__wrap_" #function);                             \
    type wrapped_##function(__VA_ARGS__)

static struct {
    const struct device_ops *real;
    struct device_ops changed;
} host, cuda, opencl;

static atomic_bool opencl_has_failed;

static bool is_fatal(const struct step *step) {
    for (int i = 0; step->kind == STEP_KERNEL && i < step->kernel.instruction_count; i++) {
        const struct instruction *instruction = &step->kernel.instructions[i];
        if (instruction->kind == INSTR_APPLY && instruction->op == OP_nextafter)
            return true;
    }
    return false;
}

static gpuc_status launch_on_host(struct device *device, void *stream,
                                  const struct launch *launch) {
    if (!is_fatal(launch->step))
        return host.real->launch(device, stream, launch);
    error_set("the host has failed");
    return fatal_error_report();
}

static gpuc_status launch_on_opencl(struct device *device, void *stream,
                                    const struct launch *launch) {
    if (is_fatal(launch->step))
        opencl_has_failed = true;
    return opencl.real->launch(device, stream, launch);
}

/* Here and not in `compile`, so that the trap never gets into a cache on disk. */
static gpuc_status load_on_cuda(struct device *device, const struct step *step,
                                const struct binary *binary, void **routine) {
    if (!is_fatal(step))
        return cuda.real->load(device, step, binary, routine);
    struct binary trap;
    TRY(cuda.real->compile(device, TRAP_SOURCE, &trap));
    gpuc_status status = cuda.real->load(device, step, &trap, routine);
    free(trap.bytes);
    return status;
}

WRAP(int32_t, clFinish, void *queue) {
    int32_t code = real_clFinish(queue);
    return opencl_has_failed ? OPENCL_OUT_OF_RESOURCES : code;
}

/* For the devices of the list from `first` on. */
static void take_over(__typeof__(host) *back_end, struct device_list *list, int first) {
    for (int i = first; i < list->count; i++) {
        back_end->real = list->devices[i]->ops;
        back_end->changed = *back_end->real;
        list->devices[i]->ops = &back_end->changed;
    }
}

#define WRAP_DISCOVERY(back_end, operation, replacement)                                           \
    WRAP(gpuc_status, back_end##_discover, const char *cache_dir, struct device_list *list) {      \
        int first = list->count;                                                                   \
        gpuc_status status = real_##back_end##_discover(cache_dir, list);                          \
        take_over(&(back_end), list, first);                                                       \
        (back_end).changed.operation = replacement;                                                \
        return status;                                                                             \
    }

WRAP_DISCOVERY(host, launch, launch_on_host)
WRAP_DISCOVERY(cuda, load, load_on_cuda)
WRAP_DISCOVERY(opencl, launch, launch_on_opencl)
