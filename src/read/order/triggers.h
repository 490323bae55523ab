/* Rows of uneven length, as when the camera misses a trigger: every row after it starts a frame early. */
#pragma once
#include "read/order/verdict.h"

/* Replaces *order if uneven rows explain the breaks clearly better than the stated rows do, and than those of *order.
 * Frames and rows are counted from the first of the traces. */
sb_status sb_judge_triggers(sb_scope *scope, const sb_traces *traces, const float *breaks, size_t columns,
                            sb_order *order, sb_error *err);
/* How much better missed triggers, wherever they may lie, explain the breaks than even rows or none do. With
 * `from_start`, the first frame starts a row. */
sb_status sb_slip_nats(sb_scope *scope, const float *breaks, size_t frames, size_t columns, bool from_start,
                       double *nats, sb_error *err);
