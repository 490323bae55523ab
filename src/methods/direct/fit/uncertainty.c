/* The error bars of the best model, and its lead over noise. */
#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "methods/direct/fit/attempt.h"
#include "methods/direct/fit/blind.h"

/* A misfit is smooth over the detector and alike at related frequencies, so it does not average out as noise does. It
 * moves the optics as noise of the same power would that had only so many independent parts. */
static const double MISFIT_PARTS = 15;
/* Multiple scattering is symmetric about each frequency, and so mimics the round terms. The others feel only this share
 * of it, but all of the scan's distortions, which leave a misfit of up to DISTORTION_SHARE of the signal. */
static const double ASYMMETRIC_SHARE = 1.0 / 16, DISTORTION_SHARE = 0.015;
/* A crystal channels the beam, so the focus that it shows is not that of its middle. The two differ by about this share
 * of its depth, times the modulation. */
static const double CHANNELLING_SHARE = 0.15;
/* Terms up to this order that were not fitted may still be there. Operators keep each within about UNFITTED_SIZE, in
 * the units of sb_basis, which is a quarter of a radian of coma at the rim. The data narrow that wherever they can. */
enum { UNFITTED_ORDER = 3 };
static const double UNFITTED_SIZE = 0.15;
/* What the best of a search gains on noise alone, in deviations of the frequencies that it read, and beyond that in
 * frequencies' worth of noise however few they are: about the logarithm of its trials. */
static const double LUCK_SIGMAS = 5.5, LUCK_NOISES = 16;

sb_error_bars sb_unknown_errors(void)
{
    return (sb_error_bars){.optics = sb_optics_unknown(), .probe_rad = INFINITY};
}

double sb_misfit_power(const sb_misfit *misfit, double signal)
{
    const double share = fmin(0.9, fmax(0, misfit->share - misfit->share_sigma));
    return fmax(0, signal) * share / (1 - share);
}

/* The curvature of the coarse objective in a basis, from its exact slopes a little way to either side. */
static sb_status find_curvature(const sb_attempt *a, const sb_basis *basis, sb_free_mask free_mask,
                                double curvature[SB_VALUES][SB_VALUES], sb_error *err)
{
    const double h = 0.1;
    sb_model moved[2 * SB_VALUES];
    sb_value values[2 * SB_VALUES];
    for (int i = 0; i < 2 * basis->count; i++) {
        double along[SB_VALUES] = {0};
        along[i / 2] = i % 2 ? h : -h;
        moved[i] = sb_model_moved(&a->best, basis, along, 1);
    }
    SB_TRY(sb_evaluate(&a->coarse, moved, 2 * (size_t)basis->count, free_mask, values, err));
    for (int i = 0; i < 2 * basis->count; i++) {
        double slopes[SB_VALUES];
        sb_slopes_along(basis, &values[i], slopes);
        for (int k = 0; k < basis->count; k++) {
            curvature[i / 2][k] += (i % 2 ? -1 : 1) * slopes[k] / (4 * h);
            curvature[k][i / 2] += (i % 2 ? -1 : 1) * slopes[k] / (4 * h);
        }
    }
    return SB_OK;
}

static void add_in_quadrature(double *sigmas, const double *values, const double *others, int count, double scale)
{
    for (int i = 0; i < count; i++)
        sigmas[i] = hypot(sigmas[i], scale * (others[i] - values[i]));
}

/* Adds one independent error, a move along the basis, to the error bars in users' units. */
static void add_error(const sb_attempt *a, const sb_basis *basis, const double *along, sb_error_bars *bars)
{
    const double small = 1e-6;
    const sb_model zero = {0}, step = sb_model_moved(&zero, basis, along, 1);
    const sb_model moved = sb_model_moved(&a->best, basis, along, small);
    const sb_optics from = sb_model_optics(a->geometry, &a->best), to = sb_model_optics(a->geometry, &moved);
    sb_optics *sigma = &bars->optics;
    bars->probe_rad = hypot(bars->probe_rad, sb_probe_rms_rad(a->geometry, step.x));
    add_in_quadrature(sigma->lens_nm, from.lens_nm, to.lens_nm, SB_LENS_TERMS, 1 / small);
    add_in_quadrature(sigma->lens_deg, from.lens_deg, to.lens_deg, SB_LENS_TERMS, 1 / small);
    add_in_quadrature(&sigma->rotation_deg, &from.rotation_deg, &to.rotation_deg, 1, 1 / small);
    add_in_quadrature(sigma->tilt_mrad, from.tilt_mrad, to.tilt_mrad, 2, 1 / small);
    add_in_quadrature(&sigma->depth_nm, &from.depth_nm, &to.depth_nm, 1, 1 / small);
}

/* Zero for what was fitted, and unknown for the rest. */
static sb_error_bars no_errors(sb_free_mask free_mask)
{
    sb_optics sigma = sb_optics_unknown();
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (free_mask & SB_FREE(sb_lens_value_index(term))) {
            sigma.lens_nm[term] = 0;
            sigma.lens_deg[term] = sb_lens_terms[term].m ? 0 : NAN;
        }
    if (free_mask & SB_FREE(SB_ROTATION))
        sigma.rotation_deg = 0;
    if (free_mask & SB_FREE(SB_DEPTH))
        sigma.depth_nm = 0;
    if (free_mask & SB_FREE(SB_TILT))
        sigma.tilt_mrad[0] = sigma.tilt_mrad[1] = 0;
    return (sb_error_bars){.optics = sigma};
}

/* The angle of a term near zero is anyone's guess. */
static void limit_angles(sb_optics *sigma)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sigma->lens_deg[term] * sb_lens_terms[term].m > 180)
            sigma->lens_deg[term] = 180.0 / sb_lens_terms[term].m;
}

typedef struct {
    sb_basis basis; /* of the fitted values and the unfitted ones */
    bool unfitted[SB_VALUES], round[SB_VALUES];
    double curvature[SB_VALUES][SB_VALUES], slopes[SB_VALUES];
} summit;

static bool is_round(int value)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sb_lens_value_index(term) == value)
            return sb_lens_terms[term].m == 0;
    return value == SB_DEPTH;
}

static sb_status survey_summit(const sb_attempt *a, double slope_scale, summit *s, sb_error *err)
{
    const sb_free_mask unfitted = a->allowed & sb_free_up_to(UNFITTED_ORDER) & ~a->free_mask,
                       all = a->free_mask | unfitted;
    sb_value value;
    *s = (summit){.basis = sb_basis_at(a->geometry, &a->best, all)};
    for (int v = 0, i = 0; v < SB_VALUES; v++)
        if (all & SB_FREE(v)) {
            s->round[i] = is_round(v);
            s->unfitted[i++] = unfitted & SB_FREE(v);
        }
    SB_TRY(sb_evaluate(&a->all, &a->best, 1, all, &value, err));
    sb_slopes_along(&s->basis, &value, s->slopes);
    for (int i = 0; i < s->basis.count; i++)
        s->slopes[i] *= slope_scale;
    return find_curvature(a, &s->basis, all, s->curvature, err);
}

/* The score's variance is variances[0] for most values, and variances[1] for the round ones. Unfitted terms may be as
 * large as `unfitted_size`: they add their own spread, and the distance to the summit that they would reach. */
static sb_error_bars error_bars_at(const sb_attempt *a, const summit *s, const double variances[2],
                                   double unfitted_size)
{
    const int count = s->basis.count;
    double whitened[SB_VALUES][SB_VALUES], move[SB_VALUES] = {0};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < count; k++)
            whitened[i][k] = s->curvature[i][k] / sqrt(variances[s->round[i]] * variances[s->round[k]]) +
                             (i == k && s->unfitted[i] ? pow(unfitted_size, -2) : 0);
    if (!sb_whiten(whitened[0], SB_VALUES, count))
        return sb_unknown_errors();
    sb_error_bars bars = no_errors(a->free_mask);
    for (int i = 0; i < count; i++) {
        double pull = 0;
        for (int k = 0; k < count; k++)
            pull += s->unfitted[k] ? whitened[i][k] * s->slopes[k] / variances[s->round[k]] : 0;
        for (int k = 0; k < count; k++)
            move[k] += pull * whitened[i][k];
        add_error(a, &s->basis, whitened[i], &bars);
    }
    add_error(a, &s->basis, move, &bars);
    limit_angles(&bars.optics);
    return bars;
}

/* The score over the noise variance is a log-likelihood, so the covariance is the noise over the curvature. Frequencies
 * that hold mostly noise shake the summit without sharpening it, which the ratio of the leverages allows for. */
sb_status sb_find_errors(sb_attempt *attempt, sb_error *err)
{
    sb_fit *out = attempt->out;
    sb_explained_power coarse, all;
    out->noise = out->total = sb_unknown_errors();
    if (!attempt->free_mask)
        return SB_OK;
    SB_TRY(sb_split_power(&attempt->coarse, &attempt->best, &coarse, err));
    SB_TRY(sb_split_power(&attempt->all, &attempt->best, &all, err));
    const size_t count = attempt->all.count, weakest = sb_div_up(count, 4);
    for (size_t i = count - weakest; i < count; i++)
        out->weakest_signal +=
            (attempt->all.scores[i].explained / all.noise / (double)attempt->sampling.scans - 1) / (double)weakest;
    if (!(coarse.leverage > 0 && all.leverage > 0 && all.noise > 0))
        return SB_OK;
    summit s;
    SB_TRY(survey_summit(attempt, coarse.leverage / all.leverage, &s, err));
    const double noise = all.noise * coarse.leverage * all.gross_leverage / (all.leverage * all.leverage);
    const double misfit = sb_misfit_power(&out->misfit, coarse.signal);
    const double asymmetric = fmin(misfit, DISTORTION_SHARE * coarse.signal + ASYMMETRIC_SHARE * misfit);
    out->noise = error_bars_at(attempt, &s, (double[]){noise, noise}, 0);
    out->total = error_bars_at(
        attempt, &s, (double[]){noise + asymmetric / MISFIT_PARTS, noise + misfit / MISFIT_PARTS}, UNFITTED_SIZE);
    const double channelling_rad = SB_PI * CHANNELLING_SHARE * out->modulation * attempt->best.x[SB_DEPTH];
    if (attempt->free_mask & SB_FREE(0))
        add_error(attempt, &(sb_basis){.count = 1, .steps = {{channelling_rad}}}, (double[]){1}, &out->total);
    return SB_OK;
}

/* Each frequency's share of its own power, in units of what noise gives one scan on average. */
static sb_status list_shares(const sb_objective *o, sb_model model, double *shares, sb_error *err)
{
    const sb_bright_field *bright = o->sampling->bright;
    const double scale =
        (double)o->sampling->scans * o->sampling->pixel_share * bright->area_px / sb_noise_excess(&bright->noise, 1);
    SB_TRY(sb_rate(o, &model, 1, err));
    for (size_t i = 0; i < o->count; i++)
        shares[i] = o->scores[i].power > 0 ? scale * o->scores[i].explained / o->scores[i].power : 0;
    return SB_OK;
}

/* The lower quartile of a sum of so many exponentials of mean 1, by Wilson and Hilferty's cube root. */
static double lower_quartile(double count)
{
    return count == 1 ? -log(0.75) : count * pow(1 - 1 / (9 * count) - 0.674 / (3 * sqrt(count)), 3);
}

/* Sets the model beside a decoy, which is the same on a detector turned by a right angle. Both have equally fine
 * fringes, so on noise of any colour their shares are exponential with the same mean. A crystal has all of its signal
 * in a few frequencies, and a film a little in each, so the best of several counts is taken. */
sb_status sb_signal_sigmas(const sb_attempt *attempt, const sb_model *model, double *sigmas, sb_error *err)
{
    const sb_objective *o = &attempt->exact;
    sb_model decoy = *model;
    decoy.x[SB_ROTATION] += SB_PI / 2;
    double shares[SB_COARSE_FREQUENCIES], leads[SB_COARSE_FREQUENCIES] = {0};
    SB_TRY(list_shares(o, *model, leads, err));
    SB_TRY(list_shares(o, decoy, shares, err));
    for (size_t i = 0; i < o->count; i++)
        leads[i] += (i ? leads[i - 1] : 0) - shares[i];
    const double scans = (double)attempt->sampling.scans;
    const double noise = fmax(1, sb_quantile(shares, o->count, 0.25) / lower_quartile(scans));
    *sigmas = -INFINITY;
    for (size_t count = o->count; count > 0 && count >= SB_MIN(o->count, 5); count /= 4) {
        const double luck =
            LUCK_SIGMAS * sqrt(scans * (double)SB_MIN(count, sb_frequencies_per_scan(o->sampling, SB_MOST_SEARCHED))) +
            (count < o->count ? LUCK_NOISES : 0);
        *sigmas = fmax(*sigmas, (leads[count - 1] / noise - luck) / sqrt(2 * scans * (double)count));
    }
    return SB_OK;
}

void sb_fit_add_scale_error(sb_fit *fit, double share)
{
    sb_optics change = fit->optics;
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        change.lens_nm[term] *= sb_lens_terms[term].n * share;
        fit->total.optics.lens_nm[term] = hypot(fit->total.optics.lens_nm[term], change.lens_nm[term]);
    }
    sb_fit_geometry geometry;
    sb_fit_geometry_init(&geometry, &change, (int[]){1, 1});
    const sb_model model = sb_model_from(&change);
    fit->total.probe_rad = hypot(fit->total.probe_rad, sb_probe_rms_rad(&geometry, model.x));
}
