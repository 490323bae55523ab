#ifndef SIDEBAND_DETECTORS_H
#define SIDEBAND_DETECTORS_H

#include "core.h"

/* ---- Virtual detectors. Masks hold a byte for each pixel or position, non-zero inside. ---- */

/* Brings the whole scan into memory, compressed. The calls below do so themselves when it has not been done. */
SB_API sb_status sb_scan_load(sb_scan *scan, sb_error *err);
/* The sum over the masked detector pixels at each position: uint64 for unsigned counts, int64 for signed ones and
 * double for floats. A mask close to the last one costs only the pixels that differ. */
SB_API sb_status sb_scan_detector_sum(sb_scan *scan, const uint8_t *detector_mask, void *image, sb_error *err);
/* The mean pattern of the masked positions, or of all for NULL; updated likewise. */
SB_API sb_status sb_scan_mean_pattern(sb_scan *scan, const uint8_t *scan_mask, double *pattern, sb_error *err);
SB_API sb_status sb_scan_pattern(sb_scan *scan, int row, int column, double *pattern, sb_error *err);
/* Each position's centre of mass over the masked pixels, or over all for NULL. */
SB_API sb_status sb_scan_center_of_mass(sb_scan *scan, const uint8_t *detector_mask, double *row_px, double *column_px,
                                        sb_error *err);
/* Finds the bright-field disk in the mean pattern. */
SB_API sb_status sb_scan_find_disk(sb_scan *scan, double center_px[2], double *radius_px, sb_error *err);

#endif
