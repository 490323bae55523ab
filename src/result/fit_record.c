#include "result/fit_record.h"

#include <math.h>

#include "result/result.h"

static json_t *array_of(const double *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, sb_json_number(values[i]));
    return array;
}

static json_t *sigmas_of(const sb_optics *sigma)
{
    json_t *sigmas = sb_optics_to_json(sigma);
    json_object_update(sigmas, json_object_get(sigmas, "aberrations"));
    json_object_del(sigmas, "aberrations");
    return sigmas;
}

static void record_evidence(const sb_fit *fit, json_t *section)
{
    sb_json_put_number(section, "mirror_sigmas", fit->mirror_sigmas);
    sb_json_put_number(section, "rival_sigmas", fit->rival_sigmas);
    sb_json_put_number(section, "signal_sigmas", fit->signal_sigmas);
    sb_json_put_number(section, "curl_sigmas", fit->curl_sigmas);
    sb_json_put_number(section, "dark_field_sigmas", fit->misfit.contrast_sigmas);
    sb_json_put_number(section, "unexplained_share", fit->misfit.share);
    sb_json_put_number(section, "modulation", fit->modulation);
    sb_json_put_number(section, "probe_sigma_rad", fit->total.probe_rad);
    sb_json_put_number(section, "probe_noise_sigma_rad", fit->noise.probe_rad);
    json_object_set_new(section, "order", json_integer(fit->order));
    json_object_set_new(section, "band", array_of(fit->band, 2));
    json_object_set_new(section, "band_moved",
                        json_boolean(fit->band[0] != SB_BAND_LOW || fit->band[1] != SB_BAND_HIGH));
    json_object_set_new(section, "frequencies", json_integer((json_int_t)fit->frequencies));
}

static void record_image(const sb_job *job, json_t *section)
{
    const sb_direct_image *image = &job->direct.image;
    const sb_rings *rings = &image->rings;
    const sb_region r = job->measured.region;
    json_object_set_new(section, "method", json_string(sb_method_name(job->options->method)));
    json_object_set_new(section, "upsample", json_integer(image->sums.upsample));
    sb_json_put_number(section, "strength", image->strength);
    sb_json_put_number(section, "low_pass_A", job->options->low_pass_A);
    json_object_set_new(
        section, "region",
        json_pack("[[ii][ii]]", r.first[0], r.first[0] + r.size[0], r.first[1], r.first[1] + r.size[1]));
    if (job->judged_by_method) {
        json_object_set(section, "upsample", json_object_get(job->record, "upsample"));
        return;
    }
    /* A flickering or trembling beam is the same in both halves, and would pass for detail. */
    const bool empty = job->direct.fit.problems & SB_NO_SIGNAL;
    sb_json_put_number(section, "resolution_A", empty ? NAN : rings->resolution_A);
    json_object_set_new(section, "resolution_limit", json_string(empty ? "noise" : rings->limit));
    json_object_set_new(section, "frc",
                        json_pack("{sfsoso}", "threshold", SB_RING_THRESHOLD, "per_A",
                                  array_of(rings->per_A, rings->count), "correlation",
                                  array_of(rings->correlation, rings->count)));
}

void sb_record_fit(const sb_job *job, bool trusted, sb_result *result)
{
    const sb_direct_solution *direct = &job->direct;
    const sb_fit *fit = &direct->fit;
    json_t *section = sb_result_section(result, "fit");
    sb_json_put_number(section, "agreement", direct->image.agreement);
    sb_json_put_number(section, "loss", direct->image.loss);
    json_object_set_new(section, "trusted", json_boolean(trusted));
    json_object_set_new(section, "start",
                        json_string(job->options->no_fit ? "none"
                                    : fit->warm          ? "calibration"
                                                         : "search"));
    const bool own = direct->fitted && !job->judged_by_method;
    json_object_set_new(section, "sigma", own ? sigmas_of(&fit->total.optics) : json_object());
    json_object_set_new(section, "noise_sigma", own ? sigmas_of(&fit->noise.optics) : json_object());
    if (!job->judged_by_method) {
        sb_json_put_number(section, "branch_sigmas", sb_branch_sigmas(direct));
        sb_json_put_number(section, "skew_sigmas", direct->skew_sigmas);
    }
    if (own)
        record_evidence(fit, section);
    record_image(job, sb_result_section(result, "image"));
}
