/* The table behind the weights of `wdd`: see math/wdd.h. It depends only on the disk's radius. */
#pragma once
#include "methods/direct/bright_field.h"

/* The Wiener constant, as a share of the squared area of the aperture. The table's cells would be too coarse for a
 * much smaller one. */
#define SB_WDD_RIDGE 1e-3

/* All zero is empty. */
typedef struct {
    sb_device *device;
    float *table;
    sb_buffer on_device;
} sb_wdd_filter;

/* Does nothing if the filter is already made, and leaves it empty if it fails. */
sb_status sb_wdd_filter_make(sb_device *cpu, const sb_bright_field *bright, sb_wdd_filter *filter, sb_error *err);
/* What the weights make of G(0): the mean of the specimen's transmission, in the units of the sums. */
double sb_wdd_mean(const sb_wdd_filter *filter, const sb_bright_field *bright, const sb_probe *probe);
void sb_wdd_filter_release(sb_wdd_filter *filter);
