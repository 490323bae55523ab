/* The calibration that files record, in our units. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"
#include "optics/detector_map.h"
#include "read/source.h"

/* Steps that are closer than this differ by rounding. */
static const double LEAST_STRETCH = 1e-4;

static const struct {
    const char *key;
    size_t offset;
    double least, most;
} QUANTITIES[] = {
    {"voltage_kV", offsetof(sb_scan_info, recorded.voltage_kV), 1, 3000},
    {"semiangle_mrad", offsetof(sb_scan_info, recorded.semiangle_mrad), 0.05, 200},
    {"scan_step_A", offsetof(sb_scan_info, recorded.scan_step_A[0]), 1e-3, 1e5},
    {"scan_step_A", offsetof(sb_scan_info, recorded.scan_step_A[1]), 1e-3, 1e5},
    {"detector_step_mrad", offsetof(sb_scan_info, recorded.detector_step_mrad), 1e-5, 100},
    {"detector_step_per_A", offsetof(sb_scan_info, detector_step_per_A), 1e-7, 10},
};

void sb_record(sb_source *source, sb_quantity quantity, double value, const char *from)
{
    double *field = (double *)((char *)&source->info + QUANTITIES[quantity].offset);
    if (*field > 0 || isnan(value) || value == 0)
        return;
    if (value < QUANTITIES[quantity].least || value > QUANTITIES[quantity].most) {
        sb_source_note(source, "%s gives %s = %g, which is absurd and not used", from, QUANTITIES[quantity].key, value);
        return;
    }
    *field = value;
    json_object_set_new(json_object_get(source->about, "from"), QUANTITIES[quantity].key, sb_json_text(from));
}

/* Angstroms in a unit of length, or NaN. */
static double unit_A(const char *units)
{
    static const struct {
        const char *names;
        double A;
    } UNITS[] = {{"A|\xc3\x85|\xe2\x84\xab|angstrom|angstroms|\xc3\x85ngstr\xc3\xb6m", 1},
                 {"nm|nanometer|nanometers", 10},
                 {"pm", 0.01},
                 {"um|\xc2\xb5m|\xce\xbcm|micron", 1e4},
                 {"m", 1e10}};
    int spelling = 0;
    for (size_t i = 0; i < SB_COUNT(UNITS); i++)
        if (sb_parse_choice(units, UNITS[i].names, &spelling, NULL) == SB_OK)
            return UNITS[i].A;
    return NAN;
}

/* Takes "[n_m^-1]", "[1_/_n_m]" or "1 / nm" to "nm", and says whether it was a reciprocal. */
static bool strip_units(const char *units, char *bare, size_t room)
{
    size_t length = 0;
    for (; *units && length + 1 < room; units++)
        if (!strchr("[] ${}_()", *units))
            bare[length++] = *units;
    bare[length] = '\0';
    static const char *const ENDINGS[] = {"^-1", "-1", "\xe2\x81\xbb\xc2\xb9"};
    for (size_t i = 0; i < SB_COUNT(ENDINGS); i++)
        if (sb_path_ends(bare, ENDINGS[i])) {
            bare[length - strlen(ENDINGS[i])] = '\0';
            return true;
        }
    if (strncmp(bare, "1/", 2) != 0)
        return false;
    memmove(bare, bare + 2, length - 1);
    return true;
}

int sb_unit_leaning(const char *units)
{
    char bare[64];
    const bool reciprocal = strip_units(units, bare, sizeof bare);
    if (unit_A(bare) > 0)
        return reciprocal ? 1 : -1;
    return sb_path_ends(bare, "rad");
}

/* Once both of the detector's axes have a step of one kind, that is their geometric mean and the disk's shape. */
static void record_detector_step(sb_source *source, sb_quantity quantity, bool is_row, double step, const char *from)
{
    double *field = (double *)((char *)&source->info + QUANTITIES[quantity].offset);
    double *steps = source->detector_steps[quantity == SB_DETECTOR_PER_A];
    sb_record(source, quantity, step, from);
    if (steps[!is_row] > 0)
        return;
    steps[!is_row] = step;
    const double size = log(steps[1] / steps[0]) / 2; /* the disk is longer along the finer axis */
    if (*field == steps[is_row] && fabs(size) > LEAST_STRETCH && fabs(size) < log(SB_MOST_STRETCH)) {
        *field = sqrt(steps[0] * steps[1]);
        sb_set_stretch(&source->info.recorded, (sb_stretch){{size, 0}});
    }
}

void sb_record_axis(sb_source *source, int axis, double scale, const char *units, const char *from)
{
    const sb_axes axes = sb_source_axes(source);
    char bare[64];
    const bool reciprocal = strip_units(units, bare, sizeof bare);
    const bool is_detector_row = (axis % 2 == 0) != axes.detector_swapped;
    scale = fabs(scale);
    if ((axis < 2) != axes.detector_first) {
        const bool is_row = (axis % 2 == 0) != axes.scan_swapped;
        sb_record(source, is_row ? SB_ROW_STEP_A : SB_COLUMN_STEP_A, reciprocal ? NAN : scale * unit_A(bare), from);
    } else if (reciprocal) {
        record_detector_step(source, SB_DETECTOR_PER_A, is_detector_row, scale / unit_A(bare), from);
    } else if (strcasecmp(bare, "mrad") == 0 || strcasecmp(bare, "rad") == 0) {
        record_detector_step(source, SB_DETECTOR_MRAD, is_detector_row,
                             scale * (strcasecmp(bare, "rad") == 0 ? 1000 : 1), from);
    }
}

void sb_record_scan(sb_source *source, double rows, double columns, const char *from)
{
    if (source->scan[0] || !(rows >= 1 && columns >= 1) || rows != floor(rows) || columns != floor(columns))
        return;
    source->scan[0] = (size_t)fmin(rows, 2.0 * SB_MOST_FRAMES); /* still past the limit, and refused later */
    source->scan[1] = (size_t)fmin(columns, 2.0 * SB_MOST_FRAMES);
    source->scan_from = from;
}
