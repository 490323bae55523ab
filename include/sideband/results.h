#ifndef SIDEBAND_RESULTS_H
#define SIDEBAND_RESULTS_H

#include "core.h"
#include "scans.h"

/* ---- Arrays and images as files ---- */

/* Bytes that the caller owns until sb_bytes_free(). A zero follows them, so text can be used as a C string. */
typedef struct {
    char *data;
    size_t size;
} sb_bytes;

SB_API void sb_bytes_free(sb_bytes *bytes);

/* Where to write. A file appears whole or not at all, and replaces another only on `overwrite`. */
typedef struct {
    const char *path;
    bool overwrite;
    const char *const *inputs; /* files that are never replaced, ending with NULL; or NULL for none */
} sb_target;

/* Fails now, before the work, if the file could not be written. */
SB_API sb_status sb_target_check(const sb_target *target, sb_error *err);
SB_API sb_status sb_save_bytes(const void *data, size_t size, const sb_target *target, sb_error *err);

typedef struct {
    const void *values;
    sb_type type;
    int dimensions; /* 1 to 4 */
    int size[4];
} sb_array;

typedef struct {
    const char *name;
    const float *values;
    int size[2];
    double pixel_A[2]; /* NaN for an image that is not in real space */
} sb_image;

SB_API sb_status sb_save_npy(const sb_array *array, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_npy(const sb_array *array, sb_bytes *bytes, sb_error *err);
/* float32, with the pixel size as ImageJ reads it. */
SB_API sb_status sb_save_tiff(const sb_image *image, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_tiff(const sb_image *image, sb_bytes *bytes, sb_error *err);
/* 8-bit grey with square pixels, enlarged if it is small, and with a scale bar if it is in real space. */
SB_API sb_status sb_save_png(const sb_image *image, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_png(const sb_image *image, sb_bytes *bytes, sb_error *err);

/* ---- Figures. The caller owns each until sb_figure_free(). ---- */

/* The logarithm of the image's power spectrum, averaged over windowed tiles of up to `most_side` pixels. Zero frequency
 * is at size / 2, and the edges are at the image's Nyquist frequency. */
SB_API sb_status sb_figure_spectrum(const sb_image *image, int most_side, sb_image *figure, sb_error *err);
/* The probe's intensity at the specimen's mid-depth, in scan axes, with a peak of 1. The field of view fits the probe.
 * `side` is 32 to 4096 pixels. The optics need a voltage and a semiangle. */
SB_API sb_status sb_figure_probe(const sb_optics *optics, int side, sb_image *figure, sb_error *err);
/* The lens phase in radians, not wrapped, over an aperture that fills the figure; NaN outside it. */
SB_API sb_status sb_figure_phase_plate(const sb_optics *optics, int side, sb_image *figure, sb_error *err);
SB_API void sb_figure_free(sb_image *figure);

/* ---- Calibrations and results ---- */

/* Reads the text of a calibration.json. Keys that it lacks are unknown in *optics. `name` is for messages. */
SB_API sb_status sb_calibration_parse(const char *text, size_t bytes, const char *name, sb_optics *optics,
                                      sb_error *err);
SB_API sb_status sb_calibration_load(const char *path, sb_optics *optics, sb_error *err);
/* The text of a calibration.json that holds the known values of these optics. */
SB_API sb_status sb_calibration_format(const sb_optics *optics, sb_bytes *text, sb_error *err);
/* The optics as JSON, in the names, units and signs of "quantem", "py4dstem" or "abtem". */
SB_API sb_status sb_optics_export(const sb_optics *optics, const char *program, sb_bytes *text, sb_error *err);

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

#endif
