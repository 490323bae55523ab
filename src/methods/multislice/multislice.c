/* Multislice ptychography, stage by stage: the direct fit, a search for where to start, the passes, and the verdict. */
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "methods/multislice/checkpoint.h"
#include "methods/multislice/images.h"
#include "methods/multislice/verdict.h"
#include "optics/optics.h"

typedef struct {
    sb_job *job;
    sb_checkpoint reached;
    bool resumed;
    bool restoring; /* the file is still ahead of the solver */
    sb_wave_grid grid;
    sb_patterns patterns;
    sb_solver solver;
    sb_course course;
} fitting;

static sb_status add_slices(fitting *f, sb_error *err)
{
    const sb_slice_view view = sb_slice_view_of(&f->solver, f->job->options->upsample);
    const size_t area = sb_area(view.size);
    float *slices = NULL, *sum = NULL;
    SB_TRY(sb_image_list_add(f->job->images, "phase", view.size, view.pixel_A, &sum, err));
    SB_TRY(sb_image_list_add_stack(f->job->images, "phase_slices", view.size, view.pixel_A, view.slices, view.slice_A,
                                   &slices, err));
    SB_TRY(sb_sample_slices(&f->solver, &view, slices, err));
    for (int slice = 0; slice < view.slices; slice++, slices += area)
        for (size_t i = 0; i < area; i++)
            sum[i] += slices[i];
    json_object_set_new(f->job->record, "upsample", json_integer(view.upsample));
    return SB_OK;
}

static json_t *unexplained_shares(const sb_course *course, const float *errors)
{
    json_t *shares = json_array();
    for (int pass = 0; pass < course->passes; pass++)
        json_array_append_new(shares, sb_json_number(sb_unexplained(&course->range, errors[pass])));
    return shares;
}

static void record_fit(const fitting *f, const double *mode_shares, double shift_A)
{
    const sb_multislice_plan *plan = &f->reached.plan;
    const sb_error_range *range = &f->course.range;
    json_t *shares = json_array(), *record = f->job->record;
    for (int mode = 0; mode < plan->modes; mode++)
        json_array_append_new(shares, sb_json_number(mode_shares[mode]));
    json_object_update_new(record, json_pack("{sisisisisisisfsbso}", "grid", plan->side, "detector_bin", plan->bin,
                                             "slices", plan->slices, "modes", plan->modes, "passes", f->course.passes,
                                             "starts", plan->starts, "update_step", plan->step, "resumed", f->resumed,
                                             "mode_shares", shares));
    sb_json_put_number(record, "thickness_nm", f->job->optics.depth_nm);
    sb_json_put_number(record, "background_share", f->solver.state.globals[SB_AT_BACKGROUND]);
    sb_json_put_number(record, "position_shift_A", shift_A);
    sb_json_put_number(record, "signal_over_noise", range->blank / range->noise - 1);
    json_object_set_new(record, "unexplained_fitted", unexplained_shares(&f->course, f->course.fitted));
    json_object_set_new(record, "unexplained_held_out", unexplained_shares(&f->course, f->course.held_out));
}

/* The direct image and its agreement are recorded for the optics that are saved. */
static sb_status remake_direct_image(sb_job *job, sb_error *err)
{
    sb_direct_solution *direct = &job->direct;
    const sb_image_request request = {.method = SB_METHOD_SSB,
                                      .upsample = direct->image.sums.upsample,
                                      .agreement = true,
                                      .loss = job->options->loss};
    sb_direct_image_release(&direct->image);
    SB_TRY(sb_direct_image_make(&direct->bright, &job->optics, &request, &direct->image, err));
    return sb_direct_image_phase(&direct->image, (float *)sb_image_list_find(job->images, "direct_phase")->values, err);
}

static sb_status finish(fitting *f, sb_error *err)
{
    double mode_shares[SB_MOST_MODES], shift_A = 0;
    SB_TRY(add_slices(f, err));
    SB_TRY(sb_add_probe_modes(&f->solver, f->job->images, mode_shares, err));
    SB_TRY(sb_add_position_shifts(&f->solver, f->job->images, &shift_A, err));
    f->job->optics = sb_optics_in_view(&f->solver);
    record_fit(f, mode_shares, shift_A);
    SB_TRY(remake_direct_image(f->job, err));
    sb_job_lap(f->job, "multislice");
    return sb_multislice_judge(f->job, &f->reached.plan, &f->course, err);
}

static sb_status fit(sb_scope *scope, fitting *f, sb_error *err)
{
    sb_job *job = f->job;
    const sb_multislice_plan *plan = &f->reached.plan;
    const sb_region r = job->measured.region;
    const sb_raster raster = {.first = {r.first[0], r.first[1]}, .size = {r.size[0], r.size[1]}, .stride = {1, 1}};
    SB_TRY(sb_checkpoint_read(job, &f->reached, &f->resumed, err));
    f->restoring = f->reached.in_passes;
    if (!f->restoring)
        SB_TRY(sb_multislice_plan_make(job, &f->reached.trials, &f->reached.plan, err));
    sb_job_lap(job, "search");
    SB_TRY(sb_wave_grid_make(scope, job, &plan->start.optics, plan->side, plan->bin, &f->grid, err));
    SB_TRY(sb_patterns_open(job, &f->grid, raster, &f->patterns, err));
    SB_TRY(sb_solver_open(&f->patterns, &plan->start, plan->slices, plan->modes, &f->solver, err));
    f->course.step = plan->step;
    if (f->restoring)
        SB_TRY(sb_checkpoint_restore(job, &f->course, &f->solver, err));
    f->restoring = false;
    f->reached.in_passes = true;
    SB_TRY(sb_course_run(&f->course, &f->solver, err));
    SB_TRY(finish(f, err));
    if (f->resumed)
        remove(job->options->multislice.checkpoint);
    return SB_OK;
}

static sb_status keep_checkpoint(fitting *f, sb_error *err)
{
    if (!f->restoring)
        SB_TRY(sb_checkpoint_write(f->job, &f->reached, &f->course, &f->solver, err));
    return sb_fail(err, SB_CANCELLED, "cancelled; the same command goes on from %s",
                   f->job->options->multislice.checkpoint);
}

static sb_status run(sb_job *job, sb_error *err)
{
    const int *size = job->measured.region.size;
    if (SB_MIN(size[0], size[1]) < SB_TILE_SIDE)
        return sb_fail(
            err, SB_BAD_OPTION,
            "multislice needs at least %d x %d positions, not %d x %d; widen --region or use a direct method",
            SB_TILE_SIDE, SB_TILE_SIDE, size[0], size[1]);
    SB_TRY(sb_direct_solve(job, SB_METHOD_SSB, "direct_phase", err));
    job->judged_by_method = true;
    sb_scope scope = {.host = &job->scan->context->host};
    fitting *f = NULL;
    SB_NEW_IN(f, &scope, 1, "the multislice fit", err);
    f->job = job;
    sb_status status = fit(&scope, f, err);
    if (status == SB_CANCELLED && *job->options->multislice.checkpoint)
        status = keep_checkpoint(f, err);
    sb_solver_release(&f->solver);
    sb_patterns_release(&f->patterns);
    return sb_scope_end(&scope, status);
}

/* The grid and the thickness are not known yet, so this is for a usual fit: a turned scan, pixels of a quarter of the
 * wavelength over the semiangle, and eight slices. A larger fit asks for its room once it is planned. */
static double work_bytes(const sb_options *options, const sb_optics *optics, const int size[2])
{
    const sb_multislice_options *given = &options->multislice;
    sb_model_shape shape = {.side = given->grid ? given->grid : 64,
                            .slices = given->slices ? given->slices : 8,
                            .modes = given->modes ? given->modes : 4};
    const double across_A = hypot(size[0] * optics->scan_step_A[0], size[1] * optics->scan_step_A[1]);
    shape.height = shape.width = (int)fmin(1e6, 4 * across_A * sb_aperture_per_A(optics)) + shape.side;
    const double stack_bytes = sizeof(float) * 0.5 * shape.slices * shape.height * shape.width;
    return sb_solver_bytes(&shape, size, SB_MAX(1, options->threads)) + stack_bytes +
           sb_method_steps_of(SB_METHOD_SSB)->work_bytes(options, optics, size);
}

const sb_method_steps sb_multislice_method = {
    .whole_detector = true,
    .work_bytes = work_bytes,
    .run = run,
    .saved_images = (const char *const[]){"phase_slices", "probe_modes", "position_shifts", NULL},
};
