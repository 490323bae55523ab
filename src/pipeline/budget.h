/* What jobs need beside the counts, so that a limit is refused before the work and not in the middle of it. */
#pragma once
#include "detector/scan.h"

/* An upper bound for a fit and its images, on a scan that has been loaded. */
size_t sb_work_bytes(const sb_scan *scan, const sb_options *options);
/* What loading must leave free. */
size_t sb_spare_bytes(const sb_scan *scan);
/* As sb_scan_budget(), for scans like this one that are loaded in turn and fitted together. It takes nothing. */
sb_status sb_series_budget(const sb_scan *first, const sb_options *options, double own_bytes, sb_error *err);
