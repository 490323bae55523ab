/* A first look at a scan, from a small sample of its frames: where the disk goes, and which pixels are faulty. It
 * depends on the file alone, so every run agrees on it. */
#pragma once
#include "detector/descan.h"
#include "read/reader.h"

/* The values of a bad-pixel mask. Shade shows only in the result. */
enum { SB_PIXEL_GOOD, SB_PIXEL_FLAGGED, SB_PIXEL_STUCK, SB_PIXEL_HOT, SB_PIXEL_DEAD, SB_PIXEL_SHADED, SB_PIXEL_KINDS };

typedef struct {
    sb_footprint window; /* the disk and its edge, wherever they drift; of radius 0 if no disk was seen */
    sb_footprint core;   /* the circle that the disk never leaves */
    double grain;        /* at least what one electron adds to a pixel; 0 if the counts never vary */
    double clipped_at;   /* a ceiling, below the type's, that many pixels reach; or 0 */
    double wraps_at;     /* the range past which counts started again from its bottom; or 0 */
} sb_survey;

/* Marks flagged and faulty pixels in `bad`, which starts all good. */
sb_status sb_survey_scan(sb_host *host, sb_reader *reader, sb_survey *survey, uint8_t *bad, sb_error *err);

/* Sets the window and the core for a disk that follows `path`, or stays put for NULL. */
void sb_survey_follow(sb_survey *survey, const sb_disk *disk, const sb_plane *path, double doubt_px);

/* What some frames held at each pixel, markers apart. */
typedef struct {
    sb_pattern mean;
    double frames;
    const float *lowest, *highest; /* NULL if unknown */
    bool whole_numbers;
} sb_pixel_record;

/* Marks the pixels that hold one high count throughout while the rest vary. */
void sb_mark_stuck_pixels(const sb_pixel_record *record, uint8_t *bad);
/* Fills in the survey's wraps_at. If the record suggests it, this reads a few more frames. */
sb_status sb_find_wrapping(sb_host *host, sb_frames *frames, const sb_pixel_record *record, const uint8_t *bad,
                           sb_survey *survey, sb_error *err);
/* Fills in the survey's grain and ceiling, from its core. */
sb_status sb_measure_grain(sb_host *host, const sb_pixel_record *record, const uint8_t *bad, sb_survey *survey,
                           sb_error *err);
/* Marks what is far too bright, dark or still for a pattern with the survey's disk. */
sb_status sb_mark_faulty_pixels(sb_host *host, const sb_pixel_record *record, const sb_survey *survey, uint8_t *bad,
                                sb_error *err);
