/* A result's folder. */
#include <string.h>

#include "base/input.h"
#include "base/numbers.h"
#include "methods/method.h"
#include "result/record.h"
#include "result/report.h"
#include "result/series_files.h"
#include "runtime/context.h"
#include "write/picture.h"
#include "write/writers.h"

enum { MOST_FILES = 32, NAME_BYTES = 48 };

typedef struct {
    char text[MOST_FILES][NAME_BYTES];
    const char *names[MOST_FILES + 1]; /* ending with NULL */
    size_t count;
} file_list;

static void add_files(file_list *list, const char *const *stems, const char *ending)
{
    for (; stems && *stems && list->count < MOST_FILES; stems++) {
        char *name = list->text[list->count];
        snprintf(name, NAME_BYTES, "%s%s", *stems, ending);
        bool listed = false;
        for (size_t i = 0; i < list->count; i++)
            listed |= strcmp(list->names[i], name) == 0;
        if (!listed)
            list->names[list->count++] = name;
    }
}

/* Every file that a result may have, whatever its method. Returns how many of them, at the start, all results have. */
static size_t list_files(file_list *list)
{
    *list = (file_list){0};
    add_files(list, (const char *[]){"calibration.json", "report.html", "result.h5", "phase.png", NULL}, "");
    add_files(list, (const char *[]){"phase", "bright_field", "dark_field", NULL}, ".tif");
    add_files(list, sb_icom_method.saved_images, ".tif");
    const size_t usual = list->count;
    for (sb_method method = 0; method < SB_METHOD_COUNT; method++)
        add_files(list, sb_method_steps_of(method)->saved_images, ".tif");
    add_files(list, (const char *[]){SB_SERIES_JSON, SB_SERIES_STACK, NULL}, "");
    return usual;
}

static const char *stem_of(const char *name, char stem[NAME_BYTES])
{
    snprintf(stem, NAME_BYTES, "%.*s", sb_path_stem(name), name);
    return stem;
}

/* A calibration shows by its verdict that it is a result's. For the other files, result.h5 must answer. */
static bool is_of_old_result(const char *folder, const char *path)
{
    char index[PATH_MAX + NAME_BYTES], stem[NAME_BYTES];
    if (sb_is_series_file(sb_path_name(path)))
        return sb_folder_holds_series(folder);
    if (sb_path_ends(path, ".json")) {
        json_t *calibration = json_load_file(path, 0, NULL);
        const bool judged = sb_json_at(calibration, "fit.trusted");
        json_decref(calibration);
        return judged;
    }
    snprintf(index, sizeof index, "%s/result.h5", folder);
    return sb_result_file_holds(index, sb_path_ends(path, ".tif") ? stem_of(sb_path_name(path), stem) : "phase");
}

/* Lists the files of the new result, which is NULL before the work, and of an older one, so that none of that is left.
 * *foreign becomes a file in the way that is of neither, or "". */
static void choose_files(const sb_result *result, const char *folder, file_list *list, char foreign[PATH_MAX])
{
    const size_t usual = list_files(list), all = list->count;
    list->count = 0;
    foreign[0] = '\0';
    for (size_t i = 0; i < all; i++) {
        char path[PATH_MAX], stem[NAME_BYTES];
        const char *name = list->text[i];
        const bool exists = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && sb_input_exists(path);
        const bool old = exists && is_of_old_result(folder, path);
        const bool written =
            i < usual || (result && (sb_result_image(result, stem_of(name, stem)) || sb_has_series_file(result, name)));
        if (written && exists && !old)
            memcpy(foreign, path, sizeof path);
        if (written || old)
            list->names[list->count++] = name;
    }
    list->names[list->count] = NULL;
}

static sb_status open_folder(const sb_result *result, const sb_target *target, file_list *files,
                             sb_output_folder *folder, sb_error *err)
{
    char foreign[PATH_MAX];
    choose_files(result, target->path ? target->path : "", files, foreign);
    SB_TRY(sb_output_folder_open(folder, target, files->names, err));
    return *foreign ? sb_output_folder_end(folder, sb_fail_foreign(foreign, "an earlier result", err), err) : SB_OK;
}

typedef struct {
    sb_context *context;
    const sb_result *result;
    file_list files;
    sb_output_folder folder;
} saving;

static sb_status write_phase_png(FILE *stream, const void *result, sb_error *err)
{
    return sb_write_smooth_png(stream, sb_result_image(result, "phase"), sb_record_of(result)->low_pass_A, err);
}

static sb_status save_file(void *job, size_t index, int worker, sb_error *err)
{
    const saving *s = job;
    const char *name = s->files.names[index], *kind = strchr(name, '.');
    if (sb_is_series_file(name))
        return sb_save_series_file(&s->folder, s->result, name, err);
    if (strcmp(kind, ".json") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_text, sb_result_json(s->result), err);
    if (strcmp(kind, ".html") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_report,
                                      &(sb_report_request){.result = s->result, .context = s->context}, err);
    if (strcmp(kind, ".png") == 0)
        return sb_output_folder_write(&s->folder, name, write_phase_png, s->result, err);
    if (strcmp(kind, ".h5") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_result_h5, s->result, err);
    char stem[NAME_BYTES];
    const sb_image *image = sb_result_image(s->result, stem_of(name, stem));
    return image ? sb_output_folder_write(&s->folder, name, sb_write_tiff, image, err) : SB_OK;
}

static sb_status save_files(sb_context *context, const sb_result *result, const sb_target *target, sb_error *err)
{
    saving s = {.context = context, .result = result};
    SB_TRY(sb_report(&context->host, "saving", 0, err));
    SB_TRY(open_folder(result, target, &s.files, &s.folder, err));
    return sb_output_folder_end(&s.folder, sb_parallel(&context->host, s.files.count, save_file, &s, err), err);
}

sb_status sb_result_save_in(sb_context *context, const sb_result *result, const char *folder, bool overwrite,
                            sb_error *err)
{
    const sb_target target = {.path = folder, .overwrite = overwrite, .inputs = sb_record_of(result)->inputs};
    sb_context *own = NULL;
    if (!sb_result_image(result, "phase"))
        return sb_fail(err, SB_BAD_OPTION, "this result has no images to save; read it with sb_result_load()");
    if (!context)
        SB_TRY(sb_context_create_serial(&own, err));
    const sb_status status = save_files(context ? context : own, result, &target, err);
    sb_context_destroy(own);
    return status;
}

sb_status sb_result_save(const sb_result *result, const char *folder, bool overwrite, sb_error *err)
{
    return sb_result_save_in(NULL, result, folder, overwrite, err);
}

sb_status sb_result_check_folder(const sb_target *folder, sb_error *err)
{
    sb_output_folder trial;
    file_list files;
    SB_TRY(open_folder(NULL, folder, &files, &trial, err));
    sb_output_folder_end(&trial, SB_CANCELLED, NULL);
    return SB_OK;
}
