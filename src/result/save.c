/* A result's folder. */
#include <string.h>

#include "base/numbers.h"
#include "methods/method.h"
#include "result/figures.h"
#include "result/record.h"
#include "result/report.h"
#include "runtime/context.h"
#include "write/writers.h"

enum { MOST_FILES = 32, NAME_BYTES = 48 };

/* Every file that a result may have, whatever its method, so that overwriting leaves none of an older result. */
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

static void list_files(file_list *list)
{
    *list = (file_list){0};
    add_files(list, (const char *[]){"calibration.json", "report.html", "result.h5", "phase.png", NULL}, "");
    add_files(list, (const char *[]){"phase", "bright_field", "dark_field", NULL}, ".tif");
    add_files(list, sb_icom_method.saved_images, ".tif");
    for (sb_method method = 0; method < SB_METHOD_COUNT; method++)
        add_files(list, sb_method_steps_of(method)->saved_images, ".tif");
}

typedef struct {
    sb_context *context;
    const sb_result *result;
    file_list files;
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
    const char *name = s->files.names[index], *kind = strchr(name, '.');
    if (strcmp(kind, ".json") == 0)
        return sb_output_folder_write(&s->folder, name, write_text, sb_result_json(s->result), err);
    if (strcmp(kind, ".html") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_report,
                                      &(sb_report_request){.result = s->result, .context = s->context}, err);
    if (strcmp(kind, ".h5") == 0)
        return sb_output_folder_write(&s->folder, name, sb_write_result_h5, s->result, err);
    char stem[NAME_BYTES];
    snprintf(stem, sizeof stem, "%.*s", (int)(kind - name), name);
    const sb_image *image = sb_result_image(s->result, stem);
    const sb_writer write = strcmp(kind, ".png") == 0 ? sb_write_png : sb_write_tiff;
    return image ? sb_output_folder_write(&s->folder, name, write, image, err) : SB_OK;
}

static sb_status save_files(sb_context *context, const sb_result *result, const sb_target *target, sb_error *err)
{
    saving s = {.context = context, .result = result};
    list_files(&s.files);
    SB_TRY(sb_report(&context->host, "saving", 0, err));
    SB_TRY(sb_output_folder_open(&s.folder, target, s.files.names, err));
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
    list_files(&files);
    SB_TRY(sb_output_folder_open(&trial, folder, files.names, err));
    sb_output_folder_end(&trial, SB_CANCELLED, NULL);
    return SB_OK;
}
