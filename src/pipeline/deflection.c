/* The centre of mass in scan axes, and the images that are made from it. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/detector.h"
#include "methods/icom/integrate.h"
#include "optics/optics.h"

/* From the optics, else from the disk and the semiangle, else from the file. It may stay NaN. */
static sb_status find_step_mrad(sb_scan *scan, const sb_optics *optics, double *step_mrad, sb_error *err)
{
    double center_px[2], radius_px = NAN;
    *step_mrad = optics->detector_step_mrad;
    if (isnan(*step_mrad) && !isnan(optics->semiangle_mrad)) {
        const sb_status status = sb_scan_find_disk(scan, center_px, &radius_px, err);
        SB_TRY(status == SB_BAD_INPUT ? SB_OK : status);
        *step_mrad = status == SB_OK ? optics->semiangle_mrad / radius_px : NAN;
    }
    if (isnan(*step_mrad))
        *step_mrad = scan->reader->info.recorded.detector_step_mrad;
    return SB_OK;
}

/* In place, from pixels on the detector. */
static void turn_to_scan(const sb_optics *optics, const double center_px[2], double step, size_t count, double *row,
                         double *column)
{
    sb_optics turn = *optics;
    turn.semiangle_mrad = turn.detector_step_mrad = 1; /* so that the probe's unit is a pixel */
    turn.flip = optics->flip > 0;
    turn.rotation_deg = isnan(optics->rotation_deg) ? 0 : optics->rotation_deg;
    sb_optics_zero_unknown(&turn);
    const sb_probe probe = sb_probe_from(&turn, (const int[]){1, 1});
    for (size_t i = 0; i < count; i++) {
        const double down = step * (row[i] - center_px[0]), across = step * (column[i] - center_px[1]);
        row[i] = probe.to_scan[0][0] * down + probe.to_scan[0][1] * across;
        column[i] = probe.to_scan[1][0] * down + probe.to_scan[1][1] * across;
    }
}

sb_status sb_scan_deflection(sb_scan *scan, const uint8_t *detector_mask, const sb_optics *optics, double *row_mrad,
                             double *column_mrad, sb_error *err)
{
    double center_px[2] = {optics->center_px[0], optics->center_px[1]}, radius_px = NAN, step_mrad = NAN;
    if (!sb_optics_are_oriented(optics))
        return sb_fail(err, SB_BAD_OPTION,
                       "scan axes need the orientation; give a calibration with rotation_deg and flip");
    SB_TRY(find_step_mrad(scan, optics, &step_mrad, err));
    if (isnan(step_mrad))
        return sb_fail(err, SB_BAD_OPTION,
                       "the file has no angular scale; give a calibration with detector_step_mrad, or with "
                       "semiangle_mrad if the disk shows");
    if (isnan(center_px[0]))
        SB_TRY(sb_scan_find_disk(scan, center_px, &radius_px, err));
    SB_TRY(sb_scan_center_of_mass(scan, detector_mask, row_mrad, column_mrad, err));
    turn_to_scan(optics, center_px, step_mrad, sb_area(scan->reader->info.scan), row_mrad, column_mrad);
    return SB_OK;
}

/* On a whole grid the mean and the two slopes are independent. */
static void remove_plane(float *values, const int size[2])
{
    const double count = (double)sb_area(size), middle[2] = {(size[0] - 1) / 2.0, (size[1] - 1) / 2.0};
    double mean = 0, slope[2] = {0, 0};
    const float *value = values;
    for (int row = 0; row < size[0]; row++) {
        double sum = 0;
        for (int column = 0; column < size[1]; column++, value++) {
            sum += *value;
            slope[1] += *value * (column - middle[1]);
        }
        mean += sum / count;
        slope[0] += sum * (row - middle[0]);
    }
    for (int axis = 0; axis < 2; axis++)
        slope[axis] *= size[axis] > 1 ? 12 / (count * ((double)size[axis] * size[axis] - 1)) : 0;
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++)
            *values++ -= (float)(mean + slope[0] * (row - middle[0]) + slope[1] * (column - middle[1]));
}

/* Central differences, and one-sided ones at the borders. */
static void add_slope(const float *values, const int size[2], int axis, double step, float *sum)
{
    const ptrdiff_t stride = axis ? 1 : size[1];
    const float scales[3] = {0, (float)(1 / step), (float)(0.5 / step)};
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++, values++) {
            const int place = axis ? column : row, back = place > 0, on = place + 1 < size[axis];
            *sum++ += (values[on * stride] - values[-back * stride]) * scales[back + on];
        }
}

static sb_status make_images(sb_scope *scope, sb_scan *scan, const uint8_t *mask, const sb_optics *optics,
                             float *images, bool *calibrated, sb_error *err)
{
    const int *size = scan->reader->info.scan;
    const size_t count = sb_area(size);
    float *moves = images + SB_COM_ROW * count, *divergence = images + SB_COM_DIVERGENCE * count,
          *integral = images + SB_COM_INTEGRAL * count;
    double step_mrad = NAN, *centers = NULL;
    SB_TRY(find_step_mrad(scan, optics, &step_mrad, err));
    *calibrated = isfinite(step_mrad + optics->voltage_kV + optics->scan_step_A[0] + optics->scan_step_A[1]);
    const double *step_A = *calibrated ? optics->scan_step_A : (const double[]){1, 1};
    SB_NEW_IN(centers, scope, 2 * count, "the centre of mass", err);
    SB_TRY(sb_scan_center_of_mass(scan, mask, centers, centers + count, err));
    const int *detector = scan->reader->info.detector;
    turn_to_scan(optics, (const double[]){detector[0] / 2.0, detector[1] / 2.0}, *calibrated ? step_mrad : 1, count,
                 centers, centers + count);
    for (size_t i = 0; i < 2 * count; i++)
        moves[i] = (float)centers[i];
    memset(divergence, 0, count * sizeof *divergence);
    for (int axis = 0; axis < 2; axis++) {
        float *move = moves + (size_t)axis * count;
        sb_fill_unknown(move, count);
        remove_plane(move, size);
        add_slope(move, size, axis, step_A[axis], divergence);
    }
    SB_TRY(sb_integrate_slopes(scan->context->cpu, moves, size, step_A, integral, err));
    const sb_optics one_mrad = {.voltage_kV = optics->voltage_kV, .semiangle_mrad = 1};
    const float to_rad = *calibrated ? (float)(2 * SB_PI * sb_aperture_per_A(&one_mrad)) : 1;
    for (size_t i = 0; i < count; i++) {
        images[SB_COM_SIZE * count + i] = hypotf(moves[i], moves[count + i]);
        integral[i] *= to_rad;
    }
    return SB_OK;
}

sb_status sb_scan_com_images(sb_scan *scan, const uint8_t *detector_mask, const sb_optics *optics, float *images,
                             bool *calibrated, sb_error *err)
{
    sb_scope scope = {.host = &scan->context->host};
    return sb_scope_end(&scope, make_images(&scope, scan, detector_mask, optics, images, calibrated, err));
}
