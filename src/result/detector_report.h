/* Tells the user what was found on the detector, and what was done about it. */
#pragma once
#include "methods/method.h"

/* Adds the section "beam", the detector's warnings, and the images "mean_pattern" and "bad_pixels". */
sb_status sb_report_detector(sb_scan *scan, const sb_detector *measured, const sb_optics *optics, sb_result *result,
                             sb_error *err);
/* Withholds trust, with a warning, if the detector has a fault that could not be modelled. */
void sb_judge_detector(sb_job *job);
