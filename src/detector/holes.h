/* Regions of the detector that hold no data: a beam stop's shadow, gaps between modules and clusters of bad pixels.
 * Their neighbours cannot stand in for them, so they leave the sums. */
#pragma once
#include "detector/descan.h"

/* The values of a mask of holes. */
enum { SB_HOLE_NONE, SB_HOLE_BAD_PIXELS, SB_HOLE_SHADOW, SB_HOLE_PASSED, SB_HOLE_KINDS };

/* Marks the bad pixels that touch at least two others, and those others. */
void sb_mark_clusters(const uint8_t *bad, const int size[2], uint8_t *holes);
/* Marks shadows on a disk that strays up to `drift_px`, with their blurred borders. The pattern's bad pixels are NaN,
 * and one electron adds `electron` to it. */
void sb_mark_shadows(const sb_pattern *mean, const sb_disk *disk, double drift_px, double electron, uint8_t *holes);
/* Holes stay on the detector while descanning moves the pattern. Marks the pixels that pass over one. */
void sb_mark_passing(const sb_plane *drift, const int size[2], uint8_t *holes);
