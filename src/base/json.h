/* JSON values as the stored formats want them. */
#pragma once
#include "base/error.h"
#include "sideband/json.h"

/* An object as text, a line for each member of the first two levels, with numbers that read back exactly. */
sb_status sb_json_format(const json_t *object, sb_bytes *text, sb_error *err);
