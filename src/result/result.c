#include "result/result.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "result/record.h"

struct sb_result {
    sb_optics optics;
    json_t *json;
    sb_record record; /* the same, once sealed */
    sb_bytes calibration_text, record_text;
    sb_image_list images;
    sb_spool aligned_scans;
};

static sb_status no_memory(sb_error *err)
{
    return sb_fail(err, SB_NO_MEMORY, "no memory is left for the result; close other programs or lower --upsample");
}

sb_status sb_result_create(sb_result **result, sb_error *err)
{
    *result = calloc(1, sizeof **result);
    if (!*result)
        return no_memory(err);
    (*result)->optics = sb_optics_unknown();
    if (((*result)->json = json_pack("{s{}s[]}", "fit", "warnings")))
        return SB_OK;
    free(*result);
    *result = NULL;
    return no_memory(err);
}

void sb_result_destroy(sb_result *result)
{
    if (!result)
        return;
    sb_image_list_release(&result->images);
    sb_spool_close(&result->aligned_scans);
    sb_record_release(&result->record);
    json_decref(result->json);
    sb_bytes_free(&result->calibration_text);
    sb_bytes_free(&result->record_text);
    free(result);
}

sb_image_list *sb_result_images(sb_result *result)
{
    return &result->images;
}

sb_spool *sb_result_aligned_scans(sb_result *result)
{
    return &result->aligned_scans;
}

const sb_spool *sb_aligned_scans_of(const sb_result *result)
{
    return &result->aligned_scans;
}

sb_status sb_result_aligned_scan(const sb_result *result, size_t index, float *values, sb_error *err)
{
    if (index >= result->aligned_scans.count)
        return sb_fail(
            err, SB_BAD_OPTION,
            "this result holds %zu aligned scans, so not number %zu; a saved series has them in phase_series.tif",
            result->aligned_scans.count, index);
    return sb_spool_get(&result->aligned_scans, index, values, err);
}

json_t *sb_result_section(sb_result *result, const char *name)
{
    if (!json_object_get(result->json, name))
        json_object_set_new(result->json, name, json_object());
    return json_object_get(result->json, name);
}

void sb_result_warn(sb_result *result, const char *code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_array_append_new(json_object_get(result->json, "warnings"),
                          json_pack("{ssso}", "code", code, "message", sb_json_text(message)));
}

sb_status sb_result_seal(sb_result *result, const sb_optics *optics, sb_error *err)
{
    json_t *root = json_pack("{si}", "format", SB_FORMAT);
    const bool whole = json_object_update_new(root, sb_optics_to_json(optics)) == 0 &&
                       json_object_set(root, "fit", json_object_get(result->json, "fit")) == 0 &&
                       json_object_set(root, "warnings", json_object_get(result->json, "warnings")) == 0;
    result->optics = *optics;
    sb_bytes_free(&result->calibration_text);
    sb_bytes_free(&result->record_text);
    sb_status status = sb_json_format(whole ? root : NULL, &result->calibration_text, err);
    if (status == SB_OK)
        status = sb_json_format(json_object_update_missing(root, result->json) == 0 ? root : NULL, &result->record_text,
                                err);
    json_decref(root);
    SB_TRY(status);
    sb_record_release(&result->record);
    return sb_record_read(result->json, &result->record) ? SB_OK : no_memory(err);
}

sb_status sb_result_restore(sb_result *result, json_t *json, const char *name, sb_error *err)
{
    sb_optics optics;
    sb_error why = {"its record lacks the fit or the warnings"};
    json_decref(result->json);
    result->json = json;
    if (sb_optics_from_json(json, &optics, NULL, 0, &why) != SB_OK || !json_is_object(sb_record_at(result, "fit")) ||
        !json_is_array(sb_record_at(result, "warnings")))
        return sb_fail(err, SB_BAD_INPUT, "%s cannot be used: %s", name, why.message);
    return sb_result_seal(result, &optics, err);
}

sb_status sb_result_load_calibration(const char *path, sb_result **result, sb_error *err)
{
    json_error_t why;
    SB_TRY(sb_result_create(result, err));
    json_t *json = json_load_file(path, 0, &why);
    if (!json_object_get(json, "warnings"))
        json_object_set_new(json, "warnings", json_array());
    const sb_status status =
        json ? sb_result_restore(*result, json, path, err)
             : sb_fail(err, SB_BAD_INPUT, "%s cannot be read (%s); give a result's calibration.json", path, why.text);
    if (status != SB_OK) {
        sb_result_destroy(*result);
        *result = NULL;
    }
    return status;
}

const sb_record *sb_record_of(const sb_result *result)
{
    return &result->record;
}

const json_t *sb_record_at(const sb_result *result, const char *path)
{
    return sb_json_at(result->json, path);
}

const sb_optics *sb_result_optics(const sb_result *result)
{
    return &result->optics;
}

const sb_quality *sb_result_quality(const sb_result *result)
{
    return &result->record.quality;
}

bool sb_result_trusted(const sb_result *result)
{
    return result->record.quality.trusted;
}

const char *sb_result_json(const sb_result *result)
{
    return result->calibration_text.data;
}

const char *sb_result_record(const sb_result *result)
{
    return result->record_text.data;
}

const sb_image *sb_result_image(const sb_result *result, const char *name)
{
    return sb_image_list_find(&result->images, name);
}

const sb_image *sb_result_image_at(const sb_result *result, size_t index)
{
    return index < result->images.count ? &result->images.images[index] : NULL;
}

sb_warning sb_result_warning(const sb_result *result, size_t index)
{
    return index < result->record.warning_count ? result->record.warnings[index] : (sb_warning){0};
}
