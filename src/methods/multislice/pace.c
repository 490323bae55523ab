#include "methods/multislice/pace.h"

#include <math.h>

/* The noise is known to a few percent, so no signal counts as less than this share of it. */
static const double LEAST_SIGNAL = 0.03;
/* The optics move by this much in a batch, once so many batches have made an object. */
static const double GLOBAL_STEP_RAD = 0.1, WARMING_BATCHES = 30;
/* In Newton steps: what all slices share, its growth with each wavelength over the squared semiangle of thickness, and
 * what is a slice's own. */
static const struct {
    double common, common_by_depth, own;
} STRONG = {.common = 0.7, .common_by_depth = 2, .own = 0.3},
  WEAK = {.common = 0.7, .common_by_depth = 0.5, .own = 1.5};
static const double POSITION_STEP = 0.7;

double sb_unexplained(const sb_error_range *range, double error)
{
    return (error - range->noise) / fmax(range->blank - range->noise, LEAST_SIGNAL * range->noise);
}

/* The deeper the stack, the less a change that all slices share adds up at the detector, and the larger it may be.
 * A crystal needs such steps, and its slices kept alike, to get past the faint image that fits almost as well. Large
 * steps chase noise, so faint patterns take small ones. */
sb_pace sb_pace_of(const sb_solver *s, const sb_error_range *range, double factor, double share)
{
    const double slices = s->model.shape.slices;
    const double depth = fmin(s->state.globals[SB_AT_THICKNESS], slices - 1);
    const double clear = fmin(1, sqrt(fmax(LEAST_SIGNAL, range->blank / range->noise - 1)));
    const double step = share * clear * factor;
    const int batches = s->state.batches;
    /* Until there is an object, the optics can only learn to make up for its lack. */
    const double ready = fmin(1, batches / WARMING_BATCHES);
    const bool weak = s->patterns->grid->weak;
    return (sb_pace){.common_step = step * (weak ? WEAK.common + WEAK.common_by_depth * depth
                                                 : STRONG.common + STRONG.common_by_depth * depth),
                     .own_step = step / sqrt(share) * (weak ? WEAK.own : STRONG.own),
                     .probe_step = batches < SB_PASS_BATCHES / 2 ? 0 : share * clear,
                     .position_step = POSITION_STEP,
                     .global_step_rad = share * clear * ready * ready * GLOBAL_STEP_RAD,
                     .gap_period = 1};
}
