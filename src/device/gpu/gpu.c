/* Opens a GPU, and keeps its kernels and transform plans. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "device/gpu/state.h"

static const sb_device TABLES = {
    .memory = &sb_gpu_memory_steps,
    .counts = &sb_gpu_count_steps,
    .fit = &sb_gpu_fit_steps,
    .image = &sb_gpu_image_steps,
    .preview = &sb_gpu_preview_steps,
    .narrow = &sb_gpu_narrow_steps,
    .multislice = &sb_gpu_multislice_steps,
};

static sb_status choose_driver(sb_device_kind kind, const sb_gpu_driver **driver, sb_error *err)
{
#ifdef SB_WITH_CUDA
    if (kind == SB_DEVICE_CUDA)
        *driver = &sb_cuda_driver;
#endif
#ifdef SB_WITH_OPENCL
    if (kind == SB_DEVICE_OPENCL)
        *driver = &sb_opencl_driver;
#endif
    if (*driver)
        return SB_OK;
    return sb_fail(err, SB_DEVICE, "this sideband was built without %s; build it again with that installed",
                   kind == SB_DEVICE_CUDA ? "the CUDA toolkit" : "the OpenCL and VkFFT headers");
}

static void set_budget(sb_gpu *gpu, const sb_gpu_request *request)
{
    sb_gpu_traits *traits = &gpu->traits;
    if (request->card_bytes) {
        traits->memory_bytes = SB_MIN(traits->memory_bytes, request->card_bytes);
        traits->largest_bytes = SB_MIN(traits->largest_bytes, traits->memory_bytes / 4);
    }
    /* The rest is for the driver, the kernels' code and the FFT library's work areas. */
    gpu->budget_bytes = traits->memory_bytes - SB_MIN(traits->memory_bytes / 8, (size_t)1 << 30);
    if (request->limit_bytes)
        gpu->budget_bytes = SB_MIN(gpu->budget_bytes, request->limit_bytes);
    if (traits->shares_memory)
        gpu->budget_bytes = SB_MIN(gpu->budget_bytes, gpu->device.host->limit_bytes);
}

sb_status sb_gpu_open(sb_host *host, const sb_gpu_request *request, sb_device **device, sb_error *err)
{
    const sb_gpu_driver *driver = NULL;
    sb_gpu *gpu = NULL;
    SB_TRY(choose_driver(request->kind, &driver, err));
    SB_NEW(gpu, host, 1, "the GPU device", err);
    gpu->device = TABLES;
    gpu->device.host = host;
    gpu->device.kind = request->kind;
    gpu->device.state = gpu;
    gpu->driver = driver;
    sb_status status = driver->open(host, request, &gpu->self, &gpu->traits, err);
    if (status == SB_OK) {
        set_budget(gpu, request);
        status = sb_gpu_open_bounce(gpu, err);
    }
    if (status != SB_OK) {
        if (gpu->self)
            driver->close(gpu->self);
        sb_free(gpu);
        return status;
    }
    snprintf(gpu->device.name, sizeof gpu->device.name, "%.8s (%.95s)", driver->name, gpu->traits.name);
    *device = &gpu->device;
    return SB_OK;
}

void sb_gpu_close(sb_device *device)
{
    sb_gpu *gpu = device->state;
    sb_gpu_unpin(gpu, &gpu->bounce); /* which waits for the queue */
    sb_gpu_free_kept(gpu);
    for (int i = 0; i < SB_GPU_PLANS; i++)
        if (gpu->plans[i].handle)
            gpu->driver->unplan(gpu->self, gpu->plans[i].handle);
    for (int i = 0; i < SB_GPU_KERNELS; i++)
        if (gpu->kernels[i].handle)
            gpu->driver->drop(gpu->self, gpu->kernels[i].handle);
    for (int i = 0; i < SB_GPU_KERNELS; i++)
        if (gpu->programs[i].handle)
            gpu->driver->unload(gpu->self, gpu->programs[i].handle);
    gpu->driver->close(gpu->self);
    sb_free(gpu);
}

const sb_gpu_traits *sb_gpu_traits_of(const sb_device *device)
{
    return &((const sb_gpu *)device->state)->traits;
}

size_t sb_gpu_split_count(const sb_device *device, size_t threads, size_t most)
{
    const size_t threads_per_core = 2048;
    const size_t wanted = sb_div_up((size_t)sb_gpu_traits_of(device)->cores * threads_per_core, SB_MAX(threads, 1));
    return SB_MAX(1, SB_MIN(wanted, most));
}

size_t sb_gpu_launch_terms(const sb_device *device)
{
    const sb_gpu_traits *traits = sb_gpu_traits_of(device);
    return (size_t)traits->cores << (traits->real ? 26 : 23);
}

sb_status sb_gpu_pace(sb_device *device, size_t terms, sb_error *err)
{
    sb_gpu *gpu = device->state;
    if (gpu->queued_terms + terms > sb_gpu_launch_terms(device)) {
        gpu->queued_terms = 0;
        SB_TRY(device->memory->wait(device, err));
    }
    gpu->queued_terms += terms;
    return sb_poll(device->host, err);
}

/* Defines SB_WANT_word for each word of the kernel's name that its file asks SB_WANTED(word) about. */
static void define_wanted_words(const char *kernel, sb_gpu_program *program)
{
    for (const char *word = kernel; *word;) {
        const int length = (int)strcspn(word, "_");
        const size_t used = strlen(program->defines);
        char question[64];
        snprintf(question, sizeof question, "SB_WANTED(%.*s)", length, word);
        if (strstr((const char *)program->source->text, question))
            snprintf(program->defines + used, sizeof program->defines - used, " -DSB_WANT_%.*s", length, word);
        word += length + (word[length] == '_');
    }
}

/* A kernel that needs no define is in every program of its file. */
static sb_status load_program(sb_gpu *gpu, const sb_gpu_source *source, const char *kernel, void **handle,
                              sb_error *err)
{
    sb_gpu_program wanted = {.source = source};
    if (gpu->driver->compiles)
        define_wanted_words(kernel, &wanted);
    for (sb_gpu_program *program = gpu->programs; program < gpu->programs + SB_GPU_KERNELS; program++) {
        if (!program->handle) {
            SB_TRY(gpu->driver->load(gpu->self, source, wanted.defines, &wanted.handle, err));
            *program = wanted;
        }
        if (program->source == source && (!wanted.defines[0] || strcmp(program->defines, wanted.defines) == 0)) {
            *handle = program->handle;
            return SB_OK;
        }
    }
    return sb_fail(err, SB_DEVICE, "too many programs are loaded for the kernel %s; please report this", kernel);
}

static sb_status load_kernel(sb_gpu *gpu, const char *name, sb_gpu_kernel *kernel, sb_error *err)
{
    const size_t file_length = strcspn(name, ".");
    for (const sb_gpu_source *source = sb_gpu_sources; source->name && name[file_length]; source++) {
        if (strlen(source->name) != file_length || strncmp(source->name, name, file_length) != 0)
            continue;
        void *program = NULL;
        SB_TRY(load_program(gpu, source, name + file_length + 1, &program, err));
        SB_TRY(gpu->driver->find(gpu->self, program, name + file_length + 1, &kernel->handle, err));
        snprintf(kernel->name, sizeof kernel->name, "%s", name);
        return SB_OK;
    }
    return sb_fail(err, SB_DEVICE, "this build has no kernel %s; please report this", name);
}

sb_status sb_gpu_launch(sb_device *device, const char *kernel, sb_grid grid, const sb_argument *arguments, size_t count,
                        sb_error *err)
{
    sb_gpu *gpu = device->state;
    if (!grid.groups)
        return SB_OK;
    int at = 0;
    while (at < SB_GPU_KERNELS && gpu->kernels[at].handle && strcmp(gpu->kernels[at].name, kernel) != 0)
        at++;
    if (at == SB_GPU_KERNELS || count > SB_GPU_MOST_ARGUMENTS || grid.groups > INT32_MAX ||
        grid.threads > SB_GPU_THREADS)
        return sb_fail(err, SB_DEVICE, "the launch of %s exceeds a GPU's limits; use --device cpu", kernel);
    if (!gpu->kernels[at].handle)
        SB_TRY(load_kernel(gpu, kernel, &gpu->kernels[at], err));
    return gpu->driver->launch(gpu->self, gpu->kernels[at].handle, grid, arguments, count, err);
}

sb_status sb_gpu_read_through(sb_device *device, const sb_buffer *buffer, sb_error *err)
{
    const size_t threads =
        SB_GPU_THREADS * sb_gpu_split_count(device, SB_GPU_THREADS, sb_div_up(buffer->bytes, 1 << 14));
    sb_buffer folded;
    SB_TRY(sb_gpu_scratch(device, SB_LIST_SLOT, threads * sizeof(uint32_t), &folded, err));
    SB_TRY(SB_LAUNCH(device, "stream.read_all", sb_grid_of(threads), err, SB_ARG_BUFFER(buffer),
                     SB_ARG_LONG(buffer->bytes / 16), SB_ARG_BUFFER(&folded)));
    return device->memory->wait(device, err);
}

/* Replaces the plan that has gone unused the longest. */
static sb_status make_plan(sb_gpu *gpu, const int size[2], size_t count, sb_gpu_plan *plan, sb_error *err)
{
    if (plan->handle) {
        SB_TRY(gpu->driver->wait(gpu->self, err));
        gpu->driver->unplan(gpu->self, plan->handle);
    }
    *plan = (sb_gpu_plan){0};
    const int rank = size[0] > 1 && size[1] > 1 ? 2 : 1;
    SB_TRY(gpu->driver->plan(gpu->self, rank, size[0] > 1 ? size : size + 1, count, &plan->handle, err));
    *plan = (sb_gpu_plan){{size[0], size[1]}, count, plan->handle};
    return SB_OK;
}

sb_status sb_gpu_fft2(sb_device *device, const sb_buffer *arrays, const int size[2], size_t count, sb_error *err)
{
    sb_gpu *gpu = device->state;
    sb_gpu_plan *plans = gpu->plans;
    if (sb_area(size) == 1 || !count)
        return SB_OK;
    if (sb_area(size) * count > INT32_MAX)
        return sb_fail(err, SB_DEVICE,
                       "an image of %d x %d is too large for a GPU; lower --upsample or use --device cpu", size[0],
                       size[1]);
    size_t at = 0;
    while (at < SB_GPU_PLANS && (plans[at].count != count || memcmp(plans[at].size, size, sizeof plans->size) != 0))
        at++;
    if (at == SB_GPU_PLANS)
        SB_TRY(make_plan(gpu, size, count, &plans[--at], err));
    const sb_gpu_plan plan = plans[at];
    memmove(plans + 1, plans, at * sizeof plan);
    plans[0] = plan;
    return gpu->driver->transform(gpu->self, plan.handle, arrays->handle, err);
}

bool sb_gpu_has_blas(sb_device *device)
{
    const sb_gpu *gpu = device->state;
    return gpu->driver->has_blas && gpu->driver->has_blas(gpu->self);
}

sb_status sb_gpu_gemm(sb_device *device, const sb_gemm *gemm, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return gpu->driver->gemm(gpu->self, gemm, err);
}
