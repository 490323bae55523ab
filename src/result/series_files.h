/* The files that a series adds to a result's folder. */
#pragma once
#include "base/output.h"

#define SB_SERIES_JSON "series.json"
#define SB_SERIES_STACK "phase_series.tif"

bool sb_is_series_file(const char *name);
bool sb_has_series_file(const sb_result *result, const char *name);
/* Whether the folder's series.json is a result's. */
bool sb_folder_holds_series(const char *folder);
/* Writes nothing if the result lacks the file. */
sb_status sb_save_series_file(const sb_output_folder *folder, const sb_result *result, const char *name, sb_error *err);
