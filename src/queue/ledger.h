/* What an output folder knows of its scans. For the result folder OUT/NAME:
 *   OUT/.sideband/NAME.scan    the scan's path, which claims the name
 *   OUT/.sideband/NAME.failed  why the last attempt failed
 *   OUT/NAME/.made-from.json   the files and options that the result is of; it arrives with the result */
#pragma once
#include <limits.h>
#include <stdio.h>

#include "base/error.h"

#define SB_LEDGER ".sideband"
#define SB_MADE_FROM ".made-from.json"

sb_status sb_queue_path(char path[PATH_MAX], sb_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* The ledger's file with this ending, for a result folder. */
sb_status sb_ledger_path(const char *folder, const char *ending, char path[PATH_MAX], sb_error *err);
/* That file's text; false if there is none. */
bool sb_ledger_read(const char *folder, const char *ending, char text[PATH_MAX]);
/* Whether no scan has claimed this folder, and nothing else has its name. */
bool sb_ledger_is_free(const char *folder);
/* An sb_writer for a json_t. */
sb_status sb_write_json(FILE *stream, const void *json, sb_error *err);
