#include "methods/direct/solution.h"

#include <math.h>

#include "methods/direct/branch.h"
#include "methods/method.h"
#include "optics/optics.h"

typedef struct {
    sb_job *job;
    sb_direct_solution *out;
    sb_image_request request;
    int size[2];
    float *phase;
} solver;

static sb_status fit(sb_job *job, const sb_optics *start, bool keep_branch, sb_error *err)
{
    const sb_options *options = job->options;
    const sb_fit_request request = {.microscope = job->optics,
                                    .given = options->given,
                                    .start = start,
                                    .order = options->order,
                                    .thin = options->no_tilt,
                                    .keep_branch = keep_branch};
    SB_TRY(sb_fit_optics(&job->direct.bright, &request, &job->direct.fit, err));
    job->optics = job->direct.fit.optics;
    sb_job_lap(job, "fit");
    return SB_OK;
}

static sb_status make_image(solver *s, sb_error *err)
{
    sb_direct_image_release(&s->out->image);
    SB_TRY(sb_direct_image_make(&s->out->bright, &s->job->optics, &s->request, &s->out->image, err));
    SB_TRY(sb_direct_image_phase(&s->out->image, s->phase, err));
    s->out->branch_sigmas = sb_skew_sigmas(s->phase, s->size);
    sb_job_lap(s->job, "image");
    return SB_OK;
}

/* The fit cannot tell the branches apart, so the image does. Without clear evidence, an earlier scan's branch stands.
 */
static sb_status choose_branch(solver *s, sb_error *err)
{
    sb_job *job = s->job;
    sb_direct_solution *out = s->out;
    const sb_options *options = job->options;
    const double turned_deg = fabs(remainder(job->optics.rotation_deg - options->calibration.rotation_deg, 360));
    const bool follow_start = out->fit.warm && fabs(out->branch_sigmas) < SB_LEAST_BRANCH_SIGMAS;
    if (!isnan(options->given.rotation_deg) || (follow_start ? turned_deg < 90 : out->branch_sigmas >= 0))
        return SB_OK;
    const sb_optics other = sb_optics_other_branch(&job->optics);
    if (sb_holds_tell_branch(&options->given)) { /* held terms keep their signs, so the rest must be fitted again */
        if (out->branch_sigmas > -SB_LEAST_BRANCH_SIGMAS)
            return SB_OK;
        const bool warm = out->fit.warm;
        SB_TRY(fit(job, &other, true, err));
        out->fit.warm = warm;
        return make_image(s, err);
    }
    job->optics = other;
    if (options->loss)
        return make_image(s, err);
    sb_direct_image_change_branch(&out->image);
    out->branch_sigmas = -out->branch_sigmas;
    return sb_direct_image_phase(&out->image, s->phase, err);
}

sb_status sb_direct_solve(sb_job *job, sb_method method, const char *name, sb_error *err)
{
    const sb_options *options = job->options;
    sb_direct_solution *out = &job->direct;
    SB_TRY(sb_bright_field_open(job->measured.counts, job->measured.region, &job->optics, &out->bright, err));
    out->bright.shared_noise = job->measured.shared_noise;
    sb_job_lap(job, "load");
    sb_optics_zero_unknown(&job->optics);
    if (!options->no_fit) {
        const sb_optics start = job->optics;
        const bool warm = sb_optics_are_oriented(&start) && !isnan(options->calibration.lens_nm[0]);
        SB_TRY(fit(job, warm ? &start : NULL, false, err));
    }
    const int upsample = options->upsample ? options->upsample : sb_auto_upsample(&job->optics);
    const double pixel_A[2] = {job->optics.scan_step_A[0] / upsample, job->optics.scan_step_A[1] / upsample};
    solver s = {.job = job,
                .out = out,
                .request = {.method = method,
                            .upsample = upsample,
                            .strength = options->strength,
                            .agreement = true,
                            .loss = options->loss,
                            .rings = true},
                .size = {out->bright.region.size[0] * upsample, out->bright.region.size[1] * upsample}};
    SB_TRY(sb_image_list_add(job->images, name, s.size, pixel_A, &s.phase, err));
    SB_TRY(make_image(&s, err));
    return options->no_fit ? SB_OK : choose_branch(&s, err);
}

void sb_direct_solution_release(sb_direct_solution *solution)
{
    sb_direct_image_release(&solution->image);
    sb_bright_field_release(&solution->bright);
}
