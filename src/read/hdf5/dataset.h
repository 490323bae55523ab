/* An HDF5 data set as a stack of frames, however it is stored. */
#pragma once
#include "read/hdf5/h5.h"
#include "read/source.h"

typedef struct {
    sb_source *source;
    sb_input file; /* that holds it, which a link may have led to */
    const char *name;
    hid_t file_id, id; /* temporary */
    int rank;
    hsize_t shape[H5S_MAX_RANK];
    bool can_grow;
    sb_stored_type type; /* `given` is false if only the library can convert it */

    sb_array_view view; /* at first, of the first scan */
    size_t shape4[4];
    int depth; /* of virtual data sets above it */
} sb_dataset;

/* All of these are called inside sb_h5_enter(). */

/* Integers, real numbers, or h5py's booleans. */
bool sb_h5_is_numeric(hid_t type);
/* Follows an external link to the file beside `path`; SB_INCOMPLETE if that is missing or cut. */
sb_status sb_dataset_find(sb_source *source, const char *path, hid_t file, const char *name, sb_dataset *set,
                          sb_error *err);
/* Chooses another scan or order of axes. */
sb_status sb_dataset_view(sb_dataset *set, sb_array_view view, sb_error *err);
/* The stack ends before the first frame that is not there, which sb_source_lacks() is told of. It may be NULL then. */
sb_status sb_dataset_stack(const sb_dataset *set, sb_frames **stack, sb_error *err);

/* For the kinds of storage. */
sb_status sb_dataset_chunks(const sb_dataset *set, hid_t creation, sb_frames **stack, sb_error *err);
sb_status sb_dataset_virtual(const sb_dataset *set, hid_t creation, sb_frames **stack, sb_error *err);
/* Leaves the reading to the library, one thread at a time. */
sb_status sb_dataset_through_library(const sb_dataset *set, sb_frames **stack, sb_error *err);
/* Keeps the data set open for as long as the reader is. */
sb_status sb_dataset_keep(const sb_dataset *set, hid_t *id, sb_error *err);

static inline sb_frames sb_dataset_frames(const sb_dataset *set)
{
    return (sb_frames){.count = set->shape4[0] * set->shape4[1],
                       .size = {(int)set->shape4[2], (int)set->shape4[3]},
                       .type = set->type.type};
}

/* For what only ends the scan early: turns SB_INCOMPLETE into a note of what is lacking. */
static inline sb_status sb_or_lacking(sb_source *source, sb_status status, const sb_error *err)
{
    if (status == SB_INCOMPLETE)
        sb_source_lacks(source, "%s", err->message);
    return status == SB_INCOMPLETE ? SB_OK : status;
}
