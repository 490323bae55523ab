/* What an output folder knows of its scans. For the result folder OUT/NAME:
 *   OUT/.sideband/NAME.scan    the scan's path, which claims the name
 *   OUT/.sideband/NAME.failed  why the last attempt failed
 *   OUT/.sideband/NAME.lacks   what it waits for
 *   OUT/.sideband/NAME.lock    locked by the process that works on it
 *   OUT/.sideband/NAME.work/   results that are being written
 *   OUT/.sideband/NAME.frames/ a live scan whose frames are not to be kept, until it is done
 *   OUT/NAME/.made-from.json   the files and options that the result is of; it arrives with the result */
#pragma once
#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "base/error.h"

#define SB_INDEX_FOLDER ".sideband"
#define SB_MADE_FROM ".made-from.json"
#define SB_FRAMES_REPORT "frames.txt" /* beside a live scan's frames: which of them arrived */

sb_status sb_queue_path(char path[PATH_MAX], sb_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Makes the output folder and its index, if need be. */
sb_status sb_index_open(const char *out, sb_error *err);
/* The index's file with this ending, for a result folder. */
sb_status sb_index_path(const char *folder, const char *ending, char path[PATH_MAX], sb_error *err);
/* That file's text; false if there is none. */
bool sb_index_read(const char *folder, const char *ending, char text[PATH_MAX]);
/* Writes that file, or for NULL removes it. */
sb_status sb_index_note(const char *folder, const char *ending, const char *text, sb_error *err);
/* Gives up the name of a scan that came to nothing. */
void sb_index_forget(const char *folder);
/* False if another process has the folder and `wait` is false. Close *lock afterwards, unless it is negative: the file
 * system then has no locks, which only risks doing the work twice. */
bool sb_index_lock(const char *folder, bool wait, int *lock);
/* Whether no scan has claimed this folder, and nothing else has its name. */
bool sb_index_is_free(const char *folder);
/* The calibration.json of a result folder, which the caller owns; NULL if there is none. */
json_t *sb_index_calibration(const char *folder);
/* An sb_writer for a json_t. */
sb_status sb_write_json(FILE *stream, const void *json, sb_error *err);
/* Removes a file or a folder, as unlinkat() names it. Follows no link. */
void sb_remove_tree(int parent, const char *name);

/* A state's word in the queue's JSON, the summary and the contact sheet. */
static inline const char *sb_state_name(sb_queue_state state)
{
    return (const char *const[]){"absent", "waiting", "queued", "running", "done", "failed"}[state];
}
