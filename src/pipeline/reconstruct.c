/* The main job, stage by stage. */
#include "pipeline/reconstruct.h"

#include "detector/dose.h"
#include "detector/order.h"
#include "optics/optics.h"
#include "pipeline/settings.h"
#include "result/detector_report.h"
#include "result/result.h"
#include "result/spots.h"
#include "result/trust.h"

sb_status sb_check_job(const sb_job *job, sb_error *err)
{
    SB_TRY(sb_check_microscope(job->scan, &job->optics, err));
    if (job->options->no_fit && !sb_optics_are_oriented(&job->optics))
        return sb_fail(err, SB_BAD_OPTION,
                       "--no-fit needs the orientation: give a --calibration with rotation_deg and flip, or --rotation "
                       "and --flip (or --flip=false)");
    if (job->options->depths.count && !sb_method_is_direct(job->options->method))
        return sb_fail(err, SB_BAD_OPTION, "--depths is for the direct methods; leave it out, or use --method ssb");
    const char *unused = sb_method_is_direct(job->options->method) ? sb_options_for_multislice(job->options) : NULL;
    if (unused)
        return sb_fail(err, SB_BAD_OPTION, "--%s is for multislice; leave it out, or add --method multislice", unused);
    return sb_scan_budget(job->scan, job->options, SB_FOR_RECONSTRUCT, 0, err);
}

static void record_provenance(const sb_job *job, sb_result *result)
{
    json_t *section = sb_result_section(result, "provenance");
    json_object_set_new(section, "version", json_string(sb_version()));
    json_object_set_new(section, "device", sb_json_text(sb_context_device_note(job->scan->context)));
    json_object_set_new(section, "input", json_deep_copy(job->scan->reader->about));
    const int *scan = job->scan->reader->info.scan;
    json_object_set_new(section, "scan", json_pack("[ii]", scan[0], scan[1]));
    json_object_set_new(section, "sources", sb_settings_sources(job->scan, job->options));
    json_object_set_new(section, "options", sb_options_json(job->options));
    json_object_set(section, "times_s", job->times_s);
}

static void record_dose(const sb_job *job, sb_result *result)
{
    const sb_dose dose = sb_measure_dose(job->scan, &job->measured, &job->optics);
    json_t *section = sb_result_section(result, "beam");
    sb_json_put_number(section, "counts_per_electron", dose.counts_per_electron);
    sb_json_put_number(section, "dose_e_per_A2", dose.electrons_per_A2);
}

static sb_status run(sb_job *job, sb_job_step step, void *user, sb_result **result, sb_error *err)
{
    const sb_method_steps *method = sb_method_steps_of(job->options->method);
    SB_TRY(sb_check_job(job, err));
    SB_TRY(sb_result_create(result, err));
    job->images = sb_result_images(*result);
    SB_TRY(sb_measure_in_order(job->scan, job->options, method->whole_detector, &job->optics, &job->measured, err));
    sb_keep_whole_rows(job->scan, &job->measured.region);
    SB_TRY(sb_report_detector(job->scan, &job->measured, &job->optics, *result, err));
    record_dose(job, *result);

    SB_TRY(step ? step(job, *result, user, err) : method->run(job, err));
    SB_TRY(sb_add_virtual_images(job->scan, &job->measured, job->optics.scan_step_A, job->images, err));
    SB_TRY(sb_icom_method.run(job, err));
    SB_TRY(sb_record_spots(job, *result, err));
    sb_job_lap(job, "image");

    sb_judge_detector(job);
    sb_judge_trust(job, *result);
    for (size_t i = 0; i < job->warning_count; i++)
        sb_result_warn(*result, job->warnings[i].code, "%s", job->warnings[i].message);
    sb_error sentence;
    for (size_t i = 0; sb_scan_override(job->scan, job->options, i, &sentence); i++)
        sb_result_warn(*result, "file_overridden", "%s", sentence.message);
    if (json_object_size(job->record))
        json_object_update(sb_result_section(*result, sb_method_name(job->options->method)), job->record);
    record_provenance(job, *result);
    return sb_result_seal(*result, &job->optics, err);
}

sb_status sb_reconstruct_with(sb_scan *scan, const sb_options *options, sb_job_step step, void *user,
                              sb_result **result, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_job job = {.scan = scan,
                  .options = &chosen,
                  .optics = sb_scan_settings(scan, &chosen).optics,
                  .record = json_object(),
                  .times_s = json_object(),
                  .clock_s = sb_now_s()};
    sb_result *made = NULL;
    const sb_status status = run(&job, step, user, &made, err);
    sb_direct_solution_release(&job.direct);
    sb_detector_release(&job.measured);
    json_decref(job.record);
    json_decref(job.times_s);
    if (status != SB_OK)
        sb_result_destroy(made);
    *result = status == SB_OK ? made : NULL;
    return status;
}

sb_status sb_reconstruct(sb_scan *scan, const sb_options *options, sb_result **result, sb_error *err)
{
    return sb_reconstruct_with(scan, options, NULL, NULL, result, err);
}
