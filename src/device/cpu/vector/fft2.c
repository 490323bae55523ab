/* The two-dimensional DFT of interleaved complex numbers: SB_LANES rows, then SB_LANES columns, at a time. */
#include "device/cpu/vector/fft2.h"

#include "base/numbers.h"

typedef struct {
    float *values;
    size_t rows, columns;
    float sign; /* conjugates on the way in and out, for the inverse */
    const sb_fft *plan;
    sb_c *scratch;
    size_t line_count, worker_count; /* of sb_c: a padded line, and that with the FFT's work */
} job;

/* Moves SB_LANES rows to or from a line of vectors. A transposed block of floats is already re, im, re, im... */
SB_FN void swap_rows(const job *j, size_t first_row, sb_c *line, bool back)
{
    const size_t width = 2 * j->columns, rows = SB_MIN(SB_LANES, j->rows - first_row);
    for (size_t at = 0; at < width; at += SB_LANES) {
        sb_f block[SB_LANES] = {0}, *vectors = &line[at / 2].re;
        float *corner = j->values + first_row * width + at;
        const bool whole = at + SB_LANES <= width;
        for (size_t r = 0; !back && r < rows; r++)
            if (whole)
                block[r] = sb_load(corner + r * width);
            else
                memcpy(&block[r], corner + r * width, (width - at) * sizeof(float));
        if (back)
            memcpy(block, vectors, sizeof block);
        sb_transpose(block);
        if (!back)
            memcpy(vectors, block, sizeof block);
        for (size_t r = 0; back && r < rows; r++)
            if (whole)
                sb_put(corner + r * width, block[r]);
            else
                memcpy(corner + r * width, &block[r], (width - at) * sizeof(float));
    }
}

static sb_status along_rows(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    sb_c *line = j->scratch + (size_t)worker * j->worker_count;
    swap_rows(j, index * SB_LANES, line, false);
    for (size_t c = 0; c < j->columns; c++)
        line[c].im *= j->sign;
    sb_fft_lanes(j->plan, line, 1, line, 1, line + j->line_count);
    swap_rows(j, index * SB_LANES, line, true);
    return SB_OK;
}

SB_FN void transform_columns(const job *j, float *top, size_t lanes, sb_c *line)
{
    float pairs[2 * SB_LANES] = {0};
    for (size_t r = 0; r < j->rows; r++) {
        const float *row = top + 2 * r * j->columns;
        line[r] = sb_deinterleave(lanes == SB_LANES ? row : memcpy(pairs, row, 2 * lanes * sizeof(float)));
    }
    sb_fft_lanes(j->plan, line, 1, line, 1, line + j->line_count);
    for (size_t r = 0; r < j->rows; r++) {
        float *row = top + 2 * r * j->columns;
        sb_interleave(lanes == SB_LANES ? row : pairs, sb_complex(line[r].re, j->sign * line[r].im));
        if (lanes < SB_LANES)
            memcpy(row, pairs, 2 * lanes * sizeof(float));
    }
}

static sb_status along_columns(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    sb_c *line = j->scratch + (size_t)worker * j->worker_count;
    const size_t first = index * SB_LANES;
    if (first + SB_LANES <= j->columns)
        transform_columns(j, j->values + 2 * first, SB_LANES, line);
    else
        transform_columns(j, j->values + 2 * first, j->columns - first, line);
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_fft2)(sb_device *device, float *values, const int size[2], bool inverse, sb_error *err)
{
    job j = {.rows = (size_t)size[0], .columns = (size_t)size[1], .sign = inverse ? -1 : 1};
    j.values = values;
    for (int axis = 1; axis >= 0; axis--) {
        SB_TRY(sb_fft_plan(device, size[axis], &j.plan, err));
        j.line_count = sb_round_up((size_t)size[axis], SB_LANES);
        j.worker_count = j.line_count + sb_fft_work_count(j.plan);
        if (!(j.scratch = sb_cpu_scratch(device, (size_t)device->host->threads * j.worker_count * sizeof(sb_c), err)))
            return SB_NO_MEMORY;
        const size_t groups = sb_div_up((size_t)size[!axis], SB_LANES);
        SB_TRY(sb_parallel(device->host, groups, axis ? along_rows : along_columns, &j, err));
    }
    return SB_OK;
}
