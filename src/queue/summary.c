/* summary.csv, from what is on disk. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "io/input.h"
#include "io/output.h"
#include "io/result.h"
#include "queue/ledger.h"

static const struct {
    const char *name;
    const char *section; /* of calibration.json, with "" for its top; NULL for a column from elsewhere */
} COLUMNS[] = {
    {"scan", NULL},
    {"state", NULL},
    {"trusted", "fit"},
    {"agreement", "fit"},
    {"C10_nm", "aberrations"},
    {"C12_nm", "aberrations"},
    {"phi12_deg", "aberrations"},
    {"rotation_deg", ""},
    {"flip", ""},
    {"depth_nm", ""},
    {"warnings", NULL},
    {"reason", NULL},
    {"folder", NULL},
    {"path", NULL},
};

static json_t *warning_codes(const json_t *calibration)
{
    char codes[1024] = "";
    const json_t *warnings = json_object_get(calibration, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *code = json_string_value(json_object_get(json_array_get(warnings, i), "code"));
        snprintf(codes + strlen(codes), sizeof codes - strlen(codes), "%s%s", i ? " " : "", code ? code : "");
    }
    return sb_json_text(codes);
}

static json_t *row_of(const char *folder)
{
    char scan[PATH_MAX], reason[PATH_MAX], path[PATH_MAX];
    sb_ledger_read(folder, ".scan", scan);
    const bool failed = sb_ledger_read(folder, ".failed", reason);
    const bool named = sb_queue_path(path, NULL, "%s/calibration.json", folder) == SB_OK;
    json_t *calibration = named && !failed ? json_load_file(path, 0, NULL) : NULL, *row = json_object();
    for (size_t i = 0; i < SB_COUNT(COLUMNS); i++) {
        const char *section = COLUMNS[i].section;
        const json_t *within = !section ? NULL : *section ? json_object_get(calibration, section) : calibration;
        json_t *value = json_object_get(within, COLUMNS[i].name);
        json_object_set(row, COLUMNS[i].name, value ? value : json_null());
    }
    snprintf(path, sizeof path, "./%s", sb_path_name(folder)); /* a bare 007 or 1-2 would become a number or a date */
    json_object_update_new(row, json_pack("{so ss so so so so}", "scan", sb_json_text(sb_path_name(scan)), "state",
                                          failed        ? "failed"
                                          : calibration ? "done"
                                                        : "waiting",
                                          "warnings", warning_codes(calibration), "reason", sb_json_text(reason),
                                          "folder", sb_json_text(path), "path", sb_json_text(scan)));
    json_decref(calibration);
    return row;
}

static int is_claim(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && sb_path_ends(entry->d_name, ".scan");
}

static sb_status gather(const char *out, json_t *rows, sb_error *err)
{
    char path[PATH_MAX];
    struct dirent **claims = NULL;
    SB_TRY(sb_queue_path(path, err, "%s/" SB_LEDGER, out));
    const int count = scandir(path, &claims, is_claim, alphasort);
    if (count < 0)
        return sb_fail(err, SB_IO, "%s is not the output of a batch; give the folder that one wrote", out);
    for (int i = 0; i < count; i++) {
        if (sb_queue_path(path, NULL, "%s/%.*s", out, sb_path_stem(claims[i]->d_name), claims[i]->d_name) == SB_OK)
            json_array_append_new(rows, row_of(path));
        free(claims[i]);
    }
    free(claims);
    return SB_OK;
}

/* A spreadsheet would run text that starts as a formula does, unless an apostrophe comes first. */
static void put_text(FILE *stream, const char *text)
{
    fputs(*text && strchr("=+-@ \t\r\n", *text) ? "\"'" : "\"", stream);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', stream);
        fputc(*text, stream);
    }
    fputc('"', stream);
}

static sb_status write_csv(FILE *stream, const void *rows, sb_error *err)
{
    for (size_t line = 0; line <= json_array_size(rows); line++)
        for (size_t i = 0; i < SB_COUNT(COLUMNS); i++) {
            const json_t *value = json_object_get(json_array_get(rows, line - 1), COLUMNS[i].name);
            if (line == 0)
                fputs(COLUMNS[i].name, stream);
            else if (json_is_string(value))
                put_text(stream, json_string_value(value));
            else if (json_is_number(value) || json_is_boolean(value))
                json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
            fputs(i + 1 < SB_COUNT(COLUMNS) ? "," : "\r\n", stream);
        }
    return SB_OK;
}

sb_status sb_queue_summarize(const char *out, sb_bytes *rows, sb_error *err)
{
    char path[PATH_MAX];
    SB_TRY(sb_queue_path(path, err, "%s/summary.csv", out));
    json_t *all = json_array();
    sb_status status = gather(out, all, err);
    if (status == SB_OK)
        status = sb_write_to_file(write_csv, all, &(sb_target){.path = path, .overwrite = true}, err);
    if (status == SB_OK && rows)
        status = sb_write_to_memory(sb_write_json, all, rows, err);
    json_decref(all);
    return status;
}
