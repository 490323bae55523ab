#include "live/preview.h"

#include <math.h>
#include <string.h>

#include "detector/detector.h"
#include "detector/steps.h"
#include "methods/direct/image.h"
#include "optics/optics.h"
#include "pipeline/open.h"

/* The first fit takes this many rows and positions, and twice as many each time that it is not trusted. */
enum { LEAST_FIT_ROWS = 24, LEAST_FIT_POSITIONS = 2048 };
enum { LEAST_STRIP_ROWS = 8, MOST_NEW_ROWS = 128, MOST_MARGIN_ROWS = 64 };
/* Each strip repeats its margins, so a large disk would make the preview lag. It is thinned while that leaves so many
 * pixels, and so many counts a position, that the image hardly changes. */
static const double LEAST_PIXELS = 2000, LEAST_COUNTS = 2e4;
/* The dark field is summed afresh over all rows, so it gets only this share of the time. */
static const double DARK_FIELD_SHARE = 0.1;

static const int *scan_of(const sb_preview *p)
{
    return p->recording->layout.scan;
}

static int arrived_rows(const sb_preview *p)
{
    const bool ended = p->recording->ended;
    const sb_data_counts counts = sb_data_file_counts(p->recording->file);
    return sb_layout_rows_within(&p->recording->layout, ended ? counts.extent : counts.settled);
}

static int loaded_rows(const sb_preview *p)
{
    return (int)(sb_counts_loaded(p->counts) / (size_t)scan_of(p)[1]);
}

static int rows_for(const sb_preview *p, size_t positions)
{
    return (int)sb_div_up(positions, (size_t)scan_of(p)[1]);
}

static void release_counts(sb_preview *p)
{
    sb_counts_release(p->counts);
    sb_free(p->bad);
    sb_free(p->window);
    p->counts = NULL;
    p->bad = p->window = NULL;
}

void sb_preview_turn_to(sb_preview *p, sb_recording *recording)
{
    release_counts(p);
    if (p->reader)
        p->reader->close(p->reader);
    sb_recording_share(recording);
    sb_recording_release(p->recording);
    *p = (sb_preview){.live = p->live, .context = p->context, .recording = recording};
}

/* The first rows as a scan of their own. The frames after them are left out. */
static sb_status arrange(sb_preview *p, int rows, sb_reader **reader, sb_error *err)
{
    const sb_recording *recording = p->recording;
    sb_read_options read = recording->layout.read;
    const size_t used = (size_t)read.skip + (size_t)rows * (size_t)(scan_of(p)[1] + read.flyback);
    read.scan[0] = rows;
    read.scan[1] = scan_of(p)[1];
    read.skip_end = (int)(recording->layout.frames - SB_MIN(used, recording->layout.frames));
    SB_TRY(sb_reader_arrange(&p->context->host, sb_data_file_frames(recording->file), &read, reader, err));
    (*reader)->flagged = recording->flagged;
    (*reader)->info.recorded.voltage_kV = recording->voltage_kV;
    return SB_OK;
}

static sb_status open_first_rows(sb_preview *p, int rows, sb_options *options, sb_scan **scan, sb_error *err)
{
    sb_reader *reader = NULL;
    *options = sb_queue_current_options(p->live->queue, NULL);
    options->region = (sb_region){0};
    options->depths = (sb_depths){0};
    options->upsample = 1;
    options->loss = false;
    sb_options_choose_method(options, SB_METHOD_SSB);
    SB_TRY(arrange(p, rows, &reader, err));
    return sb_scan_from_reader(p->context, reader, options, scan, err);
}

/* ---- Loading ---- */

/* The result may find that the disk drifts, and then needs pixels further out. */
static sb_status begin_counts(sb_preview *p, const sb_scan *first_rows, const sb_survey *survey, sb_error *err)
{
    sb_host *host = &p->context->host;
    sb_frames *frames = sb_data_file_frames(p->recording->file);
    SB_TRY(arrange(p, scan_of(p)[0], &p->reader, err));
    sb_device *device = NULL;
    SB_TRY(sb_context_device(p->context, (double)frames->count * (double)sb_frame_bytes(frames), &device, err));
    const sb_footprint *window = &survey->window;
    const sb_footprint kept = {.path = window->path, .radius_px = 1.05 * window->radius_px + 5};
    SB_NEW(p->window, host, 2 * sb_area(frames->size), "detector masks", err);
    uint8_t *keep = p->window + sb_area(frames->size);
    sb_footprint_mark(window, p->reader->info.detector, p->window);
    sb_footprint_mark(&kept, p->reader->info.detector, keep);
    const sb_load_plan plan = {.keep = keep, .bad = p->bad, .repair = first_rows->repair};
    return sb_counts_begin(device, p->reader->frames, scan_of(p), &plan, &p->counts, err);
}

static sb_status survey_first_rows(sb_preview *p, sb_scan *first_rows, const sb_options *options, sb_error *err)
{
    sb_survey survey;
    SB_NEW(p->bad, &p->context->host, sb_area(first_rows->reader->info.detector), "a detector mask", err);
    SB_TRY(sb_survey_scan(&p->context->host, first_rows->reader, &survey, p->bad, err));
    if (survey.window.radius_px == 0) {
        release_counts(p);
        return SB_OK;
    }
    p->microscope = sb_scan_settings(first_rows, options).optics;
    SB_TRY(sb_live_show_scan(p->live, p->recording->name, scan_of(p), p->microscope.scan_step_A, err));
    return begin_counts(p, first_rows, &survey, err);
}

static sb_status look_for_disk(sb_preview *p, int rows, sb_error *err)
{
    sb_options options;
    sb_scan *first_rows = NULL;
    p->look_rows = 2 * rows;
    sb_queue_current_options(p->live->queue, &p->generation);
    SB_TRY(open_first_rows(p, rows, &options, &first_rows, err));
    const sb_status status = survey_first_rows(p, first_rows, &options, err);
    sb_scan_close(first_rows);
    return status;
}

/* ---- Optics ---- */

static sb_status measure_disk(sb_preview *p, sb_optics *optics, sb_error *err)
{
    const sb_count_totals *totals = sb_counts_totals(p->counts);
    double *values = NULL;
    SB_NEW(values, &p->context->host, sb_area(totals->detector), "the mean pattern", err);
    for (size_t pixel = 0; pixel < sb_area(totals->detector); pixel++)
        values[pixel] = p->bad[pixel] ? NAN : totals->mean_pattern[pixel];
    sb_disk disk;
    const sb_pattern pattern = {.values = values, .size = {totals->detector[0], totals->detector[1]}};
    const sb_status status = sb_disk_find(&p->context->host, &pattern, &disk, err);
    sb_free(values);
    SB_TRY(status);
    if (disk.radius_px == 0)
        return sb_fail_no_disk(err);
    memcpy(optics->center_px, disk.center_px, sizeof disk.center_px);
    optics->detector_step_mrad = optics->semiangle_mrad / disk.radius_px;
    return SB_OK;
}

/* The magnification and the aperture may have changed since, so only the lens and the orientation carry over. */
static sb_status use_earlier(sb_preview *p, const sb_optics *earlier, sb_error *err)
{
    p->optics = *earlier;
    p->optics.voltage_kV = p->microscope.voltage_kV;
    p->optics.semiangle_mrad = p->microscope.semiangle_mrad;
    memcpy(p->optics.scan_step_A, p->microscope.scan_step_A, sizeof p->optics.scan_step_A);
    sb_optics_zero_unknown(&p->optics);
    if (!(earlier->gap_px[0] + earlier->gap_px[1] > 0)) /* the edge alone would misplace a disk with a gap cut out */
        SB_TRY(measure_disk(p, &p->optics, err));
    p->has_optics = p->trusted = true;
    return SB_OK;
}

static sb_status fit_first_rows(sb_preview *p, sb_error *err)
{
    sb_options options;
    sb_scan *first_rows = NULL;
    sb_result *result = NULL;
    SB_TRY(open_first_rows(p, p->fit_rows, &options, &first_rows, err));
    p->fitting = true;
    const sb_status status = sb_reconstruct(first_rows, &options, &result, err);
    p->fitting = false;
    sb_scan_close(first_rows);
    SB_TRY(status);
    p->optics = *sb_result_optics(result);
    p->trusted = sb_result_trusted(result);
    p->has_optics = true;
    p->phase_rows = 0;
    p->fit_rows *= 2;
    sb_result_destroy(result);
    return SB_OK;
}

static sb_status find_optics(sb_preview *p, const sb_optics *trusted, sb_error *err)
{
    const sb_optics *given = &p->microscope;
    const int rows = loaded_rows(p), least_rows = SB_MAX(LEAST_FIT_ROWS, rows_for(p, LEAST_FIT_POSITIONS));
    if (p->trusted || !rows || isnan(given->voltage_kV + given->semiangle_mrad + given->scan_step_A[0]))
        return SB_OK;
    if (sb_optics_are_oriented(trusted))
        return use_earlier(p, trusted, err);
    if (sb_optics_are_oriented(given) && !isnan(given->lens_nm[0]))
        return use_earlier(p, given, err);
    p->fit_rows = p->fit_rows ? p->fit_rows : SB_MAX(1, SB_MIN(least_rows, scan_of(p)[0] / 2));
    return rows >= p->fit_rows && 2 * p->fit_rows <= scan_of(p)[0] ? fit_first_rows(p, err) : SB_OK;
}

/* ---- Images ---- */

/* The geometric radius of the probe at the specimen's faces, and two of its rings. */
static int margin_rows(const sb_optics *optics)
{
    const double semiangle_rad = optics->semiangle_mrad / 1000;
    double radius_A = 1 / sb_aperture_per_A(optics) + 5 * optics->depth_nm * semiangle_rad;
    for (int term = 0; term < SB_LENS_TERMS; term++)
        radius_A += 10 * fabs(optics->lens_nm[term]) * pow(semiangle_rad, sb_lens_terms[term].n);
    return (int)fmin(MOST_MARGIN_ROWS, ceil(radius_A / optics->scan_step_A[0]));
}

/* Powers of two and their halfway points transform quickly, and are few enough for a GPU to keep its plans. */
static int next_height(int rows)
{
    return rows % 3 ? rows / 2 * 3 : rows / 3 * 4;
}

static sb_region next_strip(const sb_preview *p, int margin)
{
    const int loaded = loaded_rows(p), first = SB_MAX(0, p->phase_rows - 2 * margin);
    const int wanted = SB_MIN(loaded, p->phase_rows + MOST_NEW_ROWS) - first;
    int height = LEAST_STRIP_ROWS;
    while (height < wanted && next_height(height) <= loaded)
        height = next_height(height);
    if (height > loaded || (height < wanted && loaded == scan_of(p)[0]))
        height = loaded;
    return (sb_region){.first = {SB_MIN(first, loaded - height), 0}, .size = {height, scan_of(p)[1]}};
}

static int pixel_share(const sb_preview *p, const sb_bright_field *bright)
{
    const size_t positions = sb_area(bright->region.size);
    const double *sums =
        sb_counts_totals(p->counts)->frame_sums + (size_t)bright->region.first[0] * (size_t)scan_of(p)[1];
    double counts = 0;
    for (size_t at = 0; at < positions; at++)
        counts += sums[at] / (double)positions;
    return (int)fmax(1, fmin((double)bright->count / LEAST_PIXELS, counts / LEAST_COUNTS));
}

static sb_status image_strip(sb_preview *p, sb_region strip, float *phase, sb_error *err)
{
    sb_bright_field bright, thin = {0};
    sb_direct_image image = {0};
    sb_status status = sb_bright_field_open(p->counts, strip, &p->optics, &(sb_noise){0}, &bright, err);
    if (status == SB_OK)
        status = sb_bright_field_subset(&bright, pixel_share(p, &bright), &thin, err);
    if (status == SB_OK)
        status = sb_direct_image_make(&thin, &p->optics, &(sb_image_request){.method = SB_METHOD_SSB, .upsample = 1},
                                      &image, err);
    if (status == SB_OK)
        status = sb_direct_image_phase(&image, phase, err);
    if (status == SB_BAD_INPUT) /* the strip has no counts, as where the listening began in mid-scan */
        status = SB_OK;
    sb_direct_image_release(&image);
    sb_bright_field_release(&thin);
    sb_bright_field_release(&bright);
    return status;
}

/* The strip's last rows lack their margin. They are shown all the same, and the next strip replaces them. */
static sb_status grow_phase(sb_preview *p, bool *worked, sb_error *err)
{
    const int margin = margin_rows(&p->optics);
    const sb_region strip = next_strip(p, margin);
    const int end = strip.first[0] + strip.size[0], first = strip.first[0] ? strip.first[0] + margin : 0;
    if (end <= p->phase_rows)
        return SB_OK;
    float *phase = NULL;
    SB_NEW(phase, &p->context->host, sb_area(strip.size), "the preview", err);
    const sb_status status = image_strip(p, strip, phase, err);
    if (status == SB_OK) {
        sb_live_show_trust(p->live, p->trusted);
        sb_live_show_rows(p->live, SB_SHOWN_PHASE, first, end,
                          phase + (size_t)(first - strip.first[0]) * strip.size[1]);
        p->phase_rows = end;
        *worked = true;
    }
    sb_free(phase);
    return status;
}

static sb_status sum_dark_field(sb_preview *p, sb_scope *scope, sb_error *err)
{
    const double *frame_sums = sb_counts_totals(p->counts)->frame_sums;
    const int rows = loaded_rows(p);
    const size_t positions = (size_t)rows * (size_t)scan_of(p)[1];
    double *bright = NULL;
    float *dark = NULL;
    SB_NEW_IN(bright, scope, sb_area(scan_of(p)), "the preview", err);
    SB_NEW_IN(dark, scope, positions, "the preview", err);
    SB_TRY(sb_counts_moments(p->counts, p->window, bright, NULL, NULL, err));
    for (size_t at = 0; at < positions; at++)
        dark[at] = frame_sums[at] > 0 ? (float)(frame_sums[at] - bright[at]) : NAN;
    sb_live_show_rows(p->live, SB_SHOWN_DARK_FIELD, 0, rows, dark);
    p->dark_field_rows = rows;
    return SB_OK;
}

static sb_status grow_dark_field(sb_preview *p, sb_error *err)
{
    const double start_s = sb_now_s();
    if (loaded_rows(p) == p->dark_field_rows || start_s < p->dark_field_due_s)
        return SB_OK;
    sb_scope scope = {.host = &p->context->host};
    SB_TRY(sb_scope_end(&scope, sum_dark_field(p, &scope, err)));
    p->dark_field_due_s = start_s + (sb_now_s() - start_s) / DARK_FIELD_SHARE;
    return SB_OK;
}

static sb_status step(sb_preview *p, const sb_optics *trusted, bool *worked, sb_error *err)
{
    const int rows = arrived_rows(p), first_rows = rows_for(p, SB_BLOCK_POSITIONS);
    if (!p->counts && rows >= SB_MAX(p->look_rows, first_rows) && rows < scan_of(p)[0])
        SB_TRY(look_for_disk(p, rows, err));
    if (!p->counts)
        return SB_OK;
    SB_TRY(sb_counts_append(p->counts, (size_t)arrived_rows(p) * (size_t)scan_of(p)[1], err));
    SB_TRY(grow_dark_field(p, err));
    SB_TRY(find_optics(p, trusted, err));
    return p->has_optics && loaded_rows(p) ? grow_phase(p, worked, err) : SB_OK;
}

sb_status sb_preview_step(sb_preview *p, const sb_optics *trusted, bool *worked, sb_error *err)
{
    *worked = false;
    if (!p->recording || p->given_up || !scan_of(p)[0] || p->recording->layout.read.axes.scan_swapped)
        return SB_OK;
    const sb_status status = step(p, trusted, worked, err);
    if (status == SB_OK || status == SB_CANCELLED)
        return status;
    if (!p->recording->ended)
        sb_live_notice(p->live, "%s gets no more of a preview: %s.", p->recording->name, err->message);
    release_counts(p);
    p->given_up = true;
    return SB_OK;
}

bool sb_preview_is_near_end(const sb_preview *p)
{
    return p->counts && p->phase_rows && scan_of(p)[0] - p->phase_rows <= MOST_NEW_ROWS / 2;
}

/* ---- Handing over ---- */

static sb_status finds_same_faults(sb_preview *p, sb_scan *scan, bool *same, sb_error *err)
{
    const size_t pixels = sb_area(scan->reader->info.detector);
    sb_survey survey;
    uint8_t *bad = NULL;
    SB_NEW(bad, &p->context->host, pixels, "a detector mask", err);
    const sb_status status = sb_survey_scan(&p->context->host, scan->reader, &survey, bad, err);
    *same = true;
    for (size_t pixel = 0; pixel < pixels; pixel++)
        *same &= !bad[pixel] == !p->bad[pixel];
    sb_free(bad);
    return status;
}

sb_status sb_preview_hand_over(sb_preview *p, sb_scan *scan, sb_error *err)
{
    uint64_t generation = 0;
    sb_queue_current_options(p->live->queue, &generation);
    bool same = p->counts && generation == p->generation && !sb_data_file_was_unsettled(p->recording->file) &&
                memcmp(scan->reader->info.scan, scan_of(p), sizeof scan->reader->info.scan) == 0;
    sb_status status = same ? finds_same_faults(p, scan, &same, err) : SB_OK;
    if (status == SB_OK && same && (status = sb_counts_append(p->counts, SIZE_MAX, err)) == SB_OK) {
        scan->counts = p->counts;
        p->counts = NULL;
    }
    release_counts(p);
    p->given_up = true;
    return status == SB_CANCELLED ? status : SB_OK;
}
