#include "methods/multislice/trials.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "methods/multislice/images.h"

enum { TRIAL_MODES = 3, MOST_TRIAL_SLICES = 12 };
/* Trials skip positions until their step is about this share of the wavelength over the semiangle. */
static const double TRIAL_STEP = 0.45;
/* Slices must explain this much more of the signal than a single one, and of the noise, which they could by luck. */
static const double WORTH_SLICING = 0.02, WORTH_SLICING_OF_NOISE = 0.003;
/* More modes than the usual must explain this much more of the signal, which is above the trials' scatter. */
static const double WORTH_MORE_MODES = 0.01;
/* Drift strains a raster by about the first share. The second raises the error well above its scatter between fits. */
static const double USUAL_STRAIN = 0.015, STRAIN_STEP = 0.06;
/* A larger strain is likelier to be an error of the optics, which must not distort the image. */
static const double MOST_STRAIN = 0.025;
/* Where the signal is below the noise, smaller steps are tried for as long as they predict better. */
static const double SMALLER_STEP = 0.4, FAINT_SIGNAL = 1;
enum { MOST_SMALLER_STEPS = 3, STEP_TRIAL_PASSES = 3 };

int sb_slices_for(const sb_job *job, const sb_optics *optics, double gap, int most)
{
    const double wanted = ceil(optics->depth_nm * sb_depth_per_nm(optics) / gap);
    const int given = job->options->multislice.slices;
    return given ? SB_MIN(given, most) : wanted > 0 ? (int)fmin(most, fmax(3, wanted)) : 1;
}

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

sb_raster sb_trial_raster(const sb_job *job, int rows, int columns)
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

static sb_status fit_start(sb_trials *s, sb_solver *solver, sb_trial_fit *tried, int passes, sb_error *err)
{
    const sb_job *job = s->job;
    const int slices = sb_slices_for(job, &tried->geometry.optics, SB_TRIAL_GAP, MOST_TRIAL_SLICES);
    const int modes = job->options->multislice.modes ? SB_MIN(job->options->multislice.modes, TRIAL_MODES)
                      : tried->modes                 ? tried->modes
                                                     : TRIAL_MODES;
    sb_wave_grid_orient(&s->grid, &tried->geometry.optics);
    SB_TRY(sb_solver_open(&s->patterns, &tried->geometry, slices, modes, solver, err));
    if (s->range.blank == 0)
        SB_TRY(sb_solver_blank_error(solver, &s->range.blank, err));
    const size_t offset_bytes = solver->positions.offset_count * sizeof *solver->positions.offsets;
    if (s->on_strip)
        memcpy(solver->positions.offsets, s->log->strip_offsets, offset_bytes);
    const int batches = passes * SB_PASS_BATCHES;
    double error = 0;
    sb_pace pace = {0};
    for (int batch = 0; batch < batches; batch++) {
        pace = sb_pace_of(solver, &s->range, s->step, fmin(1, 3.0 * (batches - batch) / batches));
        pace.position_step *= s->refines_offsets;
        if (s->on_strip && !s->refines_offsets)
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
    if (s->on_strip)
        memcpy(s->log->strip_offsets, solver->positions.offsets, offset_bytes);
    tried->fitted_error = solver->state.error / fmax(1, solver->state.count);
    tried->geometry = sb_solver_geometry(solver);
    tried->unexplained = isfinite(error) ? sb_unexplained(&s->range, error) : INFINITY;
    tried->cost = tried->unexplained;
    if (slices > 1)
        tried->cost += WORTH_SLICING + sb_unexplained(&s->range, (1 + WORTH_SLICING_OF_NOISE) * s->range.noise);
    return SB_OK;
}

sb_status sb_trials_fit(sb_trials *s, sb_trial_fit *tried, int passes, sb_error *err)
{
    sb_trial_log *log = s->log;
    if (s->asked < SB_MIN(log->count, SB_MOST_TRIALS)) {
        *tried = log->fits[s->asked];
        s->range.blank = log->blank_error;
    } else {
        sb_solver solver = {0};
        const sb_status status = fit_start(s, &solver, tried, passes, err);
        sb_solver_release(&solver);
        SB_TRY(status);
        log->blank_error = s->range.blank;
        if (log->count < SB_MOST_TRIALS)
            log->fits[log->count++] = *tried;
    }
    s->asked++;
    s->done += passes;
    return SB_OK;
}

/* Where the object has many pixels for each pattern's signal, only small steps keep it from following the noise. */
sb_status sb_trials_choose_step(sb_trials *s, const sb_trial_fit *start, sb_error *err)
{
    double best = INFINITY;
    for (int tries = 0; tries <= MOST_SMALLER_STEPS; tries++, s->step *= SMALLER_STEP) {
        sb_trial_fit tried = *start;
        SB_TRY(sb_trials_fit(s, &tried, STEP_TRIAL_PASSES, err));
        if (s->range.blank > (1 + FAINT_SIGNAL) * s->range.noise)
            return SB_OK;
        if (!(tried.cost < best))
            break;
        best = tried.cost;
    }
    s->step /= SMALLER_STEP;
    return SB_OK;
}

/* The source's blur takes three modes, or six if it is wide, and the spread of the focus one more. A single mode is not
 * tried: it wins a brief trial by learning quickly, and then leaves the blur in the phase. */
sb_status sb_trials_choose_modes(sb_trials *s, const sb_trial_fit *start, int *modes, sb_error *err)
{
    static const int COUNTS[SB_MODE_TRIALS] = {3, 6};
    double unexplained[SB_MODE_TRIALS];
    for (int i = 0; i < SB_MODE_TRIALS; i++) {
        sb_trial_fit tried = {.geometry = start->geometry, .modes = COUNTS[i]};
        SB_TRY(sb_trials_fit(s, &tried, SB_MODE_TRIAL_PASSES, err));
        unexplained[i] = tried.unexplained;
    }
    *modes = COUNTS[unexplained[1] < unexplained[0] - WORTH_MORE_MODES] + 1;
    return SB_OK;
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
sb_status sb_trials_measure_drift(sb_trials *s, sb_geometry *geometry, sb_error *err)
{
    sb_patterns_release(&s->patterns);
    const sb_raster strip = sb_trial_raster(s->job, SB_STRIP_ROWS, SB_STRIP_COLUMNS);
    SB_TRY(sb_patterns_open(s->job, &s->grid, strip, &s->patterns, err));
    sb_trial_fit middle = {.geometry = *geometry};
    s->on_strip = true;
    s->refines_offsets = true; /* jitter would otherwise swamp the strain */
    SB_TRY(sb_trials_fit(s, &middle, SB_JITTER_PASSES, err));
    s->refines_offsets = false;
    *geometry = middle.geometry;
    SB_TRY(sb_trials_fit(s, &middle, SB_STRIP_PASSES, err));
    const double cells = s->grid.total * (double)sb_area(strip.size);
    const double prior = 2 * s->range.noise / cells * pow(STRAIN_STEP / USUAL_STRAIN, 2);
    sb_trial_fit sides[2] = {{.geometry = *geometry}, {.geometry = *geometry}};
    for (int side = 0; side < 2; side++) {
        stretch(s->job, &sides[side].geometry, side ? STRAIN_STEP : -STRAIN_STEP);
        SB_TRY(sb_trials_fit(s, &sides[side], SB_STRIP_PASSES, err));
    }
    const double slope = (sides[1].fitted_error - sides[0].fitted_error) / 2;
    const double curvature = sides[0].fitted_error + sides[1].fitted_error - 2 * middle.fitted_error;
    const double strain = -STRAIN_STEP * slope / (curvature + prior);
    if (curvature > 0 && fabs(strain) < MOST_STRAIN)
        stretch(s->job, geometry, strain);
    return SB_OK;
}
