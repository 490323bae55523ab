#include "detector/dose.h"

#include <math.h>

#include "base/numbers.h"

/* The noise is measured on a sample, to about a tenth, so a gain within this factor of 1 is taken to be 1. */
static const double COUNTING_FACTOR = 1.3;
/* Counts with less noise than a million electrons in each pixel would give were computed, not recorded. */
static const double LEAST_RELATIVE_VARIANCE = 1e-6;

sb_dose sb_measure_dose(const sb_scan *scan, const sb_detector *measured, const sb_optics *optics)
{
    const sb_count_totals *totals = sb_counts_totals(scan->counts);
    const sb_noise *noise = &measured->noise;
    double all = 0, bright = 0, frames = 0;
    for (size_t at = 0; at < sb_area(totals->scan); at++)
        if (!measured->unusable[at]) {
            all += totals->frame_sums[at];
            bright += measured->bright[at];
            frames++;
        }
    const double radius_px = optics->semiangle_mrad / optics->detector_step_mrad;
    const double level = bright / frames * (1 - measured->pedestal_share) / (SB_PI * radius_px * radius_px);
    sb_noise blur = *noise; /* copied pixels add to the variance of a sum, but say nothing of the gain */
    blur.copied_share = 0;
    double gain = noise->variance * sb_noise_excess(&blur, 1) / level;
    if (!(noise->variance > LEAST_RELATIVE_VARIANCE * level * level))
        gain = NAN;
    else if (fabs(log(gain)) < log(COUNTING_FACTOR))
        gain = 1;
    const double counts = all / frames - noise->pedestal * (double)sb_area(totals->detector);
    return (sb_dose){.counts_per_electron = gain,
                     .electrons_per_A2 = counts / gain / (optics->scan_step_A[0] * optics->scan_step_A[1])};
}
