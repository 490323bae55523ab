/* Transforms for OpenCL, by VkFFT. It is a header that calls OpenCL by name, so macros send those calls to the library
 * that we loaded, and its programs through our cache. */
#ifdef SB_WITH_OPENCL
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "device/gpu/opencl.h"

/* Set only for the length of a call into VkFFT, which passes nothing of ours along. */
static _Thread_local const sb_opencl *current;
static _Thread_local bool cancelled;

static cl_program built_program(const char *const *text, cl_int *result)
{
    cl_program program = NULL;
    sb_error ignored;
    const sb_status status = sb_opencl_program(current, *text, "-w", &program, &ignored);
    cancelled |= status == SB_CANCELLED;
    *result = status == SB_OK ? CL_SUCCESS : CL_BUILD_PROGRAM_FAILURE;
    return program;
}

#define clCreateProgramWithSource(context, count, text, lengths, result) built_program(text, result)
#define clBuildProgram(...) CL_SUCCESS
#define clCreateBuffer current->api.clCreateBuffer
#define clCreateCommandQueue current->api.clCreateCommandQueue
#define clCreateKernel current->api.clCreateKernel
#define clCreateProgramWithBinary current->api.clCreateProgramWithBinary
#define clEnqueueNDRangeKernel current->api.clEnqueueNDRangeKernel
#define clEnqueueReadBuffer current->api.clEnqueueReadBuffer
#define clEnqueueWriteBuffer current->api.clEnqueueWriteBuffer
#define clFinish current->api.clFinish
#define clGetDeviceInfo current->api.clGetDeviceInfo
#define clGetProgramBuildInfo current->api.clGetProgramBuildInfo
#define clGetProgramInfo current->api.clGetProgramInfo
#define clReleaseCommandQueue current->api.clReleaseCommandQueue
#define clReleaseKernel current->api.clReleaseKernel
#define clReleaseMemObject current->api.clReleaseMemObject
#define clReleaseProgram current->api.clReleaseProgram
#define clSetKernelArg current->api.clSetKernelArg
/* VkFFT would print, and change the whole process's locale. sb_opencl_plan() sets that of its own thread. */
#undef printf
#define printf(...) 0
#define setlocale(...) "C"
#define VKFFT_BACKEND 3
#include <vkFFT.h>

typedef struct {
    VkFFTApplication application;
    uint64_t bytes;
    cl_mem buffer; /* VkFFT keeps the addresses of these */
} fft_plan;

static sb_status check(VkFFTResult result, sb_error *err)
{
    const bool was_cancelled = cancelled;
    current = NULL;
    cancelled = false;
    if (result == VKFFT_SUCCESS)
        return SB_OK;
    if (was_cancelled)
        return sb_fail(err, SB_CANCELLED, "cancelled");
    if (result == VKFFT_ERROR_FAILED_TO_ALLOCATE || result == VKFFT_ERROR_MALLOC_FAILED)
        return sb_opencl_check(CL_MEM_OBJECT_ALLOCATION_FAILURE, "VkFFT", err);
    return sb_fail(err, SB_DEVICE, "VkFFT failed with error %d; update the GPU's driver or use --device cpu",
                   (int)result);
}

sb_status sb_opencl_plan(void *state, int rank, const int *size, size_t count, void **handle, sb_error *err)
{
    sb_opencl *self = state;
    fft_plan *plan = calloc(1, sizeof *plan);
    const locale_t plain = plan ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!plain) {
        free(plan);
        return check(VKFFT_ERROR_MALLOC_FAILED, err);
    }
    const VkFFTConfiguration wanted = {
        .FFTdim = (uint64_t)rank,
        .size = {(uint64_t)size[rank - 1], rank == 2 ? (uint64_t)size[0] : 1, 1},
        .numberBatches = count,
        .device = &self->device,
        .context = &self->context,
        .bufferSize = &plan->bytes,
        .makeForwardPlanOnly = 1,
        .useLUT = 1, /* twiddles from a table, and not from native_sin() */
        .maxThreadsNum = SB_GPU_THREADS,
        .sharedMemorySize = 32 << 10,
    };
    plan->bytes = 2 * sizeof(float) * wanted.size[0] * wanted.size[1] * count;
    const locale_t before = uselocale(plain);
    current = self;
    const sb_status status = check(initializeVkFFT(&plan->application, wanted), err);
    uselocale(before);
    freelocale(plain);
    if (status == SB_OK)
        *handle = plan;
    else
        free(plan);
    return status;
}

sb_status sb_opencl_transform(void *state, void *handle, void *buffer, sb_error *err)
{
    sb_opencl *self = state;
    fft_plan *plan = handle;
    plan->buffer = buffer;
    VkFFTLaunchParams launch = {.commandQueue = &self->queue, .buffer = &plan->buffer};
    current = self;
    return check(VkFFTAppend(&plan->application, -1, &launch), err);
}

void sb_opencl_unplan(void *state, void *handle)
{
    current = state;
    deleteVkFFT(&((fft_plan *)handle)->application);
    current = NULL;
    free(handle);
}
#endif
