/* An image as people see it: 8-bit grey, with square pixels. */
#pragma once
#include "base/output.h"

typedef struct {
    uint8_t *grey;
    int size[2];
    double pixel_A;              /* NaN if it is not in real space */
    const uint8_t (*palette)[3]; /* 256 colours in place of the greys, the first transparent; or NULL */
} sb_picture;

/* The values that show as black and white: all but the outermost thousandth at each end. */
void sb_image_contrast(const sb_image *image, float *black, float *white);
/* The same for the logarithm of a power spectrum. */
void sb_spectrum_contrast(const sb_image *spectrum, float *black, float *white);
/* Enlarges an image by a whole factor until its longer side has `least_side` pixels. Free picture->grey afterwards. */
sb_status sb_picture_from(const sb_image *image, float black, float white, int least_side, sb_picture *picture,
                          sb_error *err);
/* Whether an image is in real space and finite, as sb_figure_smooth() needs. */
bool sb_can_smooth(const sb_image *image);
/* An image as it is shown: smoothed where that is possible, between the levels of sb_image_contrast(), which it gives.
 */
sb_status sb_smooth_picture(const sb_image *image, int least_side, double low_pass_A, float levels[2],
                            sb_picture *picture, sb_error *err);
sb_status sb_write_smooth_png(FILE *stream, const sb_image *image, double low_pass_A, sb_error *err);
/* Draws a bar of a round length, and that length in nanometres, in the lower left corner, if the picture is in real
 * space. */
void sb_draw_scale_bar(sb_picture *picture);
/* An sb_writer for an sb_picture. */
sb_status sb_write_picture(FILE *stream, const void *picture, sb_error *err);
