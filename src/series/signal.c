/* How much of the first scans' contrast each scan still has, and which scans to leave out for it. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "series/aligner.h"

/* The reference is the first third of the scans, within these limits. */
enum { LEAST_EARLY = 3, MOST_EARLY = 16 };
/* A scan is left out if its signal is below this by two standard deviations. Another focus alone may halve it. */
static const double LEAST_SIGNAL = 0.7, LEAST_REFOCUSED_SIGNAL = 0.35;
/* It is also left out if it has so many times the noise that its dose should give, and more noise than signal. */
static const double MOST_NOISE_RATIO = 4;

/* `scale` is the product of the whole early mean with itself, which says how much there is to see at each pixel. */
static void measure(const sb_aligner *a, const float *scale, sb_aligned_scan *scan)
{
    const int *size = a->job->grid.size;
    double time[3], products[SB_BANDS] = {0}, scales[SB_BANDS] = {0}, product = 0, all = 0, rest = 0, power = 0;
    sb_scan_time(&a->job->grid, &scan->placement, time);
    for (size_t row = 0, i = 0; row < (size_t)size[0]; row++)
        for (size_t column = 0; column < (size_t)size[1]; column++, i++) {
            const int band = sb_band_at(time[0] * (double)row + time[1] * (double)column + time[2]);
            const double weight = a->own.cover[i] * a->reference.cover[i];
            products[band] += weight * a->own.values[i] * a->filtered[i];
            scales[band] += weight * scale[i];
            rest += weight * pow(a->own.values[i] - a->reference.values[i], 2);
            power += weight * pow(a->reference.values[i], 2);
        }
    for (int band = 0; band < SB_BANDS; band++) {
        product += products[band];
        all += scales[band];
    }
    double squares = 0;
    for (int band = 0; band < SB_BANDS; band++)
        squares += pow(products[band] - product / all * scales[band], 2);
    scan->signal = all > 0 ? product / all : 0;
    scan->signal_sigma = all > 0 ? sqrt(squares * SB_BANDS / (SB_BANDS - 1)) / all : 0;
    scan->noise = power > 0 ? rest / power : 0;
}

static sb_status measure_all(sb_aligner *a, float *scale, sb_error *err)
{
    const size_t used = sb_count_used(a), early = SB_MIN(used, SB_MAX(LEAST_EARLY, SB_MIN(used / 3, MOST_EARLY)));
    double signals[MOST_EARLY];
    SB_TRY(sb_sum_used(a, early, err));
    sb_take_reference(a);
    SB_TRY(sb_matched_filter(&a->correlator, &a->reference, scale, err));
    for (size_t i = 0; i < a->pixels; i++)
        scale[i] *= a->reference.values[i];
    for (size_t index = 0, seen = 0; index < a->count; index++) {
        sb_aligned_scan *scan = &a->job->scans[index];
        const bool is_early = scan->state == SB_SCAN_USED && seen < early;
        if (!sb_has_place(scan))
            continue;
        SB_TRY(sb_take_scan(a, index, &a->own, err));
        sb_add_own(a, is_early ? -scan->weight : 0);
        sb_take_reference(a);
        sb_add_own(a, is_early ? scan->weight : 0);
        SB_TRY(sb_matched_filter(&a->correlator, &a->reference, a->filtered, err));
        measure(a, scale, scan);
        if (is_early)
            signals[seen++] = scan->signal;
    }
    const double usual = sb_quantile(signals, early, 0.5);
    for (sb_aligned_scan *scan = a->job->scans; scan < a->job->scans + a->count; scan++) {
        scan->signal = sb_has_place(scan) && usual > 0 ? scan->signal / usual : NAN;
        scan->signal_sigma = sb_has_place(scan) && usual > 0 ? scan->signal_sigma / usual : NAN;
    }
    return SB_OK;
}

sb_status sb_measure_signals(sb_aligner *a, sb_error *err)
{
    float *scale = NULL;
    SB_NEW(scale, a->host, a->pixels, "the alignment", err);
    const sb_status status = measure_all(a, scale, err);
    sb_free(scale);
    return status;
}

bool sb_leave_out_weak(sb_aligner *a)
{
    sb_aligned_scan *scans = a->job->scans;
    double least_noise = INFINITY;
    for (size_t index = 0; index < a->count; index++)
        if (scans[index].state == SB_SCAN_USED)
            least_noise = fmin(least_noise, scans[index].noise * fmin(1, scans[index].weight));
    const size_t before = sb_count_used(a);
    size_t used = before;
    for (size_t index = a->count, later_good = 0; index-- > 0 && used > 2;) {
        sb_aligned_scan *scan = &scans[index];
        if (scan->state != SB_SCAN_USED)
            continue;
        const bool weak =
            scan->signal + 2 * scan->signal_sigma < (scan->refocused ? LEAST_REFOCUSED_SIGNAL : LEAST_SIGNAL);
        const bool noisy = scan->noise > 1 && scan->noise * fmin(1, scan->weight) > MOST_NOISE_RATIO * least_noise;
        if (weak || noisy)
            scan->state = weak && !later_good ? SB_SCAN_DAMAGED : SB_SCAN_SPOILT;
        used -= weak || noisy;
        later_good += !weak;
    }
    return used < before;
}
