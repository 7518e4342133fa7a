/* Matrix products, by CLBlast. With beta 0 it never reads the old contents of the result. It
 * allocates the padded copies that large products need, so a product takes no workspace. */
#include "daemon/device/opencl/opencl.h"
#include "proto/dtype.h"

#include <clblast_c.h>

/* A matrix, or a batch of them, as CLBlast takes it. Units are elements. */
struct operand {
    cl_mem slab;
    size_t offset, leading, stride;
    CLBlastTranspose transpose;
};

struct product {
    gpuc_dtype dtype;
    bool batched; /* which call to make; without it `batch` is 1 */
    size_t batch, m, n, k;
    struct operand a, b, c;
};

#define SHAPE(p) CLBlastLayoutRowMajor, (p)->a.transpose, (p)->b.transpose, (p)->m, (p)->n, (p)->k
#define MATRIX(operand) (operand).slab, (operand).offset, (operand).leading
#define MATRICES(operand) MATRIX(operand), (operand).stride

#define GEMM(letter, p, one, zero, queue)                                                          \
    (!(p)->batched                                                                                 \
         ? CLBlast##letter##gemm(SHAPE(p), one, MATRIX((p)->a), MATRIX((p)->b), zero,              \
                                 MATRIX((p)->c), queue, NULL)                                      \
         : CLBlast##letter##gemmStridedBatched(SHAPE(p), one, MATRICES((p)->a), MATRICES((p)->b),  \
                                               zero, MATRICES((p)->c), (p)->batch, queue, NULL))

static CLBlastStatusCode gemm(cl_command_queue queue, const struct product *p) {
    switch (p->dtype) {
    case GPUC_FLOAT32:
        return GEMM(S, p, 1, 0, &queue);
    case GPUC_FLOAT64:
        return GEMM(D, p, 1, 0, &queue);
    case GPUC_COMPLEX64:
        return GEMM(C, p, (cl_float2){{1}}, (cl_float2){{0}}, &queue);
    case GPUC_COMPLEX128:
        return GEMM(Z, p, (cl_double2){{1}}, (cl_double2){{0}}, &queue);
    default:
        return CLBlastNotImplemented;
    }
}

/* Whether CLBlast multiplies matrices of this size where they lie. Only then is its batched call
 * right: the kernel for larger ones ignores the offset and the batch stride of any operand that
 * needs no padding. That kernel would want a copy of an operand at offset 1, which gives it away.
 */
static gpuc_status is_direct(cl_command_queue queue, const struct matmul *matmul, bool *direct) {
    static __typeof__(CLBlastSGemmTempBufferSize) *const copy_size[GPUC_DTYPE_COUNT] = {
        [GPUC_FLOAT32] = CLBlastSGemmTempBufferSize,
        [GPUC_FLOAT64] = CLBlastDGemmTempBufferSize,
        [GPUC_COMPLEX64] = CLBlastCGemmTempBufferSize,
        [GPUC_COMPLEX128] = CLBlastZGemmTempBufferSize,
    };
    size_t m = matmul->m, n = matmul->n, k = matmul->k, bytes = 0;
    TRY(opencl_status(copy_size[matmul->dtype](CLBlastLayoutRowMajor, CLBlastTransposeNo,
                                               CLBlastTransposeNo, m, n, k, 1, k, 0, n, 0, n,
                                               &queue, &bytes),
                      "CLBlastGemmTempBufferSize"));
    *direct = bytes == 0;
    return GPUC_OK;
}

/* CLBlast builds a program on its first call, which takes seconds. A product of 1 by 1 matrices
 * has that happen here instead of on a stream. */
static gpuc_status build_program(struct opencl_device *device, gpuc_dtype dtype, bool batched) {
    atomic_bool *built = &device->product_built[dtype][batched];
    if (*built)
        return GPUC_OK;

    cl_double2 zeros[2] = {0};
    cl_int code;
    AUTO(clReleaseMemObject)
    cl_mem slab = clCreateBuffer(device->context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &code);
    TRY(opencl_status(code, "clCreateBuffer"));
    struct operand factor = {.slab = slab, .leading = 1, .transpose = CLBlastTransposeNo};
    struct operand result = {.slab = slab, .offset = 1, .leading = 1, .stride = 1};
    struct product product = {dtype, batched, 1, 1, 1, 1, factor, factor, result};
    TRY(opencl_status(gemm(device->service, &product), "CLBlastGemm"));
    TRY(OPENCL_CALL(clFinish, device->service));
    *built = true;
    return GPUC_OK;
}

static gpuc_status prepare(struct opencl_device *device, const struct matmul *matmul,
                           struct opencl_routine *routine) {
    if (matmul->batch > 1)
        TRY(is_direct(device->service, matmul, &routine->batched));
    return build_program(device, matmul->dtype, routine->batched);
}

gpuc_status opencl_load_matmul(struct opencl_device *device, const struct matmul *matmul,
                               struct opencl_routine *routine) {
    if (matmul->batch == 1 && device->product_built[matmul->dtype][false])
        return GPUC_OK;
    /* CLBlast's caches serve all devices and are safe to read from any thread. Two threads that
     * miss at once both fill them, which some of its builds treat as an error. */
    static pthread_mutex_t filling_caches = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&filling_caches);
    gpuc_status status = prepare(device, matmul, routine);
    pthread_mutex_unlock(&filling_caches);
    return status;
}

void opencl_forget_matmuls(void) {
    CLBlastClearCache();
}

/* Describes the step's buffer `place`, which holds matrices of `rows` by `columns`. */
static gpuc_status describe_operand(const struct launch *launch, int place, struct matrix matrix,
                                    int64_t rows, int64_t columns, struct operand *operand) {
    const struct matmul *matmul = &launch->step->matmul;
    struct region region = launch->buffers[launch->step->buffers[place]];
    size_t offset = region.offset / dtypes[matmul->dtype].size + matrix.offset;
    int64_t lines = matrix.transposed ? columns : rows;
    int64_t line_length = matrix.transposed ? rows : columns;
    size_t end = offset + (matmul->batch - 1) * matrix.batch_stride + (lines - 1) * matrix.leading +
                 line_length;
    if (end > INT32_MAX)
        return FAIL(GPUC_OVER_LIMIT, "a matrix ends at element %zu, past CLBlast's 32-bit indices",
                    end);
    *operand = (struct operand){
        .slab = region.slab,
        .offset = offset,
        .leading = matrix.leading,
        .stride = matrix.batch_stride,
        .transpose = matrix.transposed ? CLBlastTransposeYes : CLBlastTransposeNo,
    };
    return GPUC_OK;
}

gpuc_status opencl_launch_matmul(cl_command_queue queue, const struct launch *launch) {
    /* The batch is the third axis of CLBlast's grid, which NVIDIA limits. */
    enum { MAX_BATCH = 65535 };
    const struct opencl_routine *routine = launch->routine;
    const struct matmul *matmul = &launch->step->matmul;
    int64_t m = matmul->m, n = matmul->n, k = matmul->k;
    struct product p = {
        .dtype = matmul->dtype, .batched = routine->batched, .m = m, .n = n, .k = k};
    TRY(describe_operand(launch, MATMUL_A, matmul->a, m, k, &p.a));
    TRY(describe_operand(launch, MATMUL_B, matmul->b, k, n, &p.b));
    TRY(describe_operand(launch, MATMUL_C, matmul->c, m, n, &p.c));

    for (int64_t left = matmul->batch; left > 0; left -= (int64_t)p.batch) {
        p.batch = p.batched ? min64(left, MAX_BATCH) : 1;
        TRY(opencl_status(gemm(queue, &p), "CLBlastGemm"));
        p.a.offset += p.batch * p.a.stride;
        p.b.offset += p.batch * p.b.stride;
        p.c.offset += p.batch * p.c.stride;
    }
    return GPUC_OK;
}
