/* An Arina's data file that is valid HDF5 at every moment while frames are added, in any order.
 *
 * The HDF5 library makes the empty file. It cannot add to it safely: a process that is killed, or a disk that fills,
 * leaves its index half written. So the chunks and their index are written here, each before anything that points to
 * it. Frames after the highest one are absent, as in any file that is cut short. Gaps before it read as blank frames.
 */
#pragma once
#include "base/frames.h"
#include "base/host.h"

typedef struct sb_data_file sb_data_file;

typedef struct {
    size_t extent;  /* the highest frame's number, plus one */
    size_t held;    /* of those, the ones that are not gaps */
    size_t settled; /* the frames before the first gap that may still be filled */
} sb_data_counts;

/* Opens a file that sb_arina_begin() made, with or without frames. Close it whether or not this fails. */
sb_status sb_data_file_open(const char *path, sb_data_file **file, sb_error *err);
void sb_data_file_close(sb_data_file *file);

/* ---- For the one thread that writes ---- */

bool sb_data_file_has(const sb_data_file *file, size_t frame);
/* Takes a bitshuffle+LZ4 chunk, for the next flush. False if no memory is left. */
bool sb_data_file_add(sb_data_file *file, size_t frame, const uint8_t *chunk, size_t bytes);
/* Makes every absent frame before `extent` a gap, at the next flush. */
void sb_data_file_pad(sb_data_file *file, size_t extent);
size_t sb_data_file_unflushed_bytes(const sb_data_file *file);
/* After a failure the file is as valid as before, and the call can be made again. */
sb_status sb_data_file_flush(sb_data_file *file, sb_error *err);
/* Decodes every frame, and turns those that fail into gaps. */
sb_status sb_data_file_drop_damaged(sb_data_file *file, sb_host *host, size_t *dropped, sb_error *err);

/* ---- For any thread ---- */

/* As of the last flush. */
sb_data_counts sb_data_file_counts(sb_data_file *file);
/* Whether a frame has come for a gap that had been counted as settled. */
bool sb_data_file_was_unsettled(sb_data_file *file);
/* All frames that the file has room for. Those that have not been flushed read as blank. */
sb_frames *sb_data_file_frames(sb_data_file *file);
