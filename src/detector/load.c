/* Loads a scan's counts, keeping no more of the detector than is needed. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/steps.h"

double sb_least_drift_px(double radius_px)
{
    return fmax(0.2, 0.005 * radius_px);
}

sb_footprint sb_descanned_footprint(const sb_survey *survey)
{
    return sb_circle(survey->window.path.middle_px, survey->window.radius_px + 2.5);
}

sb_footprint sb_source_footprint(const sb_footprint *descanned, const sb_plane *path)
{
    sb_footprint source = {*path, descanned->radius_px + 1.5};
    memcpy(source.path.middle_px, descanned->path.middle_px, sizeof source.path.middle_px);
    return source;
}

sb_footprint sb_aperture_footprint(const sb_optics *optics)
{
    if (!optics ||
        isnan(optics->center_px[0] + optics->center_px[1] + optics->semiangle_mrad / optics->detector_step_mrad))
        return (sb_footprint){0};
    return sb_circle(optics->center_px, (optics->semiangle_mrad / optics->detector_step_mrad + 0.55) *
                                            sb_stretch_longest(sb_stretch_of(optics)));
}

void sb_mark_aperture(const sb_optics *optics, const int size[2], uint8_t *mask)
{
    const sb_matrix2 rounding = sb_stretch_matrix(sb_stretch_of(optics), -1);
    const double edge_px = optics->semiangle_mrad / optics->detector_step_mrad + 0.5;
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++) {
            double offset_px[2];
            sb_pixel_offset(optics, row, column, offset_px);
            sb_transform(&rounding, offset_px);
            *mask++ = offset_px[0] * offset_px[0] + offset_px[1] * offset_px[1] < edge_px * edge_px;
        }
}

sb_status sb_fail_no_disk(sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT,
                   "the mean pattern shows no bright-field disk. Check that the beam was on and that the disk's edge "
                   "lies on the detector, or give center_px and detector_step_mrad by --calibration with --no-fit");
}

sb_status sb_scan_fail_no_disk(const sb_scan *scan, sb_error *err)
{
    if (scan->survey.wraps_at > 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "counts wrapped round at %.0f, so the mean pattern shows no bright-field disk. Save the scan "
                       "again from its source with more bits, or lower the dose a frame",
                       scan->survey.wraps_at);
    return sb_fail_no_disk(err);
}

sb_pattern sb_scan_usable(const sb_scan *scan, double *pattern)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const uint64_t most_markers = scan->repair == SB_BAD_PIXELS_NONE ? 0 : sb_area(totals->scan) / 2;
    for (size_t at = 0; at < sb_area(totals->detector); at++)
        if (scan->bad[at] || totals->markers[at] > most_markers || !isfinite(pattern[at]))
            pattern[at] = NAN;
    return (sb_pattern){pattern, {totals->detector[0], totals->detector[1]}};
}

static sb_status load(sb_scan *scan, const uint8_t *keep, sb_error *err)
{
    const sb_scan_info *info = &scan->reader->info;
    const double bytes = (double)sb_area(info->scan) * (double)(sb_area(info->detector) * sb_type_bytes(info->type));
    sb_device *device = NULL;
    SB_TRY(sb_context_device(scan->context, bytes, &device, err));
    sb_counts_release(scan->counts);
    scan->counts = NULL;
    const sb_load_plan plan = {
        .keep = keep, .bad = scan->bad, .repair = scan->repair, .spare_bytes = scan->spare_bytes(scan)};
    return sb_counts_load(device, scan->reader, &plan, &scan->counts, err);
}

/* Marks the pixels that the survey foresees a use for, and all if it saw no disk. */
static void mark_foreseen(const sb_scan *scan, uint8_t *keep)
{
    const sb_footprint *window = &scan->survey.window;
    const int *size = scan->reader->info.detector;
    if (window->radius_px == 0) {
        memset(keep, 1, sb_area(size));
    } else if (sb_plane_reach_px(&window->path) < 0.6 * sb_least_drift_px(window->radius_px)) {
        sb_footprint_mark(window, size, keep);
    } else {
        sb_footprint descanned = sb_descanned_footprint(&scan->survey);
        descanned.radius_px += 0.5 + 0.1 * sb_plane_reach_px(&window->path); /* the survey's drift is rough */
        const sb_footprint source = sb_source_footprint(&descanned, &window->path);
        sb_footprint_mark(&source, size, keep);
    }
}

sb_status sb_scan_hold(sb_scan *scan, const sb_footprint *footprints, size_t count, sb_error *err)
{
    const int *size = scan->reader->info.detector;
    uint8_t *keep = NULL;
    SB_NEW(keep, &scan->context->host, sb_area(size), "a detector mask", err);
    for (size_t at = 0; at < count; at++)
        sb_footprint_mark(&footprints[at], size, keep);
    sb_status status = SB_OK;
    if (!scan->counts || !sb_counts_keeps(scan->counts, keep)) {
        mark_foreseen(scan, keep);
        status = load(scan, keep, err);
    }
    sb_free(keep);
    return status;
}

/* Where the sample was too thin or unlucky, the window comes from the whole scan's disk. */
static void amend_survey(const sb_disk *disk, sb_survey *survey)
{
    const double *middle_px = survey->window.path.middle_px, reach_px = sb_plane_reach_px(&survey->window.path);
    const double apart_px = hypot(disk->center_px[0] - middle_px[0], disk->center_px[1] - middle_px[1]);
    const bool too_small =
        apart_px + sb_disk_longest_px(disk) + disk->edge_px / 2 > survey->window.radius_px + reach_px;
    const bool too_sharp_to_drift = reach_px > 2 * disk->edge_px;
    if (disk->radius_px > 0 && (too_small || too_sharp_to_drift))
        sb_survey_follow(survey, disk, NULL, 0);
}

/* Finds the disk in the whole scan's mean, and the faults near it that were too rare or faint for the sample. */
static sb_status look_again(sb_scope *scope, sb_scan *scan, bool *more_faults, sb_error *err)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const sb_type type = scan->reader->info.type;
    const size_t pixels = sb_area(totals->detector);
    double *values = NULL;
    uint8_t *bad = NULL, *near = NULL;
    SB_NEW_IN(values, scope, pixels, "the mean pattern", err);
    SB_NEW_IN(bad, scope, pixels, "a detector mask", err);
    SB_NEW_IN(near, scope, pixels, "a detector mask", err);
    memcpy(values, totals->mean_pattern, pixels * sizeof *values);
    const sb_pixel_record record = {.mean = sb_scan_usable(scan, values),
                                    .frames = (double)sb_area(totals->scan),
                                    .whole_numbers = !sb_type_is_float(type)};
    SB_TRY(sb_disk_find(scope->host, &record.mean, &scan->disk, err));
    amend_survey(&scan->disk, &scan->survey);

    memcpy(bad, scan->bad, pixels);
    SB_TRY(sb_mark_faulty_pixels(scope->host, &record, &scan->survey, bad, err));
    sb_footprint_mark(&scan->survey.window, totals->detector, near);
    for (size_t at = 0; at < pixels; at++)
        *more_faults |= near[at] && bad[at] != scan->bad[at];
    if (*more_faults)
        memcpy(scan->bad, bad, pixels);
    for (size_t at = 0; at < pixels; at++) /* these are already repaired in every frame */
        if (!scan->bad[at] && totals->markers[at] == sb_area(totals->scan))
            scan->bad[at] = SB_PIXEL_STUCK;
    return SB_OK;
}

static sb_status hold_wanted(sb_scan *scan, bool whole, const sb_optics *disk, sb_error *err)
{
    const int *size = scan->reader->info.detector;
    const sb_footprint everything = sb_circle((double[]){0, 0}, size[0] + size[1]);
    return sb_scan_hold(scan, (sb_footprint[]){whole ? everything : scan->survey.window, sb_aperture_footprint(disk)},
                        2, err);
}

static sb_status load_first(sb_scan *scan, bool whole, const sb_optics *disk, sb_error *err)
{
    sb_scope scope = {.host = &scan->context->host};
    bool more_faults = false;
    SB_TRY(sb_scan_budget(scan, NULL, SB_FOR_COUNTS, 0, err));
    SB_TRY(sb_report(scope.host, "loading", 0, err));
    SB_NEW(scan->bad, scope.host, sb_area(scan->reader->info.detector), "a detector mask", err);
    SB_TRY(sb_survey_scan(scope.host, scan->reader, &scan->survey, scan->bad, err));
    SB_TRY(hold_wanted(scan, whole, disk, err));
    SB_TRY(sb_scope_end(&scope, look_again(&scope, scan, &more_faults, err)));
    if (more_faults && scan->repair != SB_BAD_PIXELS_NONE) {
        sb_counts_release(scan->counts);
        scan->counts = NULL;
    }
    return SB_OK;
}

void sb_scan_unload(sb_scan *scan)
{
    sb_counts_release(scan->counts);
    sb_free(scan->bad);
    scan->counts = NULL;
    scan->bad = NULL;
}

sb_status sb_scan_need(sb_scan *scan, bool whole, const sb_optics *disk, sb_error *err)
{
    const sb_status status = scan->bad ? SB_OK : load_first(scan, whole, disk, err);
    if (status == SB_OK)
        return hold_wanted(scan, whole, disk, err);
    sb_scan_unload(scan);
    return status;
}

sb_status sb_scan_find_disk(sb_scan *scan, double center_px[2], double *radius_px, sb_error *err)
{
    if (!scan->bad)
        SB_TRY(sb_scan_need(scan, true, NULL, err));
    if (scan->disk.radius_px == 0)
        return sb_scan_fail_no_disk(scan, err);
    memcpy(center_px, scan->disk.center_px, sizeof scan->disk.center_px);
    *radius_px = scan->disk.radius_px;
    return SB_OK;
}
