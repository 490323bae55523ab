/* JSON values as the stored formats want them. */
#pragma once
#include <jansson.h>

#include "base/error.h"

/* A JSON number, or null for NaN. */
json_t *sb_json_number(double value);
/* NaN for anything but a number. */
double sb_json_double(const json_t *value);
/* A JSON string, even from a file name that is not UTF-8: its other bytes become question marks. */
json_t *sb_json_text(const char *text);
/* An object as text, a line for each member of the first two levels, with numbers that read back exactly. */
sb_status sb_json_format(const json_t *object, sb_bytes *text, sb_error *err);
