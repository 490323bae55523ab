/* The parts of report.html. */
#pragma once
#include <jansson.h>

#include "write/picture.h"

/* Escaped, so that users' text stays text. */
void sb_html_text(FILE *page, const char *text);

/* An <img> element that holds the picture. The title must need no escaping. */
sb_status sb_html_picture(FILE *page, const sb_picture *picture, const char *title, sb_error *err);
/* Colours for phases from -pi at level 1 to pi at level 255. */
void sb_phase_palette(uint8_t wheel[256][3]);

/* A figure of at most `side` pixels, whose caption gives its levels and then `unit`. Nothing for NULL. */
sb_status sb_html_image(FILE *page, const sb_image *image, const char *title, int side, const char *unit,
                        sb_error *err);
/* The means of blocks of pixels, as few to a block as bring the image within `most_side`. It is a figure to free. */
sb_status sb_shrink(const sb_image *image, int most_side, sb_image *small, sb_error *err);

/* A section, or nothing unless the result is a series. */
sb_status sb_html_series(FILE *page, const sb_result *result, sb_error *err);

/* Each writes <figure> elements, or nothing if the result lacks what they show. */
sb_status sb_html_phase(FILE *page, sb_context *context, const sb_result *result, sb_error *err);
sb_status sb_html_detector(FILE *page, sb_context *context, const sb_result *result, sb_error *err);
sb_status sb_html_companions(FILE *page, const sb_result *result, sb_error *err);
void sb_html_ring_correlation(FILE *page, const sb_result *result);
