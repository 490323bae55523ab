/* Fourier interpolation for display. The image is taken to be mirrored at its edges, so that they do not ring, which
 * makes it a sum of cosines along each axis. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "write/picture.h"

/* A low-pass alone reaches this many of its periods, and pixels. */
static const double REACH_PERIODS = 1, REACH_PX = 24;

typedef struct {
    int count, factor, reach;
    float *kernel; /* at steps of half a new pixel, out to twice the image's length */
} axis_filter;

static void fill_kernel(const axis_filter *f, double low_pass_px, double *gains)
{
    const int half_steps = 2 * f->factor * f->count;
    for (int k = 1; k <= f->count; k++)
        gains[k] = exp2(-pow(low_pass_px * k / (2 * f->count), 2));
    for (int at = 0; at <= SB_MIN(half_steps, 2 * f->factor * (f->reach + 1)); at++) {
        const double turn = cos(SB_PI * at / half_steps);
        double sum = 0.5, before = 1, wave = turn;
        for (int k = 1; k < f->count; k++) {
            sum += gains[k] * wave;
            const double next = 2 * turn * wave - before;
            before = wave;
            wave = next;
        }
        sum += gains[f->count] * wave / 2; /* the mirror image cancels this term, which makes the kernel die away */
        f->kernel[at] = f->kernel[2 * half_steps - at] = (float)(sum / f->count);
    }
}

/* In steps of a fixed length, which the compiler turns into vectors. */
static void add_weighted(const float *restrict from, float weight, size_t count, float *restrict to)
{
    enum { STEP = 16 };
    for (; count >= STEP; count -= STEP, from += STEP, to += STEP) {
#pragma GCC unroll 16
        for (int i = 0; i < STEP; i++)
            to[i] += weight * from[i];
    }
    for (size_t i = 0; i < count; i++)
        to[i] += weight * from[i];
}

/* Filters each column, and writes it as a row, so that twice does both axes. */
static void filter_columns(const axis_filter *f, const float *from, size_t width, float *line, float *to)
{
    const int rows = f->count * f->factor;
    for (int row = 0; row < rows; row++) {
        const int near = row / f->factor;
        float total = 0;
        memset(line, 0, width * sizeof *line);
        for (int source = SB_MAX(0, near - f->reach); source <= SB_MIN(f->count - 1, near + f->reach); source++) {
            const int place = 2 * row + 1, other = f->factor * (2 * source + 1);
            const float weight = f->kernel[abs(place - other)] + f->kernel[place + other];
            add_weighted(from + (size_t)source * width, weight, width, line);
            total += weight;
        }
        for (size_t column = 0; column < width; column++)
            to[column * (size_t)rows + (size_t)row] = line[column] / total;
    }
}

/* The result is transposed, and NULL if memory ran out. */
static float *filter_axis(const float *values, int count, size_t width, int factor, double low_pass_px)
{
    const axis_filter f = {.count = count,
                           .factor = factor,
                           .reach = factor > 1 ? count : (int)fmin(count, REACH_PERIODS * low_pass_px + REACH_PX),
                           .kernel = calloc(4 * (size_t)factor * (size_t)count + 1, sizeof(float))};
    double *gains = calloc((size_t)count + 1, sizeof *gains);
    float *line = calloc(width, sizeof *line);
    float *filtered =
        f.kernel && gains && line ? calloc((size_t)count * (size_t)factor, width * sizeof *filtered) : NULL;
    if (filtered) {
        fill_kernel(&f, low_pass_px, gains);
        filter_columns(&f, values, width, line, filtered);
    }
    free(f.kernel);
    free(gains);
    free(line);
    return filtered;
}

bool sb_can_smooth(const sb_image *image)
{
    bool finite = image->pixel_A[0] > 0 && image->pixel_A[1] > 0 && isfinite(image->pixel_A[0] + image->pixel_A[1]) &&
                  image->size[0] > 0 && image->size[1] > 0;
    for (size_t i = 0; finite && i < sb_area(image->size); i++)
        finite = isfinite(image->values[i]);
    return finite;
}

sb_status sb_figure_smooth(const sb_image *image, int least_side, double low_pass_A, sb_image *figure, sb_error *err)
{
    enum { MOST_SIDE = 4096 };
    *figure = (sb_image){0};
    if (!sb_can_smooth(image) || least_side < 1 || least_side > MOST_SIDE || !(low_pass_A >= 0 && isfinite(low_pass_A)))
        return sb_fail(err, SB_BAD_OPTION,
                       "to smooth an image, give finite values, their pixel size, a side of 1 to %d pixels, and a "
                       "low-pass of 0 or more angstroms",
                       MOST_SIDE);
    const int *size = image->size, factor = (int)sb_div_up((size_t)least_side, (size_t)SB_MAX(size[0], size[1]));
    float *half = filter_axis(image->values, size[0], (size_t)size[1], factor, low_pass_A / image->pixel_A[0]);
    const float *whole =
        half ? filter_axis(half, size[1], (size_t)size[0] * (size_t)factor, factor, low_pass_A / image->pixel_A[1])
             : NULL;
    free(half);
    if (!whole)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a picture; close other programs");
    *figure = (sb_image){.name = image->name,
                         .values = whole,
                         .size = {size[0] * factor, size[1] * factor},
                         .pixel_A = {image->pixel_A[0] / factor, image->pixel_A[1] / factor}};
    return SB_OK;
}
