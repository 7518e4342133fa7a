#include "daemon/device/host/vectors.h"

#include "daemon/device/host/copy.h"
#include "daemon/device/host/folds.h"
#include "daemon/device/host/simd.h"
#include "daemon/device/host/threads.h"

#include <string.h>

/* Results in a block, where each has a line of the matrix, and where every line has them all. */
#define LINES_BLOCK 64
#define MOST_ACROSS_BLOCK 1024
/* Across lines, terms are added in fours, this many fours make a subtotal, and so on. */
#define SUBTOTAL_TERMS 8
#define NANOSECONDS_PER_BYTE 0.02

/* Units are elements. */
struct product {
    const struct matmul *matmul;
    const struct matrix *matrix, *vector;
    const char *matrices, *vectors;
    char *results;
    int64_t count, block, blocks; /* of one product's results */
    int64_t vector_step, first_part;
    bool is_across; /* memory runs from result to result, and not along a sum */
};

static struct product describe(const struct matmul *matmul) {
    bool is_row = matmul->m == 1;
    struct product product = {matmul, is_row ? &matmul->b : &matmul->a,
                              is_row ? &matmul->a : &matmul->b, .count = matmul->m * matmul->n};
    product.vector_step = !product.vector->transposed == is_row ? 1 : product.vector->leading;
    product.is_across = !product.matrix->transposed == is_row;
    product.blocks = ceil_div(product.count, product.is_across ? MOST_ACROSS_BLOCK : LINES_BLOCK);
    product.block = ceil_div(product.count, product.blocks);
    product.blocks = ceil_div(product.count, product.block);
    return product;
}

int64_t host_vectors_count_parts(const struct matmul *matmul) {
    return matmul->batch * describe(matmul).blocks;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

/* Sets `sums` to the sum of some lines, each times its weight. */
#define DEFINE_WEIGHING(T)                                                                         \
    FOR_EACH_PROCESSOR static void weigh_few_##T(T *restrict sums, int64_t count, const T *line,   \
                                                 int64_t pitch, const T *weight, int64_t lines) {  \
        memset(sums, 0, (size_t)count * sizeof(T));                                                \
        for (; lines >= 4; lines -= 4, line += 4 * pitch, weight += 4) {                           \
            T w0 = weight[0], w1 = weight[1], w2 = weight[2], w3 = weight[3];                      \
            EACH_LANE(count)                                                                       \
                sums[lane] += (line[lane] * w0 + line[pitch + lane] * w1) +                        \
                              (line[2 * pitch + lane] * w2 + line[3 * pitch + lane] * w3);         \
        }                                                                                          \
        for (; lines > 0; lines--, line += pitch, weight++)                                        \
            EACH_LANE(count)                                                                       \
                sums[lane] += line[lane] * *weight;                                                \
    }
DEFINE_WEIGHING(float)
DEFINE_WEIGHING(double)

/* NOLINTEND(bugprone-macro-parentheses) */

static void weigh(const struct product *product, void *sums, int64_t count, const char *line,
                  const char *weights, int64_t lines) {
    gpuc_dtype dtype = (gpuc_dtype)product->matmul->dtype;
    int64_t pitch = product->matrix->leading, size = (int64_t)dtypes[dtype].size, span = 4;
    while (span * SUBTOTAL_TERMS < lines)
        span *= SUBTOTAL_TERMS;
    if (span == 4 && dtype == GPUC_FLOAT32)
        return weigh_few_float(sums, count, (const float *)line, pitch, (const float *)weights,
                               lines);
    if (span == 4)
        return weigh_few_double(sums, count, (const double *)line, pitch, (const double *)weights,
                                lines);
    double subtotals[MOST_ACROSS_BLOCK];
    weigh(product, sums, count, line, weights, span);
    for (int64_t done = span; done < lines; done += span) {
        weigh(product, subtotals, count, line + done * pitch * size, weights + done * size,
              min64(span, lines - done));
        fold_for_op(OP_add, dtype)->pairs(sums, sums, subtotals, count);
    }
}

static void multiply_block(const struct product *product, int64_t part) {
    const struct matmul *matmul = product->matmul;
    int64_t size = (int64_t)dtypes[matmul->dtype].size, number = part / product->blocks;
    int64_t first = part % product->blocks * product->block;
    int64_t count = min64(product->block, product->count - first);
    const char *matrix = product->matrices + matrix_position(product->matrix, number, 0, 0) * size;
    char *results = product->results + (matrix_position(&matmul->c, number, 0, 0) + first) * size;

    double vector[LONGEST_VECTOR_SUM], sum[LANES];
    copy_gather(vector, product->vectors + matrix_position(product->vector, number, 0, 0) * size,
                &(struct pattern){1, {{matmul->k, product->vector_step}}}, (size_t)size);
    if (product->is_across)
        return weigh(product, results, count, matrix + first * size, (const char *)vector,
                     matmul->k);
    for (int64_t i = 0; i < count; i++) {
        const char *line = matrix + (first + i) * product->matrix->leading * size;
        fold_for_products((gpuc_dtype)matmul->dtype)->dots(sum, line, vector, 1, matmul->k);
        memcpy(results + i * size, sum, (size_t)size);
    }
}

static void multiply_blocks(void *context, UNUSED int thread, int64_t first, int64_t end) {
    const struct product *product = context;
    for (int64_t part = first; part < end; part++)
        multiply_block(product, product->first_part + part);
}

void host_vectors_multiply(const struct matmul *matmul, int64_t first, int64_t end, const void *a,
                           const void *b, void *c) {
    struct product product = describe(matmul);
    product.matrices = matmul->m == 1 ? b : a;
    product.vectors = matmul->m == 1 ? a : b;
    product.results = c;
    product.first_part = first;
    double bytes =
        (double)((end - first) * product.block * matmul->k) * (double)dtypes[matmul->dtype].size;
    threads_share(threads_worth_using(end - first, bytes * NANOSECONDS_PER_BYTE), end - first,
                  multiply_blocks, &product);
}
