/* The conventional images that users compare the phase with. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/detector.h"
#include "device/cpu/fourier.h"
#include "optics/optics.h"
#include "result/result.h"

static size_t position(const sb_region *region, const int scan[2], size_t index)
{
    const size_t columns = (size_t)region->size[1];
    return (region->first[0] + index / columns) * scan[1] + region->first[1] + index % columns;
}

/* Blank frames take the mean of the rest, so that they do not set the contrast. */
static void fill_unknown(float *values, size_t count)
{
    double sum = 0, known = 0;
    for (size_t at = 0; at < count; at++) {
        sum += isfinite(values[at]) ? values[at] : 0;
        known += isfinite(values[at]) != 0;
    }
    for (size_t at = 0; at < count; at++)
        values[at] = isfinite(values[at]) ? values[at] : (float)(sum / fmax(1, known));
}

static sb_status add_sums(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                          sb_error *err)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const size_t count = sb_area(measured->region.size);
    float *bright = NULL, *dark = NULL;
    SB_TRY(sb_result_add_image(result, "bright_field", measured->region.size, optics->scan_step_A, &bright, err));
    SB_TRY(sb_result_add_image(result, "dark_field", measured->region.size, optics->scan_step_A, &dark, err));
    for (size_t index = 0; index < count; index++) {
        const size_t at = position(&measured->region, totals->scan, index);
        bright[index] = measured->unusable[at] ? NAN : (float)measured->bright[at];
        dark[index] = measured->unusable[at] ? NAN : (float)(totals->frame_sums[at] - measured->bright[at]);
    }
    fill_unknown(bright, count);
    fill_unknown(dark, count);
    return SB_OK;
}

/* The phase's slope along one scan axis, in radians an angstrom: 2 pi times the centre of mass as a frequency. */
static void phase_slope(const sb_detector *measured, const sb_optics *optics, const int scan[2], int axis, float *slope)
{
    const sb_region *region = &measured->region;
    const sb_probe probe = sb_probe_from(optics, scan);
    const double scale = 2 * SB_PI * sb_aperture_per_A(optics);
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

/* Lays one slope, less its mean, into every second float of a field twice the size, as the slope of a phase that is
 * mirrored at the borders. The mean cannot be told from the disk's own centre. */
static void mirror_slope(const float *slope, const int size[2], int axis, float *field)
{
    const size_t rows = (size_t)size[0], columns = (size_t)size[1];
    double mean = 0;
    for (size_t at = 0; at < rows * columns; at++)
        mean += slope[at] / (double)(rows * columns);
    for (size_t row = 0; row < rows; row++) {
        float *upper = field + row * 4 * columns + axis, *lower = field + (2 * rows - 1 - row) * 4 * columns + axis;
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

/* The field is slope_row + i slope_column, whose transform is 2 pi i (q_row + i q_column) times the phase's. */
static void integrate_spectrum(float *field, const int size[2], const double step_A[2])
{
    const double unit[2] = {1 / (size[0] * step_A[0]), 1 / (size[1] * step_A[1])};
    const double scale = 1 / (2 * SB_PI * (double)sb_area(size));
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++, field += 2) {
            const double down = (2 * row < size[0] ? row : row - size[0]) * unit[0];
            const double across = (2 * column < size[1] ? column : column - size[1]) * unit[1];
            const double weight = row || column ? scale / (down * down + across * across) : 0;
            const double real = field[0], imaginary = field[1];
            field[0] = (float)(weight * (imaginary * down - real * across));
            field[1] = (float)(-weight * (real * down + imaginary * across));
        }
}

static sb_status add_icom(sb_scope *scope, sb_scan *scan, const sb_detector *measured, const sb_optics *optics,
                          sb_result *result, sb_error *err)
{
    const int *size = measured->region.size, doubled[2] = {2 * size[0], 2 * size[1]};
    float *image = NULL, *field = NULL;
    SB_TRY(sb_result_add_image(result, "icom", size, optics->scan_step_A, &image, err));
    SB_NEW_IN(field, scope, 2 * sb_area(doubled), "the integrated centre of mass", err);
    for (int axis = 0; axis < 2; axis++) {
        phase_slope(measured, optics, scan->reader->info.scan, axis, image);
        fill_unknown(image, sb_area(size));
        mirror_slope(image, size, axis, field);
    }
    SB_TRY(sb_fft2(scan->context->cpu, field, doubled, false, err));
    integrate_spectrum(field, doubled, optics->scan_step_A);
    SB_TRY(sb_fft2(scan->context->cpu, field, doubled, true, err));
    for (size_t row = 0; row < (size_t)size[0]; row++)
        for (size_t column = 0; column < (size_t)size[1]; column++)
            *image++ = field[2 * (row * doubled[1] + column)];
    return SB_OK;
}

sb_status sb_beam_images(sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                         sb_error *err)
{
    SB_TRY(add_sums(scan, measured, optics, result, err));
    sb_scope scope = {.host = &scan->context->host};
    return sb_scope_end(&scope, add_icom(&scope, scan, measured, optics, result, err));
}
