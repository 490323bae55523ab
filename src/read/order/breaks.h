/* Where the sequence of frames breaks, as it does at the start of each row. */
#pragma once
#include "read/order/traces.h"

/* For each frame, how clearly it does not follow from the frames before it. Over all frames, of which there must be a
 * hundred or more, this has mean 0 and spread 1. */
sb_status sb_traces_breaks(sb_host *host, const sb_traces *traces, float *breaks, sb_error *err);
/* Likewise. It sees breaks in fainter lattices, but places them only within a dozen frames. */
sb_status sb_traces_broad_breaks(sb_host *host, const sb_traces *traces, float *breaks, sb_error *err);
