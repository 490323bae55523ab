/* Resolution, from the Fourier ring correlation between the two halves of the bright-field pixels. */
#pragma once
#include "base/host.h"

enum { SB_MOST_RINGS = 64 };
#define SB_RING_THRESHOLD (1.0 / 7)

typedef struct {
    int count;
    double per_A[SB_MOST_RINGS], correlation[SB_MOST_RINGS];
    double resolution_A; /* NaN if no ring passes */
    const char *limit;   /* what ends it: "noise", "scan step" or "aperture" */
} sb_rings;

/* Copies the native grid's frequencies out of an upsampled spectrum; both are interleaved and in DFT order. */
void sb_native_part(const float *spectrum, const int scan[2], int upsample, float *native);
/* `half` and `whole` are native spectra of the first half of the pixels and of all. The halves' noise has the
 * correlation given, which is taken out. */
sb_rings sb_correlate_rings(const float *half, const float *whole, const int scan[2], const sb_optics *optics,
                            double noise_correlation);
