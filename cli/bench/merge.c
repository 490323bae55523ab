/* The median of several runs. */
#include <math.h>
#include <stdlib.h>

#include "bench/reports.h"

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
            known += !isnan(values[known] = bench_number(objects[i], key));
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
        return sb_fail(err, SB_BAD_OPTION, "give at most %d reports", MOST);
    for (size_t i = 1; i < count; i++) {
        const sb_status status = bench_check_alike(reports[0], reports[i], err);
        if (status != SB_OK)
            return status;
        if (bench_changed_fit(reports[0], reports[i]))
            return sb_fail(err, SB_BAD_INPUT,
                           "the fits of reports 1 and %zu differ in %s, so they timed different work; "
                           "run them again with one build",
                           i + 1, bench_changed_fit(reports[0], reports[i]));
        json_object_update_missing(json_object_get(reports[0], "stages"), json_object_get(reports[i], "stages"));
        json_t *warnings = json_object_get(reports[i], "warnings"); /* those of the most disturbed run stand for all */
        if (json_array_size(warnings) > json_array_size(json_object_get(reports[0], "warnings")))
            json_object_set(reports[0], "warnings", warnings);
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
