/* ssb previews along a drag of one lens term's size, which share most of their work: see device/preview_steps.h. */
#pragma once
#include "methods/direct/bright_field.h"

typedef struct {
    sb_device *device;
    sb_sums moments, sums;
    bool ready;
    sb_optics middle; /* of the stretch of the drag that the moments serve */
    int term;
} sb_drag_sums;

/* The term whose size is all that differs between two sets of optics, and by little enough for moments to pay; or -1.
 */
int sb_dragged_term(const sb_optics *before, const sb_optics *now);
size_t sb_drag_bytes(const sb_bright_field *bright, int upsample);

/* Makes the moments for a drag that has come from `before` to `now`, and is likely to go on. The bright field must keep
 * its spectra, and stay the same until the sums are released, which they must be whether or not this fails. */
sb_status sb_drag_prepare(sb_drag_sums *drag, sb_bright_field *bright, int upsample, const sb_optics *before,
                          const sb_optics *now, sb_error *err);
bool sb_drag_serves(const sb_drag_sums *drag, int upsample, const sb_optics *optics);
sb_status sb_drag_image(sb_drag_sums *drag, sb_bright_field *bright, const sb_optics *optics, float *image,
                        sb_error *err);
void sb_drag_release(sb_drag_sums *drag);
