/* From sums to the whole frequency grid, and to an image. */
#include "device/cpu/vector/readout.h"

#include "base/memory.h"
#include "device/cpu/vector/fft2.h"
#include "math/angle.h"

enum { VALUES_PER_TASK = 16384 };

typedef struct {
    const sb_sums *sums;
    sb_readout readout;
    size_t rows, columns;
    size_t *places[2]; /* of each output column within a row's sums: as it is, and mirrored */
    float *spectrum, *image;
} job;

static sb_status unfold_rows(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_sums *sums = j->sums;
    for (size_t row = index * SB_LANES; row < SB_MIN(j->rows, (index + 1) * SB_LANES); row++) {
        const sb_folded at = sb_fold((int)row, 0, sums->scan[0], sums->scan[1], sums->upsample);
        const sb_c *lines = sb_sums_strip(sums, j->readout.channel, (size_t)at.half_index / SB_LANES, at.half_alias, 0);
        const size_t *places = j->places[at.mirrored], lane = (size_t)at.half_index % SB_LANES;
        const float im_scale = j->readout.scale, re_scale = at.mirrored ? -im_scale : im_scale;
        float *out = j->spectrum + 2 * row * j->columns;
        for (size_t column = 0; column < j->columns; column++) {
            out[2 * column] = re_scale * lines[places[column]].re[lane];
            out[2 * column + 1] = im_scale * lines[places[column]].im[lane];
        }
    }
    return SB_OK;
}

static sb_status unfold(sb_device *device, job *j, sb_error *err)
{
    const sb_sums *sums = j->sums;
    if (!(j->places[0] = sb_cpu_scratch(device, 2 * j->columns * sizeof(size_t), err)))
        return SB_NO_MEMORY;
    j->places[1] = j->places[0] + j->columns;
    for (int mirrored = 0; mirrored < 2; mirrored++)
        for (size_t column = 0; column < j->columns; column++) {
            /* Of three rows, the last is mirrored. */
            const sb_folded at = sb_fold(2 * mirrored, (int)column, 3, sums->scan[1], sums->upsample);
            const sb_c *line = sb_sums_strip(sums, 0, 0, 0, at.line_alias) + at.line;
            j->places[mirrored][column] = (size_t)(line - sb_sums_strip(sums, 0, 0, 0, 0));
        }
    return sb_parallel(device->host, sb_div_up(j->rows, SB_LANES), unfold_rows, j, err);
}

static job job_for(const sb_sums *sums, sb_readout readout)
{
    const size_t upsample = (size_t)sums->upsample;
    return (job){sums, readout, (size_t)sums->scan[0] * upsample, (size_t)sums->scan[1] * upsample, {0}, NULL, NULL};
}

sb_status SB_AT_LEVEL(sb_unfold)(sb_device *device, const sb_sums *sums, int channel, float *spectrum, sb_error *err)
{
    job j = job_for(sums, (sb_readout){.channel = channel, .scale = 1});
    j.spectrum = spectrum;
    return unfold(device, &j, err);
}

static sb_status take_phases(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t end = SB_MIN(j->rows * j->columns, (index + 1) * VALUES_PER_TASK);
    for (size_t first = index * VALUES_PER_TASK; first < end; first += SB_LANES) {
        const sb_c z = sb_deinterleave(j->spectrum + 2 * first);
        const sb_f phase = j->readout.angle ? sb_angle(z) : z.im;
        if (first + SB_LANES <= end)
            sb_put(j->image + first, phase);
        else
            memcpy(j->image + first, &phase, (end - first) * sizeof(float));
    }
    return SB_OK;
}

static sb_status read_out(sb_device *device, sb_scope *scope, job *j, sb_error *err)
{
    const size_t count = j->rows * j->columns;
    SB_NEW_IN(j->spectrum, scope, 2 * (count + SB_LANES), "the image's spectrum", err);
    SB_TRY(unfold(device, j, err));
    j->spectrum[0] += j->readout.zero;
    SB_TRY(SB_AT_LEVEL(sb_fft2)(device, j->spectrum, (int[]){(int)j->rows, (int)j->columns}, true, err));
    return sb_parallel(device->host, sb_div_up(count, VALUES_PER_TASK), take_phases, j, err);
}

sb_status SB_AT_LEVEL(sb_read_out)(sb_device *device, const sb_sums *sums, sb_readout readout, float *image,
                                   sb_error *err)
{
    sb_scope scope = {.host = device->host};
    job j = job_for(sums, readout);
    j.image = image;
    return sb_scope_end(&scope, read_out(device, &scope, &j, err));
}
