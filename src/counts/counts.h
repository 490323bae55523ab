/* A scan's counts on a device: repaired, compressed without loss, and readable by pixel or by position. Masks hold a
 * byte for each pixel or position. */
#pragma once
#include "device/count_steps.h"
#include "read/reader.h"

typedef struct sb_counts sb_counts;

typedef struct {
    const uint8_t *keep; /* the detector pixels to hold; NULL for all */
    const uint8_t *bad;  /* those to repair in every frame; may be NULL. Markers are repaired where they occur */
    sb_bad_pixels repair;
    size_t spare_bytes; /* to leave free on the device for the work that follows, if more than the usual */
} sb_load_plan;

/* What loading learns of the repaired counts. */
typedef struct {
    int scan[2], detector[2];
    const double *mean_pattern; /* of every pixel, kept or not */
    const double *frame_sums;   /* for each position, over every pixel */
    const uint64_t *markers;    /* for each pixel, how many frames held the type's maximum, NaN or infinity */
    size_t resident_bytes;
} sb_count_totals;

/* Reads the whole scan once. If the kept pixels do not fit the device's memory, later calls read the file again, so the
 * reader must outlive the counts. */
sb_status sb_counts_load(sb_device *device, sb_reader *reader, const sb_load_plan *plan, sb_counts **counts,
                         sb_error *err);

/* The same for a scan that is still arriving, whose kept pixels must fit. `frames` has one for each position of `scan`,
 * dense or packed, and must last until all are loaded. None is read yet. Floats and 8-byte values are stored as they
 * are, since it cannot be known that all will be plain counts. */
sb_status sb_counts_begin(sb_device *device, sb_frames *frames, const int scan[2], const sb_load_plan *plan,
                          sb_counts **counts, sb_error *err);
/* Says that the first `arrived` frames can now be read. It loads each block of SB_BLOCK_POSITIONS that they complete,
 * and with the last frame the rest; that ends the load. After a failure the counts can only be released. */
sb_status sb_counts_append(sb_counts *counts, size_t arrived, sb_error *err);
/* How many frames are loaded, and will not be read again while the counts are resident. The totals are of these, and
 * sums count the others as zero. Patterns and spectra may be asked for among these only. Views grow too. */
size_t sb_counts_loaded(const sb_counts *counts);

const sb_count_totals *sb_counts_totals(const sb_counts *counts);
sb_device *sb_counts_device(const sb_counts *counts);
/* If not, each use reads the file again. */
bool sb_counts_are_resident(const sb_counts *counts);
bool sb_counts_keeps(const sb_counts *counts, const uint8_t *detector_mask);
void sb_counts_release(sb_counts *counts);

/* Gives a store that holds the first *ready pixels of the list, until the next call: all of them unless memory is
 * short, and then at least `least`. */
sb_status sb_counts_hold(sb_counts *counts, const uint32_t *pixels, size_t count, size_t least, const sb_store **store,
                         size_t *ready, sb_error *err);

/* For each position, the sums over the masked pixels of the counts, of counts * row and of counts * column. Each
 * array may be NULL if it is not wanted, and a NULL mask stands for every pixel. */
sb_status sb_counts_moments(sb_counts *counts, const uint8_t *detector_mask, double *sums, double *row_sums,
                            double *column_sums, sb_error *err);
/* Fills a buffer on the device with float32 [count][pixel_count]: the listed pixels, all kept, at each listed position.
 * sb_count_steps.patterns says what is cheap. Counts that are not resident read the file again on each call. */
sb_status sb_counts_patterns(sb_counts *counts, const uint32_t *positions, size_t count, const uint32_t *pixels,
                             size_t pixel_count, sb_buffer *patterns, sb_error *err);
/* One position's pattern, of the kept pixels, on the host and exact where float32 would round. */
sb_status sb_counts_pattern(sb_counts *counts, size_t position, double *pattern, sb_error *err);
/* As sb_scan_mean_pattern(). Pixels that are not kept are zero, except in the whole scan's unshifted pattern. */
sb_status sb_counts_mean_pattern(sb_counts *counts, const uint8_t *scan_mask, double *pattern, sb_error *err);

/* These start from their last sum where that is nearer. Integers come out the same either way, and floats within
 * rounding. The first is sb_scan_detector_sum(). None takes NULL. */
sb_status sb_counts_drag_detector(sb_counts *counts, const uint8_t *detector_mask, void *image, sb_error *err);
sb_status sb_counts_drag_moments(sb_counts *counts, const uint8_t *detector_mask, double *sums, double *row_sums,
                                 double *column_sums, sb_error *err);
sb_status sb_counts_drag_region(sb_counts *counts, const uint8_t *scan_mask, double *pattern, sb_error *err);

/* New counts, of the pixels in `keep`, with every pattern shifted back bilinearly. They serve sb_counts_hold(),
 * sb_counts_patterns(), sb_counts_moments() and sb_counts_mean_pattern(); `counts` must outlive them. They are a view
 * that takes no memory and interpolates on each use; pixels that `counts` does not keep are read as zero. Positions in
 * `blank`, which may be NULL, get the mean of the others. Their totals are those of `counts`. */
sb_status sb_counts_descan(sb_counts *counts, const sb_drift *drift, const uint8_t *blank, const uint8_t *keep,
                           sb_counts **view, sb_error *err);
