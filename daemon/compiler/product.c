/* Matrix products: a skinny or banded product, or a call of the device's library, where that pays.
 * Otherwise a fused sum of products. */
#include "daemon/compiler/passes.h"
#include "proto/domain.h"

/* Up to this many multiply-adds for each matrix, a library's tiles are mostly empty. */
#define TINY_PRODUCT 4096
/* The most calls that one product is made of, before long ones are cut. */
#define MOST_CALLS 64
/* Fewer sums side by side would not fill a vector of the host. */
#define FEWEST_VECTOR_SUMS 8

/* A stack of matrices in row-major order: one for each of the result's, or one for all. */
struct stack {
    struct value *value;
    int64_t count, rows, columns;
};

/* With a matrix for each of the result's. */
static struct value *broadcast_stack(struct compiler *c, struct value *value,
                                     const gpuc_shape *shape, const gpuc_shape *result) {
    gpuc_shape full = *result;
    full.dims[full.rank - 2] = shape->dims[shape->rank - 2];
    full.dims[full.rank - 1] = shape->dims[shape->rank - 1];
    struct layout broadcast = layout_broadcast(shape, &full);
    return ir_view(&c->ir, value, &broadcast);
}

static struct stack stack_of(struct compiler *c, struct value *value, const gpuc_shape *shape,
                             const gpuc_shape *result) {
    struct stack stack = {value, 1, shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]};
    if (value->is.size == stack.rows * stack.columns)
        return stack;
    stack.value = broadcast_stack(c, value, shape, result);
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

/* ---- The library reads views in place ---- */

/* An operand as the library sees it. */
struct library_operand {
    struct value *value; /* whose buffer it reads */
    struct matrix matrix;
    int64_t call_stride;
    int64_t copied; /* elements, if it is a view that the library cannot take */
};

/* The stack is seen as `outer` stacks of equal size, of which each call takes one. */
static bool describe_view(const struct stack *stack, int64_t outer, struct library_operand *out) {
    struct layout view;
    gpuc_shape shape = {4, {outer, stack->count / outer, stack->rows, stack->columns}};
    if (!layout_reshape(stack->value->is.layout, &shape, &view))
        return false;
    int64_t down = view.strides[2], along = view.strides[3];
    bool transposed = along != 1;
    struct matrix matrix = {view.offset, view.strides[1], transposed ? along : down, transposed};
    *out = (struct library_operand){stack->value->is.operands[0], matrix, view.strides[0], 0};
    return (!transposed || down == 1) && matrix.batch_stride >= 0 &&
           matrix.leading >= (transposed ? stack->rows : stack->columns) &&
           matrix.leading <= INT32_MAX;
}

static struct library_operand library_operand(const struct stack *stack, int64_t outer) {
    struct library_operand operand;
    bool is_view = stack->value->is.kind == VALUE_VIEW;
    if (is_view && describe_view(stack, min64(outer, stack->count), &operand))
        return operand;
    return (struct library_operand){
        stack->value,
        {.batch_stride = batch_stride(stack), .leading = stack->columns},
        stack->count / outer * batch_stride(stack),
        is_view ? stack->value->is.size : 0};
}

/* Exchanges the axis that a call's batch runs along with the one that the calls run along. */
static void exchange_batch_axes(struct matmul_calls *calls) {
    struct matmul *first = &calls->first;
    int64_t *within[] = {&first->batch, &first->a.batch_stride, &first->b.batch_stride,
                         &first->c.batch_stride};
    int64_t *between[] = {&calls->count, &calls->a_stride, &calls->b_stride, &calls->c_stride};
    for (size_t i = 0; i < COUNT_OF(within); i++) {
        int64_t kept = *within[i];
        *within[i] = *between[i];
        *between[i] = kept;
    }
}

/* Where every matrix of `a` meets the same `b`, they may be the rows of one. */
static void join_rows(struct matmul *matmul) {
    if (matmul->b.batch_stride != 0 || matmul->a.transposed ||
        matmul->a.batch_stride != matmul->m * matmul->a.leading ||
        matmul->c.batch_stride != matmul->m * matmul->n || matmul->batch * matmul->m > INT32_MAX)
        return;
    matmul->m *= matmul->batch;
    matmul->batch = 1;
    matmul->a.batch_stride = matmul->c.batch_stride = 0;
}

struct library_product {
    struct matmul_calls calls;
    struct library_operand a, b;
};

static struct library_product in_calls(struct matmul matmul, const struct stack *a,
                                       const struct stack *b, int64_t outer) {
    struct library_product product = {.a = library_operand(a, outer),
                                      .b = library_operand(b, outer)};
    matmul.batch /= outer;
    matmul.a = product.a.matrix;
    matmul.b = product.b.matrix;
    matmul.c = (struct matrix){.batch_stride = matmul.m * matmul.n, .leading = matmul.n};
    struct matmul_calls *calls = &product.calls;
    *calls = (struct matmul_calls){matmul, outer, product.a.call_stride, product.b.call_stride,
                                   matmul.batch * matmul.c.batch_stride};
    if (outer > matmul.batch && calls->a_stride >= 0 && calls->b_stride >= 0)
        exchange_batch_axes(calls);
    join_rows(&calls->first);
    return product;
}

/* A call's batch has one stride. Views such as the heads of attention have two, and take a call for
 * each place along one of them, unless those would be so small that a copy is quicker. */
static struct value *library_product(struct compiler *c, struct matmul matmul,
                                     const gpuc_shape *shape, const struct stack *a,
                                     const struct stack *b) {
    struct library_product best = in_calls(matmul, a, b, 1);
    int64_t outer = 1;
    for (int axis = 0; axis < shape->rank - 2; axis++) {
        struct library_product other = in_calls(matmul, a, b, outer *= shape->dims[axis]);
        int64_t spared = best.a.copied + best.b.copied - other.a.copied - other.b.copied;
        if (spared > 0 && other.calls.count <= MOST_CALLS &&
            matmul_call_pays(c->target, &other.calls.first, spared / other.calls.count))
            best = other;
    }
    return ir_matmul(&c->ir, &best.calls, best.a.value, best.b.value);
}

/* ---- Choosing how ---- */

static bool library_has(const struct compiler *c, const struct matmul *matmul) {
    return (c->target->matmul_dtypes >> matmul->dtype & 1) && matmul->k > 1 &&
           matmul->m * matmul->n * matmul->k > TINY_PRODUCT &&
           max64(max64(matmul->batch, matmul->k), max64(matmul->m, matmul->n)) <= INT32_MAX;
}

/* A product with a vector reads each element once, which a fused reduction does as fast. */
static bool suits_library(const struct compiler *c, const struct matmul *matmul) {
    return library_has(c, matmul) && matmul->m > 1 && matmul->n > 1;
}

/* But the host's interpreter does not. So it has loops for a matrix that lies in an input. */
static bool suits_host_loops(const struct compiler *c, const struct matmul *matmul,
                             const struct stack *a, const struct stack *b) {
    struct library_operand matrix = library_operand(matmul->m == 1 ? b : a, 1);
    return c->target->dialect == DIALECT_NONE && library_has(c, matmul) &&
           is_vector_product(matmul) && matmul->m * matmul->n >= FEWEST_VECTOR_SUMS &&
           matrix.value->is.kind == VALUE_INPUT;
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
    if (band_suits(c->target, &matmul))
        return ir_band(&c->ir, &matmul, broadcast_stack(c, a, a_shape, shape),
                       broadcast_stack(c, b, b_shape, shape));
    if (dtype_is_half(a->is.dtype) && !suits_library(c, &matmul))
        return lower_matmul(c, lower_convert(c, a, GPUC_FLOAT32), a_shape,
                            lower_convert(c, b, GPUC_FLOAT32), b_shape, shape);

    struct stack left = stack_of(c, a, a_shape, shape), right = stack_of(c, b, b_shape, shape);
    return suits_library(c, &matmul) || suits_host_loops(c, &matmul, &left, &right)
               ? library_product(c, matmul, shape, &left, &right)
               : sum_of_products(c, &matmul, &left, &right);
}
