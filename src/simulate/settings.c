/* Presets, options and their limits. */
#include "simulate/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "optics/optics.h"
#include "runtime/options.h"

enum { MOST_SCAN_SIDE = 16384, LEAST_DETECTOR_SIDE = 8, MOST_DETECTOR_SIDE = 2048, MOST_BAD_PIXELS = 10000 };
/* The specimen is drawn wherever the probe may land, so these bound its memory. */
enum { MOST_ERROR_A = 200, MOST_JITTER_A = 10 };

static sb_simulation small_preset(void)
{
    sb_simulation s = {.optics = sb_optics_unknown(),
                       .scan = {64, 64},
                       .detector = {48, 48},
                       .type = SB_UINT16,
                       .specimen = SB_SPECIMEN_CRYSTAL,
                       .peak_rad = 0.3,
                       .electrons = 2e4};
    s.optics.voltage_kV = 300;
    s.optics.semiangle_mrad = 30;
    s.optics.scan_step_A[0] = s.optics.scan_step_A[1] = 0.4;
    s.optics.rotation_deg = 37;
    s.optics.flip = 0;
    s.optics.lens_nm[0] = -5;
    s.optics.lens_nm[1] = 1.5;
    s.optics.lens_deg[1] = 25;
    sb_optics_zero_unknown(&s.optics);
    return s;
}

/* The tile divides no usual scan size, so the signal does not gather on a sub-grid of frequencies. */
static sb_simulation large_preset(int scan_side, int detector_side, double electrons, int flagged_pixels)
{
    sb_simulation s = {.optics = small_preset().optics,
                       .scan = {scan_side, scan_side},
                       .detector = {detector_side, detector_side},
                       .type = SB_UINT16,
                       .specimen = SB_SPECIMEN_PARTICLES,
                       .peak_rad = 0.6,
                       .electrons = electrons,
                       .background = 0.3,
                       .flagged_pixels = flagged_pixels,
                       .tile = 100};
    s.optics.scan_step_A[0] = s.optics.scan_step_A[1] = 0.373;
    s.optics.rotation_deg = 176.3;
    s.optics.lens_nm[0] = -9.6;
    s.optics.lens_nm[1] = 3.1;
    s.optics.lens_deg[1] = 58;
    s.optics.tilt_mrad[0] = 4;
    s.optics.tilt_mrad[1] = -2;
    s.optics.depth_nm = 10;
    return s;
}

sb_status sb_simulation_preset(const char *name, sb_simulation *simulation, sb_error *err)
{
    int index = 0;
    if (name && sb_parse_choice(name, "small|medium|standard", &index, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "--preset %s: give small, medium or standard", name);
    *simulation = index == 0   ? small_preset()
                  : index == 1 ? large_preset(256, 96, 22e3, 2)
                               : large_preset(512, 192, 9e4, 4);
    return SB_OK;
}

sb_optics sb_simulation_optics(const sb_simulation *simulation)
{
    sb_optics optics = simulation->optics, usual = sb_optics_unknown();
    usual.detector_step_mrad =
        optics.semiangle_mrad / (0.276 * SB_MIN(simulation->detector[0], simulation->detector[1]));
    usual.center_px[0] = (simulation->detector[0] - 1) / 2.0 - 0.4;
    usual.center_px[1] = (simulation->detector[1] - 1) / 2.0 + 0.9;
    usual.rotation_deg = 0;
    usual.flip = 0;
    sb_optics_fill(&optics, &usual);
    sb_optics_zero_unknown(&optics);
    return optics;
}

static bool within(double value, double low, double high)
{
    return value >= low && value <= high;
}

static sb_status check_flaws(const sb_simulation *s, sb_error *err)
{
    const struct {
        const char *name;
        double value, low, high;
    } limits[] = {
        {"source", s->source_A, 0, MOST_ERROR_A},
        {"focal-spread", isnan(s->optics.focal_spread_nm) ? 0 : s->optics.focal_spread_nm, 0, 1000},
        {"sharing", s->sharing, 0, 1},
        {"pedestal", s->pedestal, 0, 1e5},
        {"origin", s->origin_A[0], -MOST_ERROR_A, MOST_ERROR_A},
        {"origin", s->origin_A[1], -MOST_ERROR_A, MOST_ERROR_A},
        {"scan-drift", s->scan_drift_A[0], -MOST_ERROR_A, MOST_ERROR_A},
        {"scan-drift", s->scan_drift_A[1], -MOST_ERROR_A, MOST_ERROR_A},
        {"flyback-lag", s->flyback_lag_A, -MOST_ERROR_A, MOST_ERROR_A},
        {"jitter", s->jitter_A, 0, MOST_JITTER_A},
        {"row-jitter", s->row_jitter_A, 0, MOST_JITTER_A},
    };
    for (size_t at = 0; at < SB_COUNT(limits); at++)
        if (!within(limits[at].value, limits[at].low, limits[at].high))
            return sb_fail(err, SB_BAD_OPTION, "--%s %g: give a number from %g to %g", limits[at].name,
                           limits[at].value, limits[at].low, limits[at].high);
    return SB_OK;
}

sb_status sb_simulation_check(const sb_simulation *s, sb_error *err)
{
    const sb_optics o = sb_simulation_optics(s);
    const double radius_px = o.semiangle_mrad / o.detector_step_mrad;
    for (int axis = 0; axis < 2; axis++) {
        const double side = s->detector[axis];
        if (!within(s->scan[axis], 1, MOST_SCAN_SIDE))
            return sb_fail(err, SB_BAD_OPTION, "--scan: give sides from 1 to %d", MOST_SCAN_SIDE);
        if (!within(side, LEAST_DETECTOR_SIDE, MOST_DETECTOR_SIDE))
            return sb_fail(err, SB_BAD_OPTION, "--detector: give sides from %d to %d", LEAST_DETECTOR_SIDE,
                           MOST_DETECTOR_SIDE);
        if (!within(o.scan_step_A[axis], 1e-3, 1e5) || !within(o.voltage_kV, 1, 3000) ||
            !within(o.semiangle_mrad, 0.05, 200))
            return sb_fail(err, SB_BAD_OPTION, "a simulation needs a sensible --kv, --semiangle and --step");
        if (!within(o.center_px[axis], 0, side - 1) || !within(radius_px, 1, MOST_DETECTOR_SIDE))
            return sb_fail(err, SB_BAD_OPTION,
                           "the disk must be centred on the detector, with a radius of 1 to %d pixels; "
                           "change --detector, or the calibration's center_px and detector_step_mrad",
                           MOST_DETECTOR_SIDE);
        if (!within(s->descan_px[0][axis], -side, side) || !within(s->descan_px[1][axis], -side, side))
            return sb_fail(err, SB_BAD_OPTION, "--drift: give moves smaller than the detector");
        if (!within(o.tilt_mrad[axis], -200, 200) || !within(o.depth_nm, 0, 1000))
            return sb_fail(err, SB_BAD_OPTION, "give a --tilt of up to 200 mrad and a --depth of up to 1000 nm");
    }
    if (s->type != SB_UINT8 && s->type != SB_UINT16 && s->type != SB_UINT32 && s->type != SB_FLOAT32)
        return sb_fail(err, SB_BAD_OPTION, "--dtype: give uint8, uint16 or uint32");
    if (!within(s->electrons, 0, 1e5 * radius_px * radius_px) || !within(s->background, 0, 1e5))
        return sb_fail(err, SB_BAD_OPTION,
                       "with this disk, give up to %.3g --electrons and a --background of up to 1e5",
                       1e5 * radius_px * radius_px);
    if (!within(s->peak_rad, -100, 100) || !within(s->tile, 0, MOST_SCAN_SIDE) || s->specimen > SB_SPECIMEN_OXIDE ||
        !within(s->flagged_pixels, 0, MOST_BAD_PIXELS) || !within(s->stuck_pixels, 0, MOST_BAD_PIXELS))
        return sb_fail(err, SB_BAD_OPTION,
                       "give a --peak of up to 100 rad, a --tile of up to %d, and up to %d --flagged or --stuck pixels",
                       MOST_SCAN_SIDE, MOST_BAD_PIXELS);
    return check_flaws(s, err);
}

static sb_status parse_numbers(const char *text, int count, double *values, sb_error *err)
{
    for (int at = 0; at < count; at++)
        if (!(text = sb_read_number(text, &values[at])) || *text++ != (at + 1 < count ? ',' : '\0'))
            return count == 1 ? sb_fail(err, SB_BAD_OPTION, "give a number")
                              : sb_fail(err, SB_BAD_OPTION, "give %d numbers with commas between them", count);
    return SB_OK;
}

#define NUMBERS_PARSER(name, count)                                     \
    static sb_status name(void *field, const char *text, sb_error *err) \
    {                                                                   \
        return parse_numbers(text, count, field, err);                  \
    }
NUMBERS_PARSER(parse_one, 1)
NUMBERS_PARSER(parse_two, 2)
NUMBERS_PARSER(parse_four, 4)

static sb_status parse_count(void *field, const char *text, sb_error *err)
{
    return sb_parse_whole(text, 0, INT32_MAX, field, err);
}

static sb_status parse_size(void *field, const char *text, sb_error *err)
{
    int *size = field;
    char *rest = NULL;
    const long rows = strtol(text, &rest, 10),
               columns = *rest == 'x' || *rest == 'X' ? strtol(rest + 1, &rest, 10) : rows;
    if (*rest || SB_MIN(rows, columns) < 1 || SB_MAX(rows, columns) > INT32_MAX)
        return sb_fail(err, SB_BAD_OPTION, "give rows x columns, as 64x80");
    size[0] = (int)rows;
    size[1] = (int)columns;
    return SB_OK;
}

static sb_status parse_specimen(void *field, const char *text, sb_error *err)
{
    int index = 0;
    SB_TRY(sb_parse_choice(text, "crystal|amorphous|particles|vacuum|honeycomb|oxide", &index, err));
    *(sb_specimen *)field = (sb_specimen)index;
    return SB_OK;
}

static sb_status parse_type(void *field, const char *text, sb_error *err)
{
    static const sb_type TYPES[] = {SB_UINT8, SB_UINT16, SB_UINT32, SB_FLOAT32};
    int index = 0;
    SB_TRY(sb_parse_choice(text, "uint8|uint16|uint32|float32", &index, err));
    *(sb_type *)field = TYPES[index];
    return SB_OK;
}

#define ROW(key, shown, text, parser, field)                                           \
    {                                                                                  \
        .about = {.name = (key), .value = (shown), .help = (text)}, .parse = (parser), \
        .offset = offsetof(sb_simulation, field)                                       \
    }
/* One that the library's own table parses. */
#define OPTICS_ROW(key, shown, text)                                \
    {                                                               \
        .about = {.name = (key), .value = (shown), .help = (text) } \
    }

static const sb_option_row ROWS[] = {
    OPTICS_ROW("calibration", "FILE", "the optics, as in calibration.json"),
    ROW("scan", "RxC", "scan positions", parse_size, scan),
    ROW("detector", "RxC", "detector pixels", parse_size, detector),
    OPTICS_ROW("kv", "KV", "accelerating voltage"),
    OPTICS_ROW("semiangle", "MRAD", "convergence semiangle"),
    OPTICS_ROW("step", "A[,A]", "scan step in angstroms"),
    OPTICS_ROW("rotation", "DEG", "angle from detector to scan"),
    OPTICS_ROW("flip", NULL, "mirror the detector"),
    OPTICS_ROW("hold", "TERMS", "set lens terms, as C10=-8nm,C12=3nm,phi12=40"),
    ROW("source", "A", "source blur: its full width at half maximum", parse_one, source_A),
    ROW("focal-spread", "NM", "standard deviation of the focus", parse_one, optics.focal_spread_nm),
    ROW("origin", "A,A", "move the scan over the specimen, along its rows and columns", parse_two, origin_A),
    ROW("scan-drift", "A,A", "the probe's drift over the specimen during the scan", parse_two, scan_drift_A),
    ROW("flyback-lag", "A", "the probe's error at the start of each row", parse_one, flyback_lag_A),
    ROW("jitter", "A", "standard deviation of each position", parse_one, jitter_A),
    ROW("row-jitter", "A", "standard deviation of each row's place", parse_one, row_jitter_A),
    ROW("specimen", "KIND", "crystal, amorphous, particles, honeycomb, oxide or vacuum", parse_specimen, specimen),
    ROW("peak", "RAD", "phase of the heaviest column of atoms; for the oxide, in each unit cell", parse_one, peak_rad),
    ROW("depth", "NM", "specimen thickness", parse_one, optics.depth_nm),
    ROW("tilt", "MRAD,MRAD", "lean of the columns along scan rows and columns", parse_two, optics.tilt_mrad),
    ROW("electrons", "N", "electrons in a pattern", parse_one, electrons),
    ROW("background", "N", "stray counts in every pixel", parse_one, background),
    ROW("sharing", "CHANCE", "that each of a pixel's four neighbours counts its electron too", parse_one, sharing),
    ROW("pedestal", "N", "a constant under every pixel, with no noise", parse_count, pedestal),
    ROW("drift", "PX,PX,PX,PX", "descan: the disk's move over the scan's rows, then over its columns", parse_four,
        descan_px),
    ROW("flagged", "N", "bad pixels that the file's mask flags", parse_count, flagged_pixels),
    ROW("stuck", "N", "bad pixels that nothing flags", parse_count, stuck_pixels),
    ROW("dtype", "uint8|uint16|uint32", "type of the counts", parse_type, type),
    ROW("tile", "N", "repeat the specimen every N steps, with fresh noise; 0 for never", parse_count, tile),
    ROW("seed", "N", "chooses the specimen and the noise", parse_count, seed),
    ROW("noise-seed", "N", "other noise and jitter on the same specimen", parse_count, noise_seed),
};

const sb_option *sb_simulation_option_at(size_t index)
{
    return index < SB_COUNT(ROWS) ? &ROWS[index].about : NULL;
}

/* A calibration replaces the lens, tilt and depth whole, as it does for --no-fit. */
static sb_status set_optics(sb_optics *optics, const char *name, const char *value, sb_error *err)
{
    sb_options options = sb_options_or_defaults(NULL);
    SB_TRY(sb_options_set(&options, name, value, err));
    sb_optics given = options.given;
    if (strcmp(name, "calibration") == 0) {
        given = options.calibration;
        sb_optics_zero_unknown(&given);
    }
    sb_optics_fill(&given, optics);
    *optics = given;
    return SB_OK;
}

sb_status sb_simulation_set(sb_simulation *simulation, const char *name, const char *value, sb_error *err)
{
    const sb_option_row *row = ROWS;
    while (row < ROWS + SB_COUNT(ROWS) && strcmp(row->about.name, name) != 0)
        row++;
    if (row == ROWS + SB_COUNT(ROWS))
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: there is no such option; see `sideband simulate --help`", name,
                       value ? value : "");
    if (!row->parse)
        return set_optics(&simulation->optics, name, value, err);
    sb_simulation changed = *simulation;
    sb_error why;
    if (row->parse((char *)&changed + row->offset, value ? value : "", &why) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: %s", name, value ? value : "", why.message);
    *simulation = changed;
    return SB_OK;
}
