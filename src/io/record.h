/* A sealed result's record, for the code that shows and stores it. */
#pragma once
#include "io/result.h"

/* Of calibration.json and of result.h5. Every later release reads every earlier format. */
enum { SB_FORMAT = 1 };

/* Takes over a stored record and seals the result with it. `name` is for messages. */
sb_status sb_result_restore(sb_result *result, json_t *record, const char *name, sb_error *err);
/* A value by its path, such as "fit.sigma"; NULL if there is none. */
const json_t *sb_record_at(const sb_result *result, const char *path);
/* NaN for anything but a number. */
double sb_json_double(const json_t *value);

/* `unknown_keys` may be NULL. */
sb_status sb_optics_from_json(const json_t *root, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err);
/* An object as text, a line for each member of the first two levels, with numbers that read back exactly. */
sb_status sb_json_format(const json_t *object, sb_bytes *text, sb_error *err);
