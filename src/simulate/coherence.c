/* The rays' coherence is a matrix, and the modes are the columns of its pivoted Cholesky factor. That needs far fewer
 * waves than a quadrature over the source and the focus, and says how much it has left out. */
#include "simulate/coherence.h"

#include <math.h>

/* The share of any ray's intensity that the modes may miss. No coherence is then wrong by more than twice this. */
static const double MOST_MISSED = 0.005;

static double coherence(const sb_ray_phases *a, const sb_ray_phases *b)
{
    double square = 0;
    for (int axis = 0; axis < 3; axis++)
        square += (a->phase_rad[axis] - b->phase_rad[axis]) * (a->phase_rad[axis] - b->phase_rad[axis]);
    return exp(-square / 2);
}

/* Fills the next mode so that it holds all that is left of the pivot. Returns the ray of which least is held. */
static size_t add_mode(const sb_ray_phases *rays, size_t count, size_t pivot, sb_coherent_modes *modes, double *held)
{
    const double scale = 1 / sqrt(1 - held[pivot]);
    size_t least = 0;
    for (size_t at = 0; at < count; at++) {
        double rest = coherence(&rays[at], &rays[pivot]);
        for (int mode = 0; mode < modes->count; mode++)
            rest -= (double)modes->factors[mode][at] * modes->factors[mode][pivot];
        modes->factors[modes->count][at] = (float)(scale * rest);
        held[at] += scale * rest * scale * rest;
        least = held[at] < held[least] ? at : least;
    }
    modes->count++;
    return least;
}

sb_status sb_coherent_modes_find(sb_scope *scope, const sb_ray_phases *rays, size_t count, sb_coherent_modes *modes,
                                 sb_error *err)
{
    double *held = NULL;
    SB_NEW_IN(held, scope, count, "the probe's modes", err);
    modes->count = 0;
    for (size_t pivot = count / 2; held[pivot] < 1 - MOST_MISSED; pivot = add_mode(rays, count, pivot, modes, held)) {
        if (modes->count == SB_MOST_PROBE_MODES)
            return sb_fail(err, SB_BAD_OPTION,
                           "so incoherent a probe needs more than %d modes; give a smaller --source or --focal-spread",
                           SB_MOST_PROBE_MODES);
        SB_NEW_IN(modes->factors[modes->count], scope, count, "the probe's modes", err);
        SB_TRY(sb_poll(scope->host, err));
    }
    for (int mode = 0; mode < modes->count; mode++)
        for (size_t at = 0; at < count; at++)
            modes->factors[mode][at] /= (float)sqrt(held[at]);
    return SB_OK;
}
