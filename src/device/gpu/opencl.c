/* OpenCL 1.2, loaded at run time. */
#ifdef SB_WITH_OPENCL
#include "device/gpu/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 32, VENDOR_NVIDIA = 0x10de, VENDOR_AMD = 0x1002 };

sb_status sb_opencl_check(cl_int result, const char *call, sb_error *err)
{
    if (result == CL_SUCCESS)
        return SB_OK;
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
        return sb_fail(err, SB_NO_MEMORY, "the GPU ran out of memory; close other programs on it or lower --memory");
    return sb_fail(err, SB_DEVICE, "OpenCL's %s failed with error %d%s; update the GPU's driver or use --device cpu",
                   call, result, result == CL_OUT_OF_RESOURCES ? " (out of resources)" : "");
}

#define CALL(name, ...) sb_opencl_check(self->api.name(__VA_ARGS__), #name, err)
/* For calls that return an object, and their result through the last argument. */
#define CREATE(object, name, ...)                        \
    do {                                                 \
        cl_int result = CL_SUCCESS;                      \
        (object) = self->api.name(__VA_ARGS__, &result); \
        SB_TRY(sb_opencl_check(result, #name, err));     \
    } while (0)
#define ASK(device, which, answer) self->api.clGetDeviceInfo(device, which, sizeof(answer), &(answer), NULL)

static sb_gpu_traits describe(const sb_opencl *self, cl_device_id device)
{
    char name[512] = "";
    cl_device_type type = 0;
    cl_ulong memory_bytes = 0, largest_bytes = 0, cache_bytes = 0;
    cl_uint cores = 0;
    cl_bool unified = CL_FALSE;
    ASK(device, CL_DEVICE_NAME, name);
    ASK(device, CL_DEVICE_TYPE, type);
    ASK(device, CL_DEVICE_GLOBAL_MEM_SIZE, memory_bytes);
    ASK(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest_bytes);
    ASK(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, cache_bytes);
    ASK(device, CL_DEVICE_MAX_COMPUTE_UNITS, cores);
    ASK(device, CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    /* A simulator such as Oclgrind claims to be of every type. */
    sb_gpu_traits traits = {.memory_bytes = memory_bytes,
                            .largest_bytes = largest_bytes,
                            .cache_bytes = cache_bytes,
                            .cores = (int)SB_MAX(cores, 1),
                            .real = type & CL_DEVICE_TYPE_GPU && !(type & CL_DEVICE_TYPE_CPU),
                            .shares_memory = unified};
    snprintf(traits.name, sizeof traits.name, "%.95s", name);
    return traits;
}

/* 0 if the device cannot serve. Cards come before built-in GPUs, those before processors, and then more memory wins. */
static double merit(const sb_opencl *self, cl_device_id device, bool only_real)
{
    const sb_gpu_traits traits = describe(self, device);
    const char *wanted = getenv("SIDEBAND_OPENCL_DEVICE");
    char version[256] = "";
    size_t threads = 0;
    cl_bool available = CL_FALSE, compiles = CL_FALSE;
    ASK(device, CL_DEVICE_VERSION, version);
    ASK(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, threads);
    ASK(device, CL_DEVICE_AVAILABLE, available);
    ASK(device, CL_DEVICE_COMPILER_AVAILABLE, compiles);
    if (!available || !compiles || threads < SB_GPU_THREADS || strcmp(version, "OpenCL 1.2") < 0 ||
        (only_real && !traits.real) || (wanted && !strstr(traits.name, wanted)))
        return 0;
    return 1 + 2 * traits.real + (traits.real && !traits.shares_memory) + 0x1p-50 * (double)traits.memory_bytes;
}

static sb_status choose_device(sb_opencl *self, bool only_real, cl_platform_id *platform, sb_error *err)
{
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (self->api.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS || !platform_count)
        return sb_fail(err, SB_DEVICE, "no OpenCL driver is installed; install the one for your GPU");
    double best = 0;
    for (cl_uint p = 0; p < SB_MIN(platform_count, MOST_PLATFORMS); p++) {
        cl_device_id devices[MOST_DEVICES];
        cl_uint count = 0;
        if (self->api.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, &count) != CL_SUCCESS)
            continue;
        for (cl_uint d = 0; d < SB_MIN(count, MOST_DEVICES); d++) {
            const double value = merit(self, devices[d], only_real);
            if (value > best) {
                best = value;
                self->device = devices[d];
                *platform = platforms[p];
            }
        }
    }
    if (best > 0)
        return SB_OK;
    if (getenv("SIDEBAND_OPENCL_DEVICE"))
        return sb_fail(err, SB_DEVICE, "no usable OpenCL device has \"%s\" in its name; change SIDEBAND_OPENCL_DEVICE",
                       getenv("SIDEBAND_OPENCL_DEVICE"));
    return sb_fail(err, SB_DEVICE, "no %s offers OpenCL 1.2 with %d threads a group; install your GPU's driver",
                   only_real ? "GPU" : "device", SB_GPU_THREADS);
}

static sb_status open_opencl(sb_host *host, const sb_gpu_request *request, void **state, sb_gpu_traits *traits,
                             sb_error *err)
{
#ifdef __APPLE__
    static const char *const FILES[] = {"/System/Library/Frameworks/OpenCL.framework/OpenCL", NULL};
#else
    static const char *const FILES[] = {"libOpenCL.so.1", NULL};
#endif
    static const char *const SYMBOLS[] = {SB_OPENCL_FUNCTIONS(SB_FUNCTION_SYMBOL) NULL};
    sb_opencl *self = *state = calloc(1, sizeof *self);
    if (!self)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to start OpenCL; close other programs");
    self->host = host;
    cl_platform_id platform = NULL;
    SB_TRY(sb_load_library(FILES, SYMBOLS, &self->api, "install OpenCL and your GPU's driver for it", err));
    SB_TRY(choose_device(self, request->only_real, &platform, err));
    *traits = describe(self, self->device);

    /* The standard leaves the precision of native_sin() and its kin open. These two vendors state theirs. */
    cl_uint vendor = 0;
    char version[256] = "";
    ASK(self->device, CL_DEVICE_VENDOR_ID, vendor);
    ASK(self->device, CL_DRIVER_VERSION, version);
    const bool native = traits->real && (vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD);
    /* Narrow numbers must get the CPU's codes, which takes the CPU's division. */
    cl_device_fp_config floats = 0;
    ASK(self->device, CL_DEVICE_SINGLE_FP_CONFIG, floats);
    snprintf(self->options, sizeof self->options, "-cl-std=CL1.2 -w%s%s", native ? " -DSB_NATIVE_MATH" : "",
             floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    snprintf(traits->driver, sizeof traits->driver, "%.63s", version);
    snprintf(self->identity, sizeof self->identity, "%s %s", traits->name, version);
    sb_opencl_choose_cache(self, request->cache_folder, traits->real);

    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    CREATE(self->context, clCreateContext, properties, 1, &self->device, NULL, NULL);
    CREATE(self->queue, clCreateCommandQueue, self->context, self->device, 0);
    CREATE(self->copy_queue, clCreateCommandQueue, self->context, self->device, 0);
    return SB_OK;
}

static void close_opencl(void *state)
{
    sb_opencl *self = state;
    if (self->copy_queue)
        self->api.clReleaseCommandQueue(self->copy_queue);
    if (self->queue)
        self->api.clReleaseCommandQueue(self->queue);
    if (self->context)
        self->api.clReleaseContext(self->context);
    free(self);
}

static sb_status wait_for_queue(void *state, sb_error *err)
{
    const sb_opencl *self = state;
    return CALL(clFinish, self->queue);
}

static sb_status allocate(void *state, size_t bytes, void **buffer, sb_error *err)
{
    const sb_opencl *self = state;
    CREATE(*buffer, clCreateBuffer, self->context, CL_MEM_READ_WRITE, bytes, NULL);
    return SB_OK;
}

static void release(void *state, void *buffer)
{
    ((const sb_opencl *)state)->api.clReleaseMemObject(buffer);
}

static sb_status write_buffer(void *state, void *buffer, size_t offset_bytes, const void *from, size_t bytes,
                              sb_error *err)
{
    const sb_opencl *self = state;
    return CALL(clEnqueueWriteBuffer, self->queue, buffer, CL_FALSE, offset_bytes, bytes, from, 0, NULL, NULL);
}

static sb_status read_buffer(void *state, void *buffer, size_t offset_bytes, void *to, size_t bytes, sb_error *err)
{
    const sb_opencl *self = state;
    return CALL(clEnqueueReadBuffer, self->queue, buffer, CL_FALSE, offset_bytes, bytes, to, 0, NULL, NULL);
}

/* OpenCL has no call for pinned memory. Drivers pin a buffer that they allocate on the host, while it is mapped. */
static sb_status pin(void *state, size_t bytes, void **handle, void **host, sb_error *err)
{
    const sb_opencl *self = state;
    cl_int mapped = CL_SUCCESS;
    CREATE(*handle, clCreateBuffer, self->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL);
    *host = self->api.clEnqueueMapBuffer(self->queue, *handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL,
                                         NULL, &mapped);
    if (mapped != CL_SUCCESS)
        release(state, *handle);
    return sb_opencl_check(mapped, "clEnqueueMapBuffer", err);
}

static void unpin(void *state, void *handle, void *host)
{
    const sb_opencl *self = state;
    self->api.clEnqueueUnmapMemObject(self->queue, handle, host, 0, NULL, NULL);
    self->api.clFinish(self->queue);
    release(state, handle);
}

static sb_status send_pinned(void *state, void *buffer, const void *pinned, size_t bytes, sb_error *err)
{
    const sb_opencl *self = state;
    SB_TRY(CALL(clEnqueueWriteBuffer, self->copy_queue, buffer, CL_FALSE, 0, bytes, pinned, 0, NULL, NULL));
    return CALL(clFlush, self->copy_queue);
}

static sb_status join(void *state, sb_error *err)
{
    const sb_opencl *self = state;
    cl_event sent = NULL;
    SB_TRY(CALL(clEnqueueMarkerWithWaitList, self->copy_queue, 0, NULL, &sent));
    sb_status status = CALL(clFlush, self->copy_queue);
    if (status == SB_OK)
        status = CALL(clEnqueueBarrierWithWaitList, self->queue, 1, &sent, NULL);
    self->api.clReleaseEvent(sent);
    return status;
}

static sb_status load(void *state, const sb_gpu_source *source, const char *defines, void **program, sb_error *err)
{
    const sb_opencl *self = state;
    cl_program built = NULL;
    char options[sizeof self->options + SB_GPU_DEFINES_BYTES + 32];
    snprintf(options, sizeof options, "%s -DSB_ONLY_WANTED%s", self->options, defines);
    SB_TRY(sb_opencl_program(self, (const char *)source->text, options, &built, err));
    *program = built;
    return SB_OK;
}

static void unload(void *state, void *program)
{
    ((const sb_opencl *)state)->api.clReleaseProgram(program);
}

static sb_status find(void *state, void *program, const char *name, void **kernel, sb_error *err)
{
    const sb_opencl *self = state;
    CREATE(*kernel, clCreateKernel, program, name);
    return SB_OK;
}

static void drop(void *state, void *kernel)
{
    ((const sb_opencl *)state)->api.clReleaseKernel(kernel);
}

static sb_status launch(void *state, void *kernel, sb_grid grid, const sb_argument *arguments, size_t count,
                        sb_error *err)
{
    const sb_opencl *self = state;
    const size_t threads = (size_t)grid.threads, all = grid.groups * threads;
    for (size_t i = 0; i < count; i++)
        SB_TRY(CALL(clSetKernelArg, kernel, (cl_uint)i, arguments[i].bytes, arguments[i].value));
    SB_TRY(CALL(clEnqueueNDRangeKernel, self->queue, kernel, 1, NULL, &all, &threads, 0, NULL, NULL));
    return CALL(clFlush, self->queue); /* or the driver may hold the work back while the host reads on */
}

const sb_gpu_driver sb_opencl_driver = {
    .name = "opencl",
    .compiles = true,
    .open = open_opencl,
    .close = close_opencl,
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
    .plan = sb_opencl_plan,
    .transform = sb_opencl_transform,
    .unplan = sb_opencl_unplan,
};
#endif
