#include "result/detector_report.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/steps.h"
#include "result/result.h"

/* Beyond these the disk's shape costs more than its noise does. */
static const double MOST_OVAL_SHARE = 0.02, MOST_OVAL_PX = 0.5, MOST_CUT_SHARE = 0.005;

typedef struct {
    const sb_scan *scan;
    const sb_detector *measured;
    const sb_optics *optics;
    const int *size;
    const uint8_t *aperture;
    sb_result *result;
    json_t *section;
} report;

static json_t *pair(const double values[2])
{
    return json_pack("[o,o]", sb_json_number(values[0]), sb_json_number(values[1]));
}

static void note(const report *r, const char *key, double value)
{
    json_object_set_new(r->section, key, sb_json_number(value));
}

static void note_count(const report *r, const char *key, size_t count)
{
    json_object_set_new(r->section, key, json_integer((json_int_t)count));
}

static const char *treatment(const report *r)
{
    return r->scan->repair == SB_BAD_PIXELS_MEDIAN ? "replaced by the median of their neighbours"
           : r->scan->repair == SB_BAD_PIXELS_ZERO ? "set to zero"
                                                   : "left as they are, because of --bad-pixels none";
}

/* The share of the aperture's area beyond the detector's sides. */
static double cut_share(const report *r)
{
    const double radius_px = r->optics->semiangle_mrad / r->optics->detector_step_mrad;
    double share = 0;
    for (int side = 0; side < 4; side++) {
        const double center_px = r->optics->center_px[side / 2];
        const int last = r->size[side / 2] - 1;
        const double room_px = 0.5 + (side % 2 ? last - center_px : center_px);
        const double angle_rad = 2 * acos(fmax(-1, fmin(1, room_px / radius_px)));
        share += (angle_rad - sin(angle_rad)) / (2 * SB_PI);
    }
    return fmin(1, share);
}

static void report_disk(const report *r)
{
    const sb_disk *disk = &r->measured->disk;
    const double radius_px = r->optics->semiangle_mrad / r->optics->detector_step_mrad, cut = cut_share(r);
    note(r, "cut_off_share", cut);
    if (cut > MOST_CUT_SHARE)
        sb_result_warn(r->result, "disk_cut_off",
                       "The detector cuts off %.0f%% of the bright-field disk, so the image is weaker along that side. "
                       "Centre the disk, or shorten the camera length.",
                       ceil(100 * cut));
    if (disk->radius_px == 0) {
        sb_result_warn(r->result, "disk_not_found",
                       "The mean pattern shows no disk, so the calibration's was used unchecked. Look at the mean "
                       "pattern, and check that the beam was on.");
        return;
    }
    const double oval_px = hypot(disk->oval_px[0], disk->oval_px[1]), ellipticity = 2 * oval_px / disk->radius_px;
    const double long_axis_deg = atan2(disk->oval_px[1], disk->oval_px[0]) / 2 / SB_RAD_PER_DEG;
    json_object_set_new(r->section, "center_px", pair(disk->center_px));
    note(r, "radius_px", disk->radius_px);
    note(r, "edge_px", disk->edge_px);
    note(r, "ellipticity", ellipticity);
    note(r, "long_axis_deg", long_axis_deg);
    if (ellipticity > MOST_OVAL_SHARE && 4 * oval_px > MOST_OVAL_PX)
        sb_result_warn(r->result, "elliptical_disk",
                       "The disk is %.1f%% elliptical, with its long axis at %.0f degrees. That blurs the finest "
                       "detail and can add a false C12 of up to %.1f%% of C10. Correct the diffraction astigmatism.",
                       100 * ellipticity, long_axis_deg, 50 * ellipticity);
    const double *center_px = r->optics->center_px;
    if (hypot(center_px[0] - disk->center_px[0], center_px[1] - disk->center_px[1]) +
            fabs(radius_px - disk->radius_px) >
        0.5 + 0.02 * radius_px)
        sb_result_warn(r->result, "disk_mismatch",
                       "The calibration puts the disk at (%.1f, %.1f) with a radius of %.1f pixels, but it lies at "
                       "(%.1f, %.1f) with %.1f. Take center_px and detector_step_mrad out to have them measured.",
                       center_px[0], center_px[1], radius_px, disk->center_px[0], disk->center_px[1], disk->radius_px);
}

static void report_drift(const report *r)
{
    const sb_drift_fit *drift = &r->measured->drift;
    const double *down = drift->plane.along_px[0], *across = drift->plane.along_px[1];
    const double least_px = sb_least_drift_px(r->optics->semiangle_mrad / r->optics->detector_step_mrad);
    const double reach_px = sb_plane_reach_px(&drift->plane);
    json_object_set_new(r->section, "descan",
                        json_pack("{s:b,s:o,s:o,s:o}", "removed", r->measured->drift_removed, "along_rows_px",
                                  pair(down), "along_columns_px", pair(across), "uneven_px",
                                  sb_json_number(drift->uneven_px)));
    if (r->measured->drift_removed)
        sb_result_warn(r->result, "descan_removed",
                       "The disk moves by (%.2f, %.2f) pixels from the first scan row to the last and by (%.2f, %.2f) "
                       "from the first column to the last. This plane was taken out as drift. If it is the specimen's "
                       "own field, use --descan none.",
                       down[0], down[1], across[0], across[1]);
    else if (reach_px > fmax(2 * least_px, 4 * drift->error_px))
        sb_result_warn(r->result, "descan_kept",
                       "The disk strays up to %.1f pixels from its centre over the scan, and that was left in. Unless "
                       "it is the specimen's own field, use --descan auto.",
                       reach_px);
    if (drift->wanders && drift->uneven_px > 0.75 * least_px)
        sb_result_warn(r->result, "long_range_field",
                       "The disk's centre of mass wanders by %.2f pixels (rms) in a way that no plane explains, which "
                       "was left in. It may be the specimen's field or a curved descan: look at the icom image, and "
                       "compare with a scan of vacuum.",
                       drift->uneven_px);
    if (r->measured->edge_stays)
        sb_result_warn(r->result, "uneven_disk",
                       "The disk's centre of mass moves across the scan without its edge, as on a bent or wedged "
                       "crystal, so only the edge's move counts as drift. Do not read the icom image as a field.");
}

static void report_frames(const report *r, uint8_t kind, size_t count, const char *code, const char *what,
                          const char *advice)
{
    const int *scan = r->scan->reader->info.scan;
    note_count(r, code, count);
    if (count == 0)
        return;
    const uint8_t *kinds = r->measured->unusable;
    const size_t first = (size_t)((const uint8_t *)memchr(kinds, kind, sb_area(scan)) - kinds);
    sb_result_warn(r->result, code, "%zu of %zu frames are %s, the first at row %zu, column %zu. They were %s. %s",
                   count, sb_area(scan), what, first / (size_t)scan[1], first % (size_t)scan[1],
                   r->scan->repair == SB_BAD_PIXELS_NONE ? treatment(r) : "filled with the mean pattern", advice);
}

static void report_markers(const report *r)
{
    const sb_count_totals *totals = sb_counts_totals(r->scan->counts);
    const sb_type type = r->scan->reader->info.type;
    size_t values = 0, pixels = 0;
    for (size_t at = 0; at < sb_area(r->size); at++)
        if (!r->scan->bad[at] && totals->markers[at]) {
            values += totals->markers[at];
            pixels++;
        }
    note_count(r, "marked_values", values);
    if (values && sb_type_is_float(type))
        sb_result_warn(r->result, "not_a_number",
                       "%zu values, in %zu detector pixels, are NaN or infinite. They were %s. If they are many, check "
                       "the gain and dark correction that made the file.",
                       values, pixels, treatment(r));
    else if (values)
        sb_result_warn(r->result, "saturated",
                       "%zu counts, in %zu detector pixels, are the largest that %s holds. They were %s. If they are "
                       "many, lower the dose a frame or record more bits.",
                       values, pixels, sb_type_name(type), treatment(r));
    else if (r->scan->survey.clipped_at > 0)
        sb_result_warn(r->result, "saturated",
                       "Counts in the disk stop at %.0f, which weakens the contrast. Lower the dose a frame or record "
                       "more bits.",
                       r->scan->survey.clipped_at);
}

static bool is_bad(const report *r, int row, int column)
{
    return row >= 0 && column >= 0 && row < r->size[0] && column < r->size[1] &&
           r->scan->bad[(size_t)row * r->size[1] + column];
}

/* Whether a bad pixel lies in a straight run of them that spans half of the detector. */
static bool in_gap(const report *r, int row, int column)
{
    for (int axis = 0; axis < 2; axis++) {
        int length = 1;
        for (int way = -1; way <= 1; way += 2)
            for (int step = way; is_bad(r, row + step * !axis, column + step * axis); step += way)
                length++;
        if (2 * length > r->size[axis])
            return true;
    }
    return false;
}

static void report_bad_pixels(const report *r)
{
    size_t kinds[SB_PIXEL_KINDS] = {0}, lit = 0, in_gaps = 0, in_clusters = 0;
    for (size_t at = 0; at < sb_area(r->size); at++) {
        kinds[r->scan->bad[at]]++;
        lit += r->aperture[at];
        if (!r->scan->bad[at] || !r->aperture[at])
            continue;
        const int row = (int)(at / (size_t)r->size[1]), column = (int)(at % (size_t)r->size[1]);
        int together = 0;
        for (int near = 0; near < 9; near++)
            together += is_bad(r, row + near / 3 - 1, column + near % 3 - 1);
        if (in_gap(r, row, column))
            in_gaps++;
        else
            in_clusters += together > 2;
    }
    note_count(r, "bright_field_pixels", lit);
    json_object_set_new(r->section, "bad_pixels",
                        json_pack("{s:i,s:i,s:i,s:i}", "flagged", (int)kinds[SB_PIXEL_FLAGGED], "stuck",
                                  (int)kinds[SB_PIXEL_STUCK], "hot", (int)kinds[SB_PIXEL_HOT], "dead",
                                  (int)kinds[SB_PIXEL_DEAD]));
    if (kinds[SB_PIXEL_STUCK] + kinds[SB_PIXEL_HOT] + kinds[SB_PIXEL_DEAD])
        sb_result_warn(r->result, "bad_pixels",
                       "%zu stuck, %zu hot and %zu dead pixels are in no mask. They were %s. Add them to the "
                       "detector's mask; the bad_pixels image shows where they are.",
                       kinds[SB_PIXEL_STUCK], kinds[SB_PIXEL_HOT], kinds[SB_PIXEL_DEAD], treatment(r));
    if (in_gaps)
        sb_result_warn(r->result, "module_gap",
                       "A gap or dead line crosses the disk and takes %zu of its %zu pixels. They were %s. Move the "
                       "disk off the gap if you can.",
                       in_gaps, lit, treatment(r));
    if (in_clusters)
        sb_result_warn(r->result, "bad_pixel_cluster",
                       "%zu of the disk's %zu pixels lie in clusters of bad pixels. They were %s. Move the disk off "
                       "them if you can.",
                       in_clusters, lit, treatment(r));
}

static sb_status add_images(const report *r, sb_error *err)
{
    float *pattern = NULL, *bad = NULL;
    SB_TRY(sb_image_list_add(sb_result_images(r->result), "mean_pattern", r->size, NULL, &pattern, err));
    SB_TRY(sb_image_list_add(sb_result_images(r->result), "bad_pixels", r->size, NULL, &bad, err));
    for (size_t at = 0; at < sb_area(r->size); at++) {
        pattern[at] = (float)r->measured->pattern[at];
        bad[at] = r->scan->bad[at];
    }
    return SB_OK;
}

sb_status sb_report_detector(sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                             sb_error *err)
{
    const int *size = scan->reader->info.detector;
    const size_t positions = sb_area(scan->reader->info.scan);
    const sb_footprint footprint = sb_aperture_footprint(optics);
    uint8_t *aperture = NULL;
    SB_NEW(aperture, &scan->context->host, sb_area(size), "a detector mask", err);
    sb_footprint_mark(&footprint, size, aperture);
    const report r = {scan, measured, optics, size, aperture, result, sb_result_section(result, "beam")};

    double counts = 0;
    for (size_t at = 0; at < positions; at++)
        counts += measured->unusable[at] ? 0 : measured->bright[at];
    note(&r, "counts_per_pattern", counts / (double)(positions - measured->blank_frames - measured->flash_frames));
    note(&r, "pedestal", measured->noise.pedestal);
    note(&r, "noise_excess", sb_noise_excess(&measured->noise, 1));
    report_disk(&r);
    report_drift(&r);
    report_frames(&r, SB_FRAME_BLANK, measured->blank_frames, "blank_frames", "blank",
                  "Use --region to leave out a blank part of the scan.");
    report_frames(&r, SB_FRAME_FLASH, measured->flash_frames, "flash_frames", "far brighter than their neighbours",
                  "If there is one in each row they are flyback frames: leave that column out with --region.");
    report_markers(&r);
    report_bad_pixels(&r);
    sb_free(aperture);
    return add_images(&r, err);
}
