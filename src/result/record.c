/* From the stored form of a record to the typed one. */
#include "result/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const json_t *sb_json_at(const json_t *json, const char *path)
{
    while (*path) {
        char key[64];
        const size_t length = strcspn(path, ".");
        snprintf(key, sizeof key, "%.*s", (int)length, path);
        json = json_object_get(json, key);
        path += length + (path[length] == '.');
    }
    return json;
}

static double number_at(const json_t *json, const char *path)
{
    return sb_json_double(sb_json_at(json, path));
}

static const char *text_at(const json_t *json, const char *path)
{
    return json_string_value(sb_json_at(json, path));
}

static void read_pair(const json_t *json, const char *key, double pair[2])
{
    const json_t *value = json_object_get(json, key);
    for (size_t axis = 0; axis < 2; axis++)
        pair[axis] = sb_json_double(json_is_array(value) ? json_array_get(value, axis) : value);
}

/* Error bars have a calibration's keys, on one level and without its limits. */
static sb_optics read_sigmas(const json_t *json)
{
    sb_optics sigma = sb_optics_unknown();
    sigma.voltage_kV = number_at(json, "voltage_kV");
    sigma.semiangle_mrad = number_at(json, "semiangle_mrad");
    sigma.detector_step_mrad = number_at(json, "detector_step_mrad");
    sigma.rotation_deg = number_at(json, "rotation_deg");
    sigma.depth_nm = number_at(json, "depth_nm");
    read_pair(json, "scan_step_A", sigma.scan_step_A);
    read_pair(json, "center_px", sigma.center_px);
    read_pair(json, "tilt_mrad", sigma.tilt_mrad);
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        char key[32];
        snprintf(key, sizeof key, "C%d%d_nm", sb_lens_terms[term].n, sb_lens_terms[term].m);
        sigma.lens_nm[term] = number_at(json, key);
        snprintf(key, sizeof key, "phi%d%d_deg", sb_lens_terms[term].n, sb_lens_terms[term].m);
        sigma.lens_deg[term] = number_at(json, key);
    }
    return sigma;
}

static sb_fit_start read_start(const char *name)
{
    if (name && strcmp(name, "none") == 0)
        return SB_START_NONE;
    return name && strcmp(name, "calibration") == 0 ? SB_START_CALIBRATION : SB_START_SEARCH;
}

static sb_quality read_quality(const json_t *json)
{
    const json_t *sigma = sb_json_at(json, "fit.sigma"), *noise_sigma = sb_json_at(json, "fit.noise_sigma");
    return (sb_quality){.trusted = json_is_true(sb_json_at(json, "fit.trusted")),
                        .start = read_start(text_at(json, "fit.start")),
                        .agreement = number_at(json, "fit.agreement"),
                        .loss = number_at(json, "fit.loss"),
                        .resolution_A = number_at(json, "image.resolution_A"),
                        .probe_sigma_rad = number_at(json, "fit.probe_sigma_rad"),
                        .sigma = read_sigmas(sigma),
                        .noise_sigma = read_sigmas(json_is_object(noise_sigma) ? noise_sigma : sigma)};
}

static bool read_inputs(const json_t *json, sb_record *record)
{
    const json_t *files = sb_json_at(json, record->is_series ? "series.files" : "provenance.input.files");
    if (!(record->inputs = calloc(json_array_size(files) + 2, sizeof *record->inputs)))
        return false;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (json_is_string(json_array_get(files, i)))
            record->inputs[count++] = json_string_value(json_array_get(files, i));
    record->inputs[count] = text_at(json, "provenance.options.calibration");
    return true;
}

static bool read_warnings(const json_t *json, sb_record *record)
{
    const json_t *warnings = json_object_get(json, "warnings");
    if (!(record->warnings = calloc(json_array_size(warnings) + 1, sizeof *record->warnings)))
        return false;
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *entry = json_array_get(warnings, i);
        const sb_warning warning = {.code = text_at(entry, "code"), .message = text_at(entry, "message")};
        if (warning.code && warning.message)
            record->warnings[record->warning_count++] = warning;
    }
    return true;
}

static bool is_in_radians(const char *name)
{
    sb_method method = 0;
    while (method < SB_METHOD_COUNT && strcmp(name, sb_method_name(method)) != 0)
        method++;
    return sb_method_is_in_radians(method);
}

bool sb_record_read(const json_t *json, sb_record *record)
{
    const char *method = text_at(json, "image.method");
    const bool is_series = json_object_get(json, "series") != NULL;
    *record = (sb_record){.quality = read_quality(json),
                          .signal_sigmas = number_at(json, "fit.signal_sigmas"),
                          .mirror_sigmas = number_at(json, "fit.mirror_sigmas"),
                          .branch_sigmas = number_at(json, "fit.branch_sigmas"),
                          .rival_sigmas = number_at(json, "fit.rival_sigmas"),
                          .is_series = is_series,
                          .is_multislice = sb_json_at(json, "multislice.slices") != NULL,
                          .method = method,
                          .in_radians = method && is_in_radians(method),
                          .resolution_limit = text_at(json, "image.resolution_limit"),
                          .low_pass_A = number_at(json, "image.low_pass_A"),
                          .dose_e_per_A2 = number_at(json, is_series ? "series.dose_e_per_A2" : "beam.dose_e_per_A2"),
                          .counts_per_electron = number_at(json, "beam.counts_per_electron"),
                          .ring_threshold = number_at(json, "image.frc.threshold"),
                          .version = text_at(json, "provenance.version"),
                          .device = text_at(json, "provenance.device"),
                          .input_path = text_at(json, "provenance.input.path"),
                          .input_format = text_at(json, "provenance.input.format")};
    return read_inputs(json, record) && read_warnings(json, record);
}

void sb_record_release(sb_record *record)
{
    free(record->inputs);
    free(record->warnings);
    *record = (sb_record){0};
}
