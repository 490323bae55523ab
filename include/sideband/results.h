#ifndef SIDEBAND_RESULTS_H
#define SIDEBAND_RESULTS_H

#include "core.h"

/* ---- Calibrations and results ---- */

/* Reads the text of a calibration.json. Keys that it lacks are unknown in *optics. `name` is for messages. */
SB_API sb_status sb_calibration_parse(const char *text, size_t bytes, const char *name, sb_optics *optics,
                                      sb_error *err);

typedef struct {
    const char *name;
    const float *values;
    int size[2];
    double pixel_A[2]; /* NaN for an image that is not in real space */
} sb_image;

/* What these return belongs to the result. */
SB_API const sb_optics *sb_result_optics(const sb_result *result);
SB_API bool sb_result_trusted(const sb_result *result);
/* The text of calibration.json. */
SB_API const char *sb_result_json(const sb_result *result);
/* "phase", "log_amplitude", "bright_field", "dark_field", "icom", "mean_pattern" or "bad_pixels"; NULL if absent. */
SB_API const sb_image *sb_result_image(const sb_result *result, const char *name);
/* The images in turn; NULL past the last. */
SB_API const sb_image *sb_result_image_at(const sb_result *result, size_t index);

/* Fails now if sb_result_save() would: the folder cannot be written, or holds a result and `overwrite` is false. */
SB_API sb_status sb_result_check_folder(const char *folder, bool overwrite, sb_error *err);
/* Writes all of the result's files, or none. */
SB_API sb_status sb_result_save(const sb_result *result, const char *folder, bool overwrite, sb_error *err);
SB_API sb_status sb_result_load(const char *folder, sb_result **result, sb_error *err);
SB_API void sb_result_destroy(sb_result *result);

#endif
