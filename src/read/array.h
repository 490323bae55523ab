/* Which axes of a stored array are the scan's, which the detector's, and which counts the scans of a series. */
#pragma once
#include "base/error.h"

enum { SB_MOST_AXES = 32 };

typedef struct sb_source sb_source;

typedef struct {
    int rank;
    uint64_t shape[SB_MOST_AXES]; /* slowest first */
    bool detector_first;          /* what the format suggests; units that are clear win over it */
    bool reversed;                /* each pair of axes has its columns before its rows */
    const char *labelled_by;      /* NULL without labels */
    struct {
        double scale;
        char units[64];
    } labels[SB_MOST_AXES];
} sb_stored_array;

/* One scan in an array. Axes of length 1 are dropped from more than four, and added in front of fewer. */
typedef struct {
    int axes[4];     /* which stored axis each is, or -1 */
    int series_axis; /* or -1 */
    size_t index;    /* along that axis */
} sb_array_view;

/* The first scan, with any series on the slowest axis. False unless the array has two to five axes that count. */
bool sb_array_first_scan(int rank, const uint64_t *shape, sb_array_view *view);

/* Notes the shape, order and calibration of the scan that the options choose. Two axes are one frame. Refuses sizes
 * past the limits. `view` may be NULL. */
sb_status sb_source_take_array(sb_source *source, const sb_stored_array *array, sb_array_view *view, sb_error *err);
/* The same for an array of which only the shape is known. */
sb_status sb_source_array(sb_source *source, int rank, const uint64_t *shape, sb_error *err);
