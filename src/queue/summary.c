/* summary.csv, from what is on disk. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/output.h"
#include "queue/contact_sheet.h"
#include "queue/index.h"
#include "queue/listing.h"
#include "result/record.h"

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
    {"step_A", NULL},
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

/* Also adds the scan to the contact sheet. */
static json_t *row_of(const char *folder, FILE *sheet)
{
    char scan[PATH_MAX], reason[PATH_MAX], path[PATH_MAX];
    sb_index_read(folder, ".scan", scan);
    const bool lacking = sb_index_read(folder, ".lacks", reason);
    const bool failed = !lacking && sb_index_read(folder, ".failed", reason);
    json_t *calibration = failed || lacking ? NULL : sb_index_calibration(folder), *row = json_object();
    for (size_t i = 0; i < SB_COUNT(COLUMNS); i++) {
        const char *section = COLUMNS[i].section;
        const json_t *within = !section ? NULL : *section ? json_object_get(calibration, section) : calibration;
        json_t *value = json_object_get(within, COLUMNS[i].name);
        json_object_set(row, COLUMNS[i].name, value ? value : json_null());
    }
    json_t *step_A = json_array_get(json_object_get(calibration, "scan_step_A"), 1);
    json_object_set(row, "step_A", step_A ? step_A : json_null());
    snprintf(path, sizeof path, "./%s", sb_path_name(folder)); /* a bare 007 or 1-2 would become a number or a date */
    const sb_queue_state state = failed ? SB_QUEUE_FAILED : calibration ? SB_QUEUE_DONE : SB_QUEUE_WAITING;
    json_object_update_new(row,
                           json_pack("{so ss so so so so}", "scan", sb_json_text(sb_path_name(scan)), "state",
                                     sb_state_name(state), "warnings", warning_codes(calibration), "reason",
                                     sb_json_text(reason), "folder", sb_json_text(path), "path", sb_json_text(scan)));
    sb_sheet_add(sheet, &(sb_sheet_entry){.name = sb_path_name(folder),
                                          .reason = reason,
                                          .state = state,
                                          .trusted = json_is_true(sb_json_at(calibration, "fit.trusted")),
                                          .C10_nm = json_number_value(sb_json_at(calibration, "aberrations.C10_nm")),
                                          .C12_nm = json_number_value(sb_json_at(calibration, "aberrations.C12_nm")),
                                          .agreement = json_number_value(sb_json_at(calibration, "fit.agreement"))});
    json_decref(calibration);
    return row;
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

/* The heading, for NULL. */
static void put_line(FILE *stream, const json_t *row)
{
    for (size_t i = 0; i < SB_COUNT(COLUMNS); i++) {
        const json_t *value = json_object_get(row, COLUMNS[i].name);
        if (!row)
            fputs(COLUMNS[i].name, stream);
        else if (json_is_string(value))
            put_text(stream, json_string_value(value));
        else if (json_is_number(value) || json_is_boolean(value))
            json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
        fputs(i + 1 < SB_COUNT(COLUMNS) ? "," : "\r\n", stream);
    }
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return sb_natural_order((*a)->d_name, (*b)->d_name);
}

static int is_claim(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && sb_path_ends(entry->d_name, ".scan");
}

/* A row at a time, which is kept only if `rows` is not NULL. */
static sb_status put_rows(const char *out, FILE *table, FILE *sheet, json_t *rows, sb_error *err)
{
    char path[PATH_MAX];
    struct dirent **claims = NULL;
    SB_TRY(sb_queue_path(path, err, "%s/" SB_INDEX_FOLDER, out));
    const int count = scandir(path, &claims, is_claim, by_name);
    if (count < 0)
        return sb_fail(err, SB_IO, "%s is not the output of a batch; give the folder that one wrote", out);
    put_line(table, NULL);
    sb_sheet_begin(sheet);
    for (int i = 0; i < count; i++) {
        if (sb_queue_path(path, NULL, "%s/%.*s", out, sb_path_stem(claims[i]->d_name), claims[i]->d_name) == SB_OK) {
            json_t *row = row_of(path, sheet);
            put_line(table, row);
            json_array_append_new(rows, row); /* frees it if there are no rows */
        }
        free(claims[i]);
    }
    free(claims);
    return SB_OK;
}

static sb_status write_both(const char *out, const char *table_path, json_t *rows, sb_error *err)
{
    char sheet_path[PATH_MAX];
    sb_output table, sheet;
    SB_TRY(sb_queue_path(sheet_path, err, "%s/contact_sheet.html", out));
    SB_TRY(sb_output_open(&table, &(sb_target){.path = table_path, .overwrite = true}, err));
    sb_status status = sb_output_open(&sheet, &(sb_target){.path = sheet_path, .overwrite = true}, err);
    if (status == SB_OK)
        status = sb_output_end(&sheet, put_rows(out, table.stream, sheet.stream, rows, err), err);
    return sb_output_end(&table, status, err);
}

sb_status sb_queue_summarize(const char *out, sb_bytes *rows, sb_error *err)
{
    char path[PATH_MAX];
    int lock = -1;
    SB_TRY(sb_queue_path(path, err, "%s/summary.csv", out));
    sb_index_lock(path, true, &lock); /* or an older summary could replace a newer one */
    json_t *all = rows ? json_array() : NULL;
    sb_status status = write_both(out, path, all, err);
    if (status == SB_OK && rows)
        status = sb_write_to_memory(sb_write_json, all, rows, err);
    json_decref(all);
    if (lock >= 0)
        close(lock);
    return status;
}
