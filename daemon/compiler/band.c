/* Banded products: which products are, where their matrices lie, and how threads share them. See
 * kernels/schedule/band.h. */
#include "daemon/compiler/passes.h"
#include "kernels/band/words.h"
#include "proto/domain.h"

#define USUAL_GROUP_SIZE 128
#define TEAM 8
/* For fewer multiply-adds in a matrix, a fused reduction does as well, and stores no operand. */
#define LEAST_PRODUCT 2048
/* A group takes its blocks one after another. Beyond these, for one group or for each unit, the
 * work outweighs the launches that it saves, and a library's tensor cores do it sooner. */
#define MOST_BLOCKS 8
#define MOST_BLOCKS_PER_UNIT ((int64_t)16)

bool band_suits(const struct target *target, const struct matmul *sizes) {
    gpuc_dtype dtype = (gpuc_dtype)sizes->dtype;
    if (target->dialect == DIALECT_NONE || target->max_group_size < LEAST_GROUP_SIZE ||
        (dtype != GPUC_FLOAT32 && !dtype_is_half(dtype)) ||
        max64(sizes->n, sizes->k) > BAND_LONGEST ||
        min64(sizes->m, min64(sizes->n, sizes->k)) == 1 ||
        sizes->m * sizes->n * sizes->k < LEAST_PRODUCT)
        return false;
    int64_t blocks = ceil_div(sizes->n, BAND_SIDE) * ceil_div(sizes->k, BAND_SIDE);
    int64_t bands = sizes->batch * ceil_div(sizes->m, USUAL_GROUP_SIZE / TEAM);
    return blocks <= MOST_BLOCKS && bands <= MOST_BLOCKS_PER_UNIT * target->units / blocks;
}

/* ---- Matrices in memory ---- */

/* False if the stack would take more than two strides, or a matrix more than its two. */
static bool lay_out(const struct layout *layout, int64_t count, int64_t rows, int64_t columns,
                    struct matrices *matrices) {
    const int64_t runs[] = {1, layout->shape.dims[0]};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        gpuc_shape shape = {4, {runs[i], count / runs[i], rows, columns}};
        struct layout stack;
        if (count % runs[i] == 0 && layout_reshape(layout, &shape, &stack)) {
            const int64_t *strides = stack.strides;
            *matrices = (struct matrices){stack.offset, shape.dims[1], strides[0],
                                          strides[1],   strides[2],    strides[3]};
            return true;
        }
    }
    return false;
}

static struct matrices in_order(int64_t count, int64_t rows, int64_t columns) {
    return (struct matrices){0, count, 0, rows * columns, columns, 1};
}

const struct value *band_locate(const struct value *value, int64_t rows, int64_t columns,
                                struct matrices *matrices) {
    int64_t count = value->is.size / (rows * columns);
    bool has_axes = value->is.kind == VALUE_VIEW && value->is.layout->shape.rank > 0;
    if (has_axes && lay_out(value->is.layout, count, rows, columns, matrices))
        return value->is.operands[0];
    *matrices = in_order(count, rows, columns);
    return value;
}

const struct value *band_place(const struct value *stored, struct matrices *results) {
    const struct value *product = stored->is.kind == VALUE_VIEW ? stored->is.operands[0] : stored;
    if (product->is.kind != VALUE_BAND || product->is.size != stored->is.size)
        return NULL;
    const struct matmul *sizes = &product->is.calls->first;
    *results = in_order(sizes->batch, sizes->m, sizes->n);
    struct layout places;
    return product == stored || (layout_invert(stored->is.layout, &places) &&
                                 lay_out(&places, sizes->batch, sizes->m, sizes->n, results))
               ? product
               : NULL;
}

/* ---- The kernel ---- */

const struct instruction *band_of(const struct kernel *kernel) {
    for (int i = 0; i < kernel->instruction_count; i++)
        if (kernel->instructions[i].band)
            return &kernel->instructions[i];
    return NULL;
}

/* A longer row is gone over in local memory, so that all such lengths have one text. */
struct tiling band_share(const struct target *target, struct kernel *kernel) {
    const struct band *band = band_of(kernel)->band;
    kernel->group_size = (int)min64(USUAL_GROUP_SIZE, max64(target->max_group_size, BAND_SIDE));
    kernel->groups = band->batch * ceil_div(band->m, kernel->group_size / TEAM);
    kernel->span = kernel->length;
    kernel->splits = 1;
    return (struct tiling){kernel->group_size, TEAM, .lanes = 1, .unroll = BAND_SIDE / TEAM,
                           .resident = kernel->length <= BAND_SIDE};
}

static void add_stack(struct plan *plan, struct step *step, int buffer,
                      const struct matrices *matrices) {
    int64_t size = (int64_t)dtypes[plan->buffers[buffer].dtype].size;
    table_add_address(plan, step, buffer, (size_t)(matrices->offset * size));
    const int64_t words[STACK_WORD_COUNT] = {
        [STACK_WORD_RUN] = matrices->run,
        [STACK_WORD_RUN_STRIDE] = matrices->run_stride * size,
        [STACK_WORD_MATRIX_STRIDE] = matrices->matrix_stride * size,
        [STACK_WORD_ROW_STRIDE] = matrices->row_stride * size,
        [STACK_WORD_COLUMN_STRIDE] = matrices->column_stride * size,
    };
    table_add_words(plan, &words[STACK_WORD_RUN], STACK_WORD_COUNT - STACK_WORD_RUN);
}

void band_add_words(struct plan *plan, struct step *step, const struct instruction *instruction) {
    const struct band *band = instruction->band;
    const int64_t sizes[BAND_WORD_RIGHT] = {
        [BAND_WORD_M] = band->m, [BAND_WORD_N] = band->n, [BAND_WORD_K] = band->k};
    table_add_words(plan, sizes, COUNT_OF(sizes));
    add_stack(plan, step, instruction->matrix_buffer, &band->right);
    add_stack(plan, step, instruction->buffer, &band->rows);
}
