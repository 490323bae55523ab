/* The alignment, stage by stage. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "series/aligner.h"

/* The aligner's eight images, the correlator's seven, and one for the signals. */
enum { IMAGES = 16 };

double sb_align_bytes(const int size[2])
{
    return IMAGES * (double)sb_area(size) * sizeof(float);
}

static sb_status allocate(sb_aligner *a, sb_scope *scope, sb_error *err)
{
    float **images[] = {&a->raw,        &a->filtered,         &a->own.values,
                        &a->own.cover,  &a->reference.values, &a->reference.cover,
                        &a->sum.values, &a->sum.cover};
    for (size_t i = 0; i < SB_COUNT(images); i++)
        SB_NEW_IN(*images[i], scope, a->pixels, "the alignment", err);
    return sb_correlator_open(&a->correlator, scope, err);
}

static sb_status sum_and_replace(sb_aligner *a, float *mean, float *half, sb_error *err)
{
    memset(half, 0, a->pixels * sizeof *half);
    SB_TRY(sb_sum_used(a, 0, err));
    for (size_t index = 0, used = 0; index < a->count; index++) {
        sb_aligned_scan *scan = &a->job->scans[index];
        if (scan->state == SB_SCAN_UNMATCHED) /* it is shown as it was recorded */
            scan->placement = (sb_placement){.quarter_turns = scan->placement.quarter_turns};
        SB_TRY(sb_take_scan(a, index, &a->own, err));
        SB_TRY(sb_spool_put(a->job->images, index, a->own.values, err));
        if (scan->state != SB_SCAN_USED)
            continue;
        sb_add_own(a, scan->weight);
        for (size_t i = 0; i < a->pixels && used % 2; i++)
            half[i] += (float)scan->weight * a->own.cover[i] * a->own.values[i];
        used++;
    }
    for (size_t i = 0; i < a->pixels; i++) {
        const float share = a->sum.cover[i] > 0 ? 1 / a->sum.cover[i] : 0;
        mean[i] = share * a->sum.values[i];
        half[i] *= share;
    }
    return SB_OK;
}

static sb_status run(sb_aligner *a, sb_scope *scope, float *mean, float *half, sb_error *err)
{
    SB_TRY(allocate(a, scope, err));
    SB_TRY(sb_report(a->host, "aligning", 0, err));
    SB_TRY(sb_search_places(a, err));
    for (int round = 0; round < 2 && a->job->aligned; round++) {
        SB_TRY(sb_report(a->host, "aligning", 0.3 + 0.3 * round, err));
        SB_TRY(sb_fit_drift(a, err));
        SB_TRY(sb_measure_signals(a, err));
        if (round > 0 || a->job->keep_all || !sb_leave_out_weak(a))
            break;
    }
    if (a->job->aligned)
        SB_TRY(sb_check_closure(a, err));
    return sum_and_replace(a, mean, half, err);
}

sb_status sb_align(sb_alignment *alignment, float *mean, float *half, sb_error *err)
{
    sb_aligner a = {
        .job = alignment,
        .host = alignment->cpu->host,
        .count = alignment->images->count,
        .pixels = alignment->images->pixels,
        .correlator = {.cpu = alignment->cpu, .grid = &alignment->grid, .aperture_per_A = alignment->aperture_per_A}};
    alignment->closure_A = NAN;
    for (sb_aligned_scan *scan = alignment->scans; scan < alignment->scans + a.count; scan++) {
        scan->signal = scan->signal_sigma = NAN;
        for (int axis = 0; axis < 2; axis++)
            scan->sigma_A[axis] = scan->drift_sigma_A[axis] = NAN;
    }
    sb_scope scope = {.host = a.host};
    return sb_scope_end(&scope, run(&a, &scope, mean, half, err));
}
