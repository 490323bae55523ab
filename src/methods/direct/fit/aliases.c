/* A reflection beyond the scan's Nyquist frequency folds back to another direction and length. A few such reflections
 * can suit a wrong orientation and focus, and the search, which takes each frequency as it comes, never sees the right
 * ones. So it is repeated with them unfolded, and the misfit, which allows for every alias, decides. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* Aliases are tried up to this many aperture radii, or if they are hardly longer than the frequency itself. */
static const double MOST_ALIAS_Q = 1, MOST_LENGTH_RATIO = 1.35;
/* Of the strongest frequencies' signal. With less than this on an axis, the others settle the orientation. */
static const double LEAST_FOLDED_SHARE = 0.15;

/* The frequencies as they come, and unfolded along the rows' axis, the columns', and both. */
enum { READINGS = 4, RIVALS_PER_READING = 4 };

typedef struct {
    sb_attempt *attempt;
    sb_frequency readings[READINGS][SB_COARSE_FREQUENCIES];
    sb_model rivals[READINGS * RIVALS_PER_READING];
    sb_misfit misfits[READINGS * RIVALS_PER_READING];
    /* The usual search has weighed those that do better as the frequencies come, and on many more of them. */
    bool weighed[READINGS * RIVALS_PER_READING];
    size_t count;
} contest;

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
        const bool moves = length_of(s, alias) < fmax(MOST_ALIAS_Q, MOST_LENGTH_RATIO * length_of(s, frequencies[i]));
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

static sb_status search_reading(contest *c, int reading, sb_error *err)
{
    size_t found = 0;
    SB_TRY(take_frequencies(c->attempt, c->readings[reading], err));
    SB_TRY(sb_list_peaks(c->attempt, c->rivals + c->count, RIVALS_PER_READING, &found, err));
    SB_TRY(take_frequencies(c->attempt, c->readings[0], err));
    for (; found > 0; found--, c->count++) {
        sb_model folded = c->rivals[c->count];
        SB_TRY(sb_rate(&c->attempt->exact, &folded, 1, err));
        c->weighed[c->count] = folded.explained > c->rivals[c->count].explained;
        SB_TRY(sb_attempt_misfit(c->attempt, &folded, &c->misfits[c->count], err));
    }
    return SB_OK;
}

static sb_status find_rivals(contest *c, sb_error *err)
{
    for (int reading = 0; reading < READINGS; reading++) {
        bool matters = reading > 0;
        memcpy(c->readings[reading], c->attempt->sampling.fine, c->attempt->exact.count * sizeof(sb_frequency));
        for (int axis = 0; axis < 2; axis++)
            if (reading >> axis & 1)
                matters &= unfold(c->attempt, axis, c->readings[reading]) > LEAST_FOLDED_SHARE;
        if (matters)
            SB_TRY(search_reading(c, reading, err));
    }
    return SB_OK;
}

/* Gives each frequency that stands out the reading that suits the model best, and fits again. */
static sb_status refit_unfolded(contest *c, sb_model model, sb_error *err)
{
    sb_attempt *a = c->attempt;
    sb_frequency chosen[SB_COARSE_FREQUENCIES];
    float most[SB_COARSE_FREQUENCIES] = {0};
    for (int reading = 0; reading < READINGS; reading++) {
        SB_TRY(take_frequencies(a, c->readings[reading], err));
        SB_TRY(sb_rate(&a->exact, &model, 1, err));
        for (size_t i = 0; i < a->exact.count; i++)
            if (!reading ||
                (a->exact.scores[i].explained > most[i] && sb_stands_out(a->sampling.ranking, a->sampling.power[i]))) {
                most[i] = a->exact.scores[i].explained;
                chosen[i] = c->readings[reading][i];
            }
    }
    c->rivals[c->count] = a->best;
    c->misfits[c->count++] = a->out->misfit;
    a->unfolded = true;
    SB_TRY(take_frequencies(a, chosen, err));
    return sb_optimize(a, err);
}

sb_status sb_allow_for_aliases(sb_attempt *attempt, sb_error *err)
{
    sb_attempt *a = attempt;
    contest c = {.attempt = a};
    if (a->out->warm || a->earlier)
        return SB_OK;
    SB_TRY(find_rivals(&c, err));
    size_t best = 0;
    for (size_t i = 1; i < c.count; i++)
        best = c.misfits[i].share < c.misfits[best].share ? i : best;
    const sb_misfit *own = &a->out->misfit;
    if (c.count && c.misfits[best].share < own->share && !sb_explains_poorly(&c.misfits[best]))
        SB_TRY(refit_unfolded(&c, c.rivals[best], err));
    const double power = a->explained.signal + sb_misfit_power(own, a->explained.signal);
    for (size_t i = 0; i < c.count; i++)
        if (!c.weighed[i] && !sb_is_same_peak(a->geometry, &a->best, &c.rivals[i])) {
            double *lead = &a->leads[c.rivals[i].flip != a->best.flip];
            *lead = fmin(*lead, (c.misfits[i].share - own->share) * power);
        }
    return SB_OK;
}
