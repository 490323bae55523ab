/* A result's folder. */
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/numbers.h"
#include "base/system.h"
#include "result/record.h"
#include "result/report.h"
#include "write/writers.h"

static const char *const NAMES[] = {"calibration.json",  "report.html",      "result.h5",      "phase.png", "phase.tif",
                                    "log_amplitude.tif", "bright_field.tif", "dark_field.tif", "icom.tif",  NULL};

typedef struct {
    const sb_result *result;
    sb_output_folder folder;
} saving;

static sb_status write_text(FILE *stream, const void *text, sb_error *err)
{
    fputs(text, stream);
    return SB_OK;
}

static sb_status save_file(void *job, size_t index, int worker, sb_error *err)
{
    const saving *s = job;
    const char *name = NAMES[index], *kind = strchr(name, '.');
    if (strcmp(kind, ".json") == 0)
        return sb_output_folder_write(&s->folder, name, write_text, sb_result_json(s->result), err);
    if (strcmp(kind, ".html") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_report, s->result, err);
    if (strcmp(kind, ".h5") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_result_h5, s->result, err);
    char stem[32];
    snprintf(stem, sizeof stem, "%.*s", (int)(kind - name), name);
    const sb_image *image = sb_result_image(s->result, stem);
    const sb_writer write = strcmp(kind, ".png") == 0 ? sb_write_png : sb_write_tiff;
    return image ? sb_output_folder_write(&s->folder, name, write, image, err) : SB_OK;
}

static sb_status save_files(const sb_result *result, const sb_target *target, sb_error *err)
{
    saving s = {.result = result};
    SB_TRY(sb_output_folder_open(&s.folder, target, NAMES, err));
    const char *given = json_string_value(sb_record_at(result, "provenance.options.threads"));
    const long threads = given ? strtol(given, NULL, 10) : sb_usable_cores();
    sb_host host;
    sb_host_init(&host, (int)SB_MAX(1, SB_MIN(threads, 4)), SIZE_MAX);
    const sb_status status = sb_parallel(&host, SB_COUNT(NAMES) - 1, save_file, &s, err);
    sb_host_finish(&host);
    return sb_output_folder_end(&s.folder, status, err);
}

sb_status sb_result_save(const sb_result *result, const char *folder, bool overwrite, sb_error *err)
{
    const json_t *files = sb_record_at(result, "provenance.input.files");
    const char **inputs = calloc(json_array_size(files) + 2, sizeof *inputs);
    if (!inputs)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to save the result; close other programs");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (json_is_string(json_array_get(files, i)))
            inputs[count++] = json_string_value(json_array_get(files, i));
    inputs[count] = json_string_value(sb_record_at(result, "provenance.options.calibration"));
    const sb_status status = save_files(result, &(sb_target){folder, overwrite, inputs}, err);
    free(inputs);
    return status;
}

sb_status sb_result_check_folder(const sb_target *folder, sb_error *err)
{
    sb_output_folder trial;
    SB_TRY(sb_output_folder_open(&trial, folder, NAMES, err));
    sb_output_folder_end(&trial, SB_CANCELLED, NULL);
    return SB_OK;
}
