/* A report beside its baseline. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/reports.h"

sb_status bench_allow(const json_t *baseline, const char *list, sb_error *err)
{
    const json_t *stages = json_object_get(baseline, "stages");
    for (const char *item = list; item && *item;) {
        char name[64], *end = NULL;
        const size_t length = strcspn(item, "=");
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        const double share = item[length] ? strtod(item + length + 1, &end) : NAN;
        if (!end || end == item + length + 1 || !(share >= 0) || (*end && *end != ',') ||
            json_object_set_new(json_object_get(stages, name), "tolerance", json_real(share)) != 0)
            return sb_fail(err, SB_BAD_OPTION,
                           "--tolerance %s: give stages of the baseline and shares, as spectra=0.3,load_all=0.5", list);
        item = end + (*end == ',');
    }
    return SB_OK;
}

static const char *fault_of(const char *name, const json_t *now, const json_t *before)
{
    const bool prepares = strncmp(name, "load", 4) == 0 || strcmp(name, "calibration") == 0 ||
                          strcmp(name, "spectra") == 0 || strcmp(name, "session_open") == 0;
    const double given = bench_number(before, "tolerance"), tolerance = !isnan(given) ? given : prepares ? 0.35 : 0.2;
    if (json_is_false(json_object_get(now, "equals_full_sum")))
        return "DIFFERS from the full sum";
    if (bench_number(now, "p50_ms") >
        fmax(bench_number(before, "p50_ms") * (1 + tolerance), bench_number(before, "p50_ms") + 0.5))
        return "SLOWER";
    for (int i = 0; i < 4; i++) {
        const double before_GiB = bench_number(before, BENCH_MEMORY_KEYS[i]);
        if (bench_number(now, BENCH_MEMORY_KEYS[i]) > fmax(1.1 * before_GiB, before_GiB + 0.25))
            return "MORE MEMORY";
    }
    return NULL;
}

sb_status bench_compare(const json_t *report, const json_t *baseline, sb_error *err)
{
    json_t *stages = json_object_get(report, "stages"), *earlier = json_object_get(baseline, "stages"), *now = NULL;
    const sb_status status = bench_check_alike(report, baseline, err);
    if (status != SB_OK)
        return status;
    char faults[512] = "";
    const char *name = NULL;
    printf("%-26s%11s%11s%11s\n", "stage", "p50 ms", "baseline", "change %");
    json_object_foreach (stages, name, now) {
        const json_t *before = json_object_get(earlier, name);
        const char *fault = fault_of(name, now, before);
        printf("%-26s", name);
        bench_print_cell(bench_number(now, "p50_ms"), 2);
        bench_print_cell(bench_number(before, "p50_ms"), 2);
        bench_print_cell(100 * (bench_number(now, "p50_ms") / bench_number(before, "p50_ms") - 1), 0);
        const json_t *spectra = json_object_get(now, "spectra"), *were = json_object_get(before, "spectra");
        printf("  %s%s\n",
               fault    ? fault
               : before ? ""
                        : "new",
               were && !json_equal(spectra, were) ? " (the spectra were resident in only one run)" : "");
        if (fault)
            snprintf(faults + strlen(faults), sizeof faults - strlen(faults), " %s", name);
    }
    json_object_foreach (earlier, name, now)
        if (!json_object_get(stages, name))
            printf("%-26s not run\n", name);
    if (bench_changed_fit(report, baseline))
        printf("note: the fit has changed, first in %s, so the stages may not have done the same work\n",
               bench_changed_fit(report, baseline));
    bench_print_warnings(baseline, " (baseline)");
    bench_print_warnings(report, "");
    return *faults
               ? sb_fail(err, SB_BAD_INPUT,
                         "worse than the baseline:%s. Run again on a quiet machine; if it stays, profile them", faults)
               : SB_OK;
}
