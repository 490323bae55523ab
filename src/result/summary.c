/* The record in words: values with their error bars, and the command that repeats the job. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"
#include "base/text.h"
#include "result/multislice_report.h"
#include "result/record.h"
#include "result/report.h"

static sb_fact *start(sb_facts *facts, const char *label)
{
    sb_fact *fact = &facts->rows[facts->count];
    facts->count += facts->count + 1 < SB_MOST_FACTS;
    *fact = (sb_fact){0};
    snprintf(fact->label, sizeof fact->label, "%s", label);
    return fact;
}

#define SAY(fact, ...) sb_append((fact)->text, sizeof(fact)->text, __VA_ARGS__)

/* With an error bar, both are rounded to its first digit, or to its second if the first is 1 or 2. */
static void say_value(sb_fact *fact, double value, double sigma, const char *unit)
{
    if (!(sigma > 0)) {
        SAY(fact, "%.5g%s", value, unit);
        return;
    }
    const double place = fmax(-9, floor(log10(sigma / 3))), last = pow(10, place);
    value = round(value / last) * last + 0; /* never -0 */
    sigma = round(sigma / last) * last;
    if (fmax(fabs(value), sigma) < 1e7)
        SAY(fact, "%.*f ± %.*f%s", (int)fmax(0, -place), value, (int)fmax(0, -place), sigma, unit);
    else
        SAY(fact, "%.3g ± %.2g%s", value, sigma, unit);
}

static sb_fact *add_value(sb_facts *facts, const char *label, const double *values, const double *sigmas, size_t count,
                          const char *unit)
{
    sb_fact *fact = start(facts, label);
    for (size_t axis = 0; axis < count; axis++)
        say_value(fact, values[axis], sigmas[axis], axis + 1 < count ? ", " : unit);
    return fact;
}

static void add_lens_term(sb_facts *facts, const sb_result *result, int term)
{
    static const char *const NAMES[SB_LENS_TERMS] = {"focus",     "astigmatism", "coma",    "threefold",  "spherical",
                                                     "star",      "fourfold",    "coma",    "three-lobe", "fivefold",
                                                     "spherical", "star",        "rosette", "sixfold"};
    const sb_optics *optics = sb_result_optics(result), *sigma = &sb_result_quality(result)->sigma;
    const int n = sb_lens_terms[term].n, m = sb_lens_terms[term].m;
    char text[32];
    const double size_nm = optics->lens_nm[term], sigma_nm = sigma->lens_nm[term];
    if (term > 0 && !(fabs(size_nm) > 0) && !(sigma_nm > 0))
        return;
    const int scale = fabs(size_nm) >= 1e6 ? 2 : fabs(size_nm) >= 1e3;
    snprintf(text, sizeof text, "C%d%d %s", n, m, NAMES[term]);
    sb_fact *fact = start(facts, text);
    say_value(fact, size_nm / pow(1e3, scale), sigma_nm / pow(1e3, scale),
              (const char *[]){" nm", " µm", " mm"}[scale]);
    if (m == 0)
        return;
    SAY(fact, " at ");
    say_value(fact, optics->lens_deg[term], sigma->lens_deg[term], "°");
}

void sb_add_optics_facts(sb_facts *facts, const sb_result *result)
{
    const sb_optics *o = sb_result_optics(result), *sigma = &sb_result_quality(result)->sigma;
    add_value(facts, "voltage", &o->voltage_kV, &sigma->voltage_kV, 1, " kV");
    add_value(facts, "semiangle", &o->semiangle_mrad, &sigma->semiangle_mrad, 1, " mrad");
    add_value(facts, "scan step", o->scan_step_A, sigma->scan_step_A, 1 + (o->scan_step_A[0] != o->scan_step_A[1]),
              " Å");
    add_value(facts, "detector step", &o->detector_step_mrad, &sigma->detector_step_mrad, 1, " mrad");
    add_value(facts, "disk centre", o->center_px, sigma->center_px, 2, " px");
    SAY(add_value(facts, "rotation", &o->rotation_deg, &sigma->rotation_deg, 1, "°"), ", %smirrored",
        o->flip == 1 ? "" : "not ");
    for (int term = 0; term < SB_LENS_TERMS; term++)
        add_lens_term(facts, result, term);
    if (o->depth_nm > 0) {
        const bool spread_known = o->focal_spread_nm >= 0;
        SAY(add_value(facts, spread_known ? "thickness" : "depth", &o->depth_nm, &sigma->depth_nm, 1, " nm"), "%s",
            spread_known ? "" : ", thickness and focal spread together");
        add_value(facts, "specimen tilt", o->tilt_mrad, sigma->tilt_mrad, 2, " mrad");
    }
    if (o->focal_spread_nm >= 0)
        add_value(facts, "focal spread", &o->focal_spread_nm, &sigma->focal_spread_nm, 1, " nm, as given");
}

static void add_known(sb_facts *facts, const char *label, double value, int digits, const char *rest)
{
    if (isfinite(value))
        SAY(start(facts, label), "%.*g%s", fabs(value) < 100 ? digits : 9, fabs(value) < 100 ? value : round(value),
            rest);
}

void sb_add_quality_facts(sb_facts *facts, const sb_result *result)
{
    const sb_record *record = sb_record_of(result);
    sb_add_multislice_facts(facts, result);
    add_known(facts, "agreement", record->quality.agreement, 3, "");
    add_known(facts, "signal", record->signal_sigmas, 3, " σ above noise");
    add_known(facts, "mirror", record->mirror_sigmas, 3, " σ over the other");
    add_known(facts, "180° branch", record->branch_sigmas, 3, " σ over the other");
    add_known(facts, "this optimum", record->rival_sigmas, 3, " σ over the next best");
    add_known(facts, "probe error", record->quality.probe_sigma_rad, 2, " rad rms");
    add_known(facts, "loss", record->quality.loss, 4, " rad²");
    if (!isfinite(record->quality.resolution_A))
        return;
    const char *limit = record->resolution_limit;
    SAY(start(facts, "resolution"), "%.3g Å, limited by %s (ring correlation above %.3g)", record->quality.resolution_A,
        limit ? limit : "noise", record->ring_threshold);
}

static void add_dose(sb_facts *facts, const sb_record *record)
{
    if (!(record->dose_e_per_A2 > 0))
        return;
    const double last = pow(10, floor(log10(record->dose_e_per_A2)) - 2);
    sb_fact *fact = start(facts, "dose");
    SAY(fact, "%.9g electrons per Å²", round(record->dose_e_per_A2 / last) * last);
    if (record->counts_per_electron != 1)
        SAY(fact, ", at %.3g counts an electron by the noise", record->counts_per_electron);
}

static void add_series(sb_facts *facts, const sb_result *result)
{
    const json_t *series = sb_record_at(result, "series");
    const char *source = json_string_value(json_object_get(series, "drift_from"));
    if (!source)
        return;
    SAY(start(facts, "series"), "%.0f of %zu scans summed, with the shear from the %s",
        sb_json_double(json_object_get(series, "used")), json_array_size(json_object_get(series, "scans")), source);
    add_known(facts, "closure", sb_json_double(json_object_get(series, "closure_A")), 2,
              " Å rms, round triples of scans");
}

void sb_add_job_facts(sb_facts *facts, const sb_result *result)
{
    const sb_image *phase = sb_result_image(result, "phase");
    const char *method = sb_record_of(result)->method;
    const char *device = sb_record_of(result)->device;
    if (phase) {
        sb_fact *fact = start(facts, "image");
        SAY(fact, "%s, %d x %d pixels of %.4g", method ? method : "phase", phase->size[0], phase->size[1],
            phase->pixel_A[0]);
        if (phase->pixel_A[1] != phase->pixel_A[0])
            SAY(fact, " x %.4g", phase->pixel_A[1]);
        SAY(fact, " Å");
    }
    add_series(facts, result);
    add_dose(facts, sb_record_of(result));
    if (device) /* without the reason for its choice */
        SAY(start(facts, "device"), "%.*s", (int)strcspn(device, ";"), device);
    const char *stage = NULL;
    json_t *seconds = NULL;
    sb_fact *times = NULL;
    json_object_foreach ((json_t *)sb_record_at(result, "provenance.times_s"), stage, seconds) {
        times = times ? times : start(facts, "time");
        SAY(times, "%s%s %.2f s", *times->text ? ", " : "", stage, sb_json_double(seconds));
    }
}

const char *sb_result_verdict(const sb_result *result)
{
    if (sb_result_quality(result)->start == SB_START_NONE)
        return sb_result_trusted(result) ? "The optics were given. The scan bears them out, so they are trusted."
                                         : "The optics were given, and are NOT trusted: see the warnings.";
    return sb_result_trusted(result) ? "The fit is trusted." : "The fit is NOT trusted: see the warnings.";
}

static sb_facts all_facts(const sb_result *result)
{
    sb_facts facts = {0};
    sb_add_optics_facts(&facts, result);
    sb_add_quality_facts(&facts, result);
    sb_add_job_facts(&facts, result);
    return facts;
}

bool sb_result_fact(const sb_result *result, size_t index, sb_fact *fact)
{
    const sb_facts facts = all_facts(result);
    if (index < facts.count)
        *fact = facts.rows[index];
    return index < facts.count;
}

static sb_status write_summary(FILE *stream, const void *result, sb_error *err)
{
    const sb_facts facts = all_facts(result);
    fprintf(stream, "%s\n", sb_result_verdict(result));
    for (const sb_fact *fact = facts.rows; fact < facts.rows + facts.count; fact++)
        fprintf(stream, "  %-*s %s\n", strstr(fact->label, "°") ? 17 : 16, fact->label, fact->text);
    return SB_OK;
}

sb_status sb_result_summary(const sb_result *result, sb_bytes *text, sb_error *err)
{
    return sb_write_to_memory(write_summary, result, text, err);
}

static void put_word(FILE *stream, const char *word)
{
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/=@%";
    if (*word && *word != '=' && !word[strspn(word, PLAIN)]) {
        fputs(word, stream);
        return;
    }
    fputc('\'', stream);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stream);
        else
            fputc(*word, stream);
    fputc('\'', stream);
}

static void put_path(FILE *stream, const char *path)
{
    fputs(path && *path == '-' ? " ./" : " ", stream);
    put_word(stream, path ? path : "SCAN.npy");
}

sb_status sb_write_command(FILE *stream, const void *result, sb_error *err)
{
    const char *path = sb_record_of(result)->input_path, *name = NULL;
    json_t *value = NULL;
    const json_t *scans = sb_record_at(result, "series.scans");
    fputs(scans ? "sideband series" : "sideband reconstruct", stream);
    if (!scans)
        put_path(stream, path);
    for (size_t i = 0; i < json_array_size(scans); i++)
        if (!(sb_json_double(json_object_get(json_array_get(scans, i), "index")) > 0))
            put_path(stream, json_string_value(json_object_get(json_array_get(scans, i), "path")));
    json_object_foreach ((json_t *)sb_record_at(result, "provenance.options"), name, value) {
        const char *text = json_is_false(value) ? "false" : json_string_value(value);
        fputs(" --", stream);
        put_word(stream, name);
        if (!text)
            continue;
        const bool joined = *text == '-' || strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
        fputc(joined ? '=' : ' ', stream);
        put_word(stream, text);
    }
    fputs(" -o repeated", stream);
    return SB_OK;
}
