/* Stands in for NVIDIA's driver, cuFFT and cuBLAS, so that tests/unit/gpu.c can run our calls to them without a card.
 * It holds them to the documented rules: a current context, addresses inside allocations, and nothing left at the end.
 * It runs no GPU code, and knows only what stream.cl is to do, so it says nothing about the kernels. */
#include <complex.h>
#undef NDEBUG
#include <assert.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64, FATBIN_MAGIC = 0x3a55ed50 };

static const char CLEAR[] = "clear", READ_ALL[] = "read_all";
static int retained, pushed, objects;
static cudaStream_t blas_stream;
static struct {
    char *start;
    size_t bytes;
} blocks[MOST];
static struct {
    int rows, columns, count;
} plans[MOST];

static CUresult in_context(void)
{
    assert(retained && pushed == 1);
    return CUDA_SUCCESS;
}

static CUresult create(void *handle)
{
    void *object = malloc(1);
    memcpy(handle, &object, sizeof object);
    objects++;
    return in_context();
}

static CUresult destroy(void *object)
{
    free(object);
    objects--;
    return in_context();
}

static void *checked(CUdeviceptr address, size_t bytes)
{
    in_context();
    for (int i = 0; i < MOST; i++)
        if (address >= (uintptr_t)blocks[i].start && address + bytes <= (uintptr_t)blocks[i].start + blocks[i].bytes)
            return blocks[i].start + (address - (uintptr_t)blocks[i].start);
    abort();
}

/* clang-format off */
CUresult cuInit(unsigned flags) { return getenv("STAND_IN_NO_CARD") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult error, const char **text) { *text = "as the stand-in was told"; return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *card, int ordinal) { *card = ordinal; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int bytes, CUdevice card) { snprintf(name, bytes, "stand-in"); return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice card) { *value = which == CU_DEVICE_ATTRIBUTE_INTEGRATED ? 0 : 8; return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice card) { *context = (CUcontext)&retained; retained++; return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice card) { assert(!pushed && (--retained || !objects)); return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { assert(context == (CUcontext)&retained); pushed++; return in_context(); }
CUresult cuCtxPopCurrent(CUcontext *context) { in_context(); pushed--; return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return create(stream); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) { assert(stream); return in_context(); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { assert(stream && event); return in_context(); }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return create(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { assert(stream && event); return in_context(); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuMemGetInfo(size_t *spare, size_t *all) { *spare = *all = (size_t)4 << 30; return in_context(); }
CUresult cuMemAllocHost(void **host, size_t bytes) { *host = malloc(bytes); objects++; return in_context(); }
CUresult cuMemFreeHost(void *host) { return destroy(host); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { memcpy(checked(to, bytes), from, bytes); return CUDA_SUCCESS; }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) { memcpy(to, checked(from, bytes), bytes); return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { assert((*(const unsigned *)image & 0x7fffffff) == FATBIN_MAGIC); return create(module); }
CUresult cuModuleUnload(CUmodule module) { return destroy(module); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { *function = (CUfunction)(strcmp(name, CLEAR) ? READ_ALL : CLEAR); return strcmp(name, (char *)*function) ? CUDA_ERROR_NOT_FOUND : in_context(); }
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) { assert(plans[plan].count && stream); return CUFFT_SUCCESS; }
cufftResult cufftDestroy(cufftHandle plan) { plans[plan].count = 0; destroy(NULL); return CUFFT_SUCCESS; }
cublasStatus_t cublasCreate(cublasHandle_t *handle) { create(handle); return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { destroy(handle); blas_stream = NULL; return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) { assert(handle); in_context(); blas_stream = stream; return CUBLAS_STATUS_SUCCESS; }
/* clang-format on */

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    for (int i = 0; bytes && i < MOST && !getenv("STAND_IN_FULL"); i++)
        if (!blocks[i].start) {
            blocks[i].start = memset(malloc(bytes), 0xa5, bytes);
            blocks[i].bytes = bytes;
            *address = (uintptr_t)blocks[i].start;
            objects++;
            return in_context();
        }
    return bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFree(CUdeviceptr address)
{
    void *start = checked(address, 1);
    for (int i = 0; i < MOST; i++)
        if (blocks[i].start == start)
            memset(&blocks[i], 0, sizeof *blocks);
    return destroy(start);
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void **arguments, void **extra)
{
    assert(function && stream && groups_y * groups_z * threads_y * threads_z == 1 && !extra);
    const size_t count = (size_t) * (const int64_t *)arguments[1], all = (size_t)groups * threads;
    unsigned *words = checked(*(const CUdeviceptr *)arguments[0], 16 * count);
    if ((const char *)function == CLEAR) {
        memset(words, 0, 16 * count);
        return CUDA_SUCCESS;
    }
    unsigned *folded = memset(checked(*(const CUdeviceptr *)arguments[2], 4 * all), 0, 4 * all);
    for (size_t i = 0; i < 4 * count; i++)
        folded[i / 4 % all] ^= words[i];
    return CUDA_SUCCESS;
}

cufftResult cufftPlanMany(cufftHandle *plan, int rank, int *n, int *in_layout, int in_stride, int in_distance,
                          int *out_layout, int out_stride, int out_distance, cufftType type, int count)
{
    assert(in_context() == CUDA_SUCCESS && type == CUFFT_C2C && !in_layout && !out_layout && count > 0);
    for (*plan = 0; plans[*plan].count;)
        ++*plan;
    plans[*plan].rows = rank == 2 ? n[0] : 1;
    plans[*plan].columns = n[rank - 1];
    plans[*plan].count = count;
    objects++;
    return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *in, cufftComplex *out, int direction)
{
    const int rows = plans[plan].rows, columns = plans[plan].columns, area = rows * columns;
    const size_t bytes = (size_t)area * (size_t)plans[plan].count * sizeof *in;
    float complex *from = memcpy(malloc(bytes), checked((uintptr_t)in, bytes), bytes);
    float complex *to = checked((uintptr_t)out, bytes);
    for (int at = 0; at < area * plans[plan].count; at++) {
        double complex sum = 0;
        for (int i = 0; i < area; i++) {
            const int down = i / columns * (at % area / columns), across = i % columns * (at % columns);
            sum += from[at - at % area + i] *
                   cexp(direction * 2 * acos(-1) * I * ((double)down / rows + (double)across / columns));
        }
        to[at] = (float complex)sum;
    }
    free(from);
    return CUFFT_SUCCESS;
}

/* Of a finite float16. */
static float widened(unsigned short code)
{
    const int exponent = code >> 10 & 31, fraction = code & 1023;
    return (code >> 15 ? -1.0F : 1.0F) *
           ldexpf((float)(exponent ? 1024 + fraction : fraction), (exponent ? exponent : 1) - 25);
}

/* A batch of matrices that are stored by columns. */
static void *checked_batch(const void *start, size_t value_bytes, int rows, int columns, int pitch, long long stride,
                           int count)
{
    assert(rows > 0 && columns > 0 && count > 0 && pitch >= rows && (uintptr_t)start % value_bytes == 0);
    return checked((uintptr_t)start,
                   value_bytes * (size_t)((count - 1) * stride + (long long)(columns - 1) * pitch + rows));
}

/* C = alpha op(A) op(B) + beta C, for the one set of types that keeps float32's accuracy. */
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void *alpha, const void *a, cudaDataType a_type, int lda,
                                          long long a_stride, const void *b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void *beta, void *c, cudaDataType c_type, int ldc,
                                          long long c_stride, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t algorithm)
{
    assert(handle && blas_stream); /* the default stream is not ordered with ours */
    assert(a_type == CUDA_R_16F && b_type == CUDA_R_16F && c_type == CUDA_R_32F && compute == CUBLAS_COMPUTE_32F);
    assert(count == 1 || c_stride >= (long long)ldc * n); /* results must not overlap */
    const int a_plain = a_op == CUBLAS_OP_N, b_plain = b_op == CUBLAS_OP_N;
    const unsigned short *left = checked_batch(a, 2, a_plain ? m : k, a_plain ? k : m, lda, a_stride, count);
    const unsigned short *right = checked_batch(b, 2, b_plain ? k : n, b_plain ? n : k, ldb, b_stride, count);
    float *out = checked_batch(c, sizeof *out, m, n, ldc, c_stride, count);
    for (int at = 0; at < count * m * n; at++) {
        const int batch = at / (m * n), i = at % m, j = at / m % n;
        float sum = 0, *to = &out[batch * c_stride + j * ldc + i];
        for (int l = 0; l < k; l++)
            sum += widened(left[batch * a_stride + (a_plain ? l * lda + i : i * lda + l)]) *
                   widened(right[batch * b_stride + (b_plain ? j * ldb + l : l * ldb + j)]);
        *to = *(const float *)alpha * sum + (*(const float *)beta != 0 ? *(const float *)beta * *to : 0);
    }
    return CUBLAS_STATUS_SUCCESS;
}
