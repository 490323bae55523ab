/* Float and 8-byte files often hold plain counts, which are smaller and quicker as uint32. This view reads them as
 * that, until a value does not fit: the read then fails and sets `misfit`. */
#pragma once
#include <stdatomic.h>

#include "device/count_steps.h"

typedef struct {
    sb_frames frames;
    sb_frames *wide;
    bool markers_fit; /* markers are repaired, so it does not matter what they were */
    atomic_bool misfit;
} sb_narrowed;

bool sb_type_may_narrow(sb_type type);
/* Sets up `view`, and returns its frames. */
sb_frames *sb_frames_narrowed(sb_frames *wide, sb_bad_pixels repair, sb_narrowed *view);
