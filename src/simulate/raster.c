#include "simulate/raster.h"

#include <math.h>

#include "base/numbers.h"
#include "simulate/streams.h"

/* The coils settle by a factor of e in this many positions. */
static const double SETTLING_STEPS = 4;
/* Jitter is cut off here, so that the specimen need only be drawn so far. */
static const double MOST_SIGMAS = 5;

double sb_raster_reach_A(const sb_simulation *s)
{
    return fmax(fabs(s->origin_A[0]) + fabs(s->scan_drift_A[0]) / 2,
                fabs(s->origin_A[1]) + fabs(s->scan_drift_A[1]) / 2 + fabs(s->flyback_lag_A)) +
           MOST_SIGMAS * (s->jitter_A + s->row_jitter_A);
}

/* By Box and Muller's method. */
static void add_jitter(uint64_t seed, double sigma_A, double error_A[2])
{
    const double radius_A = sigma_A * fmin(MOST_SIGMAS, sqrt(-2 * log(1 - sb_random_unit(&seed))));
    const double turn_rad = 2 * SB_PI * sb_random_unit(&seed);
    error_A[0] += radius_A * cos(turn_rad);
    error_A[1] += radius_A * sin(turn_rad);
}

void sb_raster_error(const sb_simulation *s, size_t row, size_t column, double error_A[2])
{
    const size_t frames = sb_area(s->scan), frame = row * (size_t)s->scan[1] + column;
    const double from_middle = frames > 1 ? (double)frame / (double)(frames - 1) - 0.5 : 0;
    for (int axis = 0; axis < 2; axis++)
        error_A[axis] = s->origin_A[axis] + from_middle * s->scan_drift_A[axis];
    error_A[1] += s->flyback_lag_A * exp(-(double)column / SETTLING_STEPS);
    add_jitter(sb_simulation_stream(s, SB_DRAW_JITTER, frame), s->jitter_A, error_A);
    add_jitter(sb_simulation_stream(s, SB_DRAW_JITTER, frames + row), s->row_jitter_A, error_A);
}
