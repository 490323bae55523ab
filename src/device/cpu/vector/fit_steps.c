/* Picking the fit's frequencies out of the spectra, and the table of the fit's steps. */
#include "device/fit_steps.h"

#include <stdlib.h>

#include "device/cpu/vector/layout.h"
#include "device/cpu/vector/score.h"
#include "device/cpu/vector/search.h"

enum { FREQUENCIES_PER_TASK = 256 };

typedef struct {
    const sb_spectra *spectra;
    const sb_frequency *frequencies;
    size_t count;
    float *out;
    size_t stride; /* of the samples; 0 to add up the power instead */
} job;

static sb_status pick(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const int columns = j->spectra->scan[1];
    const size_t planes = j->spectra->count, plane_floats = 2 * (size_t)SB_LANES * sb_plane_count(j->spectra->scan);
    for (size_t i = index * FREQUENCIES_PER_TASK; i < SB_MIN((index + 1) * FREQUENCIES_PER_TASK, j->count); i++) {
        const sb_frequency q = j->frequencies[i];
        const int sign = q.row < 0 ? -1 : 1, column = sign * q.column;
        const size_t row = (size_t)abs(q.row);
        const sb_c *line = sb_spectra_strip(j->spectra, 0, row / SB_LANES) + (column < 0 ? column + columns : column);
        const float *g = (const float *)line + row % SB_LANES;
        if (j->stride) {
            float *re = j->out + 2 * i * j->stride, *im = re + j->stride;
            for (size_t plane = 0; plane < planes; plane++, g += plane_floats) {
                re[plane] = g[0];
                im[plane] = (float)sign * g[SB_LANES];
            }
        } else {
            float power = j->out[i];
            for (size_t plane = 0; plane < planes; plane++, g += plane_floats)
                power += g[0] * g[0] + g[SB_LANES] * g[SB_LANES];
            j->out[i] = power;
        }
    }
    return SB_OK;
}

static sb_status add_power(sb_device *device, const sb_spectra *spectra, const sb_buffer *frequencies, size_t count,
                           sb_buffer *power, sb_error *err)
{
    job j = {spectra, frequencies->handle, count, power->handle, 0};
    return sb_parallel(device->host, sb_div_up(count, FREQUENCIES_PER_TASK), pick, &j, err);
}

static sb_status gather(sb_device *device, const sb_spectra *spectra, sb_samples *samples, size_t first_pixel,
                        sb_error *err)
{
    float *values = samples->values.handle;
    job j = {spectra, samples->frequencies.handle, samples->count, values + first_pixel, samples->stride};
    return sb_parallel(device->host, sb_div_up(samples->count, FREQUENCIES_PER_TASK), pick, &j, err);
}

const sb_fit_steps SB_AT_LEVEL(sb_cpu_fit_steps) = {
    .power = add_power,
    .gather = gather,
    .search = SB_AT_LEVEL(sb_search_shifts),
    .score = SB_AT_LEVEL(sb_score_samples),
};
