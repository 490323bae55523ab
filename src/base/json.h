/* JSON values as the stored formats want them. */
#pragma once
#include "base/error.h"
#include "sideband/json.h"

/* Sets a member to a number, or to null for NaN. */
void sb_json_put_number(json_t *object, const char *key, double value);
/* A member's text, or "" if it has none. */
const char *sb_json_text_in(const json_t *object, const char *key);

/* An object as text, a line for each member of the first two levels, with numbers that read back exactly. */
sb_status sb_json_format(const json_t *object, sb_bytes *text, sb_error *err);
