#include "result/trust.h"

#include <math.h>

#include "optics/optics.h"
#include "result/result.h"

typedef struct {
    const sb_options *options;
    const sb_scan_info *info;
    const sb_optics *optics;
    const sb_fit *fit; /* NULL with --no-fit */
    const sb_bright_field *bright;
    const sb_direct_image *direct;
    double branch_sigmas;
    bool shape_in_doubt;
} sb_evidence;

static void put(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, sb_json_number(value));
}

static json_t *array_of(const double *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, sb_json_number(values[i]));
    return array;
}

static json_t *sigmas_of(const sb_fit *fit)
{
    json_t *sigmas = sb_optics_to_json(&fit->sigma);
    json_object_update(sigmas, json_object_get(sigmas, "aberrations"));
    json_object_del(sigmas, "aberrations");
    return sigmas;
}

static void record_fit(const sb_evidence *e, bool trusted, json_t *section)
{
    const sb_fit *fit = e->fit;
    put(section, "agreement", e->direct->agreement);
    put(section, "loss", e->direct->loss);
    json_object_set_new(section, "trusted", json_boolean(trusted));
    json_object_set_new(section, "start", json_string(!fit ? "none" : fit->warm ? "calibration" : "search"));
    json_object_set_new(section, "sigma", fit ? sigmas_of(fit) : json_object());
    put(section, "branch_sigmas", e->branch_sigmas);
    if (!fit)
        return;
    put(section, "mirror_sigmas", fit->mirror_sigmas);
    put(section, "rival_sigmas", fit->rival_sigmas);
    put(section, "signal_sigmas", fit->signal_sigmas);
    put(section, "probe_sigma_rad", fit->probe_sigma_rad);
    json_object_set_new(section, "order", json_integer(fit->order));
    json_object_set_new(section, "band", array_of(fit->band, 2));
    json_object_set_new(section, "frequencies", json_integer((json_int_t)fit->frequencies));
}

static void record_image(const sb_evidence *e, json_t *section)
{
    const sb_rings *rings = &e->direct->rings;
    const sb_region r = e->bright->region;
    json_object_set_new(section, "method", json_string(sb_method_name(e->options->method)));
    json_object_set_new(section, "upsample", json_integer(e->direct->sums.upsample));
    put(section, "strength", e->options->method == SB_METHOD_SSB ? NAN : e->options->strength);
    json_object_set_new(
        section, "region",
        json_pack("[[ii][ii]]", r.first[0], r.first[0] + r.size[0], r.first[1], r.first[1] + r.size[1]));
    put(section, "resolution_A", rings->resolution_A);
    json_object_set_new(section, "resolution_limit", json_string(rings->limit));
    json_object_set_new(section, "frc",
                        json_pack("{sfsoso}", "threshold", SB_RING_THRESHOLD, "per_A",
                                  array_of(rings->per_A, rings->count), "correlation",
                                  array_of(rings->correlation, rings->count)));
}

static void warn_no_signal(sb_result *result)
{
    sb_result_warn(
        result, "no_signal",
        "The optics explain no more of this scan than they would of noise. Check that the specimen is in the "
        "beam and that --kv, --semiangle, --step and --scan are right, or record more electrons.");
}

static void warn_of_fit_problems(const sb_fit *fit, sb_result *result)
{
    if (fit->problems & SB_NO_SIGNAL)
        warn_no_signal(result);
    if (fit->problems & SB_WRONG_ORIENTATION)
        sb_result_warn(result, "wrong_orientation",
                       "The scan agrees clearly better with a rotation of %.1f degrees (or 180 more), %smirrored, than "
                       "with the orientation that was given. Leave out --rotation and --flip.",
                       fmod(sb_wrap_deg(fit->unbound.rotation_deg), 180), fit->unbound.flip ? "" : "not ");
    /* So fine a step leaves the band with almost no true signal, so no other step can be tested. */
    const double step_A = fit->optics.scan_step_A[0];
    if (fit->problems && step_A * sb_aperture_per_A(&fit->optics) < 0.17 && fit->step_factor < 5)
        sb_result_warn(result, "tiny_step",
                       "Steps of %.3g angstroms are far finer than this probe needs. If that figure is in nanometres, "
                       "give --step %.4g.",
                       step_A, 10 * step_A);
    else if (fit->problems & SB_WRONG_STEP)
        sb_result_warn(
            result, "wrong_step",
            "A scan step of about %.3g angstroms, %.2g times the one used, explains the scan clearly better, "
            "as would a semiangle wrong by that factor. The defocus and the scale bar are then wrong too. "
            "Check --step (in angstroms, not nanometres) and --semiangle.",
            fit->step_factor * step_A, fit->step_factor);
    if (fit->problems & SB_AMBIGUOUS)
        sb_result_warn(result, "ambiguous_fit",
                       "%s explains the scan almost as well. Give the microscope's --rotation and --flip, or scan a "
                       "wider or less regular area.",
                       fit->mirror_sigmas < fit->rival_sigmas ? "The mirrored detector" : "Another focus or rotation");
    if (fit->problems & SB_IMPRECISE)
        sb_result_warn(result, "imprecise_fit",
                       "The scan fixes the probe or the rotation only loosely; see the error bars. Record more "
                       "electrons or a wider area, or give the microscope's --rotation and --flip.");
    if (fit->band[0] != SB_BAND_LOW || fit->band[1] != SB_BAND_HIGH)
        sb_result_warn(result, "band_moved",
                       "The usual band held too little, so the fit used frequencies from %.2g to %.2g aperture radii. "
                       "The agreement is still the usual band's; do not compare it with other scans'.",
                       fit->band[0], fit->band[1]);
}

/* Returns whether the branch is settled. One that the user fixed is, unless the image says otherwise. */
static bool check_branch(const sb_evidence *e, sb_result *result)
{
    const bool fixed = !e->fit || !isnan(e->options->given.rotation_deg);
    if (e->branch_sigmas >= SB_LEAST_BRANCH_SIGMAS || (fixed && e->branch_sigmas > -SB_LEAST_BRANCH_SIGMAS))
        return true;
    if (fixed)
        sb_result_warn(
            result, "branch_contradicted",
            "With this rotation, matter comes out dark. Unless the specimen is mostly holes, the rotation is "
            "%.1f degrees, with the defocus negated.",
            sb_wrap_deg(e->optics->rotation_deg + 180));
    else
        sb_result_warn(
            result, "branch_unresolved",
            "The image does not show whether the rotation is %.1f or %.1f degrees, so the signs of the phase "
            "and the defocus may be wrong. Give the microscope's --rotation.",
            e->optics->rotation_deg, sb_wrap_deg(e->optics->rotation_deg + 180));
    return false;
}

static void check_file(const sb_evidence *e, bool oriented, sb_result *result)
{
    const sb_optics *file = &e->info->recorded, *found = e->optics;
    if (oriented && (fabs(remainder(file->rotation_deg - found->rotation_deg, 360)) > 5 || file->flip == !found->flip))
        sb_result_warn(result, "recorded_angle",
                       "The file records a rotation of %.1f degrees%s, but the scan shows %.1f degrees%s, which was "
                       "used. Correct the microscope's record if other programs rely on it.",
                       file->rotation_deg, file->flip == 1 ? ", mirrored" : "", found->rotation_deg,
                       found->flip ? ", mirrored" : "");
    const double file_step_mrad = e->info->detector_step_per_A > 0
                                      ? 1e3 * sb_wavelength_A(found->voltage_kV) * e->info->detector_step_per_A
                                      : file->detector_step_mrad;
    if (fabs(file_step_mrad / found->detector_step_mrad - 1) > 0.1)
        sb_result_warn(result, "recorded_detector_step",
                       "By the file's detector step the disk's radius is %.3g mrad, not %.3g. Check --semiangle.",
                       file_step_mrad * e->bright->radius_px, found->semiangle_mrad);
}

static void check_inputs(const sb_evidence *e, sb_result *result)
{
    const double step_A = fmax(e->optics->scan_step_A[0], e->optics->scan_step_A[1]);
    const double widest_A = 1 / sb_aperture_per_A(e->optics); /* beyond it, aliases reach the core of the transfer */
    if (step_A > widest_A)
        sb_result_warn(result, "undersampled",
                       "Steps of %.3g angstroms undersample this probe, so fine detail folds back as ghosts. Use "
                       "--method phase, which separates them, or scan with steps below %.3g angstroms.",
                       step_A, widest_A);
    if (e->shape_in_doubt)
        sb_result_warn(result, "shape_guessed",
                       "The file records no scan shape, and its patterns could not confirm the guess of %d x %d. "
                       "Give the true shape with --scan.",
                       e->info->scan[0], e->info->scan[1]);
    if (e->options->calibration_unknown_keys[0])
        sb_result_warn(result, "unknown_keys", "These keys of the calibration were ignored: %s. Check their spelling.",
                       e->options->calibration_unknown_keys);
}

void sb_judge_trust(const sb_job *job, sb_result *result)
{
    const sb_evidence *e = &(sb_evidence){
        .options = job->options,
        .info = &job->scan->reader->info,
        .optics = &job->optics,
        .fit = job->options->no_fit ? NULL : &job->direct.fit,
        .bright = &job->direct.bright,
        .direct = &job->direct.image,
        .branch_sigmas = job->direct.branch_sigmas,
        .shape_in_doubt = job->scan->reader->shape_unconfirmed,
    };
    bool has_signal = e->fit && !(e->fit->problems & SB_NO_SIGNAL);
    if (e->fit) {
        warn_of_fit_problems(e->fit, result);
    } else {
        const double chance = (1.1 + 6 / sqrt((double)e->direct->band_count / 2)) / e->bright->area_px;
        has_signal = !(e->direct->agreement < chance * sb_noise_excess(&e->bright->shared_noise, 1));
        if (!has_signal)
            warn_no_signal(result);
        sb_result_warn(result, "not_fitted",
                       "The optics were used as given, so nothing vouches for them. Leave out --no-fit to check them.");
    }
    const bool settled = has_signal && check_branch(e, result), trusted = settled && e->fit && !e->fit->problems;
    check_file(e, trusted, result);
    check_inputs(e, result);
    record_fit(e, trusted && !job->trust_withheld, sb_result_section(result, "fit"));
    record_image(e, sb_result_section(result, "image"));
}
