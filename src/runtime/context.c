#include "runtime/context.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/option.h"
#include "device/gpu/gpu.h"
#include "runtime/options.h"

/* The limit is on the whole process, so its code, libraries and stacks count. Measured on Linux, with a margin. */
static const size_t PROGRAM_BYTES = (size_t)24 << 20, THREAD_BYTES = (size_t)256 << 10;
/* No job is taken on with less room than the first. A scan may still be opened within the second, to tell what its job
 * would need. */
static const size_t LEAST_ROOM_BYTES = (size_t)16 << 20, OPENING_BYTES = (size_t)64 << 20;

static size_t program_bytes(const sb_host *host)
{
    return PROGRAM_BYTES + (size_t)host->threads * THREAD_BYTES;
}

static void count_the_program(sb_context *context)
{
    sb_host *host = &context->host;
    host->used_bytes = program_bytes(host);
    context->allowed_bytes = host->limit_bytes;
    if (sb_room_bytes(host) < LEAST_ROOM_BYTES)
        host->limit_bytes = host->used_bytes + OPENING_BYTES;
}

sb_status sb_context_require(const sb_context *context, double bytes, sb_error *err)
{
    const sb_host *host = &context->host;
    if (context->allowed_bytes == host->limit_bytes && bytes <= (double)sb_room_bytes(host))
        return SB_OK;
    const double mib = 1 << 20, allowed_mib = (double)context->allowed_bytes / mib;
    const double least = (double)host->used_bytes + (host->cache_grows ? 2 : 1) * bytes;
    const double named_mib = ceil(fmax(least, (double)(program_bytes(host) + LEAST_ROOM_BYTES)) / mib) + 1;
    if (context->given_limit_bytes)
        return sb_fail(err, SB_NO_MEMORY, "a limit of %.0f MiB is too low for this job; give at least --memory %.0fM",
                       allowed_mib, named_mib);
    return sb_fail(
        err, SB_NO_MEMORY,
        "only %.0f MiB can safely be used for this job; close other programs, or give at least --memory %.0fM",
        allowed_mib, named_mib);
}

sb_status sb_context_create(const sb_options *options, sb_context **context, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_context *self = calloc(1, sizeof *self);
    *context = NULL;
    if (!self)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a context; close other programs");
    sb_host_init(&self->host, chosen.threads, chosen.memory_bytes);
    count_the_program(self);
    self->wanted = chosen.device;
    self->given_limit_bytes = chosen.memory_bytes;
    const sb_status status = sb_cpu_open(&self->host, chosen.cpu_level, &self->cpu, err);
    if (status == SB_OK)
        *context = self;
    else
        sb_context_destroy(self);
    return status;
}

void sb_context_on_pass(sb_context *context, sb_pass_callback callback, void *user)
{
    context->on_pass = callback;
    context->on_pass_user = user;
}

void sb_context_on_progress(sb_context *context, sb_progress progress, void *user)
{
    context->host.progress = progress;
    context->host.user = user;
}

/* SIDEBAND_GPU_MIB makes a card look smaller than it is. */
static sb_status open_gpu(sb_context *context, sb_device_kind kind, sb_error *err)
{
    const char *card = getenv("SIDEBAND_GPU_MIB");
    int card_mib = 0;
    if (card && *card && sb_parse_whole(card, 1, INT_MAX, &card_mib, err) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "SIDEBAND_GPU_MIB is \"%s\"; give a whole number of MiB or unset it", card);
    const sb_gpu_request request = {.kind = kind,
                                    .only_real = context->wanted == SB_DEVICE_AUTO,
                                    .limit_bytes = context->given_limit_bytes,
                                    .card_bytes = (size_t)card_mib << 20};
    const double start_s = sb_now_s();
    sb_device *gpu = NULL;
    SB_TRY(sb_gpu_open(&context->host, &request, &gpu, err));
    /* A driver can start and still be unable to run our kernels. */
    const sb_status status = sb_gpu_read_through(gpu, &(sb_buffer){0}, err);
    if (status == SB_OK)
        context->gpu = gpu;
    else
        gpu->memory->close(gpu);
    context->gpu_start_s = sb_now_s() - start_s;
    return status;
}

/* Returns why there is none, or "". With little room a GPU would read the file many times over, and its driver alone
 * would break a small --memory. */
static const char *seek_gpu(sb_context *context)
{
    const size_t least_bytes = (size_t)1 << 30;
    const char *cramped = "; less than 1 GiB is free for a GPU";
    if (sb_room_bytes(&context->host) < least_bytes)
        return cramped;
    sb_error ignored;
    if (open_gpu(context, SB_DEVICE_CUDA, &ignored) != SB_OK && open_gpu(context, SB_DEVICE_OPENCL, &ignored) != SB_OK)
        return "; no GPU works here, and `sideband devices` says why";
    if (context->gpu->memory->room_bytes(context->gpu) >= least_bytes)
        return "";
    context->gpu->memory->close(context->gpu);
    context->gpu = NULL;
    return cramped;
}

static sb_status open_named_gpu(sb_context *context, sb_error *err)
{
    sb_error cause;
    const sb_status status = context->gpu ? SB_OK : open_gpu(context, context->wanted, &cause);
    if (status == SB_OK)
        return SB_OK;
    return sb_fail(err, status, "--device %s cannot be used: %s", context->wanted == SB_DEVICE_CUDA ? "cuda" : "opencl",
                   cause.message);
}

/* Starting a GPU takes on the order of a second, in which each thread of the CPU works through about this many bytes of
 * counts. Beyond a few threads, reading the file sets the pace. */
static bool worth_starting_a_gpu(const sb_context *context, double job_bytes)
{
    const double bytes_per_thread = 0x1p29;
    return job_bytes > bytes_per_thread * SB_MIN(context->host.threads, 8);
}

sb_status sb_context_device(sb_context *context, double job_bytes, sb_device **device, sb_error *err)
{
    const char *reason = "";
    if (context->wanted == SB_DEVICE_AUTO) {
        if (!context->no_gpu_reason && worth_starting_a_gpu(context, job_bytes))
            context->no_gpu_reason = seek_gpu(context);
        reason = context->no_gpu_reason ? context->no_gpu_reason : "; the scan is too small to be worth starting a GPU";
    } else if (context->wanted != SB_DEVICE_CPU) {
        SB_TRY(open_named_gpu(context, err));
    }
    *device = context->gpu ? context->gpu : context->cpu;
    snprintf(context->note, sizeof context->note, "%s%s", (*device)->name, reason);
    return SB_OK;
}

const char *sb_context_device_note(const sb_context *context)
{
    return context->note;
}

sb_status sb_context_start_device(sb_context *context, sb_device_info *info, sb_error *err)
{
    sb_device *device = NULL;
    SB_TRY(sb_context_device(context, INFINITY, &device, err));
    *info = (sb_device_info){.memory_bytes = device->memory->room_bytes(device),
                             .is_gpu = context->gpu && sb_gpu_traits_of(device)->real,
                             .start_s = context->gpu ? context->gpu_start_s : 0};
    snprintf(info->name, sizeof info->name, "%s", device->name);
    return SB_OK;
}

void sb_context_destroy(sb_context *context)
{
    if (!context)
        return;
    if (context->gpu)
        context->gpu->memory->close(context->gpu);
    if (context->cpu)
        context->cpu->memory->close(context->cpu);
    sb_host_finish(&context->host);
    free(context);
}

sb_status sb_context_create_serial(sb_context **context, sb_error *err)
{
    sb_options options = sb_options_or_defaults(NULL);
    options.threads = 1;
    options.memory_bytes = SIZE_MAX;
    return sb_context_create(&options, context, err);
}
