/* The one table of options, behind the command line, Python and the viewer. */
#include "runtime/options.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"
#include "optics/calibration.h"
#include "optics/optics.h"

#define DEVICES "auto|cpu|cuda|opencl"
#define LEVELS "baseline|avx2|avx512"
#define REPAIRS "median|zero|none"
#define SPECTRA "auto|float32|float16|e4m3fn|int8|none"
#define BAR_AND_NAME(constant, name) "|" #name
#define METHODS (&SB_METHODS(BAR_AND_NAME)[1])

#define CHOICE_PARSER(name, type, choices)                              \
    static sb_status name(void *field, const char *text, sb_error *err) \
    {                                                                   \
        int index = 0;                                                  \
        SB_TRY(sb_parse_choice(text, choices, &index, err));            \
        *(type *)field = (type)index;                                   \
        return SB_OK;                                                   \
    }
#define RANGE_PARSER(name, parse, low, high)                            \
    static sb_status name(void *field, const char *text, sb_error *err) \
    {                                                                   \
        return parse(text, low, high, field, err);                      \
    }

CHOICE_PARSER(parse_device, sb_device_kind, DEVICES)
CHOICE_PARSER(parse_level, sb_cpu_level, LEVELS)
CHOICE_PARSER(parse_repair, sb_bad_pixels, REPAIRS)
CHOICE_PARSER(parse_method, sb_method, METHODS)
CHOICE_PARSER(parse_spectra, sb_cached_format, SPECTRA)
CHOICE_PARSER(parse_descan, bool, "auto|none")
RANGE_PARSER(parse_threads, sb_parse_whole, 1, 1024)
RANGE_PARSER(parse_order, sb_parse_whole, 1, 5)
RANGE_PARSER(parse_kv, sb_parse_number, 1, 3000)
RANGE_PARSER(parse_semiangle, sb_parse_number, 0.05, 200)
RANGE_PARSER(parse_rotation, sb_parse_number, -360, 360)
RANGE_PARSER(parse_factor, sb_parse_number, 0.01, 100)
RANGE_PARSER(parse_not_negative, sb_parse_number, 0, 1e6)
RANGE_PARSER(parse_thickness, sb_parse_number, 0.01, 1e5)
RANGE_PARSER(parse_slices, sb_parse_whole, 1, 256)
RANGE_PARSER(parse_modes, sb_parse_whole, 1, SB_MOST_MODES)
RANGE_PARSER(parse_passes, sb_parse_whole, 1, 10000)
RANGE_PARSER(parse_bin, sb_parse_whole, 1, 64)
RANGE_PARSER(parse_update_step, sb_parse_number, 0.001, 4)

static sb_status parse_grid(void *field, const char *text, sb_error *err)
{
    int index = 0;
    SB_TRY(sb_parse_choice(text, "32|48|64|80|96|128|192|256", &index, err));
    return sb_parse_whole(text, 1, 256, field, err);
}

static sb_status parse_checkpoint(void *field, const char *text, sb_error *err)
{
    sb_multislice_options *options = field;
    if (strlen(text) >= sizeof options->checkpoint)
        return sb_fail(err, SB_BAD_OPTION, "give a path of under %zu bytes", sizeof options->checkpoint);
    snprintf(options->checkpoint, sizeof options->checkpoint, "%s", text);
    return SB_OK;
}

static sb_status parse_flip(void *field, const char *text, sb_error *err)
{
    bool flip = false;
    SB_TRY(sb_parse_switch(&flip, text, err));
    *(int *)field = flip;
    return SB_OK;
}

static sb_status parse_upsample(void *field, const char *text, sb_error *err)
{
    if (strcasecmp(text, "auto") == 0)
        *(int *)field = 0;
    else if (sb_parse_whole(text, 1, SB_MOST_UPSAMPLE, field, err) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "give auto, or a whole number from 1 to %d", SB_MOST_UPSAMPLE);
    return SB_OK;
}

static sb_status parse_strength(void *field, const char *text, sb_error *err)
{
    if (strcasecmp(text, "auto") == 0)
        *(double *)field = 0;
    else if (sb_parse_number(text, 1e-5, 100, field, err) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "give auto, or a number from 0.00001 to 100");
    return SB_OK;
}

static sb_status parse_depths(void *field, const char *text, sb_error *err)
{
    enum { MOST_SECTIONS = 256 };
    double nm[3] = {0, 0, 0};
    for (int i = 0; i < 3; i++) {
        text = sb_read_number(text, &nm[i]);
        if (!text || *text++ != (i < 2 ? ':' : '\0') || fabs(nm[i]) > 1e6)
            return sb_fail(err, SB_BAD_OPTION, "give FROM:TO:STEP in nm from the specimen's middle, such as -10:10:2");
    }
    const double count = floor((nm[1] - nm[0]) / nm[2] + 1e-6) + 1; /* rounding must not drop the last */
    if (!(nm[2] > 0 && count >= 1 && count <= MOST_SECTIONS))
        return sb_fail(err, SB_BAD_OPTION, "give a FROM up to TO, and a positive STEP that makes at most %d sections",
                       MOST_SECTIONS);
    *(sb_depths *)field = (sb_depths){.from_nm = nm[0], .step_nm = nm[2], .count = (int)count};
    return SB_OK;
}

static sb_status parse_memory(void *field, const char *text, sb_error *err)
{
    static const char *const UNITS[] = {"M|MB|MiB", "G|GB|GiB", "T|TB|TiB"};
    double size = 0;
    int spelling = 0;
    const char *unit = sb_read_number(text, &size);
    for (size_t i = 0; unit && size > 0 && size < 1e6 && i < SB_COUNT(UNITS); i++)
        if (sb_parse_choice(unit, UNITS[i], &spelling, NULL) == SB_OK) {
            *(size_t *)field = (size_t)ceil(ldexp(size, 20 + 10 * (int)i));
            return SB_OK;
        }
    return sb_fail(err, SB_BAD_OPTION, "give a size with its unit, such as 512M or 4G");
}

/* Such as 31,25 or 3,1e1. So is 1,250.5, where the comma may part thousands. */
static bool may_be_one_number(const char *text)
{
    const char *comma = strchr(text, ',');
    if (!comma || memchr(text, '.', (size_t)(comma - text)))
        return false;
    return !strchr(comma, '.') || strspn(comma + 1, "0123456789") == 3;
}

static sb_status parse_step(void *field, const char *text, sb_error *err)
{
    double step_A[2] = {0, 0};
    const char *rest = sb_read_number(text, &step_A[0]);
    step_A[1] = step_A[0];
    if (rest && *rest == ',')
        rest = sb_read_number(rest + 1, &step_A[1]);
    const double least_A = fmin(step_A[0], step_A[1]), most_A = fmax(step_A[0], step_A[1]);
    if (!rest || *rest || least_A < 1e-3 || most_A > 1e5)
        return sb_fail(err, SB_BAD_OPTION,
                       "give angstroms from 0.001 to 100000 with a decimal point, as 0.4 or as row,column: 0.4,0.5");
    if (may_be_one_number(text))
        return sb_fail(err, SB_BAD_OPTION, "write one step with a decimal point, or two steps as %.1f,%.1f", step_A[0],
                       step_A[1]);
    memcpy(field, step_A, sizeof step_A);
    return SB_OK;
}

/* Each reader returns what follows, or NULL. */
static const char *read_length(const char *text, double *length_nm)
{
    static const struct {
        const char *name;
        double nm;
    } UNITS[] = {{"nm", 1}, {"um", 1e3}, {"µm", 1e3}, {"μm", 1e3}, {"mm", 1e6}, {"A", 0.1}, {"Å", 0.1}};
    if (!(text = sb_read_number(text, length_nm)))
        return NULL;
    for (size_t i = 0; i < SB_COUNT(UNITS); i++)
        if (strncmp(text, UNITS[i].name, strlen(UNITS[i].name)) == 0) {
            *length_nm *= UNITS[i].nm;
            return text + strlen(UNITS[i].name);
        }
    return *length_nm == 0 ? text : NULL;
}

/* One "C30=1.2mm", "phi12=40" or "depth=8nm". */
static const char *read_held(const char *text, sb_optics *optics)
{
    text += strspn(text, " ");
    if (strncasecmp(text, "depth=", 6) == 0) {
        text = read_length(text + 6, &optics->depth_nm);
        return optics->depth_nm >= 0 ? text : NULL;
    }
    const bool angle = strncasecmp(text, "phi", 3) == 0;
    if (!angle && strncasecmp(text, "C", 1) != 0)
        return NULL;
    text += angle ? 3 : 1;
    int term = 0;
    while (term < SB_LENS_TERMS && (text[0] != '0' + sb_lens_terms[term].n || text[1] != '0' + sb_lens_terms[term].m))
        term++;
    if (term == SB_LENS_TERMS || text[2] != '=')
        return NULL;
    if (!angle)
        return read_length(text + 3, &optics->lens_nm[term]);
    text = sb_read_number(text + 3, &optics->lens_deg[term]);
    return text && strncmp(text, "deg", 3) == 0 ? text + 3 : text;
}

static sb_status parse_hold(void *field, const char *text, sb_error *err)
{
    sb_optics optics = *(sb_optics *)field;
    do {
        text = read_held(text, &optics);
        if (!text || (*text && *text != ','))
            return sb_fail(err, SB_BAD_OPTION,
                           "give terms with units (A, nm, um, mm), as C30=1.2mm,C12=3nm,phi12=40,depth=8nm");
    } while (*text++);
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        const sb_lens_term t = sb_lens_terms[term];
        const bool sized = !isnan(optics.lens_nm[term]), angled = !isnan(optics.lens_deg[term]);
        if (sized && !angled && (t.m == 0 || optics.lens_nm[term] == 0))
            optics.lens_deg[term] = 0;
        else if (sized != angled)
            return sb_fail(err, SB_BAD_OPTION, "give C%d%d and phi%d%d together", t.n, t.m, t.n, t.m);
    }
    *(sb_optics *)field = optics;
    return SB_OK;
}

static sb_status parse_calibration(void *field, const char *text, sb_error *err)
{
    sb_options *options = field;
    return sb_calibration_read(text, &options->calibration, options->calibration_unknown_keys,
                               sizeof options->calibration_unknown_keys, err);
}

#define ROW(name, value, help, uses, parse, field)                    \
    {                                                                 \
        {name, value, help, uses}, parse, offsetof(sb_options, field) \
    }

static const sb_option_row ROWS[] = {
    ROW("kv", "KV", "accelerating voltage", SB_FOR_OPTICS | SB_FOR_CONVERT, parse_kv, given.voltage_kV),
    ROW("semiangle", "MRAD", "convergence semiangle", SB_FOR_OPTICS | SB_FOR_CONVERT, parse_semiangle,
        given.semiangle_mrad),
    ROW("step", "A[,A]", "scan step in angstroms, or row step,column step", SB_FOR_OPTICS | SB_FOR_CONVERT, parse_step,
        given.scan_step_A),
    ROW("step-fills-only", NULL, "use --step only where the file records none", SB_FOR_OPTICS, sb_parse_switch,
        step_fills_only),
    ROW("step-factor", "X", "multiply the step, for a microscope's known error", SB_FOR_OPTICS, parse_factor,
        step_factor),
    {{"calibration", "FILE", "optics to start from: an earlier calibration.json", SB_FOR_OPTICS}, parse_calibration, 0},
    ROW("no-fit", NULL, "use the calibration as it is", SB_FOR_RECONSTRUCT, sb_parse_switch, no_fit),
    ROW("rotation", "DEG", "fix the angle from detector to scan", SB_FOR_RECONSTRUCT, parse_rotation,
        given.rotation_deg),
    ROW("flip", NULL, "fix the detector as mirrored, or with --flip=false as not", SB_FOR_RECONSTRUCT, parse_flip,
        given.flip),
    ROW("no-tilt", NULL, "keep the specimen thin: fit no tilt or depth", SB_FOR_RECONSTRUCT, sb_parse_switch, no_tilt),
    ROW("order", "N", "highest order of aberration to fit, 1 to 5 (default 5)", SB_FOR_RECONSTRUCT, parse_order, order),
    ROW("hold", "TERMS", "fix known terms, as C30=1.2mm,C12=3nm,phi12=40,depth=8nm", SB_FOR_RECONSTRUCT, parse_hold,
        given),
    ROW("focal-spread", "NM", "standard deviation of the focus, so that it is not counted as depth", SB_FOR_RECONSTRUCT,
        parse_not_negative, given.focal_spread_nm),
    ROW("region", "R0:R1,C0:C1", "use only this part of the scan; stops are exclusive",
        SB_FOR_RECONSTRUCT | SB_FOR_CONVERT, sb_parse_region, region),
    ROW("descan", "auto|none", "take out the disk's drift over the scan (default auto)", SB_FOR_RECONSTRUCT,
        parse_descan, no_descan),
    ROW("method", METHODS, "kind of image (default ssb); phase gives radians", SB_FOR_RECONSTRUCT, parse_method,
        method),
    ROW("upsample", "auto|N", "image pixels per scan step, 1 to 8 (default auto)", SB_FOR_RECONSTRUCT, parse_upsample,
        upsample),
    ROW("strength", "auto|X", "damping of phase and complex (default auto, from the noise)", SB_FOR_RECONSTRUCT,
        parse_strength, strength),
    ROW("depths", "FROM:TO:STEP", "also make sections, so many nm below the specimen's middle", SB_FOR_RECONSTRUCT,
        parse_depths, depths),
    ROW("low-pass", "ANGSTROM", "in phase.png and the report, halve detail of this period; the data stay as they are",
        SB_FOR_RECONSTRUCT, parse_not_negative, low_pass_A),
    ROW("loss", NULL, "also report the variance of the phase over detector pixels", SB_FOR_RECONSTRUCT, sb_parse_switch,
        loss),
    ROW("pause", "X", "time between scans over the time of one, for the drift's shear (default 0)", SB_FOR_SERIES,
        parse_not_negative, pause),
    ROW("keep-all", NULL, "sum the scans that are spoilt or damaged too", SB_FOR_SERIES, sb_parse_switch, keep_all),
    ROW("thickness", "NM", "multislice: the specimen's thickness (default: fitted)", SB_FOR_RECONSTRUCT,
        parse_thickness, multislice.thickness_nm),
    ROW("slices", "N", "multislice: slices (default: from the thickness)", SB_FOR_RECONSTRUCT, parse_slices,
        multislice.slices),
    ROW("modes", "N", "multislice: probe modes (default 4 or 7, by a trial)", SB_FOR_RECONSTRUCT, parse_modes,
        multislice.modes),
    ROW("passes", "N", "multislice: passes over the scan (default: while they help)", SB_FOR_RECONSTRUCT, parse_passes,
        multislice.passes),
    ROW("grid", "N", "multislice: cells along a wave's side, 32 to 256", SB_FOR_RECONSTRUCT, parse_grid,
        multislice.grid),
    ROW("detector-bin", "N", "multislice: detector pixels along a cell", SB_FOR_RECONSTRUCT, parse_bin,
        multislice.detector_bin),
    ROW("update-step", "X", "multislice: a factor on the slices' steps, usually 1", SB_FOR_RECONSTRUCT,
        parse_update_step, multislice.update_step),
    ROW("checkpoint", "FILE", "multislice: where a cancelled run is kept, to go on from", SB_FOR_RECONSTRUCT,
        parse_checkpoint, multislice),
    ROW("spectra", SPECTRA, "what sliders draw from (default: what fits of float32 and int8)", SB_FOR_SESSION,
        parse_spectra, spectra),
    ROW("bad-pixels", REPAIRS, "what replaces bad pixels (default median)", SB_FOR_COUNTS, parse_repair, bad_pixels),
    ROW("device", DEVICES, "where to compute (default auto)", SB_FOR_CONTEXT, parse_device, device),
    ROW("threads", "N", "CPU threads (default: every core)", SB_FOR_CONTEXT, parse_threads, threads),
    ROW("memory", "SIZE", "memory limit, such as 4G (default: 3/4 of what is free)", SB_FOR_CONTEXT, parse_memory,
        memory_bytes),
    ROW("cpu-level", LEVELS, "highest instruction set to use", SB_FOR_CONTEXT, parse_level, cpu_level),
};

const char *sb_method_name(sb_method method)
{
#define NAME(constant, name) #name,
    static const char *const NAMES[] = {SB_METHODS(NAME)};
    return (unsigned)method < SB_METHOD_COUNT ? NAMES[method] : NULL;
}

static const sb_option_row *row_at(size_t index)
{
    if (index < SB_COUNT(ROWS))
        return &ROWS[index];
    const sb_option_row *row = sb_read_option_rows;
    for (size_t at = SB_COUNT(ROWS); row->about.name && at < index; at++)
        row++;
    return row->about.name ? row : NULL;
}

const sb_option *sb_option_at(size_t index)
{
    const sb_option_row *row = row_at(index);
    return row ? &row->about : NULL;
}

sb_options sb_options_or_defaults(const sb_options *options)
{
    if (options)
        return *options;
    return (sb_options){
        .cpu_level = SB_CPU_AVX512,
        .given = sb_optics_unknown(),
        .calibration = sb_optics_unknown(),
        .step_factor = 1,
        .order = 5,
    };
}

sb_status sb_options_create(const sb_options *like, sb_options **options, sb_error *err)
{
    *options = malloc(sizeof **options);
    if (!*options)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for options; close other programs");
    **options = sb_options_or_defaults(like);
    return SB_OK;
}

static size_t entry_bytes(const char *entry)
{
    const size_t name_bytes = strlen(entry) + 1;
    return name_bytes + strlen(entry + name_bytes) + 1;
}

/* Notes an option's latest value, or with NULL forgets it. */
static void note_typed(sb_options *options, const char *name, const char *value)
{
    char *entry = options->typed, *end = entry + sizeof options->typed;
    while (*entry)
        if (strcmp(entry, name) == 0)
            memmove(entry, entry + entry_bytes(entry), (size_t)(end - entry) - entry_bytes(entry));
        else
            entry += entry_bytes(entry);
    if (value && strlen(name) + strlen(value) + 3 <= (size_t)(end - entry))
        snprintf(entry, (size_t)(end - entry), "%s%c%s%c", name, 0, value, 0);
}

json_t *sb_options_json(const sb_options *options)
{
    json_t *object = json_object();
    for (const char *entry = options->typed; *entry; entry += entry_bytes(entry)) {
        const char *value = entry + strlen(entry) + 1;
        json_object_set_new(object, entry, *value ? sb_json_text(value) : json_true());
    }
    json_object_del(object, "checkpoint"); /* no result depends on it */
    return object;
}

sb_status sb_options_set(sb_options *options, const char *name, const char *value, sb_error *err)
{
    const sb_option_row *row = NULL;
    for (size_t index = 0; (row = row_at(index)); index++) {
        if (strcmp(row->about.name, name) != 0)
            continue;
        if (row->about.value && !value)
            return sb_fail(err, SB_BAD_OPTION, "--%s needs a value: %s", name, row->about.value);
        char *owner = index < SB_COUNT(ROWS) ? (char *)options : (char *)&options->read;
        sb_error why;
        const sb_status status = row->parse(owner + row->offset, value, &why);
        if (status != SB_OK)
            return sb_fail(err, status, "--%s %s: %s", name, value, why.message);
        note_typed(options, name, value && (row->about.value || strcasecmp(value, "true") != 0) ? value : "");
        return SB_OK;
    }
    return sb_fail(err, SB_BAD_OPTION, "there is no option --%s; see --help for those that there are", name);
}

sb_status sb_options_unset(sb_options *options, const char *name, sb_error *err)
{
    sb_options rest = sb_options_or_defaults(NULL);
    note_typed(options, name, NULL);
    for (const char *entry = options->typed; *entry; entry += entry_bytes(entry)) {
        const char *value = entry + strlen(entry) + 1;
        if (strcmp(entry, "calibration") != 0) /* its file may have changed */
            SB_TRY(sb_options_set(&rest, entry, *value ? value : NULL, err));
    }
    rest.calibration = options->calibration;
    memcpy(rest.calibration_unknown_keys, options->calibration_unknown_keys, sizeof rest.calibration_unknown_keys);
    memcpy(rest.given.lens_nm, options->given.lens_nm, sizeof rest.given.lens_nm);
    memcpy(rest.given.lens_deg, options->given.lens_deg, sizeof rest.given.lens_deg);
    rest.given.depth_nm = options->given.depth_nm;
    memcpy(rest.typed, options->typed, sizeof rest.typed);
    *options = rest;
    return SB_OK;
}

const char *sb_options_for_multislice(const sb_options *options)
{
    static const char *const NAMES[] = {"thickness", "slices",       "modes",      "passes",
                                        "grid",      "detector-bin", "update-step"};
    for (const char *entry = options->typed; *entry; entry += entry_bytes(entry))
        for (size_t i = 0; i < SB_COUNT(NAMES); i++)
            if (strcmp(entry, NAMES[i]) == 0)
                return NAMES[i];
    return NULL;
}

void sb_options_choose_method(sb_options *options, sb_method method)
{
    options->method = method;
    note_typed(options, "method", sb_method_name(method));
    if (method == SB_METHOD_MULTISLICE) {
        options->depths = (sb_depths){0};
        note_typed(options, "depths", NULL);
        return;
    }
    options->multislice = (sb_multislice_options){0};
    for (const char *name = NULL; (name = sb_options_for_multislice(options));)
        note_typed(options, name, NULL);
}

void sb_options_set_calibration(sb_options *options, const sb_optics *optics)
{
    options->calibration = *optics;
    options->calibration_unknown_keys[0] = '\0';
    note_typed(options, "calibration", "calibration.json"); /* the result's own serves to repeat the job */
}

static __attribute__((format(printf, 3, 4))) void set_as(sb_options *options, const char *name, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    note_typed(options, name, strstr(text, "nan") ? NULL : text);
}

void sb_options_set_settings(sb_options *options, const sb_settings *settings, bool fit)
{
    static const char *const DROPPED[] = {"step-factor", "step-fills-only", "region", "upsample",
                                          "no-fit",      "rotation",        "flip",   "hold"};
    const sb_optics *optics = &settings->optics;
    const sb_region region = settings->region;
    for (size_t i = 0; i < (fit ? 5 : SB_COUNT(DROPPED)); i++)
        note_typed(options, DROPPED[i], NULL);
    sb_options_set_calibration(options, optics);
    if (!fit) {
        options->given = sb_optics_unknown();
        note_typed(options, "no-fit", "");
    }
    options->given.voltage_kV = optics->voltage_kV;
    options->given.semiangle_mrad = optics->semiangle_mrad;
    memcpy(options->given.scan_step_A, optics->scan_step_A, sizeof optics->scan_step_A);
    options->no_fit = !fit;
    options->step_fills_only = false;
    options->step_factor = 1;
    options->region = region;
    options->upsample = settings->upsample;
    set_as(options, "kv", "%.12g", optics->voltage_kV);
    set_as(options, "semiangle", "%.12g", optics->semiangle_mrad);
    const double *step_A = optics->scan_step_A;
    if (fabs(step_A[0] - round(step_A[0])) <= 1e-11 * step_A[0]) /* without a point, the pair could be one number */
        set_as(options, "step", "%.1f,%.12g", step_A[0], step_A[1]);
    else
        set_as(options, "step", "%.12g,%.12g", step_A[0], step_A[1]);
    sb_options_choose_method(options, settings->method);
    if (settings->upsample)
        set_as(options, "upsample", "%d", settings->upsample);
    if (region.size[0])
        set_as(options, "region", "%d:%d,%d:%d", region.first[0], region.first[0] + region.size[0], region.first[1],
               region.first[1] + region.size[1]);
}

void sb_options_destroy(sb_options *options)
{
    free(options);
}
