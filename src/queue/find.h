/* Telling scans from the other files in a folder. */
#pragma once
#include "queue/listing.h"
#include "runtime/options.h"

/* Whether a file is, or by its name should be, the one that a scan is opened by. */
bool sb_stands_for_scan(sb_host *host, const sb_options *options, const char *path);
