/* What the spectra need from the compressed scan. */
#pragma once
#include "base/vector.h"
#include "device/count_steps.h"

/* Writes the sum of some detector pixels' images over a region to rows that lie `stride` floats apart, and touches
 * nothing between them. Any thread may call it. */
void SB_AT_LEVEL(sb_decode_image)(const sb_store *store, const uint32_t *pixels, size_t pixel_count, sb_region region,
                                  float *image, size_t stride);
/* The quick way for sums below 255. Decodes the scan rows that the region crosses into `room`, and returns the
 * region's corner there; or NULL if the sums are not all so small, or the room is too small. */
const uint8_t *SB_AT_LEVEL(sb_decode_byte_image)(const sb_store *store, const uint32_t *pixels, size_t pixel_count,
                                                 sb_region region, uint8_t *room, size_t room_bytes);
