/* A GPU's memory, within its budget. Where the GPU shares the host's memory, it counts against the host's limit too. */
#include "base/memory.h"
#include "device/gpu/state.h"

static const double MIB = 1 << 20;

/* Kernels may read and write whole 16-byte words at a buffer's end. */
static size_t padded(size_t bytes)
{
    return sb_round_up(SB_MAX(bytes, 1), 16);
}

static sb_status charge_host(sb_host *host, size_t bytes, const char *what, sb_error *err)
{
    if (bytes > sb_room_bytes(host))
        return sb_fail(err, SB_NO_MEMORY,
                       "no room for %s: that brings the job to %.0f MiB, and the limit is %.0f MiB; raise --memory",
                       what, (double)(host->used_bytes + bytes) / MIB, (double)host->limit_bytes / MIB);
    const size_t used = atomic_fetch_add(&host->used_bytes, bytes) + bytes;
    if (used > host->peak_bytes)
        host->peak_bytes = used;
    return SB_OK;
}

static void release(sb_device *device, sb_buffer *buffer)
{
    sb_gpu *gpu = device->state;
    sb_error ignored;
    if (!buffer->handle)
        return;
    gpu->driver->wait(gpu->self, &ignored);
    gpu->driver->release(gpu->self, buffer->handle);
    gpu->used_bytes -= padded(buffer->bytes);
    if (gpu->traits.shares_memory)
        device->host->used_bytes -= padded(buffer->bytes);
    *buffer = (sb_buffer){0};
}

static sb_status clear(sb_device *device, sb_buffer *buffer, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return buffer->handle ? gpu->driver->clear(gpu->self, buffer->handle, padded(buffer->bytes), err) : SB_OK;
}

static sb_status allocate(sb_device *device, size_t bytes, const char *what, sb_buffer *buffer, sb_error *err)
{
    sb_gpu *gpu = device->state;
    *buffer = (sb_buffer){0};
    if (bytes > gpu->traits.largest_bytes)
        return sb_fail(err, SB_NO_MEMORY,
                       "no room for %s (%.0f MiB): a buffer on %s holds at most %.0f MiB; use --device cpu", what,
                       (double)bytes / MIB, device->name, (double)gpu->traits.largest_bytes / MIB);
    if (padded(bytes) > gpu->budget_bytes - gpu->used_bytes)
        return sb_fail(err, SB_NO_MEMORY,
                       "no room for %s on %s: that brings the job to %.0f MiB, and %.0f MiB may be used there; raise "
                       "--memory if you set it, or use --device cpu",
                       what, device->name, (double)(gpu->used_bytes + bytes) / MIB, (double)gpu->budget_bytes / MIB);
    const size_t charged = gpu->traits.shares_memory ? padded(bytes) : 0;
    SB_TRY(charge_host(device->host, charged, what, err));
    sb_status status = gpu->driver->allocate(gpu->self, padded(bytes), &buffer->handle, err);
    if (status != SB_OK) {
        device->host->used_bytes -= charged;
        *buffer = (sb_buffer){0};
        return status;
    }
    buffer->bytes = bytes;
    gpu->used_bytes += padded(bytes);
    gpu->peak_bytes = SB_MAX(gpu->peak_bytes, gpu->used_bytes);
    status = clear(device, buffer, err);
    if (status != SB_OK)
        release(device, buffer);
    return status;
}

static sb_status upload(sb_device *device, sb_buffer *to, size_t offset_bytes, const void *from, size_t bytes,
                        sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return bytes ? gpu->driver->write(gpu->self, to->handle, offset_bytes, from, bytes, err) : SB_OK;
}

static sb_status download(sb_device *device, const sb_buffer *from, size_t offset_bytes, void *to, size_t bytes,
                          sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return bytes ? gpu->driver->read(gpu->self, from->handle, offset_bytes, to, bytes, err) : SB_OK;
}

sb_gpu_usage sb_gpu_take_usage(sb_device *device)
{
    sb_gpu *gpu = device->state;
    const sb_gpu_usage usage = {gpu->used_bytes, gpu->peak_bytes};
    gpu->peak_bytes = gpu->used_bytes;
    return usage;
}

size_t sb_gpu_piece_bytes(const sb_device *device)
{
    const sb_gpu *gpu = device->state;
    return SB_MIN(gpu->budget_bytes / 32, (size_t)160 << 20);
}

size_t sb_gpu_piece_items(const sb_device *device, size_t item_bytes, size_t count)
{
    return SB_MAX(1, SB_MIN(sb_gpu_piece_bytes(device) / item_bytes, count));
}

static size_t room_bytes(sb_device *device)
{
    const sb_gpu *gpu = device->state;
    size_t room = gpu->budget_bytes - gpu->used_bytes, promised = 4 * sb_gpu_piece_bytes(device);
    if (gpu->traits.shares_memory)
        room = SB_MIN(room, sb_room_bytes(device->host));
    for (int i = 0; i < SB_GPU_SCRATCHES; i++)
        promised -= SB_MIN(promised, SB_MIN(gpu->scratch[i].bytes, sb_gpu_piece_bytes(device)));
    return room - SB_MIN(room, promised);
}

static size_t largest_bytes(sb_device *device)
{
    return SB_MIN(room_bytes(device), sb_gpu_traits_of(device)->largest_bytes);
}

static sb_status wait_for_queue(sb_device *device, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return gpu->driver->wait(gpu->self, err);
}

const sb_memory_steps sb_gpu_memory_steps = {
    .allocate = allocate,
    .release = release,
    .clear = clear,
    .upload = upload,
    .download = download,
    .room_bytes = room_bytes,
    .largest_bytes = largest_bytes,
    .wait = wait_for_queue,
    .close = sb_gpu_close,
};

sb_status sb_gpu_scratch(sb_device *device, int slot, size_t bytes, sb_buffer *scratch, sb_error *err)
{
    sb_buffer *kept = &((sb_gpu *)device->state)->scratch[slot];
    if (!kept->handle || kept->bytes < bytes) {
        /* Lists vary in length from call to call, so small ones get room to grow. */
        const size_t spare_bytes = bytes < sb_gpu_piece_bytes(device) / 16 ? bytes : 0;
        release(device, kept);
        SB_TRY(allocate(device, bytes + spare_bytes, "the GPU's work space", kept, err));
    }
    *scratch = (sb_buffer){kept->handle, bytes};
    return SB_OK;
}

sb_status sb_gpu_scratch_from(sb_device *device, int slot, const void *from, size_t bytes, sb_buffer *scratch,
                              sb_error *err)
{
    SB_TRY(sb_gpu_scratch(device, slot, bytes, scratch, err));
    return upload(device, scratch, 0, from, bytes, err);
}

static sb_status pin(sb_device *device, const char *what, sb_tray *tray, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    const size_t bytes = padded(tray->twin.bytes);
    SB_TRY(charge_host(device->host, bytes, what, err));
    const sb_status status = gpu->driver->pin(gpu->self, bytes, &tray->pin, &tray->host, err);
    if (status != SB_OK) {
        device->host->used_bytes -= bytes;
        tray->host = NULL;
    }
    return status;
}

sb_status sb_tray_create(sb_device *device, size_t bytes, const char *what, sb_tray *tray, sb_error *err)
{
    *tray = (sb_tray){0};
    SB_TRY(allocate(device, bytes, what, &tray->twin, err));
    sb_status status = pin(device, what, tray, err);
    if (status == SB_OK)
        status = wait_for_queue(device, err); /* or the twin's clearing could land on the first upload */
    if (status != SB_OK)
        sb_tray_release(device, tray);
    return status;
}

sb_status sb_tray_send(sb_device *device, sb_tray *tray, size_t bytes, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return bytes ? gpu->driver->send(gpu->self, tray->twin.handle, tray->host, bytes, err) : SB_OK;
}

sb_status sb_tray_join(sb_device *device, sb_error *err)
{
    const sb_gpu *gpu = device->state;
    return gpu->driver->join(gpu->self, err);
}

void sb_tray_release(sb_device *device, sb_tray *tray)
{
    const sb_gpu *gpu = device->state;
    const size_t bytes = padded(tray->twin.bytes);
    sb_error ignored;
    sb_tray_join(device, &ignored); /* releasing waits for the queue, and so for a copy that is under way */
    release(device, &tray->twin);
    if (tray->host) {
        gpu->driver->unpin(gpu->self, tray->pin, tray->host);
        device->host->used_bytes -= bytes;
    }
    *tray = (sb_tray){0};
}
