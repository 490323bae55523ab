#include <jansson.h>
#include <stdio.h>

#include "cli.h"

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void print_row(const json_t *about, const char *label, const char *key, const char *value)
{
    printf("%-15s %-26s from %s\n", label, value, text_of(json_object_get(about, "from"), key));
}

static void print_recorded(const json_t *about, const char *label, const char *key, const char *unit,
                           const char *option)
{
    const json_t *value = json_object_get(about, key);
    char text[96];
    if (json_is_array(value))
        snprintf(text, sizeof text, "%g, %g %s", json_number_value(json_array_get(value, 0)),
                 json_number_value(json_array_get(value, 1)), unit);
    else
        snprintf(text, sizeof text, "%g %s", json_number_value(value), unit);
    if (value)
        print_row(about, label, key, text);
    else if (option)
        printf("%-15s not recorded: give %s\n", label, option);
}

static void print_summary(const sb_scan_info *info, const json_t *about)
{
    const json_t *files = json_object_get(about, "files"), *notes = json_object_get(about, "notes");
    printf("%-15s %s", "file", json_string_value(json_array_get(files, 0)));
    if (json_array_size(files) > 1)
        printf(" and %zu more", json_array_size(files) - 1);
    printf("\n%-15s %s%s%s\n", "format", text_of(about, "format"), *text_of(about, "dataset") ? ", " : "",
           text_of(about, "dataset"));
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d", info->scan[0], info->scan[1]);
    print_row(about, "scan", "scan", shape);
    if (info->scans > 1)
        printf("%-15s %d scans; --index takes one, from 0 to %d\n", "series", info->scans, info->scans - 1);
    printf("%-15s %d x %d, %s; the file flags %g pixels as bad\n", "detector", info->detector[0], info->detector[1],
           sb_type_name(info->type), json_number_value(json_object_get(about, "flagged_pixels")));
    print_recorded(about, "voltage", "voltage_kV", "kV", "--kv");
    print_recorded(about, "semiangle", "semiangle_mrad", "mrad", "--semiangle");
    print_recorded(about, "scan step", "scan_step_A", info->step_uncertain ? "A (uncertain)" : "A", "--step");
    print_recorded(about, "detector step", "detector_step_mrad", "mrad", NULL);
    print_recorded(about, "detector step", "detector_step_per_A", "1/A", NULL);
    print_recorded(about, "rotation", "rotation_deg", info->recorded.flip == 1 ? "deg, flipped" : "deg", NULL);
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("%-15s %s\n", "note", json_string_value(json_array_get(notes, i)));
}

static sb_status run(const cli_call *call, sb_error *err)
{
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_scan_open(context, call->words[0], call->options, &scan, err);
    if (status == SB_OK)
        status = sb_scan_budget(scan, call->options, 0, 0, err);
    cli_clear_progress();
    if (status == SB_OK && cli_value(call, "json")) {
        puts(sb_scan_json(scan));
    } else if (status == SB_OK) {
        json_t *about = json_loads(sb_scan_json(scan), 0, NULL);
        print_summary(sb_scan_describe(scan), about);
        json_decref(about);
    }
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_info = {
    .name = "info",
    .arguments = "FILE",
    .summary = "Show a scan's shape and calibration, and where each value came from.",
    .examples = "  sideband info scan_master.h5\n"
                "  sideband info scan.mib --scan 256x256 --flyback 1 --json\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_READING | SB_FOR_CONTEXT,
    .own = (const sb_option[]){{"json", NULL, "print JSON", 0}, {0}},
    .run = run,
};
