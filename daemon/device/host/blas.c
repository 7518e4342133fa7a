/* OpenBLAS runs on one thread, and a product is cut into blocks for ours. So the host has no second
 * set of threads to compete with the first, and no result depends on how many there are. */
#include "daemon/device/host/blas.h"

#include "daemon/device/host/threads.h"
#include "daemon/device/library.h"

#include <cblas.h>

/* A block's operands are packed anew for it, which larger blocks repay better. So blocks are cut
 * below the larger side only until there are enough to share. */
#define LARGE_BLOCK_SIDE 1024
#define SMALL_BLOCK_SIDE 256
#define ENOUGH_BLOCKS 16
/* gemv may add one term after another, which loses too much in a longer sum. gemm adds blocks. */
#define LONGEST_GEMV 65536

#define NANOSECONDS_PER_MULTIPLY 0.02
#define NANOSECONDS_PER_ELEMENT_READ 0.1

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(cblas_sgemm) X(cblas_dgemm) X(cblas_cgemm) X(cblas_zgemm)                                    \
    X(cblas_sgemv) X(cblas_dgemv) X(cblas_cgemv) X(cblas_zgemv)                                    \
    X(openblas_get_corename) X(openblas_set_num_threads)
/* clang-format on */

static struct { FUNCTIONS(LIBRARY_POINTER) } api;

/* OpenBLAS goes by model number, and gives a processor newer than itself its slowest kernels. */
static void suggest_core(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        setenv("OPENBLAS_CORETYPE", "SkylakeX", false);
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        setenv("OPENBLAS_CORETYPE", "Haswell", false);
#endif
}

gpuc_status blas_load(void) {
#define SYMBOL(function) {SYMBOL_NAME(function), &api.function},
    static const struct symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libopenblas.so.0", NULL};

    suggest_core();
    setenv("OPENBLAS_NUM_THREADS", "1", true); /* or it starts its threads as it loads */
    TRY(library_load(files, symbols, COUNT_OF(symbols)));
    api.openblas_set_num_threads(1); /* its OpenMP build ignores the variable */
    return GPUC_OK;
}

const char *blas_core_name(void) {
    return api.openblas_get_corename();
}

/* Part of a matrix, as BLAS takes it. */
struct operand {
    const void *first;
    int leading;
    bool transposed;
};

/* c (m by n) = a (m by k) times b (k by n). */
struct block {
    gpuc_dtype dtype;
    int m, n, k;
    struct operand a, b;
    void *c;
    int c_leading;
};

static const float complex64_one[2] = {1}, complex64_zero[2];
static const double complex128_one[2] = {1}, complex128_zero[2];

/* Calls the routine for a type. Its arguments are `before`, 1, `between`, 0 and `after`. */
#define ITEMS(...) __VA_ARGS__
#define CALL_BLAS(dtype, routine, before, between, after)                                          \
    ((dtype) == GPUC_FLOAT32                                                                       \
         ? api.cblas_s##routine(ITEMS before, 1, ITEMS between, 0, ITEMS after)                    \
     : (dtype) == GPUC_FLOAT64                                                                     \
         ? api.cblas_d##routine(ITEMS before, 1, ITEMS between, 0, ITEMS after)                    \
     : (dtype) == GPUC_COMPLEX64                                                                   \
         ? api.cblas_c##routine(ITEMS before, complex64_one, ITEMS between, complex64_zero,        \
                                ITEMS after)                                                       \
         : api.cblas_z##routine(ITEMS before, complex128_one, ITEMS between, complex128_zero,      \
                                ITEMS after))

static enum CBLAS_TRANSPOSE transposition(struct operand operand) {
    return operand.transposed ? CblasTrans : CblasNoTrans;
}

static struct operand transpose(struct operand operand) {
    operand.transposed = !operand.transposed;
    return operand;
}

/* `matrix` is `rows` by k, `column` is k by 1, and the results are `step` elements apart. */
static void multiply_column(const struct block *block, struct operand matrix, int rows,
                            struct operand column, int step) {
    int stored_rows = matrix.transposed ? block->k : rows;
    int stored_columns = matrix.transposed ? rows : block->k;
    CALL_BLAS(block->dtype, gemv,
              (CblasRowMajor, transposition(matrix), stored_rows, stored_columns),
              (matrix.first, matrix.leading, column.first, column.transposed ? 1 : column.leading),
              (block->c, step));
}

static void multiply_block(const struct block *block) {
    struct operand a = block->a, b = block->b;
    if (block->n == 1 && block->k <= LONGEST_GEMV)
        multiply_column(block, a, block->m, b, block->c_leading);
    else if (block->m == 1 && block->k <= LONGEST_GEMV)
        multiply_column(block, transpose(b), block->n, transpose(a), 1);
    else
        CALL_BLAS(block->dtype, gemm,
                  (CblasRowMajor, transposition(a), transposition(b), block->m, block->n, block->k),
                  (a.first, a.leading, b.first, b.leading), (block->c, block->c_leading));
}

struct product {
    const struct matmul *matmul;
    char *a, *b, *c;
    int64_t height, width; /* of a whole block */
    int64_t down, along;   /* blocks in each matrix of c */
};

static void choose_blocks(struct product *product) {
    const struct matmul *matmul = product->matmul;
    for (product->down = product->along = 1;;) {
        product->height = ceil_div(matmul->m, product->down);
        product->width = ceil_div(matmul->n, product->along);
        bool enough = matmul->batch * product->down * product->along >= ENOUGH_BLOCKS;
        if (max64(product->height, product->width) <=
            (enough ? LARGE_BLOCK_SIDE : SMALL_BLOCK_SIDE))
            break;
        *(product->height >= product->width ? &product->down : &product->along) *= 2;
    }
    product->down = ceil_div(matmul->m, product->height);
    product->along = ceil_div(matmul->n, product->width);
}

static struct operand operand_at(const char *buffer, const struct matrix *matrix, int64_t size,
                                 int64_t number, int64_t row, int64_t column) {
    int64_t within =
        matrix->transposed ? column * matrix->leading + row : row * matrix->leading + column;
    return (struct operand){
        .first = buffer + (matrix->offset + number * matrix->batch_stride + within) * size,
        .leading = (int)matrix->leading,
        .transposed = matrix->transposed,
    };
}

static void multiply_blocks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct product *product = context;
    const struct matmul *matmul = product->matmul;
    int64_t size = (int64_t)dtypes[matmul->dtype].size;
    for (int64_t index = first; index < end; index++) {
        int64_t column = index % product->along * product->width;
        int64_t row = index / product->along % product->down * product->height;
        int64_t number = index / product->along / product->down;
        multiply_block(&(struct block){
            .dtype = (gpuc_dtype)matmul->dtype,
            .m = (int)min64(product->height, matmul->m - row),
            .n = (int)min64(product->width, matmul->n - column),
            .k = (int)matmul->k,
            .a = operand_at(product->a, &matmul->a, size, number, row, 0),
            .b = operand_at(product->b, &matmul->b, size, number, 0, column),
            .c = product->c + ((number * matmul->m + row) * matmul->n + column) * size,
            .c_leading = (int)matmul->n,
        });
    }
}

static char *buffer_address(const struct launch *launch, int place) {
    struct region region = launch->buffers[launch->step->buffers[place]];
    return (char *)region.slab + region.offset;
}

void blas_multiply(const struct launch *launch) {
    const struct matmul *matmul = &launch->step->matmul;
    struct product product = {.matmul = matmul,
                              .a = buffer_address(launch, MATMUL_A),
                              .b = buffer_address(launch, MATMUL_B),
                              .c = buffer_address(launch, MATMUL_C)};
    choose_blocks(&product);

    double m = (double)matmul->m, n = (double)matmul->n;
    double nanoseconds =
        (double)matmul->batch * (double)matmul->k *
        (m * n * NANOSECONDS_PER_MULTIPLY + (m + n) * NANOSECONDS_PER_ELEMENT_READ);
    int64_t blocks = matmul->batch * product.down * product.along;
    threads_share(threads_worth_using(blocks, nanoseconds), blocks, multiply_blocks, &product);
}
