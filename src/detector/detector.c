#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/steps.h"
#include "optics/optics.h"

/* A mean pattern of this many electrons and scan rows shows the disk's edge to a few thousandths of a pixel. */
static const double AMPLE_ELECTRONS = 4e7, AMPLE_ROWS = 32;
/* A disk keeps the shape that is expected of it unless its half-axes are further off than this share, which leaves a
 * false C12 of twice that share of C10; than this distance, by which a crystal's pattern moves them; and than noise. */
static const double LEAST_STRETCH = 0.005, LEAST_STRETCH_PX = 0.08, LEAST_STRETCH_SIGMAS = 5;

typedef struct {
    sb_scope scope;
    sb_scan *scan;
    const sb_scan_info *info;
    sb_detector *measured;
    uint8_t *mask;      /* scratch, for each pixel */
    double *pattern;    /* likewise */
    uint8_t *positions; /* scratch, for each position */
    double electrons;   /* about how many the scan has */
    int row_stride;     /* between the scan rows that further mean patterns need */
} measuring;

static sb_status choose_region(const sb_region *wanted, const int scan[2], sb_region *region, sb_error *err)
{
    *region = wanted->size[0] ? *wanted : (sb_region){.size = {scan[0], scan[1]}};
    if (region->size[0] > scan[0] - region->first[0] || region->size[1] > scan[1] - region->first[1])
        return sb_fail(err, SB_BAD_OPTION, "--region reaches past the scan; keep it within 0:%d,0:%d", scan[0],
                       scan[1]);
    return SB_OK;
}

static const uint8_t *mask_of(measuring *m, const sb_footprint *footprint)
{
    memset(m->mask, 0, sb_area(m->info->detector));
    sb_footprint_mark(footprint, m->info->detector, m->mask);
    return m->mask;
}

/* The one pass over the counts that every job makes. */
static sb_status measure_moments(measuring *m, const sb_footprint *window, sb_error *err)
{
    sb_detector *measured = m->measured;
    const uint8_t *mask = mask_of(m, window);
    SB_TRY(
        sb_counts_moments(m->scan->counts, mask, measured->bright, measured->moves_px[0], measured->moves_px[1], err));
    m->electrons = sb_find_bad_frames(m->scan, measured);
    m->row_stride = (int)fmax(1, fmin(m->electrons / AMPLE_ELECTRONS, m->info->scan[0] / AMPLE_ROWS));

    for (size_t at = 0; at < sb_area(m->info->scan); at++) {
        const double scale = measured->unusable[at] || !(measured->bright[at] > 0) ? NAN : 1 / measured->bright[at];
        for (int axis = 0; axis < 2; axis++)
            measured->moves_px[axis][at] = measured->moves_px[axis][at] * scale - window->path.middle_px[axis];
    }
    measured->drift = sb_drift_fit_maps(measured->moves_px, m->info->scan);
    measured->mass_drift = measured->drift.plane;
    sb_drift_from_mass(&(sb_pattern){measured->pattern, {m->info->detector[0], m->info->detector[1]}}, mask,
                       &measured->drift);
    return SB_OK;
}

static bool drift_matters(const sb_drift_fit *drift, double radius_px)
{
    return sb_plane_reach_px(&drift->plane) > fmax(sb_least_drift_px(radius_px), 4 * drift->error_px);
}

/* Picks enough of the positions in one quarter of the scan, or in all for -1. Returns their number. */
static double pick_positions(measuring *m, int quarter, double place[2])
{
    const int *size = m->info->scan;
    double count = 0, index[2] = {0, 0};
    memset(m->positions, 0, sb_area(size));
    for (int row = m->row_stride / 2; row < size[0]; row += m->row_stride)
        for (int column = 0; column < size[1]; column++) {
            const size_t at = (size_t)row * size[1] + column;
            if (m->measured->unusable[at] ||
                (quarter >= 0 && quarter != 2 * (2 * row >= size[0]) + (2 * column >= size[1])))
                continue;
            m->positions[at] = 1;
            count++;
            index[0] += row;
            index[1] += column;
        }
    for (int axis = 0; axis < 2; axis++)
        place[axis] = sb_scan_place(index[axis] / fmax(1, count), size[axis]);
    return count;
}

/* The mean of the picked positions, with NaN outside the mask. */
static sb_status masked_mean(measuring *m, sb_counts *counts, sb_error *err)
{
    SB_TRY(sb_counts_mean_pattern(counts, m->positions, m->pattern, err));
    for (size_t at = 0; at < sb_area(m->info->detector); at++)
        m->pattern[at] = m->mask[at] ? m->pattern[at] : NAN;
    return SB_OK;
}

/* Where the disk's edge is centred in one quarter of the scan; NaN if it shows none. Raises *error_px to its error. */
static sb_status sight_quarter(measuring *m, int quarter, sb_sighting *sighting, double *error_px, sb_error *err)
{
    sb_disk disk = {0};
    if (pick_positions(m, quarter, sighting->place) > 0) {
        SB_TRY(masked_mean(m, m->scan->counts, err));
        const sb_pattern pattern = sb_scan_usable(m->scan, m->pattern);
        SB_TRY(sb_disk_find(m->scope.host, &pattern, &disk, err));
    }
    for (int axis = 0; axis < 2; axis++)
        sighting->at_px[axis] = disk.radius_px > 0 ? disk.center_px[axis] : NAN;
    *error_px = fmax(*error_px, disk.error_px);
    return SB_OK;
}

/* A bent or wedged crystal moves counts about within the disk, which moves the centre of mass but not the edge. */
static sb_status check_against_edge(measuring *m, sb_error *err)
{
    const sb_footprint descanned = sb_descanned_footprint(&m->scan->survey);
    const sb_footprint source = sb_source_footprint(&descanned, &m->measured->drift.plane);
    SB_TRY(sb_scan_hold(m->scan, &source, 1, err));
    mask_of(m, &source);
    sb_sighting sightings[4];
    double error_px = 0;
    for (int quarter = 0; quarter < 4; quarter++) {
        SB_TRY(sight_quarter(m, quarter, &sightings[quarter], &error_px, err));
        if (isnan(sightings[quarter].at_px[0]))
            return SB_OK;
    }
    sb_plane *mass = &m->measured->drift.plane, edge = sb_plane_fit(sightings, 4), difference = edge;
    for (int i = 0; i < 4; i++)
        difference.along_px[i / 2][i % 2] -= mass->along_px[i / 2][i % 2];
    const double apart_px = sb_plane_reach_px(&difference), noise_px = 8 * sb_plane_miss_px(&edge, &sightings[0]);
    if (apart_px <= 0.05 + 0.25 * sb_plane_reach_px(mass) + noise_px)
        return SB_OK;
    *mass = edge;
    /* The quarters fix the plane's reach to about twice their own error. A lattice that the scan's borders cut moves
     * the centre of mass a little too, which is no news. */
    m->measured->drift.error_px = fmax(m->measured->drift.error_px, 2 * error_px);
    m->measured->edge_stays = apart_px > 2 * sb_least_drift_px(descanned.radius_px) + 6 * error_px;
    return SB_OK;
}

static sb_status decide_on_drift(measuring *m, double radius_px, sb_error *err)
{
    sb_detector *measured = m->measured;
    if (measured->drift.planar && drift_matters(&measured->drift, radius_px))
        SB_TRY(check_against_edge(m, err));
    measured->drift_removed = drift_matters(&measured->drift, radius_px);
    return SB_OK;
}

static bool fills_frames(const measuring *m)
{
    return m->measured->blank_frames + m->measured->flash_frames > 0 && m->scan->repair != SB_BAD_PIXELS_NONE;
}

static sb_status make_descanned(measuring *m, const sb_footprint *descanned, sb_error *err)
{
    sb_detector *measured = m->measured;
    sb_drift drift = {0};
    sb_footprint source = *descanned;
    if (measured->drift_removed) {
        source = sb_source_footprint(descanned, &measured->drift.plane);
        memcpy(drift.along_rows_px, measured->drift.plane.along_px[0], sizeof drift.along_rows_px);
        memcpy(drift.along_columns_px, measured->drift.plane.along_px[1], sizeof drift.along_columns_px);
    }
    SB_TRY(sb_scan_hold(m->scan, &source, 1, err));
    return sb_counts_descan(m->scan->counts, &drift, fills_frames(m) ? measured->unusable : NULL, mask_of(m, descanned),
                            &measured->descanned, err);
}

/* Drift blurs the edge, and draws the disk out along its path. */
static sb_status measure_descanned_disk(measuring *m, const sb_footprint *descanned, sb_error *err)
{
    const uint8_t *mask = mask_of(m, descanned);
    const int *size = m->info->detector;
    double place[2];
    if (pick_positions(m, -1, place) == 0)
        return SB_OK;
    SB_TRY(masked_mean(m, m->measured->descanned, err));
    for (size_t at = 0; at < sb_area(size); at++)
        m->measured->pattern[at] = mask[at] ? m->pattern[at] : m->measured->pattern[at];
    sb_disk disk;
    SB_TRY(sb_disk_find(m->scope.host, &(sb_pattern){m->pattern, {size[0], size[1]}}, &disk, err));
    if (disk.radius_px > 0)
        m->measured->disk = disk;
    return SB_OK;
}

/* The whole scan's mean pattern as it was recorded, in m->pattern. */
static sb_pattern usable_mean(measuring *m)
{
    const sb_count_totals *totals = sb_counts_totals(m->scan->counts);
    return sb_scan_usable(m->scan,
                          memcpy(m->pattern, totals->mean_pattern, sb_area(totals->detector) * sizeof *m->pattern));
}

/* Marks the holes, and looks at the disk's outline between them. */
static void examine_pattern(measuring *m, const sb_optics *optics)
{
    sb_detector *measured = m->measured;
    const int *size = m->info->detector;
    const size_t pixels = sb_area(size);
    const bool leaves_out = m->scan->repair != SB_BAD_PIXELS_NONE;
    if (leaves_out)
        sb_mark_clusters(m->scan->bad, size, measured->holes);
    if (measured->disk.radius_px == 0)
        return;
    const double drift_px = measured->drift_removed ? sb_plane_reach_px(&measured->drift.plane) : 0;
    const double electron = SB_PI * pow(measured->disk.radius_px, 2) * measured->disk.inside / m->electrons;
    const sb_pattern pattern = usable_mean(m);
    if (leaves_out)
        sb_mark_shadows(&pattern, &measured->disk, drift_px, electron, measured->holes);
    if (measured->drift_removed)
        sb_mark_passing(&measured->drift.plane, size, measured->holes);
    for (size_t at = 0; at < pixels; at++)
        m->pattern[at] = measured->holes[at] || isnan(m->pattern[at]) ? NAN : measured->pattern[at];
    const sb_optics *expected = isnan(optics->ellipticity) ? &m->info->recorded : optics;
    measured->outline = sb_outline_examine(&pattern, &measured->disk, sb_stretch_of(expected));
}

bool sb_disk_allows(const sb_disk *disk, sb_stretch stretch)
{
    const double apart = sb_stretch_apart(disk->stretch, stretch);
    return !disk->whole || apart < LEAST_STRETCH ||
           apart * disk->radius_px < fmax(LEAST_STRETCH_PX, LEAST_STRETCH_SIGMAS * disk->error_px);
}

/* The disk as the optics hold it. Its shape is the file's, or else round, if the outline allows. */
static sb_optics disk_as_optics(const measuring *m, double semiangle_mrad)
{
    const sb_disk *disk = &m->measured->disk;
    const sb_outline *outline = &m->measured->outline;
    const sb_stretch recorded = sb_stretch_of(&m->info->recorded), round = {0};
    const bool cut = outline->radius_px > 0;
    sb_optics optics = sb_optics_unknown();
    sb_set_stretch(&optics, cut || sb_disk_allows(disk, recorded) ? recorded
                            : sb_disk_allows(disk, round)         ? round
                                                                  : disk->stretch);
    optics.detector_step_mrad = semiangle_mrad / (cut ? outline->radius_px : disk->radius_px);
    memcpy(optics.center_px, cut ? outline->center_px : disk->center_px, sizeof optics.center_px);
    if (cut) {
        memcpy(optics.gap_px, outline->gap_px, sizeof optics.gap_px);
        memcpy(optics.gap_after_px, outline->gap_after_px, sizeof optics.gap_after_px);
    }
    return optics;
}

static sb_status fill_optics(const measuring *m, sb_optics *optics, sb_error *err)
{
    const int *detector = m->info->detector;
    if (m->measured->disk.radius_px == 0 && sb_aperture_footprint(optics).radius_px == 0)
        return sb_scan_fail_no_disk(m->scan, err);
    const sb_optics found = disk_as_optics(m, optics->semiangle_mrad);
    if (isnan(optics->center_px[0] + optics->center_px[1]))
        memcpy(optics->center_px, found.center_px, sizeof found.center_px);
    if (isnan(optics->detector_step_mrad))
        sb_optics_fill(optics, &found);
    double off_px[2];
    for (int axis = 0; axis < 2; axis++)
        off_px[axis] = optics->center_px[axis] - fmin(fmax(0, rint(optics->center_px[axis])), detector[axis] - 1);
    if (hypot(off_px[0], off_px[1]) >= optics->semiangle_mrad / optics->detector_step_mrad)
        return sb_fail(err, SB_BAD_OPTION,
                       "--calibration puts the disk on no pixel of the %d x %d detector; mend its center_px and "
                       "detector_step_mrad, or leave them out to have them measured",
                       detector[0], detector[1]);
    return SB_OK;
}

static sb_status allocate(measuring *m, sb_error *err)
{
    const size_t pixels = sb_area(m->info->detector), positions = sb_area(m->info->scan);
    sb_detector *measured = m->measured;
    SB_NEW_IN(m->mask, &m->scope, pixels, "a detector mask", err);
    SB_NEW_IN(m->pattern, &m->scope, pixels, "the mean pattern", err);
    SB_NEW_IN(m->positions, &m->scope, positions, "a scan mask", err);
    SB_NEW(measured->pattern, m->scope.host, pixels, "the mean pattern", err);
    SB_NEW(measured->holes, m->scope.host, pixels, "a detector mask", err);
    SB_NEW(measured->unusable, m->scope.host, positions, "a scan mask", err);
    SB_NEW(measured->bright, m->scope.host, positions, "the bright-field image", err);
    SB_NEW(measured->moves_px[0], m->scope.host, positions, "the centre of mass", err);
    SB_NEW(measured->moves_px[1], m->scope.host, positions, "the centre of mass", err);
    memcpy(measured->pattern, sb_counts_totals(m->scan->counts)->mean_pattern, pixels * sizeof *measured->pattern);
    return SB_OK;
}

static sb_status measure_noise(measuring *m, const sb_optics *optics, const sb_footprint *window, sb_error *err)
{
    sb_detector *measured = m->measured;
    const size_t pixels = sb_area(m->info->detector);
    const uint8_t *mask = m->mask;
    sb_mark_aperture(optics, m->info->detector, m->mask);
    double lit = 0, copied = 0, lost = 0;
    for (size_t at = 0; at < pixels; at++) {
        lost += mask[at] && measured->holes[at];
        lit += mask[at] && !measured->holes[at];
        copied += mask[at] && !measured->holes[at] && m->scan->bad[at] && m->scan->repair == SB_BAD_PIXELS_MEDIAN;
    }
    measured->noise.copied_share = copied / fmax(1, lit);
    measured->hole_share = lost / fmax(1, lit + lost);

    const sb_pattern mean = usable_mean(m);
    SB_TRY(sb_measure_pedestal(m->scope.host, &mean, &m->scan->disk, &measured->noise.pedestal, err));
    double under = 0, counts = 0;
    mask = mask_of(m, window);
    for (size_t at = 0; at < pixels; at++)
        if (mask[at] && isfinite(mean.values[at])) {
            under += measured->noise.pedestal;
            counts += mean.values[at];
        }
    measured->pedestal_share = under < counts && counts > 0 ? under / counts : 0;

    for (size_t at = 0; at < pixels; at++)
        m->mask[at] = m->scan->bad[at] || measured->holes[at];
    const sb_noise_source source = {.counts = measured->counts,
                                    .region = measured->region,
                                    .center_px = optics->center_px,
                                    .radius_px = optics->semiangle_mrad / optics->detector_step_mrad /
                                                 sb_stretch_longest(sb_stretch_of(optics)),
                                    .bad = m->mask,
                                    .unusable = measured->unusable};
    return sb_measure_noise(&source, &measured->noise, err);
}

/* Widens a circle until it holds another. */
static bool widen(sb_footprint *circle, const sb_footprint *other)
{
    const double *a = circle->path.middle_px, *b = other->path.middle_px;
    const double needed_px = hypot(a[0] - b[0], a[1] - b[1]) + other->radius_px;
    const bool short_of_it = other->radius_px > 0 && needed_px > circle->radius_px;
    circle->radius_px = short_of_it ? needed_px : circle->radius_px;
    return short_of_it;
}

/* What is taken out depends on the data alone, not on *optics, so a saved calibration repeats it. */
static sb_status measure(measuring *m, const sb_options *options, sb_optics *optics, sb_error *err)
{
    sb_scan *scan = m->scan;
    sb_detector *measured = m->measured;
    SB_TRY(choose_region(&options->region, m->info->scan, &measured->region, err));
    SB_TRY(sb_scan_need(scan, false, optics, err));
    SB_TRY(allocate(m, err));
    measured->disk = scan->disk;
    const bool seen = scan->survey.window.radius_px > 0;
    if (!seen)
        SB_TRY(fill_optics(m, optics, err));
    const sb_footprint window = seen ? scan->survey.window : sb_aperture_footprint(optics);
    SB_TRY(measure_moments(m, &window, err));

    sb_footprint descanned = sb_descanned_footprint(&scan->survey);
    if (seen && !options->no_descan)
        SB_TRY(decide_on_drift(m, window.radius_px, err));
    if (measured->drift_removed) {
        SB_TRY(make_descanned(m, &descanned, err));
        SB_TRY(measure_descanned_disk(m, &descanned, err));
    }
    examine_pattern(m, optics);
    SB_TRY(fill_optics(m, optics, err));

    const sb_footprint aperture = sb_aperture_footprint(optics);
    if (measured->drift_removed && widen(&descanned, &aperture)) {
        sb_counts_release(measured->descanned);
        measured->descanned = NULL;
        SB_TRY(make_descanned(m, &descanned, err));
    } else if (!measured->drift_removed && fills_frames(m)) {
        SB_TRY(make_descanned(m, &aperture, err));
    } else if (!measured->drift_removed) {
        SB_TRY(sb_scan_hold(scan, &aperture, 1, err));
    }
    measured->counts = measured->descanned ? measured->descanned : scan->counts;
    return measure_noise(m, optics, &window, err);
}

sb_status sb_detector_measure(sb_scan *scan, const sb_options *options, sb_optics *optics, sb_detector *measured,
                              sb_error *err)
{
    *measured = (sb_detector){0};
    measuring m = {
        .scope = {.host = &scan->context->host}, .scan = scan, .info = &scan->reader->info, .measured = measured};
    const sb_status status = sb_scope_end(&m.scope, measure(&m, options, optics, err));
    if (status != SB_OK)
        sb_detector_release(measured);
    return status;
}

void sb_detector_release(sb_detector *measured)
{
    sb_counts_release(measured->descanned);
    sb_free(measured->pattern);
    sb_free(measured->holes);
    sb_free(measured->unusable);
    sb_free(measured->bright);
    sb_free(measured->moves_px[0]);
    sb_free(measured->moves_px[1]);
    *measured = (sb_detector){0};
}
