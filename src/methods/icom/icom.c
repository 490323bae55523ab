/* The integrated centre of mass, in radians. It needs the orientation, so it runs after the chosen method. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "methods/method.h"
#include "optics/optics.h"

/* The phase's slope along one scan axis, in radians an angstrom: 2 pi times the centre of mass as a frequency. */
static void phase_slope(const sb_detector *measured, const sb_optics *optics, const int scan[2], int axis, float *slope)
{
    const sb_region *region = &measured->region;
    const sb_probe probe = sb_probe_from(optics, scan);
    const double scale = 2 * SB_PI * sb_aperture_per_A(optics) / (1 - measured->pedestal_share);
    const sb_plane removed = measured->drift_removed ? measured->mass_drift : (sb_plane){0};
    for (int row = region->first[0]; row < region->first[0] + region->size[0]; row++)
        for (int column = region->first[1]; column < region->first[1] + region->size[1]; column++) {
            const double place[2] = {sb_scan_place(row, scan[0]), sb_scan_place(column, scan[1])};
            double sum = 0;
            for (int i = 0; i < 2; i++)
                sum += probe.to_scan[axis][i] *
                       (measured->moves_px[i][(size_t)row * scan[1] + column] - sb_plane_at(&removed, place, i));
            *slope++ = (float)(scale * sum);
        }
}

/* Lays one slope, less its mean, into every second float of an array twice the size, as the slope of a phase that is
 * mirrored at the borders. The mean cannot be told from the disk's own centre. */
static void mirror_slope(const float *slope, const int size[2], int axis, float *slopes)
{
    const size_t rows = (size_t)size[0], columns = (size_t)size[1];
    double mean = 0;
    for (size_t at = 0; at < rows * columns; at++)
        mean += slope[at] / (double)(rows * columns);
    for (size_t row = 0; row < rows; row++) {
        float *upper = slopes + row * 4 * columns + axis, *lower = slopes + (2 * rows - 1 - row) * 4 * columns + axis;
        for (size_t column = 0; column < columns; column++) {
            const float value = (float)(slope[row * columns + column] - mean), below = axis ? value : -value;
            const size_t left = 2 * column, right = 2 * (2 * columns - 1 - column);
            upper[left] = value;
            upper[right] = -below;
            lower[left] = below;
            lower[right] = -value;
        }
    }
}

/* The array is slope_row + i slope_column, whose transform is 2 pi i (q_row + i q_column) times the phase's. */
static void integrate_spectrum(float *slopes, const int size[2], const double step_A[2])
{
    const double unit[2] = {1 / (size[0] * step_A[0]), 1 / (size[1] * step_A[1])};
    const double scale = 1 / (2 * SB_PI * (double)sb_area(size));
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++, slopes += 2) {
            const double down = (2 * row < size[0] ? row : row - size[0]) * unit[0];
            const double across = (2 * column < size[1] ? column : column - size[1]) * unit[1];
            const double weight = row || column ? scale / (down * down + across * across) : 0;
            const double real = slopes[0], imaginary = slopes[1];
            slopes[0] = (float)(weight * (imaginary * down - real * across));
            slopes[1] = (float)(-weight * (real * down + imaginary * across));
        }
}

static sb_status add_icom(sb_scope *scope, sb_job *job, sb_error *err)
{
    const sb_scan *scan = job->scan;
    const sb_detector *measured = &job->measured;
    const sb_optics *optics = &job->optics;
    const int *size = measured->region.size, doubled[2] = {2 * size[0], 2 * size[1]};
    float *image = NULL, *slopes = NULL;
    SB_TRY(sb_image_list_add(job->images, "icom", size, optics->scan_step_A, &image, err));
    SB_NEW_IN(slopes, scope, 2 * sb_area(doubled), "the integrated centre of mass", err);
    for (int axis = 0; axis < 2; axis++) {
        phase_slope(measured, optics, scan->reader->info.scan, axis, image);
        sb_fill_unknown(image, sb_area(size));
        mirror_slope(image, size, axis, slopes);
    }
    SB_TRY(sb_fft2(scan->context->cpu, slopes, doubled, false, err));
    integrate_spectrum(slopes, doubled, optics->scan_step_A);
    SB_TRY(sb_fft2(scan->context->cpu, slopes, doubled, true, err));
    for (size_t row = 0; row < (size_t)size[0]; row++)
        for (size_t column = 0; column < (size_t)size[1]; column++)
            *image++ = slopes[2 * (row * doubled[1] + column)];
    return SB_OK;
}

static sb_status run(sb_job *job, sb_error *err)
{
    sb_scope scope = {.host = &job->scan->context->host};
    return sb_scope_end(&scope, add_icom(&scope, job, err));
}

const sb_method_steps sb_icom_method = {.run = run, .saved_images = (const char *const[]){"icom", NULL}};
