/* What a format's file under formats/ learns about a scan, from which reader.c makes the reader. */
#pragma once
#include <pthread.h>

#include "base/input.h"
#include "base/json.h"
#include "base/read_limits.h"
#include "read/array.h"
#include "read/stacks/stack.h"

/* Ends the message for whatever is lacking; the formats only say what that is. */
#define SB_MAY_GROW "The scan may still be growing; if not, copy its files again"

enum { SB_SPARE_BUFFERS = 64 };

struct sb_source {
    sb_scope scope; /* lasts as long as the reader */
    const sb_read_options *options;
    sb_input file; /* the one that stands for the set */
    const char *format;

    sb_frames *stack; /* the stored frames, up to the first that is lacking */
    sb_error lacking; /* what is missing or cut, if the format can tell */
    size_t planned;   /* frames that the files promise, or 0 */
    int rank;         /* 3 or 4 for an array, whose axes `shape` then gives as stored; otherwise 0 */
    size_t shape[4];
    sb_axes axes;
    size_t series_stride;        /* of a 5-D array, the values in a step along the series' axis; otherwise 0 */
    size_t per_position, passes; /* frames at each position and passes over the scan, as recorded, or 0 */
    size_t scan[2];              /* as recorded, or 0 */
    const char *scan_from;
    size_t skip, skip_end, flyback; /* as the file shows them */
    bool shape_is_guess;            /* the array's first axes were a guess when it was written */
    sb_layout layout;
    bool may_grow; /* whatever it plans or records */

    sb_scan_info info;           /* formats fill only what sb_record() does, step_uncertain and scans */
    double detector_steps[2][2]; /* [in mrad, in 1/A][row, column], as sb_record_axis() got them */
    const uint8_t *flagged;
    json_t *about;
    const char **files;
    sb_file_state *file_states; /* as each was when it was listed */
    size_t file_count;

    struct sb_cleanup *cleanups;
    sb_tile_cache *chunk_cache;
    size_t virtual_sources;
    _Atomic(void *) spare_buffers[SB_SPARE_BUFFERS];
};

/* As the user says, or else the file. */
static inline sb_axes sb_source_axes(const sb_source *source)
{
    return source->options->axes.given ? source->options->axes : source->axes;
}

typedef struct {
    /* Goes by the file's content and name, and reads little. */
    sb_file_role (*role)(const sb_input *file);
    /* Starts from source->file, which may be any file of the set. */
    sb_status (*open)(sb_source *source, sb_error *err);
} sb_format;

extern const sb_format sb_npy_format, sb_hdf5_format, sb_merlin_format, sb_empad_format, sb_gatan_format, sb_mrc_format,
    sb_tiff_format, sb_matlab_format, sb_unread_format;
/* True also of a TIFF that is no stack, whose opening then says so. */
bool sb_tiff_has_signature(const sb_input *file);
sb_status sb_raw_open(sb_source *source, sb_error *err);

/* Makes `path`, which must lie in the scope, the file that stands for the set. */
sb_status sb_source_lead(sb_source *source, const char *path, sb_error *err);
/* Lists another file of the set; `path` must lie in the scope. */
sb_status sb_source_add_file(sb_source *source, const char *path, sb_error *err);
/* The file that `from` refers to as `name`: where the name leads from there or else, since sets get moved, beside it.
 */
const char *sb_source_beside(sb_source *source, const char *from, const char *name, sb_error *err);
/* Has `release` called when the reader closes; at once, if this fails. */
sb_status sb_source_on_close(sb_source *source, void (*release)(void *), void *what, sb_error *err);
/* Makes a mutex that lasts as long as the reader. */
sb_status sb_source_make_lock(sb_source *source, pthread_mutex_t *lock, sb_error *err);
void sb_source_release(sb_source *source);

/* Scratch memory for one read, on any thread. It is not zeroed. */
void *sb_source_borrow(sb_source *source, size_t bytes, sb_error *err);
sb_status sb_source_give_back(sb_source *source, void *buffer, sb_status status);

/* The array that sb_source_take_array() was told of, as the bytes from `offset` of the leading file. */
sb_status sb_source_flat_array(sb_source *source, uint64_t offset, sb_stored_type type, sb_error *err);
/* Notes why frames are lacking, unless an earlier reason is known. */
void sb_source_lacks(sb_source *source, const char *format, ...) __attribute__((format(printf, 2, 3)));
void sb_source_note(sb_source *source, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef enum {
    SB_KV,
    SB_SEMIANGLE_MRAD,
    SB_ROW_STEP_A,
    SB_COLUMN_STEP_A,
    SB_DETECTOR_MRAD,
    SB_DETECTOR_PER_A
} sb_quantity;

/* Records a value and where it came from. The first that is given holds; NaN and 0 are unset. */
void sb_record(sb_source *source, sb_quantity quantity, double value, const char *from);
/* Records the scale of the array's axis (as stored, in a 4-D array), if the units suit that axis. */
void sb_record_axis(sb_source *source, int axis, double scale, const char *units, const char *from);
/* Ignores a shape that is not two whole numbers. `from` must last. */
void sb_record_scan(sb_source *source, double rows, double columns, const char *from);
/* 1 for an angle or a spatial frequency, -1 for a length, 0 for neither. */
int sb_unit_leaning(const char *units);

/* Refuses an --index past info.scans. */
sb_status sb_series_check_index(const sb_source *source, sb_error *err);
/* Of an array's stored frames, how many it takes to hold the chosen scan. */
size_t sb_series_frames_needed(const sb_source *source);
/* Leaves in source->stack, which has the whole array's frames, only the chosen scan's. */
sb_status sb_series_take_scan(sb_source *source, sb_error *err);
/* A series with no scan chosen can be described, but not read. */
sb_status sb_series_require_index(sb_source *source, sb_error *err);
/* Leaves in source->stack one frame for each position. */
sb_status sb_source_sum_repeats(sb_source *source, sb_error *err);

/* Settles the scan's shape, and leaves in source->stack just its frames, in order. */
sb_status sb_source_settle(sb_source *source, sb_error *err);
/* For frames that are guessed to be a square scan, the row length that they show; 0 if they leave it open. */
sb_status sb_row_length(sb_source *source, size_t side, size_t *length, sb_error *err);
