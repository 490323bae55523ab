/* JSON values as the library writes them, for programs that use jansson. sideband.h does not include this. */
#ifndef SIDEBAND_JSON_H
#define SIDEBAND_JSON_H

#include <jansson.h>

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A JSON number, or null for NaN. */
SB_API json_t *sb_json_number(double value);
/* NaN for anything but a number. */
SB_API double sb_json_double(const json_t *value);
/* A JSON string, even from a file name that is not UTF-8: its other bytes become question marks. */
SB_API json_t *sb_json_text(const char *text);
/* To ask before parsing: jansson allows 2048 levels, which overflow the small stacks of a server's threads. */
SB_API bool sb_json_nests_deeper(const char *text, size_t bytes, int levels);

#ifdef __cplusplus
}
#endif

#endif
