/* Small things that the viewer and the server share. */
#pragma once
#include <sideband.h>
#include <sideband/json.h>

enum { VIEWER_NESTING = 32 };

sb_status viewer_no_memory(sb_error *err);
