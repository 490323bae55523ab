/* A reflection just beyond the scan's Nyquist frequency folds back as its own mirror image, of nearly the same length.
 * A few such reflections suit a wrong orientation well, and the search, which takes each frequency as it comes, never
 * sees the right one. So it is repeated with them unfolded, and the rivals are weighed with all aliases allowed for. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* A longer alias has other sidebands, and cannot pass for the frequency itself. */
static const double MOST_LENGTH_RATIO = 1.35;
/* Of the strongest frequencies' signal. With less than this on an axis, the others settle the orientation. */
static const double LEAST_FOLDED_SHARE = 0.15;

static double length_of(const sb_sampling *s, sb_frequency q)
{
    return hypot(q.row * (double)s->fine_step[0], q.column * (double)s->fine_step[1]);
}

/* Returns the share of the signal that moved. */
static double unfold(const sb_attempt *a, int axis, sb_frequency *frequencies)
{
    const sb_sampling *s = &a->sampling;
    const int period = SB_FINE * a->geometry->scan[axis];
    double moved = 0, all = 0;
    for (size_t i = 0; i < a->exact.count; i++) {
        sb_frequency alias = frequencies[i];
        int32_t *index = axis ? &alias.column : &alias.row;
        *index -= *index > 0 ? period : -period;
        const bool moves = length_of(s, alias) < MOST_LENGTH_RATIO * length_of(s, frequencies[i]);
        frequencies[i] = moves ? alias : frequencies[i];
        if (i < a->strongest.samples.count && sb_stands_out(s->ranking, s->power[i])) {
            all += s->power[i] - s->ranking->floor_power;
            moved += moves * (s->power[i] - s->ranking->floor_power);
        }
    }
    return moved > 0 ? moved / all : 0;
}

static sb_status take_frequencies(sb_attempt *a, const sb_frequency *frequencies, sb_error *err)
{
    sb_sampling *s = &a->sampling;
    memcpy(s->fine, frequencies, a->exact.count * sizeof *frequencies);
    SB_TRY(sb_put_frequencies(s->bright->device, s->fine, s->scans, &s->samples, err));
    return sb_put_frequencies(s->bright->device, s->fine, s->scans, &a->binned.samples, err);
}

static sb_status weigh_unfolded(sb_attempt *a, const sb_frequency *folded, const sb_frequency *unfolded, sb_error *err)
{
    sb_model rivals[SB_MOST_RIVALS];
    size_t count = 0;
    SB_TRY(take_frequencies(a, unfolded, err));
    SB_TRY(sb_find_rivals(a, rivals, &count, err));
    SB_TRY(take_frequencies(a, folded, err));
    const sb_misfit *own = &a->out->misfit;
    const double power = a->explained.signal + sb_misfit_power(own, a->explained.signal);
    for (size_t i = 0; i < count; i++) {
        sb_misfit misfit;
        SB_TRY(sb_attempt_misfit(a, &rivals[i], &misfit, err));
        double *lead = &a->leads[rivals[i].flip != a->best.flip];
        *lead = fmin(*lead, (misfit.share - own->share) * power);
    }
    return SB_OK;
}

sb_status sb_weigh_aliases(sb_attempt *attempt, sb_error *err)
{
    if (!attempt->free_mask || attempt->out->warm || attempt->earlier)
        return SB_OK;
    sb_frequency folded[SB_COARSE_FREQUENCIES], unfolded[SB_COARSE_FREQUENCIES];
    const size_t bytes = attempt->exact.count * sizeof *folded;
    memcpy(folded, attempt->sampling.fine, bytes);
    for (int axes = 1; axes < 4; axes++) { /* the rows' axis, the columns', and both */
        bool matters = true;
        memcpy(unfolded, folded, bytes);
        for (int axis = 0; axis < 2; axis++)
            if (axes >> axis & 1)
                matters &= unfold(attempt, axis, unfolded) > LEAST_FOLDED_SHARE;
        if (matters)
            SB_TRY(weigh_unfolded(attempt, folded, unfolded, err));
    }
    return SB_OK;
}
