#include "result/series_files.h"

#include <string.h>

#include "result/record.h"
#include "write/writers.h"

bool sb_is_series_file(const char *name)
{
    return strcmp(name, SB_SERIES_JSON) == 0 || strcmp(name, SB_SERIES_STACK) == 0;
}

bool sb_has_series_file(const sb_result *result, const char *name)
{
    const size_t scans = sb_aligned_scans_of(result)->count;
    if (strcmp(name, SB_SERIES_STACK) == 0)
        return scans > 0 && sb_fits_in_tiff(sb_result_image(result, "phase")->size, scans);
    return strcmp(name, SB_SERIES_JSON) == 0 && sb_record_of(result)->is_series;
}

bool sb_folder_holds_series(const char *folder)
{
    char path[PATH_MAX + sizeof SB_SERIES_JSON];
    snprintf(path, sizeof path, "%s/" SB_SERIES_JSON, folder);
    json_t *series = json_load_file(path, 0, NULL);
    const bool ours = json_object_get(series, "shifts_A") && json_object_get(series, "drift_from");
    json_decref(series);
    return ours;
}

static sb_status write_json(FILE *stream, const void *result, sb_error *err)
{
    sb_bytes text;
    SB_TRY(sb_json_format(sb_record_at(result, "series"), &text, err));
    fputs(text.data, stream);
    sb_bytes_free(&text);
    return SB_OK;
}

static sb_status write_stack(FILE *stream, const void *result, sb_error *err)
{
    const sb_spool *scans = sb_aligned_scans_of(result);
    sb_image stack = *sb_result_image(result, "phase");
    stack.slices = (int)scans->count;
    return sb_write_tiff_pages(stream, &stack, scans, err);
}

sb_status sb_save_series_file(const sb_output_folder *folder, const sb_result *result, const char *name, sb_error *err)
{
    const sb_writer write = strcmp(name, SB_SERIES_JSON) == 0 ? write_json : write_stack;
    return sb_has_series_file(result, name) ? sb_output_folder_write(folder, name, write, result, err) : SB_OK;
}
