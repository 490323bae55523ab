/* Picking the fit's frequencies out of the spectra, and the table of the fit's steps. */
#include "device/fit_steps.h"

#include "device/cpu/cpu.h"
#include "device/cpu/vector/layout.h"
#include "device/cpu/vector/score.h"
#include "device/cpu/vector/search.h"

enum { POWERS_PER_TASK = 2048, SAMPLES_PER_TASK = 128 };

typedef struct {
    const sb_spectra *spectra;
    const sb_frequency *frequencies;
    size_t count;
    float *out;
    size_t stride; /* of the samples */
} job;

/* One plane's values at `count` of the frequencies, which are put in `room` unless they are picked already. */
SB_FN const float *values_of(const job *j, size_t plane, size_t first, size_t count, float *room)
{
    if (j->spectra->picks.count)
        return sb_picked_plane(j->spectra, plane) + 2 * first;
    sb_pick(sb_spectra_strip(j->spectra, plane, 0), j->spectra->scan[1], j->frequencies + first, count, room);
    return room;
}

static sb_status add_picked_power(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t first = index * POWERS_PER_TASK, count = SB_MIN(POWERS_PER_TASK, j->count - first);
    for (size_t plane = 0; plane < j->spectra->count; plane++) {
        const float *g = sb_picked_plane(j->spectra, plane);
        for (size_t i = first; i < first + count; i++)
            j->out[i] += g[2 * i] * g[2 * i] + g[2 * i + 1] * g[2 * i + 1];
    }
    return SB_OK;
}

/* `out` is laid out as a plane's real parts are. */
static sb_status add_strip_power(void *argument, size_t strip, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t columns = (size_t)j->spectra->scan[1];
    sb_f *power = (sb_f *)j->out + strip * columns;
    for (size_t plane = 0; plane < j->spectra->count; plane++) {
        const sb_c *lines = sb_spectra_strip(j->spectra, plane, strip);
        for (size_t i = 0; i < columns; i++)
            power[i] += sb_norm(sb_complex(lines[i].re, lines[i].im));
    }
    return SB_OK;
}

SB_FN size_t place_of(sb_frequency q, int columns)
{
    return sb_line_of(q, columns) * SB_LANES + (size_t)abs(q.row) % SB_LANES;
}

/* Picking a long list out of every plane would cost more than its transform, so the sums move to the planes' layout and
 * back. They go on from what they held, which keeps them the same for batches of any size. */
static sb_status add_power(sb_device *device, const sb_spectra *spectra, const sb_buffer *frequencies, size_t count,
                           sb_buffer *power, sb_error *err)
{
    job j = {spectra, frequencies->handle, count, power->handle, 0};
    if (spectra->picks.count)
        return sb_parallel(device->host, sb_div_up(count, POWERS_PER_TASK), add_picked_power, &j, err);
    float *listed = power->handle;
    const size_t bytes = sb_plane_count(spectra->scan) * sizeof(sb_f);
    if (!(j.out = sb_cpu_scratch(device, bytes, err)))
        return SB_NO_MEMORY;
    memset(j.out, 0, bytes);
    for (size_t i = 0; i < count; i++)
        j.out[place_of(j.frequencies[i], spectra->scan[1])] = listed[i];
    SB_TRY(sb_parallel(device->host, sb_strip_count(spectra->scan), add_strip_power, &j, err));
    for (size_t i = 0; i < count; i++)
        listed[i] = j.out[place_of(j.frequencies[i], spectra->scan[1])];
    return SB_OK;
}

/* Takes a cache line's worth of planes at a time, since each frequency's samples lie far from the next one's. */
static sb_status gather_some(void *argument, size_t index, int worker, sb_error *err)
{
    enum { PLANES = 16 };
    const job *j = argument;
    const size_t first = index * SAMPLES_PER_TASK, count = SB_MIN(SAMPLES_PER_TASK, j->count - first);
    float room[PLANES][2 * SAMPLES_PER_TASK];
    for (size_t done = 0; done < j->spectra->count; done += PLANES) {
        const size_t planes = SB_MIN(PLANES, j->spectra->count - done);
        const float *g[PLANES];
        for (size_t plane = 0; plane < planes; plane++)
            g[plane] = values_of(j, done + plane, first, count, room[plane]);
        for (size_t i = 0; i < 2 * count; i++)
            for (size_t plane = 0; plane < planes; plane++)
                j->out[(2 * first + i) * j->stride + done + plane] = g[plane][i];
    }
    return SB_OK;
}

static sb_status gather(sb_device *device, const sb_spectra *spectra, sb_samples *samples, size_t first_pixel,
                        sb_error *err)
{
    float *values = samples->values.handle;
    job j = {spectra, samples->frequencies.handle, samples->count, values + first_pixel, samples->stride};
    return sb_parallel(device->host, sb_div_up(samples->count, SAMPLES_PER_TASK), gather_some, &j, err);
}

const sb_fit_steps SB_AT_LEVEL(sb_cpu_fit_steps) = {
    .power = add_power,
    .gather = gather,
    .search = SB_AT_LEVEL(sb_search_shifts),
    .score = SB_AT_LEVEL(sb_score_samples),
};
