#include "methods/multislice/verdict.h"

#include <math.h>

#include "methods/direct/branch.h"

/* Right images of simulated crystals leave well under this share of the signal unexplained, and stuck ones far more.
 * Where the direct fit vouches for the optics, the slices have no such false optimum, and may leave the second. */
static const double MOST_UNEXPLAINED = 0.25, MOST_UNEXPLAINED_IF_WEAK = 0.5;
/* The noise is known to about this share of itself. */
static const double NOISE_DOUBT = 0.03;
/* The held-out patterns must gain this share of what the fitted ones did. */
static const double LEAST_HELD_GAIN = 0.5;
/* Where both branches fit, the image must be this much more skewed than the other branch's, and fit about as well. */
static const double LEAST_SKEWNESS_LEAD = 0.7, LEAST_RIVAL_RATIO = 0.9;
/* Another scan step that leaves less than this share as much unexplained is clearly better. */
static const double MOST_BETTER_STEP_RATIO = 0.8;

static void judge_errors(sb_job *job, const sb_course *course)
{
    const sb_error_range *range = &course->range;
    const double held = course->held_out[course->passes - 1], fitted = course->fitted[course->passes - 1];
    const bool weak = sb_direct_fit_serves(job);
    /* Only what the direct fit has vouched for gets the benefit of the doubt. */
    const double noise = range->noise * (weak ? 1 + NOISE_DOUBT : 1 - NOISE_DOUBT),
                 most = weak ? MOST_UNEXPLAINED_IF_WEAK : MOST_UNEXPLAINED;
    const double gain = range->blank - held, fitted_gain = gain + fmax(0, fmin(held, range->noise) - fitted);
    if (job->direct.fit.problems & SB_NO_SIGNAL || (!weak && !(most * (range->blank - noise) > range->noise - noise)))
        sb_job_warn(
            job, "no_signal",
            "The patterns vary too little, beside their noise, to show whether the slices are right. Check that "
            "the specimen is in the beam and that --kv, --semiangle, --step and --scan are right, or record "
            "more electrons.");
    else if (fitted_gain > gain && gain < LEAST_HELD_GAIN * fitted_gain)
        sb_job_warn(job, "multislice_overfit",
                    "The slices follow the noise of the patterns that they were fitted to, and predict held-out ones "
                    "much less well. Use fewer --slices or --passes, or a direct method, or record more electrons.");
    else if (!(gain > 0 && gain > (1 - most) * (range->blank - noise)))
        sb_job_warn(
            job, "multislice_stuck",
            "The slices leave %.0f%% of the signal in held-out patterns unexplained, so the image may be wrong. "
            "Check --kv, --semiangle and --step. Then give --thickness or --rotation if you know them, more "
            "--passes or --modes, or a thinner --region.",
            100 * fmin(1, sb_unexplained(range, held)));
}

static void judge_branch(sb_job *job, const sb_multislice_plan *plan, double skew_sigmas)
{
    const double rotation_deg = job->optics.rotation_deg;
    if (skew_sigmas < -SB_LEAST_BRANCH_SIGMAS)
        sb_job_warn(job, "contrast_contradicted",
                    "Matter comes out as pits in the slices, not as peaks. Unless the specimen is mostly holes, the "
                    "contrast is reversed: try --rotation %.1f.",
                    sb_wrap_deg(rotation_deg + 180));
    else if (sb_branch_is_known(job) &&
             (plan->rival_ratio < 1 / SB_CLEAR_RIVAL_RATIO ||
              (plan->rival_ratio < SB_CLEAR_RIVAL_RATIO && plan->skewness_lead < -LEAST_SKEWNESS_LEAD)))
        sb_job_warn(job, "branch_contradicted",
                    "Slices suit the patterns better with a rotation of %.1f degrees than with the one that was given, "
                    "so the contrast may be reversed. Leave out --rotation.",
                    sb_wrap_deg(rotation_deg + 180));
    else if (!sb_branch_is_known(job) && !(plan->rival_ratio > SB_CLEAR_RIVAL_RATIO) &&
             !(plan->skewness_lead > LEAST_SKEWNESS_LEAD && plan->rival_ratio > LEAST_RIVAL_RATIO &&
               skew_sigmas > SB_LEAST_BRANCH_SIGMAS))
        sb_job_warn(job, "branch_unresolved",
                    "Slices fit the patterns almost as well with a rotation of %.1f degrees as with %.1f, so the "
                    "contrast and the order of the slices may be reversed. Give the microscope's --rotation.",
                    sb_wrap_deg(rotation_deg + 180), rotation_deg);
}

sb_status sb_multislice_judge(sb_job *job, const sb_multislice_plan *plan, const sb_course *course, sb_error *err)
{
    const sb_image *phase = sb_image_list_find(job->images, "phase");
    const size_t warnings = job->warning_count;
    double skew_sigmas = 0;
    SB_TRY(sb_skew_sigmas(job->scan->context->cpu, phase->values, phase->size, phase->pixel_A, &skew_sigmas, err));
    judge_errors(job, course);
    if (job->warning_count == warnings && plan->other_step_ratio < MOST_BETTER_STEP_RATIO)
        sb_job_warn(
            job, "wrong_step",
            "A scan step about %.1f times the one used explains the patterns clearly better, so the scale bar and "
            "the thickness are wrong. Check --step (in angstroms) and --semiangle.",
            plan->other_step_factor);
    if (job->warning_count == warnings)
        judge_branch(job, plan, skew_sigmas);
    job->trust_withheld = job->warning_count > warnings;
    sb_json_put_number(job->record, "other_step_ratio", plan->other_step_ratio);
    sb_json_put_number(job->record, "skew_sigmas", skew_sigmas);
    sb_json_put_number(job->record, "skewness_lead", plan->skewness_lead);
    sb_json_put_number(job->record, "other_branch_ratio", plan->rival_ratio);
    return SB_OK;
}
