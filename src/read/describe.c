#include "read/describe.h"

#include <math.h>

#include "base/json.h"
#include "base/numbers.h"

static void put_known(json_t *object, const char *key, double value)
{
    if (value > 0)
        json_object_set_new(object, key, json_real(value));
}

static size_t count_flagged(const sb_reader *reader)
{
    size_t count = 0;
    for (size_t pixel = 0; reader->flagged && pixel < sb_area(reader->info.detector); pixel++)
        count += reader->flagged[pixel] != 0;
    return count;
}

char *sb_reader_json(const sb_reader *reader)
{
    const sb_scan_info *info = &reader->info;
    const double *step_A = info->recorded.scan_step_A;
    json_t *all = json_pack("{s[ii]s[ii]ss}", "scan", info->scan[0], info->scan[1], "detector", info->detector[0],
                            info->detector[1], "dtype", sb_type_name(info->type));
    json_object_set_new(all, "scans", json_integer(info->scans));
    put_known(all, "voltage_kV", info->recorded.voltage_kV);
    put_known(all, "semiangle_mrad", info->recorded.semiangle_mrad);
    if (step_A[0] > 0) {
        json_object_set_new(all, "scan_step_A", json_pack("[ff]", step_A[0], step_A[1]));
        json_object_set_new(all, "step_uncertain", json_boolean(info->step_uncertain));
    }
    put_known(all, "detector_step_mrad", info->recorded.detector_step_mrad);
    put_known(all, "detector_step_per_A", info->detector_step_per_A);
    if (info->recorded.ellipticity > 0) {
        json_object_set_new(all, "ellipticity", json_real(info->recorded.ellipticity));
        json_object_set_new(all, "long_axis_deg", json_real(info->recorded.long_axis_deg));
    }
    if (isfinite(info->recorded.rotation_deg)) {
        json_object_set_new(all, "rotation_deg", json_real(info->recorded.rotation_deg));
        json_object_set_new(all, "flip", json_boolean(info->recorded.flip == 1));
    }
    json_object_set_new(all, "flagged_pixels", json_integer((json_int_t)count_flagged(reader)));
    json_object_update(all, reader->about);
    char *text = json_dumps(all, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    json_decref(all);
    return text;
}

static void print_row(FILE *stream, const sb_reader *reader, const char *label, const char *key, const char *value)
{
    fprintf(stream, "%-15s %-26s from %s\n", label, value,
            sb_json_text_in(json_object_get(reader->about, "from"), key));
}

static void print_recorded(FILE *stream, const sb_reader *reader)
{
    const sb_scan_info *info = &reader->info;
    const sb_optics *o = &info->recorded;
    const struct {
        const char *label, *key, *unit, *option; /* the option gives it where the file does not */
        double value;
        const double *second;
    } rows[] = {
        {"voltage", "voltage_kV", "kV", "--kv", .value = o->voltage_kV},
        {"semiangle", "semiangle_mrad", "mrad", "--semiangle", .value = o->semiangle_mrad},
        {"scan step", "scan_step_A", info->step_uncertain ? "A (uncertain)" : "A", "--step", .value = o->scan_step_A[0],
         .second = &o->scan_step_A[1]},
        {"detector step", "detector_step_mrad", "mrad", .value = o->detector_step_mrad},
        {"detector step", "detector_step_per_A", "1/A",
         .value = info->detector_step_per_A > 0 ? info->detector_step_per_A : NAN},
        {"rotation", "rotation_deg", o->flip == 1 ? "deg, flipped" : "deg", .value = o->rotation_deg},
    };
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        char text[96];
        if (rows[i].second)
            snprintf(text, sizeof text, "%g, %g %s", rows[i].value, *rows[i].second, rows[i].unit);
        else
            snprintf(text, sizeof text, "%g %s", rows[i].value, rows[i].unit);
        if (!isnan(rows[i].value))
            print_row(stream, reader, rows[i].label, rows[i].key, text);
        else if (rows[i].option)
            fprintf(stream, "%-15s not recorded: give %s\n", rows[i].label, rows[i].option);
    }
}

sb_status sb_write_reader_summary(FILE *stream, const void *subject, sb_error *err)
{
    const sb_reader *reader = subject;
    const sb_scan_info *info = &reader->info;
    const char *dataset = sb_json_text_in(reader->about, "dataset");
    const json_t *notes = json_object_get(reader->about, "notes");
    size_t files = 0;
    while (reader->files[files])
        files++;
    fprintf(stream, "%-15s %s", "file", files ? reader->files[0] : "none");
    if (files > 1)
        fprintf(stream, " and %zu more", files - 1);
    fprintf(stream, "\n%-15s %s%s%s\n", "format", sb_json_text_in(reader->about, "format"), *dataset ? ", " : "",
            dataset);
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d", info->scan[0], info->scan[1]);
    print_row(stream, reader, "scan", "scan", shape);
    if (info->scans > 1)
        fprintf(stream, "%-15s %d scans; --index takes one, from 0 to %d\n", "series", info->scans, info->scans - 1);
    fprintf(stream, "%-15s %d x %d, %s; the file flags %zu pixels as bad\n", "detector", info->detector[0],
            info->detector[1], sb_type_name(info->type), count_flagged(reader));
    print_recorded(stream, reader);
    for (size_t i = 0; i < json_array_size(notes); i++)
        fprintf(stream, "%-15s %s\n", "note", json_string_value(json_array_get(notes, i)));
    return SB_OK;
}
