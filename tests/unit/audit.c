#include "tests/unit/audit.h"

#include "daemon/device/host/kernel.h"
#include "kernels/band/words.h"
#include "tests/unit/unit.h"

#include <string.h>

/* What every OpenCL device allows a kernel, less the arguments that are not buffers, and the local
 * memory that a team exchanges through. */
#define MOST_BUFFERS 120
#define MOST_STAGED_BYTES (28 * KIB)

/* Check's own assertions each write to a file, even when they hold. */
#define HOLDS(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("not so: %s", #condition);                                                \
    } while (0)

struct audit {
    const struct plan *plan;
    bool *is_written; /* by buffer */
};

/* The first and last of the elements that something touches. */
struct reach {
    int64_t lowest, highest;
};

static struct reach extended(struct reach reach, int64_t count, int64_t stride) {
    *(stride < 0 ? &reach.lowest : &reach.highest) += stride * (count - 1);
    return reach;
}

enum use { READS, WRITES };

static void touch(struct audit *audit, enum use use, int number, struct reach reach,
                  int64_t dtype) {
    const struct buffer *buffer = &audit->plan->buffers[number];
    HOLDS(buffer->dtype == dtype);
    HOLDS(reach.lowest >= 0 && (size_t)reach.highest < buffer->bytes / dtypes[dtype].size);
    if (use == READS)
        HOLDS(buffer->role == BUFFER_INPUT || audit->is_written[number]);
    else
        HOLDS(buffer->role != BUFFER_INPUT);
    audit->is_written[number] = true;
}

static void audit_access(struct audit *audit, const struct kernel *kernel,
                         const struct instruction *instruction) {
    struct reach reach = {instruction->access->offset, instruction->access->offset};
    for (int axis = 0; axis < kernel->rank; axis++)
        reach = extended(reach, kernel->extents[axis], instruction->access->strides[axis]);
    if (instruction->kind == INSTR_GATHER || instruction->kind == INSTR_SCATTER) {
        HOLDS(instruction->lookup.check < audit->plan->check_count);
        if (instruction->lookup.length == 0)
            return;
        reach = extended(reach, instruction->lookup.length, instruction->lookup.stride);
    }
    if (instruction->kind == INSTR_STORE && !instruction->inner)
        reach = extended(reach, kernel->splits, kernel->rows);
    touch(audit, instruction->kind == INSTR_STORE ? WRITES : READS, instruction->buffer, reach,
          instruction->dtype);
}

static void audit_lines(struct audit *audit, const struct skinny *product,
                        const struct lines *lines, int buffer) {
    struct reach reach = {lines->offset, lines->offset};
    reach = extended(reach, lines->count, lines->line_stride);
    touch(audit, READS, buffer, extended(reach, product->length, lines->term_stride),
          product->dtype);
}

static struct reach reach_of_stack(const struct matrices *stack, int64_t count, int64_t rows,
                                   int64_t columns) {
    HOLDS(count % stack->run == 0);
    struct reach reach = {stack->offset, stack->offset};
    reach = extended(extended(reach, count / stack->run, stack->run_stride), stack->run,
                     stack->matrix_stride);
    return extended(extended(reach, rows, stack->row_stride), columns, stack->column_stride);
}

static void audit_band(struct audit *audit, const struct kernel *kernel,
                       const struct instruction *product) {
    const struct band *band = product->band;
    bool is_last = product->kind == INSTR_LAST_PRODUCT;
    HOLDS(kernel->schedule == SCHEDULE_BAND && kernel->rank == kernel->outer_rank + 1);
    HOLDS(!kernel_has(kernel, INSTR_SCAN) && max64(band->n, band->k) <= BAND_LONGEST);
    HOLDS(kernel->rows == band->batch * band->m && kernel->length == (is_last ? band->k : band->n));
    touch(audit, READS, product->matrix_buffer,
          reach_of_stack(&band->right, band->batch, band->k, band->n), product->dtype);
    touch(audit, is_last ? WRITES : READS, product->buffer,
          reach_of_stack(&band->rows, band->batch, band->m, is_last ? band->n : band->k),
          product->dtype);
}

static void audit_kernel(struct audit *audit, const struct kernel *kernel) {
    HOLDS(kernel->rows > 0 && kernel->span > 0);
    HOLDS(kernel->splits == ceil_div(kernel->length, kernel->span));
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        const struct skinny *product = instruction->skinny;
        for (int k = 0; k < instruction->operand_count; k++)
            HOLDS(instruction->operands[k] < i);
        if (instruction->access && instruction->kind != INSTR_INDEX)
            audit_access(audit, kernel, instruction);
        if (product) {
            HOLDS(kernel->rows == 1 &&
                  kernel->length == product->matrix.count * product->vectors.count);
            audit_lines(audit, product, &product->matrix, instruction->matrix_buffer);
            audit_lines(audit, product, &product->vectors, instruction->buffer);
        }
        if (instruction->band)
            audit_band(audit, kernel, instruction);
    }
}

static int64_t number_after(const char *source, const char *words) {
    return strtol(strstr(source, words) + strlen(words), NULL, 10);
}

/* Every lane has a place in its run, whether or not it is live; see kernels/schedule/routes.h. */
static void audit_routes(const char *source) {
    enum { NAME, LANES, WIDTH, PIECES, PIECE, CHUNK, ORIGIN, STEP, FIELDS };
    for (char *at = strstr(source, "ROUTE(p"); at; at = strstr(at, "ROUTE(p")) {
        int64_t route[FIELDS];
        for (int i = 0; i < FIELDS; i++)
            route[i] = strtol(at + strlen(i == NAME ? "ROUTE(p" : ","), &at, 10);
        struct reach reach = {route[ORIGIN], route[ORIGIN] + route[WIDTH] - 1};
        reach = extended(reach, route[LANES], route[STEP]);
        HOLDS(reach.lowest >= 0 && reach.highest < route[PIECES] * route[PIECE]);
    }
}

/* See kernels/schedule/tile.h. */
static void audit_staging(const struct kernel *kernel) {
    const char *source = kernel->source;
    int64_t team = number_after(source, "#define TEAM ");
    int64_t cells = kernel->group_size / team * number_after(source, "#define LANES ") *
                    (team * number_after(source, "#define UNROLL ") | 1);
    size_t bytes = 0;
    for (const char *at = strstr(source, " STAGE("); at; at = strstr(at + 1, " STAGE("))
        bytes += (size_t)cells * dtypes[kernel->instructions[number_after(at, ", p")].dtype].size;
    HOLDS(bytes <= MOST_STAGED_BYTES);
}

static void audit_text(const struct step *step) {
    HOLDS(step->buffer_count <= MOST_BUFFERS);
    audit_routes(step->kernel.source);
    if (step->kernel.schedule == SCHEDULE_TILE)
        audit_staging(&step->kernel);
}

static struct reach reach_of(const struct matrix *matrix, int64_t batch, int64_t rows,
                             int64_t columns) {
    HOLDS(matrix->leading >= (matrix->transposed ? rows : columns) && matrix->leading <= INT32_MAX);
    HOLDS(matrix->batch_stride >= 0 && max64(batch, max64(rows, columns)) <= INT32_MAX);
    return (struct reach){matrix->offset,
                          matrix_position(matrix, batch - 1, rows - 1, columns - 1)};
}

static void audit_matmul(struct audit *audit, const struct matmul *p, const int *buffers) {
    touch(audit, READS, buffers[MATMUL_A], reach_of(&p->a, p->batch, p->m, p->k), p->dtype);
    touch(audit, READS, buffers[MATMUL_B], reach_of(&p->b, p->batch, p->k, p->n), p->dtype);
    touch(audit, WRITES, buffers[MATMUL_C], reach_of(&p->c, p->batch, p->m, p->n), p->dtype);
}

/* Sorts and selections have fixed kernels, which read their first buffer and write the others. */
static void audit_ordering(struct audit *audit, const struct step *step) {
    int from = step->buffers[SORT_FROM];
    HOLDS(audit->plan->buffers[from].role == BUFFER_INPUT || audit->is_written[from]);
    for (int i = SORT_TO; i < step->buffer_count; i++)
        audit->is_written[step->buffers[i]] = true;
}

/* The output that a buffer is or lies in, or else -1 for scratch. */
static int block_of(const struct plan *plan, const struct buffer *buffer) {
    return buffer->role != BUFFER_SCRATCH || is_guest(plan, buffer) ? buffer->home : -1;
}

static bool share_memory(const struct plan *plan, const struct buffer *a, const struct buffer *b) {
    return a == b || (block_of(plan, a) == block_of(plan, b) && a->bytes && b->bytes &&
                      a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes);
}

static void audit_scratch(const struct plan *plan) {
    struct life {
        int first, end; /* steps */
    };
    AUTO(free) struct life *lives = calloc((size_t)plan->buffer_count + 1, sizeof *lives);
    for (int s = 0; s < plan->step_count; s++) {
        for (int i = 0; i < plan->steps[s].buffer_count; i++) {
            struct life *life = &lives[plan->steps[s].buffers[i]];
            *life = (struct life){life->end ? life->first : s, s + 1};
        }
    }
    for (int i = 0; i < plan->buffer_count; i++) {
        const struct buffer *a = &plan->buffers[i];
        if (a->role != BUFFER_SCRATCH || !a->bytes || !lives[i].end)
            continue;
        size_t room = is_guest(plan, a) ? plan->buffers[a->home].bytes : plan->scratch_bytes;
        HOLDS(a->offset % PLAN_ALIGNMENT == 0 && a->offset + a->bytes <= room);
        HOLDS(!is_guest(plan, a) || lives[i].end <= lives[a->home].first);
        for (int k = 0; k < i; k++)
            if (lives[k].first < lives[i].end && lives[i].first < lives[k].end)
                HOLDS(!share_memory(plan, a, &plan->buffers[k]));
    }
}

static bool may_write(const struct step *step, int place) {
    const struct kernel *kernel = &step->kernel;
    if (step->kind == STEP_MATMUL)
        return place != MATMUL_A && place != MATMUL_B;
    if (step->kind == STEP_SORT || kernel->instruction_count == 0)
        return place != SORT_FROM;
    bool is_read = false;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *it = &kernel->instructions[i];
        bool is_its = it->buffer == step->buffers[place];
        if (is_its && (it->kind == INSTR_STORE || it->kind == INSTR_SCATTER ||
                       it->kind == INSTR_LAST_PRODUCT))
            return true;
        is_read |= it->skinny || it->band
                       ? is_its || it->matrix_buffer == step->buffers[place]
                       : is_its && (it->kind == INSTR_LOAD || it->kind == INSTR_GATHER);
    }
    return !is_read;
}

static bool conflict(const struct plan *plan, const struct step *a, const struct step *b) {
    for (int i = 0; i < a->buffer_count; i++)
        for (int k = 0; k < b->buffer_count; k++)
            if (share_memory(plan, &plan->buffers[a->buffers[i]], &plan->buffers[b->buffers[k]]) &&
                (may_write(a, i) || may_write(b, k)))
                return true;
    return false;
}

/* The plan's end counts as a step that conflicts with all. */
static void audit_order(const struct plan *plan) {
    AUTO(free) int *precedes = calloc((size_t)plan->step_count + 1, sizeof *precedes);
    for (int late = 1; late <= plan->step_count; late++) {
        precedes[late] = late;
        for (int s = late; s >= 0; s--) {
            const struct awaited *awaited = &plan->awaited[s];
            if (precedes[s] != late)
                HOLDS(late < plan->step_count &&
                      !conflict(plan, &plan->steps[s], &plan->steps[late]));
            for (int i = 0; precedes[s] == late && i < awaited->count; i++) {
                HOLDS(awaited->positions[i] >= 0 && awaited->positions[i] < s);
                precedes[awaited->positions[i]] = late;
            }
        }
    }
}

void audit_plan(const struct plan *plan, const struct target *target) {
    AUTO(free) bool *is_written = calloc((size_t)plan->buffer_count + 1, sizeof *is_written);
    struct audit audit = {plan, is_written};
    for (int s = 0; s < plan->step_count; s++) {
        const struct step *step = &plan->steps[s];
        if (step->kind == STEP_KERNEL && target->dialect != DIALECT_NONE)
            HOLDS(step->kernel.source && step->kernel.groups > 0 &&
                  step->kernel.group_size <= target->max_group_size);
        else if (step->kind == STEP_KERNEL)
            HOLDS(host_count_tasks(&step->kernel) > 0);
        if (step->kind == STEP_MATMUL)
            audit_matmul(&audit, &step->matmul, step->buffers);
        else if (step->kind == STEP_KERNEL && step->kernel.instruction_count > 0)
            audit_kernel(&audit, &step->kernel);
        else
            audit_ordering(&audit, step);
        if (step->kind == STEP_KERNEL && target->dialect != DIALECT_NONE)
            audit_text(step);
    }
    for (int i = 0; i < plan->buffer_count; i++)
        HOLDS(plan->buffers[i].role != BUFFER_OUTPUT || !plan->buffers[i].bytes || is_written[i]);
    audit_scratch(plan);
    if (plan->awaited)
        audit_order(plan);
}
