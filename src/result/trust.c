#include "result/trust.h"

#include <math.h>

#include "methods/direct/image.h"
#include "optics/optics.h"
#include "result/fit_record.h"
#include "result/order_report.h"
#include "result/result.h"

/* A file's own rotation and detector step are nominal, and are questioned only beyond these. */
static const double MOST_RECORDED_TURN_DEG = 5, MOST_RECORDED_STEP_SHARE = 0.1;

static void warn_of_inputs(const sb_fit *fit, sb_result *result)
{
    const double step_A = fit->optics.scan_step_A[0];
    if (fit->problems & SB_WRONG_ORIENTATION)
        sb_result_warn(result, "wrong_orientation",
                       "The scan agrees clearly better with a rotation of %.1f degrees (or 180 more), %smirrored, than "
                       "with the orientation that was given. Leave out --rotation and --flip.",
                       fmod(sb_wrap_deg(fit->unbound.rotation_deg), 180), fit->unbound.flip ? "" : "not ");
    if (fit->problems & SB_TINY_STEP)
        sb_result_warn(
            result, "tiny_step",
            "With steps of %.3g angstroms the scan would hold finer detail than this probe can show. If that "
            "figure is in nanometres, give --step %.4g.",
            step_A, 10 * step_A);
    if (fit->problems & SB_WRONG_STEP)
        sb_result_warn(
            result, "wrong_step",
            "A scan step of about %.3g angstroms, %.2g times the one used, explains the scan clearly better, "
            "as would a semiangle wrong by that factor. The defocus and the scale bar are then wrong too. "
            "Check --step (in angstroms, not nanometres) and --semiangle.",
            fit->step_factor * step_A, fit->step_factor);
}

static void warn_of_fit(const sb_fit *fit, sb_result *result)
{
    if (fit->problems & SB_NO_SIGNAL)
        sb_result_warn(
            result, "no_signal",
            "The optics explain no more of this scan than they would of noise. Check that the specimen is in the "
            "beam and that --kv, --semiangle, --step and --scan are right, or record more electrons.");
    if (fit->problems & SB_STRONG_SCATTERING)
        sb_result_warn(
            result, "strong_scattering",
            "The specimen is too thick or heavy for a direct image: a weak phase object leaves %.0f%% of the "
            "signal unexplained. The optics and the contrast may be wrong. Use --method multislice. If the specimen is "
            "thin, check --step and --semiangle.",
            100 * fit->misfit.share);
    if (fit->problems & SB_UNEXPLAINED)
        sb_result_warn(
            result, "unexplained_signal",
            "The optics leave %.0f%% of the signal unexplained. Look for an unsteady beam or specimen, frames "
            "in the wrong order, or a defocus so large that the detector cannot follow its fringes.",
            100 * fit->misfit.share);
    if (fit->problems & SB_CURL_OBJECTS)
        sb_result_warn(result, "orientation_contradicted",
                       "The centre of mass shows another rotation or mirror than the fit does. Scan a thinner or less "
                       "regular area, or calibrate --rotation and --flip on one.");
    if (fit->problems & SB_AMBIGUOUS)
        sb_result_warn(result, "ambiguous_fit",
                       "%s explains the scan almost as well. Give the microscope's --rotation and --flip, or scan a "
                       "wider or less regular area.",
                       fit->mirror_sigmas < fit->rival_sigmas ? "The mirrored detector" : "Another focus or rotation");
    if (fit->problems & SB_IMPRECISE)
        sb_result_warn(result, "imprecise_fit",
                       "The scan fixes the probe or the rotation only loosely; see the error bars. Record more "
                       "electrons or a wider area, or give the microscope's --rotation and --flip.");
}

static void warn_of_given_optics(const sb_direct_solution *direct, sb_result *result)
{
    const sb_optics *found = &direct->fit.optics;
    if (!direct->fitted || direct->fit.problems)
        sb_result_warn(result, "not_fitted", "The optics were used as given, and this scan cannot vouch for them.");
    else if (!direct->vouched)
        sb_result_warn(
            result, "optics_contradicted",
            "The scan prefers other optics than those given: C10 %.3g nm, C12 %.2g nm and a rotation of %.1f "
            "degrees, %smirrored. Leave out --no-fit to use them.",
            found->lens_nm[0], found->lens_nm[1], found->rotation_deg, found->flip ? "" : "not ");
}

/* Returns whether the branch is settled. One that the user fixed is, unless the scan says otherwise. */
static bool check_branch(const sb_job *job, sb_result *result)
{
    const bool fixed = job->options->no_fit || !isnan(job->options->given.rotation_deg);
    const double sigmas = sb_branch_sigmas(&job->direct), skew_sigmas = job->direct.skew_sigmas;
    const double rotation_deg = job->optics.rotation_deg, other_deg = sb_wrap_deg(rotation_deg + 180);
    const bool disagree = sigmas * skew_sigmas < 0 && fabs(skew_sigmas) >= SB_LEAST_BRANCH_SIGMAS;
    if (fixed ? sigmas > -SB_LEAST_BRANCH_SIGMAS : sigmas >= SB_LEAST_BRANCH_SIGMAS && !disagree)
        return true;
    if (disagree)
        sb_result_warn(result, "contrast_contradicted",
                       "The image's peaks lie where the dark field has least matter, or its pits where it has most, so "
                       "the contrast may be reversed. For a film with holes, give the microscope's --rotation; for a "
                       "thick crystal, use --method multislice.");
    else if (fixed)
        sb_result_warn(
            result, "branch_contradicted",
            "With this rotation, matter comes out dark. Unless the specimen is mostly holes, the rotation is "
            "%.1f degrees, with the defocus negated.",
            other_deg);
    else
        sb_result_warn(
            result, "branch_unresolved",
            "The image does not show whether the rotation is %.1f or %.1f degrees, so the signs of the phase "
            "and the defocus may be wrong. Give the microscope's --rotation.",
            rotation_deg, other_deg);
    return false;
}

static void check_file(const sb_job *job, bool oriented, sb_result *result)
{
    const sb_scan_info *info = &job->scan->reader->info;
    const sb_optics *file = &info->recorded, *found = &job->optics;
    if (oriented && (fabs(remainder(file->rotation_deg - found->rotation_deg, 360)) > MOST_RECORDED_TURN_DEG ||
                     file->flip == !found->flip))
        sb_result_warn(result, "recorded_angle",
                       "The file records a rotation of %.1f degrees%s, but the scan shows %.1f degrees%s, which was "
                       "used. Correct the microscope's record if other programs rely on it.",
                       file->rotation_deg, file->flip == 1 ? ", mirrored" : "", found->rotation_deg,
                       found->flip ? ", mirrored" : "");
    const double file_step_mrad = info->detector_step_per_A > 0
                                      ? 1e3 * sb_wavelength_A(found->voltage_kV) * info->detector_step_per_A
                                      : file->detector_step_mrad;
    if (fabs(file_step_mrad / found->detector_step_mrad - 1) > MOST_RECORDED_STEP_SHARE)
        sb_result_warn(result, "recorded_detector_step",
                       "By the file's detector step the disk's radius is %.3g mrad, not %.3g. Check --semiangle.",
                       file_step_mrad * job->direct.bright.radius_px, found->semiangle_mrad);
}

static void check_inputs(const sb_job *job, sb_result *result)
{
    const double step_A = fmax(job->optics.scan_step_A[0], job->optics.scan_step_A[1]);
    const double widest_A = 1 / sb_aperture_per_A(&job->optics); /* beyond it, aliases reach the core of the transfer */
    if (step_A > widest_A && !job->judged_by_method)
        sb_result_warn(result, "undersampled",
                       "Steps of %.3g angstroms undersample this probe, so fine detail folds back as ghosts. Use "
                       "--method phase, which separates them, or scan with steps below %.3g angstroms.",
                       step_A, widest_A);
    const sb_method method = job->options->method;
    if (job->options->strength > 0 && !sb_method_is_damped(method))
        sb_result_warn(result, "unused_strength",
                       "--strength does nothing to an image by %s. Leave it out, or use --method phase.",
                       sb_method_name(method));
    if (job->options->calibration_unknown_keys[0])
        sb_result_warn(result, "unknown_keys", "These keys of the calibration were ignored: %s. Check their spelling.",
                       job->options->calibration_unknown_keys);
}

static bool check_optics(const sb_job *job, sb_result *result)
{
    const sb_direct_solution *direct = &job->direct;
    const unsigned problems = direct->fit.problems;
    if (!job->judged_by_method || job->trust_withheld) /* a wrong input may be why a method failed */
        warn_of_inputs(&direct->fit, result);
    if (job->judged_by_method)
        return !job->trust_withheld;
    warn_of_fit(&direct->fit, result);
    if (job->options->no_fit)
        warn_of_given_optics(direct, result);
    /* The contrast of an image from wrong optics says nothing of the branch. */
    const bool shows_contrast = direct->vouched && !(problems & ~SB_IMPRECISE);
    return shows_contrast && check_branch(job, result) && !problems;
}

void sb_judge_trust(const sb_job *job, sb_result *result)
{
    const sb_frames_state frames = sb_report_order(job, result);
    const bool trusted = frames != SB_FRAMES_SCRAMBLED && check_optics(job, result) && frames == SB_FRAMES_IN_ORDER;
    check_file(job, trusted, result);
    check_inputs(job, result);
    sb_record_fit(job, trusted && !job->trust_withheld, result);
}
