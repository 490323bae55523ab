#pragma once
#include "result/record.h"

/* A parameter file for PtyRAD 1.0.0, which the caller owns. The optics must be complete, and `source` may be NULL,
 * which is an error: only a result records the scan's shape. */
sb_status sb_ptyrad_parameters(const sb_optics *optics, const sb_result *source, json_t **parameters, sb_error *err);
/* PtyRAD reads a NumPy file as it is. Any other, or one that sideband had to reorder, needs `sideband convert`. */
const char *sb_ptyrad_array_path(const sb_result *source);
