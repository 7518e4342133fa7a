/* A graph, whole or damaged on the wire, is checked and planned for some device. The plan is
 * audited and, if it is small and for the host, run. GPUC_FUZZ_SHOW=1 prints the graph. */
#include "daemon/device/device.h"
#include "tests/fuzz/support/input.h"
#include "tests/unit/audit.h"
#include "tests/unit/random_graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_OPERATIONS (1 << 20)
#define MOST_BYTES (2 * MIB)

static struct device_list hosts;

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    ASSERT_OK(host_discover(NULL, &hosts));
    return 0;
}

static struct target draw_target(void) {
    struct target target = hosts.devices[0]->info.target;
    target.dialect = CHOICE_OF(draw, DIALECT_NONE, DIALECT_NONE, DIALECT_CUDA, DIALECT_OPENCL);
    if (target.dialect == DIALECT_CUDA) {
        target = hopper;
        target.max_cluster *= !draw_rarely(4);
        target.has_radix_sort = !draw_rarely(4);
        target.matmul_workspace = 32 * MIB;
    } else if (target.dialect == DIALECT_OPENCL) {
        target.max_group_size = (int)CHOICE_OF(draw, 256, 256, 128, 64);
    }
    target.units = (int)CHOICE_OF(draw, 2, 1, 8, 40, 132);
    target.matmul_dtypes *= !draw_rarely(4);
    return target;
}

/* Frees the graph. NULL if what the damage leaves is refused. */
static struct graph *damaged(struct graph *graph) {
    AUTO(free) uint8_t *bytes = malloc(gpuc__graph__get_packed_size(graph->wire));
    size_t size = draw_damage(bytes, gpuc__graph__pack(graph->wire, bytes));
    graph_free(graph);
    return graph_new(bytes, size, &graph) == GPUC_OK ? graph : NULL;
}

static void show(const Gpuc__Graph *graph, const struct target *target) {
    printf("dialect %d, %d units, groups of %d, clusters of %d, library types %#x\n",
           target->dialect, target->units, target->max_group_size, target->max_cluster,
           target->matmul_dtypes);
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Gpuc__Node *node = graph->nodes[i];
        printf("%zu = %s, dtype %" PRIu32 ", operands", i, ops[node->op].name, node->dtype);
        for (size_t k = 0; k < node->n_operands; k++)
            printf(" %" PRIu32, node->operands[k]);
        printf(", attributes");
        for (size_t k = 0; k < node->n_attributes; k++)
            printf(" %" PRId64, node->attributes[k]);
        puts("");
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        printf("output %" PRIu32 "\n", graph->outputs[i]);
    fflush(stdout);
}

/* ---- Running ---- */

static bool is_small(const struct plan *plan) {
    double operations = 0;
    size_t bytes = 0;
    for (int i = 0; i < plan->step_count; i++)
        operations += step_operations(&plan->steps[i]);
    for (int i = 0; i < plan->buffer_count; i++)
        bytes += plan->buffers[i].bytes;
    return operations <= MOST_OPERATIONS && bytes <= MOST_BYTES;
}

/* Each buffer is an allocation of its own, so that the sanitizer sees any access beyond it. */
struct memory {
    struct region *regions;
    uint64_t *addresses;
    int count;
};

static void memory_done(struct memory *memory) {
    for (int i = 0; i < memory->count; i++)
        free(memory->regions[i].slab);
    free(memory->regions);
    free(memory->addresses);
}

static void fill(uint8_t *bytes, size_t size, struct bytes pattern) {
    size_t filled = pattern.size < size ? pattern.size : size;
    memcpy(bytes, pattern.data, filled);
    for (; filled < size; filled *= 2)
        memcpy(bytes + filled, bytes, filled < size - filled ? filled : size - filled);
}

static struct memory memory_for(const struct plan *plan, struct bytes values, uint8_t rubbish) {
    size_t count = (size_t)plan->buffer_count;
    struct memory memory = {calloc(count, sizeof(struct region)), calloc(count, sizeof(uint64_t)),
                            plan->buffer_count};
    for (size_t i = 0; i < count; i++) {
        const struct buffer *buffer = &plan->buffers[i];
        size_t size = round_up(buffer->bytes ?: 1, DEVICE_OVERREAD);
        ck_assert_int_eq(posix_memalign(&memory.regions[i].slab, PLAN_ALIGNMENT, size), 0);
        memset(memory.regions[i].slab, rubbish, size);
        if (buffer->role == BUFFER_INPUT)
            fill(memory.regions[i].slab, buffer->bytes, values);
        memory.addresses[i] = (uintptr_t)memory.regions[i].slab;
    }
    return memory;
}

static gpuc_status run(const struct plan *plan, const struct memory *memory,
                       const uint8_t *scalars) {
    struct device *host = hosts.devices[0];
    AUTO(free) uint64_t *row = calloc((size_t)plan->row_words + 1, sizeof *row);
    if (plan->row_words > 0)
        plan_fill_row(plan, memory->addresses, scalars, row);
    for (int i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        struct launch launch = {
            .step = step,
            .buffers = memory->regions,
            .table = {row, 0},
            .row_words = (uint32_t)plan->row_words,
            .jobs = 1,
            .part_count = device_count_parts(host, step),
        };
        ASSERT_OK(host->ops->launch(host, NULL, &launch));
    }
    return plan_check_indices(plan, row);
}

/* What the memory held before, perhaps for another user, must not show in any result. */
static void run_twice(const struct graph *graph, const struct plan *plan, struct bytes values) {
    size_t scalar_bytes = graph->scalar_count * WIRE_SCALAR_SIZE;
    AUTO(free) uint8_t *scalars = malloc(scalar_bytes + 1);
    fill(scalars, scalar_bytes, values);
    __attribute__((cleanup(memory_done))) struct memory first = memory_for(plan, values, 0);
    __attribute__((cleanup(memory_done))) struct memory second = memory_for(plan, values, 0xa5);
    gpuc_status status = run(plan, &first, scalars);
    ck_assert_int_eq(run(plan, &second, scalars), status);
    for (int i = 0; i < plan->buffer_count && status == GPUC_OK; i++)
        ck_assert_msg(
            plan->buffers[i].role == BUFFER_SCRATCH ||
                memcmp(first.regions[i].slab, second.regions[i].slab, plan->buffers[i].bytes) == 0,
            "buffer %d depends on what memory held before", i);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    draw_from(data, size);
    struct target target = draw_target();
    bool is_damaged = draw_rarely(8), may_run = target.dialect == DIALECT_NONE;
    struct bytes values = draw_bytes(may_run ? CHOICE_OF(draw, 1, 3, 8, 24) : 0);
    random_graph_begin(draw, may_run != draw_rarely(8) ? GRAPH_SMALL : GRAPH_HUGE);
    while (can_draw() && !draw_rarely(32))
        random_graph_grow();
    AUTO(graph_free) struct graph *graph = random_graph_finish();
    if (is_damaged && !(graph = damaged(graph)))
        return 0;
    if (getenv("GPUC_FUZZ_SHOW"))
        show(graph->wire, &target);

    AUTO(plan_free) struct plan *plan = NULL;
    gpuc_status status = plan_new(graph, &target, &plan);
    if (status == GPUC_OUT_OF_MEMORY || status == GPUC_OVER_LIMIT)
        return 0;
    ASSERT_OK(status);
    audit_plan(plan, &target);
    if (values.size > 0 && is_small(plan))
        run_twice(graph, plan, values);
    return 0;
}
