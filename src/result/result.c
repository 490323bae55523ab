#include "result/result.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "result/record.h"

enum { MOST_IMAGES = 32, NAME_BYTES = 64 };

struct sb_result {
    sb_optics optics;
    json_t *record;
    sb_bytes calibration_text, record_text;
    size_t image_count;
    sb_image images[MOST_IMAGES];
    char names[MOST_IMAGES][NAME_BYTES];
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
    if (((*result)->record = json_pack("{s{}s[]}", "fit", "warnings")))
        return SB_OK;
    free(*result);
    *result = NULL;
    return no_memory(err);
}

void sb_result_destroy(sb_result *result)
{
    if (!result)
        return;
    for (size_t i = 0; i < result->image_count; i++)
        free((void *)result->images[i].values);
    json_decref(result->record);
    sb_bytes_free(&result->calibration_text);
    sb_bytes_free(&result->record_text);
    free(result);
}

sb_status sb_result_add_image(sb_result *result, const char *name, const int size[2], const double *pixel_A,
                              float **values, sb_error *err)
{
    const size_t index = result->image_count;
    if (index == MOST_IMAGES || strlen(name) >= NAME_BYTES || size[0] < 1 || size[1] < 1)
        return sb_fail(err, SB_BAD_INPUT,
                       "a result holds up to %d images, each with pixels and a short name, so not %s", MOST_IMAGES,
                       name);
    if (!(*values = calloc(sb_area(size), sizeof **values)))
        return no_memory(err);
    memcpy(result->names[index], name, strlen(name));
    result->images[result->image_count++] = (sb_image){
        result->names[index], *values, {size[0], size[1]}, {pixel_A ? pixel_A[0] : NAN, pixel_A ? pixel_A[1] : NAN}};
    return SB_OK;
}

json_t *sb_result_section(sb_result *result, const char *name)
{
    if (!json_object_get(result->record, name))
        json_object_set_new(result->record, name, json_object());
    return json_object_get(result->record, name);
}

void sb_result_warn(sb_result *result, const char *code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_array_append_new(json_object_get(result->record, "warnings"),
                          json_pack("{ssso}", "code", code, "message", sb_json_text(message)));
}

sb_status sb_result_seal(sb_result *result, const sb_optics *optics, sb_error *err)
{
    json_t *root = json_pack("{si}", "format", SB_FORMAT);
    const bool whole = json_object_update_new(root, sb_optics_to_json(optics)) == 0 &&
                       json_object_set(root, "fit", json_object_get(result->record, "fit")) == 0 &&
                       json_object_set(root, "warnings", json_object_get(result->record, "warnings")) == 0;
    result->optics = *optics;
    sb_bytes_free(&result->calibration_text);
    sb_bytes_free(&result->record_text);
    sb_status status = sb_json_format(whole ? root : NULL, &result->calibration_text, err);
    if (status == SB_OK)
        status = sb_json_format(json_object_update_missing(root, result->record) == 0 ? root : NULL,
                                &result->record_text, err);
    json_decref(root);
    return status;
}

sb_status sb_result_restore(sb_result *result, json_t *record, const char *name, sb_error *err)
{
    sb_optics optics;
    sb_error why = {"its record lacks the fit or the warnings"};
    json_decref(result->record);
    result->record = record;
    if (sb_optics_from_json(record, &optics, NULL, 0, &why) != SB_OK || !json_is_object(sb_record_at(result, "fit")) ||
        !json_is_array(sb_record_at(result, "warnings")))
        return sb_fail(err, SB_BAD_INPUT, "%s cannot be used: %s", name, why.message);
    return sb_result_seal(result, &optics, err);
}

const json_t *sb_record_at(const sb_result *result, const char *path)
{
    const json_t *value = result->record;
    while (*path) {
        char key[NAME_BYTES];
        const size_t length = strcspn(path, ".");
        snprintf(key, sizeof key, "%.*s", (int)length, path);
        value = json_object_get(value, key);
        path += length + (path[length] == '.');
    }
    return value;
}

const sb_optics *sb_result_optics(const sb_result *result)
{
    return &result->optics;
}

bool sb_result_trusted(const sb_result *result)
{
    return json_is_true(sb_record_at(result, "fit.trusted"));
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
    for (size_t i = 0; i < result->image_count; i++)
        if (strcmp(result->names[i], name) == 0)
            return &result->images[i];
    return NULL;
}

const sb_image *sb_result_image_at(const sb_result *result, size_t index)
{
    return index < result->image_count ? &result->images[index] : NULL;
}

sb_warning sb_result_warning(const sb_result *result, size_t index)
{
    sb_warning warning = {0};
    json_t *entry = json_array_get(sb_record_at(result, "warnings"), index);
    return json_unpack(entry, "{ssss}", "code", &warning.code, "message", &warning.message) == 0 ? warning
                                                                                                 : (sb_warning){0};
}
