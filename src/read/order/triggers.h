/* Rows of uneven length, as when the camera misses a trigger: every row after it starts a frame early. */
#pragma once
#include "read/order/verdict.h"

/* Replaces *order if uneven rows explain the breaks clearly better than the stated rows do, and than those of *order.
 * Frames and rows are counted from the first of the traces. */
sb_status sb_judge_triggers(sb_scope *scope, const sb_traces *traces, const float *breaks, size_t columns,
                            sb_order *order, sb_error *err);
