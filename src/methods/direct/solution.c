#include "methods/direct/solution.h"

#include <math.h>

#include "methods/direct/branch.h"
#include "methods/method.h"
#include "optics/optics.h"

/* Where in its blurred edge the disk ends is known to about this share of the edge's width. */
static const double RADIUS_SIGMA_PER_EDGE = 0.06;

typedef struct {
    sb_job *job;
    sb_direct_solution *out;
    sb_image_request request;
    sb_witnesses witnesses;
    int size[2];
    double pixel_A[2];
    float *phase;
} solver;

bool sb_starts_warm(const sb_options *options, const sb_optics *optics)
{
    return options->no_fit || (sb_optics_are_oriented(optics) && !isnan(options->calibration.lens_nm[0]));
}

void sb_direct_accept_fit(sb_direct_solution *solution, const sb_options *options, const sb_disk *disk,
                          const sb_optics *given)
{
    solution->fitted = true;
    solution->vouched = !options->no_fit || sb_fit_vouches_for(&solution->fit, given);
    if (disk->radius_px > 0)
        sb_fit_add_scale_error(&solution->fit, RADIUS_SIGMA_PER_EDGE * disk->edge_px / disk->radius_px);
}

/* Rows whose starts show clearly, down to the last, have all their frames. In a tall scan the very last few are too
 * small a part to be worth a pass. */
static bool doubts_order(const sb_job *job)
{
    const int tall_rows = 200, *size = job->measured.region.size;
    const sb_order *found = &job->scan->order.found;
    const bool settled =
        found->kind == SB_ORDER_CONFIRMED && found->sure && (found->to_last_row || size[0] > tall_rows);
    return !settled && size[0] >= 2 * SB_ORDER_LEAST_ROWS && size[1] >= SB_ORDER_LEAST_COLUMNS;
}

static sb_status fit(solver *s, const sb_optics *start, bool keep_branch, sb_error *err)
{
    sb_job *job = s->job;
    const sb_options *options = job->options;
    const sb_fit_request request = {.microscope = job->optics,
                                    .given = options->given,
                                    .start = start,
                                    .witnesses = &s->witnesses,
                                    .order = options->order,
                                    .thin = options->no_tilt,
                                    .row_frames = doubts_order(job) ? job->scan->reader->info.scan[1] : 0,
                                    .cpu = job->scan->context->cpu,
                                    .keep_branch = keep_branch};
    SB_TRY(sb_fit_optics(&s->out->bright, &request, &s->out->fit, err));
    sb_direct_accept_fit(s->out, options, &job->measured.disk, &job->optics);
    if (!options->no_fit)
        job->optics = s->out->fit.optics;
    sb_job_lap(job, "fit");
    return SB_OK;
}

double sb_branch_sigmas(const sb_direct_solution *solution)
{
    const double contrast_sigmas = solution->fit.misfit.contrast_sigmas, skew_sigmas = solution->skew_sigmas;
    if (contrast_sigmas == 0 || !solution->vouched)
        return skew_sigmas;
    return contrast_sigmas * skew_sigmas > 0 ? copysign(hypot(contrast_sigmas, skew_sigmas), skew_sigmas)
                                             : contrast_sigmas;
}

static sb_status make_image(solver *s, sb_error *err)
{
    sb_direct_image_release(&s->out->image);
    SB_TRY(sb_direct_image_make(&s->out->bright, &s->job->optics, &s->request, &s->out->image, err));
    const bool by_ssb = s->out->image.has_ssb;
    SB_TRY((by_ssb ? sb_direct_image_ssb : sb_direct_image_phase)(&s->out->image, s->phase, err));
    SB_TRY(sb_skew_sigmas(s->job->scan->context->cpu, s->phase, s->size, s->pixel_A, &s->out->skew_sigmas, err));
    if (by_ssb)
        SB_TRY(sb_direct_image_phase(&s->out->image, s->phase, err));
    sb_job_lap(s->job, "image");
    return SB_OK;
}

/* The fit cannot tell the branches apart, so the image and the dark field do. Without clear evidence, an earlier scan's
 * branch stands.
 */
bool sb_wants_other_branch(const sb_direct_solution *solution, const sb_options *options, const sb_optics *optics)
{
    const double turned_deg = fabs(remainder(optics->rotation_deg - options->calibration.rotation_deg, 360));
    const double sigmas = sb_branch_sigmas(solution);
    const bool follow_start = solution->fit.warm && fabs(sigmas) < SB_LEAST_BRANCH_SIGMAS;
    if (!isnan(options->given.rotation_deg) || (follow_start ? turned_deg < 90 : sigmas >= 0))
        return false;
    return !sb_holds_tell_branch(&options->given) || sigmas <= -SB_LEAST_BRANCH_SIGMAS;
}

static sb_status choose_branch(solver *s, sb_error *err)
{
    sb_job *job = s->job;
    sb_direct_solution *out = s->out;
    const sb_options *options = job->options;
    if (!sb_wants_other_branch(out, options, &job->optics))
        return SB_OK;
    const sb_optics other = sb_optics_other_branch(&job->optics);
    if (sb_holds_tell_branch(&options->given)) { /* held terms keep their signs, so the rest must be fitted again */
        const bool warm = out->fit.warm;
        SB_TRY(fit(s, &other, true, err));
        out->fit.warm = warm;
        return make_image(s, err);
    }
    job->optics = out->fit.optics = other;
    out->fit.misfit.contrast_sigmas = -out->fit.misfit.contrast_sigmas;
    if (options->loss)
        return make_image(s, err);
    sb_direct_image_change_branch(&out->image);
    out->skew_sigmas = -out->skew_sigmas;
    return sb_direct_image_phase(&out->image, s->phase, err);
}

static sb_status solve(solver *s, sb_method method, const char *name, sb_error *err)
{
    sb_job *job = s->job;
    const sb_options *options = job->options;
    const sb_detector *measured = &job->measured;
    SB_TRY(sb_bright_field_of(measured, measured->region, &job->optics, &s->out->bright, err));
    sb_job_lap(job, "load");
    sb_optics_zero_unknown(&job->optics);
    if (!options->no_fit || sb_can_fit(&job->optics, measured->region.size)) {
        const sb_optics start = job->optics;
        SB_TRY(sb_witnesses_make(job->scan, measured, &job->optics, &s->witnesses, err));
        SB_TRY(fit(s, sb_starts_warm(options, &start) ? &start : NULL, false, err));
    }
    const int upsample = options->upsample ? options->upsample : sb_auto_upsample(&job->optics);
    s->request = (sb_image_request){.method = method,
                                    .upsample = upsample,
                                    .strength = options->strength,
                                    .agreement = true,
                                    .loss = options->loss,
                                    .rings = true,
                                    .wdd = &s->out->wdd,
                                    .spots = s->out->fit.spot_count ? &s->out->spots : NULL};
    if (s->request.spots)
        SB_TRY(sb_spot_samples_open(&s->out->bright, s->out->fit.spots, s->out->fit.spot_count, &s->out->spots, err));
    if (method == SB_METHOD_WDD)
        SB_TRY(sb_wdd_filter_make(job->scan->context->cpu, &s->out->bright, &s->out->wdd, err));
    for (int axis = 0; axis < 2; axis++) {
        s->size[axis] = measured->region.size[axis] * upsample;
        s->pixel_A[axis] = job->optics.scan_step_A[axis] / upsample;
    }
    SB_TRY(sb_image_list_add(job->images, name, s->size, s->pixel_A, &s->phase, err));
    SB_TRY(make_image(s, err));
    return options->no_fit ? SB_OK : choose_branch(s, err);
}

sb_status sb_direct_solve(sb_job *job, sb_method method, const char *name, sb_error *err)
{
    solver s = {.job = job, .out = &job->direct};
    const sb_status status = solve(&s, method, name, err);
    sb_witnesses_release(&s.witnesses);
    return status;
}

void sb_direct_solution_release(sb_direct_solution *solution)
{
    sb_direct_image_release(&solution->image);
    sb_spot_samples_release(&solution->spots);
    sb_wdd_filter_release(&solution->wdd);
    sb_bright_field_release(&solution->bright);
}
