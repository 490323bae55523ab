/* Depths here are in units of the wavelength over the squared semiangle, which is about the depth resolution. */
#include "methods/multislice/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "methods/multislice/images.h"

enum { MOST_STARTS = 32, TRIAL_SIDE = 24, TRIAL_MODES = 3, MOST_TRIAL_SLICES = 12, MOST_SLICES = 32 };
/* Gaps between slices that keep up with the waves at twice the semiangle, and that roughly do. */
static const double GAP = 0.28, TRIAL_GAP = 0.6;
/* Waves reach at least so many semiangles, and follow a wider detector up to the second figure. */
static const double LEAST_REACH = 1.7, MOST_REACH = 3;
/* Trials skip positions until their step is about this share of the wavelength over the semiangle. */
static const double TRIAL_STEP = 0.45;
/* A fit finds a crystal's thickness from within about a factor of two, and its focus from about this far. */
static const double THICKNESSES[] = {1, 2.5, 5.5}, FOCUS_BASIN = 1.2;
/* Slices must explain this much more of the signal than a single one, and of the noise, which they could by luck. */
static const double WORTH_SLICING = 0.02, WORTH_SLICING_OF_NOISE = 0.003;
/* The noise is known to a few percent, so no signal counts as less than this share of it, nor any rest as less than
 * this share of the signal. */
static const double LEAST_SIGNAL = 0.03, LEAST_REST = 0.03;
/* The optics move by this much in a batch, once so many batches have made an object. */
static const double GLOBAL_STEP_RAD = 0.1, WARMING_BATCHES = 30;
/* Drift strains a raster by about the first share. The second raises the error well above its scatter between fits. */
static const double USUAL_STRAIN = 0.015, STRAIN_STEP = 0.06, MOST_STRAIN = 0.03;
enum { STRIP_ROWS = 96, STRIP_COLUMNS = 16, STRIP_PASSES = 2, JITTER_PASSES = 4 };
/* On faint patterns, smaller steps are tried for as long as they predict better. */
static const double SMALLER_STEP = 0.4, FAINT_SIGNAL = 1;
enum { MOST_SMALLER_STEPS = 3, STEP_TRIAL_PASSES = 3 };

bool sb_branch_is_known(const sb_job *job)
{
    return job->options->no_fit || !isnan(job->options->given.rotation_deg) ||
           (sb_direct_fit_serves(job) && sb_branch_sigmas(&job->direct) >= SB_LEAST_BRANCH_SIGMAS &&
            job->direct.skew_sigmas > -SB_LEAST_BRANCH_SIGMAS);
}

double sb_unexplained(const sb_error_range *range, double error)
{
    return (error - range->noise) / fmax(range->blank - range->noise, LEAST_SIGNAL * range->noise);
}

/* The deeper the stack, the less a change that all slices share adds up at the detector, and the larger it may be.
 * A crystal needs such steps, and its slices kept alike, to get past the faint image that fits almost as well. Large
 * steps chase noise, so faint patterns take small ones. */
sb_pace sb_pace_of(const sb_solver *s, const sb_error_range *range, double factor, double share)
{
    const double slices = s->model.shape.slices;
    const double depth = fmin(s->state.globals[SB_AT_THICKNESS], slices - 1);
    const double clear = fmin(1, sqrt(fmax(LEAST_SIGNAL, range->blank / range->noise - 1)));
    const double step = share * clear * factor;
    const int batches = s->state.batches;
    /* Until there is an object, the optics can only learn to make up for its lack. */
    const double ready = fmin(1, batches / WARMING_BATCHES);
    const bool weak = s->patterns->grid->weak;
    return (sb_pace){.common_step = step * (0.7 + (weak ? 0.5 : 2) * depth),
                     .own_step = step / sqrt(share) * (weak ? 1.5 : 0.3),
                     .probe_step = batches < SB_PASS_BATCHES / 2 ? 0 : share * clear,
                     .position_step = 0.7,
                     .global_step_rad = share * clear * ready * ready * GLOBAL_STEP_RAD,
                     .gap_period = 1};
}

/* ---- Starts ---- */

typedef struct {
    sb_geometry geometry;
    bool turned;              /* onto the other branch than the direct fit's */
    double unexplained, cost; /* the second with a penalty for slices */
    double skewness;
    double fitted_error; /* the mean over its last pass */
} start;

typedef struct {
    const sb_job *job;
    sb_wave_grid grid;
    sb_patterns patterns;
    sb_error_range range;
    start starts[MOST_STARTS];
    int count;
    double step;
    float (*offsets)[2]; /* of the positions, for trials on the strip, which hold the optics; else NULL */
    bool refines_offsets;
    double done, total; /* passes */
} search;

static int slices_for(const sb_job *job, const sb_optics *optics, double gap, int most)
{
    const double wanted = ceil(optics->depth_nm * sb_depth_per_nm(optics) / gap);
    const int given = job->options->multislice.slices;
    return given ? SB_MIN(given, most) : wanted > 0 ? (int)fmin(most, fmax(3, wanted)) : 1;
}

static void add_start(search *s, sb_optics optics, bool turned, double thickness_nm, double defocus_nm)
{
    const double per_nm = sb_depth_per_nm(&optics);
    optics.depth_nm = thickness_nm;
    if (isnan(s->job->options->given.lens_nm[0]))
        optics.lens_nm[0] = defocus_nm;
    for (const start *other = s->starts; other < s->starts + s->count; other++)
        if (other->turned == turned && other->geometry.optics.depth_nm == thickness_nm &&
            fabs(other->geometry.optics.lens_nm[0] - optics.lens_nm[0]) * per_nm < FOCUS_BASIN / 2)
            return;
    if (s->count < MOST_STARTS)
        s->starts[s->count++] = (start){.geometry = {.optics = optics}, .turned = turned};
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
        add_start(s, *optics, turned, fmax(optics->depth_nm, TRIAL_GAP * unit_nm), optics->lens_nm[0]);
    else
        for (size_t i = 0; i < SB_COUNT(THICKNESSES); i++)
            add_thick_starts(s, optics, turned, THICKNESSES[i] * unit_nm);
}

static void list_starts(search *s)
{
    const sb_job *job = s->job;
    const sb_optics optics = sb_direct_fit_serves(job) ? job->optics : plain_optics(job);
    add_branch_starts(s, &optics, false);
    if (sb_branch_is_known(job))
        return;
    sb_optics other = sb_optics_other_branch(&optics);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (!isnan(job->options->given.lens_nm[term])) {
            other.lens_nm[term] = optics.lens_nm[term];
            other.lens_deg[term] = optics.lens_deg[term];
        }
    add_branch_starts(s, &other, true);
}

/* ---- Trials ---- */

/* How much the centre of mass varies over a raster. */
static double contrast_of(const sb_job *job, const sb_raster *r)
{
    const size_t columns = (size_t)job->scan->reader->info.scan[1];
    double contrast = 0;
    for (int axis = 0; axis < 2; axis++) {
        double sum = 0, squares = 0, count = 0;
        for (int row = 0; row < r->size[0]; row++)
            for (int column = 0; column < r->size[1]; column++) {
                const size_t at =
                    (r->first[0] + row * r->stride[0]) * columns + r->first[1] + (size_t)column * r->stride[1];
                const double move_px = job->measured.moves_px[axis][at];
                if (!job->measured.unusable[at] && isfinite(move_px)) {
                    sum += move_px;
                    squares += move_px * move_px;
                    count++;
                }
            }
        contrast += count ? squares - sum * sum / count : 0;
    }
    return contrast;
}

/* The part with the most contrast, clear of the flyback at the start of each row. */
static sb_raster trial_raster(const sb_job *job, int rows, int columns)
{
    const sb_region *region = &job->measured.region;
    sb_raster best = {0}, r = {0};
    int room[2];
    for (int axis = 0; axis < 2; axis++) {
        const double stride = TRIAL_STEP / (job->optics.scan_step_A[axis] * sb_aperture_per_A(&job->optics));
        r.size[axis] = SB_MIN(axis ? columns : rows, region->size[axis]);
        const int most = region->size[axis] / r.size[axis];
        r.stride[axis] = (int)fmax(1, fmin(stride, most));
        room[axis] = region->size[axis] - r.size[axis] * r.stride[axis];
    }
    double most_contrast = -1;
    for (int down = 0; down <= 4; down++)
        for (int across = 1; across <= 4; across++) {
            r.first[0] = region->first[0] + room[0] * down / 4;
            r.first[1] = region->first[1] + room[1] * across / 4;
            const double contrast = contrast_of(job, &r);
            if (contrast > most_contrast) {
                most_contrast = contrast;
                best = r;
            }
        }
    return best;
}

static double skewness_of(const float *slices, size_t area, int count)
{
    double powers[3] = {0};
    for (size_t i = 0; i < area; i++) {
        double sum = 0;
        for (int slice = 0; slice < count; slice++)
            sum += slices[slice * area + i];
        for (int n = 0; n < 3; n++)
            powers[n] += pow(sum, n + 1) / (double)area;
    }
    const double mean = powers[0], variance = powers[1] - mean * mean;
    return variance > 0 ? (powers[2] - 3 * mean * variance - pow(mean, 3)) / pow(variance, 1.5) : 0;
}

static sb_status measure_skewness(sb_solver *solver, double *skewness, sb_error *err)
{
    const sb_slice_view view = sb_slice_view_of(solver, 2);
    float *slices = NULL;
    SB_NEW_IN(slices, &solver->scope, sb_area(view.size) * view.slices, "the search", err);
    SB_TRY(sb_sample_slices(solver, &view, slices, err));
    *skewness = skewness_of(slices, sb_area(view.size), view.slices);
    return SB_OK;
}

/* Each trial starts from an empty specimen, so one with poor optics leaves no mark on the next. */
static sb_status fit_start(search *s, sb_solver *solver, start *tried, int passes, sb_error *err)
{
    const sb_job *job = s->job;
    const int slices = slices_for(job, &tried->geometry.optics, TRIAL_GAP, MOST_TRIAL_SLICES);
    const int modes =
        job->options->multislice.modes ? SB_MIN(job->options->multislice.modes, TRIAL_MODES) : TRIAL_MODES;
    sb_wave_grid_orient(&s->grid, &tried->geometry.optics);
    SB_TRY(sb_solver_open(&s->patterns, &tried->geometry, slices, modes, solver, err));
    if (s->range.blank == 0)
        SB_TRY(sb_solver_blank_error(solver, &s->range.blank, err));
    const size_t offset_bytes = solver->positions.offset_count * sizeof *s->offsets;
    if (s->offsets)
        memcpy(solver->positions.offsets, s->offsets, offset_bytes);
    const int batches = passes * SB_PASS_BATCHES;
    double error = 0;
    sb_pace pace = {0};
    for (int batch = 0; batch < batches; batch++) {
        pace = sb_pace_of(solver, &s->range, s->step, fmin(1, 3.0 * (batches - batch) / batches));
        pace.position_step *= s->refines_offsets;
        if (s->offsets && !s->refines_offsets)
            pace.global_step_rad = pace.probe_step = 0;
        if (s->refines_offsets && batch % SB_PASS_BATCHES == SB_PASS_BATCHES / 2)
            SB_TRY(sb_solver_judge(solver, &pace, &error, err)); /* for the curvature */
        if (batch == batches - SB_PASS_BATCHES)
            solver->state.error = solver->state.count = 0;
        SB_TRY(sb_report(solver->device->host, "searching",
                         fmin(1, (s->done + (double)batch / SB_PASS_BATCHES) / s->total), err));
        SB_TRY(sb_solver_step(solver, &pace, err));
    }
    SB_TRY(sb_solver_judge(solver, &pace, &error, err));
    SB_TRY(measure_skewness(solver, &tried->skewness, err));
    if (s->offsets)
        memcpy(s->offsets, solver->positions.offsets, offset_bytes);
    s->done += passes;
    tried->fitted_error = solver->state.error / fmax(1, solver->state.count);
    tried->geometry = sb_solver_geometry(solver);
    tried->unexplained = isfinite(error) ? sb_unexplained(&s->range, error) : INFINITY;
    tried->cost = tried->unexplained;
    if (slices > 1)
        tried->cost += WORTH_SLICING + sb_unexplained(&s->range, (1 + WORTH_SLICING_OF_NOISE) * s->range.noise);
    return SB_OK;
}

static sb_status try_start(search *s, start *tried, int passes, sb_error *err)
{
    sb_solver solver = {0};
    const sb_status status = fit_start(s, &solver, tried, passes, err);
    sb_solver_release(&solver);
    return status;
}

static int by_cost(const void *a, const void *b)
{
    const double left = ((const start *)a)->cost, right = ((const start *)b)->cost;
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
        SB_TRY(try_start(s, &s->starts[kept++], passes, err));
    }
    s->count = kept;
    qsort(s->starts, (size_t)s->count, sizeof *s->starts, by_cost);
    return SB_OK;
}

/* Where the object has many pixels for each pattern's signal, only small steps keep it from following the noise. */
static sb_status choose_step(search *s, int passes, sb_error *err)
{
    double best = INFINITY;
    for (int tries = 0; tries <= MOST_SMALLER_STEPS; tries++, s->step *= SMALLER_STEP) {
        start tried = s->starts[0];
        SB_TRY(try_start(s, &tried, passes, err));
        if (s->range.blank > (1 + FAINT_SIGNAL) * s->range.noise)
            return SB_OK;
        if (!(tried.cost < best))
            break;
        best = tried.cost;
    }
    s->step /= SMALLER_STEP;
    return SB_OK;
}

static double farthest_nm(const sb_optics *optics)
{
    return fabs(optics->lens_nm[0]) + optics->lens_nm[1] + optics->depth_nm / 2;
}

static void choose_grid(const sb_job *job, double defocus_nm, double most_reach, int *side, int *bin)
{
    const sb_multislice_options *given = &job->options->multislice;
    const sb_optics *optics = &job->optics;
    const int *detector = job->scan->reader->info.detector;
    const double reach = 0.5 * SB_MIN(detector[0], detector[1]) * optics->detector_step_mrad / optics->semiangle_mrad;
    *bin = given->detector_bin ? given->detector_bin : sb_wave_bin(optics, defocus_nm);
    *side = given->grid ? given->grid : sb_wave_side(optics, *bin, fmax(LEAST_REACH, fmin(most_reach, 0.95 * reach)));
}

static double rest_ratio(const start *rival, const start *best)
{
    return 1 + (rival->unexplained - best->unexplained) / fmax(LEAST_REST, best->unexplained);
}

/* A thin specimen's other branch fits as well, with the phase negated. Then only the peaks of atoms tell them apart. */
static void choose_start(const search *s, sb_multislice_plan *plan)
{
    const start *best = s->starts, *rival = best;
    while (rival < s->starts + s->count - 1 && rival->turned == best->turned)
        rival++;
    if (rival->turned != best->turned) {
        if (rest_ratio(rival, best) < SB_CLEAR_RIVAL_RATIO && rival->skewness > best->skewness) {
            best = rival;
            rival = s->starts;
        }
        plan->rival_ratio = rest_ratio(rival, best);
        plan->skewness_lead = best->skewness - rival->skewness;
    }
    plan->start = best->geometry;
}

/* A stretched raster out of focus looks like astigmatism, so that changes with it. */
static void stretch(const sb_job *job, sb_geometry *geometry, double strain)
{
    double rim_rad[SB_LENS_VALUES];
    geometry->distortion[0] += strain / 2;
    geometry->distortion[3] -= strain / 2;
    sb_lens_to_rim(&geometry->optics, rim_rad);
    rim_rad[1] += strain / 2 * rim_rad[0];
    if (isnan(job->options->given.lens_nm[1]))
        sb_lens_from_rim(rim_rad, &geometry->optics);
}

/* Drift stretches the raster. An object that has formed on a wrong raster holds it there, so slopes cannot mend that.
 * Instead, three fits from nothing on a strip down the scan give a parabola. A shear found this way is not reliable. */
static sb_status measure_drift(sb_scope *scope, search *s, sb_geometry *geometry, sb_error *err)
{
    sb_patterns_release(&s->patterns);
    SB_TRY(sb_patterns_open(s->job, &s->grid, trial_raster(s->job, STRIP_ROWS, STRIP_COLUMNS), &s->patterns, err));
    sb_positions positions;
    SB_TRY(sb_positions_make(scope, s->patterns.raster, &geometry->optics, &positions, err));
    start middle = {.geometry = *geometry};
    s->offsets = positions.offsets;
    s->refines_offsets = true; /* jitter would otherwise swamp the strain */
    SB_TRY(try_start(s, &middle, JITTER_PASSES, err));
    s->refines_offsets = false;
    *geometry = middle.geometry;
    SB_TRY(try_start(s, &middle, STRIP_PASSES, err));
    const double cells = s->grid.total * (double)sb_area(s->patterns.raster.size);
    const double prior = 2 * s->range.noise / cells * pow(STRAIN_STEP / USUAL_STRAIN, 2);
    start sides[2] = {{.geometry = *geometry}, {.geometry = *geometry}};
    for (int side = 0; side < 2; side++) {
        stretch(s->job, &sides[side].geometry, side ? STRAIN_STEP : -STRAIN_STEP);
        SB_TRY(try_start(s, &sides[side], STRIP_PASSES, err));
    }
    const double slope = (sides[1].fitted_error - sides[0].fitted_error) / 2;
    const double curvature = sides[0].fitted_error + sides[1].fitted_error - 2 * middle.fitted_error;
    if (curvature > 0)
        stretch(s->job, geometry, fmax(-MOST_STRAIN, fmin(MOST_STRAIN, -STRAIN_STEP * slope / (curvature + prior))));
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
        s->total += SB_MIN(s->count, ROUNDS[i].most_a_branch * branches) * ROUNDS[i].passes;
    s->total += measures_drift(job) * (JITTER_PASSES + 3 * STRIP_PASSES);
    int side = 0, bin = 0;
    choose_grid(job, defocus_nm, LEAST_REACH, &side, &bin);
    SB_TRY(sb_wave_grid_make(scope, job, &job->optics, side, bin, &s->grid, err));
    SB_TRY(sb_patterns_open(job, &s->grid, trial_raster(job, TRIAL_SIDE, TRIAL_SIDE), &s->patterns, err));
    s->range.noise = s->grid.noise_error;
    if (sb_direct_fit_serves(job) && job->options->multislice.update_step == 0)
        SB_TRY(choose_step(s, STEP_TRIAL_PASSES, err));
    for (size_t i = first; i < end; i++)
        SB_TRY(run_round(s, ROUNDS[i].most_a_branch, ROUNDS[i].passes, err));
    choose_start(s, plan);
    return measures_drift(job) ? measure_drift(scope, s, &plan->start, err) : SB_OK;
}

sb_status sb_multislice_plan_make(const sb_job *job, sb_multislice_plan *plan, sb_error *err)
{
    const sb_multislice_options *given = &job->options->multislice;
    sb_scope scope = {.host = &job->scan->context->host};
    search *s = NULL;
    SB_NEW_IN(s, &scope, 1, "the search", err);
    s->job = job;
    s->step = given->update_step > 0 ? given->update_step : 1;
    *plan = (sb_multislice_plan){.start = {.optics = job->optics}, .rival_ratio = NAN, .skewness_lead = NAN};
    const bool searches = !job->options->no_fit && !(job->direct.fit.problems & SB_NO_SIGNAL);
    const sb_status status = searches ? run_search(&scope, s, plan, err) : SB_OK;
    plan->step = s->step;
    sb_patterns_release(&s->patterns);
    SB_TRY(sb_scope_end(&scope, status));
    sb_optics *optics = &plan->start.optics;
    if (given->thickness_nm > 0)
        optics->depth_nm = given->thickness_nm;
    choose_grid(job, farthest_nm(optics), MOST_REACH, &plan->side, &plan->bin);
    plan->slices = given->slices ? given->slices : slices_for(job, optics, GAP, MOST_SLICES);
    /* The source's blur takes three modes, and the spread of the focus a fourth. */
    plan->modes = given->modes ? given->modes : job->direct.fit.problems & SB_NO_SIGNAL ? 1 : 4;
    return SB_OK;
}
