#include "methods/direct/fit/objective.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/regression.h"

enum { PROBES_AT_ONCE = 64 };

static sb_probe probe_of(const sb_objective *o, const sb_model *model, size_t scan, sb_free_mask free_mask)
{
    const sb_optics shared = sb_model_optics(o->geometry, model);
    sb_optics optics = sb_sampled_optics(o->sampling, scan, &shared);
    optics.detector_step_mrad *= o->bin;
    sb_probe probe = sb_probe_from(&optics, o->geometry->scan);
    for (int axis = 0; axis < 2; axis++)
        probe.frequency_step[axis] /= SB_FINE;
    while (probe.degree < SB_MAX_DEGREE && free_mask & SB_FREE_LENS & ~sb_free_up_to(probe.degree - 1))
        probe.degree++;
    return probe;
}

/* At random, because a scan that repeats itself has all its signal on a sub-grid. */
static int fold_of(sb_frequency q)
{
    uint64_t seed = (uint64_t)(uint32_t)q.row << 32 | (uint32_t)q.column;
    return 1 + (int)(sb_random(&seed) & 1);
}

/* Turning the detector is the same as turning the frequencies, the lens and the tilt the other way. */
static void add_rotation_slope(const sb_model *model, sb_value *value)
{
    const double *x = model->x;
    double *slopes = value->slopes;
    slopes[SB_ROTATION] += slopes[SB_TILT] * x[SB_TILT + 1] - slopes[SB_TILT + 1] * x[SB_TILT];
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const int at = sb_lens_value_index(term), m = sb_lens_terms[term].m;
        if (m)
            slopes[SB_ROTATION] += m * (slopes[at] * x[at + 1] - slopes[at + 1] * x[at]);
    }
}

static sb_value sum_scores(const sb_objective *o, const sb_model *model, const sb_probe *probe, const sb_score *scores,
                           bool with_slopes)
{
    sb_value value = {0};
    double by_lens[SB_MONOMIALS] = {0}, *slopes = value.slopes;
    const int monomials = SB_MONOMIAL(0, probe->degree) + 1;
    for (size_t i = 0; i < o->count; i++) {
        const sb_frequency q = o->sampling->fine[i];
        const sb_score *score = &scores[i];
        const bool held_out = o->fold && fold_of(q) != o->fold;
        *(held_out ? &value.held_out : &value.explained) += score->explained;
        if (held_out || !with_slopes)
            continue;
        for (int m = 0; m < monomials; m++)
            by_lens[m] += score->by_lens[m];
        const double row = q.row * (double)probe->frequency_step[0],
                     column = q.column * (double)probe->frequency_step[1];
        slopes[SB_ROTATION] += score->by_frequency[0] * column - score->by_frequency[1] * row;
        slopes[SB_STRETCH] += score->by_frequency[0] * row + score->by_frequency[1] * column;
        slopes[SB_DEPTH] += score->by_depth;
        slopes[SB_TILT] += score->by_tilt[0];
        slopes[SB_TILT + 1] += score->by_tilt[1];
    }
    const double shrink = exp(-model->x[SB_STRETCH]);
    for (int v = 0; v < monomials; v++) {
        for (int m = 0; m < monomials; m++)
            slopes[v] += shrink * o->geometry->monomials[v][m] * by_lens[m] / (2 * SB_PI);
        slopes[SB_STRETCH] -= slopes[v] * model->x[v];
    }
    slopes[SB_DEPTH] *= shrink;
    slopes[SB_STRETCH] -= slopes[SB_DEPTH] * model->x[SB_DEPTH];
    add_rotation_slope(model, &value);
    return value;
}

static void add_score(const sb_score *score, sb_score *sum)
{
    sum->explained += score->explained;
    sum->power += score->power;
    sum->by_depth += score->by_depth;
    for (int m = 0; m < SB_MONOMIALS; m++)
        sum->by_lens[m] += score->by_lens[m];
    for (int axis = 0; axis < 2; axis++) {
        sum->by_tilt[axis] += score->by_tilt[axis];
        sum->by_frequency[axis] += score->by_frequency[axis];
    }
}

/* Fills o->scores, and leaves the last scan's probes. */
static sb_status score_scans(const sb_objective *o, const sb_model *models, size_t count, sb_free_mask free_mask,
                             sb_probe *probes, sb_error *err)
{
    sb_device *device = o->sampling->bright->device;
    for (size_t scan = 0; scan < o->sampling->scans; scan++) {
        sb_score *scores = scan ? o->scores + o->capacity : o->scores;
        for (size_t i = 0; i < count; i++)
            probes[i] = probe_of(o, &models[i], scan, free_mask);
        SB_TRY(sb_poll(device->host, err));
        SB_TRY(device->fit->score(device, o->samples, scan * o->samples->count, o->count, probes, count, free_mask != 0,
                                  scores, err));
        for (size_t i = 0; scan > 0 && i < count * o->count; i++)
            add_score(&scores[i], &o->scores[i]);
    }
    return SB_OK;
}

sb_status sb_evaluate(const sb_objective *objective, const sb_model *models, size_t count, sb_free_mask free_mask,
                      sb_value *values, sb_error *err)
{
    const sb_objective *o = objective;
    const size_t at_once = SB_MIN(PROBES_AT_ONCE, o->capacity / o->count);
    for (size_t first = 0; first < count; first += at_once) {
        sb_probe probes[PROBES_AT_ONCE] = {0};
        const size_t now = SB_MIN(at_once, count - first);
        SB_TRY(score_scans(o, models + first, now, free_mask, probes, err));
        for (size_t i = 0; i < now; i++)
            values[first + i] = sum_scores(o, &models[first + i], &probes[i], o->scores + i * o->count, free_mask != 0);
    }
    return SB_OK;
}

sb_status sb_rate(const sb_objective *objective, sb_model *models, size_t count, sb_error *err)
{
    for (size_t first = 0; first < count; first += PROBES_AT_ONCE) {
        sb_value values[PROBES_AT_ONCE];
        const size_t now = SB_MIN(PROBES_AT_ONCE, count - first);
        SB_TRY(sb_evaluate(objective, models + first, now, 0, values, err));
        for (size_t i = 0; i < now; i++)
            models[first + i].explained = values[i].explained;
    }
    return SB_OK;
}

static double dot(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void sb_slopes_along(const sb_basis *basis, const sb_value *value, double *along)
{
    for (int i = 0; i < basis->count; i++)
        along[i] = dot(basis->steps[i], value->slopes, SB_VALUES);
}

/* The BFGS update of the inverse curvature, from a step and the fall in slope along it. The first one sets the scale.
 */
static void learn(double inverse[SB_VALUES][SB_VALUES], const double *step, const double *fall, int count, bool first)
{
    const double bend = dot(step, fall, count);
    double pulled[SB_VALUES];
    for (int i = 0; i < count; i++) {
        if (!(bend > 0)) /* not yet near a summit: stride out */
            inverse[i][i] *= 2;
        else if (first)
            inverse[i][i] = bend / dot(fall, fall, count);
        pulled[i] = dot(inverse[i], fall, count);
    }
    if (!(bend > 0))
        return;
    const double weight = 1 + dot(fall, pulled, count) / bend;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < count; k++)
            inverse[i][k] += (weight * step[i] * step[k] - pulled[i] * step[k] - step[i] * pulled[k]) / bend;
}

sb_status sb_climb(const sb_objective *objective, sb_free_mask free_mask, double tolerance, sb_model *model,
                   sb_error *err)
{
    const sb_basis basis = sb_basis_at(objective->geometry, model, free_mask);
    const int count = basis.count, most_steps = 30 + 2 * count;
    sb_value value;
    double inverse[SB_VALUES][SB_VALUES] = {{0}}, slope[SB_VALUES], reach = 1;
    SB_TRY(sb_evaluate(objective, model, 1, free_mask, &value, err));
    model->explained = value.explained;
    sb_slopes_along(&basis, &value, slope);
    for (int i = 0; i < count; i++)
        inverse[i][i] = 4 / value.explained; /* the summit is about as wide as a unit, and as high as the score */
    for (int taken = 0, tried = 0; tried < most_steps && model->explained > 0; tried++) {
        double step[SB_VALUES], fall[SB_VALUES];
        for (int i = 0; i < count; i++)
            step[i] = dot(inverse[i], slope, count);
        const double full = sqrt(dot(step, step, count)), length = fmin(full, reach);
        if (!(length > (taken > 1 ? tolerance : tolerance / 8)))
            break;
        for (int i = 0; i < count; i++)
            step[i] *= length / full;
        const sb_model next = sb_model_moved(model, &basis, step, 1);
        SB_TRY(sb_evaluate(objective, &next, 1, free_mask, &value, err));
        if (!(value.explained > model->explained)) {
            reach = length / 3;
            continue;
        }
        sb_slopes_along(&basis, &value, fall);
        for (int i = 0; i < count; i++) {
            fall[i] = slope[i] - fall[i];
            slope[i] -= fall[i];
        }
        learn(inverse, step, fall, count, taken++ == 0);
        *model = next;
        model->explained = value.explained;
        reach = fmin(1.5, 3 * reach);
    }
    return SB_OK;
}

sb_status sb_split_power(const sb_objective *objective, const sb_model *model, sb_explained_power *split, sb_error *err)
{
    const sb_objective *o = objective;
    const sb_sampling *s = o->sampling;
    sb_value value;
    const double scans = (double)s->scans, pixel_share = o->bin == 1 ? s->pixel_share : 1;
    double *residuals = NULL, excess = 0;
    SB_TRY(sb_evaluate(o, model, 1, 0, &value, err));
    SB_NEW(residuals, s->bright->device->host, o->count, "the fit's residuals", err);
    for (size_t i = 0; i < o->count; i++)
        residuals[i] = o->scores[i].power - o->scores[i].explained;
    *split =
        (sb_explained_power){.noise = sb_quantile(residuals, o->count, 0.5) * o->bin * o->bin / s->bright->area_px};
    split->noise *= sb_noise_excess(&s->bright->noise, o->bin) / (scans * pixel_share);
    sb_free(residuals);
    for (size_t i = 0; i < o->count; i++) {
        const double row = s->fine[i].row * (double)s->fine_step[0];
        const double column = s->fine[i].column * (double)s->fine_step[1], q2 = row * row + column * column;
        split->signal += o->scores[i].explained - scans * split->noise;
        split->leverage += q2 * (o->scores[i].explained - scans * split->noise);
        split->gross_leverage += q2 * o->scores[i].explained;
        excess += o->scores[i].power - scans * pixel_share * s->floor_power;
    }
    split->share = excess > 0 ? split->signal / excess : 0;
    return SB_OK;
}
