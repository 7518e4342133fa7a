/* Matrix products: a skinny product or a call of the device's library where that pays, else a fused
 * sum of products. */
#include "daemon/compiler/passes.h"
#include "proto/domain.h"

/* Up to this many multiply-adds for each matrix, a library's tiles are mostly empty. */
#define TINY_PRODUCT 4096
/* Below this many multiply-adds in all, a library has no use for a large workspace. */
#define LARGE_PRODUCT ((int64_t)1 << 28)
#define SMALL_WORKSPACE MIB

/* A stack of matrices in row-major order: one for each of the result's, or one for all. */
struct stack {
    struct value *value;
    int64_t count, rows, columns;
};

static struct stack stack_of(struct compiler *c, struct value *value, const gpuc_shape *shape,
                             const gpuc_shape *result) {
    struct stack stack = {value, 1, shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]};
    if (value->is.size == stack.rows * stack.columns)
        return stack;
    gpuc_shape full = *result;
    full.dims[full.rank - 2] = stack.rows;
    full.dims[full.rank - 1] = stack.columns;
    struct layout broadcast = layout_broadcast(shape, &full);
    stack.value = ir_view(&c->ir, value, &broadcast);
    stack.count = stack.value->is.size / (stack.rows * stack.columns);
    return stack;
}

static int64_t batch_stride(const struct stack *stack) {
    return stack->count > 1 ? stack->rows * stack->columns : 0;
}

static struct value *sum_of_products(struct compiler *c, const struct matmul *sizes,
                                     const struct stack *a, const struct stack *b) {
    gpuc_shape products = {4, {sizes->batch, sizes->m, sizes->n, sizes->k}};
    struct layout a_rows = {products, {batch_stride(a), sizes->k, 0, 1}, 0};
    struct layout b_columns = {products, {batch_stride(b), 0, 1, sizes->n}, 0};
    struct value *terms = ir_apply(&c->ir, OP_multiply, ir_view(&c->ir, a->value, &a_rows),
                                   ir_view(&c->ir, b->value, &b_columns), NULL);
    return ir_reduce(&c->ir, OP_add, terms, sizes->k);
}

/* Describes a view in a library's terms, if it can be. */
static bool describe_view(const struct stack *stack, struct matrix *matrix) {
    struct layout view;
    if (stack->rows == 1 || stack->columns == 1 ||
        !layout_reshape(stack->value->is.layout,
                        &(gpuc_shape){3, {stack->count, stack->rows, stack->columns}}, &view))
        return false;
    int64_t down = view.strides[1], along = view.strides[2];
    bool transposed = along != 1;
    *matrix = (struct matrix){view.offset, view.strides[0], transposed ? along : down, transposed};
    return (!transposed || down == 1) && matrix->batch_stride >= 0 &&
           matrix->leading >= (transposed ? stack->rows : stack->columns) &&
           matrix->leading <= INT32_MAX;
}

/* The value whose buffer the library reads: a view's source if it can, to save a copy. */
static struct value *library_operand(const struct stack *stack, struct matrix *matrix) {
    if (stack->value->is.kind == VALUE_VIEW && describe_view(stack, matrix))
        return stack->value->is.operands[0];
    *matrix = (struct matrix){.batch_stride = batch_stride(stack), .leading = stack->columns};
    return stack->value;
}

static struct value *library_product(struct compiler *c, struct matmul matmul,
                                     const struct stack *a, const struct stack *b) {
    struct value *left = library_operand(a, &matmul.a), *right = library_operand(b, &matmul.b);
    bool one_tall_matrix = matmul.b.batch_stride == 0 && !matmul.a.transposed &&
                           matmul.a.batch_stride == matmul.m * matmul.a.leading &&
                           matmul.batch * matmul.m <= INT32_MAX;
    if (one_tall_matrix) {
        matmul.m *= matmul.batch;
        matmul.batch = 1;
        matmul.a.batch_stride = 0;
    }
    matmul.c = (struct matrix){.batch_stride = matmul.m * matmul.n, .leading = matmul.n};
    matmul.workspace = (int64_t)c->target->matmul_workspace;
    if (matmul.batch * matmul.m * matmul.n * matmul.k < LARGE_PRODUCT)
        matmul.workspace = min64(matmul.workspace, SMALL_WORKSPACE);
    return ir_matmul(&c->ir, &matmul, left, right);
}

/* A product with a vector reads each element once, which a fused reduction does as fast. */
static bool suits_library(const struct compiler *c, const struct matmul *matmul) {
    return (c->target->matmul_dtypes >> matmul->dtype & 1) && matmul->m > 1 && matmul->n > 1 &&
           matmul->k > 1 && matmul->m * matmul->n * matmul->k > TINY_PRODUCT &&
           max64(max64(matmul->batch, matmul->k), max64(matmul->m, matmul->n)) <= INT32_MAX;
}

/* A side of a product as `count` lines of `length` terms: the rows of the left side, or the columns
 * of the right. Returns the value whose buffer has them, which is a view's source if it can be. */
static struct value *lines_of(struct value *value, int64_t length, bool is_right,
                              struct lines *lines) {
    int64_t count = value->is.size / length;
    gpuc_shape shape = {2, {is_right ? length : count, is_right ? count : length}};
    struct layout layout;
    if (value->is.kind == VALUE_VIEW && layout_reshape(value->is.layout, &shape, &layout))
        value = value->is.operands[0];
    else
        layout = layout_contiguous(&shape);
    *lines = (struct lines){count, layout.offset, count > 1 ? layout.strides[is_right] : 0,
                            layout.strides[!is_right]};
    return value;
}

/* NULL unless one side is a few vectors and the other lies in an input, which jobs may share. */
static struct value *skinny_product(struct compiler *c, const struct matmul *sizes, struct value *a,
                                    struct value *b) {
    if (b->is.size != sizes->k * sizes->n)
        return NULL;
    struct lines left, right;
    a = lines_of(a, sizes->k, false, &left);
    b = lines_of(b, sizes->k, true, &right);
    struct skinny by_row = {sizes->dtype, sizes->k, right, left, true};
    struct skinny by_column = {sizes->dtype, sizes->k, left, right, right.count == 1};
    if (right.count >= left.count)
        return b->is.kind == VALUE_INPUT && skinny_suits(c->target, &by_row)
                   ? ir_skinny(&c->ir, &by_row, b, a)
                   : NULL;
    return a->is.kind == VALUE_INPUT && skinny_suits(c->target, &by_column)
               ? ir_skinny(&c->ir, &by_column, a, b)
               : NULL;
}

struct value *lower_matmul(struct compiler *c, struct value *a, const gpuc_shape *a_shape,
                           struct value *b, const gpuc_shape *b_shape, const gpuc_shape *shape) {
    struct matmul matmul = {
        .dtype = a->is.dtype,
        .m = shape->dims[shape->rank - 2],
        .n = shape->dims[shape->rank - 1],
        .k = a_shape->dims[a_shape->rank - 1],
    };
    matmul.batch = shape_size(shape) / (matmul.m * matmul.n);
    if (matmul.k == 0)
        return ir_repeat(&c->ir, ir_constant(&c->ir, a->is.dtype, 0), shape_size(shape));
    struct value *skinny = skinny_product(c, &matmul, a, b);
    if (skinny)
        return skinny;
    if (dtype_is_half(a->is.dtype) && !suits_library(c, &matmul))
        return lower_matmul(c, lower_convert(c, a, GPUC_FLOAT32), a_shape,
                            lower_convert(c, b, GPUC_FLOAT32), b_shape, shape);

    struct stack left = stack_of(c, a, a_shape, shape), right = stack_of(c, b, b_shape, shape);
    return suits_library(c, &matmul) ? library_product(c, matmul, &left, &right)
                                     : sum_of_products(c, &matmul, &left, &right);
}
