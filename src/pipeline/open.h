#pragma once
#include "detector/scan.h"

/* Takes over the reader, after a failure too. */
sb_status sb_scan_from_reader(sb_context *context, sb_reader *reader, const sb_options *options, sb_scan **scan,
                              sb_error *err);
