#include "series/warp.h"

#include <math.h>
#include <string.h>

#include "base/lanczos.h"
#include "base/numbers.h"
#include "methods/direct/fit/joint.h"

/* Lanczos's kernel of this width keeps detail up to three quarters of the Nyquist frequency to about a percent. */
enum { TAPS = 10, PHASES = 128 };
enum { RUN = 256 }; /* pixels that are made together */
/* A scan's outermost pixels still count this much, so that they fill what no other scan covers. */
static const double LEAST_COVER = 0.01;

typedef struct {
    const sb_image_grid *grid;
    const float *image;
    const sb_layer *out;
    int along; /* the axis of the grid that the scan's rows lie along */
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

static int wrapped(int index, int size)
{
    return (index % size + size) % size;
}

/* The kernel's weights for a place, and the pixel that the first of them meets. */
static const float *taps_at(const job *j, double at, int *first)
{
    const double whole = floor(at);
    *first = (int)whole + 1 - TAPS / 2;
    return j->kernel[(int)((at - whole) * PHASES + 0.5)];
}

/* Samples the scan at `count` places, a pixel apart, from `at` on along its row. A direct image is periodic, so the
 * kernel wraps round. */
static void sample_run(const job *j, const double at[2], int count, float *restrict values)
{
    const int *size = j->grid->size;
    int first[2];
    const float *down = taps_at(j, at[0], &first[0]), *across = taps_at(j, at[1], &first[1]), *rows[TAPS];
    for (int tap = 0; tap < TAPS; tap++)
        rows[tap] = j->image + (size_t)wrapped(first[0] + tap, size[0]) * (size_t)size[1];
    float line[RUN + TAPS] = {0};
    for (int done = 0, length = 0; done < count + TAPS - 1; done += length) {
        const int column = wrapped(first[1] + done, size[1]);
        length = SB_MIN(count + TAPS - 1 - done, size[1] - column);
        for (int tap = 0; tap < TAPS; tap++)
            for (int i = 0; i < length; i++)
                line[done + i] += down[tap] * rows[tap][column + i];
    }
    memset(values, 0, (size_t)count * sizeof *values);
    for (int tap = 0; tap < TAPS; tap++)
        for (int i = 0; i < count; i++)
            values[i] += across[tap] * line[i + tap];
}

static double cover_at(const sb_image_grid *g, int axis, double at)
{
    const double inside_px = SB_MIN(at + 0.5, g->size[axis] - 0.5 - at), inside_A = inside_px * g->pixel_A[axis];
    if (inside_A >= g->rim_A || !(inside_px > 0))
        return inside_px > 0;
    const double depth = inside_A / g->rim_A;
    return LEAST_COVER + (1 - LEAST_COVER) * depth * depth * (3 - 2 * depth);
}

/* A drift moves each of the scan's rows as a whole. So a row of the grid, or a column if the scan is turned, lies along
 * one of them, forwards or backwards, and all its pixels have the same weights. Only square pixels are ever turned. */
static sb_status warp_line(void *argument, size_t line, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_image_grid *g = j->grid;
    const int along = j->along, length = g->size[along], step = j->map[1][along] > 0 ? 1 : -1;
    const size_t strides[2] = {(size_t)g->size[1], 1};
    double at[2];
    for (int axis = 0; axis < 2; axis++)
        at[axis] = j->map[axis][1 - along] * (double)line + j->map[axis][2];
    at[1] -= step > 0 ? 0 : length - 1;
    const double row_cover = cover_at(g, 0, at[0]);
    for (int first = 0; first < length; first += RUN, at[1] += RUN) {
        const int count = SB_MIN(RUN, length - first);
        float values[RUN] = {0};
        if (row_cover > 0 && at[1] > -RUN && at[1] < g->size[1])
            sample_run(j, at, count, values);
        for (int i = 0; i < count; i++) {
            const int place = step > 0 ? first + i : length - 1 - first - i;
            const size_t index = line * strides[1 - along] + (size_t)place * strides[along];
            const float cover = (float)(row_cover * cover_at(g, 1, at[1] + i));
            j->out->cover[index] = cover;
            j->out->values[index] = cover > 0 ? values[i] : 0;
        }
    }
    return SB_OK;
}

sb_status sb_warp(sb_host *host, const sb_image_grid *grid, const sb_placement *placement, const float *image,
                  const sb_layer *warped, sb_error *err)
{
    job j = {.grid = grid, .image = image, .out = warped, .along = placement->quarter_turns % 2 == 0};
    find_map(grid, placement, j.map);
    for (int phase = 0; phase <= PHASES; phase++)
        sb_lanczos_weights(TAPS, (double)phase / PHASES, j.kernel[phase]);
    return sb_parallel(host, (size_t)grid->size[1 - j.along], warp_line, &j, err);
}
