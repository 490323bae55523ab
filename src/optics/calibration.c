#include "optics/calibration.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/output.h"

enum { MOST_BYTES = 1 << 20 };

typedef struct {
    const char *key;
    size_t offset;
    int count;
    double low, high;
} number_field;

#define FIELD(key, count, low, high)                     \
    {                                                    \
#key, offsetof(sb_optics, key), count, low, high \
    }
static const number_field FIELDS[] = {
    FIELD(voltage_kV, 1, 1, 3000),           FIELD(semiangle_mrad, 1, 0.05, 200), FIELD(scan_step_A, 2, 1e-5, 1e7),
    FIELD(detector_step_mrad, 1, 1e-6, 200), FIELD(center_px, 2, -1e5, 1e5),      FIELD(rotation_deg, 1, -720, 720),
    FIELD(tilt_mrad, 2, -1600, 1600),        FIELD(depth_nm, 1, 0, 1e7),          FIELD(focal_spread_nm, 1, 0, 1e6),
    FIELD(ellipticity, 1, 0, 1.5),           FIELD(long_axis_deg, 1, -720, 720),  FIELD(gap_px, 2, 0, 1e3),
    FIELD(gap_after_px, 2, -1e5, 1e5),
};
enum { FIELDS_BEFORE_FLIP = 6 };

static void lens_key(int term, bool angle, char key[32])
{
    snprintf(key, 32, angle ? "phi%d%d_deg" : "C%d%d_nm", sb_lens_terms[term].n, sb_lens_terms[term].m);
}

/* ---- Writing ---- */

static void add_fields(json_t *root, const sb_optics *optics, size_t first, size_t end)
{
    for (const number_field *field = FIELDS + first; field < FIELDS + end; field++) {
        const double *values = (const double *)((const char *)optics + field->offset);
        if (isfinite(values[0]) && isfinite(values[field->count - 1]))
            json_object_set_new(root, field->key,
                                field->count == 1 ? json_real(values[0]) : json_pack("[ff]", values[0], values[1]));
    }
}

json_t *sb_optics_to_json(const sb_optics *optics)
{
    json_t *root = json_object(), *lens = json_object();
    for (int term = 0; term < SB_LENS_TERMS; term++)
        for (int angle = 0; angle <= (sb_lens_terms[term].m > 0); angle++) {
            char key[32];
            const double value = angle ? optics->lens_deg[term] : optics->lens_nm[term];
            lens_key(term, angle, key);
            if (isfinite(value))
                json_object_set_new(lens, key, json_real(value));
        }
    add_fields(root, optics, 0, FIELDS_BEFORE_FLIP);
    if (optics->flip >= 0)
        json_object_set_new(root, "flip", json_boolean(optics->flip));
    if (json_object_size(lens))
        json_object_set(root, "aberrations", lens);
    json_decref(lens);
    add_fields(root, optics, FIELDS_BEFORE_FLIP, SB_COUNT(FIELDS));
    return root;
}

sb_status sb_calibration_format(const sb_optics *optics, sb_bytes *text, sb_error *err)
{
    json_t *root = json_pack("{si}", "format", SB_FORMAT);
    const bool whole = json_object_update_new(root, sb_optics_to_json(optics)) == 0;
    const sb_status status = sb_json_format(whole ? root : NULL, text, err);
    json_decref(root);
    return status;
}

/* ---- Reading ---- */

static sb_status read_number(const json_t *value, const char *key, double low, double high, double *number,
                             sb_error *err)
{
    if (!json_is_number(value))
        return sb_fail(err, SB_BAD_INPUT, "%s must be a number, without quotes or a unit", key);
    *number = json_number_value(value);
    if (*number < low || *number > high)
        return sb_fail(err, SB_BAD_INPUT, "%s is %g; give a number from %g to %g", key, *number, low, high);
    return SB_OK;
}

static sb_status read_field(const number_field *field, const json_t *value, sb_optics *optics, sb_error *err)
{
    double *values = (double *)((char *)optics + field->offset);
    const bool one_for_both = values == optics->scan_step_A && !json_is_array(value);
    if (field->count == 2 && !one_for_both && json_array_size(value) != 2)
        return sb_fail(err, SB_BAD_INPUT, "%s must be two numbers: [row, column]", field->key);
    for (int i = 0; i < field->count; i++)
        SB_TRY(read_number(field->count == 1 || one_for_both ? value : json_array_get(value, (size_t)i), field->key,
                           field->low, field->high, &values[i], err));
    return SB_OK;
}

static sb_status read_lens_value(const char *key, const json_t *value, sb_optics *optics, sb_error *err)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        for (int angle = 0; angle <= (sb_lens_terms[term].m > 0); angle++) {
            char known[32];
            lens_key(term, angle, known);
            if (strcmp(key, known) != 0)
                continue;
            /* Under a narrow aperture, each order takes a far larger coefficient for the same phase. */
            const double most = angle ? 720 : 1e4 * pow(1e4, sb_lens_terms[term].n);
            double *number = angle ? &optics->lens_deg[term] : &optics->lens_nm[term];
            return json_is_null(value) ? SB_OK : read_number(value, key, -most, most, number, err);
        }
    return sb_fail(err, SB_BAD_INPUT,
                   "aberrations has an unknown key \"%s\"; the keys are C10_nm, C12_nm, phi12_deg and so on to C56_nm "
                   "and phi56_deg",
                   key);
}

static sb_status read_lens(json_t *lens, sb_optics *optics, sb_error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    if (!json_is_object(lens))
        return sb_fail(err, SB_BAD_INPUT, "aberrations must be an object, such as {\"C10_nm\": -9.6}");
    json_object_foreach (lens, key, value)
        SB_TRY(read_lens_value(key, value, optics, err));
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (!isnan(optics->lens_nm[term]) && isnan(optics->lens_deg[term]))
            optics->lens_deg[term] = 0;
    return SB_OK;
}

static sb_status read_member(const char *key, json_t *value, sb_optics *optics, bool *known, sb_error *err)
{
    static const char *const RECORD_KEYS[] = {"format", "fit", "warnings", "image", "beam", "provenance"};
    *known = true;
    for (size_t i = 0; i < SB_COUNT(FIELDS); i++)
        if (strcmp(key, FIELDS[i].key) == 0)
            return json_is_null(value) ? SB_OK : read_field(&FIELDS[i], value, optics, err);
    if (strcmp(key, "aberrations") == 0)
        return json_is_null(value) ? SB_OK : read_lens(value, optics, err);
    if (strcmp(key, "flip") == 0) {
        if (!json_is_boolean(value) && !json_is_null(value))
            return sb_fail(err, SB_BAD_INPUT, "flip must be true or false, without quotes");
        optics->flip = json_is_null(value) ? -1 : json_is_true(value);
        return SB_OK;
    }
    *known = false;
    for (size_t i = 0; i < SB_COUNT(RECORD_KEYS); i++)
        *known |= strcmp(key, RECORD_KEYS[i]) == 0;
    return SB_OK;
}

sb_status sb_optics_from_json(const json_t *root, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err)
{
    if (!json_is_object(root))
        return sb_fail(err, SB_BAD_INPUT, "a calibration must be one object, such as {\"voltage_kV\": 300}");
    const json_t *format = json_object_get(root, "format");
    if (sb_json_double(format) > SB_FORMAT)
        return sb_fail(err, SB_BAD_INPUT, "format %g is from a later sideband; update this one",
                       sb_json_double(format));
    if (format && sb_json_double(format) != SB_FORMAT)
        return sb_fail(err, SB_BAD_INPUT, "format must be the number %d", SB_FORMAT);
    sb_optics read = sb_optics_unknown();
    const char *key = NULL;
    json_t *value = NULL;
    size_t listed = 0;
    if (unknown_keys)
        *unknown_keys = '\0';
    json_object_foreach ((json_t *)root, key, value) {
        bool known = false;
        SB_TRY(read_member(key, value, &read, &known, err));
        if (!known && unknown_keys && listed < unknown_keys_bytes)
            listed +=
                (size_t)snprintf(unknown_keys + listed, unknown_keys_bytes - listed, "%s%s", listed ? ", " : "", key);
    }
    if (read.ellipticity > 0 && isnan(read.long_axis_deg))
        return sb_fail(err, SB_BAD_INPUT, "ellipticity needs long_axis_deg; add it");
    if (read.gap_px[0] + read.gap_px[1] > 0 && isnan(read.gap_after_px[0]))
        return sb_fail(err, SB_BAD_INPUT, "gap_px needs gap_after_px; add it");
    *optics = read;
    return SB_OK;
}

static sb_status parse(const char *text, size_t bytes, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                       sb_error *err)
{
    if (bytes > MOST_BYTES)
        return sb_fail(err, SB_BAD_INPUT, "it is over 1 MiB, so it is no calibration; give a calibration.json");
    char *plain = malloc(2 * bytes + 1);
    if (!plain)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to read it; close other programs");
    sb_plain_text((const uint8_t *)text, bytes, plain);
    json_error_t why;
    json_t *root = json_loads(plain, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &why);
    free(plain);
    if (!root)
        return sb_fail(err, SB_BAD_INPUT, "line %d: %s; a calibration is plain JSON, saved as UTF-8", why.line,
                       why.text);
    const sb_status status = sb_optics_from_json(root, optics, unknown_keys, unknown_keys_bytes, err);
    json_decref(root);
    return status;
}

sb_status sb_calibration_parse(const char *text, size_t bytes, const char *name, sb_optics *optics, sb_error *err)
{
    sb_error why;
    const sb_status status = parse(text, bytes, optics, NULL, 0, &why);
    return status == SB_OK ? SB_OK : sb_fail(err, status, "%s: %s", name, why.message);
}

sb_status sb_calibration_read(const char *path, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err)
{
    char *text = malloc(MOST_BYTES + 1);
    FILE *file = text ? fopen(path, "rbe") : NULL;
    const size_t bytes = file ? fread(text, 1, MOST_BYTES + 1, file) : 0;
    const sb_status status =
        file && !ferror(file)
            ? parse(text, bytes, optics, unknown_keys, unknown_keys_bytes, err)
            : sb_fail(err, SB_IO, "cannot read it: %s; give the path of a calibration.json", strerror(errno));
    if (file)
        fclose(file);
    free(text);
    return status;
}

sb_status sb_calibration_load(const char *path, sb_optics *optics, sb_error *err)
{
    sb_error why;
    const sb_status status = sb_calibration_read(path, optics, NULL, 0, &why);
    return status == SB_OK ? SB_OK : sb_fail(err, status, "%s: %s", path, why.message);
}
