/* What the files behind detector.h share. */
#pragma once
#include "detector/detector.h"

/* Drift that moves the disk less than this from its middle position is left in: shifting blurs about as much. */
double sb_least_drift_px(double radius_px);
/* The pixels of the descanned pattern: the survey's window, with room to see both sides of the edge. */
sb_footprint sb_descanned_footprint(const sb_survey *survey);
/* The stored pixels that shifting along `path` reads to make a descanned footprint. */
sb_footprint sb_source_footprint(const sb_footprint *descanned, const sb_plane *path);
/* A circle round the bright-field pixels of these optics; none if they are NULL or lack the disk. */
sb_footprint sb_aperture_footprint(const sb_optics *optics);
/* Sets the mask at those pixels, and clears the rest. */
void sb_mark_aperture(const sb_optics *optics, const int size[2], uint8_t *mask);

/* Makes scan->counts hold these pixels too, reading the file again if it must. */
sb_status sb_scan_hold(sb_scan *scan, const sb_footprint *footprints, size_t count, sb_error *err);
/* Puts NaN in place of a pattern's bad pixels. */
sb_pattern sb_scan_usable(const sb_scan *scan, double *pattern);
sb_status sb_fail_no_disk(sb_error *err);
/* The same, with the cause if the survey saw one. */
sb_status sb_scan_fail_no_disk(const sb_scan *scan, sb_error *err);

/* Whether a disk could have this stretch, as far as its outline tells. */
bool sb_disk_allows(const sb_disk *disk, sb_stretch stretch);

/* Marks and counts the blank and the flash frames, from measured->bright. Returns about how many electrons the scan
 * has. */
double sb_find_bad_frames(const sb_scan *scan, sb_detector *measured);
