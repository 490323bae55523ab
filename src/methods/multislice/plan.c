/* Depths here are in units of the wavelength over the squared semiangle, which is about the depth resolution. */
#include "methods/multislice/plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* The source's blur takes three modes, and the spread of the focus a fourth. */
enum { USUAL_MODES = 4 };
enum { MOST_STARTS = 32, TRIAL_SIDE = 24, MOST_SLICES = 32 };
/* A gap between slices that keeps up with the waves at twice the semiangle. */
static const double GAP = 0.28;
/* Waves reach at least so many semiangles, and follow a wider detector up to the second figure. */
static const double LEAST_REACH = 1.7, MOST_REACH = 3;
/* A single slice is cheap, so its pixels take all that the disk passes on. */
static const double LEAST_THIN_REACH = 2.1;
/* A fit finds a crystal's thickness from within about a factor of two, and its focus from about this far. */
static const double THICKNESSES[] = {1, 2.5, 5.5}, FOCUS_BASIN = 1.2;
/* The noise is known to a few percent, so no fit counts as leaving less than this share of the signal. */
static const double LEAST_REST = 0.03;
/* The factor by which other scan steps are tried. */
static const double OTHER_STEP = 1.25;

typedef struct {
    const sb_job *job;
    sb_trials trials;
    sb_trial_fit starts[MOST_STARTS];
    int count;
} search;

bool sb_branch_is_known(const sb_job *job)
{
    return job->options->no_fit || !isnan(job->options->given.rotation_deg) ||
           (sb_direct_fit_serves(job) && sb_branch_sigmas(&job->direct) >= SB_LEAST_BRANCH_SIGMAS &&
            job->direct.skew_sigmas > -SB_LEAST_BRANCH_SIGMAS);
}

/* ---- Starts ---- */

static void add_start(search *s, sb_optics optics, bool turned, double thickness_nm, double defocus_nm)
{
    const double per_nm = sb_depth_per_nm(&optics);
    optics.depth_nm = thickness_nm;
    if (isnan(s->job->options->given.lens_nm[0]))
        optics.lens_nm[0] = defocus_nm;
    for (const sb_trial_fit *other = s->starts; other < s->starts + s->count; other++)
        if (other->turned == turned && other->geometry.optics.depth_nm == thickness_nm &&
            fabs(other->geometry.optics.lens_nm[0] - optics.lens_nm[0]) * per_nm < FOCUS_BASIN / 2)
            return;
    if (s->count < MOST_STARTS)
        s->starts[s->count++] = (sb_trial_fit){.geometry = {.optics = optics}, .turned = turned};
}

/* A direct fit locks on one depth of a thick specimen, which may be any; and users focus near the entrance face. */
static void add_thick_starts(search *s, const sb_optics *optics, bool turned, double thickness_nm)
{
    const double direct_nm = optics->lens_nm[0], basin_nm = FOCUS_BASIN / sb_depth_per_nm(optics);
    add_start(s, *optics, turned, thickness_nm, direct_nm);
    add_start(s, *optics, turned, thickness_nm, direct_nm + 0.4 * thickness_nm);
    if (s->job->options->multislice.thickness_nm > 0)
        add_start(s, *optics, turned, thickness_nm, direct_nm - 0.4 * thickness_nm);
    if (!sb_direct_fit_serves(s->job))
        add_start(s, *optics, turned, thickness_nm, thickness_nm / 2 + (fabs(direct_nm) > basin_nm ? basin_nm / 2 : 0));
}

/* Strong scattering gives the direct fit false higher orders and a false tilt. */
static sb_optics plain_optics(const sb_job *job)
{
    sb_optics optics = job->optics;
    for (int term = 2; term < SB_LENS_TERMS; term++)
        if (isnan(job->options->given.lens_nm[term]))
            optics.lens_nm[term] = optics.lens_deg[term] = 0;
    optics.tilt_mrad[0] = optics.tilt_mrad[1] = 0;
    return optics;
}

static void add_branch_starts(search *s, const sb_optics *optics, bool turned)
{
    const sb_multislice_options *given = &s->job->options->multislice;
    const double unit_nm = 1 / sb_depth_per_nm(optics);
    if (given->thickness_nm > 0) {
        add_thick_starts(s, optics, turned, given->thickness_nm);
        return;
    }
    if (given->slices == 1 ||
        (!given->slices && (s->job->options->no_tilt || !(s->job->direct.fit.problems & SB_STRONG_SCATTERING))))
        add_start(s, *optics, turned, 0, optics->lens_nm[0]);
    if (given->slices == 1 || (s->job->options->no_tilt && !given->slices))
        return;
    if (sb_direct_fit_serves(s->job))
        add_start(s, *optics, turned, fmax(optics->depth_nm, SB_TRIAL_GAP * unit_nm), optics->lens_nm[0]);
    else
        for (size_t i = 0; i < SB_COUNT(THICKNESSES); i++)
            add_thick_starts(s, optics, turned, THICKNESSES[i] * unit_nm);
}

static void list_starts(search *s)
{
    const sb_job *job = s->job;
    const sb_optics optics = sb_direct_fit_serves(job) ? job->optics : plain_optics(job);
    add_branch_starts(s, &optics, false);
    if (sb_branch_is_known(job) && sb_direct_fit_serves(job)) /* else the other branch also tests a given rotation */
        return;
    sb_optics other = sb_optics_other_branch(&optics);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (!isnan(job->options->given.lens_nm[term])) {
            other.lens_nm[term] = optics.lens_nm[term];
            other.lens_deg[term] = optics.lens_deg[term];
        }
    add_branch_starts(s, &other, true);
}

/* ---- Rounds of trials ---- */

static int by_cost(const void *a, const void *b)
{
    const double left = ((const sb_trial_fit *)a)->cost, right = ((const sb_trial_fit *)b)->cost;
    return (left > right) - (left < right);
}

/* Fits the best few of each branch, and sorts them. */
static sb_status run_round(search *s, int most_a_branch, int passes, sb_error *err)
{
    int kept = 0, of_branch[2] = {0, 0};
    for (int i = 0; i < s->count; i++) {
        if (of_branch[s->starts[i].turned]++ >= most_a_branch)
            continue;
        s->starts[kept] = s->starts[i];
        SB_TRY(sb_trials_fit(&s->trials, &s->starts[kept++], passes, err));
    }
    s->count = kept;
    qsort(s->starts, (size_t)s->count, sizeof *s->starts, by_cost);
    return SB_OK;
}

static double farthest_nm(const sb_optics *optics)
{
    return fabs(optics->lens_nm[0]) + optics->lens_nm[1] + optics->depth_nm / 2;
}

static void choose_grid(const sb_job *job, double defocus_nm, double least_reach, double most_reach, int *side,
                        int *bin)
{
    const sb_multislice_options *given = &job->options->multislice;
    const sb_optics *optics = &job->optics;
    const int *detector = job->scan->reader->info.detector;
    const double reach = 0.5 * SB_MIN(detector[0], detector[1]) * optics->detector_step_mrad / optics->semiangle_mrad;
    *bin = given->detector_bin ? given->detector_bin : sb_wave_bin(optics, defocus_nm);
    *side = given->grid ? given->grid : sb_wave_side(optics, *bin, fmax(least_reach, fmin(most_reach, 0.95 * reach)));
}

static double rest_ratio(const sb_trial_fit *rival, const sb_trial_fit *best)
{
    const double offset = fmax(0, LEAST_REST - fmin(rival->unexplained, best->unexplained));
    return (rival->unexplained + offset) / (best->unexplained + offset);
}

/* A thin specimen's other branch fits as well, with the phase negated. Then only the peaks of atoms tell them apart. */
static const sb_trial_fit *choose_start(const search *s, sb_multislice_plan *plan)
{
    const sb_trial_fit *best = s->starts, *rival = best;
    while (rival < s->starts + s->count - 1 && rival->turned == best->turned)
        rival++;
    if (rival->turned != best->turned) {
        const bool more_like_atoms = rest_ratio(rival, best) < SB_CLEAR_RIVAL_RATIO && rival->skewness > best->skewness;
        if (sb_branch_is_known(s->job) ? best->turned : more_like_atoms) {
            best = rival;
            rival = s->starts;
        }
        plan->rival_ratio = rest_ratio(rival, best);
        plan->skewness_lead = best->skewness - rival->skewness;
    }
    plan->start = best->geometry;
    return best;
}

/* A thick crystal also fits fairly well with a wrong step and a thickness to match, unseen by the direct fit. */
static sb_status try_other_steps(search *s, const sb_trial_fit *best, int passes, sb_multislice_plan *plan,
                                 sb_error *err)
{
    for (int side = 0; side < 2; side++) {
        const double factor = side ? OTHER_STEP : 1 / OTHER_STEP;
        sb_trial_fit other = *best;
        sb_optics *optics = &other.geometry.optics;
        optics->scan_step_A[0] *= factor;
        optics->scan_step_A[1] *= factor;
        optics->lens_nm[0] *= factor;
        optics->depth_nm *= factor;
        SB_TRY(sb_trials_fit(&s->trials, &other, passes, err));
        if (!(rest_ratio(&other, best) > plan->other_step_ratio)) {
            plan->other_step_ratio = rest_ratio(&other, best);
            plan->other_step_factor = factor;
        }
    }
    return SB_OK;
}

/* In a short scan, a strain moves nothing by much. */
static bool measures_drift(const sb_job *job)
{
    return job->measured.region.size[0] > 2 * TRIAL_SIDE;
}

static sb_status run_search(sb_scope *scope, search *s, sb_multislice_plan *plan, sb_error *err)
{
    static const struct {
        int most_a_branch, passes;
    } ROUNDS[] = {{MOST_STARTS, 1}, {3, 2}, {1, 3}};
    const sb_job *job = s->job;
    list_starts(s);
    plan->starts = s->count;
    const int branches = 1 + s->starts[s->count - 1].turned;
    const size_t first = s->count > ROUNDS[1].most_a_branch * branches ? 0 : 1;
    const size_t end = sb_direct_fit_serves(job) && branches == 1 ? 2 : 3;
    double defocus_nm = 0;
    for (int i = 0; i < s->count; i++)
        defocus_nm = fmax(defocus_nm, farthest_nm(&s->starts[i].geometry.optics));
    for (size_t i = first; i < end; i++)
        s->trials.total += SB_MIN(s->count, ROUNDS[i].most_a_branch * branches) * ROUNDS[i].passes;
    s->trials.total += measures_drift(job) * SB_DRIFT_PASSES + !sb_direct_fit_serves(job) * 2 * ROUNDS[end - 1].passes;
    s->trials.total += !job->options->multislice.modes * SB_MODE_TRIALS * SB_MODE_TRIAL_PASSES;
    int side = 0, bin = 0;
    choose_grid(job, defocus_nm, LEAST_REACH, LEAST_REACH, &side, &bin);
    SB_TRY(sb_wave_grid_make(scope, job, &job->optics, side, bin, &s->trials.grid, err));
    SB_TRY(
        sb_patterns_open(job, &s->trials.grid, sb_trial_raster(job, TRIAL_SIDE, TRIAL_SIDE), &s->trials.patterns, err));
    s->trials.range.noise = s->trials.grid.noise_error;
    if (sb_direct_fit_serves(job) && job->options->multislice.update_step == 0)
        SB_TRY(sb_trials_choose_step(&s->trials, s->starts, err));
    for (size_t i = first; i < end; i++)
        SB_TRY(run_round(s, ROUNDS[i].most_a_branch, ROUNDS[i].passes, err));
    const sb_trial_fit *best = choose_start(s, plan);
    if (!sb_direct_fit_serves(job))
        SB_TRY(try_other_steps(s, best, ROUNDS[end - 1].passes, plan, err));
    if (!job->options->multislice.modes)
        SB_TRY(sb_trials_choose_modes(&s->trials, best, &plan->modes, err));
    return measures_drift(job) ? sb_trials_measure_drift(&s->trials, &plan->start, err) : SB_OK;
}

sb_status sb_multislice_plan_make(const sb_job *job, sb_trial_log *log, sb_multislice_plan *plan, sb_error *err)
{
    const sb_multislice_options *given = &job->options->multislice;
    sb_scope scope = {.host = &job->scan->context->host};
    search *s = NULL;
    SB_NEW_IN(s, &scope, 1, "the search", err);
    if (log->rotation_deg != job->optics.rotation_deg || log->defocus_nm != job->optics.lens_nm[0])
        *log = (sb_trial_log){.rotation_deg = job->optics.rotation_deg, .defocus_nm = job->optics.lens_nm[0]};
    s->job = s->trials.job = job;
    s->trials.log = log;
    s->trials.step = given->update_step > 0 ? given->update_step : 1;
    *plan = (sb_multislice_plan){
        .start = {.optics = job->optics}, .rival_ratio = NAN, .skewness_lead = NAN, .other_step_ratio = NAN};
    const bool searches = !job->options->no_fit && !(job->direct.fit.problems & SB_NO_SIGNAL);
    const sb_status status = searches ? run_search(&scope, s, plan, err) : SB_OK;
    plan->step = s->trials.step;
    sb_patterns_release(&s->trials.patterns);
    SB_TRY(sb_scope_end(&scope, status));
    sb_optics *optics = &plan->start.optics;
    if (given->thickness_nm > 0)
        optics->depth_nm = given->thickness_nm;
    choose_grid(job, farthest_nm(optics), optics->depth_nm > 0 ? LEAST_REACH : LEAST_THIN_REACH, MOST_REACH,
                &plan->side, &plan->bin);
    plan->slices = given->slices ? given->slices : sb_slices_for(job, optics, GAP, MOST_SLICES);
    if (!plan->modes) /* there was no trial of them */
        plan->modes = given->modes ? given->modes : job->direct.fit.problems & SB_NO_SIGNAL ? 1 : USUAL_MODES;
    return SB_OK;
}
