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
/* Draws a bar of 1, 2 or 5 units and its length in the lower left corner, if the picture is in real space. */
void sb_draw_scale_bar(sb_picture *picture);
/* An sb_writer for an sb_picture. */
sb_status sb_write_picture(FILE *stream, const void *picture, sb_error *err);
