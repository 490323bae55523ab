/* A sealed result's record, for the code that shows and stores it. */
#pragma once
#include "result/result.h"

/* Takes over a stored record and seals the result with it. `name` is for messages. */
sb_status sb_result_restore(sb_result *result, json_t *record, const char *name, sb_error *err);
/* A value by its path, such as "fit.sigma"; NULL if there is none. */
const json_t *sb_record_at(const sb_result *result, const char *path);
