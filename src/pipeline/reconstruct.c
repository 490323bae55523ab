/* The main job, stage by stage. */
#include <math.h>

#include "detector/detector.h"
#include "methods/direct/branch.h"
#include "optics/optics.h"
#include "pipeline/settings.h"
#include "result/result.h"
#include "result/trust.h"

typedef struct {
    sb_scan *scan;
    const sb_options *options;
    sb_result *result;
    sb_optics optics;
    sb_detector measured;
    sb_bright_field bright;
    sb_fit fit;
    sb_direct_image direct;
    int upsample;
    float *phase;
    double branch_sigmas;
    json_t *times_s;
    double clock_s;
} job;

static void lap(job *j, const char *stage)
{
    const double now_s = sb_now_s(), earlier_s = json_number_value(json_object_get(j->times_s, stage));
    json_object_set_new(j->times_s, stage, json_real(earlier_s + now_s - j->clock_s));
    j->clock_s = now_s;
}

static bool is_oriented(const sb_optics *optics)
{
    return !isnan(optics->rotation_deg) && optics->flip >= 0;
}

static sb_status fit(job *j, const sb_optics *start, bool keep_branch, sb_error *err)
{
    const sb_options *options = j->options;
    const sb_fit_request request = {j->optics, options->given, start, options->order, options->no_tilt, keep_branch};
    SB_TRY(sb_fit_optics(&j->bright, &request, &j->fit, err));
    j->optics = j->fit.optics;
    lap(j, "fit");
    return SB_OK;
}

static sb_status add_image(job *j, const char *name, float **values, sb_error *err)
{
    const int *scan = j->bright.region.size, size[2] = {scan[0] * j->upsample, scan[1] * j->upsample};
    const double *step_A = j->optics.scan_step_A, pixel_A[2] = {step_A[0] / j->upsample, step_A[1] / j->upsample};
    return sb_result_add_image(j->result, name, size, pixel_A, values, err);
}

static sb_status make_image(job *j, sb_error *err)
{
    const sb_image_request request = {j->options->method, j->upsample, j->options->strength, true,
                                      j->options->loss,   true};
    sb_direct_image_release(&j->direct);
    SB_TRY(sb_direct_image_make(&j->bright, &j->optics, &request, &j->direct, err));
    SB_TRY(sb_direct_image_phase(&j->direct, j->phase, err));
    j->branch_sigmas = sb_skew_sigmas(j->phase, sb_result_image(j->result, "phase")->size);
    lap(j, "image");
    return SB_OK;
}

/* The fit cannot tell the branches apart, so the image does. Without clear evidence, an earlier scan's branch stands.
 */
static sb_status choose_branch(job *j, sb_error *err)
{
    const double turned_deg = fabs(remainder(j->optics.rotation_deg - j->options->calibration.rotation_deg, 360));
    const bool follow_start = j->fit.warm && fabs(j->branch_sigmas) < SB_LEAST_BRANCH_SIGMAS;
    if (!isnan(j->options->given.rotation_deg) || (follow_start ? turned_deg < 90 : j->branch_sigmas >= 0))
        return SB_OK;
    const sb_optics other = sb_optics_other_branch(&j->optics);
    if (sb_holds_tell_branch(&j->options->given)) { /* held terms keep their signs, so the rest must be fitted again */
        if (j->branch_sigmas > -SB_LEAST_BRANCH_SIGMAS)
            return SB_OK;
        const bool warm = j->fit.warm;
        SB_TRY(fit(j, &other, true, err));
        j->fit.warm = warm;
        return make_image(j, err);
    }
    j->optics = other;
    if (j->options->loss)
        return make_image(j, err);
    sb_direct_image_change_branch(&j->direct);
    j->branch_sigmas = -j->branch_sigmas;
    return sb_direct_image_phase(&j->direct, j->phase, err);
}

static sb_status make_images(job *j, sb_error *err)
{
    j->upsample = j->options->upsample ? j->options->upsample : sb_auto_upsample(&j->optics);
    SB_TRY(add_image(j, "phase", &j->phase, err));
    SB_TRY(make_image(j, err));
    if (!j->options->no_fit)
        SB_TRY(choose_branch(j, err));
    if (j->options->method == SB_METHOD_COMPLEX) {
        float *log_amplitude = NULL;
        SB_TRY(add_image(j, "log_amplitude", &log_amplitude, err));
        SB_TRY(sb_direct_image_log_amplitude(&j->direct, log_amplitude, err));
    }
    SB_TRY(sb_beam_images(j->scan, &j->measured, &j->optics, j->result, err));
    lap(j, "image");
    return SB_OK;
}

static void record_provenance(const job *j)
{
    json_t *section = sb_result_section(j->result, "provenance");
    json_object_set_new(section, "version", json_string(sb_version()));
    json_object_set_new(section, "device", sb_json_text(sb_context_device_note(j->scan->context)));
    json_object_set_new(section, "input", json_deep_copy(j->scan->reader->about));
    json_object_set_new(section, "sources", sb_settings_sources(j->scan, j->options));
    json_object_set_new(section, "options", sb_options_json(j->options));
    json_object_set(section, "times_s", j->times_s);
}

static sb_status run(job *j, sb_error *err)
{
    const sb_options *options = j->options;
    j->optics = sb_scan_settings(j->scan, options).optics;
    SB_TRY(sb_check_microscope(j->scan, &j->optics, err));
    if (options->no_fit && !is_oriented(&j->optics))
        return sb_fail(err, SB_BAD_OPTION,
                       "--no-fit needs the orientation: give a --calibration with rotation_deg and flip, or --rotation "
                       "and --flip (or --flip=false)");
    SB_TRY(sb_scan_budget(j->scan, options, SB_FOR_RECONSTRUCT, 0, err));
    SB_TRY(sb_result_create(&j->result, err));
    SB_TRY(sb_detector_measure(j->scan, options, &j->optics, &j->measured, j->result, err));
    SB_TRY(sb_bright_field_open(j->measured.counts, j->measured.region, &j->optics, &j->bright, err));
    j->bright.shared_noise = j->measured.shared_noise;
    lap(j, "load");
    sb_optics_zero_unknown(&j->optics);
    if (!options->no_fit) {
        const sb_optics start = j->optics;
        SB_TRY(fit(j, is_oriented(&start) && !isnan(options->calibration.lens_nm[0]) ? &start : NULL, false, err));
    }
    SB_TRY(make_images(j, err));
    const sb_fit *fitted = options->no_fit ? NULL : &j->fit;
    const bool in_doubt = json_is_false(json_object_get(j->scan->reader->about, "scan_confirmed"));
    sb_judge_trust(&(sb_evidence){options, &j->scan->reader->info, &j->optics, fitted, &j->bright, &j->direct,
                                  j->branch_sigmas, in_doubt},
                   j->result);
    record_provenance(j);
    return sb_result_seal(j->result, &j->optics, err);
}

sb_status sb_reconstruct(sb_scan *scan, const sb_options *options, sb_result **result, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    job j = {.scan = scan, .options = &chosen, .times_s = json_object(), .clock_s = sb_now_s()};
    const sb_status status = run(&j, err);
    sb_direct_image_release(&j.direct);
    sb_bright_field_release(&j.bright);
    sb_detector_release(&j.measured);
    json_decref(j.times_s);
    if (status != SB_OK)
        sb_result_destroy(j.result);
    *result = status == SB_OK ? j.result : NULL;
    return status;
}
