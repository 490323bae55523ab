/* The edge of a dragged region, summed from the scan's own frames. The store keeps each pixel's values together, so a
 * position costs it as much as the 64 around it. Noisy floats do not compress, and there that makes a drag as slow as a
 * fresh sum. An uncompressed file in the page cache is the other layout, and takes none of our memory. */
#pragma once
#include "base/frames.h"
#include "base/memory.h"

/* Whether so few positions have a sign that reading their frames is the quicker way. */
bool sb_edge_is_thin(const int8_t *signs, size_t positions);
/* Adds the float frames, unrepaired and times their signs, to `pattern`. Gives up with SB_IO if they come too slowly to
 * be in memory. */
sb_status sb_edge_sum(sb_scope *scope, sb_frames *frames, const int8_t *signs, double *pattern, sb_error *err);
