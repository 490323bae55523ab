/* Reading, saving and printing reports, and telling whether two are of the same work. */
#include "bench/reports.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double bench_number(const json_t *object, const char *key)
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
    bool whole = bench_number(*report, "format") == 1 && json_object_size(stages) > 0;
    for (void *at = json_object_iter((json_t *)stages); at; at = json_object_iter_next((json_t *)stages, at))
        whole = whole && bench_number(json_object_iter_value(at), "p50_ms") >= 0;
    if (whole)
        return SB_OK;
    const sb_status status =
        sb_fail(err, SB_BAD_INPUT, "%s is no benchmark report (%s); make one with `sideband bench run --out`", path,
                *report ? "it has no timed stages" : why.text);
    json_decref(*report);
    *report = NULL;
    return status;
}

sb_status bench_save(const json_t *report, const sb_target *target, sb_error *err)
{
    char *dump = json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    if (!dump)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the report; close other programs");
    const size_t length = strlen(dump);
    dump[length] = '\n';
    const sb_status status = sb_save_bytes(dump, length + 1, target, err);
    free(dump);
    return status;
}

void bench_print_warnings(const json_t *report, const char *of)
{
    const json_t *warnings = json_object_get(report, "warnings");
    fflush(stdout); /* so that a log has them after the table */
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            fprintf(stderr, "warning%s: %s\n", of, json_string_value(json_array_get(warnings, i)));
}

void bench_print_cell(double value, int decimals)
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
           bench_number(machine, "stream_GB_per_s"));
    if (json_object_get(machine, "device_start_ms"))
        printf("the device started in %.0f ms\n", bench_number(machine, "device_start_ms"));
    const bool on_gpu = json_object_get(machine, "driver");
    printf("%-26s%11s%11s%11s%11s%11s%11s%s\n", "stage", "p50 ms", "p90 ms", "floor ms", "% of floor", "peak GiB",
           "steady GiB", on_gpu ? "   GPU peak GPU steady" : "");
    const char *name = NULL;
    json_t *stage = NULL;
    json_object_foreach (json_object_get(report, "stages"), name, stage) {
        printf("%-26s", name);
        bench_print_cell(bench_number(stage, "p50_ms"), 2);
        bench_print_cell(bench_number(stage, "p90_ms"), 2);
        bench_print_cell(bench_number(stage, "floor_ms"), 2);
        bench_print_cell(100 * bench_number(stage, "share_of_floor"), 0);
        for (int i = 0; i < (on_gpu ? 4 : 2); i++)
            bench_print_cell(bench_number(stage, BENCH_MEMORY_KEYS[i]), 2);
        puts(json_is_false(json_object_get(stage, "equals_full_sum")) ? "  DIFFERS from the full sum" : "");
    }
    bench_print_warnings(report, "");
}

sb_status bench_check_alike(const json_t *a, const json_t *b, sb_error *err)
{
    const json_t *machines[2] = {json_object_get(a, "machine"), json_object_get(b, "machine")};
    for (int i = 0; i < 2; i++) {
        const char *key = i ? "device" : "processor";
        if (strcmp(text(machines[0], key), text(machines[1], key)) != 0)
            return sb_fail(err, SB_BAD_INPUT,
                           "the reports are from different hardware, %s and %s; record a baseline on "
                           "this one with --save-baseline",
                           text(machines[0], key), text(machines[1], key));
    }
    const json_t *scans[2] = {json_object_get(a, "scan"), json_object_get(b, "scan")};
    bool same =
        fabs(bench_number(scans[0], "counts_per_pattern") / bench_number(scans[1], "counts_per_pattern") - 1) < 1e-4;
    const char *const keys[] = {"scan", "detector", "dtype"};
    for (int i = 0; i < 3; i++)
        same = same && json_equal(json_object_get(scans[0], keys[i]), json_object_get(scans[1], keys[i]));
    return same ? SB_OK
                : sb_fail(err, SB_BAD_INPUT,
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

const char *bench_changed_fit(const json_t *a, const json_t *b)
{
    return changed_value("optics", json_object_get(a, "optics"), json_object_get(b, "optics"));
}
