/* Steps that load, keep and sum the counts. A pixel is its row-major index on the detector, and a position its
 * row-major index in the scan.
 *
 * Sums are 8-byte words. For an integer type they are exact integers, modulo 2^64 and in two's complement. For a float
 * type, and for a shifted store, they are doubles. No result depends on the number of threads, but for the rounding of
 * a float type's totals. */
#pragma once
#include "base/frames.h"
#include "device/device.h"

/* Counts of some or all detector pixels, compressed in a device's memory. math/codec.h has the CPU's format. */
typedef struct sb_store sb_store;

typedef union {
    uint64_t whole;
    double real;
} sb_word;

typedef enum { SB_BAD_PIXELS_MEDIAN, SB_BAD_PIXELS_ZERO, SB_BAD_PIXELS_NONE } sb_bad_pixels;

/* A marker is an integer type's largest value, NaN or infinity. A pixel is good in a frame unless it is listed as bad
 * or holds a marker there. The median repair gives each of the others the lower median of the good pixels in the
 * smallest square around it that has any, or zero if there is none within this many pixels. */
enum { SB_REPAIR_REACH = 8 };

/* A store holds each pixel's values for this many consecutive positions together, and grows by such blocks. */
enum { SB_BLOCK_POSITIONS = 1024 };

typedef struct {
    /* One for each position. The device decides how many to ask for, into which memory, and on which of the host's
     * threads. Signed, float and 8-byte types are slower, and take more room. */
    sb_frames *frames;
    int scan[2];
    const uint32_t *kept; /* the pixels to store, ascending; there may be none */
    size_t kept_count;
    const uint8_t *bad; /* a byte for each pixel, non-zero if it is bad; or NULL */
    sb_bad_pixels repair;
    size_t room_bytes; /* for the store, and for any work space that grows with kept_count */
    const char *stage; /* for sb_report() */

    /* Results, over every pixel whether kept or not, of the frames so far. They are zeroed host arrays, or all NULL if
     * not wanted. */
    sb_word *pattern_sums; /* for each pixel, of the repaired counts */
    sb_word *frame_sums;   /* for each position, likewise */
    uint64_t *markers;     /* for each pixel, the frames that held a marker, whatever the repair */
    /* The store's size, once it is whole. If the load fails with SB_NO_MEMORY, an estimate of the room that it would
     * need, or zero. */
    size_t bytes;
} sb_load_job;

/* How far the disk moves, (row, column) on the detector, from the first to the last scan row and column. It is at rest
 * in the middle of the scan. */
typedef struct {
    double along_rows_px[2], along_columns_px[2];
} sb_drift;

static inline bool sb_drift_is_zero(const sb_drift *drift)
{
    return !drift->along_rows_px[0] && !drift->along_rows_px[1] && !drift->along_columns_px[0] &&
           !drift->along_columns_px[1];
}

/* Where a position lies along a scan axis of n, from -1/2 to 1/2. */
static inline double sb_drift_share(int index, int n)
{
    return n > 1 ? (double)index / (n - 1) - 0.5 : 0;
}

/* The arrays are on the host, and outlive the view. */
typedef struct {
    sb_drift drift;
    const uint8_t *blank; /* a byte for each position, or NULL. Where it is non-zero, each pixel reads as its `fill` */
    const float *fill;
} sb_shift;

typedef struct {
    const uint32_t *pixels; /* all in the store; mostly ascending */
    size_t count;
    bool subtract;
    bool moments; /* two more images follow the first: the sums of counts * row and of counts * column */
} sb_pixel_sum;

/* Pixel k of pattern i goes to float number offset + i * stride + k. Neither list is empty. */
typedef struct {
    const uint32_t *positions; /* in any order, and all loaded */
    size_t count;
    const uint32_t *pixels; /* quickest if they ascend */
    size_t pixel_count;
    size_t offset, stride;
} sb_pattern_list;

typedef struct sb_count_steps {
    /* Makes a store with no frames in it. The job must stay where it is until the store is whole or released. */
    sb_status (*begin)(sb_device *, sb_load_job *job, sb_store **store, sb_error *);
    /* Reads the next frames, once each, up to `end`: a larger multiple of SB_BLOCK_POSITIONS than the last, or all of
     * them. The other steps may be used between calls, and sums then count the frames still to come as zero; views
     * must be made anew. Gives up with SB_NO_MEMORY as soon as the frames so far suggest that the store will outgrow
     * room_bytes. After a failure the store can only be released. */
    sb_status (*append)(sb_device *, sb_store *, size_t end, sb_error *);
    /* A view of `source`, which must outlive it. Pixel p of the view, at each position, is the source interpolated
     * bilinearly at p + along_rows_px * sb_drift_share(row) + along_columns_px * sb_drift_share(column). Coordinates
     * are clamped to the detector, and pixels that the source lacks count as zero. Every step takes a view. */
    sb_status (*shift)(sb_device *, const sb_store *source, const sb_shift *how, sb_store **view, sb_error *);
    /* Adds the pixels' images to `sums`, which holds a word for each position. */
    sb_status (*sum_pixels)(sb_device *, const sb_store *, sb_pixel_sum sum, sb_buffer *sums, sb_error *);
    /* sums[i], on the host, becomes the sum over positions of pixels[i]'s counts times signs[position]: 1, 0 or -1.
     * What a position with sign 0 holds has no effect, even NaN. */
    sb_status (*sum_positions)(sb_device *, const sb_store *, const int8_t *signs, const uint32_t *pixels, size_t count,
                               sb_word *sums, sb_error *);
    /* Decodes patterns as float32. On the CPU the cost is mostly a visit to each pixel's part of each block that the
     * list touches, which up to 64 positions share: so runs, or any positions of one block, are several times cheaper
     * than scattered ones. A view decodes the whole box round the listed pixels. On a GPU each value has a thread,
     * whatever the order, and a view reads four values for each. */
    sb_status (*patterns)(sb_device *, const sb_store *, const sb_pattern_list *list, sb_buffer *patterns, sb_error *);
    /* Accepts NULL. */
    void (*release)(sb_device *, sb_store *);
} sb_count_steps;

/* A whole store at once; NULL after a failure. */
static inline sb_status sb_store_load(sb_device *device, sb_load_job *job, sb_store **store, sb_error *err)
{
    SB_TRY(device->counts->begin(device, job, store, err));
    const sb_status status = device->counts->append(device, *store, job->frames->count, err);
    if (status != SB_OK) {
        device->counts->release(device, *store);
        *store = NULL;
    }
    return status;
}

static inline bool sb_type_is_float(sb_type type)
{
    return type == SB_FLOAT32 || type == SB_FLOAT64;
}

static inline bool sb_type_is_signed(sb_type type)
{
    return type >= SB_INT8 && type <= SB_INT64;
}
