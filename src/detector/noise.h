/* The noise as the detector makes it, and the level under the counts. A detector's point spread, shifted patterns and
 * repaired pixels tie the noise of neighbours together. Each pixel then looks quieter than it is, while a sum over many
 * pixels is as noisy as before. */
#pragma once
#include "counts/counts.h"
#include "detector/disk.h"

enum { SB_NOISE_REACH_PX = 4 };

/* All zero stands for independent pixels, with an unknown variance and no pedestal. */
typedef struct {
    double variance;                          /* of one bright-field pixel in one frame */
    double correlation[2][SB_NOISE_REACH_PX]; /* with the pixel 1, 2 and more places on, along each axis */
    double copied_share; /* of the bright-field pixels, those that are made from their neighbours */
    double pedestal;     /* in every pixel of every frame, and not from the beam */
} sb_noise;

/* The variance of a smoothly weighted sum over the disk, over what independent squares of bin x bin pixels would give.
 */
double sb_noise_excess(const sb_noise *noise, int bin);
/* The correlation between the noise of the black and the white squares of a chequerboard. */
double sb_noise_between_squares(const sb_noise *noise, int square_px);

typedef struct {
    sb_counts *counts;
    sb_region region;
    const double *center_px;
    double radius_px;              /* the shortest */
    const uint8_t *bad, *unusable; /* for each pixel, and for each position */
} sb_noise_source;

/* Fills the variance and the correlations. */
sb_status sb_measure_noise(const sb_noise_source *source, sb_noise *noise, sb_error *err);
/* From the mean pattern, whose bad pixels are NaN. */
sb_status sb_measure_pedestal(sb_host *host, const sb_pattern *mean, const sb_disk *disk, double *pedestal,
                              sb_error *err);
