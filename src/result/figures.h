#pragma once
#include "base/error.h"

/* What stands in when a caller lends no context: it starts no thread, and has no memory limit. */
sb_status sb_context_create_serial(sb_context **context, sb_error *err);
