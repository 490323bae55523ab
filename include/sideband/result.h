/* Results: reading, saving and loading them. */
#ifndef SIDEBAND_RESULT_H
#define SIDEBAND_RESULT_H

#include "images.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sb_result sb_result;

/* What these return belongs to the result. */
SB_API const sb_optics *sb_result_optics(const sb_result *result);
SB_API bool sb_result_trusted(const sb_result *result);
/* The text of calibration.json. */
SB_API const char *sb_result_json(const sb_result *result);
/* The whole record as JSON: calibration.json's keys, and "beam", "image" and "provenance". */
SB_API const char *sb_result_record(const sb_result *result);
/* "phase", "log_amplitude", "bright_field", "dark_field", "icom", "mean_pattern" or "bad_pixels"; NULL if absent. */
SB_API const sb_image *sb_result_image(const sb_result *result, const char *name);
/* The images in turn; NULL past the last. */
SB_API const sb_image *sb_result_image_at(const sb_result *result, size_t index);

typedef struct {
    const char *code, *message;
} sb_warning;

/* The warnings in turn; past the last, the code is NULL. */
SB_API sb_warning sb_result_warning(const sb_result *result, size_t index);
/* A few lines for people: the verdict, the optics with error bars, the device and each stage's time. */
SB_API sb_status sb_result_summary(const sb_result *result, sb_bytes *text, sb_error *err);
/* The text of report.html. */
SB_API sb_status sb_result_report(const sb_result *result, sb_bytes *html, sb_error *err);

/* Fails now if sb_result_save() would: the folder cannot be written, or holds a result and `overwrite` is false. */
SB_API sb_status sb_result_check_folder(const sb_target *folder, sb_error *err);
/* Writes all of the result's files, or none. The files that the result was made from count as inputs. */
SB_API sb_status sb_result_save(const sb_result *result, const char *folder, bool overwrite, sb_error *err);
/* Reads a saved folder, or its result.h5. The caller owns *result. */
SB_API sb_status sb_result_load(const char *folder, sb_result **result, sb_error *err);
SB_API void sb_result_destroy(sb_result *result);

#ifdef __cplusplus
}
#endif

#endif
