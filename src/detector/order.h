/* Tests the order of a scan's frames before it is first imaged, and puts right what is beyond doubt. */
#pragma once
#include "detector/detector.h"

/* As sb_detector_measure(), on frames in their true order where that can be found; scan->order says what was. With
 * `whole`, the scan's counts hold every pixel. */
sb_status sb_measure_in_order(sb_scan *scan, const sb_options *options, bool whole, sb_optics *optics,
                              sb_detector *measured, sb_error *err);
/* Putting frames right can leave the last rows without any of their own. This ends the region before them. */
void sb_keep_whole_rows(const sb_scan *scan, sb_region *region);
