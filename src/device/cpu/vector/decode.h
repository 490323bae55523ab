/* What the spectra need from the compressed scan. */
#pragma once
#include "device/count_steps.h"
#include "device/cpu/vector/vector.h"

/* Writes, or adds, one detector pixel's image over a region to rows that lie `stride` floats apart, and touches
 * nothing between them. Any thread may call it. */
void SB_AT_LEVEL(sb_decode_image)(const sb_store *store, uint32_t pixel, sb_region region, bool add, float *image,
                                  size_t stride);
