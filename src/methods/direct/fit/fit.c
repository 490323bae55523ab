/* The fit's course: an attempt on the usual band, and only if that leaves doubts, on more of the spectra. */
#include "methods/direct/fit/fit.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"
#include "methods/direct/image.h"

enum { QUICK_FREQUENCIES = 96, COARSE_FREQUENCIES = 320, LEAST_IN_BAND = 24 };
static const double COARSE_RADIUS_PX = 18, WIDE_BAND_HIGH = 1.5;
/* With these, a trusted fit is wrong by 1.5 degrees or 0.3 radians only beyond three standard deviations. */
static const double LEAST_SIGNAL_SIGMAS = 6, LEAST_LEAD_SIGMAS = 5, MOST_ROTATION_SIGMA_DEG = 0.47,
                    MOST_PROBE_SIGMA_RAD = 0.09;
/* Error bars that more frequencies are worth another pass to shorten. */
static const double NOTICEABLE_SIGMA_RAD = 0.02, NOTICEABLE_SIGMA_DEG = 0.3;

bool sb_holds_tell_branch(const sb_optics *given)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sb_lens_terms[term].m % 2 == 0 && fabs(given->lens_nm[term]) > 0)
            return true;
    return false;
}

sb_status sb_attempt_bin(sb_attempt *attempt, int bin, sb_error *err)
{
    sb_binned_release(&attempt->binned);
    attempt->coarse = attempt->exact;
    attempt->coarse.samples = &attempt->binned.samples;
    attempt->coarse.bin = bin;
    attempt->quick = attempt->coarse;
    attempt->quick.count = SB_MIN(QUICK_FREQUENCIES, attempt->coarse.count);
    return sb_bin(&attempt->sampling, bin, attempt->coarse.count, &attempt->binned, err);
}

static void apply_holds(sb_attempt *a)
{
    const sb_optics *given = &a->request->given;
    sb_optics held = *given;
    a->allowed = sb_free_up_to(5) | (a->request->thin ? 0 : SB_FREE_SPECIMEN);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (!isnan(given->lens_nm[term]))
            a->allowed &= ~((sb_free_mask)(sb_lens_terms[term].m ? 3 : 1) << sb_lens_value_index(term));
    if (!isnan(given->rotation_deg))
        a->allowed &= ~SB_FREE(SB_ROTATION);
    held.voltage_kV = a->request->microscope.voltage_kV;
    held.semiangle_mrad = a->request->microscope.semiangle_mrad;
    sb_optics_zero_unknown(&held);
    a->fixed = sb_model_from(&held);
}

/* On a binary grid, angles survive the trip to the other branch and back exactly. */
static double on_grid_deg(double angle_deg)
{
    return ldexp(round(ldexp(angle_deg, 30)), -30);
}

static sb_optics tidy_optics(const sb_attempt *a)
{
    sb_optics fitted = sb_model_optics(a->geometry, &a->best);
    const sb_optics *given = &a->request->given;
    fitted.rotation_deg =
        sb_wrap_deg(isnan(given->rotation_deg) ? on_grid_deg(fitted.rotation_deg) : given->rotation_deg);
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const bool held = !isnan(given->lens_nm[term]);
        fitted.lens_nm[term] = held ? given->lens_nm[term] : fitted.lens_nm[term];
        fitted.lens_deg[term] = held ? given->lens_deg[term] : on_grid_deg(fitted.lens_deg[term]);
    }
    return fitted;
}

static double lead_sigmas(const sb_fit *fit)
{
    return fmin(fit->mirror_sigmas, fit->rival_sigmas);
}

static unsigned problems_of(const sb_fit *fit)
{
    if (!(fit->signal_sigmas > LEAST_SIGNAL_SIGMAS))
        return SB_NO_SIGNAL | (fit->unbound_sigmas > 2 * LEAST_LEAD_SIGMAS ? SB_WRONG_ORIENTATION : 0);
    const bool precise =
        fit->probe_sigma_rad < MOST_PROBE_SIGMA_RAD && !(fit->sigma.rotation_deg > MOST_ROTATION_SIGMA_DEG);
    return (lead_sigmas(fit) < LEAST_LEAD_SIGMAS ? SB_AMBIGUOUS : 0) | (precise ? 0 : SB_IMPRECISE) |
           (fit->step_factor != 1 ? SB_WRONG_STEP : 0) |
           (fit->unbound_sigmas > LEAST_LEAD_SIGMAS ? SB_WRONG_ORIENTATION : 0);
}

static int coarse_bin(const sb_bright_field *bright)
{
    return (int)ceil(bright->radius_px / COARSE_RADIUS_PX);
}

static sb_status run_stages(sb_bright_field *bright, const float step[2], const sb_sampling_plan *plan, sb_attempt *a,
                            sb_error *err)
{
    sb_host *host = bright->device->host;
    SB_TRY(sb_sample(bright, step, plan, &a->sampling, err));
    const size_t count = a->sampling.samples.count;
    a->all =
        (sb_objective){a->geometry, &a->sampling, &a->sampling.samples, 1, count, .capacity = SB_MAX(count, 16384)};
    SB_NEW(a->all.scores, host, a->all.capacity, "the fit's scores", err);
    a->exact = a->all;
    a->exact.count = SB_MIN(COARSE_FREQUENCIES, count);
    SB_TRY(sb_attempt_bin(a, coarse_bin(bright), err));
    sb_status (*const stages[])(sb_attempt *, sb_error *) = {sb_explore, sb_refine, sb_find_errors, sb_find_signal,
                                                             sb_try_other_steps};
    for (size_t i = 0, steps = SB_COUNT(stages); i < steps; i++) {
        SB_TRY(sb_report(host, "fit", (double)i / (double)steps, err));
        SB_TRY(stages[i](a, err));
    }
    a->out->optics = tidy_optics(a);
    a->out->frequencies = count;
    a->out->band_frequencies = a->sampling.band_count;
    a->out->problems = problems_of(a->out);
    return SB_OK;
}

static sb_status attempt(sb_bright_field *bright, const sb_fit_request *request, const sb_fit_geometry *geometry,
                         const float step[2], const sb_sampling_plan *plan, sb_fit *fit, sb_error *err)
{
    sb_attempt a = {.request = request, .geometry = geometry, .out = fit};
    *fit = (sb_fit){.band = {plan->band[0], plan->band[1]}};
    apply_holds(&a);
    const sb_status status = run_stages(bright, step, plan, &a, err);
    sb_free(a.all.scores);
    sb_binned_release(&a.binned);
    sb_sampling_release(&a.sampling);
    return status;
}

static size_t first_terms(const int scan[2], size_t pixels)
{
    const size_t frequencies = SB_MAX(2 * COARSE_FREQUENCIES, SB_MIN(sb_area(scan) / 128, 4096));
    return SB_MAX(frequencies * (pixels + SB_SAMPLE_ALIGNMENT), (size_t)1 << 21);
}

size_t sb_fit_bytes(const int scan[2], size_t pixels)
{
    return first_terms(scan, pixels) * 2 * sizeof(float) / 2 * 3;
}

/* The first sampling is a small part of the job, whatever its size, and does not depend on the memory that is free. */
static sb_sampling_plan first_plan(const sb_bright_field *bright, const float step[2])
{
    const int *scan = bright->region.size;
    const double nyquist = fmax(scan[0] * (double)step[0], scan[1] * (double)step[1]) / 2;
    sb_sampling_plan plan = {{fmin(SB_BAND_LOW, 0.5 * nyquist), SB_BAND_HIGH}, .bin = coarse_bin(bright)};
    plan.most_terms = first_terms(scan, bright->count);
    if (sb_list_band(scan, step, plan.band, NULL) < LEAST_IN_BAND)
        plan.band[1] = WIDE_BAND_HIGH;
    return plan;
}

static size_t room_terms(sb_device *device)
{
    return SB_MIN(device->memory->room_bytes(device) / 3 * 2, device->memory->largest_bytes(device)) /
           (2 * sizeof(float));
}

/* A narrow lead wants a second opinion: in a coarse scan of a crystal, the band may hold little but folded reflections.
 */
static bool is_loose(const sb_fit *fit)
{
    return fit->problems || fit->sigma.rotation_deg > NOTICEABLE_SIGMA_DEG || lead_sigmas(fit) < 2 * LEAST_LEAD_SIGMAS;
}

static bool contradicts(const sb_fit *fit, const sb_fit *other)
{
    const double turn_deg = fabs(remainder(fit->optics.rotation_deg - other->optics.rotation_deg, 180));
    return !(fit->problems & (SB_NO_SIGNAL | SB_AMBIGUOUS)) && (fit->optics.flip != other->optics.flip || turn_deg > 5);
}

static bool is_better(const sb_fit *fit, const sb_fit *than)
{
    if ((fit->problems | than->problems) & SB_NO_SIGNAL)
        return !(fit->problems & SB_NO_SIGNAL);
    if (fit->problems != than->problems)
        return !(fit->problems & ~than->problems);
    return fit->sigma.rotation_deg < 0.9 * than->sigma.rotation_deg;
}

static sb_status fit_in_frame(sb_bright_field *bright, const sb_fit_request *request, const sb_fit_geometry *geometry,
                              sb_fit *fit, sb_error *err)
{
    const sb_optics plain = sb_model_optics(geometry, &(sb_model){0});
    const sb_probe probe = sb_probe_from(&plain, geometry->scan);
    const float *step = probe.frequency_step;
    sb_sampling_plan plan = first_plan(bright, step);
    plan.most_terms = SB_MIN(plan.most_terms, room_terms(bright->device));
    if (sb_list_band(geometry->scan, step, plan.band, NULL) < LEAST_IN_BAND / 3)
        return sb_fail(
            err, SB_BAD_INPUT,
            "%d x %d positions %g angstroms apart hold too few frequencies to fit; check --step and --region, "
            "or give a --calibration with --no-fit",
            geometry->scan[0], geometry->scan[1], plain.scan_step_A[0]);
    SB_TRY(attempt(bright, request, geometry, step, &plan, fit, err));
    if (fit->problems & (SB_WRONG_STEP | SB_WRONG_ORIENTATION))
        return SB_OK;
    const size_t more_terms = SB_MIN(8 * plan.most_terms, room_terms(bright->device));
    if ((is_loose(fit) || fit->probe_sigma_rad > NOTICEABLE_SIGMA_RAD) && fit->frequencies < fit->band_frequencies &&
        more_terms > 2 * plan.most_terms) {
        plan.most_terms = more_terms;
        plan.bin = fit->problems & SB_NO_SIGNAL ? 1 : plan.bin; /* binning hides large shifts */
        SB_TRY(attempt(bright, request, geometry, step, &plan, fit, err));
    }
    if (!is_loose(fit) || plan.band[1] == WIDE_BAND_HIGH)
        return SB_OK;
    sb_fit wide;
    plan.band[1] = WIDE_BAND_HIGH;
    if (sb_list_band(geometry->scan, step, plan.band, NULL) == fit->band_frequencies)
        return SB_OK;
    SB_TRY(attempt(bright, request, geometry, step, &plan, &wide, err));
    if (is_better(&wide, fit) || contradicts(&wide, fit))
        *fit = wide;
    return SB_OK;
}

sb_status sb_fit_optics(sb_bright_field *bright, const sb_fit_request *request, sb_fit *fit, sb_error *err)
{
    sb_fit_geometry geometry;
    sb_fit_geometry_init(&geometry, &request->microscope, bright->region.size);
    return fit_in_frame(bright, request, &geometry, fit, err);
}
