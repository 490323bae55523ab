/* The image of a scan that is still arriving. A direct image is a convolution whose reach is about the probe's width,
 * so it is made in strips of rows with that much margin. The counts that are loaded for it then serve the result too.
 */
#pragma once
#include "detector/scan.h"
#include "live/state.h"

/* Start with `live` and `context`, and zeros. */
typedef struct {
    sb_live *live;
    sb_context *context;
    sb_recording *recording; /* NULL for none */
    uint64_t generation;     /* of the options that it began with */
    bool given_up;
    bool fitting; /* the first rows, which is of no more use once the scan has ended */

    sb_reader *reader;
    sb_counts *counts; /* NULL until the disk has been seen */
    uint8_t *bad, *window;
    sb_optics microscope; /* what the options and the stream say, with the disk as measured */

    sb_optics optics;
    bool has_optics, trusted;
    int look_rows, fit_rows; /* how many to wait for before looking for the disk, or fitting, again */
    int phase_rows, dark_field_rows;
    double dark_field_due_s;
} sb_preview;

/* Drops what it holds, and turns to another recording, or to none for NULL. */
void sb_preview_turn_to(sb_preview *preview, sb_recording *recording);
/* Does the next piece of work, if there is any; *worked tells. `trusted` is the last trusted fit, or unknown. A failure
 * other than SB_CANCELLED ends this scan's preview with a notice, and is not passed on. */
sb_status sb_preview_step(sb_preview *preview, const sb_optics *trusted, bool *worked, sb_error *err);
/* Whether little more than a strip is left to do. */
bool sb_preview_is_near_end(const sb_preview *preview);
/* Gives the counts to the scan of the recording's file, if they are what it would load itself. They need the preview's
 * reader until the scan is closed. */
sb_status sb_preview_hand_over(sb_preview *preview, sb_scan *scan, sb_error *err);
