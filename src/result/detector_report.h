/* Tells the user what was found on the detector, and what was done about it. */
#pragma once
#include "detector/detector.h"

/* Adds the section "beam", the detector's warnings, and the images "mean_pattern" and "bad_pixels". */
sb_status sb_report_detector(sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                             sb_error *err);
