#include "pipeline/budget.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/method.h"
#include "optics/optics.h"

static const double MIB = 1 << 20;
/* With fewer pixels in memory at a time, reading the file again for each group would never end. */
static const double LEAST_HELD_PIXELS = 64;
/* What a session and the detectors hold on to between jobs. */
static const double KEPT_POSITION_BYTES = 64;
/* The survey of a detector this wide fits in the least limit. */
enum { THINNED_SIDE = 256 };

static double bright_pixels(const sb_scan_info *info, const sb_survey *survey)
{
    const double all = (double)sb_area(info->detector), radius_px = survey->window.radius_px;
    return radius_px > 0 ? fmin(all, SB_PI * radius_px * radius_px) : all;
}

/* Each thread's frames in hand. */
static double reading_bytes(const sb_scan *scan)
{
    const sb_scan_info *info = &scan->reader->info;
    const double pixel_bytes = 40 + 12 * (double)sb_type_bytes(info->type);
    return scan->context->host.threads * (4 * MIB + pixel_bytes * (double)sb_area(info->detector));
}

/* The fit leaves a third of its room free. Room that is kept for reading, `idle_bytes`, can be half of that. */
static double work_bytes(const sb_scan *scan, const sb_options *options, const sb_survey *survey, double idle_bytes)
{
    const sb_scan_info *info = &scan->reader->info;
    const int *size = options->region.size[0] ? options->region.size : info->scan;
    const double fit = (double)sb_fit_bytes(size, (size_t)bright_pixels(info, survey));
    const double measured = 50.0 * (double)sb_area(info->scan) + 60.0 * (double)sb_area(info->detector);
    const sb_optics optics = sb_scan_settings(scan, options).optics;
    const double method = sb_method_steps_of(options->method)->work_bytes(options, &optics, size);
    const double each_thread = 24 * (size[0] + 32.0) * (size[1] + 32.0) + MIB;
    return measured + scan->context->host.threads * each_thread + fmax(fit - fmin(idle_bytes, fit / 6), method);
}

size_t sb_work_bytes(const sb_scan *scan, const sb_options *options)
{
    return (size_t)work_bytes(scan, options, &scan->survey, 0);
}

size_t sb_spare_bytes(const sb_scan *scan)
{
    const sb_options usual = sb_options_or_defaults(NULL);
    const double bytes = work_bytes(scan, scan->job ? scan->job : &usual, &scan->survey, reading_bytes(scan)) +
                         reading_bytes(scan) + KEPT_POSITION_BYTES * (double)sb_area(scan->reader->info.scan);
    return scan->job ? (size_t)bytes : SB_MIN((size_t)bytes, sb_room_bytes(&scan->context->host) / 2);
}

/* The masks and totals, and the least of the counts. */
static double loaded_bytes(const sb_scan *scan)
{
    const sb_scan_info *info = &scan->reader->info;
    const double position_bytes = KEPT_POSITION_BYTES + 32 + LEAST_HELD_PIXELS * (double)sb_type_bytes(info->type);
    return 60.0 * (double)sb_area(info->detector) + position_bytes * (double)sb_area(info->scan);
}

static double job_bytes(const sb_scan *scan, const sb_options *options, unsigned uses, const sb_survey *survey)
{
    const bool loads = uses & (SB_FOR_COUNTS | SB_FOR_RECONSTRUCT) && !scan->counts;
    const double surveying =
        loads ? 240.0 * (double)sb_area(scan->reader->info.detector) : 0; /* ends before the work */
    return (loads || uses & SB_FOR_CONVERT ? reading_bytes(scan) : 0) + (loads ? loaded_bytes(scan) : 0) +
           fmax(surveying,
                uses & SB_FOR_RECONSTRUCT ? work_bytes(scan, options, survey, loads ? reading_bytes(scan) : 0) : 0);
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

/* Gives only the window's radius, and errs on the large side. */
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
        survey->window.radius_px = (survey->window.radius_px + 1) * step;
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

sb_status sb_scan_budget(sb_scan *scan, const sb_options *options, unsigned uses, size_t own_bytes, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_context *context = scan->context;
    sb_survey survey = scan->survey;
    double bytes = (double)own_bytes + job_bytes(scan, &chosen, uses, &survey);
    if (sb_context_require(context, bytes, err) != SB_OK && uses & SB_FOR_RECONSTRUCT && !scan->bad) {
        SB_TRY(glance(scan, &survey, err));
        bytes = (double)own_bytes + job_bytes(scan, &chosen, uses, &survey);
    }
    SB_TRY(sb_context_require(context, bytes, err));
    context->host.used_bytes += own_bytes;
    scan->callers_bytes += own_bytes;
    if (uses & SB_FOR_RECONSTRUCT) {
        if (!scan->job)
            SB_NEW(scan->job, &context->host, 1, "the options", err);
        *scan->job = chosen;
    }
    return SB_OK;
}
