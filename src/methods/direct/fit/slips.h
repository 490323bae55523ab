/* Frames out of order, as neighbouring lines show them. */
#pragma once
#include "methods/direct/fit/neighbours.h"
#include "read/order/verdict.h"

/* A missed trigger moves every later row sideways by a whole step, which jitter and drift do not. Replaces *order if
 * the rows, of so many columns, show that. */
sb_status sb_find_slips(sb_scope *scope, const sb_neighbours *rows, size_t columns, sb_order *order, sb_error *err);
/* After a late start each row runs on into the next, and breaks elsewhere. Replaces *order if the columns show that. */
void sb_find_seam(const sb_neighbours *columns, sb_order *order);
