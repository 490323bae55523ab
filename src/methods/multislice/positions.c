#include "methods/multislice/positions.h"

#include <math.h>

#include "base/numbers.h"
#include "optics/optics.h"

/* How far a probe is expected to stray on its own, and may move at once. Both are small against its width of 0.5. */
static const double OWN_SIGMA = 0.1, MOST_MOVE = 0.1;
/* The object follows a smooth error such as flyback, which hides most of it. So columns move further than they ask. */
static const double COLUMN_GAIN = 2.2;
/* Flyback may distort this share of each row. */
static const double FLYBACK_SHARE = 0.15;

sb_status sb_positions_make(sb_scope *scope, sb_raster raster, const sb_optics *optics, sb_positions *p, sb_error *err)
{
    *p = (sb_positions){.offset_count = sb_area(raster.size) + raster.size[0] + raster.size[1]};
    for (int axis = 0; axis < 2; axis++) {
        p->size[axis] = raster.size[axis];
        p->step[axis] = raster.stride[axis] * optics->scan_step_A[axis] * sb_aperture_per_A(optics);
    }
    SB_NEW_IN(p->offsets, scope, p->offset_count, "the positions", err);
    return SB_OK;
}

void sb_nominal_place(const sb_positions *p, uint32_t number, double place[2])
{
    const uint32_t at[2] = {number / p->size[1], number % p->size[1]};
    for (int axis = 0; axis < 2; axis++)
        place[axis] = (at[axis] - (p->size[axis] - 1) / 2.0) * p->step[axis];
}

void sb_place_of(const sb_positions *p, const double distortion[4], uint32_t number, double place[2])
{
    const size_t count = sb_area(p->size), row = count + number / p->size[1];
    const size_t column = count + p->size[0] + number % p->size[1];
    double nominal[2];
    sb_nominal_place(p, number, nominal);
    for (size_t axis = 0; axis < 2; axis++)
        place[axis] = nominal[axis] + distortion[2 * axis] * nominal[0] + distortion[2 * axis + 1] * nominal[1] +
                      p->offsets[number][axis] + p->offsets[row][axis] + p->offsets[column][axis];
}

void sb_positions_learn(sb_positions *p, uint32_t number, const double slope[2], double curvature, double electron)
{
    const double prior = electron / pow(OWN_SIGMA, 2);
    for (int axis = 0; axis < 2; axis++) {
        float *offset = &p->offsets[number][axis];
        *offset -= (float)fmax(-MOST_MOVE, fmin(MOST_MOVE, (slope[axis] + prior * *offset) / (curvature + prior)));
    }
}

/* Takes their mean from `count` offsets, and adds it to `common`, if that is not NULL, times `gain`. */
static void hand_over(float (*offsets)[2], size_t count, size_t stride, float *common, double gain)
{
    for (int axis = 0; axis < 2; axis++) {
        double mean = 0;
        for (size_t i = 0; i < count; i++)
            mean += offsets[i * stride][axis] / (double)count;
        for (size_t i = 0; i < count; i++)
            offsets[i * stride][axis] -= (float)mean;
        if (common)
            common[axis] += (float)(gain * mean);
    }
}

void sb_positions_pool(sb_positions *p)
{
    const size_t rows = p->size[0], columns = p->size[1];
    float(*of_rows)[2] = p->offsets + rows * columns, (*of_columns)[2] = of_rows + rows;
    for (size_t row = 0; row < rows; row++)
        hand_over(p->offsets + row * columns, columns, 1, of_rows[row], 1);
    for (size_t column = 0; column < columns; column++)
        hand_over(p->offsets + column, rows, columns, of_columns[column], COLUMN_GAIN);
    hand_over(of_rows, rows, 1, NULL, 0);
    hand_over(of_columns, columns, 1, NULL, 0);
}

sb_scan_frame sb_scan_frame_of(const sb_positions *p, const double distortion[4])
{
    const int first = (int)(FLYBACK_SHARE * p->size[1]);
    const double middle = first / 2.0 * p->step[1], count = (double)p->size[0] * (p->size[1] - first);
    double mean[2] = {0}, slope[2] = {0}, square = 0;
    for (uint32_t number = 0; number < sb_area(p->size); number++) {
        if ((int)(number % p->size[1]) < first)
            continue;
        double nominal[2], place[2];
        sb_nominal_place(p, number, nominal);
        sb_place_of(p, distortion, number, place);
        square += (nominal[1] - middle) * (nominal[1] - middle);
        for (int axis = 0; axis < 2; axis++) {
            mean[axis] += place[axis] / count;
            slope[axis] += place[axis] * (nominal[1] - middle);
        }
    }
    const double cosine = square > 0 ? slope[1] / square : 1, sine = square > 0 ? -slope[0] / square : 0;
    return (sb_scan_frame){
        .cosine = cosine, .sine = sine, .offset = {mean[0] + sine * middle, mean[1] - cosine * middle}};
}
