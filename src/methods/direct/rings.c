#include "methods/direct/rings.h"

#include <string.h>

#include "base/numbers.h"
#include "math/scalar.h"
#include "optics/optics.h"

#include "math/grid.h"

/* So that noise passes in none of the rings. */
static const double LEAST_SIGMAS = 4;

void sb_native_part(const float *spectrum, const int scan[2], int upsample, float *native)
{
    const size_t columns = (size_t)scan[1], rising = (columns + 1) / 2, width = columns * (size_t)upsample;
    for (int row = 0; row < scan[0]; row++, native += 2 * columns) {
        const int from = (sb_signed_index(row, scan[0]) + scan[0] * upsample) % (scan[0] * upsample);
        const float *line = spectrum + 2 * (size_t)from * width;
        memcpy(native, line, 2 * rising * sizeof *line);
        memcpy(native + 2 * rising, line + 2 * (width - columns + rising), 2 * (columns - rising) * sizeof *line);
    }
}

typedef struct {
    double cross, first, second, count;
} ring;

/* The rings end at the scan's Nyquist frequency: past it both halves hold the same ghosts of coarser detail, and would
 * agree whether or not they resolve anything. A crystal correlates only on its reflections, so the resolution is the
 * finest ring that passes, not the first that fails. */
sb_rings sb_correlate_rings(const float *half, const float *whole, const int scan[2], const sb_optics *optics,
                            double noise_correlation)
{
    const double *step_A = optics->scan_step_A, nyquist_per_A = 0.5 / fmax(step_A[0], step_A[1]);
    const double end_per_A = fmin(nyquist_per_A, 2 * sb_aperture_per_A(optics));
    const double field_A = fmin(scan[0] * step_A[0], scan[1] * step_A[1]);
    sb_rings rings = {
        .count = (int)fmin(SB_MOST_RINGS, end_per_A * field_A / 2), .resolution_A = NAN, .limit = "noise"};
    ring sums[SB_MOST_RINGS] = {{0}};
    for (int row = 0; row <= scan[0] / 2; row++)
        for (int column = row ? 0 : 1; column < (row ? scan[1] : scan[1] / 2); column++) {
            const double down = row / (scan[0] * step_A[0]);
            const double across = sb_signed_index(column, scan[1]) / (scan[1] * step_A[1]);
            const double place = sqrt(down * down + across * across) / end_per_A * rings.count;
            if (place >= rings.count)
                continue;
            ring *sum = &sums[(int)place];
            for (size_t at = 2 * ((size_t)row * (size_t)scan[1] + (size_t)column), part = 0; part < 2; part++) {
                const double a = half[at + part], b = whole[at + part] - a;
                *sum = (ring){sum->cross + a * b, sum->first + a * a, sum->second + b * b, sum->count + 1};
            }
        }
    for (int i = 0; i < rings.count; i++) {
        const double norm = sqrt(sums[i].first * sums[i].second);
        rings.per_A[i] = (i + 0.5) * end_per_A / rings.count;
        rings.correlation[i] = norm > 0 ? (sums[i].cross / norm - noise_correlation) / (1 - noise_correlation) : 0;
        if (rings.correlation[i] >
            fmax(SB_RING_THRESHOLD, LEAST_SIGMAS * (1 + noise_correlation) / sqrt(sums[i].count))) {
            rings.resolution_A = 1 / rings.per_A[i];
            if (i == rings.count - 1)
                rings.limit = end_per_A == nyquist_per_A ? "scan step" : "aperture";
        }
    }
    return rings;
}
