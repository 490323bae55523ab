/* Arrays and images as files, and figures. */
#ifndef SIDEBAND_IMAGES_H
#define SIDEBAND_IMAGES_H

#include "optics.h"

#ifdef __cplusplus
extern "C" {
#endif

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
    int slices;        /* 0 for a plain image; a stack's values hold so many images of that size, one after another */
    double slice_A;    /* from each to the next, along the beam */
} sb_image;

SB_API sb_status sb_save_npy(const sb_array *array, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_npy(const sb_array *array, sb_bytes *bytes, sb_error *err);
/* float32, with the pixel size as ImageJ reads it. A stack has a page for each slice. */
SB_API sb_status sb_save_tiff(const sb_image *image, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_tiff(const sb_image *image, sb_bytes *bytes, sb_error *err);
/* 8-bit grey with square pixels, enlarged if it is small. One in real space is enlarged as by
 * sb_figure_smooth(), and gets a scale bar. */
SB_API sb_status sb_save_png(const sb_image *image, const sb_target *target, sb_error *err);
SB_API sb_status sb_encode_png(const sb_image *image, sb_bytes *bytes, sb_error *err);

/* ---- Figures ---- */

/* The caller owns each until sb_figure_free(). A call that ends in _in works on a context's threads, within its limits,
 * and can be cancelled. Its twin, or a NULL context, uses the calling thread and has no limit. */

/* The logarithm of the image's power spectrum, averaged over windowed tiles of up to `most_side` pixels. Zero frequency
 * is at size / 2, and the edges are at the image's Nyquist frequency. */
SB_API sb_status sb_figure_spectrum(const sb_image *image, int most_side, sb_image *figure, sb_error *err);
SB_API sb_status sb_figure_spectrum_in(sb_context *context, const sb_image *image, int most_side, sb_image *figure,
                                       sb_error *err);
/* The probe's intensity at the specimen's mid-depth, in scan axes, with a peak of 1. The field of view fits the probe.
 * `side` is 32 to 4096 pixels. The optics need a voltage and a semiangle. */
SB_API sb_status sb_figure_probe(const sb_optics *optics, int side, sb_image *figure, sb_error *err);
SB_API sb_status sb_figure_probe_in(sb_context *context, const sb_optics *optics, int side, sb_image *figure,
                                    sb_error *err);
/* The lens phase in radians, not wrapped, over an aperture that fills the figure; NaN outside it. */
SB_API sb_status sb_figure_phase_plate(const sb_optics *optics, int side, sb_image *figure, sb_error *err);
/* The image enlarged by Fourier interpolation, by the least whole factor that gives its longer side `least_side`
 * pixels. Each old pixel becomes a square of new ones. A Gaussian low-pass halves detail of the period `low_pass_A`,
 * unless that is 0. */
SB_API sb_status sb_figure_smooth(const sb_image *image, int least_side, double low_pass_A, sb_image *figure,
                                  sb_error *err);
/* The probe's wave, as a stack of its real and its imaginary part, whose intensity is that of sb_figure_probe(). Fails
 * if the probe has finer fringes than `side` pixels can hold. */
SB_API sb_status sb_figure_probe_wave(const sb_optics *optics, int side, sb_image *figure, sb_error *err);
SB_API void sb_figure_free(sb_image *figure);

#ifdef __cplusplus
}
#endif

#endif
