/* A sealed result's record, for the code that shows and stores it. */
#pragma once
#include "result/result.h"

/* The record as typed values. It is read once, when the result is sealed, so a new result and a loaded one cannot
 * differ. What the record lacks is NaN or NULL, and the text belongs to the result. */
typedef struct {
    sb_quality quality;
    double signal_sigmas, mirror_sigmas, branch_sigmas, rival_sigmas;
    bool is_series, is_multislice;
    const char *method;
    bool in_radians; /* false for a band-pass filtered phase */
    const char *resolution_limit;
    double ring_threshold;
    double low_pass_A; /* for pictures of the phase */
    double dose_e_per_A2, counts_per_electron;
    const char *version, *device, *input_path, *input_format;
    const char **inputs; /* the scan's files and the calibration, ending with NULL */
    sb_warning *warnings;
    size_t warning_count;
} sb_record;

/* False if memory ran out. Release it either way. */
bool sb_record_read(const json_t *json, sb_record *record);
void sb_record_release(sb_record *record);

const sb_record *sb_record_of(const sb_result *result);
const sb_spool *sb_aligned_scans_of(const sb_result *result);
/* Takes over a stored record and seals the result with it. `name` is for messages. */
sb_status sb_result_restore(sb_result *result, json_t *json, const char *name, sb_error *err);
/* Whether the file is a result.h5 with this image, whatever its name. */
bool sb_result_file_holds(const char *path, const char *image);
/* A part of the record by its path, such as "provenance.times_s", to be shown as it is; NULL if there is none. */
const json_t *sb_record_at(const sb_result *result, const char *path);
const json_t *sb_json_at(const json_t *json, const char *path);
