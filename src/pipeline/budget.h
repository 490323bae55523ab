/* What jobs need beside the counts, so that a limit is refused before the work and not in the middle of it. */
#pragma once
#include "detector/scan.h"

/* An upper bound for a fit and its images, on a scan that has been surveyed. */
size_t sb_work_bytes(const sb_scan *scan, const sb_options *options);
/* What loading must leave free. */
size_t sb_spare_bytes(const sb_scan *scan);
