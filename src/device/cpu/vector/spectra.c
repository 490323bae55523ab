/* From a detector pixel's image to its spectrum. Down the rows, two sets of SB_LANES real columns go through one
 * complex transform; the halves that matter are parted, transposed into strips, and transformed along the columns. */
#include "device/cpu/vector/spectra.h"

#include "device/cpu/vector/decode.h"
#include "device/cpu/vector/fft.h"

#define decode_image SB_AT_LEVEL(sb_decode_image)

typedef struct {
    const sb_store *store;
    sb_region region;
    sb_plane_list planes;
    sb_spectra *out;
    size_t first_plane;
    double *totals;
    const sb_fft *plans[2];
    size_t image_stride, worker_count; /* in sb_c */
    sb_c *scratch;
} job;

/* Writes the first `count` of a block's columns as lines. */
SB_FN void put_lines(sb_f block[SB_LANES], sb_f *part, size_t count)
{
    sb_transpose(block);
    SB_UNROLL
    for (size_t line = 0; line < SB_LANES; line++)
        if (line < count)
            part[2 * line] = block[line];
}

/* From a strip's rows of the DFT of a + i b, and their mirror images, makes the lines of the real a and b. */
SB_FN void part_columns(const sb_c *const rows[SB_LANES], const sb_c *const mirrors[SB_LANES], sb_c *lines,
                        size_t count)
{
    sb_f block[SB_LANES];
#define PART(value, to, lines_left)             \
    SB_UNROLL                                   \
    for (int lane = 0; lane < SB_LANES; lane++) \
        block[lane] = 0.5F * (value);           \
    put_lines(block, &(to), lines_left)
    PART(rows[lane]->re + mirrors[lane]->re, lines->re, count);
    PART(rows[lane]->im - mirrors[lane]->im, lines->im, count);
    if (count > SB_LANES) {
        PART(rows[lane]->im + mirrors[lane]->im, lines[SB_LANES].re, count - SB_LANES);
        PART(mirrors[lane]->re - rows[lane]->re, lines[SB_LANES].im, count - SB_LANES);
    }
}

static void transform_rows(const job *j, const sb_c *image, size_t plane, sb_c *packed)
{
    const size_t rows = (size_t)j->region.size[0], columns = (size_t)j->region.size[1];
    static const sb_c nothing;
    for (size_t first = 0; first < columns; first += 2 * (size_t)SB_LANES, image++) {
        sb_fft_lanes(j->plans[0], image, j->image_stride, packed, 1, packed + rows);
        for (size_t strip = 0; strip < sb_strip_count(j->region.size); strip++) {
            const sb_c *at[SB_LANES], *mirrors[SB_LANES];
            for (size_t lane = 0, row = strip * SB_LANES; lane < SB_LANES; lane++, row++) {
                at[lane] = row <= rows / 2 ? &packed[row] : &nothing;
                mirrors[lane] = row <= rows / 2 ? &packed[row ? rows - row : 0] : &nothing;
            }
            part_columns(at, mirrors, sb_spectra_strip(j->out, plane, strip) + first, columns - first);
        }
    }
}

static void decode(const job *j, size_t index, sb_c *image)
{
    const size_t columns = (size_t)j->region.size[1], padding = sb_round_up(columns, 2 * (size_t)SB_LANES) - columns;
    for (size_t row = 0; padding && row < (size_t)j->region.size[0]; row++)
        memset((float *)(image + row * j->image_stride) + columns, 0, padding * sizeof(float));
    const size_t first = j->planes.starts ? j->planes.starts[index] : index;
    const size_t end = j->planes.starts ? j->planes.starts[index + 1] : index + 1;
    for (size_t i = first; i < end; i++)
        decode_image(j->store, j->planes.pixels[i], j->region, i > first, (float *)image,
                     j->image_stride * 2 * SB_LANES);
}

static sb_status make_plane(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    sb_c *image = j->scratch + (size_t)worker * j->worker_count;
    sb_c *work = image + (size_t)j->region.size[0] * j->image_stride;
    const size_t plane = j->first_plane + index;
    decode(j, index, image);
    transform_rows(j, image, plane, work);
    for (size_t strip = 0; strip < sb_strip_count(j->region.size); strip++) {
        sb_c *lines = sb_spectra_strip(j->out, plane, strip);
        sb_fft_lanes(j->plans[1], lines, 1, lines, 1, work);
    }
    sb_c *origin = sb_spectra_strip(j->out, plane, 0);
    j->totals[index] = origin->re[0];
    origin->re[0] = origin->im[0] = 0;
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_make_spectra)(sb_device *device, const sb_store *store, sb_region region, sb_plane_list planes,
                                       sb_spectra *out, size_t first_plane, double *totals, sb_error *err)
{
    job j = {.store = store, .region = region, .planes = planes, .out = out, .first_plane = first_plane};
    j.totals = totals;
    for (int axis = 0; axis < 2; axis++)
        SB_TRY(sb_fft_plan(device, region.size[axis], &j.plans[axis], err));
    j.image_stride = sb_div_up((size_t)region.size[1], 2 * (size_t)SB_LANES) | 1; /* odd, to spread over cache sets */
    j.worker_count = (size_t)region.size[0] * (j.image_stride + 1) +
                     SB_MAX(sb_fft_work_count(j.plans[0]), sb_fft_work_count(j.plans[1]));
    if (!(j.scratch = sb_cpu_scratch(device, (size_t)device->host->threads * j.worker_count * sizeof(sb_c), err)))
        return SB_NO_MEMORY;
    return sb_parallel(device->host, planes.count, make_plane, &j, err);
}
