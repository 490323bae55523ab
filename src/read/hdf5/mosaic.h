/* Frames that are pieced together from regular selections of other data sets. */
#pragma once
#include "read/hdf5/dataset.h"
#include "read/hdf5/selection.h"

typedef struct {
    sb_frames *from;
    sb_selection here, there;
    uint64_t skipped;              /* values of `there` that belong to earlier scans of a series */
    size_t first_frame, end_frame; /* the frames here that it may reach */
} sb_mosaic_piece;

/* The pieces are sorted by first_frame, and lie in the source's scope. The stack ends before `frames`, or before the
 * first frame that has fewer pixels than another. Pixels that no frame has are gaps between a detector's modules:
 * they hold the fill value, and are flagged. */
sb_status sb_mosaic_frames(const sb_dataset *set, hid_t creation, const sb_mosaic_piece *pieces, size_t count,
                           size_t frames, sb_frames **stack, sb_error *err);
