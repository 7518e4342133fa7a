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
/* A call cannot be interrupted, so its multiply-adds, times the bytes of an element, are at most
 * this many: a few tens of milliseconds. */
#define LONGEST_CALL ((int64_t)1 << 33)
/* A thinner block is as slow, since it waits for memory. */
#define LEAST_BUSY_SIDE 32

#define NANOSECONDS_PER_MULTIPLY 0.02
#define NANOSECONDS_PER_ELEMENT_READ 0.1

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(cblas_sgemm) X(cblas_dgemm) X(cblas_cgemm) X(cblas_zgemm)                                    \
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

gpuc_status host_blas_load(void) {
#define SYMBOL(function) {SYMBOL_NAME(function), &api.function},
    static const struct symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libopenblas.so.0", NULL};

    suggest_core();
    setenv("OPENBLAS_NUM_THREADS", "1", true); /* or it starts its threads as it loads */
    TRY(library_load(files, symbols, COUNT_OF(symbols)));
    api.openblas_set_num_threads(1); /* its OpenMP build ignores the variable */
    return GPUC_OK;
}

const char *host_blas_core_name(void) {
    return api.openblas_get_corename();
}

/* Part of a matrix, as BLAS takes it. */
struct operand {
    const void *first;
    int leading;
    bool transposed;
};

/* c (m by n) = a (m by k) times b (k by n), plus c if it `adds`. */
struct block {
    gpuc_dtype dtype;
    int m, n, k;
    struct operand a, b;
    void *c;
    int c_leading;
    bool adds;
};

static enum CBLAS_TRANSPOSE transposition(struct operand operand) {
    return operand.transposed ? CblasTrans : CblasNoTrans;
}

static void multiply_block(const struct block *block) {
#define GEMM(routine, one, kept)                                                                   \
    api.routine(CblasRowMajor, transposition(block->a), transposition(block->b), block->m,         \
                block->n, block->k, one, block->a.first, block->a.leading, block->b.first,         \
                block->b.leading, kept, block->c, block->c_leading)

    if (block->dtype == GPUC_FLOAT32)
        GEMM(cblas_sgemm, 1, block->adds);
    else if (block->dtype == GPUC_FLOAT64)
        GEMM(cblas_dgemm, 1, block->adds);
    else if (block->dtype == GPUC_COMPLEX64)
        GEMM(cblas_cgemm, (float[2]){1}, (float[2]){block->adds});
    else
        GEMM(cblas_zgemm, (double[2]){1}, (double[2]){block->adds});
}

struct product {
    const struct matmul *matmul;
    const char *a, *b;
    char *c;
    int64_t height, width; /* of a whole block */
    int64_t down, along;   /* blocks in each matrix of c */
    int64_t blocks;        /* in all of them */
    int64_t terms;         /* of a whole stretch */
    int64_t first_block, first_term;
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
    product->blocks = matmul->batch * product->down * product->along;
    int64_t area = max64(product->height, LEAST_BUSY_SIDE) * max64(product->width, LEAST_BUSY_SIDE);
    int64_t most_terms = LONGEST_CALL / (int64_t)dtypes[matmul->dtype].size / area;
    product->terms = ceil_div(matmul->k, ceil_div(matmul->k, most_terms));
}

int64_t host_blas_count_parts(const struct matmul *matmul) {
    struct product product = {.matmul = matmul};
    choose_blocks(&product);
    return product.blocks * ceil_div(matmul->k, product.terms);
}

static struct operand operand_at(const char *buffer, const struct matrix *matrix, int64_t size,
                                 int64_t number, int64_t row, int64_t column) {
    return (struct operand){
        .first = buffer + matrix_position(matrix, number, row, column) * size,
        .leading = (int)matrix->leading,
        .transposed = matrix->transposed,
    };
}

static void multiply_blocks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct product *product = context;
    const struct matmul *matmul = product->matmul;
    int64_t size = (int64_t)dtypes[matmul->dtype].size;
    int64_t term = product->first_term;
    for (int64_t index = product->first_block + first; index < product->first_block + end;
         index++) {
        int64_t column = index % product->along * product->width;
        int64_t row = index / product->along % product->down * product->height;
        int64_t number = index / product->along / product->down;
        multiply_block(&(struct block){
            .dtype = (gpuc_dtype)matmul->dtype,
            .m = (int)min64(product->height, matmul->m - row),
            .n = (int)min64(product->width, matmul->n - column),
            .k = (int)min64(product->terms, matmul->k - term),
            .a = operand_at(product->a, &matmul->a, size, number, row, term),
            .b = operand_at(product->b, &matmul->b, size, number, term, column),
            .c = product->c + matrix_position(&matmul->c, number, row, column) * size,
            .c_leading = (int)matmul->c.leading,
            .adds = term > 0,
        });
    }
}

/* The same stretch of every block comes first, so that threads can share them. */
void host_blas_multiply(const struct matmul *matmul, int64_t first, int64_t end, const void *a,
                        const void *b, void *c) {
    struct product product = {.matmul = matmul, .a = a, .b = b, .c = c};
    choose_blocks(&product);
    double m = (double)product.height, n = (double)product.width;
    double nanoseconds = (double)product.terms * (m * n * NANOSECONDS_PER_MULTIPLY +
                                                  (m + n) * NANOSECONDS_PER_ELEMENT_READ);
    for (int64_t part = first, blocks; part < end; part += blocks) {
        product.first_block = part % product.blocks;
        product.first_term = part / product.blocks * product.terms;
        blocks = min64(end - part, product.blocks - product.first_block);
        threads_share(threads_worth_using(blocks, (double)blocks * nanoseconds), blocks,
                      multiply_blocks, &product);
    }
}
