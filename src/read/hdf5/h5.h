/* Safe and quiet use of the HDF5 library. */
#pragma once
#include <hdf5.h>

#include "base/error.h"

/* Every HDF5 call must lie between sb_h5_enter() and sb_h5_leave(), which may nest. They keep other threads and fork()
 * out of the library, and keep it from printing. Do no long work and call no progress callback between them. */
void sb_h5_enter(void);
/* Passes the status through: `sb_h5_enter(); return sb_h5_leave(work());`. */
sb_status sb_h5_leave(sb_status status);
/* Has the matching sb_h5_leave() close the identifier, and returns it. A failed (negative) one passes through. */
hid_t sb_h5_temporary(hid_t id);
/* Enters, closes any kind of identifier, and leaves. False if that failed, as when a file's last bytes do not fit. */
bool sb_h5_close(hid_t id);

/* Neither takes a file lock. The caller closes *file. A file that is cut short or open for writing is SB_INCOMPLETE. */
sb_status sb_h5_open(const char *path, hid_t *file, sb_error *err);
/* Replaces what is at `path`. */
sb_status sb_h5_create(const char *path, hid_t *file, sb_error *err);
/* Fills err with "cannot <verb> <path>: <HDF5's reason for the call that just failed>". */
void sb_h5_explain(sb_error *err, const char *verb, const char *path);

/* The type in this machine's byte order; not to be closed. */
hid_t sb_h5_type(sb_type type);

/* A temporary group or data set; negative if there is none. */
hid_t sb_h5_find(hid_t parent, const char *path);
/* A data set's number of values; negative on failure. */
hssize_t sb_h5_count(hid_t dataset);

/* These read an attribute of the object at `path`, or with a NULL `attribute` the data set itself. sb_h5_numbers()
 * gives how many it read: 0 if there is none, or more than `room`. sb_h5_number() gives NaN unless there is just one.
 */
size_t sb_h5_numbers(hid_t parent, const char *path, const char *attribute, double *values, size_t room);
double sb_h5_number(hid_t parent, const char *path, const char *attribute);
/* Returns `text`, which is empty if there is none. */
const char *sb_h5_text(hid_t parent, const char *path, const char *attribute, char *text, size_t room);

/* These write an attribute or, with a NULL `attribute`, a new data set along with its groups. Rank 0 is a scalar, and
 * text is UTF-8. False on failure. */
bool sb_h5_put(hid_t parent, const char *path, const char *attribute, sb_type type, int rank, const hsize_t *shape,
               const void *values);
bool sb_h5_put_number(hid_t parent, const char *path, const char *attribute, double value);
bool sb_h5_put_text(hid_t parent, const char *path, const char *attribute, const char *text);
/* A temporary new group, made along with its parents. */
hid_t sb_h5_new_group(hid_t parent, const char *path);
