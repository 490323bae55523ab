/* Results: reading, saving and loading them. */
#ifndef SIDEBAND_RESULT_H
#define SIDEBAND_RESULT_H

#include "images.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sb_result sb_result;

typedef enum {
    SB_START_SEARCH,      /* the fit searched from nothing */
    SB_START_CALIBRATION, /* it refined a calibration */
    SB_START_NONE,        /* there was no fit: the optics were used as given */
} sb_fit_start;

/* How far to believe a result. NaN stands for what was not measured, such as the error bar of a held term. */
typedef struct {
    bool trusted;
    sb_fit_start start;
    double agreement;
    double loss; /* in rad²; only with the option "loss" */
    double resolution_A;
    double probe_sigma_rad; /* the root mean square error of the lens phase over the aperture */
    sb_optics sigma;        /* one standard deviation of each fitted value */
    sb_optics noise_sigma;  /* the part that repeated exposures would show; `sigma` if the record does not tell */
} sb_quality;

/* What these return belongs to the result. */
SB_API const sb_optics *sb_result_optics(const sb_result *result);
SB_API const sb_quality *sb_result_quality(const sb_result *result);
SB_API bool sb_result_trusted(const sb_result *result);
/* The text of calibration.json. */
SB_API const char *sb_result_json(const sb_result *result);
/* The whole record as JSON: calibration.json's keys, and "beam" (the disk), "image" and "provenance". */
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
/* A sentence on whether the result is trusted. */
SB_API const char *sb_result_verdict(const sb_result *result);

typedef struct {
    char label[32];
    char text[192]; /* the value with its error bar and unit */
} sb_fact;

/* Rows for people, in turn: the optics, the scores, the device and each stage's time. False past the last. */
SB_API bool sb_result_fact(const sb_result *result, size_t index, sb_fact *fact);
/* The verdict and those rows, as lines of text. */
SB_API sb_status sb_result_summary(const sb_result *result, sb_bytes *text, sb_error *err);
/* The text of report.html. */
SB_API sb_status sb_result_report(const sb_result *result, sb_bytes *html, sb_error *err);

/* Fails now if sb_result_save() would: the folder cannot be written, or holds a result and `overwrite` is false. */
SB_API sb_status sb_result_check_folder(const sb_target *folder, sb_error *err);
/* Writes all of the result's files, or none. The files that the result was made from count as inputs.
 * It works on the context's threads, within its limits, and can be cancelled. Any context will do, or NULL for the
 * calling thread alone and no limit. */
SB_API sb_status sb_result_save_in(sb_context *context, const sb_result *result, const char *folder, bool overwrite,
                                   sb_error *err);
/* The same with no context. */
SB_API sb_status sb_result_save(const sb_result *result, const char *folder, bool overwrite, sb_error *err);
/* Reads a saved folder, or its result.h5. The caller owns *result. */
SB_API sb_status sb_result_load(const char *folder, sb_result **result, sb_error *err);
/* Reads a result's calibration.json alone: the optics, the fit's quality and the warnings, with no images. */
SB_API sb_status sb_result_load_calibration(const char *path, sb_result **result, sb_error *err);
SB_API void sb_result_destroy(sb_result *result);

/* As sb_optics_export(), but for the array that the program's own reader gives of the file that `source` was made from.
 * Some readers reverse the rows of the scan or of the detector. `source` may be NULL, for no such change.
 * `note`, unless NULL, gets a sentence on which array the program must be given, or none. */
SB_API sb_status sb_optics_export_for(const sb_optics *optics, const sb_result *source, const char *program,
                                      sb_error *note, sb_bytes *text, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
