#include "bench/reports.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "unknown";
}

sb_status bench_load(const char *path, json_t **report, sb_error *err)
{
    json_error_t why;
    *report = json_load_file(path, 0, &why);
    const json_t *stages = json_object_get(*report, "stages");
    bool whole = number(*report, "format") == 1 && json_object_size(stages) > 0;
    for (void *at = json_object_iter((json_t *)stages); at; at = json_object_iter_next((json_t *)stages, at))
        whole = whole && number(json_object_iter_value(at), "p50_ms") >= 0;
    if (whole)
        return SB_OK;
    const sb_status status =
        cli_fail(err, SB_BAD_INPUT, "%s is no benchmark report (%s); make one with `sideband bench run --out`", path,
                 *report ? "it has no timed stages" : why.text);
    json_decref(*report);
    *report = NULL;
    return status;
}

sb_status bench_save(const json_t *report, const sb_target *target, sb_error *err)
{
    char *dump = json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    if (!dump)
        return cli_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    const size_t length = strlen(dump);
    dump[length] = '\n';
    const sb_status status = sb_save_bytes(dump, length + 1, target, err);
    free(dump);
    return status;
}

static void print_warnings(const json_t *report)
{
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            fprintf(stderr, "warning: %s\n", json_string_value(json_array_get(warnings, i)));
}

static void print_cell(double value, int decimals)
{
    if (isnan(value))
        printf("%11s", "");
    else
        printf("%11.*f", decimals, value);
}

void bench_print(const json_t *report)
{
    const json_t *machine = json_object_get(report, "machine");
    printf("%s on %s; a streaming read runs at %.1f GB/s\n", text(machine, "device"), text(machine, "processor"),
           number(machine, "stream_GB_per_s"));
    if (json_object_get(machine, "device_start_ms"))
        printf("the device started in %.0f ms\n", number(machine, "device_start_ms"));
    printf("%-26s%11s%11s%11s%11s%11s%11s\n", "stage", "p50 ms", "p90 ms", "floor ms", "% of floor", "host GiB",
           "device GiB");
    const char *name = NULL;
    json_t *stage = NULL;
    json_object_foreach (json_object_get(report, "stages"), name, stage) {
        printf("%-26s", name);
        print_cell(number(stage, "p50_ms"), 2);
        print_cell(number(stage, "p90_ms"), 2);
        print_cell(number(stage, "floor_ms"), 2);
        print_cell(100 * number(stage, "share_of_floor"), 0);
        print_cell(number(stage, "host_peak_GiB"), 2);
        print_cell(number(stage, "device_peak_GiB"), 2);
        puts(json_is_false(json_object_get(stage, "equals_full_sum")) ? "  DIFFERS from the full sum" : "");
    }
    print_warnings(report);
}

static sb_status check_alike(const json_t *a, const json_t *b, sb_error *err)
{
    const json_t *machines[2] = {json_object_get(a, "machine"), json_object_get(b, "machine")};
    for (int i = 0; i < 2; i++) {
        const char *key = i ? "device" : "processor";
        if (strcmp(text(machines[0], key), text(machines[1], key)) != 0)
            return cli_fail(err, SB_BAD_INPUT,
                            "the reports are from different hardware, %s and %s; record a baseline on "
                            "this one with --save-baseline",
                            text(machines[0], key), text(machines[1], key));
    }
    const json_t *scans[2] = {json_object_get(a, "scan"), json_object_get(b, "scan")};
    bool same = fabs(number(scans[0], "counts_per_pattern") / number(scans[1], "counts_per_pattern") - 1) < 1e-4;
    const char *const keys[] = {"scan", "detector", "dtype"};
    for (int i = 0; i < 3; i++)
        same = same && json_equal(json_object_get(scans[0], keys[i]), json_object_get(scans[1], keys[i]));
    return same ? SB_OK
                : cli_fail(err, SB_BAD_INPUT,
                           "the reports are of different scans; run both on the same file or --preset");
}

/* The name of the first fitted value that differs by more than rounding could explain, or NULL. */
static const char *changed_value(const char *name, json_t *a, json_t *b)
{
    const char *key = NULL, *changed = NULL;
    json_t *value = NULL;
    if (json_is_object(a) && json_object_size(a) == json_object_size(b)) {
        json_object_foreach (a, key, value)
            changed = changed ? changed : changed_value(key, value, json_object_get(b, key));
        return changed;
    }
    if (json_is_array(a)) {
        for (size_t i = 0; i < json_array_size(a) && !changed; i++)
            changed = changed_value(name, json_array_get(a, i), json_array_get(b, i));
        return changed;
    }
    if (json_is_number(a) && json_is_number(b))
        return fabs(json_number_value(a) - json_number_value(b)) > 1e-3 * (1 + fabs(json_number_value(a))) ? name
                                                                                                           : NULL;
    return json_equal(a, b) ? NULL : name;
}

static const char *changed_fit(const json_t *a, const json_t *b)
{
    return changed_value("optics", json_object_get(a, "optics"), json_object_get(b, "optics"));
}

/* Sets each named stage's "tolerance". */
static sb_status read_tolerances(const char *list, const json_t *stages, sb_error *err)
{
    for (const char *item = list; item && *item;) {
        char name[64], *end = NULL;
        const size_t length = strcspn(item, "=");
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        const double share = item[length] ? strtod(item + length + 1, &end) : NAN;
        if (!end || end == item + length + 1 || !(share >= 0) || (*end && *end != ',') ||
            json_object_set_new(json_object_get(stages, name), "tolerance", json_real(share)) != 0)
            return cli_fail(err, SB_BAD_OPTION,
                            "--tolerance %s: give stages of the baseline and shares, as spectra=0.3,load_all=0.5",
                            list);
        item = end + (*end == ',');
    }
    return SB_OK;
}

static const char *fault_of(const char *name, const json_t *now, const json_t *before)
{
    const bool prepares =
        strncmp(name, "load", 4) == 0 || strcmp(name, "calibration") == 0 || strcmp(name, "spectra") == 0;
    const double given = number(before, "tolerance"), tolerance = !isnan(given) ? given : prepares ? 0.35 : 0.2;
    if (json_is_false(json_object_get(now, "equals_full_sum")))
        return "DIFFERS from the full sum";
    if (number(now, "p50_ms") > fmax(number(before, "p50_ms") * (1 + tolerance), number(before, "p50_ms") + 0.5))
        return "SLOWER";
    const char *const keys[] = {"host_peak_GiB", "host_steady_GiB", "device_peak_GiB", "device_steady_GiB"};
    for (int i = 0; i < 4; i++)
        if (number(now, keys[i]) > fmax(1.1 * number(before, keys[i]), number(before, keys[i]) + 0.25))
            return "MORE MEMORY";
    return NULL;
}

sb_status bench_compare(const json_t *report, const json_t *baseline, const char *tolerances, sb_error *err)
{
    json_t *stages = json_object_get(report, "stages"), *earlier = json_object_get(baseline, "stages"), *now = NULL;
    sb_status status = check_alike(report, baseline, err);
    if (status != SB_OK || (status = read_tolerances(tolerances, earlier, err)) != SB_OK)
        return status;
    char faults[512] = "";
    const char *name = NULL;
    printf("%-26s%11s%11s%11s\n", "stage", "p50 ms", "baseline", "change %");
    json_object_foreach (stages, name, now) {
        const json_t *before = json_object_get(earlier, name);
        const char *fault = fault_of(name, now, before);
        printf("%-26s", name);
        print_cell(number(now, "p50_ms"), 2);
        print_cell(number(before, "p50_ms"), 2);
        print_cell(100 * (number(now, "p50_ms") / number(before, "p50_ms") - 1), 0);
        printf("  %s\n", fault ? fault : before ? "" : "new");
        if (fault)
            snprintf(faults + strlen(faults), sizeof faults - strlen(faults), " %s", name);
    }
    json_object_foreach (earlier, name, now)
        if (!json_object_get(stages, name))
            printf("%-26s not run\n", name);
    if (changed_fit(report, baseline))
        printf("note: the fit has changed, first in %s, so the stages may not have done the same work\n",
               changed_fit(report, baseline));
    print_warnings(report);
    return *faults
               ? cli_fail(err, SB_BAD_INPUT,
                          "worse than the baseline:%s. Run again on a quiet machine; if it stays, profile them", faults)
               : SB_OK;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Numbers get their median, and a check holds only if it held every time. */
static void merge_objects(json_t *const *objects, size_t count, double *values)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (objects[0], key, value) {
        size_t known = 0;
        for (size_t i = 0; i < count; i++) {
            known += !isnan(values[known] = number(objects[i], key));
            if (json_is_false(json_object_get(objects[i], key)))
                json_object_set(objects[0], key, value = json_false());
        }
        qsort(values, known, sizeof *values, ascending);
        if (json_is_real(value))
            json_real_set(value, (values[known / 2] + values[(known - 1) / 2]) / 2);
    }
}

sb_status bench_merge(json_t *const *reports, size_t count, sb_error *err)
{
    enum { MOST = 64 };
    json_t *objects[MOST] = {0}, *stage = NULL;
    double values[MOST];
    if (count > MOST)
        return cli_fail(err, SB_BAD_OPTION, "give at most %d reports", MOST);
    for (size_t i = 1; i < count; i++) {
        const sb_status status = check_alike(reports[0], reports[i], err);
        if (status != SB_OK)
            return status;
        if (changed_fit(reports[0], reports[i]))
            return cli_fail(err, SB_BAD_INPUT,
                            "the fits of reports 1 and %zu differ in %s, so they timed different work; "
                            "run them again with one build",
                            i + 1, changed_fit(reports[0], reports[i]));
        json_object_update_missing(json_object_get(reports[0], "stages"), json_object_get(reports[i], "stages"));
        json_array_extend(json_object_get(reports[0], "warnings"), json_object_get(reports[i], "warnings"));
    }
    const char *name = NULL;
    json_object_foreach (json_object_get(reports[0], "stages"), name, stage) {
        for (size_t i = 0; i < count; i++)
            objects[i] = json_object_get(json_object_get(reports[i], "stages"), name);
        merge_objects(objects, count, values);
    }
    for (size_t i = 0; i < count; i++)
        objects[i] = json_object_get(reports[i], "machine");
    merge_objects(objects, count, values);
    json_object_set_new(reports[0], "runs", json_integer((json_int_t)count));
    return SB_OK;
}
