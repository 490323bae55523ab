/* The public calls for virtual detectors. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/scan.h"
#include "read/mask.h"

sb_status sb_scan_load(sb_scan *scan, sb_error *err)
{
    return scan->counts && sb_counts_keeps(scan->counts, NULL) ? SB_OK : sb_scan_need(scan, true, NULL, err);
}

sb_status sb_scan_detector_sum(sb_scan *scan, const uint8_t *detector_mask, void *image, sb_error *err)
{
    if (!scan->counts || !sb_counts_keeps(scan->counts, detector_mask))
        SB_TRY(sb_scan_load(scan, err));
    return sb_counts_drag_detector(scan->counts, detector_mask, image, err);
}

sb_status sb_scan_mean_pattern(sb_scan *scan, const uint8_t *scan_mask, double *pattern, sb_error *err)
{
    if (!scan->counts || scan_mask)
        SB_TRY(sb_scan_load(scan, err));
    return scan_mask ? sb_counts_drag_region(scan->counts, scan_mask, pattern, err)
                     : sb_counts_mean_pattern(scan->counts, NULL, pattern, err);
}

sb_status sb_scan_pattern(sb_scan *scan, int row, int column, double *pattern, sb_error *err)
{
    const int *size = scan->reader->info.scan;
    if (row < 0 || row >= size[0] || column < 0 || column >= size[1])
        return sb_fail(err, SB_BAD_OPTION, "position %d,%d is outside the %d x %d scan; count from 0", row, column,
                       size[0], size[1]);
    SB_TRY(sb_scan_load(scan, err));
    return sb_counts_pattern(scan->counts, (size_t)row * size[1] + column, pattern, err);
}

sb_status sb_scan_center_of_mass(sb_scan *scan, const uint8_t *detector_mask, double *row_px, double *column_px,
                                 sb_error *err)
{
    if (!scan->counts || !sb_counts_keeps(scan->counts, detector_mask))
        SB_TRY(sb_scan_load(scan, err));
    const size_t positions = sb_area(scan->reader->info.scan);
    double *sums = NULL;
    SB_NEW(sums, &scan->context->host, positions, "the centre of mass", err);
    const sb_status status = detector_mask
                                 ? sb_counts_drag_moments(scan->counts, detector_mask, sums, row_px, column_px, err)
                                 : sb_counts_moments(scan->counts, NULL, sums, row_px, column_px, err);
    for (size_t i = 0; status == SB_OK && i < positions; i++) {
        row_px[i] = sums[i] != 0 ? row_px[i] / sums[i] : NAN;
        column_px[i] = sums[i] != 0 ? column_px[i] / sums[i] : NAN;
    }
    sb_free(sums);
    return status;
}

sb_status sb_scan_place_shape(sb_scan *scan, const sb_options *options, bool in_mrad, sb_shape *shape, sb_error *err)
{
    const sb_optics optics = sb_scan_optics(scan, options);
    const bool scale_from_disk = in_mrad && isnan(optics.detector_step_mrad);
    if (!(shape->inner_radius >= 0 && shape->radius > shape->inner_radius))
        return sb_fail(err, SB_BAD_OPTION, "the radii are %g to %g; give an outer one above the inner, from 0 up",
                       shape->inner_radius, shape->radius);
    if (scale_from_disk && isnan(optics.semiangle_mrad))
        return sb_fail(err, SB_BAD_OPTION, "the file has no angular scale; add --semiangle, or give radii in pixels");
    double center_px[2] = {NAN, NAN}, radius_px = NAN;
    if (isnan(shape->center[0]) || scale_from_disk)
        SB_TRY(sb_scan_find_disk(scan, center_px, &radius_px, err));
    if (isnan(shape->center[0]))
        memcpy(shape->center, center_px, sizeof center_px);
    const double unit_px = !in_mrad          ? 1
                           : scale_from_disk ? radius_px / optics.semiangle_mrad
                                             : 1 / optics.detector_step_mrad;
    shape->radius *= unit_px;
    shape->inner_radius *= unit_px;
    return SB_OK;
}

static sb_shape field_shape(const sb_scan *scan, bool dark)
{
    const sb_footprint *window = &scan->survey.window;
    const double *center_px = window->path.middle_px;
    const int *size = scan->reader->info.detector;
    sb_shape shape = {.kind = SB_SHAPE_DISK, .center = {center_px[0], center_px[1]}, .radius = window->radius_px};
    if (dark) {
        const double corner_px =
            hypot(fmax(center_px[0], size[0] - 1 - center_px[0]), fmax(center_px[1], size[1] - 1 - center_px[1]));
        shape.kind = SB_SHAPE_ANNULUS;
        shape.inner_radius = window->radius_px;
        shape.radius = fmax(window->radius_px, corner_px + 1);
    }
    return shape;
}

sb_status sb_scan_field_shape(sb_scan *scan, bool dark, sb_shape *shape, sb_error *err)
{
    double center_px[2], radius_px = 0;
    SB_TRY(sb_scan_find_disk(scan, center_px, &radius_px, err));
    *shape = field_shape(scan, dark);
    return SB_OK;
}

static bool is_same_ring(const sb_shape *a, const sb_shape *b)
{
    const double rounding_px = 1e-6; /* a shape may have travelled as text */
    const double apart_px = hypot(a->center[0] - b->center[0], a->center[1] - b->center[1]) +
                            fabs(a->radius - b->radius) +
                            (a->kind == SB_SHAPE_ANNULUS ? fabs(a->inner_radius - b->inner_radius) : 0);
    return a->kind == b->kind && apart_px < rounding_px;
}

size_t sb_scan_shape_mask(const sb_scan *scan, const sb_shape *shape, uint8_t *mask)
{
    const int *size = scan->reader->info.detector;
    const bool dark = shape->kind == SB_SHAPE_ANNULUS;
    const sb_shape field = field_shape(scan, dark);
    if (scan->survey.window.radius_px == 0 || !is_same_ring(shape, &field))
        return sb_shape_mask(shape, size, mask);
    memset(mask, 0, sb_area(size));
    sb_footprint_mark(&scan->survey.window, size, mask);
    size_t count = 0;
    for (size_t at = 0; at < sb_area(size); at++) {
        mask[at] = mask[at] != dark;
        count += mask[at];
    }
    return count;
}

sb_status sb_mask_load(sb_context *context, const char *path, const int size[2], uint8_t *mask, sb_error *err)
{
    sb_scope scope = {.host = &context->host};
    return sb_scope_end(&scope, sb_read_mask(&scope, path, size, mask, err));
}
