/* From a detector pixel's image to its spectrum. Down the rows, two sets of SB_LANES real columns go through one
 * complex transform; the halves that matter are parted, transposed into strips, and transformed along the columns. */
#include "device/cpu/vector/spectra.h"

#include <stdlib.h>

#include "device/cpu/vector/count_store.h"
#include "device/cpu/vector/decode.h"
#include "device/cpu/vector/fft.h"

#define decode_image SB_AT_LEVEL(sb_decode_image)
#define decode_byte_image SB_AT_LEVEL(sb_decode_byte_image)

enum { BLOCK = 2 * SB_LANES }; /* real columns in one complex transform */

typedef struct {
    const sb_store *store;
    sb_region region;
    sb_plane_list planes;
    sb_spectra *out;
    size_t first_plane;
    double *totals;
    const sb_fft *plans[2];
    size_t strips; /* those that are wanted */
    bool streamed;
    size_t image_stride, image_count, worker_count; /* in sb_c */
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

/* From a strip's rows of the DFT of a + i b, and their mirror images, which run backwards, makes the lines of the real
 * a and b. Lanes from `lanes` on become zero. */
SB_FN void part_columns(const sb_c *rows, const sb_c *mirrors, int lanes, sb_c *lines, size_t count)
{
    sb_f block[SB_LANES];
#define PART(value, to, lines_left)                                \
    SB_UNROLL                                                      \
    for (int lane = 0; lane < SB_LANES; lane++)                    \
        block[lane] = lane < lanes ? 0.5F * (value) : sb_splat(0); \
    put_lines(block, &(to), lines_left)
    PART(rows[lane].re + mirrors[-lane].re, lines->re, count);
    PART(rows[lane].im - mirrors[-lane].im, lines->im, count);
    if (count > SB_LANES) {
        PART(rows[lane].im + mirrors[-lane].im, lines[SB_LANES].re, count - SB_LANES);
        PART(mirrors[-lane].re - rows[lane].re, lines[SB_LANES].im, count - SB_LANES);
    }
}

/* A plane's counts: bytes whose rows lie a scan's width apart, or else floats. */
typedef struct {
    const uint8_t *bytes;
    const sb_c *floats;
} counts;

SB_FN void widen_columns(const job *j, const uint8_t *bytes, size_t count, sb_c *lines)
{
    const sb_f one = sb_splat(1), zero = sb_splat(0), end = sb_splat((float)count);
    const sb_c inside = sb_complex(sb_if_less(sb_lane_numbers(), end, one, zero),
                                   sb_if_less(sb_lane_numbers() + SB_LANES, end, one, zero));
    for (size_t row = 0, rows = (size_t)j->region.size[0], stride = (size_t)j->store->scan[1]; row < rows;
         row++, bytes += stride) {
        lines[row].re = inside.re * sb_load_bytes(bytes);
        lines[row].im = inside.im * sb_load_bytes(bytes + SB_LANES);
    }
}

/* A strip waits for its second transform in the next one's place, and the last in `spare`. Each is then transformed
 * within lines that have only just been read. */
static sb_c *halfway(const job *j, sb_c *plane, sb_c *spare, size_t strip)
{
    return strip + 1 < j->strips ? plane + (strip + 1) * (size_t)j->region.size[1] : spare;
}

static void transform_rows(const job *j, counts image, sb_c *plane, sb_c *spare, sb_c *packed)
{
    const size_t rows = (size_t)j->region.size[0], columns = (size_t)j->region.size[1];
    for (size_t first = 0; first < columns; first += BLOCK) {
        sb_fft_input in = {.bytes = image.bytes, .stride = (size_t)j->store->scan[1]};
        if (!image.bytes) {
            in = (sb_fft_input){.lines = image.floats + first / BLOCK, .stride = j->image_stride};
        } else if (first + BLOCK <= columns) {
            in.bytes += first;
        } else { /* what lies beyond the last column would leave its rounding errors in the others */
            widen_columns(j, image.bytes + first, columns - first, packed);
            in = (sb_fft_input){.lines = packed, .stride = 1};
        }
        sb_c *done = packed + rows;
        sb_fft_run(j->plans[0], in, (sb_fft_output){done, 1, false}, done);
        done[rows] = done[0];
        for (size_t row = 0; row < j->strips * SB_LANES; row += SB_LANES) {
            sb_c *lines = halfway(j, plane, spare, row / SB_LANES) + first;
            const int lanes = (int)(rows / 2 + 1 - row);
            if (lanes >= SB_LANES && first + BLOCK <= columns) /* constants spare the tests */
                part_columns(done + row, done + rows - row, SB_LANES, lines, BLOCK);
            else
                part_columns(done + row, done + rows - row, lanes, lines, columns - first);
        }
    }
}

static counts decode(const job *j, size_t index, sb_c *image)
{
    const size_t first = j->planes.starts ? j->planes.starts[index] : index;
    const size_t end = j->planes.starts ? j->planes.starts[index + 1] : index + 1;
    const uint8_t *bytes = decode_byte_image(j->store, j->planes.pixels + first, end - first, j->region,
                                             (uint8_t *)image, j->image_count * sizeof *image);
    if (bytes)
        return (counts){.bytes = bytes};
    const size_t columns = (size_t)j->region.size[1], padding = sb_round_up(columns, BLOCK) - columns;
    for (size_t row = 0; padding && row < (size_t)j->region.size[0]; row++)
        memset((float *)(image + row * j->image_stride) + columns, 0, padding * sizeof(float));
    decode_image(j->store, j->planes.pixels + first, end - first, j->region, (float *)image, j->image_stride * BLOCK);
    return (counts){.floats = image};
}

/* The plane is made in the worker's own memory. If other cores will read the result it goes straight to main memory:
 * taking its lines back from their caches for the next batch can cost more than the transform. */
static sb_status make_plane(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_picks picks = j->out->picks;
    const size_t columns = (size_t)j->region.size[1], plane = j->first_plane + index;
    sb_c *image = j->scratch + (size_t)worker * j->worker_count, *own = image + j->image_count;
    sb_c *spare = own + j->strips * columns, *work = spare + columns;
    sb_c *out = picks.count ? own : sb_spectra_strip(j->out, plane, 0), *made = j->streamed ? own : out;
    transform_rows(j, decode(j, index, image), made, spare, work);
    for (size_t strip = 0; strip < j->strips; strip++)
        sb_fft_run(j->plans[1], (sb_fft_input){.lines = halfway(j, made, spare, strip), .stride = 1},
                   (sb_fft_output){out + strip * columns, 1, j->streamed}, work);
    sb_stream_end();
    j->totals[index] = out->re[0];
    out->re[0] = out->im[0] = 0;
    if (picks.count)
        sb_pick(own, (int)columns, picks.frequencies->handle, picks.count, sb_picked_plane(j->out, plane));
    return SB_OK;
}

static size_t strips_needed(const sb_spectra *out)
{
    size_t strips = out->picks.count ? 1 : sb_strip_count(out->scan);
    for (size_t i = 0; i < out->picks.count; i++)
        strips =
            SB_MAX(strips, (size_t)abs(((const sb_frequency *)out->picks.frequencies->handle)[i].row) / SB_LANES + 1);
    return strips;
}

sb_status SB_AT_LEVEL(sb_make_spectra)(sb_device *device, const sb_store *store, sb_region region, sb_plane_list planes,
                                       sb_spectra *out, size_t first_plane, double *totals, sb_error *err)
{
    job j = {.store = store, .region = region, .planes = planes, .out = out, .first_plane = first_plane};
    j.totals = totals;
    for (int axis = 0; axis < 2; axis++)
        SB_TRY(sb_fft_plan(device, region.size[axis], &j.plans[axis], err));
    j.image_stride = sb_div_up((size_t)region.size[1], BLOCK) | 1; /* odd, to spread over cache sets */
    j.strips = strips_needed(out);
    j.streamed = !out->picks.count && sb_workers(device->host) > 1;
    j.image_count = (size_t)region.size[0] * j.image_stride;
    j.worker_count = j.image_count + (j.strips + 1) * (size_t)region.size[1] + (size_t)region.size[0] + 1 +
                     SB_MAX(sb_fft_work_count(j.plans[0]), sb_fft_work_count(j.plans[1]));
    if (!(j.scratch = sb_cpu_scratch(device, sb_workers(device->host) * j.worker_count * sizeof(sb_c), err)))
        return SB_NO_MEMORY;
    return sb_parallel(device->host, planes.count, make_plane, &j, err);
}
