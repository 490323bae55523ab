/* Lanczos interpolation, which keeps detail near the Nyquist frequency. */
#pragma once
#include <math.h>

#include "base/numbers.h"

/* The weights of an even number of neighbouring samples, for a point `fraction` past number taps / 2 - 1. */
static inline void sb_lanczos_weights(int taps, double fraction, float *weights)
{
    const double lobes = taps / 2.0;
    float sum = 0;
    for (int tap = 0; tap < taps; tap++) {
        const double x = SB_PI * (tap + 1 - lobes - fraction);
        sum += weights[tap] = (float)(x == 0 ? 1 : sin(x) * sin(x / lobes) / (x * x / lobes));
    }
    for (int tap = 0; tap < taps; tap++)
        weights[tap] /= sum;
}
