#include "result/detector_report.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/steps.h"
#include "result/result.h"

/* Less than these is not worth a warning. */
static const double NOTABLE_ELLIPTICITY = 0.02, MOST_CUT_SHARE = 0.005;
/* Half-axes that are wrong by this share make a false C12 of twice that share of C10. */
static const double MOST_SHAPE_ERROR = 0.04;
/* What is then left is a thin ring or a few patches, in which the lens terms look alike. */
static const double MOST_HOLE_SHARE = 0.7;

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
    sb_json_put_number(r->section, key, value);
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
    const sb_matrix2 oval = sb_stretch_matrix(sb_stretch_of(r->optics), 1);
    double share = 0;
    for (int side = 0; side < 4; side++) {
        const double reach_px = radius_px * hypot(oval.at[side / 2][0], oval.at[side / 2][1]);
        const double center_px = r->optics->center_px[side / 2];
        const int last = r->size[side / 2] - 1;
        const double room_px = 0.5 + (side % 2 ? last - center_px : center_px);
        const double angle_rad = 2 * acos(fmax(-1, fmin(1, room_px / reach_px)));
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
    sb_optics seen = sb_optics_unknown();
    sb_set_stretch(&seen, disk->stretch);
    json_object_set_new(r->section, "center_px", pair(disk->center_px));
    note(r, "radius_px", disk->radius_px);
    note(r, "edge_px", disk->edge_px);
    note(r, "ellipticity", fmax(0, seen.ellipticity));
    note(r, "long_axis_deg", isnan(seen.long_axis_deg) ? 0 : seen.long_axis_deg);
    const sb_outline *outline = &r->measured->outline;
    const bool has_gaps = outline->radius_px > 0;
    const double *center_px = r->optics->center_px, *seen_px = has_gaps ? outline->center_px : disk->center_px;
    const double seen_radius_px = has_gaps ? outline->radius_px : disk->radius_px;
    if (hypot(center_px[0] - seen_px[0], center_px[1] - seen_px[1]) + fabs(radius_px - seen_radius_px) >
        0.5 + 0.02 * radius_px)
        sb_result_warn(r->result, "disk_mismatch",
                       "The calibration puts the disk at (%.1f, %.1f) with a radius of %.1f pixels, but it lies at "
                       "(%.1f, %.1f) with %.1f. Take center_px and detector_step_mrad out to have them measured.",
                       center_px[0], center_px[1], radius_px, seen_px[0], seen_px[1], seen_radius_px);
}

/* A shape that the file records is no news. */
static void report_shape(const report *r)
{
    const sb_optics *o = r->optics;
    if (o->ellipticity > NOTABLE_ELLIPTICITY &&
        sb_stretch_apart(sb_stretch_of(o), sb_stretch_of(&r->scan->reader->info.recorded)) > NOTABLE_ELLIPTICITY / 2)
        sb_result_warn(r->result, "elliptical_disk",
                       "The disk is %.1f%% elliptical, with its long axis at %.0f degrees. That was taken for a "
                       "distortion of the pattern and undone. If the aperture itself is not round, change it.",
                       100 * o->ellipticity, o->long_axis_deg);
    for (int axis = 0; axis < 2; axis++)
        if (o->gap_px[axis] > 0)
            sb_result_warn(r->result, "gap_cut_out",
                           "The array lacks a gap of %.1f pixels after %s %.0f, as between two modules. The pixels on "
                           "either side were moved apart by that much.",
                           o->gap_px[axis], axis ? "column" : "row", o->gap_after_px[axis]);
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
    if (r->scan->survey.wraps_at > 0) /* such counts pass through the largest value too */
        return;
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

static void report_holes(const report *r)
{
    size_t lit = 0, in_gaps = 0, kinds[SB_HOLE_KINDS] = {0};
    for (size_t at = 0; at < sb_area(r->size); at++) {
        const uint8_t kind = r->aperture[at] ? r->measured->holes[at] : SB_HOLE_NONE;
        lit += r->aperture[at];
        kinds[kind]++;
        in_gaps +=
            kind == SB_HOLE_BAD_PIXELS && in_gap(r, (int)(at / (size_t)r->size[1]), (int)(at % (size_t)r->size[1]));
    }
    const size_t in_clusters = kinds[SB_HOLE_BAD_PIXELS] - in_gaps;
    note_count(r, "bright_field_pixels", lit);
    note_count(r, "left_out_pixels", sb_area(r->size) - kinds[SB_HOLE_NONE]);
    if (in_gaps)
        sb_result_warn(r->result, "module_gap",
                       "A gap or dead line crosses the disk and takes %zu of its %zu pixels. They were left out. Move "
                       "the disk off the gap if you can.",
                       in_gaps, lit);
    if (in_clusters)
        sb_result_warn(r->result, "bad_pixel_cluster",
                       "%zu of the disk's %zu pixels lie in clusters of bad pixels, or behind a beam stop. They were "
                       "left out. Move the disk off them if you can.",
                       in_clusters, lit);
    if (kinds[SB_HOLE_SHADOW])
        sb_result_warn(r->result, "beam_stop",
                       "%zu of the disk's %zu pixels lie in a shadow, as of a beam stop. They were left out. Take the "
                       "stop out if you can.",
                       kinds[SB_HOLE_SHADOW], lit);
}

static void report_bad_pixels(const report *r)
{
    size_t kinds[SB_PIXEL_KINDS] = {0};
    for (size_t at = 0; at < sb_area(r->size); at++)
        kinds[r->scan->bad[at]]++;
    json_object_set_new(r->section, "bad_pixels",
                        json_pack("{s:i,s:i,s:i,s:i}", "flagged", (int)kinds[SB_PIXEL_FLAGGED], "stuck",
                                  (int)kinds[SB_PIXEL_STUCK], "hot", (int)kinds[SB_PIXEL_HOT], "dead",
                                  (int)kinds[SB_PIXEL_DEAD]));
    if (kinds[SB_PIXEL_STUCK] + kinds[SB_PIXEL_HOT] + kinds[SB_PIXEL_DEAD])
        sb_result_warn(r->result, "bad_pixels",
                       "%zu stuck, %zu hot and %zu dead pixels are in no mask. %s were %s. Add them to the "
                       "detector's mask; the bad_pixels image shows where they are.",
                       kinds[SB_PIXEL_STUCK], kinds[SB_PIXEL_HOT], kinds[SB_PIXEL_DEAD],
                       r->measured->hole_share > 0 ? "Lone ones" : "They", treatment(r));
}

static sb_status add_images(const report *r, sb_error *err)
{
    float *pattern = NULL, *bad = NULL;
    SB_TRY(sb_image_list_add(sb_result_images(r->result), "mean_pattern", r->size, NULL, &pattern, err));
    SB_TRY(sb_image_list_add(sb_result_images(r->result), "bad_pixels", r->size, NULL, &bad, err));
    for (size_t at = 0; at < sb_area(r->size); at++) {
        pattern[at] = (float)r->measured->pattern[at];
        bad[at] = r->scan->bad[at] ? r->scan->bad[at] : r->measured->holes[at] == SB_HOLE_SHADOW ? SB_PIXEL_SHADED : 0;
    }
    return SB_OK;
}

sb_status sb_report_detector(sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                             sb_error *err)
{
    const int *size = scan->reader->info.detector;
    const size_t positions = sb_area(scan->reader->info.scan);
    uint8_t *aperture = NULL;
    SB_NEW(aperture, &scan->context->host, sb_area(size), "a detector mask", err);
    sb_mark_aperture(optics, size, aperture);
    const report r = {scan, measured, optics, size, aperture, result, sb_result_section(result, "beam")};

    double counts = 0;
    for (size_t at = 0; at < positions; at++)
        counts += measured->unusable[at] ? 0 : measured->bright[at];
    note(&r, "counts_per_pattern", counts / (double)(positions - measured->blank_frames - measured->flash_frames));
    note(&r, "pedestal", measured->noise.pedestal);
    note(&r, "noise_excess", sb_noise_excess(&measured->noise, 1));
    report_disk(&r);
    report_shape(&r);
    report_drift(&r);
    report_frames(&r, SB_FRAME_BLANK, measured->blank_frames, "blank_frames", "blank",
                  "Use --region to leave out a blank part of the scan.");
    report_frames(&r, SB_FRAME_FLASH, measured->flash_frames, "flash_frames", "far brighter than their neighbours",
                  "If there is one in each row they are flyback frames: leave that column out with --region.");
    report_markers(&r);
    report_bad_pixels(&r);
    report_holes(&r);
    sb_free(aperture);
    return add_images(&r, err);
}

/* The share by which the half-axes of the optics' disk are not the scan's, as when a calibration takes it for round. */
static double shape_error(const sb_detector *measured, const sb_optics *optics)
{
    const sb_outline *outline = &measured->outline;
    const sb_stretch used = sb_stretch_of(optics);
    if (outline->radius_px > 0)
        return hypot(outline->gap_px[0] - fmax(0, optics->gap_px[0]), outline->gap_px[1] - fmax(0, optics->gap_px[1])) /
               (2 * outline->radius_px);
    /* Part of an outline is measured as a circle, so its centre and radius do not fit an ellipse. */
    const bool differs = measured->disk.whole ? !sb_disk_allows(&measured->disk, used) : optics->ellipticity > 0;
    return measured->disk.radius_px > 0 && differs ? sb_stretch_apart(measured->disk.stretch, used) : 0;
}

void sb_judge_detector(sb_job *job)
{
    const sb_detector *measured = &job->measured;
    const double wraps_at = job->scan->survey.wraps_at, error = shape_error(measured, &job->optics);
    const bool hidden = measured->hole_share > MOST_HOLE_SHARE;
    job->trust_withheld |= wraps_at > 0 || measured->outline.misshapen || error > MOST_SHAPE_ERROR || hidden;
    if (wraps_at > 0)
        sb_job_warn(job, "wrapped_counts",
                    "Counts wrapped round at %.0f, so the brightest read as the darkest, which can reverse the "
                    "contrast. Save the scan again from its source with more bits, or lower the dose a frame.",
                    wraps_at);
    else if (measured->outline.misshapen)
        sb_job_warn(job, "misshapen_disk",
                    "The disk is neither an ellipse nor a circle with a gap cut out, so the pixels' angles are in "
                    "doubt. Look at the mean pattern. Save the scan with the gaps between modules left in, or "
                    "correct the aperture and the projector.");
    else if (error > NOTABLE_ELLIPTICITY / 2)
        sb_job_warn(job, "disk_shape_mismatch",
                    "The disk's axes are %.0f%% off the ellipse or gaps that the calibration or the file gives. Leave "
                    "out --no-fit to have them measured, and keep the whole disk on the detector.",
                    100 * error);
    if (hidden)
        sb_job_warn(job, "disk_hidden",
                    "Only %.0f%% of the disk holds data, which is too little to fix the lens. Take the beam stop out, "
                    "or move the disk off the bad pixels.",
                    100 * (1 - measured->hole_share));
}
