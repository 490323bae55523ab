/* The bytes for each pixel and position add up the arrays of the stages, as tests/command/test_memory.py checks. */
#include "pipeline/budget.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/cpu.h"
#include "methods/method.h"
#include "optics/optics.h"

static const double MIB = 1 << 20;
/* With fewer pixels in memory at a time, reading the file again for each group would never end. */
static const double LEAST_HELD_PIXELS = 64;
/* What a session and the detectors hold on to between jobs. */
static const double KEPT_POSITION_BYTES = 64;
/* For each pixel of the disk: the fit's rows of samples while they are binned, and a thread's terms. */
static const double BINNING_PIXEL_BYTES = 280, SCORING_PIXEL_BYTES = 44;
/* The survey of a detector this wide fits in the least limit. */
enum { THINNED_SIDE = 256 };
/* How many parts of the scan the survey looks at side by side, and in how many shares loading sums floats. */
enum { SURVEY_TASKS = 9, FLOAT_PATTERNS = 16 };
/* Beside the public uses: a series' samples, which are twice those of one scan, and stay while each scan is loaded. */
enum { FOR_JOINT_FIT = 1 << 30 };

/* The disk's edge lies midway between the survey's window and its core, but for the drift that the core leaves out. */
static double bright_pixels(const sb_scan_info *info, const sb_survey *survey)
{
    const double all = (double)sb_area(info->detector), window_px = survey->window.radius_px;
    const double radius_px = (window_px + survey->core.radius_px + sb_plane_reach_px(&survey->window.path)) / 2 + 1;
    return window_px > 0 ? fmin(all, SB_PI * radius_px * radius_px) : all;
}

static const int *region_size(const sb_scan *scan, const sb_options *options)
{
    return options->region.size[0] ? options->region.size : scan->reader->info.scan;
}

/* Each thread's frames in hand, and its lists of their bad pixels. */
static double reading_bytes(const sb_scan *scan)
{
    const sb_scan_info *info = &scan->reader->info;
    const double pixels = (double)sb_area(info->detector), frame = pixels * (double)sb_type_bytes(info->type);
    return scan->context->host.threads * (MIB / 4 + 14 * pixels + 6 * frame + fmin(MIB, 64 * frame));
}

/* The threads' work space, for transforms or for scoring the fit. */
static double scratch_bytes(const sb_scan *scan, const int size[2], double bright)
{
    const double transforms = 16 * (size[0] + 32.0) * (size[1] + 32.0) + MIB;
    return 2 * MIB + scan->context->host.threads * fmax(transforms, SCORING_PIXEL_BYTES * bright);
}

/* A batch of spectra takes a third of the room that it finds, so reading for it needs half as much again. */
static double work_bytes(const sb_scan *scan, const sb_options *options, const sb_survey *survey, bool reads)
{
    const sb_scan_info *info = &scan->reader->info;
    const int *size = region_size(scan, options);
    const sb_optics optics = sb_scan_settings(scan, options).optics;
    const double reading = reads ? 1.5 * reading_bytes(scan) : 0;
    const double measured = 50.0 * (double)sb_area(info->scan) + 20.0 * (double)sb_area(info->detector);
    const double method = sb_method_steps_of(options->method)->work_bytes(options, &optics, size);
    const double bright = bright_pixels(info, survey), binning = 8 * MIB + BINNING_PIXEL_BYTES * bright;
    const double fit = (double)sb_fit_bytes(size, (size_t)bright) + fmax(binning, reading);
    return measured + scratch_bytes(scan, size, bright) + fmax(fit, method + reading);
}

size_t sb_work_bytes(const sb_scan *scan, const sb_options *options)
{
    return (size_t)work_bytes(scan, options, &scan->survey, !sb_counts_are_resident(scan->counts));
}

static double spare_bytes(const sb_scan *scan, const sb_options *options, const sb_survey *survey)
{
    return work_bytes(scan, options, survey, true) + KEPT_POSITION_BYTES * (double)sb_area(scan->reader->info.scan);
}

size_t sb_spare_bytes(const sb_scan *scan)
{
    const sb_options usual = sb_options_or_defaults(NULL);
    const size_t bytes = (size_t)spare_bytes(scan, scan->job ? scan->job : &usual, &scan->survey);
    return scan->job ? bytes : SB_MIN(bytes, sb_room_bytes(&scan->context->host) / 2);
}

/* The stages come in turn, so the largest counts: the survey, and then the first reading or the work, beside the masks,
 * the totals and the least of the counts. The counts get at least a sixteenth of the room. */
static double loading_job_bytes(const sb_scan *scan, double spare)
{
    const sb_scan_info *info = &scan->reader->info;
    const double pixels = (double)sb_area(info->detector), positions = (double)sb_area(info->scan);
    const int threads = scan->context->host.threads;
    const double surveying = (132 + 28 * SB_MIN(threads, SURVEY_TASKS)) * pixels + reading_bytes(scan) / 4;
    const double mean_patterns = 8 * (sb_type_is_float(info->type) ? FLOAT_PATTERNS : threads) * pixels;
    const double room = fmax(spare, reading_bytes(scan) + mean_patterns + KEPT_POSITION_BYTES * positions);
    const double counts = fmax(LEAST_HELD_PIXELS * (double)sb_type_bytes(info->type) * positions, room / 15);
    return fmax(surveying, 48 * pixels + 32 * positions + counts + room);
}

static double job_bytes(const sb_scan *scan, const sb_options *options, unsigned uses, const sb_survey *survey)
{
    const bool fits = uses & SB_FOR_RECONSTRUCT;
    const double batches = 3 * MIB * scan->context->host.threads; /* as they are stored, and as they are written */
    const double converting = uses & SB_FOR_CONVERT ? reading_bytes(scan) + batches : 0;
    const size_t bright = (size_t)bright_pixels(&scan->reader->info, survey);
    const double joint = uses & FOR_JOINT_FIT ? 2 * (double)sb_fit_bytes(region_size(scan, options), bright) : 0;
    if (!scan->counts && (fits || uses & SB_FOR_COUNTS))
        return converting + joint + loading_job_bytes(scan, fits ? spare_bytes(scan, options, survey) : 0);
    return fits ? work_bytes(scan, options, survey, false) : converting;
}

static sb_status survey_only(sb_host *host, sb_reader *reader, sb_survey *survey, sb_error *err)
{
    uint8_t *bad = sb_alloc(host, sb_area(reader->info.detector), 1, "a detector mask", err);
    const sb_status status = bad ? sb_survey_scan(host, reader, survey, bad, err) : SB_NO_MEMORY;
    sb_free(bad);
    return status;
}

/* Every step-th row and column of other frames. */
typedef struct {
    sb_frames frames, *full;
    sb_host *host;
    int step;
} thinned;

static sb_status read_thinned(sb_frames *frames, size_t first, size_t count, void *out, sb_error *err)
{
    const thinned *t = (const thinned *)frames;
    const size_t bytes = sb_type_bytes(frames->type), width = (size_t)t->full->size[1];
    uint8_t *frame = NULL, *to = out;
    SB_NEW(frame, t->host, sb_frame_bytes(t->full), "a frame", err);
    sb_status status = SB_OK;
    for (size_t i = 0; i < count && (status = t->full->read(t->full, first + i, 1, frame, err)) == SB_OK; i++)
        for (size_t row = 0; row < (size_t)frames->size[0]; row++)
            for (size_t column = 0; column < (size_t)frames->size[1]; column++, to += bytes)
                memcpy(to, frame + (row * width + column) * (size_t)t->step * bytes, bytes);
    sb_free(frame);
    return status;
}

/* Gives only the disk's size, and errs on the large side. */
static sb_status survey_thinned(sb_host *host, const sb_reader *reader, sb_survey *survey, sb_error *err)
{
    const int *size = reader->info.detector, step = SB_MAX(size[0], size[1]) / THINNED_SIDE + 1;
    thinned t = {.frames = {.count = reader->frames->count, .type = reader->info.type, .read = read_thinned},
                 .full = reader->frames,
                 .host = host,
                 .step = step};
    sb_reader small = {.info = reader->info, .frames = &t.frames};
    for (int axis = 0; axis < 2; axis++)
        small.info.detector[axis] = t.frames.size[axis] = (size[axis] - 1) / step + 1;
    SB_TRY(survey_only(host, &small, survey, err));
    if (survey->window.radius_px > 0)
        survey->window.radius_px = (survey->window.radius_px + sb_plane_reach_px(&survey->window.path) + 1) * step;
    survey->core.radius_px *= step;
    return SB_OK;
}

/* Without room even for this, the disk stays as large as the detector. */
static sb_status glance(const sb_scan *scan, sb_survey *survey, sb_error *err)
{
    sb_host *host = &scan->context->host;
    sb_status status = survey_only(host, scan->reader, survey, err);
    if (status == SB_NO_MEMORY && (status = survey_thinned(host, scan->reader, survey, err)) == SB_NO_MEMORY)
        *survey = (sb_survey){0};
    return status == SB_NO_MEMORY ? SB_OK : status;
}

/* Without a survey the disk counts as the whole detector, so one is made if that is too much. */
static sb_status require(const sb_scan *scan, const sb_options *options, unsigned uses, double own_bytes, sb_error *err)
{
    sb_context *context = scan->context;
    sb_survey survey = scan->survey;
    if (sb_context_require(context, own_bytes + job_bytes(scan, options, uses, &survey), err) == SB_OK)
        return SB_OK;
    sb_cpu_free_scratch(context->cpu); /* an earlier job's would count twice */
    if (uses & SB_FOR_RECONSTRUCT && !scan->bad)
        SB_TRY(glance(scan, &survey, err));
    return sb_context_require(context, own_bytes + job_bytes(scan, options, uses, &survey), err);
}

sb_status sb_series_budget(const sb_scan *first, const sb_options *options, double own_bytes, sb_error *err)
{
    return require(first, options, SB_FOR_RECONSTRUCT | FOR_JOINT_FIT, own_bytes, err);
}

sb_status sb_scan_budget(sb_scan *scan, const sb_options *options, unsigned uses, size_t own_bytes, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_context *context = scan->context;
    SB_TRY(require(scan, &chosen, uses, (double)own_bytes, err));
    context->host.used_bytes += own_bytes;
    scan->callers_bytes += own_bytes;
    if (uses & SB_FOR_RECONSTRUCT) {
        if (!scan->job)
            SB_NEW(scan->job, &context->host, 1, "the options", err);
        *scan->job = chosen;
    }
    return SB_OK;
}
