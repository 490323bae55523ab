/* What the files of the OpenCL driver share. */
#pragma once
#define CL_TARGET_OPENCL_VERSION 120
#define CL_SILENCE_DEPRECATION
#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include "device/gpu/driver.h"

/* clang-format off */
#define SB_OPENCL_FUNCTIONS(X)                                                                                  \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) X(clReleaseContext)             \
    X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clFlush) X(clFinish) X(clCreateBuffer)                   \
    X(clReleaseMemObject) X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer)                                        \
    X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clEnqueueBarrierWithWaitList)                            \
    X(clEnqueueMarkerWithWaitList) X(clReleaseEvent) X(clCreateProgramWithSource)                               \
    X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo) X(clGetProgramBuildInfo)                 \
    X(clReleaseProgram) X(clCreateKernel) X(clReleaseKernel) X(clSetKernelArg) X(clEnqueueNDRangeKernel)
/* clang-format on */

typedef struct {
    struct {
        SB_OPENCL_FUNCTIONS(SB_FUNCTION_MEMBER)
    } api;
    sb_host *host; /* hears when a program is compiled */
    cl_device_id device;
    cl_context context;
    cl_command_queue queue, copy_queue;
    char options[128];       /* for our own kernels */
    char identity[512];      /* of the device and its driver */
    char cache_folder[1024]; /* empty for none */
} sb_opencl;

sb_status sb_opencl_check(cl_int result, const char *call, sb_error *err);

/* opencl_program.c: a built program, from the cache if it is there. */
void sb_opencl_choose_cache(sb_opencl *self, const char *folder, bool real);
sb_status sb_opencl_program(const sb_opencl *self, const char *text, const char *options, cl_program *program,
                            sb_error *err);

/* opencl_fft.c: as in sb_gpu_driver. */
sb_status sb_opencl_plan(void *state, int rank, const int *size, size_t count, void **handle, sb_error *err);
sb_status sb_opencl_transform(void *state, void *handle, void *buffer, sb_error *err);
void sb_opencl_unplan(void *state, void *handle);
