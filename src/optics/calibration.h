/* calibration.json: optics to and from JSON. */
#pragma once
#include "base/json.h"

/* Of calibration.json and of result.h5. Every later release reads every earlier format. */
enum { SB_FORMAT = 1 };

/* The known values of the optics under calibration.json's keys. */
json_t *sb_optics_to_json(const sb_optics *optics);
/* `unknown_keys` may be NULL. */
sb_status sb_optics_from_json(const json_t *root, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err);
/* Reads a calibration.json. Its unknown top-level keys are listed in unknown_keys, for a warning. */
sb_status sb_calibration_read(const char *path, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err);
