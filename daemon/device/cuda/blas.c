/* cuBLASLt's matrices are column-major, in which ours read as their transposes. So it is asked for
 * c' = b' a', and its operand A is our b.
 *
 * No epilogue is used, since none is known to give the bits of the separate steps. The library adds
 * a bias before it rounds to a half type, does not say what its relu makes of NaN and -0, and may
 * choose an algorithm that sums in another order. */
#include "daemon/device/cuda/blas.h"

#include "daemon/device/cuda/toolkit.h"

#define FUNCTIONS(X)                                                                               \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtMatmul)                                                                              \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)

static struct { FUNCTIONS(LIBRARY_POINTER) } api;

struct product {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulAlgo_t algorithm;
};

DEFINE_AUTO(struct product *, product_free)

/* Never TF32, and never an accumulator narrower than float32. */
static const struct {
    cudaDataType_t data, scale;
    cublasComputeType_t compute;
} types[GPUC_DTYPE_COUNT] = {
    [GPUC_FLOAT16] = {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [GPUC_BFLOAT16] = {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [GPUC_FLOAT32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [GPUC_FLOAT64] = {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
    [GPUC_COMPLEX64] = {CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F},
    [GPUC_COMPLEX128] = {CUDA_C_64F, CUDA_C_64F, CUBLAS_COMPUTE_64F},
};

static gpuc_status check(cublasStatus_t result, const char *call) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return GPUC_OK;
    return FAIL(result == CUBLAS_STATUS_ALLOC_FAILED ? GPUC_OUT_OF_MEMORY : GPUC_DEVICE_FAILED,
                "%s: %s", call, api.cublasLtGetStatusString(result));
}

#define CALL(function, ...) check(api.function(__VA_ARGS__), #function)
#define SET(kind, object, attribute, type, value)                                                  \
    CALL(cublasLt##kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

gpuc_status blas_load(void) {
    static const struct symbol symbols[] = {FUNCTIONS(LIBRARY_SYMBOL)};
    return toolkit_load("cublasLt", symbols, COUNT_OF(symbols));
}

void blas_done(struct blas *blas) {
    if (blas->handle)
        api.cublasLtDestroy(blas->handle);
}

static gpuc_status open_handle(struct blas *blas) {
    pthread_mutex_lock(&blas->lock);
    gpuc_status status = blas->handle ? GPUC_OK : CALL(cublasLtCreate, &blas->handle);
    pthread_mutex_unlock(&blas->lock);
    return status;
}

static gpuc_status describe(const struct matmul *matmul, const struct matrix *matrix, int64_t rows,
                            int64_t columns, cublasLtMatrixLayout_t *layout) {
    TRY(CALL(cublasLtMatrixLayoutCreate, layout, types[matmul->dtype].data,
             (uint64_t)(matrix->transposed ? rows : columns),
             (uint64_t)(matrix->transposed ? columns : rows), matrix->leading));
    TRY(SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
            (int32_t)matmul->batch));
    return SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               matrix->batch_stride);
}

/* In bytes, of the start of every row. */
static uint32_t alignment(const struct matmul *matmul, const struct matrix *matrix) {
    uint64_t steps = (uint64_t)(matrix->offset | matrix->batch_stride | matrix->leading);
    return 1U << __builtin_ctzll(steps * dtypes[matmul->dtype].size | DEVICE_ALIGNMENT);
}

static gpuc_status describe_operation(const struct matmul *matmul,
                                      cublasLtMatmulDesc_t *operation) {
    TRY(CALL(cublasLtMatmulDescCreate, operation, types[matmul->dtype].compute,
             types[matmul->dtype].scale));
    TRY(SET(MatmulDesc, *operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
            matmul->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(MatmulDesc, *operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
            matmul->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    return SET(MatmulDesc, *operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, int32_t,
               (int32_t)matmul->units);
}

static gpuc_status describe_preference(const struct matmul *matmul,
                                       cublasLtMatmulPreference_t *preference) {
    TRY(CALL(cublasLtMatmulPreferenceCreate, preference));
    TRY(SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
            (uint64_t)matmul->workspace));
    TRY(SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    TRY(SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t,
            alignment(matmul, &matmul->b)));
    TRY(SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t,
            alignment(matmul, &matmul->a)));
    TRY(SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t,
            alignment(matmul, &matmul->c)));
    return SET(MatmulPreference, *preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t,
               alignment(matmul, &matmul->c));
}

gpuc_status product_new(struct blas *blas, const struct matmul *matmul, struct product **out) {
    AUTO(product_free) struct product *product = calloc(1, sizeof *product);
    if (!product)
        return FAIL_NO_MEMORY();
    TRY(open_handle(blas));
    TRY(describe_operation(matmul, &product->operation));
    TRY(describe(matmul, &matmul->a, matmul->m, matmul->k, &product->a));
    TRY(describe(matmul, &matmul->b, matmul->k, matmul->n, &product->b));
    TRY(describe(matmul, &matmul->c, matmul->m, matmul->n, &product->c));
    TRY(describe_preference(matmul, &product->preference));

    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    TRY(CALL(cublasLtMatmulAlgoGetHeuristic, blas->handle, product->operation, product->b,
             product->a, product->c, product->c, product->preference, 1, &best, &found));
    if (!found)
        return FAIL(GPUC_DEVICE_FAILED, "cuBLASLt has no algorithm for this matrix product");
    product->algorithm = best.algo;
    *out = TAKE(product);
    return GPUC_OK;
}

void product_free(struct product *product) {
    if (!product)
        return;
    cublasLtMatrixLayout_t layouts[] = {product->a, product->b, product->c};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i])
            api.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (product->preference)
        api.cublasLtMatmulPreferenceDestroy(product->preference);
    if (product->operation)
        api.cublasLtMatmulDescDestroy(product->operation);
    free(product);
}

static void *element(const struct launch *launch, int operand, int64_t offset) {
    struct region region = launch->buffers[launch->step->buffers[operand]];
    return region_address(region) + (size_t)offset * dtypes[launch->step->matmul.dtype].size;
}

gpuc_status product_launch(const struct blas *blas, const struct product *product,
                           const struct launch *launch, CUstream stream) {
    /* As complex numbers, which also read as real ones. */
    static _Alignas(16) const float one_float[2] = {1, 0};
    static _Alignas(16) const double one_double[2] = {1, 0}, zero[2] = {0, 0};
    const struct matmul *matmul = &launch->step->matmul;
    const void *one =
        dtypes[matmul->dtype].part == GPUC_FLOAT64 ? (const void *)one_double : one_float;
    void *c = element(launch, MATMUL_C, matmul->c.offset);
    return CALL(cublasLtMatmul, blas->handle, product->operation, one,
                element(launch, MATMUL_B, matmul->b.offset), product->b,
                element(launch, MATMUL_A, matmul->a.offset), product->a, zero, c, product->c, c,
                product->c, &product->algorithm, element(launch, MATMUL_WORKSPACE, 0),
                (size_t)matmul->workspace, stream);
}
