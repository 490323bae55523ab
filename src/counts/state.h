/* What the sources in this folder share. */
#pragma once
#include "base/memory.h"
#include "base/numbers.h"
#include "counts/counts.h"
#include "counts/narrowed.h"

/* The last detector sum, from which the next one starts. */
typedef struct {
    uint8_t *mask;      /* 0 or 1 */
    sb_buffer image;    /* with the two other moments after it, if they were wanted */
    double *tallies[3]; /* of each, for floats: see rounding.h */
    bool valid;
} sb_last_detector;

/* Likewise the last sum over a scan region. */
typedef struct {
    uint8_t *mask;
    sb_word *pattern;
    double *tallies;
    int edge_pause, edge_wait; /* steps before the frames are tried again, in all and from now: see edge.h */
    bool valid;
} sb_last_region;

struct sb_counts {
    sb_device *device;
    sb_scope memory;
    sb_count_totals totals;
    size_t pixels, positions;
    sb_type type; /* of the store's values: SB_FLOAT32 once shifted */
    uint8_t *keep;
    sb_store *store;
    size_t loaded; /* the frames in the store; for a view, those that it has seen */

    /* Counts from a file. Unless `complete`, the store holds a window of the kept pixels. */
    const sb_reader *reader; /* NULL for a stream */
    sb_frames *frames;
    sb_type file_type; /* which outlasts the frames of a stream */
    bool narrow;       /* the frames are read through `narrowed` */
    sb_narrowed narrowed;
    uint8_t *bad, *held;
    sb_bad_pixels repair;
    bool complete;
    size_t room_bytes, window_pixels;
    sb_word *pattern_sums, *frame_sums;
    sb_load_job job;
    uint32_t *held_list;
    uint64_t *markers;
    double *mean_pattern, *frame_values; /* the totals' own */

    /* Shifted counts. The store is a view of the source's. */
    sb_counts *source;
    sb_shift shift;

    sb_last_detector last_detector;
    sb_last_region last_region;
    uint32_t *list; /* room for every pixel */
};

static inline double sb_word_value(sb_word word, sb_type type)
{
    return sb_type_is_float(type)    ? word.real
           : sb_type_is_signed(type) ? (double)(int64_t)word.whole
                                     : (double)word.whole;
}
