#include "device/image_steps.h"

#include "device/cpu/vector/accumulate.h"
#include "device/cpu/vector/loss.h"
#include "device/cpu/vector/readout.h"
#include "device/cpu/vector/solve.h"
#include "device/cpu/vector/spectra.h"
#include "device/cpu/vector/unfold.h"
#include "device/cpu/vector/weigh.h"

static size_t plane_bytes(sb_device *device, const int scan[2])
{
    return sb_plane_count(scan) * sizeof(sb_c);
}

/* Enough to spread the cost of fetching the sums, and of the threads' meeting. A lone thread's should stay in cache. */
static size_t batch_planes(sb_device *device, const int scan[2])
{
    const size_t workers = sb_workers(device->host);
    const size_t per_thread = ((size_t)(workers > 1 ? 9 : 5) << 20) / plane_bytes(device, scan);
    return workers * SB_MIN(SB_MAX(per_thread, 2), 128);
}

static size_t sums_bytes(sb_device *device, const sb_sums *shape)
{
    return (size_t)sb_sum_channels(shape->kind) * sb_channel_count(shape) * sizeof(sb_c);
}

const sb_image_steps SB_AT_LEVEL(sb_cpu_image_steps) = {
    .can_pick = true,
    .plane_bytes = plane_bytes,
    .batch_planes = batch_planes,
    .spectra = SB_AT_LEVEL(sb_make_spectra),
    .sums_bytes = sums_bytes,
    .accumulate = SB_AT_LEVEL(sb_accumulate),
    .solve = SB_AT_LEVEL(sb_solve),
    .weigh = SB_AT_LEVEL(sb_weigh),
    .unfold = SB_AT_LEVEL(sb_unfold),
    .image = SB_AT_LEVEL(sb_read_out),
    .phase_moments = SB_AT_LEVEL(sb_phase_moments),
};
