/* The reasons not to trust a fit, and every threshold that they rest on. */
#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* Noise passes neither in a million scans. */
static const double LEAST_SIGNAL_SIGMAS = 6, LEAST_LEAD_SIGMAS = 5;
/* No model is exact, so this share of the signal counts as noise when models are compared. So does a part of the
 * misfit, which grows with the misfit's own share. */
static const double LEAST_MODEL_SHARE = 1.0 / 400, MISFIT_PARTS = 15;
/* Noise then leaves a trusted fit wrong by 2 degrees or 0.3 radians only beyond three standard deviations. */
static const double MOST_NOISE_SIGMA_DEG = 0.65, MOST_NOISE_SIGMA_RAD = 0.1;
/* A probe that may be further off than this has lost a twentieth of its peak. */
static const double MOST_TOTAL_SIGMA_RAD = 0.25;
/* An error bar that more frequencies are worth another pass to shorten. */
static const double NOTICEABLE_SIGMA_DEG = 0.3;

/* Thin specimens leave up to a quarter of their power unexplained, heavy atoms and scan jitter included. A column whose
 * phase wraps round leaves hardly more, so that much is allowed only where the dark field bears the image out. */
static const double MOST_MISFIT = 0.3, MOST_UNWITNESSED_MISFIT = 0.22;
/* Below this modulation the second order of scattering is too small to be the cause. The detector's blur and the
 * source's then leave a misfit that does not bias the image, unless it outweighs the signal. */
static const double WEAK_MODULATION = 0.07, MOST_WEAK_MISFIT = 0.6;
/* Above this one, a scan must show that its misfit is small. If that is over TELLING_MISFIT and another test fails,
 * the scattering is the likely cause. */
static const double STRONG_MODULATION = 0.2, TELLING_MISFIT = 0.1;

/* Taking out descan leaves a ripple on the disk's edge, below this modulation, of which the optics explain a little. */
static const double ARTEFACT_MODULATION = 0.01;

/* An input is blamed only if another value is this far from it, and takes this share of the misfit away. The model's
 * own errors move the best step and rotation by nearly as much. */
static const double LEAST_STEP_FACTOR = 1.3, LEAST_TURN_DEG = 3, LEAST_MENDED_SHARE = 0.25;
/* A longer step mimics part of multiple scattering, so where that is possible the share must be this large. */
static const double LEAST_MENDED_SHARE_IF_STRONG = 0.65;
/* No specimen gives a signal beyond twice the aperture's radius, though scan jitter puts a few percent there. */
static const double IMPOSSIBLE_Q = 2.2, IMPOSSIBLE_SHARE = 0.3;
/* Given optics must explain this share of what the fit does, and lie within this turn of it. */
static const double LEAST_START_SHARE = 0.8, MOST_START_TURN_DEG = 1.5;

bool sb_may_scatter_strongly(double modulation)
{
    return modulation > WEAK_MODULATION;
}

static double most_misfit(const sb_misfit *misfit)
{
    return misfit->contrast_sigmas != 0 ? MOST_MISFIT : MOST_UNWITNESSED_MISFIT;
}

bool sb_explains_poorly(const sb_misfit *misfit)
{
    return misfit->share - misfit->share_sigma > most_misfit(misfit);
}

static double lead_sigmas(const sb_explained_power *split, const sb_misfit *misfit, double lead)
{
    const double variance = split->noise + LEAST_MODEL_SHARE * fmax(split->signal, 0) +
                            fmax(0, misfit->share) * sb_misfit_power(misfit, split->signal) / MISFIT_PARTS;
    return lead > 0 && variance > 0 ? sqrt(2 * lead / variance) : 0;
}

/* Whether another model mends the misfit. On a strong scatterer any change may gain a little, and means nothing. */
static sb_status mends(const sb_attempt *a, const sb_model *other, double gain, double signal, bool *mended,
                       sb_error *err)
{
    sb_misfit after;
    SB_TRY(sb_attempt_misfit(a, other, &after, err));
    const double left = sb_misfit_power(&after, signal);
    if (after.share > a->out->misfit.share + a->out->misfit.share_sigma) /* it only takes aliases for what they seem */
        *mended = false;
    else if (sb_may_scatter_strongly(a->out->modulation))
        *mended = gain > LEAST_MENDED_SHARE_IF_STRONG * (gain + left) && !sb_explains_poorly(&after);
    else
        *mended = gain > LEAST_MENDED_SHARE * (gain + left);
    return SB_OK;
}

static sb_status try_other_steps(sb_attempt *a, sb_error *err)
{
    static const double STRETCHES[] = {1, 0.1, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3, 5, 7, 10};
    /* The gain must be clear of the noise, and a visible part of a signal that is itself a fair part of the power. */
    static const double TOLERANCE = 0.02, LEAST_NOISES = 20, LEAST_GAIN_SHARE = 0.02, LEAST_SIGNAL_SHARE = 0.15;
    const sb_objective *o = &a->coarse;
    sb_model models[SB_COUNT(STRETCHES)], plain = a->best;
    for (size_t i = 0; i < SB_COUNT(STRETCHES); i++) {
        models[i] = a->best;
        models[i].x[SB_STRETCH] = log(STRETCHES[i]);
    }
    SB_TRY(sb_rate(o, models, SB_COUNT(STRETCHES), err));
    sb_model best = models[0];
    for (size_t i = 1; i < SB_COUNT(STRETCHES); i++)
        if (models[i].explained > best.explained)
            best = models[i];
    SB_TRY(sb_climb(o, a->free_mask | SB_FREE(SB_STRETCH), TOLERANCE, &best, err));
    SB_TRY(sb_climb(o, a->free_mask, TOLERANCE, &plain, err));
    sb_explained_power split;
    SB_TRY(sb_split_power(o, &best, &split, err));
    const double gain = best.explained - plain.explained;
    bool better = gain > fmax(LEAST_NOISES * split.noise, LEAST_GAIN_SHARE * split.signal) &&
                  fabs(best.x[SB_STRETCH]) > log(LEAST_STEP_FACTOR) && split.share > LEAST_SIGNAL_SHARE;
    if (better)
        SB_TRY(mends(a, &best, gain, split.signal, &better, err));
    a->out->step_factor = better ? exp(-best.x[SB_STRETCH]) : 1;
    return SB_OK;
}

static sb_status try_other_orientations(sb_attempt *a, bool has_signal, bool *better, sb_error *err)
{
    const sb_optics *given = &a->request->given;
    if (given->flip < 0 && isnan(given->rotation_deg))
        return SB_OK;
    sb_model other, bound = a->best;
    sb_explained_power split;
    SB_TRY(sb_explore_unbound(a, &other, err));
    SB_TRY(sb_rate(&a->exact, &bound, 1, err));
    SB_TRY(sb_split_power(&a->exact, &other, &split, err));
    const double gain = other.explained - bound.explained;
    const double turn_deg = fabs(remainder(other.x[SB_ROTATION] - bound.x[SB_ROTATION], SB_PI)) / SB_RAD_PER_DEG;
    /* Without a signal, the wider search's luck must be allowed for. */
    if (lead_sigmas(&split, &(sb_misfit){0}, gain) < (has_signal ? 1 : 2) * LEAST_LEAD_SIGMAS ||
        (other.flip == bound.flip && turn_deg < LEAST_TURN_DEG))
        return SB_OK;
    a->out->unbound = sb_model_optics(a->geometry, &other);
    return mends(a, &other, gain, split.signal, better, err);
}

static bool is_precise(const sb_fit *fit)
{
    return fit->noise.probe_rad < MOST_NOISE_SIGMA_RAD && !(fit->noise.optics.rotation_deg > MOST_NOISE_SIGMA_DEG) &&
           fit->total.probe_rad < MOST_TOTAL_SIGMA_RAD;
}

static double least_lead_sigmas(const sb_fit *fit)
{
    return fmin(fit->mirror_sigmas, fit->rival_sigmas);
}

/* What speaks against a fit whose inputs are right. */
static unsigned problems_of(const sb_fit *fit, bool has_signal)
{
    const sb_misfit *misfit = &fit->misfit;
    const unsigned failed = !has_signal ? SB_NO_SIGNAL
                                        : (least_lead_sigmas(fit) < LEAST_LEAD_SIGMAS ? SB_AMBIGUOUS : 0) |
                                              (is_precise(fit) ? 0 : SB_IMPRECISE) |
                                              (fit->curl_sigmas > LEAST_LEAD_SIGMAS ? SB_CURL_OBJECTS : 0);
    if (sb_may_scatter_strongly(fit->modulation) && sb_explains_poorly(misfit))
        return SB_STRONG_SCATTERING;
    if (fit->modulation > STRONG_MODULATION && has_signal) {
        if (misfit->share + misfit->share_sigma > most_misfit(misfit))
            return SB_STRONG_SCATTERING;
        if (failed && misfit->share - misfit->share_sigma > TELLING_MISFIT)
            return failed | SB_STRONG_SCATTERING;
    }
    return failed | (has_signal && misfit->share - 3 * misfit->share_sigma > MOST_WEAK_MISFIT ? SB_UNEXPLAINED : 0);
}

/* Nanometres typed for angstroms leave the band with little true signal, so no other step can be tested. */
static bool is_step_tiny(const sb_attempt *a, unsigned problems)
{
    const sb_ranking *ranking = a->sampling.ranking;
    const double possible = sb_ranked_signal(ranking, (double[]){a->out->band[0], IMPOSSIBLE_Q});
    const double impossible = sb_ranked_signal(ranking, (double[]){IMPOSSIBLE_Q, INFINITY});
    const bool very_fine = a->geometry->scan[0] * (double)ranking->step[0] / 2 > IMPOSSIBLE_Q;
    return impossible > fmax(ranking->floor_power, IMPOSSIBLE_SHARE * possible) ||
           (very_fine && problems & SB_UNEXPLAINED);
}

sb_status sb_find_problems(sb_attempt *attempt, sb_error *err)
{
    sb_fit *out = attempt->out;
    const sb_fit_request *request = attempt->request;
    const bool is_artefact = out->modulation < ARTEFACT_MODULATION && out->misfit.share > MOST_WEAK_MISFIT;
    const bool has_signal = out->signal_sigmas > LEAST_SIGNAL_SIGMAS && !is_artefact;
    bool wrong_orientation = false;
    out->rival_sigmas = lead_sigmas(&attempt->explained, &out->misfit, attempt->leads[0]);
    out->mirror_sigmas =
        request->given.flip >= 0 ? NAN : lead_sigmas(&attempt->explained, &out->misfit, attempt->leads[1]);
    if (request->witnesses)
        out->curl_sigmas =
            sb_curl_objection_sigmas(&request->witnesses->curl, attempt->best.flip, attempt->best.x[SB_ROTATION]);
    out->step_factor = 1;
    if (has_signal)
        SB_TRY(try_other_steps(attempt, err));
    SB_TRY(try_other_orientations(attempt, has_signal, &wrong_orientation, err));
    const unsigned own = problems_of(out, has_signal);
    const bool tiny = own && is_step_tiny(attempt, own);
    const unsigned inputs = (tiny                    ? SB_TINY_STEP
                             : out->step_factor != 1 ? SB_WRONG_STEP
                                                     : 0) |
                            (wrong_orientation ? SB_WRONG_ORIENTATION : 0);
    out->problems = inputs ? inputs | (own & SB_NO_SIGNAL) : own;
    if (out->problems & SB_NO_SIGNAL) /* the summit is the noise's own */
        out->noise = out->total = sb_unknown_errors();
    return SB_OK;
}

/* A narrow lead wants a second opinion: in a coarse scan of a crystal, the band may hold little but folded reflections.
 */
bool sb_fit_is_loose(const sb_fit *fit)
{
    return fit->problems || fit->noise.optics.rotation_deg > NOTICEABLE_SIGMA_DEG ||
           least_lead_sigmas(fit) < 2 * LEAST_LEAD_SIGMAS;
}

static void widen(double *sigmas, const double *values, const double *others, int count)
{
    for (int i = 0; i < count; i++)
        sigmas[i] = hypot(sigmas[i], values[i] - others[i]);
}

bool sb_fit_vouches_for(sb_fit *fit, const sb_optics *optics)
{
    if (fabs(remainder(fit->optics.rotation_deg - optics->rotation_deg, 360)) > 90) {
        fit->optics = sb_optics_other_branch(&fit->optics);
        fit->misfit.contrast_sigmas = -fit->misfit.contrast_sigmas;
    }
    const sb_optics *found = &fit->optics;
    const double turn_deg = fabs(remainder(found->rotation_deg - optics->rotation_deg, 360));
    sb_fit_geometry geometry;
    sb_fit_geometry_init(&geometry, optics, (int[]){1, 1});
    sb_model difference = sb_model_from(optics);
    const sb_model fitted = sb_model_from(found);
    for (int value = 0; value < SB_LENS_VALUES; value++)
        difference.x[value] -= fitted.x[value];
    sb_optics *sigma = &fit->total.optics;
    fit->total.probe_rad = hypot(fit->total.probe_rad, sb_probe_rms_rad(&geometry, difference.x));
    sigma->rotation_deg = hypot(sigma->rotation_deg, turn_deg);
    widen(sigma->lens_nm, optics->lens_nm, found->lens_nm, SB_LENS_TERMS);
    widen(sigma->tilt_mrad, optics->tilt_mrad, found->tilt_mrad, 2);
    widen(&sigma->depth_nm, &optics->depth_nm, &found->depth_nm, 1);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sb_lens_terms[term].m)
            sigma->lens_deg[term] =
                hypot(sigma->lens_deg[term],
                      remainder(optics->lens_deg[term] - found->lens_deg[term], 360.0 / sb_lens_terms[term].m));
    return found->flip == optics->flip && turn_deg < MOST_START_TURN_DEG &&
           fit->total.probe_rad < MOST_TOTAL_SIGMA_RAD && fit->start_share > LEAST_START_SHARE;
}
