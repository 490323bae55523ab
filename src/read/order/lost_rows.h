/* A gap of a few frames and one that is a whole row longer leave the rows' starts in the same places. Only the match
 * with the rows above tells them apart. */
#pragma once
#include "read/order/traces.h"

/* `laid` gives the stored frame for each position of `rows` whole rows. For each of those, `doubtful` says whether a
 * whole row may have been lost at some place in it. */
sb_status sb_doubt_rows(sb_scope *scope, const sb_traces *traces, const uint32_t *laid, size_t rows, size_t columns,
                        bool *doubtful, sb_error *err);
