/* The fit's course: an attempt on the usual band, and only if that is not enough, on more of the spectra. */
#include "methods/direct/fit/fit.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"
#include "methods/direct/fit/order.h"
#include "methods/direct/image.h"

/* With fewer frequencies than the first, the band is widened; with fewer than the second there is no fit. */
enum { AMPLE_IN_BAND = 24, LEAST_IN_BAND = 8 };
/* A disk of this radius still follows the fringes of usual probes. */
static const double COARSE_RADIUS_PX = 18;
/* The band's wider limit, in aperture radii. It is taken at once if the usual band would miss this share of the signal,
 * as with a small lattice under a narrow aperture. */
static const double WIDE_BAND_HIGH = 1.5, MOST_MISSED_SHARE = 0.33;
/* Strong scattering shows most clearly at high frequencies, so less may be missed where it is possible. */
static const double MOST_MISSED_SHARE_IF_STRONG = 0.05;
/* Further frequencies add more noise than signal once the weakest that were used hold less than this. */
static const double LEAST_USEFUL_SIGNAL = 0.3;
/* An error bar that more frequencies are worth another pass to shorten. */
static const double NOTICEABLE_SIGMA_RAD = 0.02;
/* Orientations further apart than this are different answers. */
static const double SAME_TURN_DEG = 3;
/* The symmetry's orientation is given up if it explains less than this share of what the fit's own did. */
static const double LEAST_SYMMETRIC_SHARE = 0.5;
/* A thinned sampling is tried if its pixels hold this many times the noise of one G as signal, which fixes a usual
 * probe to about 0.005 radians. It stands if the noise is at most this share of the total error, and so adds 3% to it.
 */
static const double LEAST_THINNED_SIGNAL = 2e5, MOST_THINNED_NOISE_SHARE = 0.25;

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
    attempt->quick.count =
        SB_MIN(sb_frequencies_per_scan(&attempt->sampling, SB_QUICK_FREQUENCIES), attempt->coarse.count);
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
    if (!isnan(given->depth_nm))
        a->allowed &= given->depth_nm > 0 ? ~SB_FREE(SB_DEPTH) : ~SB_FREE_SPECIMEN;
    held.focal_spread_nm = a->request->microscope.focal_spread_nm;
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

sb_status sb_attempt_misfit(const sb_attempt *attempt, const sb_model *model, sb_misfit *misfit, sb_error *err)
{
    const sb_optics optics = sb_model_optics(attempt->geometry, model);
    sb_sampling stretched = attempt->sampling;
    for (int axis = 0; axis < 2; axis++)
        stretched.fine_step[axis] *= (float)exp(model->x[SB_STRETCH]);
    return sb_find_misfit(&stretched, &attempt->strongest, &optics, attempt->request->witnesses, misfit, err);
}

/* The fitted depth is the thickness and the focal spread together, which add as variances. */
static void take_out_focal_spread(const sb_attempt *a, sb_fit *fit)
{
    const double spread_nm = a->request->microscope.focal_spread_nm, both_nm = fit->optics.depth_nm;
    if (spread_nm > 0) {
        const bool fitted = a->free_mask & SB_FREE(SB_DEPTH);
        fit->optics.depth_nm = fitted ? sqrt(fmax(0, both_nm * both_nm - 12 * spread_nm * spread_nm)) : 0;
        double *sigmas_nm[] = {&fit->noise.optics.depth_nm, &fit->total.optics.depth_nm};
        for (size_t i = 0; i < SB_COUNT(sigmas_nm); i++)
            *sigmas_nm[i] = sqrt(pow(fit->optics.depth_nm, 2) + *sigmas_nm[i] * (2 * both_nm + *sigmas_nm[i])) -
                            fit->optics.depth_nm;
    }
    fit->optics.focal_spread_nm = spread_nm;
    if (!isnan(a->request->given.depth_nm))
        fit->optics.depth_nm = a->request->given.depth_nm;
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

static int coarse_bin(const sb_bright_field *bright)
{
    return (int)ceil(bright->radius_px / COARSE_RADIUS_PX);
}

static sb_status take_over(sb_attempt *a, const sb_attempt *earlier, sb_error *err)
{
    a->best = earlier->best;
    a->free_mask = earlier->free_mask;
    a->explained = earlier->explained;
    memcpy(a->leads, earlier->leads, sizeof a->leads);
    a->out->order = earlier->out->order;
    a->out->warm = earlier->out->warm;
    a->out->signal_sigmas = earlier->out->signal_sigmas;
    a->out->misfit = earlier->out->misfit;
    return earlier->coarse.bin == a->coarse.bin ? SB_OK : sb_attempt_bin(a, earlier->coarse.bin, err);
}

sb_status sb_optimize(sb_attempt *attempt, sb_error *err)
{
    sb_attempt *a = attempt;
    if (a->earlier) {
        SB_TRY(take_over(a, a->earlier, err));
    } else {
        SB_TRY(sb_explore(a, err));
        a->out->order = 1;
        if (!(a->out->signal_sigmas > SB_HOPELESS_SIGMAS))
            return SB_OK;
        SB_TRY(sb_refine(a, err));
    }
    SB_TRY(sb_polish(a, err));
    SB_TRY(sb_signal_sigmas(a, &a->best, &a->out->signal_sigmas, err));
    return sb_attempt_misfit(a, &a->best, &a->out->misfit, err);
}

/* Where the model fails, its best orientation is a matter of luck, so the patterns' symmetry gives it instead. */
static sb_status orient_by_symmetry(sb_attempt *a, sb_error *err)
{
    const sb_fit_request *request = a->request;
    int flip = 0;
    double rotation_rad = 0;
    if (!sb_explains_poorly(&a->out->misfit) || !isnan(request->given.rotation_deg) || request->keep_branch ||
        !sb_find_symmetry(&a->sampling, &a->strongest, &flip, &rotation_rad) || request->given.flip == !flip ||
        (flip == a->best.flip &&
         fabs(remainder(rotation_rad - a->best.x[SB_ROTATION], SB_PI)) < SAME_TURN_DEG * SB_RAD_PER_DEG))
        return SB_OK;
    const sb_attempt before = *a;
    const sb_fit found = *a->out;
    sb_fit_request oriented = *request;
    oriented.given.flip = flip;
    oriented.given.rotation_deg = rotation_rad / SB_RAD_PER_DEG;
    oriented.start = NULL;
    a->request = &oriented;
    a->earlier = NULL;
    apply_holds(a);
    const sb_status status = sb_optimize(a, err);
    a->request = request;
    a->leads[1] = 0;
    a->out->warm = false;
    if (a->best.explained < LEAST_SYMMETRIC_SHARE * before.best.explained) {
        a->best = before.best;
        a->free_mask = before.free_mask;
        *a->out = found;
    }
    return status;
}

static sb_status rate_start(sb_attempt *a, sb_error *err)
{
    if (!a->request->start)
        return SB_OK;
    const sb_model start = sb_model_from(a->request->start);
    sb_explained_power given, fitted;
    SB_TRY(sb_split_power(&a->exact, &start, &given, err));
    SB_TRY(sb_split_power(&a->exact, &a->best, &fitted, err));
    a->out->start_share = given.signal / fitted.signal;
    return SB_OK;
}

/* Half the plane holds half of the variance. */
static double modulation_of(const sb_bright_field *bright, const sb_ranking *ranking, double lowest_q)
{
    const double signal = sb_ranked_signal(ranking, (double[]){lowest_q, 2});
    return sqrt(2 * signal * bright->area_px) / (ranking->total * ranking->bin);
}

static sb_status run_stages(sb_bright_field *bright, const sb_ranking *ranking, const sb_sampling_plan *plan,
                            sb_attempt *a, sb_error *err)
{
    sb_host *host = bright->device->host;
    SB_TRY(sb_sample(bright, ranking, plan, &a->sampling, err));
    const size_t count = a->sampling.samples.count;
    a->all = (sb_objective){.geometry = a->geometry,
                            .sampling = &a->sampling,
                            .samples = &a->sampling.samples,
                            .bin = 1,
                            .count = count,
                            .capacity = SB_MAX(count, 16384)};
    SB_NEW(a->all.scores, host, (plan->set ? 2 : 1) * a->all.capacity, "the fit's scores", err);
    a->exact = a->all;
    a->exact.count = SB_MIN(sb_frequencies_per_scan(&a->sampling, SB_COARSE_FREQUENCIES), count);
    a->out->modulation = modulation_of(bright, ranking, plan->band[0]);
    SB_TRY(sb_attempt_bin(a, coarse_bin(bright), err));
    SB_TRY(sb_bin(&a->sampling, ranking->bin,
                  SB_MIN(sb_frequencies_per_scan(&a->sampling, SB_STRONGEST_FREQUENCIES), count), &a->strongest, err));
    sb_status (*const stages[])(sb_attempt *, sb_error *) = {sb_optimize,    sb_allow_for_aliases, orient_by_symmetry,
                                                             sb_find_errors, sb_find_problems,     rate_start,
                                                             sb_find_slide};
    for (size_t i = 0, steps = SB_COUNT(stages); i < steps; i++) {
        SB_TRY(sb_report(host, "fit", (double)i / (double)steps, err));
        SB_TRY(stages[i](a, err));
    }
    a->out->optics = tidy_optics(a);
    take_out_focal_spread(a, a->out);
    a->out->frequencies = count;
    a->out->band_frequencies = a->sampling.band_count;
    return SB_OK;
}

typedef struct {
    sb_bright_field *bright;
    const sb_fit_request *request;
    sb_fit_geometry geometry;
    sb_ranking ranking;
    sb_sampling_plan plan;
    unsigned searches;
    sb_attempt last; /* only its choices; its samples are gone */
} course;

/* Short of memory, it starts again with half of its frequencies. */
static sb_status attempt(course *c, const sb_attempt *earlier, sb_fit *fit, sb_error *err)
{
    for (sb_sampling_plan plan = c->plan;;) {
        sb_attempt a = {.searches = c->searches, .request = c->request, .geometry = &c->geometry, .out = fit};
        a.earlier = earlier;
        *fit = (sb_fit){.band = {plan.band[0], plan.band[1]}};
        apply_holds(&a);
        const sb_status status = run_stages(c->bright, &c->ranking, &plan, &a, err);
        const size_t fewer = a.sampling.samples.count / 2;
        plan.most_terms = fewer * a.sampling.scans * sb_round_up(c->bright->count, SB_SAMPLE_ALIGNMENT);
        sb_free(a.all.scores);
        sb_binned_release(&a.binned);
        sb_binned_release(&a.strongest);
        sb_sampling_release(&a.sampling);
        c->last = a;
        if (status != SB_NO_MEMORY || fewer < AMPLE_IN_BAND)
            return status;
    }
}

static size_t first_terms(const int scan[2], size_t pixels)
{
    const size_t frequencies = SB_MAX(2 * SB_COARSE_FREQUENCIES, SB_MIN(sb_area(scan) / 128, 4096));
    return SB_MAX(frequencies * (pixels + SB_SAMPLE_ALIGNMENT), (size_t)1 << 21);
}

size_t sb_fit_bytes(const int scan[2], size_t pixels)
{
    const size_t all_terms = sb_area(scan) / 2 * (pixels + SB_SAMPLE_ALIGNMENT); /* a small scan has few frequencies */
    return SB_MIN(first_terms(scan, pixels), all_terms) * 2 * sizeof(float);
}

/* A coarse scan may not reach the usual band. */
static double lowest_q(const int scan[2], const float step[2])
{
    const double nyquist = fmax(scan[0] * (double)step[0], scan[1] * (double)step[1]) / 2;
    return fmin(SB_BAND_LOW, nyquist / 2);
}

bool sb_can_fit(const sb_optics *microscope, const int scan[2])
{
    float step[2];
    sb_frequency_step(microscope, scan, step);
    return sb_list_band(scan, step, (double[]){lowest_q(scan, step), WIDE_BAND_HIGH}, NULL) >= LEAST_IN_BAND;
}

static size_t room_terms(sb_device *device)
{
    return SB_MIN(device->memory->room_bytes(device) / 3 * 2, device->memory->largest_bytes(device)) /
           (2 * sizeof(float));
}

/* The first sampling is a small part of the job, whatever its size, and does not depend on the memory that is free. */
static sb_sampling_plan first_plan(const course *c)
{
    const sb_bright_field *bright = c->bright;
    const sb_ranking *ranking = &c->ranking;
    const sb_scan_set *set = c->request->set;
    const int *scan = bright->region.size;
    const double low = lowest_q(scan, ranking->step), usual[2] = {low, SB_BAND_HIGH}, wide[2] = {low, WIDE_BAND_HIGH};
    const double most_missed =
        sb_may_scatter_strongly(modulation_of(bright, ranking, low)) ? MOST_MISSED_SHARE_IF_STRONG : MOST_MISSED_SHARE;
    const bool misses = sb_ranked_signal(ranking, usual) < (1 - most_missed) * sb_ranked_signal(ranking, wide);
    const bool widen = misses || sb_list_band(scan, ranking->step, usual, NULL) < AMPLE_IN_BAND;
    const size_t terms = first_terms(scan, bright->count);
    return (sb_sampling_plan){.band = {low, widen ? WIDE_BAND_HIGH : SB_BAND_HIGH},
                              .most_terms = set ? SB_MIN(2 * terms, room_terms(bright->device)) : terms,
                              .set = set};
}

/* That pays where a pass over the counts is slow beside copying them: on a CPU, for a large scan in ample memory. */
static bool keeps_likely(const sb_bright_field *bright, int bin)
{
    const size_t least_positions = (size_t)256 * 256, least_room_terms = (size_t)64 << 20;
    return bin > 1 && bright->device->kind == SB_DEVICE_CPU && sb_area(bright->region.size) >= least_positions &&
           room_terms(bright->device) > least_room_terms;
}

static sb_status rank(course *c, int bin, sb_error *err)
{
    float step[2];
    sb_frequency_step(&c->request->microscope, c->geometry.scan, step);
    sb_ranking_release(&c->ranking);
    SB_TRY(c->request->set ? sb_rank_set(c->bright, c->request->set, step, bin, &c->ranking, err)
                           : sb_rank(c->bright, step, bin, keeps_likely(c->bright, bin), &c->ranking, err));
    c->plan = first_plan(c);
    return SB_OK;
}

static bool contradicts(const sb_fit *fit, const sb_fit *other)
{
    const double turn_deg = fabs(remainder(fit->optics.rotation_deg - other->optics.rotation_deg, 180));
    return !(fit->problems & (SB_NO_SIGNAL | SB_AMBIGUOUS)) &&
           (fit->optics.flip != other->optics.flip || turn_deg > SAME_TURN_DEG);
}

static bool is_better(const sb_fit *wide, const sb_fit *than)
{
    static const double WORTHWHILE_RATIO = 0.9;
    if ((wide->problems | than->problems) & SB_NO_SIGNAL)
        return !(wide->problems & SB_NO_SIGNAL);
    if (than->problems & SB_STRONG_SCATTERING) /* its orientation rests on more reflections */
        return true;
    if (wide->problems & than->problems & SB_AMBIGUOUS)
        return fmin(wide->mirror_sigmas, wide->rival_sigmas) > fmin(than->mirror_sigmas, than->rival_sigmas);
    if (wide->problems != than->problems)
        return !(wide->problems & ~than->problems);
    return wide->noise.optics.rotation_deg < WORTHWHILE_RATIO * than->noise.optics.rotation_deg;
}

static sb_status try_more_frequencies(course *c, sb_fit *fit, sb_error *err)
{
    const size_t more_terms = SB_MIN(8 * c->plan.most_terms, room_terms(c->bright->device));
    if (!(sb_fit_is_loose(fit) || fit->noise.probe_rad > NOTICEABLE_SIGMA_RAD) || sb_explains_poorly(&fit->misfit) ||
        fit->problems & SB_NO_SIGNAL || fit->weakest_signal < LEAST_USEFUL_SIGNAL ||
        fit->frequencies == fit->band_frequencies || more_terms <= 2 * c->plan.most_terms || c->plan.set)
        return SB_OK;
    c->plan.most_terms = more_terms;
    sb_fit found = *fit;
    sb_attempt earlier = c->last;
    earlier.out = &found;
    return attempt(c, earlier.searches == c->searches && !earlier.unfolded ? &earlier : NULL, fit, err);
}

static sb_status try_wide_band(course *c, sb_fit *fit, sb_error *err)
{
    sb_fit wide;
    c->plan.band[1] = WIDE_BAND_HIGH;
    if (!sb_fit_is_loose(fit) ||
        sb_list_band(c->geometry.scan, c->ranking.step, c->plan.band, NULL) == fit->band_frequencies)
        return SB_OK;
    if (fit->signal_sigmas < SB_HOPELESS_SIGMAS) /* a wide band gains little with a large defocus or astigmatism */
        c->searches = SB_SEARCH_USUAL;
    if (sb_fit_is_faint(fit) && c->last.coarse.bin == coarse_bin(c->bright)) /* finer cells showed nothing new */
        c->searches &= ~(unsigned)SB_SEARCH_UNBINNED;
    SB_TRY(attempt(c, NULL, &wide, err));
    if (is_better(&wide, fit) || contradicts(&wide, fit))
        *fit = wide;
    return SB_OK;
}

/* Binning hides large shifts, so a scan that seems empty is ranked again without, and searched for those. */
static sb_status try_unbinned(course *c, sb_fit *fit, sb_error *err)
{
    if (!(fit->problems & SB_NO_SIGNAL) || c->ranking.bin == 1)
        return SB_OK;
    sb_fit unbinned;
    SB_TRY(rank(c, 1, err));
    c->searches = SB_SEARCH_USUAL | SB_SEARCH_UNBINNED;
    const sb_status status = attempt(c, NULL, &unbinned, err);
    if (status != SB_OK) /* its maps can outgrow a limit that suits all else */
        return status == SB_NO_MEMORY ? SB_OK : status;
    if (unbinned.signal_sigmas > fit->signal_sigmas)
        *fit = unbinned;
    c->searches = SB_SEARCH_ALL;
    return try_more_frequencies(c, fit, err);
}

/* Where the model's error far outweighs the noise, a share of the pixels gives the same optics. Only a fit that leaves
 * no doubt at all stands. */
static sb_status try_thinned(const course *c, sb_fit *fit, bool *stands, sb_error *err)
{
    const sb_ranking *ranking = &c->ranking;
    const double cell_px = ranking->bin * ranking->bin, noise = ranking->floor_power * cell_px / c->bright->area_px;
    if (ranking->bin == 1 || c->plan.set ||
        sb_ranked_signal(ranking, c->plan.band) / cell_px < LEAST_THINNED_SIGNAL * noise)
        return SB_OK;
    course thinned = *c;
    thinned.plan.thinned = true;
    thinned.searches = SB_SEARCH_USUAL;
    SB_TRY(attempt(&thinned, NULL, fit, err));
    *stands = !sb_fit_is_loose(fit) && !sb_explains_poorly(&fit->misfit) &&
              fit->noise.probe_rad <= MOST_THINNED_NOISE_SHARE * fit->total.probe_rad;
    return SB_OK;
}

static sb_status run(course *c, sb_fit *fit, sb_error *err)
{
    SB_TRY(rank(c, coarse_bin(c->bright), err));
    bool stands = false;
    SB_TRY(try_thinned(c, fit, &stands, err));
    if (stands)
        return SB_OK;
    SB_TRY(attempt(c, NULL, fit, err));
    if (fit->problems & (SB_WRONG_STEP | SB_TINY_STEP | SB_WRONG_ORIENTATION))
        return SB_OK;
    SB_TRY(try_more_frequencies(c, fit, err));
    SB_TRY(try_wide_band(c, fit, err));
    return try_unbinned(c, fit, err);
}

sb_status sb_fit_optics(sb_bright_field *bright, const sb_fit_request *request, sb_fit *fit, sb_error *err)
{
    const int *scan = bright->region.size;
    if (!sb_can_fit(&request->microscope, scan))
        return sb_fail(
            err, SB_BAD_INPUT,
            "%d x %d positions %g angstroms apart hold too few frequencies to fit; check --step and --region, "
            "or give a --calibration with --no-fit",
            scan[0], scan[1], request->microscope.scan_step_A[0]);
    course c = {.bright = bright, .request = request, .searches = SB_SEARCH_ALL};
    sb_fit_geometry_init(&c.geometry, &request->microscope, scan);
    sb_status status = run(&c, fit, err);
    if (status == SB_OK && request->row_frames && !fit->problems)
        status = sb_test_lines(bright, &c.ranking, request, fit, err);
    if (status == SB_OK)
        fit->spot_count = sb_strongest_spots(&c.ranking, fit->spots);
    if (request->ranking)
        *request->ranking = c.ranking;
    else
        sb_ranking_release(&c.ranking);
    return status;
}
