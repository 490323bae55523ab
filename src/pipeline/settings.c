#include "pipeline/settings.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "optics/detector_map.h"
#include "optics/optics.h"

enum { SOURCES = 3 };

typedef struct {
    sb_optics optics;
    const char *name;
} source;

static int file_rank(const sb_options *options)
{
    return options->no_fit ? 2 : 1;
}

/* In order of rank. A file's orientation and focus are too often wrong or in another convention to be used. */
static void rank_sources(const sb_scan *scan, const sb_options *options, source sources[SOURCES])
{
    const sb_scan_info *info = &scan->reader->info;
    source given = {options->given, "the options"}, file = {sb_optics_unknown(), "the scan's file"};
    file.optics.voltage_kV = info->recorded.voltage_kV;
    file.optics.semiangle_mrad = info->recorded.semiangle_mrad;
    for (int axis = 0; axis < 2; axis++) {
        if (!info->step_uncertain)
            file.optics.scan_step_A[axis] = options->step_factor * info->recorded.scan_step_A[axis];
        const bool yields = options->step_fills_only && !isnan(file.optics.scan_step_A[axis]);
        given.optics.scan_step_A[axis] *= yields ? NAN : options->step_factor;
    }
    sources[0] = given;
    sources[SOURCES - file_rank(options)] = (source){options->calibration, "the calibration"};
    sources[file_rank(options)] = file;
}

sb_settings sb_scan_settings(const sb_scan *scan, const sb_options *options)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_settings settings = {sb_optics_unknown(), chosen.region, chosen.method, chosen.upsample};
    source sources[SOURCES];
    rank_sources(scan, &chosen, sources);
    for (int i = 0; i < SOURCES; i++)
        sb_optics_fill(&settings.optics, &sources[i].optics);
    settings.optics.rotation_deg = sb_wrap_deg(settings.optics.rotation_deg);
    const sb_optics unknown = sb_optics_unknown();
    if (!chosen.no_fit) /* the disk is measured afresh */
        sb_optics_copy_disk(&settings.optics, &unknown);
    return settings;
}

sb_optics sb_scan_optics(const sb_scan *scan, const sb_options *options)
{
    sb_optics optics = sb_scan_settings(scan, options).optics;
    if (isnan(optics.semiangle_mrad) && isnan(optics.detector_step_mrad)) {
        const double file_mrad = scan->reader->info.recorded.detector_step_mrad;
        optics.detector_step_mrad =
            isnan(file_mrad) ? sb_options_or_defaults(options).calibration.detector_step_mrad : file_mrad;
    }
    return optics;
}

static void show_pair(char text[64], const double pair[2])
{
    if (pair[0] == pair[1])
        snprintf(text, 64, "%g", pair[0]);
    else
        snprintf(text, 64, "%g,%g", pair[0], pair[1]);
}

bool sb_scan_override(const sb_scan *scan, const sb_options *options, size_t index, sb_error *sentence)
{
    static const double ROUNDING = 1e-3; /* as when a value is typed to three digits */
    static const struct {
        const char *name, *option, *unit;
        size_t offset, last;
    } VALUES[] = {{"voltage", "--kv", "kV", offsetof(sb_optics, voltage_kV), 0},
                  {"semiangle", "--semiangle", "mrad", offsetof(sb_optics, semiangle_mrad), 0},
                  {"scan step", "--step", "A", offsetof(sb_optics, scan_step_A), 1}};
    const sb_options chosen = sb_options_or_defaults(options);
    const sb_optics used = sb_scan_settings(scan, &chosen).optics;
    source sources[SOURCES];
    rank_sources(scan, &chosen, sources);
    for (size_t i = 0; i < SB_COUNT(VALUES); i++) {
        const size_t at = VALUES[i].offset / sizeof(double), last = VALUES[i].last;
        const double *file = (const double *)&sources[file_rank(&chosen)].optics + at,
                     *ours = (const double *)&used + at;
        const bool differs = fabs(ours[0] / file[0] - 1) > ROUNDING || fabs(ours[last] / file[last] - 1) > ROUNDING;
        if (!differs || index-- > 0)
            continue;
        char recorded[64], instead[64];
        show_pair(recorded, (double[]){file[0], file[last]});
        show_pair(instead, (double[]){ours[0], ours[last]});
        const bool typed = !isnan(((const double *)&sources[0].optics)[at]);
        sb_explain(sentence, "the scan's file gives a %s of %s %s, but %s %s from %s is used; %s %s to use the file's",
                   VALUES[i].name, recorded, VALUES[i].unit, instead, VALUES[i].unit,
                   typed ? VALUES[i].option : "the calibration", typed ? "leave out" : "give", VALUES[i].option);
        return true;
    }
    return false;
}

json_t *sb_settings_sources(const sb_scan *scan, const sb_options *options)
{
    source sources[SOURCES];
    rank_sources(scan, options, sources);
    json_t *names = json_object();
    for (int i = SOURCES - 1; i >= 0; i--) {
        const sb_optics *o = &sources[i].optics;
        const char *keys[] = {"voltage_kV", "semiangle_mrad", "scan_step_A", "detector_step_mrad", "center_px"};
        const double values[] = {o->voltage_kV, o->semiangle_mrad, o->scan_step_A[0], o->detector_step_mrad,
                                 o->center_px[0]};
        for (int k = 0; k < 5; k++) {
            const bool usable = !isnan(values[k]) && (k < 3 || options->no_fit);
            if (usable || !json_object_get(names, keys[k]))
                json_object_set_new(names, keys[k], json_string(usable ? sources[i].name : "the measured disk"));
        }
    }
    return names;
}

sb_status sb_check_microscope(const sb_scan *scan, const sb_optics *optics, sb_error *err)
{
    const sb_scan_info *info = &scan->reader->info;
    const bool lacks[3] = {isnan(optics->voltage_kV), isnan(optics->semiangle_mrad), isnan(optics->scan_step_A[0])};
    if (!lacks[0] && !lacks[1] && !lacks[2])
        return SB_OK;
    char uncertain[128] = "";
    if (lacks[2] && info->step_uncertain)
        snprintf(uncertain, sizeof uncertain, " Its step of %g angstroms is not a calibrated one.",
                 info->recorded.scan_step_A[0]);
    return sb_fail(err, SB_BAD_OPTION, "the scan's file does not say enough about the microscope.%s Give%s%s%s",
                   uncertain, lacks[0] ? " --kv (the voltage in kV)" : "", lacks[1] ? " --semiangle (in mrad)" : "",
                   lacks[2] ? " --step (the scan step in angstroms)" : "");
}
