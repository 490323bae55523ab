/* Shifting patterns and repairing pixels tie the noise of neighbours together. Each pixel then looks quieter than it
 * is, while a sum over many pixels is as noisy as before. All zero stands for independent pixels. */
#pragma once

typedef struct {
    double blur[2];      /* the share of a pixel's variance that interpolation along each axis takes away */
    double copied_share; /* of the bright-field pixels, those that are made from their neighbours */
} sb_shared_noise;

/* The variance of a smoothly weighted sum over the disk, over what independent squares of bin x bin pixels would give.
 * A copy adds twice its share by covariance with its source, and about five times in a gap, where copies share
 * sources. */
static inline double sb_noise_excess(const sb_shared_noise *shared, int bin)
{
    return (1 + 5 * shared->copied_share) / ((1 - shared->blur[0] / bin) * (1 - shared->blur[1] / bin));
}
