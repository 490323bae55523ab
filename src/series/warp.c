#include "series/warp.h"

#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/joint.h"

/* Lanczos's kernel of this width keeps detail up to three quarters of the Nyquist frequency to about a percent. */
enum { TAPS = 10, PHASES = 128 };
/* A scan's outermost pixels still count this much, so that they fill what no other scan covers. */
static const double LEAST_COVER = 0.01;

typedef struct {
    const sb_image_grid *grid;
    const float *image;
    const sb_layer *out;
    double map[2][3];
    float kernel[PHASES + 1][TAPS];
} job;

/* The pixel of the scan that shows a pixel of the grid is map[axis][0] row + map[axis][1] column + map[axis][2]. */
static void find_map(const sb_image_grid *g, const sb_placement *p, double map[2][3])
{
    double down[2] = {1, 0}, across[2] = {0, 1};
    sb_turn_vector(-p->quarter_turns, down);
    sb_turn_vector(-p->quarter_turns, across);
    for (int axis = 0; axis < 2; axis++)
        down[axis] += p->drift_A[axis] / (g->size[0] * g->pixel_A[0]);
    const double area = down[0] * across[1] - down[1] * across[0];
    const double inverse[2][2] = {{across[1] / area, -across[0] / area}, {-down[1] / area, down[0] / area}};
    for (int axis = 0; axis < 2; axis++) {
        map[axis][2] = g->middle_px[axis];
        for (int from = 0; from < 2; from++) {
            map[axis][from] = inverse[axis][from] * g->pixel_A[from] / g->pixel_A[axis];
            map[axis][2] -= map[axis][from] * (g->middle_px[from] + p->shift_A[from] / g->pixel_A[from]);
        }
    }
}

void sb_scan_time(const sb_image_grid *grid, const sb_placement *placement, double time[3])
{
    double map[2][3];
    find_map(grid, placement, map);
    for (int term = 0; term < 3; term++)
        time[term] = (map[0][term] - (term == 2 ? grid->middle_px[0] : 0)) / grid->size[0];
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(SB_PI * x) / (SB_PI * x);
}

static void fill_kernel(float kernel[PHASES + 1][TAPS])
{
    for (int phase = 0; phase <= PHASES; phase++) {
        float sum = 0;
        for (int tap = 0; tap < TAPS; tap++) {
            const double x = tap + 1 - TAPS / 2.0 - (double)phase / PHASES;
            sum += kernel[phase][tap] = (float)(sinc(x) * sinc(2 * x / TAPS));
        }
        for (int tap = 0; tap < TAPS; tap++)
            kernel[phase][tap] /= sum;
    }
}

/* A direct image is periodic, so the kernel wraps round. */
static float sample(const job *j, const double at[2])
{
    const int *size = j->grid->size;
    const float *weights[2];
    int first[2];
    for (int axis = 0; axis < 2; axis++) {
        const double whole = floor(at[axis]);
        weights[axis] = j->kernel[(int)((at[axis] - whole) * PHASES + 0.5)];
        first[axis] = (int)whole + 1 - TAPS / 2;
    }
    float sums[TAPS] = {0}, sum = 0;
    const bool inside = first[0] >= 0 && first[1] >= 0 && first[0] + TAPS <= size[0] && first[1] + TAPS <= size[1];
    for (int down = 0; down < TAPS && inside; down++)
        for (int tap = 0; tap < TAPS; tap++)
            sums[tap] += weights[0][down] * j->image[(size_t)(first[0] + down) * size[1] + first[1] + tap];
    for (int down = 0; down < TAPS && !inside; down++) {
        const float *line = j->image + (size_t)((first[0] + down + TAPS * size[0]) % size[0]) * size[1];
        for (int tap = 0; tap < TAPS; tap++)
            sums[tap] += weights[0][down] * line[(first[1] + tap + TAPS * size[1]) % size[1]];
    }
    for (int tap = 0; tap < TAPS; tap++)
        sum += weights[1][tap] * sums[tap];
    return sum;
}

static sb_status warp_row(void *argument, size_t row, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_image_grid *g = j->grid;
    for (size_t column = 0, index = row * (size_t)g->size[1]; column < (size_t)g->size[1]; column++, index++) {
        double at[2], cover = 1;
        for (int axis = 0; axis < 2; axis++) {
            at[axis] = j->map[axis][0] * (double)row + j->map[axis][1] * (double)column + j->map[axis][2];
            const double inside_px = SB_MIN(at[axis] + 0.5, g->size[axis] - 0.5 - at[axis]);
            const double depth = SB_MIN(1, inside_px * g->pixel_A[axis] / g->rim_A);
            cover *= inside_px > 0 ? LEAST_COVER + (1 - LEAST_COVER) * depth * depth * (3 - 2 * depth) : 0;
        }
        j->out->cover[index] = (float)cover;
        j->out->values[index] = cover > 0 ? sample(j, at) : 0;
    }
    return SB_OK;
}

sb_status sb_warp(sb_host *host, const sb_image_grid *grid, const sb_placement *placement, const float *image,
                  const sb_layer *warped, sb_error *err)
{
    job j = {.grid = grid, .image = image, .out = warped};
    find_map(grid, placement, j.map);
    fill_kernel(j.kernel);
    return sb_parallel(host, (size_t)grid->size[0], warp_row, &j, err);
}
