#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

/* The first options choose the image, and are in this order. */
typedef enum { MASK, DISK, ANNULUS, BF, ADF, COM, SCAN_MASK, POSITION, MEAN, KINDS } image_kind;

static const sb_option OPTIONS[] = {
    {"mask", "M.npy", "sum the detector pixels of a boolean mask", 0},
    {"disk", "R[mrad]", "sum a disk of this radius, in pixels or mrad", 0},
    {"annulus", "R0:R1[mrad]", "sum the pixels beyond R0, up to R1", 0},
    {"bf", NULL, "sum the bright-field disk with its edge, as in bright_field.tif", 0},
    {"adf", NULL, "sum all the rest, as in dark_field.tif", 0},
    {"com", "row|column", "the centre of mass on one detector axis, in pixels", 0},
    {"scan-mask", "M.npy", "the mean pattern of the positions in a boolean mask", 0},
    {"position", "ROW,COL", "one position's pattern", 0},
    {"mean", NULL, "the mean pattern of the whole scan", 0},
    {"center", "ROW,COL", "of --disk or --annulus, in pixels (default: the bright-field disk's)", 0},
    {"output", "OUT", "the file to write: .npy (exact), .tif (float32) or .png", 0},
    {"calibration", "FILE", "optics for what the file lacks: an earlier calibration.json", 0},
    {"overwrite", NULL, "replace an existing output", 0},
    {0},
};

typedef struct {
    image_kind kind;
    const char *value; /* of the option that chose it */
    sb_shape shape;    /* a centre of NaN is still to be found */
    bool in_mrad;
    const char *ending;

    sb_context *context;
    sb_scan *scan;
    const sb_options *options;
    const char **inputs;
    uint8_t *mask;
    sb_array array;
    double *values; /* 8 bytes each, of the array's type */
    float *floats;
} job;

/* Reads a number that is followed by one of the unit's names or by nothing, and then `separator`. */
static bool take_number(const char **text, char separator, double *value, int *unit)
{
    static const char *const UNITS[] = {"", "px", "mrad"};
    char *end = NULL;
    *value = strtod(*text, &end);
    if (end == *text || !isfinite(*value))
        return false;
    end += strspn(end, " ");
    for (int i = unit ? 2 : 0; i >= 0; i--) {
        const size_t length = strlen(UNITS[i]);
        if (strncasecmp(end, UNITS[i], length) == 0 && end[length] == separator) {
            *text = end + length + 1;
            if (unit)
                *unit = i;
            return true;
        }
    }
    return false;
}

static sb_status parse_pair(const char *name, const char *text, double pair[2], sb_error *err)
{
    const char *at = text;
    if (!take_number(&at, ',', &pair[0], NULL) || !take_number(&at, '\0', &pair[1], NULL) ||
        fabs(pair[0]) + fabs(pair[1]) > 1e9)
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: give a row and a column, as 40,60", name, text);
    return SB_OK;
}

static sb_status parse_radii(job *j, sb_error *err)
{
    const char *at = j->value;
    sb_shape *shape = &j->shape;
    int inner_unit = 0, unit = 0;
    shape->kind = j->kind == DISK ? SB_SHAPE_DISK : SB_SHAPE_ANNULUS;
    const bool read =
        (j->kind == DISK || take_number(&at, strchr(at, ':') ? ':' : ',', &shape->inner_radius, &inner_unit)) &&
        take_number(&at, '\0', &shape->radius, &unit);
    if (!read || (inner_unit && inner_unit != unit) || shape->inner_radius < 0 || shape->radius <= shape->inner_radius)
        return sb_fail(err, SB_BAD_OPTION, "--%s %s: give %s", OPTIONS[j->kind].name, j->value,
                       j->kind == DISK ? "a positive radius, as 20 for pixels or 15mrad"
                                       : "the inner and then the outer radius, as 30:60 for pixels or 40:80mrad");
    j->in_mrad = unit == 2;
    return SB_OK;
}

static sb_status parse(const cli_call *call, job *j, sb_error *err)
{
    for (image_kind kind = MASK; kind < KINDS; kind++) {
        if (call->own_values[kind] && j->value)
            return sb_fail(err, SB_BAD_OPTION, "--%s and --%s ask for different images; give one of them",
                           OPTIONS[j->kind].name, OPTIONS[kind].name);
        if (call->own_values[kind])
            *j = (job){.kind = kind, .value = call->own_values[kind], .shape.center = {NAN, NAN}};
    }
    if (!j->value)
        return sb_fail(err, SB_BAD_OPTION,
                       "say which image to make: --bf, --adf, --disk, --annulus, --mask, --com, "
                       "--mean, --position or --scan-mask");
    const char *output = cli_value(call, "output"), *center = cli_value(call, "center");
    j->ending = output && strrchr(output, '.') ? strrchr(output, '.') + 1 : "";
    if (strcasecmp(j->ending, "npy") != 0 && strcasecmp(j->ending, "tif") != 0 && strcasecmp(j->ending, "tiff") != 0 &&
        strcasecmp(j->ending, "png") != 0)
        return sb_fail(err, SB_BAD_OPTION, "give -o a file name that ends in .npy, .tif or .png");
    if (j->kind == DISK || j->kind == ANNULUS) {
        if (center && parse_pair("center", center, j->shape.center, err) != SB_OK)
            return SB_BAD_OPTION;
        return parse_radii(j, err);
    }
    if (center)
        return sb_fail(err, SB_BAD_OPTION, "--center goes with --disk or --annulus only; leave it out");
    if (j->kind == COM && strcmp(j->value, "row") != 0 && strcmp(j->value, "column") != 0)
        return sb_fail(err, SB_BAD_OPTION, "--com %s: give row or column", j->value);
    double *at = j->shape.center;
    if (j->kind == POSITION &&
        (parse_pair("position", j->value, at, err) != SB_OK || at[0] != floor(at[0]) || at[1] != floor(at[1])))
        return sb_fail(err, SB_BAD_OPTION, "--position %s: give a whole row and column, as 40,60", j->value);
    return SB_OK;
}

/* Fills the mask of --disk, --annulus, --bf or --adf, and says what it is. */
static sb_status shape_mask(job *j, sb_error *err)
{
    const int *detector = sb_scan_describe(j->scan)->detector;
    const bool is_field = j->kind == BF || j->kind == ADF;
    sb_shape *shape = &j->shape;
    const sb_status status = is_field ? sb_scan_field_shape(j->scan, j->kind == ADF, shape, err)
                                      : sb_scan_place_shape(j->scan, j->options, j->in_mrad, shape, err);
    if (status != SB_OK)
        return status;
    const size_t pixels = sb_scan_shape_mask(j->scan, shape, j->mask);
    if (!pixels)
        return sb_fail(err, SB_BAD_OPTION,
                       "--%s covers no pixel of the %d x %d detector (radii %.1f to %.1f px about %.1f,%.1f); "
                       "choose another detector",
                       OPTIONS[j->kind].name, detector[0], detector[1], shape->inner_radius, shape->radius,
                       shape->center[0], shape->center[1]);
    cli_clear_progress();
    fprintf(stderr, "detector: %zu pixels, radii %.2f to %.2f px about %.2f,%.2f\n", pixels, shape->inner_radius,
            shape->radius, shape->center[0], shape->center[1]);
    return SB_OK;
}

static size_t area(const int size[2])
{
    return (size_t)size[0] * (size_t)size[1];
}

static sb_status detector_image(job *j, sb_error *err)
{
    const sb_scan_info *info = sb_scan_describe(j->scan);
    sb_status status =
        j->kind == MASK ? sb_mask_load(j->context, j->value, info->detector, j->mask, err) : shape_mask(j, err);
    if (status == SB_OK)
        status = sb_scan_detector_sum(j->scan, j->mask, j->values, err);
    if (status != SB_OK || info->type >= SB_FLOAT32)
        return status;
    j->array.type = SB_UINT64; /* unless a sum is negative */
    for (size_t i = 0; info->type >= SB_INT8 && i < area(info->scan); i++)
        if (((const int64_t *)j->array.values)[i] < 0)
            j->array.type = SB_INT64;
    return SB_OK;
}

static sb_status make_image(job *j, sb_error *err)
{
    const sb_scan_info *info = sb_scan_describe(j->scan);
    const int *size = j->kind < SCAN_MASK ? info->scan : info->detector;
    /* The three arrays below, and the file being encoded. */
    const size_t own_bytes = 32 * area(size) + area(info->detector) + area(info->scan);
    const sb_status room = sb_scan_budget(j->scan, NULL, SB_FOR_COUNTS, own_bytes, err);
    if (room != SB_OK)
        return room;
    j->values = calloc((j->kind == COM ? 2 : 1) * area(size), sizeof *j->values);
    j->floats = calloc(area(size), sizeof *j->floats);
    j->mask = calloc(area(j->kind < SCAN_MASK ? info->detector : info->scan), 1);
    if (!j->values || !j->floats || !j->mask)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the image; close other programs");
    j->array = (sb_array){j->values, SB_FLOAT64, 2, {size[0], size[1]}};
    switch (j->kind) {
    case COM:
        j->array.values = j->values + (*j->value == 'c') * area(size);
        return sb_scan_center_of_mass(j->scan, NULL, j->values, j->values + area(size), err);
    case POSITION:
        return sb_scan_pattern(j->scan, (int)j->shape.center[0], (int)j->shape.center[1], j->values, err);
    case MEAN:
        return sb_scan_mean_pattern(j->scan, NULL, j->values, err);
    case SCAN_MASK: {
        const sb_status status = sb_mask_load(j->context, j->value, info->scan, j->mask, err);
        if (status == SB_OK && !memchr(j->mask, 1, area(info->scan)))
            return sb_fail(err, SB_BAD_INPUT, "%s marks no position, so there is no mean; mark at least one", j->value);
        return status == SB_OK ? sb_scan_mean_pattern(j->scan, j->mask, j->values, err) : status;
    }
    default:
        return detector_image(j, err);
    }
}

static sb_status save(const job *j, const sb_target *target, sb_error *err)
{
    const sb_array *array = &j->array;
    if (strcasecmp(j->ending, "npy") == 0)
        return sb_save_npy(array, target, err);
    for (size_t i = 0; i < area(array->size); i++)
        j->floats[i] = array->type == SB_UINT64  ? (float)((const uint64_t *)array->values)[i]
                       : array->type == SB_INT64 ? (float)((const int64_t *)array->values)[i]
                                                 : (float)((const double *)array->values)[i];
    sb_image image = {OPTIONS[j->kind].name, j->floats, {array->size[0], array->size[1]}, .pixel_A = {NAN, NAN}};
    const sb_optics optics = sb_scan_optics(j->scan, j->options);
    if (j->kind < SCAN_MASK)
        memcpy(image.pixel_A, optics.scan_step_A, sizeof image.pixel_A);
    return strcasecmp(j->ending, "png") == 0 ? sb_save_png(&image, target, err) : sb_save_tiff(&image, target, err);
}

static sb_status work(const cli_call *call, job *j, sb_error *err)
{
    const char *const *files = sb_scan_files(j->scan);
    size_t count = 0;
    while (files[count])
        count++;
    if (!(j->inputs = calloc(count + 3, sizeof *j->inputs)))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left; close other programs");
    memcpy(j->inputs, files, count * sizeof *files);
    if (j->kind == MASK || j->kind == SCAN_MASK)
        j->inputs[count++] = j->value;
    j->inputs[count] = cli_value(call, "calibration");
    const sb_target target = {cli_value(call, "output"), cli_value(call, "overwrite"), j->inputs};
    j->options = call->options;
    cli_print_notes(j->scan);
    cli_print_overrides(j->scan, call->options);
    sb_status status = sb_target_check(&target, err);
    if (status == SB_OK)
        status = make_image(j, err);
    return status == SB_OK ? save(j, &target, err) : status;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    job j = {0};
    const char *calibration = cli_value(call, "calibration");
    sb_status status = parse(call, &j, err);
    if (status == SB_OK && calibration)
        status = sb_options_set(call->options, "calibration", calibration, err);
    if (status == SB_OK)
        status = cli_context(call, &j.context, err);
    if (status == SB_OK)
        status = sb_scan_open(j.context, call->words[0], call->options, &j.scan, err);
    if (status == SB_OK)
        status = work(call, &j, err);
    free(j.inputs);
    free(j.mask);
    free(j.values);
    free(j.floats);
    sb_scan_close(j.scan);
    sb_context_destroy(j.context);
    return status;
}

const cli_command cli_image = {
    .name = "image",
    .arguments = "FILE -o OUT",
    .summary = "Make a virtual-detector image or a mean diffraction pattern.\n"
               "Sums of integer counts are exact. Radii in mrad need the semiangle or the file's angular scale.",
    .examples = "  sideband image scan_master.h5 --bf -o bright.tif\n"
                "  sideband image scan_master.h5 --annulus 40:80mrad --semiangle 30 -o dark.png\n"
                "  sideband image scan_master.h5 --mask spots.npy -o spots_image.npy\n"
                "  sideband image scan_master.h5 --scan-mask grain.npy -o grain_pattern.npy\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_OPTICS | SB_FOR_COUNTS | SB_FOR_READING | SB_FOR_CONTEXT,
    .own = OPTIONS,
    .run = run,
};
