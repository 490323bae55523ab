/* Small things that the viewer and the server share. */
#pragma once
#include <sideband.h>
#include <sideband/json.h>

enum { VIEWER_NESTING = 32 };

sb_status viewer_no_memory(sb_error *err);
/* To ask before parsing: jansson allows 2048 levels, which overflow the small stacks of a server's threads. */
bool viewer_nests_too_deep(const char *text, size_t bytes);
