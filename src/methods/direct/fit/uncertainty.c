/* How far to believe the best model. */
#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"
#include "methods/direct/fit/blind.h"

/* The curvature of the coarse objective in a basis, from its exact slopes a little way to either side. */
static sb_status find_curvature(const sb_attempt *a, const sb_basis *basis, double curvature[SB_VALUES][SB_VALUES],
                                sb_error *err)
{
    const double h = 0.1;
    sb_model moved[2 * SB_VALUES];
    sb_value values[2 * SB_VALUES];
    for (int i = 0; i < 2 * basis->count; i++) {
        double along[SB_VALUES] = {0};
        along[i / 2] = i % 2 ? h : -h;
        moved[i] = sb_model_moved(&a->best, basis, along, 1);
    }
    SB_TRY(sb_evaluate(&a->coarse, moved, 2 * (size_t)basis->count, a->free_mask, values, err));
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
static void add_error(const sb_attempt *a, const sb_basis *basis, const double *along, double size)
{
    const double small = 1e-6;
    sb_fit *out = a->out;
    const sb_model zero = {0}, step = sb_model_moved(&zero, basis, along, size);
    const sb_model moved = sb_model_moved(&a->best, basis, along, small * size);
    const sb_optics from = sb_model_optics(a->geometry, &a->best), to = sb_model_optics(a->geometry, &moved);
    out->probe_sigma_rad = hypot(out->probe_sigma_rad, sb_probe_rms_rad(a->geometry, step.x));
    add_in_quadrature(out->sigma.lens_nm, from.lens_nm, to.lens_nm, SB_LENS_TERMS, 1 / small);
    add_in_quadrature(out->sigma.lens_deg, from.lens_deg, to.lens_deg, SB_LENS_TERMS, 1 / small);
    add_in_quadrature(&out->sigma.rotation_deg, &from.rotation_deg, &to.rotation_deg, 1, 1 / small);
    add_in_quadrature(out->sigma.tilt_mrad, from.tilt_mrad, to.tilt_mrad, 2, 1 / small);
    add_in_quadrature(&out->sigma.depth_nm, &from.depth_nm, &to.depth_nm, 1, 1 / small);
}

/* Zero for what was fitted, and unknown for the rest. */
static sb_optics no_errors(sb_free_mask free_mask)
{
    sb_optics sigma = sb_optics_unknown();
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (free_mask & SB_FREE(sb_lens_value_index(term))) {
            sigma.lens_nm[term] = 0;
            sigma.lens_deg[term] = sb_lens_terms[term].m ? 0 : NAN;
        }
    if (free_mask & SB_FREE(SB_ROTATION))
        sigma.rotation_deg = 0;
    if (free_mask & SB_FREE_SPECIMEN)
        sigma.depth_nm = sigma.tilt_mrad[0] = sigma.tilt_mrad[1] = 0;
    return sigma;
}

/* The score over the noise variance is a log-likelihood, so the covariance is the noise over the curvature. Frequencies
 * that hold mostly noise shake the summit without sharpening it, which the ratio of the leverages allows for. */
sb_status sb_find_errors(sb_attempt *attempt, sb_error *err)
{
    sb_fit *out = attempt->out;
    const sb_basis basis = sb_basis_at(attempt->geometry, &attempt->best, attempt->free_mask);
    double curvature[SB_VALUES][SB_VALUES] = {{0}};
    sb_explained_power coarse, all;
    SB_TRY(find_curvature(attempt, &basis, curvature, err));
    SB_TRY(sb_split_power(&attempt->coarse, &attempt->best, &coarse, err));
    SB_TRY(sb_split_power(&attempt->all, &attempt->best, &all, err));
    out->sigma = sb_optics_unknown();
    out->probe_sigma_rad = INFINITY;
    if (!(coarse.leverage > 0 && all.leverage > 0) || !sb_whiten(curvature, basis.count))
        return SB_OK;
    const double size = sqrt(all.noise * coarse.leverage * all.gross_leverage) / all.leverage;
    out->sigma = no_errors(attempt->free_mask);
    out->probe_sigma_rad = 0;
    for (int i = 0; i < basis.count; i++)
        add_error(attempt, &basis, curvature[i], size);
    for (int term = 0; term < SB_LENS_TERMS; term++) /* the angle of a term near zero is anyone's guess */
        if (out->sigma.lens_deg[term] * sb_lens_terms[term].m > 180)
            out->sigma.lens_deg[term] = 180.0 / sb_lens_terms[term].m;
    return SB_OK;
}

/* Each frequency's share of its own power, beside that of a decoy that is far from right. On noise both are exponential
 * with the same mean, whatever the noise's colour. */
sb_status sb_find_signal(sb_attempt *attempt, sb_error *err)
{
    const sb_objective *o = &attempt->exact;
    sb_model models[2] = {attempt->best, attempt->best};
    models[1].x[1] += 9;
    models[1].x[SB_ROTATION] += SB_PI / 2;
    double lead = 0;
    for (int which = 0; which < 2; which++) {
        SB_TRY(sb_rate(o, &models[which], 1, err));
        for (size_t i = 0; i < o->count; i++)
            if (o->scores[i].power > 0)
                lead += (which ? -1.0 : 1.0) * o->scores[i].explained / o->scores[i].power;
    }
    const sb_bright_field *bright = attempt->sampling.bright;
    lead *= bright->area_px / sb_noise_excess(&bright->shared_noise, 1);
    /* The best of millions of trials stands this far out on noise alone, on the frequencies that the search read. */
    const double luck = 5.5 * sqrt(fmin((double)o->count, SB_MOST_SEARCHED));
    attempt->out->signal_sigmas = (lead - luck) / sqrt(2.0 * (double)o->count);
    return SB_OK;
}

sb_status sb_try_other_steps(sb_attempt *attempt, sb_error *err)
{
    static const double STRETCHES[] = {1, 0.1, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3, 5, 7, 10};
    const sb_objective *o = &attempt->coarse;
    const sb_free_mask free_mask = attempt->free_mask | SB_FREE(SB_STRETCH);
    sb_model models[SB_COUNT(STRETCHES)], plain = attempt->best;
    for (size_t i = 0; i < SB_COUNT(STRETCHES); i++) {
        models[i] = attempt->best;
        models[i].x[SB_STRETCH] = log(STRETCHES[i]);
    }
    SB_TRY(sb_rate(o, models, SB_COUNT(STRETCHES), err));
    sb_model best = models[0];
    for (size_t i = 1; i < SB_COUNT(STRETCHES); i++)
        if (models[i].explained > best.explained)
            best = models[i];
    SB_TRY(sb_climb(o, free_mask, 0.02, &best, err));
    SB_TRY(sb_climb(o, attempt->free_mask, 0.02, &plain, err));
    sb_explained_power split;
    SB_TRY(sb_split_power(o, &best, &split, err));
    const double gain = best.explained - plain.explained;
    const bool clear = gain > fmax(20 * split.noise, 0.02 * split.signal) && fabs(best.x[SB_STRETCH]) > log(1.3);
    attempt->out->step_factor = clear && split.share > 0.15 ? exp(-best.x[SB_STRETCH]) : 1;
    return SB_OK;
}
