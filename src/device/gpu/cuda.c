/* NVIDIA's driver, cuFFT and cuBLAS, loaded at run time. */
#ifdef SB_WITH_CUDA
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/gpu/driver.h"

/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                                    \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetName)                      \
    X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent)       \
    X(cuCtxPopCurrent) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent)        \
    X(cuEventCreate) X(cuEventRecord) X(cuEventDestroy) X(cuMemGetInfo) X(cuMemAlloc)                          \
    X(cuMemFree) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemAllocHost)                                   \
    X(cuMemFreeHost) X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)
#define FFT_FUNCTIONS(X) X(cufftPlanMany) X(cufftSetStream) X(cufftExecC2C) X(cufftDestroy)
#define BLAS_FUNCTIONS(X) X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasGemmStridedBatchedEx)
/* clang-format on */

typedef struct {
    struct {
        DRIVER_FUNCTIONS(SB_FUNCTION_MEMBER)
    } api;
    struct {
        FFT_FUNCTIONS(SB_FUNCTION_MEMBER)
    } fft;
    struct {
        BLAS_FUNCTIONS(SB_FUNCTION_MEMBER)
    } blas;
    bool blas_tried;
    cublasHandle_t blas_handle; /* NULL if cuBLAS is missing, or has not been needed */
    CUdevice card;
    CUcontext context;
    CUstream queue, copy_queue;
    CUevent sent;
} cuda;

static sb_status check(const cuda *self, CUresult result, const char *call, sb_error *err)
{
    const char *cause = NULL;
    if (result == CUDA_SUCCESS)
        return SB_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return sb_fail(err, SB_NO_MEMORY, "the GPU ran out of memory; close other programs on it or lower --memory");
    self->api.cuGetErrorString(result, &cause);
    return sb_fail(err, SB_DEVICE, "CUDA's %s failed: %s (error %d); check the NVIDIA driver or use --device cpu", call,
                   cause ? cause : "unknown cause", (int)result);
}

static sb_status check_fft(const cuda *self, cufftResult result, const char *call, sb_error *err)
{
    if (result == CUFFT_SUCCESS || result == CUFFT_ALLOC_FAILED)
        return check(self, result == CUFFT_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY, call, err);
    return sb_fail(err, SB_DEVICE, "%s failed with error %d; check the NVIDIA driver or use --device cpu", call,
                   (int)result);
}

static sb_status check_blas(const cuda *self, cublasStatus_t result, const char *call, sb_error *err)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return SB_OK;
    return sb_fail(err, SB_DEVICE, "%s failed with error %d; check the NVIDIA driver or use --device cpu", call,
                   (int)result);
}

static sb_status leave(const cuda *self, sb_status status)
{
    CUcontext ours = NULL;
    self->api.cuCtxPopCurrent(&ours);
    return status;
}

/* Our context is current only during a call: any thread may be the caller, and it may have a context of its own. */
#define BARE(name, ...) check(self, self->api.name(__VA_ARGS__), #name, err)
#define WITHIN(call) (BARE(cuCtxPushCurrent, self->context) == SB_OK ? leave(self, call) : SB_DEVICE)
#define CALL(name, ...) WITHIN(BARE(name, __VA_ARGS__))
#define CALL_FFT(name, ...) WITHIN(check_fft(self, self->fft.name(__VA_ARGS__), #name, err))
#define CALL_BLAS(name, ...) WITHIN(check_blas(self, self->blas.name(__VA_ARGS__), #name, err))
/* For calls that free something, whose failure leaves nothing to do. */
#define UNCHECKED(call)                    \
    do {                                   \
        sb_error ignored, *err = &ignored; \
        (void)(call);                      \
    } while (0)

static CUdeviceptr address(const void *buffer)
{
    return (CUdeviceptr)(uintptr_t)buffer;
}

static int attribute(const cuda *self, CUdevice_attribute which)
{
    int value = 0;
    self->api.cuDeviceGetAttribute(&value, which, self->card);
    return value;
}

static sb_status load_driver(cuda *self, sb_gpu_traits *traits, sb_error *err)
{
    static const char *const FILES[] = {"libcuda.so.1", NULL};
    static const char *const SYMBOLS[] = {DRIVER_FUNCTIONS(SB_FUNCTION_SYMBOL) NULL};
    int version = 0;
    SB_TRY(sb_load_library(FILES, SYMBOLS, &self->api, "install or update the NVIDIA driver", err));
    SB_TRY(BARE(cuInit, 0));
    SB_TRY(BARE(cuDriverGetVersion, &version));
    snprintf(traits->driver, sizeof traits->driver, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    if (version / 1000 < CUDA_VERSION / 1000)
        return sb_fail(err, SB_DEVICE, "the NVIDIA driver serves CUDA %d, and this build needs %d; update the driver",
                       version / 1000, CUDA_VERSION / 1000);
    return SB_OK;
}

/* Wherever the system finds it, and else in the toolkit that this was built with. */
#define FILES_OF(name, major) name SB_FUNCTION_QUOTED(major), SB_CUDA_LIBRARIES "/" name SB_FUNCTION_QUOTED(major), NULL

static sb_status load_fft(cuda *self, sb_error *err)
{
    static const char *const FILES[] = {FILES_OF("libcufft.so.", CUFFT_VER_MAJOR)};
    static const char *const SYMBOLS[] = {FFT_FUNCTIONS(SB_FUNCTION_SYMBOL) NULL};
    return sb_load_library(FILES, SYMBOLS, &self->fft, "install cuFFT, or add its folder to LD_LIBRARY_PATH", err);
}

/* CUDA puts the fastest card first, and CUDA_VISIBLE_DEVICES chooses another. */
static sb_status describe_card(cuda *self, sb_gpu_traits *traits, sb_error *err)
{
    SB_TRY(BARE(cuDeviceGet, &self->card, 0));
    SB_TRY(BARE(cuDeviceGetName, traits->name, (int)sizeof traits->name, self->card));
    const int capability = 10 * attribute(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (capability < 75)
        return sb_fail(err, SB_DEVICE, "the %s is older than Turing; use --device opencl", traits->name);
    traits->cores = attribute(self, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    traits->cache_bytes = (size_t)attribute(self, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    traits->shares_memory = attribute(self, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    traits->real = true;
    return SB_OK;
}

static sb_status open_cuda(sb_host *host, const sb_gpu_request *request, void **state, sb_gpu_traits *traits,
                           sb_error *err)
{
    cuda *self = *state = calloc(1, sizeof *self);
    if (!self)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to start CUDA; close other programs");
    SB_TRY(load_driver(self, traits, err));
    SB_TRY(describe_card(self, traits, err));
    SB_TRY(load_fft(self, err));
    /* The primary context is the one that cuFFT, and other libraries in the process, use. */
    CUcontext context = NULL;
    SB_TRY(BARE(cuDevicePrimaryCtxRetain, &context, self->card));
    self->context = context;
    SB_TRY(CALL(cuStreamCreate, &self->queue, CU_STREAM_NON_BLOCKING));
    SB_TRY(CALL(cuStreamCreate, &self->copy_queue, CU_STREAM_NON_BLOCKING));
    SB_TRY(CALL(cuEventCreate, &self->sent, CU_EVENT_DISABLE_TIMING));
    size_t total_bytes = 0;
    SB_TRY(CALL(cuMemGetInfo, &traits->memory_bytes, &total_bytes));
    traits->largest_bytes = traits->memory_bytes;
    traits->others_bytes = total_bytes - SB_MIN(total_bytes, traits->memory_bytes + ((size_t)1 << 30));
    return SB_OK;
}

static void close_cuda(void *state)
{
    cuda *self = state;
    if (self->blas_handle)
        UNCHECKED(CALL_BLAS(cublasDestroy, self->blas_handle));
    if (self->sent)
        UNCHECKED(CALL(cuEventDestroy, self->sent));
    if (self->copy_queue)
        UNCHECKED(CALL(cuStreamDestroy, self->copy_queue));
    if (self->queue)
        UNCHECKED(CALL(cuStreamDestroy, self->queue));
    if (self->context)
        self->api.cuDevicePrimaryCtxRelease(self->card);
    free(self);
}

static sb_status wait_for_queue(void *state, sb_error *err)
{
    const cuda *self = state;
    return CALL(cuStreamSynchronize, self->queue);
}

static sb_status allocate(void *state, size_t bytes, void **buffer, sb_error *err)
{
    const cuda *self = state;
    CUdeviceptr pointer = 0;
    SB_TRY(CALL(cuMemAlloc, &pointer, bytes));
    *buffer = (void *)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr): a handle, never followed */
    return SB_OK;
}

static void release(void *state, void *buffer)
{
    const cuda *self = state;
    UNCHECKED(CALL(cuMemFree, address(buffer)));
}

static sb_status write_buffer(void *state, void *buffer, size_t offset_bytes, const void *from, size_t bytes,
                              sb_error *err)
{
    const cuda *self = state;
    return CALL(cuMemcpyHtoDAsync, address(buffer) + offset_bytes, from, bytes, self->queue);
}

static sb_status read_buffer(void *state, void *buffer, size_t offset_bytes, void *to, size_t bytes, sb_error *err)
{
    const cuda *self = state;
    return CALL(cuMemcpyDtoHAsync, to, address(buffer) + offset_bytes, bytes, self->queue);
}

static sb_status pin(void *state, size_t bytes, void **handle, void **host, sb_error *err)
{
    const cuda *self = state;
    return CALL(cuMemAllocHost, host, bytes);
}

static void unpin(void *state, void *handle, void *host)
{
    const cuda *self = state;
    UNCHECKED(CALL(cuMemFreeHost, host));
}

static sb_status send_pinned(void *state, void *buffer, const void *pinned, size_t bytes, sb_error *err)
{
    const cuda *self = state;
    return CALL(cuMemcpyHtoDAsync, address(buffer), pinned, bytes, self->copy_queue);
}

/* One event serves every time: a stream waits for the event as it was when the wait was queued. */
static sb_status join(void *state, sb_error *err)
{
    const cuda *self = state;
    SB_TRY(CALL(cuEventRecord, self->sent, self->copy_queue));
    return CALL(cuStreamWaitEvent, self->queue, self->sent, 0);
}

static sb_status load(void *state, const sb_gpu_source *source, const char *defines, void **program, sb_error *err)
{
    const cuda *self = state;
    CUmodule module = NULL;
    SB_TRY(CALL(cuModuleLoadData, &module, source->binary));
    *program = module;
    return SB_OK;
}

static void unload(void *state, void *program)
{
    const cuda *self = state;
    UNCHECKED(CALL(cuModuleUnload, program));
}

static sb_status find(void *state, void *program, const char *name, void **kernel, sb_error *err)
{
    const cuda *self = state;
    CUfunction function = NULL;
    SB_TRY(CALL(cuModuleGetFunction, &function, program, name));
    *kernel = function;
    return SB_OK;
}

/* A function belongs to its module. */
static void drop(void *state, void *kernel)
{
}

static sb_status launch(void *state, void *kernel, sb_grid grid, const sb_argument *arguments, size_t count,
                        sb_error *err)
{
    const cuda *self = state;
    void *values[SB_GPU_MOST_ARGUMENTS];
    for (size_t i = 0; i < count; i++)
        values[i] = (void *)arguments[i].value;
    return CALL(cuLaunchKernel, kernel, (unsigned)grid.groups, 1, 1, (unsigned)grid.threads, 1, 1, 0, self->queue,
                values, NULL);
}

static void unplan(void *state, void *handle)
{
    const cuda *self = state;
    UNCHECKED(CALL_FFT(cufftDestroy, *(cufftHandle *)handle));
    free(handle);
}

static sb_status plan(void *state, int rank, const int *size, size_t count, void **handle, sb_error *err)
{
    const cuda *self = state;
    int sizes[2] = {size[0], rank == 2 ? size[1] : 1};
    cufftHandle *made = malloc(sizeof *made);
    if (!made)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to plan a transform; close other programs");
    const int distance = sizes[0] * sizes[1];
    const sb_status status =
        CALL_FFT(cufftPlanMany, made, rank, sizes, NULL, 1, distance, NULL, 1, distance, CUFFT_C2C, (int)count);
    if (status == SB_OK)
        *handle = made;
    else
        free(made);
    return status;
}

static sb_status transform(void *state, void *handle, void *buffer, sb_error *err)
{
    const cuda *self = state;
    SB_TRY(CALL_FFT(cufftSetStream, *(cufftHandle *)handle, self->queue));
    return CALL_FFT(cufftExecC2C, *(cufftHandle *)handle, buffer, buffer, CUFFT_FORWARD);
}

static sb_status start_blas(cuda *self, sb_error *err)
{
    static const char *const FILES[] = {FILES_OF("libcublas.so.", CUBLAS_VER_MAJOR)};
    static const char *const SYMBOLS[] = {BLAS_FUNCTIONS(SB_FUNCTION_SYMBOL) NULL};
    cublasHandle_t handle = NULL;
    SB_TRY(sb_load_library(FILES, SYMBOLS, &self->blas, "install cuBLAS", err));
    SB_TRY(CALL_BLAS(cublasCreate, &handle));
    self->blas_handle = handle;
    return SB_OK;
}

static bool has_blas(void *state)
{
    cuda *self = state;
    if (!self->blas_tried)
        UNCHECKED(start_blas(self, err));
    self->blas_tried = true;
    return self->blas_handle != NULL;
}

/* cuBLAS goes by columns, so it sees each array transposed, and is asked for b a'. */
static sb_status gemm(void *state, const sb_gemm *g, sb_error *err)
{
    const cuda *self = state;
    const float one = 1, zero = 0;
    const int pitch = g->slices * g->depth;
    SB_TRY(CALL_BLAS(cublasSetStream, self->blas_handle, self->queue));
    return CALL_BLAS(cublasGemmStridedBatchedEx, self->blas_handle, CUBLAS_OP_T, CUBLAS_OP_N, g->b_rows, g->a_rows,
                     g->depth, &one, g->b.handle, CUDA_R_16F, pitch, g->depth, g->a.handle, CUDA_R_16F, pitch, g->depth,
                     &zero, g->sums.handle, CUDA_R_32F, g->b_rows, (long long)g->a_rows * g->b_rows, g->slices,
                     CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

const sb_gpu_driver sb_cuda_driver = {
    .name = "cuda",
    .open = open_cuda,
    .close = close_cuda,
    .wait = wait_for_queue,
    .allocate = allocate,
    .release = release,
    .write = write_buffer,
    .read = read_buffer,
    .pin = pin,
    .unpin = unpin,
    .send = send_pinned,
    .join = join,
    .load = load,
    .unload = unload,
    .find = find,
    .drop = drop,
    .launch = launch,
    .plan = plan,
    .transform = transform,
    .unplan = unplan,
    .has_blas = has_blas,
    .gemm = gemm,
};
#endif
