#include "pipeline/budget.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/method.h"
#include "optics/optics.h"

static const double MIB = 1 << 20;
/* With fewer pixels in memory at a time, reading the file again for each group would never end. */
static const double LEAST_HELD_PIXELS = 64;
/* What a session and the detectors hold on to between jobs. */
static const double KEPT_POSITION_BYTES = 64;

static double bright_pixels(const sb_scan_info *info, const sb_survey *survey)
{
    const double all = (double)sb_area(info->detector), radius_px = survey->window.radius_px;
    return radius_px > 0 ? fmin(all, SB_PI * radius_px * radius_px) : all;
}

static double work_bytes(const sb_scan *scan, const sb_options *options, const sb_survey *survey)
{
    const sb_scan_info *info = &scan->reader->info;
    const int *size = options->region.size[0] ? options->region.size : info->scan;
    const double fit = (double)sb_fit_bytes(size, (size_t)bright_pixels(info, survey));
    const double measured = 50.0 * (double)sb_area(info->scan) + 100.0 * (double)sb_area(info->detector);
    const sb_optics optics = sb_scan_settings(scan, options).optics;
    const double method = sb_method_steps_of(options->method)->work_bytes(options, &optics, size);
    const double each_thread = 24 * (size[0] + 32.0) * (size[1] + 32.0) + MIB;
    return measured + scan->context->host.threads * each_thread + fmax(fit, method);
}

size_t sb_work_bytes(const sb_scan *scan, const sb_options *options)
{
    return (size_t)work_bytes(scan, options, &scan->survey);
}

/* Each thread's frames in hand. */
static double reading_bytes(const sb_scan *scan)
{
    const sb_scan_info *info = &scan->reader->info;
    const double pixel_bytes = 40 + 12 * (double)sb_type_bytes(info->type);
    return scan->context->host.threads * (4 * MIB + pixel_bytes * (double)sb_area(info->detector));
}

size_t sb_spare_bytes(const sb_scan *scan)
{
    const sb_options usual = sb_options_or_defaults(NULL);
    const double bytes = work_bytes(scan, scan->job ? scan->job : &usual, &scan->survey) + reading_bytes(scan) +
                         KEPT_POSITION_BYTES * (double)sb_area(scan->reader->info.scan);
    return scan->job ? (size_t)bytes : SB_MIN((size_t)bytes, sb_room_bytes(&scan->context->host) / 2);
}

/* The survey and the totals, and the least of the counts. */
static double loading_bytes(const sb_scan *scan)
{
    const sb_scan_info *info = &scan->reader->info;
    const double position_bytes = KEPT_POSITION_BYTES + 32 + LEAST_HELD_PIXELS * (double)sb_type_bytes(info->type);
    return 300.0 * (double)sb_area(info->detector) + position_bytes * (double)sb_area(info->scan);
}

static double job_bytes(const sb_scan *scan, const sb_options *options, unsigned uses, const sb_survey *survey)
{
    const bool loads = uses & (SB_FOR_COUNTS | SB_FOR_RECONSTRUCT) && !scan->counts;
    return (loads || uses & SB_FOR_CONVERT ? reading_bytes(scan) : 0) + (loads ? loading_bytes(scan) : 0) +
           (uses & SB_FOR_RECONSTRUCT ? work_bytes(scan, options, survey) : 0);
}

/* Without room even for this, the disk stays as large as the detector. */
static sb_status glance(const sb_scan *scan, sb_survey *survey, sb_error *err)
{
    sb_host *host = &scan->context->host;
    uint8_t *bad = sb_alloc(host, sb_area(scan->reader->info.detector), 1, "a detector mask", err);
    const sb_status status = bad ? sb_survey_scan(host, scan->reader, survey, bad, err) : SB_NO_MEMORY;
    sb_free(bad);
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
